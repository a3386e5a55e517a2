"""Builds TFRecord files with none of the package's code."""

import hashlib
import random
import struct

import google_crc32c

from beam_tfrecord import TFRecordWriter, read_blocks

COMPRESSIONS = ["uncompressed", "gzip", "deflate", "bzip2", "zstd", "lzma"]


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(records):
    return b"".join(header(len(record)) + record + checksum(record) for record in records)


def some_records(count, longest=300, seed=0):
    """Distinct, of mixed sizes, and half compressible."""
    rng = random.Random(seed)
    sizes = (rng.randrange(longest // 2) for _ in range(count))
    return [b"%d:" % n + rng.randbytes(size) + b"ab" * (size // 2) for n, size in enumerate(sizes)]


def write(path, records, options=None):
    with TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    return path


def read(path, start=0, end=None, **keywords):
    return [record for block in read_blocks(path, start, end, **keywords) for record in block]


def read_past_damage(path):
    damage = []
    return read(path, on_damage=damage.append), damage


def flipped(data, offset, bit=0):
    return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]


def digest(records):
    joined = b"".join(struct.pack("<Q", len(record)) + record for record in records)
    return hashlib.sha256(joined).hexdigest()
