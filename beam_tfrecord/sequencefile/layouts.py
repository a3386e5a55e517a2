"""Reads what follows a claimed sync point, up to the first that another reader owns."""

import struct
from collections.abc import Iterator

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.sequencefile._framing import (
    RecordScanner,
    cut_records,
    locate_streams,
    sum_lengths,
)
from beam_tfrecord.sequencefile._wire import DataInput
from beam_tfrecord.sequencefile.blocks import SequenceBlock
from beam_tfrecord.sequencefile.codecs import Codec
from beam_tfrecord.sequencefile.cursor import Cursor
from beam_tfrecord.sequencefile.header import SYNC_BYTES

MAX_BLOCK_RECORDS = 1 << 26
MAX_BLOCK_BYTES = 512 << 20  # Inflated, apart from the block's largest record.

_VINT_BYTES = 5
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
    window, header = cursor.window, cursor.header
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
        try:
            count, streams = _read_block(cursor, codec, max_record_bytes)
        except ValueError as error:
            raise cursor.error(start, error) from None
        done, length = 0, window.position - start
        while done < count:
            keys, values = cut_records(streams[0], streams[1], streams[2], streams[3], _MAX_WEIGHT)
            yield SequenceBlock(
                window.source.path, start, length, values, header, keys, start, done
            )
            done += len(keys)
        del streams


def _read_block(cursor: Cursor, codec: Codec, max_record_bytes: int) -> tuple[int, list[DataInput]]:
    window, size, stored = cursor.window, SYNC_BYTES, None
    max_stored = min(
        2 * (MAX_BLOCK_BYTES + max_record_bytes), 1 << 40
    )  # No codec doubles its input.
    while stored is None:
        size, count, stored = locate_streams(
            cursor.finder, cursor.view(size), window.remaining, MAX_BLOCK_RECORDS, max_stored
        )
    window.move_to(window.position + size)

    # The lengths say how far the keys and values may inflate.
    key_lengths = _inflate(codec, stored[0], count * _VINT_BYTES, "key lengths")
    value_lengths = _inflate(codec, stored[2], count * _VINT_BYTES, "value lengths")
    key_bytes, value_bytes, largest = sum_lengths(key_lengths, value_lengths, count)
    if largest > max_record_bytes:
        raise ValueError(f"a record of {largest} bytes exceeds max_record_bytes={max_record_bytes}")
    if key_bytes + value_bytes - largest > MAX_BLOCK_BYTES:
        raise ValueError(
            f"the block inflates to {key_bytes + value_bytes} bytes, more than the limit of "
            f"{MAX_BLOCK_BYTES} beside its largest record"
        )
    keys = _inflate(codec, stored[1], key_bytes, "keys", exact=True)
    values = _inflate(codec, stored[3], value_bytes, "values", exact=True)
    return count, [DataInput(stream) for stream in (key_lengths, keys, value_lengths, values)]


def _inflate(codec: Codec, stored: memoryview, size: int, what: str, exact: bool = False) -> Buffer:
    out = Buffer(min(size, 32 * len(stored)))
    if not codec.inflate(stored, out, size):
        raise ValueError(f"the block's {what} inflate past the {size} bytes that its counts allow")
    if exact and len(out) != size:
        raise ValueError(f"the block's {what} have {len(out)} bytes, but their lengths say {size}")
    return out
