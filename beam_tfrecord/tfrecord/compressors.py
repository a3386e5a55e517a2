"""Turns blocks of frames into a file's stored bytes, for each compression."""

import struct
import zlib
from typing import Any

from isal import isal_zlib

from beam_tfrecord.tfrecord import deflate
from beam_tfrecord.tfrecord.markers import GZIP_HEADER, Marker
from beam_tfrecord.tfrecord.options import TFRecordOptions, zlib_options_set
from beam_tfrecord.tfrecord.streams import library

Stored = list[bytes | memoryview]


class Compressor:
    """Stores frames as they are. Each call takes whole frames and returns what to write."""

    first_byte = b""  # Of whatever it will return, where that is known beforehand.
    flush_ends_stream = False

    def block(self, frames: memoryview) -> Stored:
        """Takes the frames that end a block."""
        return [frames]

    def flush(self, frames: memoryview) -> Stored:
        """Takes part of a block, and makes all so far readable."""
        return [frames]

    def finish(self, frames: memoryview) -> Stored:
        return [frames]


class _Gzip(Compressor):
    """One member, whose blocks are deflated apart and have markers between them."""

    first_byte = GZIP_HEADER[:1]

    def __init__(self, options: TFRecordOptions) -> None:
        self._judge = None if zlib_options_set(options) else deflate.Judge()
        self._configured = deflate.configured(options, raw=True)
        self._schedule = deflate.FlushSchedule(options)
        self._open: Any = None  # The compressor of a block that was flushed in part.
        self._stored = self._size = self._crc = 0

    def block(self, frames: memoryview) -> Stored:
        stored = self.flush(frames)
        self._open = None
        return stored

    def flush(self, frames: memoryview) -> Stored:
        stored: Stored = [] if self._stored else [GZIP_HEADER]
        if frames:
            if self._open is None and self._size:
                stored.append(Marker(self._stored, self._size, self._crc).to_bytes())
            stored += self._deflate(frames)
            self._size += len(frames)
            self._crc = isal_zlib.crc32(frames, self._crc)
        self._stored += sum(map(len, stored))
        return stored

    def finish(self, frames: memoryview) -> Stored:
        stored = self.flush(frames)
        last_block = b"\x03\0"
        return [*stored, last_block + struct.pack("<II", self._crc, self._size % 2**32)]

    def _deflate(self, frames: memoryview) -> Stored:
        if self._open is not None:
            return self._feed(frames)
        if self._judge is None:
            self._open = self._configured()
            return self._feed(frames)
        choice = self._judge.choose(frames)
        self._open = choice()
        stored = self._feed(frames)
        if self._judge.still_holds(sum(map(len, stored)) / len(frames)):
            return stored
        # The data has changed, so this very block may need another library.
        if (better := self._judge.choose(frames)) is not choice:
            self._open = better()
            stored = self._feed(frames)
        self._judge.still_holds(sum(map(len, stored)) / len(frames))
        return stored

    def _feed(self, frames: memoryview) -> Stored:
        return [self._schedule.compress(self._open, frames), self._open.flush(zlib.Z_SYNC_FLUSH)]


class _Zlib(Compressor):
    def __init__(self, options: TFRecordOptions) -> None:
        new_stream = deflate.configured(options, raw=False)
        self._stream, self.first_byte = new_stream(), new_stream().flush()[:1]
        self._schedule = deflate.FlushSchedule(options)

    def block(self, frames: memoryview) -> Stored:
        return [self._schedule.compress(self._stream, frames)]

    def flush(self, frames: memoryview) -> Stored:
        return [*self.block(frames), self._stream.flush(zlib.Z_SYNC_FLUSH)]

    def finish(self, frames: memoryview) -> Stored:
        return [*self.block(frames), self._stream.flush()]


class _Concatenated(Compressor):
    """bzip2, zstd or xz. These have no sync flush in common, so a flush starts another stream."""

    flush_ends_stream = True

    def __init__(self, options: TFRecordOptions) -> None:
        self._options = options
        self._stream = self._new_stream()
        self.first_byte = self._new_stream().flush()[:1]

    def _new_stream(self) -> Any:
        name, level = str(self._options.compression_type), self._options.compression_level
        level = None if level == -1 else level
        if name == "bzip2":
            return library(name).BZ2Compressor(9 if level is None else max(level, 1))
        if name == "zstd":
            parameter = library(name).CompressionParameter
            settings = {parameter.checksum_flag: 1, parameter.compression_level: level or 0}
            return library(name).ZstdCompressor(options=settings)
        return library(name).LZMACompressor(preset=level)

    def block(self, frames: memoryview) -> Stored:
        return [self._stream.compress(frames)]

    def flush(self, frames: memoryview) -> Stored:
        stored = self.finish(frames)
        self._stream = self._new_stream()
        return stored

    def finish(self, frames: memoryview) -> Stored:
        return [*self.block(frames), self._stream.flush()]


def new_compressor(options: TFRecordOptions) -> Compressor:
    match options.compression_type:
        case "uncompressed":
            return Compressor()
        case "gzip":
            return _Gzip(options)
        case "deflate":
            return _Zlib(options)
        case _:
            return _Concatenated(options)
