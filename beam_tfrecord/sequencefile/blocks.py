"""The unit in which a SequenceFile's records move."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.core.blocks import Block
from beam_tfrecord.sequencefile.decoding import PairDecoder
from beam_tfrecord.sequencefile.header import Header

_EXTENT = struct.Struct("qq")
_DECODER = PairDecoder()


@dataclass(frozen=True)
class SequenceBlock(Block):
    """`keys` and `records` are the serialized keys and values. Iterating gives decoded pairs.

    The first record is number `ordinal`, from 0, behind the sync point at `sync_point`.
    """

    header: Header
    keys: Spans
    sync_point: int
    ordinal: int
    # Each record's stored offset and length, unless the records were compressed together.
    extents: bytes = field(default=b"", repr=False)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return chain.from_iterable(_DECODER.runs(self))

    def extent(self, index: int) -> tuple[int, int]:
        if not self.extents:
            return self.offset, self.length
        offset, length = _EXTENT.unpack_from(self.extents, index * _EXTENT.size)
        return offset, length
