"""Reads what follows a claimed sync point, up to the first that another reader owns."""

import struct
from collections.abc import Iterator

from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.sequencefile._compressed_block import CompressedBlock
from beam_tfrecord.sequencefile._framing import RecordScanner
from beam_tfrecord.sequencefile.blocks import SequenceBlock
from beam_tfrecord.sequencefile.codecs import Codec
from beam_tfrecord.sequencefile.cursor import Cursor
from beam_tfrecord.sequencefile.header import SYNC_BYTES

MAX_BLOCK_RECORDS = 1 << 26
MAX_BLOCK_BYTES = 512 << 20  # Inflated, apart from the block's largest record.

_MAX_WEIGHT = 2 * BLOCK_BYTES  # Leaves a block of Hadoop's usual size in one part.


def read_records(
    cursor: Cursor, codec: Codec | None, max_record_bytes: int
) -> Iterator[SequenceBlock]:
    """The uncompressed and record-compressed layouts."""
    window = cursor.window
    scanner = RecordScanner(
        cursor.finder, window.position, window.source.size, max_record_bytes, codec
    )
    needed, damage, more = SYNC_BYTES, None, True
    while more:
        data = cursor.view(needed)
        try:
            needed = scanner.scan(data, cursor.limit, _MAX_WEIGHT)
        except ValueError as error:
            damage = cursor.error(scanner.position, error)
        window.move_to(scanner.position)
        more = not damage and (cursor.claim() if scanner.at_sync else window.remaining > 0)
        full = scanner.weight + needed >= BLOCK_BYTES * (1 if scanner.at_sync else 0.75)
        if len(scanner) and (full or not more):
            yield _collect(scanner, cursor)
    if damage:
        raise damage


def _collect(scanner: RecordScanner, cursor: Cursor) -> SequenceBlock:
    keys, values, extents, sync_point, ordinal = scanner.collect()
    (start,) = struct.unpack_from("q", extents)
    length = sum(struct.unpack("qq", extents[-16:])) - start
    path, header = cursor.window.source.path, cursor.header
    return SequenceBlock(path, start, length, values, header, keys, sync_point, ordinal, extents)


def read_compressed_blocks(
    cursor: Cursor, codec: Codec, max_record_bytes: int
) -> Iterator[SequenceBlock]:
    """The block-compressed layout. A block is checked whole before any of it is yielded."""
    window, header, path = cursor.window, cursor.header, cursor.window.source.path
    window.piece_bytes = 0  # Each stream is read by its stated size.
    while window.remaining:
        start = window.position
        if window.remaining < SYNC_BYTES:
            cause = f"the file is truncated: it ends {window.remaining} bytes into a sync marker"
            raise cursor.error(start, cause)
        if window.view(SYNC_BYTES)[:SYNC_BYTES] != header.sync:
            raise cursor.error(start, "the sync marker differs from the header's")
        if not cursor.claim():
            return
        block = CompressedBlock(MAX_BLOCK_RECORDS, MAX_BLOCK_BYTES, max_record_bytes)
        try:
            _locate(block, cursor)
            block.inflate(codec)
        except ValueError as error:
            raise cursor.error(start, error) from None
        done = 0
        while done < block.count:
            keys, values = block.cut(_MAX_WEIGHT)
            yield SequenceBlock(path, start, block.size, values, header, keys, start, done)
            done += len(keys)


def _locate(block: CompressedBlock, cursor: Cursor) -> None:
    window, whole = cursor.window, False
    while not whole:
        data = cursor.view(block.size)
        whole = block.locate(data, cursor.finder.find(data, 1), window.remaining)
    window.move_to(window.position + block.size)
