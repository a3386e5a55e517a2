"""Reads compressed files: any stream from its start, and our own gzip from marker to marker.

Damage inside a stream can copy whole earlier frames, whose checksums hold. So reading goes on
past a bad frame only where the stream's own checksum shows that it was compressed that way.
"""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache

from isal import isal_zlib

from beam_tfrecord.core.blocks import Block
from beam_tfrecord.core.ranges import NO_END, ByteRange
from beam_tfrecord.tfrecord.markers import GZIP_HEADER, Marker, find_marker
from beam_tfrecord.tfrecord.reading import Reading
from beam_tfrecord.tfrecord.streams import Inflation
from beam_tfrecord.tfrecord.walk import Fault, Run, walk
from beam_tfrecord.tfrecord.windows import InflatedWindow

_TRAILER = struct.Struct("<II")


def read_streams(reading: Reading, compression: str, start: int = 0) -> Iterator[Block]:
    """Reads from `start` to the end of the file."""
    source = reading.source
    source.expect(NO_END)
    inflation = Inflation(source, compression, start, source.size)
    window = InflatedWindow(inflation, inflation.all_streams())

    @cache
    def may_resume() -> bool:
        if reading.on_damage is None or inflation.fault:
            return False
        trial = Inflation(source, compression, start, source.size)
        deque(trial.all_streams(), maxlen=0)
        return trial.fault is None

    for item in _blocks(reading, inflation, window, 0, may_resume):
        if isinstance(item, Block):
            yield item
        elif may_resume():
            reading.report(window.stored_offset(), inflation.position, item.cause)
        else:
            reading.report(window.stored_offset(), NO_END, _sentences(inflation.fault, item.cause))
            return
    if inflation.fault:
        reading.report(inflation.position, NO_END, inflation.fault)


def read_marked_gzip(reading: Reading, owned: ByteRange) -> Iterator[Block]:
    source = reading.source
    marker = find_marker(source, owned.start, owned.end) if owned.start else Marker(0, 0, 0)
    while marker is not None and owned.claim(marker.offset) > marker.offset:
        following = find_marker(source, marker.offset + 1, NO_END)
        yield from _read_segment(reading, marker, following)
        marker = following


class _Segment:
    """Inflates from one marker to the next, or to the trailer."""

    def __init__(self, reading: Reading, marker: Marker, following: Marker | None) -> None:
        self._source, self._following = reading.source, following
        self.stop = following.offset if following else reading.source.size
        start = marker.offset or len(GZIP_HEADER)
        self.inflation = Inflation(reading.source, "raw deflate", start, self.stop)
        self._size, self._crc = marker.uncompressed_offset, marker.crc
        self.changed = False  # Whether only the checksum tells that the data is wrong.

    def pieces(self) -> Iterator[bytes]:
        for piece in self.inflation.one_stream():
            self._size += len(piece)
            self._crc = isal_zlib.crc32(piece, self._crc)
            yield piece

    def problem(self) -> str | None:
        """What is wrong, once all pieces are out."""
        if self.inflation.fault:
            return self.inflation.fault
        if self._following is None:
            trailer = self._source.read(self.inflation.position, _TRAILER.size)
            if not self.inflation.ended or len(trailer) < _TRAILER.size:
                return "the file is truncated: its gzip stream has no end"
            (crc, size), stating = _TRAILER.unpack(trailer), "the gzip trailer"
        elif self.inflation.ended:
            return "the gzip stream ends before its next marker"
        else:
            (_, size, crc), stating = self._following, "the next marker"
        if (size - self._size) % 2**32:
            return f"{stating} states {size} uncompressed bytes, but {self._size} came out"
        self.changed = crc != self._crc
        if self.changed:
            return f"{stating} states the CRC32 {crc:#010x}, but {self._crc:#010x} is computed"
        return None


def _read_segment(reading: Reading, marker: Marker, following: Marker | None) -> Iterator[Block]:
    segment = _Segment(reading, marker, following)
    window = InflatedWindow(segment.inflation, segment.pieces())

    @cache
    def may_resume() -> bool:
        if reading.on_damage is None:
            return False
        trial = _Segment(reading, marker, following)
        deque(trial.pieces(), maxlen=0)
        return trial.problem() is None

    # Blocks wait for the checksum. A segment that we wrote has at most two.
    held: list[Block] = []
    fault = None
    for item in _blocks(reading, segment.inflation, window, marker.uncompressed_offset, may_resume):
        if isinstance(item, Block):
            held.append(item)
        else:
            fault = fault or item.cause
        if len(held) > 2:
            yield held.pop(0)
    problem = None if window.view(window.size, 1) else segment.problem()
    if not segment.changed:
        yield from held
    if problem or fault:
        reading.report(marker.offset, segment.stop, _sentences(problem, fault))
    if following is None and not problem and (not fault or may_resume()):
        yield from read_streams(reading, "gzip", segment.inflation.position + _TRAILER.size)


def _blocks(
    reading: Reading,
    inflation: Inflation,
    window: InflatedWindow,
    base: int,
    may_resume: Callable[[], bool],
) -> Iterator[Block | Fault]:
    offset = inflation.position
    for item in walk(window, 0, ByteRange(), reading.max_record_bytes, may_resume):
        if isinstance(item, Run):
            length = max(inflation.position - offset, 0)
            yield Block(reading.source.path, offset, length, item.records)
            offset += length
        else:
            yield item._replace(cause=f"{item.cause}, at uncompressed byte {base + item.start}")


def _sentences(*causes: str | None) -> str:
    return ". ".join(filter(None, causes))
