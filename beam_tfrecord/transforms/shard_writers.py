"""The sink's middle steps: chunks in, temporary shards out."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindow, GlobalWindows

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.sharding._packer import Packer
from beam_tfrecord.sharding.commit import Policy
from beam_tfrecord.sharding.mixing import Dealer, shuffled
from beam_tfrecord.sharding.names import Target
from beam_tfrecord.sharding.shards import ShardSeries, ShardSpec, TempFile, abandoning
from beam_tfrecord.transforms.packing import Chunk

SPILLED = "spilled"
KeyedChunk = tuple[tuple[str, int], Chunk]

# Each open shard holds a block, a compressor and perhaps an upload's buffer.
_OPEN_SHARDS = 16
_SHUFFLED_SHARD_BYTES = 128 << 20


@dataclass(frozen=True)
class Sharding:
    spec: ShardSpec
    policy: Policy
    shuffle: bool
    seed: int | None

    def ordered(self, runs: Iterable[Spans]) -> Iterable[Spans]:
        return shuffled(runs, self.seed) if self.shuffle else runs


class WriteBundles(beam.DoFn):
    """Writes a bundle's chunks where they are. Those of further destinations go to SPILLED."""

    def __init__(self, spec: ShardSpec) -> None:
        self._spec = spec
        self._open: dict[str, ShardSeries] = {}

    def start_bundle(self) -> None:
        self.teardown()

    def process(self, chunk: Chunk, folder: str) -> Iterator[Any]:
        destination = chunk.destination
        if destination not in self._open and len(self._open) < _OPEN_SHARDS:
            self._open[destination] = ShardSeries(self._spec, folder, Target(destination))
        if destination in self._open:
            self._open[destination].write(chunk.records)
        else:
            yield TaggedOutput(SPILLED, ((destination, 0), chunk))

    def finish_bundle(self) -> Iterator[Any]:
        for series in self._open.values():
            yield from map(GlobalWindows.windowed_value, series.close())
        self._open = {}

    def teardown(self) -> None:
        for series in self._open.values():
            series.abandon()
        self._open = {}


class Deal(beam.DoFn):
    """Keys chunks by shard. Where the count is open, `sizes` has each destination's bytes."""

    def __init__(self, sharding: Sharding) -> None:
        self._sharding = sharding

    def start_bundle(self) -> None:
        self._dealer = Dealer(shuffle=self._sharding.shuffle, seed=self._sharding.seed)

    def process(self, chunk: Chunk, sizes: Any = None) -> Iterator[KeyedChunk]:
        destination = chunk.destination
        shards = self._sharding.policy.shards_for(destination)
        if sizes is not None:
            shards = 1 + sizes[destination] // _SHUFFLED_SHARD_BYTES
        for shard, records in self._dealer.deal(destination, chunk.records, shards):
            yield (destination, shard), Chunk(destination, records)


def write_group(
    group: tuple[tuple[str, int], Iterable[Chunk]], sharding: Sharding, folder: str
) -> list[TempFile]:
    (destination, shard), chunks = group
    series = ShardSeries(sharding.spec, folder, Target(destination), shard)
    with abandoning(series):
        for records in sharding.ordered(chunk.records for chunk in chunks):
            series.write(records)
        return series.close()


def write_pane(
    group: tuple[str, Iterable[Chunk]],
    sharding: Sharding,
    folder: str,
    window: Any = beam.DoFn.WindowParam,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> list[TempFile]:
    """Writes all the shards of one destination in one firing of a window."""
    destination, chunks = group
    target = Target(destination, str(window), _in_utc(window), max(pane.index, 0))
    shards = sharding.policy.shards_for(destination) or 1
    # With a fixed seed, every pass over the chunks deals them alike.
    sharding = replace(
        sharding, seed=random.getrandbits(64) if sharding.seed is None else sharding.seed
    )
    files = []
    for first in range(0, shards, _OPEN_SHARDS):
        dealer = Dealer(shuffle=False, seed=sharding.seed)
        numbers = range(first, min(first + _OPEN_SHARDS, shards))
        series = {shard: ShardSeries(sharding.spec, folder, target, shard) for shard in numbers}
        used = set()
        with abandoning(*series.values()):
            for run in sharding.ordered(_repacked(chunks)):
                for shard, records in dealer.deal(destination, run, shards):
                    if shard in series:
                        series[shard].write(records)
                        used.add(shard)
            files += [file for shard in used for file in series[shard].close()]
    return files


def _repacked(chunks: Iterable[Chunk]) -> Iterator[Spans]:
    packer = Packer(None, BLOCK_BYTES)
    for chunk in chunks:
        if packer.extend(chunk.records):
            yield from (records for _, records in packer.drain())
    yield from (records for _, records in packer.drain())


def _in_utc(window: Any) -> str:
    if isinstance(window, GlobalWindow):
        return str(window)
    try:
        # A fraction is shown where there is one, or short windows would share a name.
        start, end = (edge.to_utc_datetime().isoformat() for edge in (window.start, window.end))
    except OverflowError:  # A runner may drop such a window's commit without a word.
        raise ValueError(
            f"the window {window} has no date, as for what a timer or Batch emits when the global "
            "window ends. Put the stream in windows before that, or use merge_leftovers=False"
        ) from None
    return f"[{start}, {end})".replace(":", "-")
