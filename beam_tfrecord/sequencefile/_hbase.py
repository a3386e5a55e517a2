"""HBase's Result, the value of HBase and Bigtable exports."""

import operator
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.sequencefile._wire import (
    DataInput,
    load_int,
    put_bytes,
    put_fixed,
    take,
    take_fixed,
)
from cython.cimports.beam_tfrecord.sequencefile._writable import (
    Column,
    Writable,
    add_number,
    end_item,
)
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.libc.stdint import int64_t, uint64_t

from beam_tfrecord.sequencefile.cells import Cell, DeleteMarker

_PUT = cython.declare(cython.int, 4)
_new_tuple = tuple.__new__


@cython.final
@cython.cclass
class Fields:
    """The cell that was parsed last."""

    row: Span
    family: Span
    qualifier: Span
    timestamp: int64_t
    value: Span
    kind: int64_t


@cython.cclass
class Result(Writable):  # type: ignore[misc]
    """A length-delimited protobuf message, or up to HBase 0.94 a run of KeyValues."""

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        cells = []
        cell: Fields = Fields()
        legacy: cython.int = _open(source)
        while _next_cell(source, legacy, cell):
            row, family = _to_bytes(cell.row), _to_bytes(cell.family)
            fields = (row, family, _to_bytes(cell.qualifier), cell.timestamp, _to_bytes(cell.value))
            is_put: cython.bint = cell.kind == _PUT
            cells.append(_new_tuple(Cell, fields) if is_put else DeleteMarker(*fields, cell.kind))
        return cells

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        if not isinstance(value, list | tuple):
            raise TypeError(f"expected a list of cells, got {type(value).__name__}")
        result: Buffer = Buffer()
        message: Buffer = Buffer()
        for cell in value:
            if not isinstance(cell, list | tuple) or len(cell) not in (5, 6):
                raise TypeError("expected cells of row, family, qualifier, timestamp and value")
            timestamp: int64_t = operator.index(cell[3])
            kind: cython.uchar = operator.index(cell[5]) if len(cell) == 6 else _PUT
            message.size = 0
            _put_field(message, 1, cell[0])
            _put_field(message, 2, cell[1])
            _put_field(message, 3, cell[2])
            _put_varint(message, 4 << 3)
            _put_varint(message, timestamp)
            _put_varint(message, 5 << 3)
            _put_varint(message, kind)
            _put_field(message, 6, cell[4])
            _put_field(result, 1, message)
        result.extend(b"\x20\0\x28\0")  # Neither stale nor partial.
        _put_varint(out, result.size)
        put_bytes(out, result.data, result.size)
        return 0

    def new_column(self, capacity: int) -> Any:
        return Column(0, [Column(capacity * (name == "value")) for name in DeleteMarker._fields])

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        cell: Fields = Fields()
        count: int64_t = 0
        legacy: cython.int = _open(source)
        while _next_cell(source, legacy, cell):
            _add_bytes(column.children[0], cell.row)
            _add_bytes(column.children[1], cell.family)
            _add_bytes(column.children[2], cell.qualifier)
            add_number(column.children[3], cell.timestamp, 8)
            _add_bytes(column.children[4], cell.value)
            add_number(column.children[5], cell.kind, 1)
            count += 1
        end_item(column, count)
        return 0

    def to_arrow(self, column: Column) -> Any:
        import pyarrow as pa

        row, family, qualifier, timestamp, value, kind = column.children
        arrays = [row.strings(), family.strings(), qualifier.strings()]
        arrays += [timestamp.numbers("int64"), value.strings(), kind.numbers("uint8")]
        return column.lists(pa.StructArray.from_arrays(arrays, DeleteMarker._fields))


