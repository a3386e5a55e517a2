"""Finds sync markers, and the records between them."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.core._spans import Spans, add_span
from cython.cimports.beam_tfrecord.sequencefile._codecs import Codec
from cython.cimports.beam_tfrecord.sequencefile._wire import load_int
from cython.cimports.libc.stdint import int64_t, uint16_t
from cython.cimports.libc.string import memcmp, memcpy

from beam_tfrecord.core._spans import spans_between
from beam_tfrecord.core.blocks import BLOCK_BYTES

_SYNC = cython.declare(cython.Py_ssize_t, 20)


@cython.final
@cython.cclass
class SyncFinder:
    """Searches for a file's sync: four bytes of 0xFF and its marker.

    Every stored byte passes through here, so the search is a loop that compilers vectorize.
    """

    sync = cython.declare(cython.uchar[20])  # type: ignore[misc, valid-type]

    def __init__(self, sync: bytes) -> None:
        if len(sync) != _SYNC:
            raise ValueError(f"expected {_SYNC} bytes, got {len(sync)}")
        memcpy(self.sync, cython.cast(cython.p_const_uchar, sync), _SYNC)

    def find(self, data: object, start: cython.Py_ssize_t = 0) -> int:
        """Where the first whole sync from `start` on begins, or the length of `data`."""
        view: Spans = Spans(data)
        return self.search(view.base, max(start, 0), view.base_size)

    @cython.cfunc
    @cython.exceptval(check=False)
    def search(
        self, data: cython.p_const_uchar, start: cython.Py_ssize_t, size: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        chunk: cython.Py_ssize_t
        first: cython.Py_ssize_t
        for chunk in range(start, size, 512):
            here = cython.cast(cython.p_const_uchar, cython.address(data[chunk]))
            if chunk + 512 + _SYNC > size or self.may_start_in(here):
                for first in range(chunk, min(chunk + 512, size - _SYNC + 1)):
                    if data[first + 4] == self.sync[4] and not memcmp(
                        cython.address(data[first]), self.sync, _SYNC
                    ):
                        return first
        return size

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def may_start_in(self, chunk: cython.p_const_uchar) -> cython.bint:
        """Two of the 0xFF lie at an odd place, and so does one of the marker's first two pairs."""
        found: cython.bint = _holds(chunk, 1, 0xFFFF) and (
            _holds(chunk, 5, _pair(self.sync, 4)) or _holds(chunk, 5, _pair(self.sync, 5))
        )
        return found


