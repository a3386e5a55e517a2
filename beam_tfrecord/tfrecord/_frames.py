"""The TFRecord frame: u64 length, its masked CRC32C, the data, and the data's masked CRC32C."""

from typing import Any

import cython
from crc32c import crc32c
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.core._spans import Span, Spans, add_span, span_at
from cython.cimports.cpython.buffer import (
    Py_buffer,
    PyBUF_SIMPLE,
    PyBuffer_FillInfo,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cython.cimports.libc.string import memcpy

HEADER_BYTES = 12
FRAME_BYTES = 16  # What a frame adds to its record.

_GROUP_BYTES: int = cython.declare(cython.Py_ssize_t, 1 << 14)
_GROUPED_RECORD_BYTES: int = cython.declare(cython.Py_ssize_t, 1 << 12)
_RESET: int = cython.declare(
    cython.uint, 0x641F6454
)  # Four bytes that take a register of 0 to all ones.

_library_crc: Any = cython.declare(object, crc32c)
# Eight tables of 256, to take eight bytes a step.
_tables: Any = cython.declare(cython.uint[2048])  # type: ignore[misc, valid-type]


@cython.cfunc
def _fill_tables() -> None:
    crc: cython.uint
    for byte in range(256):
        crc = byte
        for table in range(8):
            for _ in range(8):
                crc = (crc >> 1) ^ (cython.cast(cython.uint, 0x82F63B78) if crc & 1 else 0)
            _tables[256 * table + byte] = crc


_fill_tables()


@cython.final
@cython.cclass
class _Lent:
    """Shows memory to the checksum library for one call, more cheaply than a memoryview."""

    data: cython.p_const_uchar
    size: cython.Py_ssize_t

    def __getbuffer__(self, view: cython.pointer[Py_buffer], flags: cython.int) -> None:
        PyBuffer_FillInfo(view, self, cython.cast(cython.p_void, self.data), self.size, 1, flags)


_lent: _Lent = cython.declare(_Lent, _Lent())


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _load32(data: cython.p_const_uchar, at: cython.Py_ssize_t) -> cython.uint:
    top: cython.uint = data[at + 3]
    return data[at] | data[at + 1] << 8 | data[at + 2] << 16 | top << 24


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _store32(data: cython.p_uchar, at: cython.Py_ssize_t, value: cython.uint) -> cython.int:
    data[at] = value & 255
    data[at + 1] = value >> 8 & 255
    data[at + 2] = value >> 16 & 255
    data[at + 3] = value >> 24
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _crc_of_eight(
    data: cython.p_const_uchar, at: cython.Py_ssize_t, crc: cython.uint
) -> cython.uint:
    low: cython.uint = _load32(data, at) ^ crc
    crc = (
        _tables[1792 + (low & 255)]
        ^ _tables[1536 + (low >> 8 & 255)]
        ^ _tables[1280 + (low >> 16 & 255)]
    )
    crc ^= _tables[1024 + (low >> 24)] ^ _tables[768 + data[at + 4]] ^ _tables[512 + data[at + 5]]
    rest: cython.uint = _tables[256 + data[at + 6]] ^ _tables[data[at + 7]]
    return cython.cast(cython.uint, crc ^ rest)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _mask(crc: cython.uint) -> cython.uint:
    masked: cython.uint = (crc >> 15 | crc << 17) + cython.cast(cython.uint, 0xA282EAD8)
    return masked


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _unmask(masked: cython.uint) -> cython.uint:
    rotated: cython.uint = masked - cython.cast(cython.uint, 0xA282EAD8)
    return rotated << 15 | rotated >> 17


@cython.cfunc
@cython.inline
def _checksum(
    data: cython.p_const_uchar, at: cython.Py_ssize_t, size: cython.Py_ssize_t
) -> cython.uint:
    if size > 256:  # Below this, the call into the library costs more than the tables do.
        _lent.data = cython.cast(cython.p_const_uchar, cython.address(data[at]))
        _lent.size = size
        return _mask(_library_crc(_lent))
    crc: cython.uint = ~cython.cast(cython.uint, 0)
    end: cython.Py_ssize_t = at + size
    while end - at >= 8:
        crc = _crc_of_eight(data, at, crc)
        at += 8
    while at < end:
        crc = _tables[(crc ^ data[at]) & 255] ^ crc >> 8
        at += 1
    return _mask(~crc)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _length(data: cython.p_const_uchar, at: cython.Py_ssize_t) -> cython.ulonglong:
    high: cython.ulonglong = _load32(data, at + 4)
    return high << 32 | _load32(data, at)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_header(data: cython.p_const_uchar, at: cython.Py_ssize_t) -> cython.bint:
    return _mask(~_crc_of_eight(data, at, ~cython.cast(cython.uint, 0))) == _load32(data, at + 8)


def masked(crc: cython.uint) -> int:
    return _mask(crc)


def stated_length(data: object) -> int | None:
    """The length in the header that `data` starts with, or None where no sound header stands."""
    view: Spans = Spans(data)
    if view.base_size < 12 or not _is_header(view.base, 0):
        return None
    return _length(view.base, 0)


def find_header(data: object, start: cython.Py_ssize_t = 0) -> int:
    """The offset of the first sound header from `start` on, or -1."""
    view: Spans = Spans(data)
    base: cython.p_const_uchar = view.base
    at: cython.Py_ssize_t
    for at in range(max(start, 0), view.base_size - 11):
        # No record is as long as 2**48 bytes, and this test spares nearly every checksum.
        if base[at + 7] == 0 and base[at + 6] == 0 and _is_header(base, at):
            return at
    return -1


def scan_frames(data: object, limit: cython.Py_ssize_t, longest: cython.ulonglong) -> Spans:
    """The records of the leading frames that are whole and sound, and that start below `limit`."""
    records: Spans = Spans(data)
    base: cython.p_const_uchar = records.base
    at: cython.Py_ssize_t = 0
    while at < limit and records.base_size - at >= 16 and _is_header(base, at):
        length: cython.ulonglong = _length(base, at)
        if length > longest or length > cython.cast(cython.ulonglong, records.base_size - at - 16):
            break
        add_span(records, cython.address(base[at + 12]), length)
        at += length + 16
    scratch: Buffer = Buffer(_GROUP_BYTES + _GROUPED_RECORD_BYTES + 4)
    sound: cython.Py_ssize_t = 0
    while sound < records.count:
        start: cython.Py_ssize_t = sound
        sound = _sound_group(records, start, scratch)
        if sound == start:
            span: Span = span_at(records, start)
            if _checksum(span.data, 0, span.size) != _load32(span.data, span.size):
                break
            sound += 1
    kept: Spans = records if sound == records.count else records.take(range(sound))
    return kept


@cython.cfunc
def _sound_group(records: Spans, index: cython.Py_ssize_t, scratch: Buffer) -> cython.Py_ssize_t:
    """Checks short records from `index` on in one library call. Returns how far they hold.

    Each is copied, and followed by the word that brings the CRC's register back to its initial
    value if the stored checksum is right. A wrong register stays wrong, so the last one tells.
    """
    stop: cython.Py_ssize_t = index
    scratch.size = 0
    while stop < records.count and scratch.size < _GROUP_BYTES:
        span: Span = span_at(records, stop)
        if span.size > _GROUPED_RECORD_BYTES:
            break
        copy: cython.p_uchar = claim(scratch, span.size + 4)
        memcpy(copy, span.data, span.size)
        _store32(copy, span.size, ~_unmask(_load32(span.data, span.size)) ^ _RESET)
        stop += 1
    return stop if stop > index and _library_crc(scratch) == 0 else index


def skip_frames(data: object, target: cython.Py_ssize_t) -> int:
    """Follows sound headers to the first boundary from `target` on, as far as `data` shows."""
    view: Spans = Spans(data)
    at: cython.Py_ssize_t = 0
    while at < target and view.base_size - at >= 12 and _is_header(view.base, at):
        length: cython.ulonglong = _length(view.base, at)
        if length >> 48:
            break
        at += length + 16
    return at


@cython.cfunc
@cython.exceptval(-1, check=False)
def _seal(out: Buffer, start: cython.Py_ssize_t) -> cython.int:
    """Completes the frame at `start`, whose data runs to the end of `out`."""
    size: cython.ulonglong = out.size - start - 12
    claim(out, 4)
    _store32(out.data, start, cython.cast(cython.uint, size))
    _store32(out.data, start + 4, size >> 32)
    _store32(out.data, start + 8, _checksum(out.data, start, 8))
    _store32(out.data, out.size - 4, _checksum(out.data, start + 12, size))
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append(out: Buffer, data: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.int:
    start: cython.Py_ssize_t = out.size
    memcpy(cython.address(claim(out, 12 + size)[12]), data, size)
    return _seal(out, start)


@cython.ccall
def append_frame(record: object, out: Buffer) -> cython.Py_ssize_t:
    """Frames one bytes-like record, and returns the new size of `out`."""
    view = cython.declare(Py_buffer)
    if not isinstance(record, (bytes, bytearray, memoryview)):
        raise TypeError(f"a record must be bytes, not {type(record).__name__}")
    PyObject_GetBuffer(record, cython.address(view), PyBUF_SIMPLE)
    try:
        _append(out, cython.cast(cython.p_const_uchar, view.buf), view.len)
    finally:
        PyBuffer_Release(cython.address(view))
    size: cython.Py_ssize_t = out.size
    return size


def frame_all(records: Spans) -> Spans:
    """One span for each record's frame."""
    out: Buffer = Buffer(records.nbytes + 16 * records.count)
    span: Span
    for index in range(records.count):
        span = span_at(records, index)
        _append(out, span.data, span.size)
    frames: Spans = Spans(out)
    for index in range(records.count):
        add_span(frames, cython.address(out.data[frames.nbytes]), span_at(records, index).size + 16)
    return frames


@cython.final
@cython.cclass
class Framer:
    """Frames what a coder makes of a value. A coder with `encode_into` writes straight in."""

    encode: Any
    encode_into: Any

    def __init__(self, coder: Any) -> None:
        self.encode = coder.encode
        self.encode_into = getattr(coder, "encode_into", None)

    def __call__(self, value: object, out: Buffer) -> None:
        if self.encode_into is None:
            append_frame(self.encode(value), out)
        else:
            start: cython.Py_ssize_t = out.size
            claim(out, 12)
            self.encode_into(value, out)
            _seal(out, start)


@cython.cclass
class FrameAppender:
    """A writer's `write`. As a Python method it would take half the time of a short record."""

    _path = cython.declare(object, visibility="public")
    _pending = cython.declare(Buffer, visibility="public")  # None unless the writer is open.
    _room = cython.declare(cython.Py_ssize_t, visibility="public")

    def write(self, record: object) -> None:
        """Takes bytes, a bytearray or a memoryview. Text is written as UTF-8."""
        if self._pending is None:
            self._refuse()
        if isinstance(record, str):
            record = record.encode()
        if append_frame(record, self._pending) >= self._room:
            self._end_block()

    def _refuse(self) -> None:
        raise ValueError(f"the writer of {self._path} is closed")

    def _end_block(self) -> None:
        raise NotImplementedError
