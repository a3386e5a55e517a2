"""Reads the part of a TFRecord file that one byte range owns, in any compression."""

from collections.abc import Iterator

from beam_tfrecord.core.blocks import Block
from beam_tfrecord.core.ranges import NO_END, ByteRange
from beam_tfrecord.tfrecord._frames import stated_length
from beam_tfrecord.tfrecord.compressed import read_marked_gzip, read_streams
from beam_tfrecord.tfrecord.markers import GZIP_HEADER
from beam_tfrecord.tfrecord.plain import read_plain
from beam_tfrecord.tfrecord.reading import Reading
from beam_tfrecord.tfrecord.streams import compression_by_magic

HEAD_BYTES = 32


def detect_compression(head: bytes) -> str | None:
    """None where the file starts like no TFRecord file."""
    # The checksum comes first, as a first record of 35,615 bytes spells the gzip magic.
    if not head or stated_length(head) is not None:
        return "uncompressed"
    return compression_by_magic(head)


def can_split(head: bytes, *, dead_letters: bool) -> bool:
    """Past damage, a plain file's ranges could not agree on where its records start."""
    return head.startswith(GZIP_HEADER) or (stated_length(head) is not None and not dead_letters)


def read_range(
    reading: Reading, owned: ByteRange, compression: str | None = None
) -> Iterator[Block]:
    """With no `compression`, the content decides."""
    head = reading.source.read(0, HEAD_BYTES)
    found = detect_compression(head)
    mislabelled = bool(head and compression and found and found != compression)
    if mislabelled or not can_split(head, dead_letters=reading.on_damage is not None):
        if owned.start > 0 or owned.claim(0) == 0:
            return
        owned = ByteRange()
    reading.source.expect(owned.end)
    if mislabelled:
        advice = f'pass compression_type="{found}" or "auto"'
        reading.report(0, NO_END, f"the file is {found}, not {compression}: {advice}")
    elif head.startswith(GZIP_HEADER):
        yield from read_marked_gzip(reading, owned)
    elif (compression := found or compression or "uncompressed") == "uncompressed":
        yield from read_plain(reading, owned)
    else:
        yield from read_streams(reading, compression)
