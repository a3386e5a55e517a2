"""The unit in which records move."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core._spans import Spans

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
