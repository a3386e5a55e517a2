"""The Writables that hold text or bytes, and those that the user decodes."""

import re
from collections.abc import Callable
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim, reserve
from cython.cimports.beam_tfrecord.core._spans import Span, Spans, span_at
from cython.cimports.beam_tfrecord.sequencefile._wire import (
    DataInput,
    put_bytes,
    put_fixed,
    put_vlong,
    take,
    take_fixed,
    take_vlong,
)
from cython.cimports.beam_tfrecord.sequencefile._writable import Column, Writable, end_item
from cython.cimports.cpython.bytes import (
    PyBytes_AS_STRING,
    PyBytes_FromStringAndSize,
    PyBytes_GET_SIZE,
)
from cython.cimports.cpython.unicode import (
    PyUnicode_AsUTF8AndSize,
    PyUnicode_DATA,
    PyUnicode_DecodeUTF8,
    PyUnicode_New,
)
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy

from beam_tfrecord.sequencefile._wire import decode_java_utf8

_HIGH_BITS = cython.declare(uint64_t, 0x8080808080808080)
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

# How a length is stored, other than in a number of bytes.
_VLONG = cython.declare(cython.int, -1)
_ALL = cython.declare(cython.int, -2)
_SIXTEEN = cython.declare(cython.int, -3)


@cython.cclass
class Bytes(Writable):  # type: ignore[misc]
    """A 32-bit length and as many bytes. Subclasses store the length in other ways."""

    prefix: cython.int

    def __init__(self, prefix: int = 4) -> None:
        self.prefix = prefix

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        size: int64_t = _read_length(self.prefix, source)
        return PyBytes_FromStringAndSize(cython.cast(cython.p_char, take(source, size)), size)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        data = value if isinstance(value, bytes) else _as_bytes(value)
        _write_length(self.prefix, PyBytes_GET_SIZE(data), out)
        put_bytes(out, PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        size: int64_t = _read_length(self.prefix, source)
        put_bytes(column.values, take(source, size), size)
        end_item(column, size)
        return 0

    def append_all(self, records: Spans, source: DataInput, column: Column) -> None:
        """Each string fills the rest of its record, so the room for all is known beforehand."""
        reserve(column.values, records.nbytes)
        values: cython.p_uchar = column.values.data
        ends = cython.cast(cython.p_longlong, claim(column.offsets, 8 * records.count))
        end: int64_t = column.values.size
        prefix: cython.int = self.prefix
        index: cython.Py_ssize_t
        for index in range(records.count):
            record: Span = span_at(records, index)
            source.data, source.left = record.data, record.size
            size: int64_t = _read_length(prefix, source)
            if size != source.left:
                raise ValueError(f"a length of {size} bytes, where {source.left} remain")
            memcpy(cython.address(values[end]), source.data, size)
            end += size
            ends[index] = end
        column.values.size = end

    def to_arrow(self, column: Column) -> Any:
        return column.strings()


@cython.cclass
class Serialized(Bytes):
    """The bytes of any class, as they are."""

    def __init__(self) -> None:
        super().__init__(_ALL)


@cython.cclass
class MD5Hash(Bytes):
    def __init__(self) -> None:
        super().__init__(_SIXTEEN)


@cython.cclass
class Text(Bytes):
    """Hadoop lets a Text hold any bytes, so bytes are written unchecked."""

    as_str: cython.bint

    def __init__(self, as_str: bool, prefix: int = _VLONG) -> None:
        super().__init__(prefix)
        self.as_str = as_str

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        if not self.as_str:
            return Bytes.read(self, source)
        size: int64_t = take_vlong(source)
        data: cython.p_const_uchar = take(source, size)
        if size < 2 or _high_bits(data, size):
            return PyUnicode_DecodeUTF8(cython.cast(cython.p_char, data), size, cython.NULL)
        text = PyUnicode_New(size, 127)  # Python's decoder copies unaligned ASCII byte by byte.
        memcpy(PyUnicode_DATA(text), data, size)
        return text

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        if not isinstance(value, str):
            return Bytes.write(self, value, out)
        size: cython.Py_ssize_t = 0
        data: cython.p_const_char = PyUnicode_AsUTF8AndSize(value, cython.address(size))
        put_vlong(out, size)
        put_bytes(out, data, size)
        return 0

    def to_arrow(self, column: Column) -> Any:
        if not self.as_str:
            return column.strings()
        array = column.strings("large_string")
        if _high_bits(column.values.data, column.values.size):
            array.validate(full=True)
        return array


@cython.cclass
class UTF8(Text):
    """The class that Text replaced: a 16-bit length, and Java's own form of UTF-8."""

    def __init__(self, as_str: bool) -> None:
        super().__init__(as_str, 2)

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        data: Any = Bytes.read(self, source)
        return decode_java_utf8(data) if self.as_str else data

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        if isinstance(value, str):
            value.encode()  # Refuses half of a surrogate pair, which would not read back.
            value = _ASTRAL.sub(_surrogate_pair, value).encode("utf-8", "surrogatepass")
        return Bytes.write(self, value, out)

    def to_arrow(self, column: Column) -> Any:
        try:
            return Text.to_arrow(self, column)
        except ValueError:  # Only some of Java's form is not UTF-8.
            import pyarrow as pa

            texts = map(decode_java_utf8, column.strings().to_pylist())
            return pa.array(texts, pa.large_string())


@cython.cclass
class Custom(Writable):  # type: ignore[misc]
    """A class that the user's function reads. The function may ignore a record's last fields."""

    decoder: Any

    def __init__(self, decoder: Callable[[Any], Any]) -> None:
        self.decoder = decoder
        self.may_stop_early = True

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        return self.decoder(source)

    def to_arrow(self, column: Column) -> Any:
        from beam_tfrecord.sequencefile.inference import infer_array

        return infer_array(column.objects, structs=True)


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=True)
def _read_length(prefix: cython.int, source: DataInput) -> int64_t:
    if prefix == _VLONG:
        return take_vlong(source)
    if prefix == 4:
        return take_fixed(source, 4)
    if prefix == 2:
        return take_fixed(source, 2) & 0xFFFF
    return source.left if prefix == _ALL else 16


@cython.cfunc
@cython.exceptval(-1, check=False)
def _write_length(prefix: cython.int, size: int64_t, out: Buffer) -> cython.int:
    if prefix == _SIXTEEN and size != 16:
        raise ValueError(f"expected 16 bytes, got {size}")
    if prefix == 2 and size > 0xFFFF:
        raise ValueError(f"expected at most 65535 bytes of text, got {size}")
    if prefix == _VLONG:
        put_vlong(out, size)
    elif prefix > 0:
        put_fixed(out, size, prefix)
    return 0


def _as_bytes(value: Any) -> bytes:
    view = memoryview(value)
    if view.itemsize != 1 or view.ndim != 1 or view.format == "?":
        raise TypeError(f"expected bytes, got a {type(value).__name__} of other items")
    return view.tobytes()


def _surrogate_pair(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


@cython.cfunc
@cython.exceptval(check=False)
def _high_bits(data: cython.p_const_uchar, size: cython.Py_ssize_t) -> cython.bint:
    seen: uint64_t = 0
    word: uint64_t = 0
    index: cython.Py_ssize_t
    if size < 8:
        for index in range(size):
            seen |= data[index]
    else:
        for index in range(0, size - 8, 8):
            memcpy(cython.address(word), cython.address(data[index]), 8)
            seen |= word
        memcpy(cython.address(word), cython.address(data[size - 8]), 8)
    found: cython.bint = (seen | word) & _HIGH_BITS != 0
    return found
