"""TFRecord frames, plain and inside each compression."""

import gzip
import zlib

from beam_tfrecord import CorruptFileError
from beam_tfrecord.core.files import Source
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.tfrecord.reading import Reading
from beam_tfrecord.tfrecord.splitting import read_range
from tests.tfrecord.files import framed, some_records


class MemorySource(Source):
    def __init__(self, data):
        self.path, self.size, self._data = "memory", len(data), data

    def read(self, offset, count):
        return self._data[offset : offset + count]

    def close(self):
        pass


def _read(data, ranges, on_damage=None):
    reading = Reading(MemorySource(data), on_damage, max_record_bytes=1 << 20)
    try:
        return [r for bounds in ranges for b in read_range(reading, ByteRange(*bounds)) for r in b]
    except CorruptFileError:
        assert on_damage is None
        return None


def check(data):
    whole = _read(data, [(0, None)])
    third = len(data) // 3
    split = _read(data, [(0, third), (third, 2 * third), (2 * third, None)])
    assert split is None or split == whole
    damage = []
    salvaged = _read(data, [(0, None)], damage.append)
    assert damage if whole is None else (salvaged, damage) == (whole, [])
    assert all(0 <= one.offset <= one.offset + one.length <= len(data) for one in damage)


def seeds():
    plain = [framed(some_records(9, 500)), framed([b"", framed([b"in", b""]), bytes(300)])]
    return [*plain, gzip.compress(plain[0]), zlib.compress(plain[1])]
