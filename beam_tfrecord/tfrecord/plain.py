"""Reads a range of an uncompressed file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from beam_tfrecord.core.blocks import Block
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.tfrecord._frames import FRAME_BYTES
from beam_tfrecord.tfrecord.boundaries import first_header, fooled_at
from beam_tfrecord.tfrecord.reading import Reading
from beam_tfrecord.tfrecord.walk import Fault, diagnose_header, walk
from beam_tfrecord.tfrecord.windows import PlainWindow


@dataclass(frozen=True)
class PlainBlock(Block):
    """Records of an uncompressed file, where each has an exact offset."""

    @cached_property
    def _offsets(self) -> list[int]:
        return memoryview(self.records.offsets()).cast("q").tolist()

    def extent(self, index: int) -> tuple[int, int]:
        start, end = self._offsets[index : index + 2]
        return self.offset + start + FRAME_BYTES * index, end - start + FRAME_BYTES


def read_plain(reading: Reading, owned: ByteRange) -> Iterator[Block]:
    window, longest = PlainWindow(reading.source), reading.max_record_bytes
    start = first_header(window, owned.start, owned.end, longest)
    if start is None:
        return
    if start < owned.start:  # The walk from the file's start met damage.
        _report(reading, diagnose_header(window, start, longest))
        return
    stop = start
    for item in walk(window, start, owned, longest, lambda: reading.on_damage is not None):
        if isinstance(item, Fault):
            _report(reading, item)
        else:
            yield PlainBlock(reading.source.path, item.start, item.end - item.start, item.records)
            stop = item.end
    # The next range scans from our end. Make sure that it starts where we stopped.
    if stop > start and stop >= owned.end:
        _report(reading, diagnose_header(window, stop, longest))
        if (fooled := fooled_at(window, owned.end, stop, longest)) is not None:
            cause = "a record holds a long run of other records, which misleads a split"
            reading.report(fooled, fooled, f"{cause}: read this file with splittable=False")


def _report(reading: Reading, fault: Fault | None) -> None:
    if fault is not None:
        reading.report(fault.start, fault.end or fault.start, fault.cause)
