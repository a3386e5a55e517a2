"""Hadoop's compression codecs, in one table."""

import bz2
import zlib
from functools import cache, partial
from importlib import import_module
from typing import Any

from beam_tfrecord.core.libraries import ZSTD_MODULE
from beam_tfrecord.sequencefile._codecs import Chunked, Deflated, Streamed
from beam_tfrecord.sequencefile._codecs import Codec as Codec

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


@cache
def load_codec(name: str) -> Codec:
    """Imports only the library that this codec needs. Threads may share the result."""
    if name == "bzip2":
        return Streamed(name, bz2.compress, [OSError], bz2.BZ2Decompressor)
    if name == "zstd":
        return _zstd()
    return _chunked(name) if name in ("snappy", "lz4") else _deflate(name == "gzip")


def _deflate(gzip: bool) -> Codec:
    import deflate
    from zlib_ng import zlib_ng

    compress = deflate.gzip_compress if gzip else deflate.zlib_compress
    window_bits = 31 if gzip else 15

    def pack(data: Any) -> Any:
        if len(data) < 4 << 10:  # libdeflate takes long to set up.
            return zlib_ng.compress(data, 5, window_bits)
        return compress(data, 6)

    return Deflated(
        "gzip" if gzip else "zlib",
        pack,
        [zlib.error, zlib_ng.error, deflate.DeflateError],
        partial(zlib_ng.decompressobj, window_bits),
        tiny=zlib.decompress,
        short=zlib_ng.decompress,
        long=deflate.gzip_decompress if gzip else deflate.zlib_decompress,
        checksum=zlib_ng.crc32 if gzip else zlib_ng.adler32,
    )


def _chunked(name: str) -> Codec:
    from cramjam import DecompressionError, lz4, snappy

    if name == "snappy":
        pack, unpack = snappy.compress_raw, snappy.decompress_raw_into
        return Chunked(name, pack, [DecompressionError], unpack, max_ratio=22)
    return Chunked(
        name,
        partial(lz4.compress_block, store_size=False),
        [DecompressionError],
        lambda chunk, room: lz4.decompress_block_into(chunk, room, len(room)),
        max_ratio=255,
    )


def _zstd() -> Codec:
    zstd = import_module(ZSTD_MODULE)
    pack = partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1})
    return Streamed("zstd", pack, [zstd.ZstdError], zstd.ZstdDecompressor)
