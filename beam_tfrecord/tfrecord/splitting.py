"""Reads the part of a TFRecord file that one byte range owns, in any compression."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from isal import isal_zlib

from beam_tfrecord.core.blocks import MAX_RECORD_BYTES, Block
from beam_tfrecord.core.errors import CorruptFileError, Damage, OnDamage
from beam_tfrecord.core.files import Source
from beam_tfrecord.core.ranges import NO_END, ByteRange
from beam_tfrecord.tfrecord._frames import stated_length
from beam_tfrecord.tfrecord.boundaries import first_header, fooled_at
from beam_tfrecord.tfrecord.markers import GZIP_HEADER, Marker, find_marker
from beam_tfrecord.tfrecord.streams import Inflation, compression_by_magic
from beam_tfrecord.tfrecord.walk import Fault, PlainBlock, Run, diagnose_header, walk
from beam_tfrecord.tfrecord.windows import InflatedWindow, PlainWindow

HEAD_BYTES = 32
ERROR_PREFIX = "Not a valid TFRecord. "


def detect_compression(head: bytes) -> str | None:
    """None where the file starts like no TFRecord file."""
    # The checksum comes first, as a first record of 35,615 bytes spells the gzip magic.
    if not head or stated_length(head) is not None:
        return "uncompressed"
    return compression_by_magic(head)


def can_split(head: bytes, *, dead_letters: bool) -> bool:
    """Past damage, a plain file's ranges could not agree on where its records start."""
    return head.startswith(GZIP_HEADER) or (stated_length(head) is not None and not dead_letters)


