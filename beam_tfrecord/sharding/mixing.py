"""Deals records out to shards, and shuffles a shard in bounded memory."""

import pickle
import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO

import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from beam_tfrecord.core._spans import Spans, join_spans
from beam_tfrecord.core.blocks import BLOCK_BYTES

IN_MEMORY_BYTES = 192 << 20
_SPILL_BITS = 6
# The memory that a record takes beside its bytes: its spans, its key and its place in the order.
_RECORD_BYTES = 56

Keyed = tuple[NDArray[np.uint64], Spans]


class Randomness:
    """Numbers that depend on the seed and a run's content, but not on when the run arrives."""

    def __init__(self, seed: int | None, purpose: int) -> None:
        self._seed = [random.getrandbits(64) if seed is None else seed % 2**64, purpose]
        self._seen: Counter[int] = Counter()

    def for_run(self, records: Spans) -> np.random.Generator:
        content = crc32c(records.joined())
        self._seen[content] += 1
        return np.random.default_rng([*self._seed, content, self._seen[content]])


class Dealer:
    """Deals records round-robin, so that shards differ by at most one record for each dealer."""

    def __init__(self, *, shuffle: bool, seed: int | None) -> None:
        self._shuffle = shuffle
        self._randomness = Randomness(seed, purpose=0)
        self._next: dict[str, int] = {}

    def deal(self, destination: str, records: Spans, shards: int) -> Iterator[tuple[int, Spans]]:
        if self._shuffle:  # Otherwise data with a period would fall into step with the shards.
            order = self._randomness.for_run(records).permutation(len(records))
            records = records.take(order.tolist())
        if destination not in self._next:
            self._next[destination] = int(self._randomness.for_run(records).integers(shards))
        first = self._next[destination]
        self._next[destination] = (first + len(records)) % shards
        for turn in range(min(shards, len(records))):
            yield (first + turn) % shards, records.take(range(turn, len(records), shards))


def shuffled(runs: Iterable[Spans], seed: int | None) -> Iterator[Spans]:
    """The records in a uniformly random order. A large input goes through the local disk."""
    randomness = Randomness(seed, purpose=1)
    keyed = (
        (randomness.for_run(run).integers(2**64, size=len(run), dtype=np.uint64), run)
        for run in runs
    )
    return _sorted_by_key(keyed, free_bits=64)


def _sorted_by_key(keyed: Iterator[Keyed], free_bits: int) -> Iterator[Spans]:
    held: list[Keyed] = []
    size = count = 0
    for keys, run in keyed:
        held.append((keys, run))
        size, count = size + run.nbytes + _RECORD_BYTES * len(run), count + len(run)
        if size > IN_MEMORY_BYTES and count > 1 and free_bits >= _SPILL_BITS:
            drained = (held.pop() for _ in range(len(held)))
            yield from _through_disk(chain(drained, keyed), free_bits - _SPILL_BITS)
            return
    if held:
        records = join_spans(run for _, run in held)
        order = np.argsort(np.concatenate([keys for keys, _ in held]))
        for part in np.array_split(order, min(1 + size // BLOCK_BYTES, count)):
            yield records.take(part.tolist())


def _through_disk(keyed: Iterable[Keyed], shift: int) -> Iterator[Spans]:
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(1 << _SPILL_BITS)]
        for keys, run in keyed:
            buckets = (keys >> np.uint64(shift)) % np.uint64(len(files))
            for bucket in np.unique(buckets):
                chosen = np.flatnonzero(buckets == bucket)
                pickle.dump((keys[chosen], run.take(chosen.tolist())), files[bucket])
        for file in files:
            yield from _sorted_by_key(_read_back(file), shift)
            file.close()


def _read_back(file: IO[bytes]) -> Iterator[Keyed]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield pickle.load(file)
