"""From files to padded batches, for a training loop."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.batching.batcher import Batcher
from beam_tfrecord.batching.options import Options, Padding, at_least
from beam_tfrecord.batching.tables import widened
from beam_tfrecord.core.blocks import MAX_RECORD_BYTES
from beam_tfrecord.core.patterns import FileInfo, FilePattern, match_files
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.example.coder import coder_for
from beam_tfrecord.example.schema import as_schema
from beam_tfrecord.reading.blocks import BlockReader
from beam_tfrecord.reading.decoding import decode_tables, table_bytes

# Files whose sizes differ by less than this are dealt out whole, which saves opening each n times.
_SIMILAR_SIZE = 0.95


class Piece(NamedTuple):
    path: str
    start: int = 0
    end: int | None = None


def read_batches(
    file_pattern: FilePattern,
    schema: Any,
    batch_size: int,
    *,
    shard: tuple[int, int] = (0, 1),
    shuffle_buffer: int = 0,
    seed: int | None = None,
    repeat: int | None = 1,
    columns: Sequence[str] | None = None,
    padded_shapes: Any = None,
    padding_values: Any = None,
    drop_remainder: bool = False,
    with_lengths: bool = False,
    defaults: Any = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> Iterator[Any]:
    """Yields a dict of writable arrays for each `batch_size` Examples, padded as in `padded_batch`.

    `shard=(i, n)` reads one of n disjoint shares, and an empty share is a ValueError. The share is
    read `repeat` times, or without end for None, and a batch may span two passes. With a
    `shuffle_buffer`, each pass shuffles the files, and the records in a pool of at least so many.
    """
    schema = as_schema(schema) if columns is None else as_schema(schema).select(columns)
    padding = Padding(padded_shapes, padding_values, with_lengths)
    batcher = Batcher(Options(batch_size, drop_remainder, padding, defaults, schema))
    coder = coder_for(schema)
    reader = BlockReader("tfrecord", None, max_record_bytes, table_bytes(coder))
    passes = count() if repeat is None else range(at_least(0, repeat, "repeat"))
    shuffling = at_least(0, shuffle_buffer, "shuffle_buffer") > 1
    index, shares = shard
    if at_least(0, index, "the shard's index") >= at_least(1, shares, "the number of shards"):
        raise ValueError(f"shard must be (i, n) with i below n, got {shard}")
    files = match_files(file_pattern)
    pieces = share_of(files, index, shares)
    random = np.random.default_rng(None if seed is None else [at_least(0, seed, "seed"), index])

    def one_pass() -> Iterator[pa.Table]:
        empty = True
        for number in random.permutation(len(pieces)) if shuffling else range(len(pieces)):
            path, start, end = pieces[number]
            for block in reader.read(path, ByteRange(start, end), None):
                empty = False
                yield from decode_tables(coder, block)
        if empty:
            advice = "; use fewer shards, or more or larger files" if shares > 1 else ""
            raise ValueError(
                f"shard {index} of {shares} is empty: it holds no record of the {len(files)} "
                f"matched file(s), starting with {files[0].path}{advice}"
            )

    return batcher.run(
        table
        for _ in passes
        for table in (shuffled(one_pass(), shuffle_buffer, random) if shuffling else one_pass())
    )


def share_of(files: list[FileInfo], index: int, shares: int) -> list[Piece]:
    """One of `shares` sets of byte ranges, which together cover each file once.

    The start of each file goes to the next share in turn, from the largest file down. So files
    that cannot be split, which belong to the range that holds their start, are spread evenly too.
    """
    by_size = sorted(files, key=lambda file: -file.size)
    pieces = {}
    for first in range(0, len(files), shares):
        group = by_size[first : first + shares]
        if len(group) == shares and group[-1].size >= _SIMILAR_SIZE * group[0].size:
            pieces[group[index].path] = Piece(group[index].path)
            continue
        for turn, (path, size) in enumerate(group):
            part = (index - turn) % shares
            # Rounding up keeps byte 0 in the first part.
            start, end = (-(-size * bound // shares) for bound in (part, part + 1))
            pieces[path] = Piece(path, start, None if part == shares - 1 else end)
    return [pieces[file.path] for file in files if file.path in pieces]


def shuffled(tables: Iterable[pa.Table], size: int, random: np.random.Generator) -> Iterator[Any]:
    """Draws rows at random from a pool that holds at least `size`, until the input ends."""
    pool: list[pa.Table] = []
    rows = 0
    for table in tables:
        pool.append(widened(table))
        rows += len(table)
        if rows >= size + size // 2:  # Drawing many at once keeps the copies for each row few.
            mixed, order = _joined(pool), random.permutation(rows)
            yield mixed.take(order[size:])
            pool, rows = [mixed.take(np.sort(order[:size]))], size
            del mixed
    if pool:
        yield _joined(pool).take(random.permutation(rows))


def _joined(pool: list[pa.Table]) -> pa.Table:
    """Empties the pool, so that its memory is not held twice."""
    table = pa.concat_tables(pool)
    pool.clear()
    return table.combine_chunks()