@dataclass
class RangeReader:
    """With `verify`, it also checks the trailer's CRC32 in a whole gzip file of ours."""

    source: Source
    on_damage: OnDamage | None = None
    max_record_bytes: int = MAX_RECORD_BYTES
    verify: bool = False
    _crc: int | None = field(default=None, init=False)

    def read(self, owned: ByteRange, compression: str | None = None) -> Iterator[Block]:
        head = self.source.read(0, HEAD_BYTES)
        found = detect_compression(head)
        mislabelled = bool(head and compression and found and found != compression)
        if mislabelled or not can_split(head, dead_letters=self.on_damage is not None):
            if owned.start > 0 or owned.claim(0) == 0:
                return
            owned = ByteRange()
        self.source.expect(owned.end)
        if mislabelled:
            advice = f'pass compression_type="{found}" or "auto"'
            self.report(0, self.source.size, f"the file is {found}, not {compression}: {advice}")
        elif head.startswith(GZIP_HEADER):
            yield from self._marked_gzip(owned)
        elif (compression := found or compression) in (None, "uncompressed"):
            yield from self._plain(owned)
        else:
            yield from self._streams(str(compression), 0)

    def report(self, offset: int, length: int, cause: str) -> None:
        if self.on_damage is None:
            raise CorruptFileError(self.source.path, offset, cause, ERROR_PREFIX)
        self.on_damage(Damage(self.source.path, offset, length, cause))

    def _plain(self, owned: ByteRange) -> Iterator[Block]:
        window, longest = PlainWindow(self.source), self.max_record_bytes
        position = first_header(window, owned.start, owned.end, longest)
        if position is None:
            return
        if position < owned.start:  # The walk from the file's start met damage.
            self._report_plain(diagnose_header(window, position, longest))
        start = position
        for item in walk(window, position, owned, longest, resume=self.on_damage is not None):
            if isinstance(item, Fault):
                self._report_plain(item)
            else:
                yield PlainBlock(self.source.path, item.start, item.end - item.start, item.records)
                position = item.end
        if position > start and position >= owned.end:
            self._close_gap(window, owned.end, position)

    def _close_gap(self, window: PlainWindow, end: int, position: int) -> None:
        """Makes sure that the next range, which scans from `end`, starts at `position`."""
        self._report_plain(diagnose_header(window, position, self.max_record_bytes))
        fooled = fooled_at(window, end, position, self.max_record_bytes)
        if fooled is not None:
            cause = "a record holds a long run of other records, which misleads a split"
            self.report(fooled, 0, f"{cause}: read this file with splittable=False")

    def _report_plain(self, fault: Fault | None) -> None:
        if fault is not None:
            cause = fault.cause
            if fault.start == 0 and fault.end is None:
                cause = f"it is not a TFRecord file, or its first bytes are damaged. {cause}"
            end = min(fault.end or fault.start, self.source.size)
            self.report(fault.start, end - fault.start, cause)

    def _streams(self, compression: str, start: int) -> Iterator[Block]:
        self.source.expect(NO_END)
        inflation = Inflation(self.source, compression, start, self.source.size)
        window = InflatedWindow(inflation, inflation.all_streams())
        for item in self._inflated(inflation, window, 0):
            if isinstance(item, Block):
                yield item
                continue
            offset = window.stored_offset()
            # A frame that the stream's own damage cut short is the same loss.
            if item.end is not None and item.end >= window.size and inflation.fault:
                self.report(offset, self.source.size - offset, f"{inflation.fault}. {item.cause}")
                return
            self.report(offset, inflation.position - offset, item.cause)
        if inflation.fault:
            offset = min(inflation.position, self.source.size)
            self.report(offset, self.source.size - offset, inflation.fault)

    def _inflated(
        self, inflation: Inflation, window: InflatedWindow, base: int
    ) -> Iterator[Block | Fault]:
        offset, resume = inflation.position, self.on_damage is not None
        for item in walk(window, 0, ByteRange(), self.max_record_bytes, resume=resume):
            if isinstance(item, Run):
                length = max(inflation.position - offset, 0)
                yield Block(self.source.path, offset, length, item.records)
                offset += length
            else:
                yield item._replace(cause=f"{item.cause}, at uncompressed byte {base + item.start}")

    def _marked_gzip(self, owned: ByteRange) -> Iterator[Block]:
        marker = find_marker(self.source, owned.start, owned.end) if owned.start else Marker(0, 0)
        self._crc = 0 if self.verify and not owned.start else None
        while marker is not None and owned.claim(marker.offset) > marker.offset:
            following = find_marker(self.source, marker.offset + 1, NO_END)
            yield from self._segment(marker, following)
            marker = following

    def _segment(self, marker: Marker, following: Marker | None) -> Iterator[Block]:
        """Reads from one marker to the next, or through the trailer and whatever follows it."""
        stop = following.offset if following else self.source.size
        inflation = Inflation(self.source, "raw deflate", marker.offset or len(GZIP_HEADER), stop)
        window = InflatedWindow(inflation, self._summed(inflation.one_stream()))
        causes: list[str] = []
        for item in self._inflated(inflation, window, marker.uncompressed_offset):
            if isinstance(item, Block):
                yield item
            elif not causes:
                causes.append(item.cause)
        size = marker.uncompressed_offset + window.size
        # After a bad frame, the block's end can be judged only if reading got that far.
        if not causes or not window.view(window.size, 1):
            problem = inflation.fault or self._check_end(inflation, size, following)
            causes = [problem, *causes] if problem else causes
        if causes:
            self._crc = None
            self.report(marker.offset, stop - marker.offset, ". ".join(causes))
        if following is None and inflation.ended and not self._check_end(inflation, size, None):
            yield from self._streams("gzip", inflation.position + 8)

    def _summed(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            if self._crc is not None:
                self._crc = isal_zlib.crc32(piece, self._crc)
            yield piece

    def _check_end(self, inflation: Inflation, size: int, following: Marker | None) -> str | None:
        if following is not None:
            if inflation.ended or size != following.uncompressed_offset:
                return f"the block ends at uncompressed byte {size}, not where its marker says"
            return None
        trailer = self.source.read(inflation.position, 8)
        if not inflation.ended or len(trailer) < 8:
            return "the file is truncated: its gzip stream has no end"
        crc, stated = struct.unpack("<II", trailer)
        if stated != size % 2**32:
            return f"the gzip trailer states {stated} bytes, but {size % 2**32} came out"
        if self._crc not in (None, crc):
            return f"the gzip trailer's checksum is {crc:#010x}, but {self._crc:#010x} is computed"
        return None
