"""Recognises compressed streams and inflates them in bounded pieces."""

from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from isal import igzip_lib

from beam_tfrecord.core import blocks
from beam_tfrecord.core.files import Source
from beam_tfrecord.core.libraries import ZSTD_MODULE

_LIBRARIES = {"bzip2": "bz2", "lzma": "lzma", "zstd": ZSTD_MODULE}
_MAGICS = {
    "gzip": (b"\x1f\x8b",),
    "bzip2": (b"BZh",),
    "zstd": (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),
    "lzma": (b"\xfd7zXZ", b"\x5d\0\0\x80", b"\x5d\0\0\0\x04"),
}
_INPUT_BYTES = 1 << 18
_LZMA_BYTES = 256 << 20  # A header can ask for 4 GiB. The highest preset needs 65 MiB.


def library(compression: str) -> ModuleType:
    return import_module(_LIBRARIES[compression])


def compression_by_magic(head: bytes) -> str | None:
    for name, magics in _MAGICS.items():
        if head.startswith(magics):
            return name
    # zlib has no magic, only a check. Four zeros mean a plain file's damaged first length.
    is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    return "deflate" if is_zlib and head[4:8] != bytes(4) else None


def _decompressor(compression: str) -> tuple[Callable[[], Any], Any]:
    """A factory of objects with `bz2.BZ2Decompressor`'s methods, and the error that they raise."""
    match compression:
        case "bzip2":
            return library(compression).BZ2Decompressor, OSError
        case "lzma":
            lzma = library(compression)
            return lambda: lzma.LZMADecompressor(memlimit=_LZMA_BYTES), lzma.LZMAError
        case "zstd":
            return library(compression).ZstdDecompressor, library(compression).ZstdError
    wrappers = {"gzip": igzip_lib.DECOMP_GZIP, "deflate": igzip_lib.DECOMP_ZLIB}
    flag = wrappers.get(compression, igzip_lib.DECOMP_DEFLATE)
    return lambda: igzip_lib.IgzipDecompressor(flag), igzip_lib.IsalError


class Inflation:
    """The output of the stored bytes `[start, stop)`. Damage ends it early and sets `fault`."""

    def __init__(self, source: Source, compression: str, start: int, stop: int) -> None:
        self._source = source
        self._compression = compression
        self._stop = stop
        self.input_start = start  # Where the stored bytes now being inflated start.
        self.position = start  # How far the stored bytes are consumed.
        self.fault: str | None = None
        self.ended = False  # Whether the latest stream reached its end.

    def all_streams(self) -> Iterator[bytes]:
        """Reads streams that follow one another, as after `cat a b`, up to the stop."""
        while self.position < self._stop and not self.fault:
            yield from self.one_stream()
            if not self.ended and not self.fault:
                self.fault = f"the file is truncated: its {self._compression} stream has no end"

    def one_stream(self) -> Iterator[bytes]:
        start, delivered = self.position, 0
        for output in self._inflate(bytewise_from=self._stop):
            delivered += len(output)
            yield output
        if self.fault is None:
            return
        # A call that fails returns none of its output. Go again, and creep up to the damage.
        failed_input, self.position = self.input_start, start
        rescued = bytearray()
        for output in self._inflate(bytewise_from=failed_input):
            rescued += output[delivered:]
            delivered = max(delivered - len(output), 0)
            if len(rescued) >= blocks.BLOCK_BYTES:
                yield bytes(rescued)
                rescued.clear()
        yield bytes(rescued)

    def _inflate(self, bytewise_from: int) -> Iterator[bytes]:
        new, error_type = _decompressor(self._compression)
        decompressor = new()
        inputs = self._inputs(bytewise_from)
        self.ended = False
        while not decompressor.eof:
            data = next(inputs, b"") if decompressor.needs_input else b""
            try:
                output = decompressor.decompress(data, blocks.BLOCK_BYTES)
            except error_type as error:
                self.fault = f"the {self._compression} stream is damaged ({error})"
                return
            if output:
                yield output
            elif not data and decompressor.needs_input and self.position >= self._stop:
                return
        self.position -= len(decompressor.unused_data)
        self.ended = True

    def _inputs(self, bytewise_from: int) -> Iterator[bytes]:
        count = 1 << 12  # Small at first, for files of many short streams.
        while self.position < self._stop:
            self.input_start = self.position
            data = self._source.read(self.position, min(count, self._stop - self.position))
            if not data:
                self._stop = self.position
            step = 1 if self.position >= bytewise_from else count
            for at in range(0, len(data), step):
                self.position += min(step, len(data) - at)
                yield data[at : at + step]
            count = min(8 * count, _INPUT_BYTES)
