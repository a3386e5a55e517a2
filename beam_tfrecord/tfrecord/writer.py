"""Writes TFRecord files."""

import contextlib
import os
from collections.abc import Callable
from typing import BinaryIO, Self

from beam_tfrecord.core import blocks
from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.files import StrPath, create_file
from beam_tfrecord.tfrecord._frames import FrameAppender, skip_frames
from beam_tfrecord.tfrecord.compressors import Stored, new_compressor
from beam_tfrecord.tfrecord.options import AnyOptions, TFRecordOptions, settle


class FrameWriter:
    """Cuts frames into blocks and stores them. The cuts depend on the records alone."""

    def __init__(self, file: BinaryIO, options: TFRecordOptions) -> None:
        self._file = file
        self._compressor = new_compressor(options)
        self._write_bytes = options.output_buffer_size or 1 << 30
        self.pending = Buffer()
        self.room = blocks.BLOCK_BYTES  # The size at which `pending` ends the block.
        self._begin_stream()

    def write_encoded(self, frames: bytes | memoryview) -> None:
        rest = memoryview(frames)
        while len(self.pending) + len(rest) >= self.room:
            cut = skip_frames(rest, self.room - len(self.pending))
            if self.pending:
                self.pending.extend(rest[:cut])
                self.end_block()
            else:
                self._store(self._compressor.block(rest[:cut]))
                self.room = blocks.BLOCK_BYTES
            rest = rest[cut:]
        self.pending.extend(rest)

    def end_block(self) -> None:
        self._store(self._compressor.block(self.pending.view()))
        self.pending.truncate(0)
        self.room = blocks.BLOCK_BYTES

    def flush(self) -> None:
        self._store(self._compressor.flush(self.pending.view()))
        self.room -= len(self.pending)
        self.pending.truncate(0)
        if self._compressor.flush_ends_stream:
            self._begin_stream()
        self._file.flush()

    def finish(self) -> None:
        self._store(self._compressor.finish(self.pending.view()))

    def _begin_stream(self) -> None:
        """Writes its first byte ahead, so that a file that is never finished reads as cut."""
        self._file.write(self._compressor.first_byte)
        self._written_ahead = len(self._compressor.first_byte)

    def _store(self, parts: Stored) -> None:
        for part in filter(None, parts):
            for start in range(self._written_ahead, len(part), self._write_bytes):
                self._file.write(memoryview(part)[start : start + self._write_bytes])
            self._written_ahead = 0


class TFRecordWriter(FrameAppender):
    """Writes records to one file, as `tf.io.TFRecordWriter` does.

    With no compression type in `options`, the suffix of `path` decides. Leaving `with` on an
    exception writes no trailer, so that a compressed file reads as cut.
    """

    def __init__(self, path: StrPath, options: AnyOptions = None) -> None:
        self._path = os.fspath(path)
        settled = settle(options, None, self._path)
        self._file = create_file(path)
        self._frames = FrameWriter(self._file, settled)
        self._pending = self._frames.pending
        self._guarded(self._file.flush)

    def flush(self) -> None:
        """Makes the records so far readable."""
        if self._pending is None:
            self._refuse()
        self._guarded(self._frames.flush)

    def close(self) -> None:
        self._end(self._frames.finish)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *error: object) -> None:
        self._end(self._frames.flush if error_type else self._frames.finish)

    def __del__(self) -> None:
        if self._pending is not None:  # Programs written for TensorFlow count on this.
            self.close()

    def _end_block(self) -> None:
        self._guarded(self._frames.end_block)

    def _guarded(self, step: Callable[[], None]) -> None:
        """After a failed write the file's state is unknown, so nothing may follow."""
        try:
            step()
        except BaseException:
            self._pending = None
            with contextlib.suppress(OSError):
                self._file.close()
            raise
        self._room = self._frames.room

    def _end(self, step: Callable[[], None]) -> None:
        if self._pending is not None:
            self._guarded(step)
            self._pending = None
            self._file.close()
