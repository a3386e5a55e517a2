"""Builds SequenceFiles byte by byte, apart from the writer, and reads them from memory."""

import itertools
import struct
import zlib

from beam_tfrecord.core.files import Source
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.sequencefile.splitting import read_range

IO = "org.apache.hadoop.io."
MARKER = bytes.fromhex("9e3779b97f4a7c15f39cc0605cedc834")
SYNC = b"\xff" * 4 + MARKER
CODECS = ["default", "deflate", "gzip", "bzip2", "snappy", "lz4", "zstd"]
LAYOUTS = [("none", "default"), *itertools.product(["record", "block"], CODECS)]


class MemorySource(Source):
    def __init__(self, data, path="memory.seq"):
        self.data, self.path, self.size, self.reads = data, path, len(data), []

    def read(self, offset, count):
        piece = self.data[offset : offset + count]
        self.reads.append((offset, len(piece)))
        return piece

    def close(self):
        pass


def i32(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


def vint(number):
    if -112 <= number <= 127:
        return number.to_bytes(1, signed=True)
    magnitude = ~number if number < 0 else number
    digits = magnitude.to_bytes((magnitude.bit_length() + 7) // 8)
    return ((-120 if number < 0 else -112) - len(digits)).to_bytes(1, signed=True) + digits


def text(value):
    data = value.encode() if isinstance(value, str) else value
    return vint(len(data)) + data


def header(key=IO + "Text", value=IO + "Text", compression="none", codec="Default", metadata=None):
    flags = bytes([compression != "none", compression == "block"])
    if compression != "none":
        flags += text(codec if "." in codec else f"{IO}compress.{codec}Codec")
    return b"SEQ\6" + text(key) + text(value) + flags + (metadata or i32(0)) + MARKER


def record(key, value):
    return i32(len(key) + len(value), len(key)) + key + value


def streams(pairs):
    """Key lengths, keys, value lengths and values."""
    return [
        b"".join(part)
        for side in zip(*pairs, strict=True)
        for part in ([vint(len(item)) for item in side], side)
    ]


def stored_block(count, stored):
    return SYNC + vint(count) + b"".join(map(text, stored))


def block(pairs, compress=zlib.compress):
    return stored_block(len(pairs), map(compress, streams(pairs)))


def text_file(compression, runs):
    """Text pairs with a sync point before each run. Returns the bytes and those points."""
    data, points = header(compression=compression), []
    for run in runs:
        pairs = [(text(key), text(value)) for key, value in run]
        points.append(len(data))
        if compression == "block":
            data += block(pairs)
            continue
        pack = zlib.compress if compression == "record" else bytes
        data += SYNC * (len(points) > 1) + b"".join(record(k, pack(v)) for k, v in pairs)
    return data, points


def blocks_of(data, start=0, end=None, **options):
    return read_range(MemorySource(data), ByteRange(start, end), **options)


def pairs_of(data, start=0, end=None, **options):
    return [pair for block in blocks_of(data, start, end, **options) for pair in block]


def splits_of(data, size, **options):
    """The serialized pairs that each range of `size` bytes owns."""
    return [
        [
            pair
            for block in blocks_of(data, start, start + size, **options)
            for pair in zip(block.keys, block.records, strict=True)
        ]
        for start in range(0, max(len(data), 1), size)
    ]


def joined(parts):
    return [item for part in parts for item in part]