@cython.final
@cython.cclass
class RecordScanner:
    """Collects the records of an uncompressed or record-compressed file, from a sync point on."""

    position = cython.declare(int64_t, visibility="readonly")
    at_sync = cython.declare(cython.bint, visibility="readonly")
    weight = cython.declare(int64_t, visibility="readonly")  # Bytes that the collection holds.
    finder: SyncFinder
    file_size: int64_t
    max_record_bytes: int64_t
    codec: Codec
    sync_point: int64_t
    ordinal: int64_t
    origin: Any  # The sync point and ordinal of the first record.
    keys: Spans
    values: Spans
    extents: Buffer
    inflated: Buffer
    inflated_ends: Buffer

    def __init__(
        self, finder: SyncFinder, start: int, file_size: int, max_record_bytes: int, codec: Any
    ) -> None:
        self.finder, self.file_size, self.codec = finder, file_size, codec
        self.position = self.sync_point = start
        self.max_record_bytes = min(max_record_bytes, 1 << 32)
        self._restart()

    def _restart(self) -> None:
        self.keys, self.values = Spans(), Spans()
        self.keys.owner = self.values.owner = []
        self.extents, self.inflated_ends = Buffer(), Buffer()
        self.inflated = Buffer(2 * BLOCK_BYTES if self.codec else 0)
        _add(self.inflated_ends, 0)
        self.weight, self.origin = 0, None

    def __len__(self) -> int:
        return int(self.keys.count)

    def collect(self) -> tuple[Any, Any, bytes, int, int]:
        """Hands over the keys, values and extents, and the first one's sync point and ordinal."""
        values = spans_between(self.inflated, self.inflated_ends) if self.codec else self.values
        sync_point, ordinal = self.origin
        collected = (self.keys, values, self.extents.tobytes(), sync_point, ordinal)
        self._restart()
        return collected

    def scan(self, data: object, limit: int64_t, max_weight: int64_t) -> int:
        """Reads on in `data`, the bytes at `position`, and returns the size of what comes next.

        Stops before a sync at or past `limit`. It needs 19 bytes beyond a record to know that no
        sync starts inside it. After a ValueError, `position` is that of the damage.
        """
        view: Spans = Spans(data)
        base: cython.p_const_uchar = view.base
        size: cython.Py_ssize_t = view.base_size
        sure: cython.Py_ssize_t = size - (0 if self.position + size >= self.file_size else 19)
        sync: cython.Py_ssize_t = self.finder.search(base, 0, size)
        at: cython.Py_ssize_t = 0
        keys: Spans = self.keys
        values: Spans = self.values
        extents: Buffer = self.extents
        count_before: cython.Py_ssize_t = keys.count
        self.at_sync = False
        while self.position < self.file_size and (sure == size or at + _SYNC <= sure):
            here = cython.cast(cython.p_const_uchar, cython.address(base[at]))
            is_sync: cython.bint = at == sync and at < size
            if is_sync and self.position >= limit:
                self.at_sync = True
                break
            if self.weight >= max_weight:
                break
            length: int64_t = _SYNC if is_sync else self.measure(here, size - at)
            if is_sync:
                sync = self.finder.search(base, at + 1, size)
            if sync < size and at + length > sync:
                raise ValueError(f"a record of {length} bytes runs over the next sync marker")
            if at + length > sure:
                return int(length)
            if is_sync:
                self.sync_point, self.ordinal = self.position, 0
            else:
                key_size: int64_t = load_int(cython.address(here[4]))
                value = cython.cast(cython.p_const_uchar, cython.address(here[8 + key_size]))
                if self.codec is None:
                    add_span(values, value, length - 8 - key_size)
                else:
                    self.inflate(value, length - 8 - key_size, key_size)
                if keys.count == count_before:
                    keys.owner.append(view)
                    self.origin = self.origin or (self.sync_point, self.ordinal)
                add_span(keys, cython.address(here[8]), key_size)
                extent = cython.cast(cython.p_longlong, claim(extents, 16))
                extent[0], extent[1] = self.position, length
                self.ordinal += 1
            if keys.count:
                self.weight += length
            at += length
            self.position += length
        return _SYNC

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def measure(self, data: cython.p_const_uchar, available: cython.Py_ssize_t) -> int64_t:
        left: int64_t = self.file_size - self.position
        if available < 8 or (left < _SYNC and load_int(data) == -1):
            raise ValueError(f"the file is truncated: it ends {left} bytes into a record or sync")
        length: int64_t = load_int(data)
        key_length: int64_t = load_int(cython.address(data[4]))
        if length == -1:  # Hadoop announces a sync marker with this impossible length.
            raise ValueError("the sync marker differs from the header's")
        if length < 0:
            raise ValueError(f"the record's length is negative ({length})")
        if not 0 <= key_length <= length:
            raise ValueError(f"the key's length is {key_length} in a record of {length} bytes")
        if length > left - 8:
            raise ValueError(
                f"the file is truncated, or a length is wrong: the record needs {length} bytes, "
                f"only {left - 8} remain"
            )
        if (key_length if self.codec is not None else length) > self.max_record_bytes:
            raise ValueError(
                f"a record of {length} bytes exceeds max_record_bytes={self.max_record_bytes}"
            )
        if length > 2 * self.max_record_bytes + 1024:  # No codec makes a value that much longer.
            raise ValueError(
                f"{length} stored bytes exceed max_record_bytes={self.max_record_bytes}"
            )
        return length + 8

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def inflate(self, value: cython.p_const_uchar, size: int64_t, key_size: int64_t) -> cython.int:
        before: cython.Py_ssize_t = self.inflated.size
        if not self.codec.expand(value, size, self.inflated, self.max_record_bytes - key_size):
            raise ValueError(f"a record inflates past max_record_bytes={self.max_record_bytes}")
        _add(self.inflated_ends, self.inflated.size)
        self.weight += max(0, self.inflated.size - before - size)
        return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _holds(data: cython.p_const_uchar, start: cython.Py_ssize_t, pair: uint16_t) -> uint16_t:
    """Whether `pair` is among the 256 from `start` on. Four at a step fill the vector units."""
    seen: uint16_t = 0
    index: cython.Py_ssize_t
    quarter: cython.Py_ssize_t
    for index in range(64):
        for quarter in range(4):
            seen |= -(_pair(data, start + 128 * quarter + 2 * index) == pair)
    return seen


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _pair(data: cython.p_const_uchar, at: cython.Py_ssize_t) -> uint16_t:
    pair: uint16_t = 0
    memcpy(cython.address(pair), cython.address(data[at]), 2)
    return pair


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _add(numbers: Buffer, number: int64_t) -> cython.int:
    cython.cast(cython.p_longlong, claim(numbers, 8))[0] = number
    return 0
