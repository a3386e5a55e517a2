"""The unit in which records move."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core._spans import Spans, join_spans
from beam_tfrecord.core.errors import CorruptFileError

BLOCK_BYTES = 1 << 20
MAX_RECORD_BYTES = 2 << 30

# Freeing one large allocation raises the size up to which glibc reuses freed memory. Without it,
# most blocks get fresh pages from the kernel, which doubles the time of a read.
Buffer(16 * BLOCK_BYTES)


@dataclass(frozen=True)
class Block:
    """Consecutive records of one file, read from the stored bytes `[offset, offset + length)`.

    Iterating gives the records. A block is never empty.
    """

    path: str
    offset: int
    length: int
    records: Spans

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.records)

    def extent(self, index: int) -> tuple[int, int]:
        """The narrowest known stored offset and length that hold one record."""
        return self.offset, self.length


@dataclass(frozen=True)
class _JoinedBlock(Block):
    parts: tuple[Block, ...]

    def extent(self, index: int) -> tuple[int, int]:
        for part in self.parts:
            if index < len(part):
                return part.extent(index)
            index -= len(part)
        raise IndexError(index)


def joined(blocks: Iterable[Block], least_bytes: int) -> Iterator[Block]:
    """Joins one file's blocks of records until they hold `least_bytes`."""
    held: list[Block] = []

    def release() -> Iterator[Block]:
        if held:
            first, last, records = held[0], held[-1], join_spans(one.records for one in held)
            length = last.offset + last.length - first.offset
            yield _JoinedBlock(first.path, first.offset, length, records, tuple(held))
            held.clear()

    try:
        for block in blocks:
            held.append(block)
            # Even an empty record takes the 16 bytes of its span.
            if sum(one.records.nbytes + 16 * len(one) for one in held) >= least_bytes:
                yield from release()
    except CorruptFileError:
        yield from release()  # The records before the damage still arrive.
        raise
    yield from release()
