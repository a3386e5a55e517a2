"""The header and markers that make our gzip files splittable. See docs/formats.md."""

import struct
from typing import NamedTuple

from beam_tfrecord.core.files import Source

FORMAT_VERSION = 1
# No time and no name, so that equal records give equal files. The extra field is "BT".
GZIP_HEADER = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff" + struct.pack("<H2sHB", 5, b"BT", 1, FORMAT_VERSION)

_EMPTY_BLOCKS = [bytes([digit << 3]) + b"\0\0\xff\xff" for digit in range(32)]
_SIGNATURE = b"".join(_EMPTY_BLOCKS[digit] for digit in (2, 20, 6, 18))
_DIGITS = (10, 10, 7)  # Of each of a marker's fields.
_MARKER_BYTES = len(_SIGNATURE) + 5 * sum(_DIGITS)
_SEARCH_BYTES = 1 << 18


class Marker(NamedTuple):
    """Its own offset, and the size and CRC32 of all the uncompressed bytes before it."""

    offset: int
    uncompressed_offset: int
    crc: int

    def to_bytes(self) -> bytes:
        fields = zip(self, _DIGITS, strict=True)
        digits = (number >> 5 * place & 31 for number, count in fields for place in range(count))
        return _SIGNATURE + b"".join(_EMPTY_BLOCKS[digit] for digit in digits)


def find_marker(source: Source, start: int, end: int) -> Marker | None:
    """The first marker that starts in `[start, end)` and states its own position."""
    for offset in range(start, min(end, source.size), _SEARCH_BYTES):
        span = min(_SEARCH_BYTES, end - offset)
        data = source.read(offset, span + _MARKER_BYTES)
        at = -1
        while 0 <= (at := data.find(_SIGNATURE, at + 1)) < span:
            found = data[at : at + _MARKER_BYTES]
            digits = enumerate(found[len(_SIGNATURE) :: 5])
            fields = sum(byte >> 3 << 5 * place for place, byte in digits)
            marker = Marker(offset + at, (fields >> 50) % 2**50, (fields >> 100) % 2**32)
            if marker.to_bytes() == found:
                return marker
    return None