@cython.cfunc
@cython.exceptval(-1, check=False)
def _open(source: DataInput) -> cython.int:
    """Consumes a Result's length, and returns whether it is the 32-bit one of the old form."""
    if source.left >= 4 and load_int(source.data) == source.left - 4:
        take(source, 4)
        return 1
    size: int64_t = _varint(source)
    if size != source.left:
        raise ValueError(f"a Result states {size} bytes and has {source.left}")
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _next_cell(source: DataInput, legacy: cython.int, cell: Fields) -> cython.int:
    while source.left:
        if legacy:
            _parse_key_value(source, cell)
            return 1
        tag: int64_t = _varint(source)
        if tag == 1 << 3 | 2:
            _parse_message(source, cell)
            return 1
        _skip(source, tag)
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _parse_message(source: DataInput, cell: Fields) -> cython.int:
    size: int64_t = _varint(source)
    source.data = take(source, size)
    after: cython.Py_ssize_t = source.left
    source.left = size
    cell.row = cell.family = cell.qualifier = cell.value = _span(source, 0)
    cell.timestamp, cell.kind = 0, _PUT
    while source.left:
        tag: int64_t = _varint(source)
        if tag == 1 << 3 | 2:
            cell.row = _span(source, _varint(source))
        elif tag == 2 << 3 | 2:
            cell.family = _span(source, _varint(source))
        elif tag == 3 << 3 | 2:
            cell.qualifier = _span(source, _varint(source))
        elif tag == 4 << 3:
            cell.timestamp = _varint(source)
        elif tag == 5 << 3:
            cell.kind = _varint(source)
        elif tag == 6 << 3 | 2:
            cell.value = _span(source, _varint(source))
        else:
            _skip(source, tag)
    if not 0 <= cell.kind <= 255:
        raise ValueError(f"a cell has the unknown type {cell.kind}")
    source.left = after
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _parse_key_value(source: DataInput, cell: Fields) -> cython.int:
    size: int64_t = take_fixed(source, 4)
    key_size: int64_t = take_fixed(source, 4)
    value_size: int64_t = take_fixed(source, 4)
    if size != 8 + key_size + value_size:
        raise ValueError(f"the parts of a KeyValue do not add up to its {size} bytes")
    cell.row = _span(source, take_fixed(source, 2))
    cell.family = _span(source, take_fixed(source, 1))
    cell.qualifier = _span(source, key_size - cell.row.size - cell.family.size - 12)
    cell.timestamp = take_fixed(source, 8)
    cell.kind = take(source, 1)[0]
    cell.value = _span(source, value_size)
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _skip(source: DataInput, tag: int64_t) -> cython.int:
    wire_type: int64_t = tag & 7
    if tag < 8 or wire_type not in (0, 1, 2, 5):
        raise ValueError(f"a Result holds the invalid protobuf tag {tag}")
    if wire_type == 0:
        _varint(source)
    else:
        take(source, _varint(source) if wire_type == 2 else 8 if wire_type == 1 else 4)
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=True)
def _varint(source: DataInput) -> int64_t:
    value: uint64_t = 0
    shift: cython.int
    for shift in range(0, 70, 7):
        byte: uint64_t = take(source, 1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return cython.cast(int64_t, value)
    raise ValueError("a varint is longer than 10 bytes")


@cython.cfunc
@cython.inline
def _span(source: DataInput, size: int64_t) -> Span:
    return Span(take(source, size), size)


@cython.cfunc
@cython.inline
def _to_bytes(span: Span) -> Any:
    return PyBytes_FromStringAndSize(cython.cast(cython.p_char, span.data), span.size)


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _add_bytes(column: Column, span: Span) -> cython.int:
    put_bytes(column.values, span.data, span.size)
    end_item(column, span.size)
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_varint(out: Buffer, value: uint64_t) -> cython.int:
    while value >= 0x80:
        put_fixed(out, value & 0x7F | 0x80, 1)
        value >>= 7
    put_fixed(out, value, 1)
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_field(out: Buffer, number: cython.int, data: Any) -> cython.int:
    if not isinstance(data, (bytes, bytearray, Buffer)):
        raise TypeError(f"expected bytes in a cell, got {type(data).__name__}")
    _put_varint(out, number << 3 | 2)
    _put_varint(out, len(data))
    out.extend(data)
    return 0
