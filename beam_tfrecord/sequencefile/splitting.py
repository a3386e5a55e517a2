"""Reads the records that one byte range of a SequenceFile owns.

Every place that holds the file's sync is a sync point, and what lies between two of them is
parsed on its own. So records and damage are the same wherever ranges are cut.
"""

from collections.abc import Iterator

from beam_tfrecord.core.blocks import MAX_RECORD_BYTES
from beam_tfrecord.core.errors import CorruptFileError, Damage, OnDamage
from beam_tfrecord.core.files import Source
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.sequencefile.blocks import SequenceBlock
from beam_tfrecord.sequencefile.codecs import load_codec
from beam_tfrecord.sequencefile.cursor import Cursor
from beam_tfrecord.sequencefile.header import parse_header
from beam_tfrecord.sequencefile.layouts import read_compressed_blocks, read_records
from beam_tfrecord.sequencefile.window import Window


def read_range(
    source: Source,
    owned: ByteRange,
    *,
    on_damage: OnDamage | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> Iterator[SequenceBlock]:
    """Yields the records behind the sync points in `owned`, in order.

    As in Hadoop, the first sync point is the header's end. Damage raises CorruptFileError after
    the records before it. With `on_damage` it is reported, and reading resumes at the next sync.
    """
    window = Window(source)
    try:
        source.expect(0)
        header = parse_header(window)
    except CorruptFileError as error:
        if on_damage is None:
            raise
        if owned.start == 0 and (owned.claim(0) > 0 or source.size == 0):
            on_damage(Damage(source.path, 0, source.size, error.cause))
        return
    cursor = Cursor(window, header, owned)
    if not cursor.enter():
        return
    codec = load_codec(header.codec) if header.codec else None
    while cursor.claim():
        try:
            if codec and header.compression == "block":
                yield from read_compressed_blocks(cursor, codec, max_record_bytes)
            else:
                yield from read_records(cursor, codec, max_record_bytes)
            return
        except CorruptFileError as error:
            if on_damage is None:
                raise
            cursor.skip_damage(error.offset)
            length = window.position - error.offset
            on_damage(Damage(source.path, error.offset, length, error.cause))
