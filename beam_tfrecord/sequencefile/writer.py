"""Writes SequenceFiles."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, Self

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.files import StrPath, create_file
from beam_tfrecord.sequencefile._packing import (
    PairEncoder,
    block_streams,
    deflate_values,
    leading_records,
)
from beam_tfrecord.sequencefile._wire import encode_vlong
from beam_tfrecord.sequencefile.codecs import CODEC_CLASSES, load_codec
from beam_tfrecord.sequencefile.header import (
    COMPRESSIONS,
    MARKER_BYTES,
    MAX_HEADER_BYTES,
    MAX_METADATA_PAIRS,
    SYNC_ESCAPE,
    Header,
)
from beam_tfrecord.sequencefile.writables import CustomClass, class_to_write

# Hadoop's defaults, counted before compression.
SYNC_INTERVAL = 100 << 10
COMPRESSED_BLOCK_BYTES = 1_000_000


class SequenceFormat:
    """How pairs are stored. Pairs may be encoded in one process and written in another.

    `encode_into(pair, buffer)` appends one pair in the form that `write_encoded` takes. For a
    pair that the classes cannot hold, it raises TypeError or ValueError and appends nothing.
    """

    def __init__(
        self,
        key_class: str | CustomClass,
        value_class: str | CustomClass,
        *,
        compression: str = "block",
        codec: str = "default",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        if compression not in COMPRESSIONS:
            raise ValueError(f"compression must be one of {COMPRESSIONS}, got {compression!r}")
        if codec not in CODEC_CLASSES and (codec is not None or compression != "none"):
            raise ValueError(f"codec must be one of {tuple(CODEC_CLASSES)}, got {codec!r}")
        metadata = dict(metadata or {})
        if not all(isinstance(text, str) for pair in metadata.items() for text in pair):
            raise TypeError("the names and values of metadata must be str")
        key_name, key_writable = class_to_write(key_class)
        value_name, value_writable = class_to_write(value_class)
        used_codec = None if compression == "none" else codec
        self._header = Header(
            key_name, value_name, compression, used_codec, metadata, bytes(MARKER_BYTES)
        )
        if len(metadata) > MAX_METADATA_PAIRS or len(self._header.encode()) > MAX_HEADER_BYTES:
            raise ValueError(
                f"metadata is limited to {MAX_METADATA_PAIRS} pairs and {MAX_HEADER_BYTES} bytes"
            )
        self.key_class, self.value_class = key_class, value_class
        self.compression, self.codec, self.metadata = compression, codec, metadata
        encoder = PairEncoder(key_writable, value_writable, (key_name, value_name))
        self.encode_into: Callable[[Any, Buffer], None] = encoder.encode_into

    def __reduce__(self) -> tuple[Any, ...]:
        make = partial(
            SequenceFormat, compression=self.compression, codec=self.codec, metadata=self.metadata
        )
        return make, (self.key_class, self.value_class)

    def open(self, file: BinaryIO) -> "SequenceStream":
        """Writes a header with a new sync marker."""
        return SequenceStream(file, replace(self._header, sync_marker=os.urandom(MARKER_BYTES)))


class SequenceStream:
    """One file being written. It holds back at most one block."""

    def __init__(self, file: BinaryIO, header: Header) -> None:
        self._file = file
        self._sync = header.sync
        self._deflate = load_codec(header.codec).deflate if header.codec else None
        self._in_blocks = header.compression == "block"
        self._interval = COMPRESSED_BLOCK_BYTES if self._in_blocks else SYNC_INTERVAL
        self._pending = bytearray()
        self._at_start = True
        file.write(header.encode())

    def write_encoded(self, data: Any) -> None:
        """Takes any number of whole pairs from `encode_into`."""
        rest = memoryview(data).cast("B")
        while rest:
            size = leading_records(rest, self._interval - len(self._pending))
            records, rest = rest[:size], rest[size:]
            if not self._pending and size >= self._interval:
                self._write_run(records)
                continue
            self._pending += records
            if len(self._pending) >= self._interval:
                self.finish()

    def finish(self) -> None:
        """Writes what is held back. The file stays open, and more pairs may follow."""
        records, self._pending = self._pending, bytearray()
        if records:
            self._write_run(records)

    def _write_run(self, records: Any) -> None:
        """Writes the records of one sync point."""
        parts: list[Any] = [] if self._at_start and not self._in_blocks else [self._sync]
        self._at_start = False
        if self._deflate is None:
            parts.append(records)
        elif not self._in_blocks:
            parts.append(deflate_values(records, self._deflate))
        else:
            count, streams = block_streams(records)
            parts.append(encode_vlong(count))
            for stream in map(self._deflate, streams):
                if max(len(stream), *map(len, streams)) >= 1 << 31:
                    raise ValueError("a block exceeds the format's limit of 2 GiB")
                parts += [encode_vlong(len(stream)), stream]
        self._file.write(b"".join(parts))


class SequenceFileWriter:
    """Writes (key, value) pairs to one file.

    Leaving `with` on an exception ends the file inside a sync marker, so that it reads as cut.
    """

    def __init__(
        self,
        path: StrPath,
        key_class: str | CustomClass,
        value_class: str | CustomClass,
        *,
        compression: str = "block",
        codec: str = "default",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        self._closed = True
        layout = SequenceFormat(
            key_class, value_class, compression=compression, codec=codec, metadata=metadata
        )
        self._encode_into = layout.encode_into
        self._encoded = Buffer()
        self._file = create_file(path)
        self._stream = layout.open(self._file)
        self._closed = False

    def write(self, key: Any, value: Any) -> None:
        """A pair that raises TypeError or ValueError leaves the file as it was."""
        if self._closed:
            raise ValueError("the writer is closed")
        self._encode_into((key, value), self._encoded)
        if len(self._encoded) >= SYNC_INTERVAL:
            self._hand_over()

    def flush(self) -> None:
        """Makes the pairs so far readable. In a block-compressed file it ends the block."""
        if self._closed:
            raise ValueError("the writer is closed")
        self._hand_over()
        self._stream.finish()
        self._file.flush()

    def close(self) -> None:
        self._close(b"")

    def _hand_over(self) -> None:
        encoded, self._encoded = self._encoded, Buffer(2 * SYNC_INTERVAL)
        self._stream.write_encoded(encoded)

    def _close(self, tail: bytes) -> None:
        if self._closed:
            return
        self._closed = True
        with self._file:
            self._hand_over()
            self._stream.finish()
            self._file.write(tail)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self._close(SYNC_ESCAPE if kind else b"")

    def __del__(self) -> None:
        # A file that lacks its last pairs would look whole.
        if not getattr(self, "_closed", True):
            self.close()
