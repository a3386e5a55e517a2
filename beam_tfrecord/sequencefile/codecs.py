"""Hadoop's compression codecs, in one table."""

import bz2
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.sequencefile._chunks import Chunked

CODEC_CLASSES = {
    name: f"org.apache.hadoop.io.compress.{java_name}Codec"
    for name, java_name in [
        ("default", "Default"),
        ("deflate", "Deflate"),
        ("gzip", "Gzip"),
        ("bzip2", "BZip2"),
        ("snappy", "Snappy"),
        ("lz4", "Lz4"),
        ("zstd", "ZStandard"),
    ]
}

_STEP = 128 << 10  # Inflated at a time, so that a bomb is stopped just past the limit.


class Codec(NamedTuple):
    """Turns whole streams into bytes and back. One thread uses it at a time.

    `unchecked_inflate` raises `errors` for a damaged stream.
    """

    name: str
    deflate: Callable[[Any], Any]
    unchecked_inflate: Callable[[memoryview, Buffer, int], bool]
    errors: tuple[type[Exception], ...]

    def inflate(self, data: memoryview, out: Buffer, limit: int) -> bool:
        """Appends to `out`. Returns False, early, if the stream holds more than `limit` bytes."""
        try:
            return not data or self.unchecked_inflate(data, out, limit)
        except self.errors as error:
            raise ValueError(f"the {self.name} stream is damaged: {error}") from None


def load_codec(name: str) -> Codec:
    """Imports only the library that this codec needs."""
    if name == "bzip2":
        inflate = partial(_inflate_stream, bz2.BZ2Decompressor)
        return Codec(name, bz2.compress, inflate, (ValueError, OSError))
    if name == "zstd":
        return _zstd()
    return _chunked(name) if name in ("snappy", "lz4") else _deflate(name == "gzip")


@cache
def _deflate(gzip: bool) -> Codec:
    from isal import igzip_lib
    from zlib_ng import zlib_ng

    flag = igzip_lib.DECOMP_GZIP if gzip else igzip_lib.DECOMP_ZLIB
    return Codec(
        "gzip" if gzip else "zlib",
        partial(zlib_ng.compress, level=5, wbits=31 if gzip else 15),
        partial(_inflate_stream, partial(igzip_lib.IgzipDecompressor, flag)),
        (ValueError, igzip_lib.IsalError),  # type: ignore[arg-type]
    )


def _inflate_stream(start: Callable[[], Any], data: memoryview, out: Buffer, limit: int) -> bool:
    stream = start()
    part = stream.decompress(data, _STEP)
    while (limit := limit - len(part)) >= 0:
        out.extend(part)
        if stream.eof:
            if stream.unused_data:
                raise ValueError(f"{len(stream.unused_data)} bytes follow its end")
            return True
        if not (part := stream.decompress(b"", _STEP)) and not stream.eof:
            raise ValueError("it ends early")
    return False


@cache
def _chunked(name: str) -> Codec:
    import cramjam

    if name == "snappy":
        chunks = Chunked(cramjam.snappy.compress_raw, cramjam.snappy.decompress_raw_into, 22)
    else:
        chunks = Chunked(
            partial(cramjam.lz4.compress_block, store_size=False),
            lambda chunk, room: cramjam.lz4.decompress_block_into(chunk, room, len(room)),
            255,
        )
    return Codec(name, chunks.deflate, chunks.inflate, (ValueError, cramjam.DecompressionError))


def _zstd() -> Codec:
    import zstandard

    context = zstandard.ZstdDecompressor()

    def inflate(data: memoryview, out: Buffer, limit: int) -> bool:
        # The library's only reader that can stop at a limit takes a cut frame for a whole one.
        end = 0
        while end < len(data):
            end += _zstd_frame_size(data[end:], zstandard.frame_header_size(data[end:]))
        stream = context.stream_reader(data, read_across_frames=True)
        while part := stream.read(_STEP):
            if (limit := limit - len(part)) < 0:
                return False
            out.extend(part)
        return True

    def deflate(data: Any) -> bytes:
        return compressor().compress(data)

    compressor = cache(partial(zstandard.ZstdCompressor, write_checksum=True))
    return Codec("zstd", deflate, inflate, (ValueError, zstandard.ZstdError))


def _zstd_frame_size(frame: memoryview, size: int) -> int:
    """Walks the blocks behind a frame header of `size` bytes (RFC 8878, section 3.1.1)."""
    while size + 3 <= len(frame):
        header = int.from_bytes(frame[size : size + 3], "little")
        is_last, is_run = header & 1, header & 6 == 2
        size += 3 + (1 if is_run else header >> 3)
        if is_last:
            size += frame[4] & 4  # This flag announces a checksum of as many bytes.
            if size <= len(frame):
                return size
    raise ValueError("it ends early")
