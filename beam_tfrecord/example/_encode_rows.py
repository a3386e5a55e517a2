"""Encodes rows. Values of the common types are gathered here, and the rest in `values`."""

from collections.abc import Callable, Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._record import (
    ABSENT,
    Cell,
    Slot,
    link_steps,
    may_round,
)
from cython.cimports.beam_tfrecord.example._wire import BYTES, FLOAT, INT64, Input, Output, width_of
from cython.cimports.beam_tfrecord.example._writer import Writer
from cython.cimports.cpython.buffer import (
    Py_buffer,
    PyBUF_RECORDS_RO,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cython.cimports.cpython.bytes import (
    PyBytes_AS_STRING,
    PyBytes_FromStringAndSize,
    PyBytes_GET_SIZE,
)
from cython.cimports.cpython.dict import PyDict_GetItem
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow
from cython.cimports.cpython.object import Py_TYPE, PyObject
from cython.cimports.cpython.sequence import PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import memcpy, strcmp, strncmp

from beam_tfrecord.example.rows import as_mapping, look_up, positions_in
from beam_tfrecord.example.values import steps_of, to_wire


@cython.final
@cython.cclass
class RowEncoder(Writer):  # type: ignore[misc]
    """`keys` find the columns in a row, after `flatten`, if given, has made it a flat dict."""

    keys: tuple[str, ...]
    flatten: object
    shapes: tuple[Any, ...]  # None where every value needs `to_wire`.
    kept: list[object]  # What the cells point into.
    tuple_type: object
    positions: object

    def __init__(
        self,
        columns: Sequence[Any],
        rules: Sequence[Any],
        keys: Sequence[str],
        flatten: Callable[[Any], dict[str, Any]] | None,
    ) -> None:
        Writer.__init__(self, columns, rules, keys, flatten)
        self.keys, self.flatten, self.kept = tuple(keys), flatten, []
        self.shapes = tuple([column.dims if column.is_native else None for column in columns])

    def encode(self, row: object) -> bytes:
        encoder: RowEncoder = cython.cast(RowEncoder, self.acquire())
        try:
            record: bytes = PyBytes_FromStringAndSize(cython.NULL, _gather_row(encoder, row))
            encoder.write(cython.cast(Output, PyBytes_AS_STRING(record)))
            return record
        finally:
            _release(encoder)

    def encode_into(self, row: object, buffer: Buffer) -> None:
        """Appends the record, or nothing if the row is refused."""
        if buffer is None:
            raise TypeError("expected a Buffer, found None")
        encoder: RowEncoder = cython.cast(RowEncoder, self.acquire())
        try:
            encoder.write(claim(buffer, _gather_row(encoder, row)))
        finally:
            _release(encoder)


@cython.cfunc
@cython.inline
def _release(encoder: RowEncoder) -> None:
    if encoder.kept:
        del encoder.kept[:]
    encoder.busy = False


@cython.cfunc
@cython.exceptval(-1, check=False)
def _gather_row(encoder: RowEncoder, row: Any) -> cython.Py_ssize_t:
    """Fills the cells, and returns the size of the record."""
    positions: Any = None
    if encoder.flatten is not None:
        row = cython.cast(object, encoder.flatten)(row)
    elif isinstance(row, tuple):
        if type(row) is not encoder.tuple_type:
            encoder.positions = positions_in(type(row), encoder.keys)
            encoder.tuple_type = type(row)
        positions = encoder.positions
    if positions is None and not isinstance(row, dict):
        row = as_mapping(row)
    index: cython.Py_ssize_t
    for index in range(encoder.slot_count):
        if positions is not None:
            value = row[cython.cast(cython.Py_ssize_t, positions[index])]
        else:
            found: cython.pointer[PyObject] = PyDict_GetItem(row, encoder.keys[index])
            value = cython.cast(object, found) if found else look_up(row, encoder.keys[index])
        slot: cython.pointer[Slot] = encoder.slots + index
        out: Buffer = cython.cast(Buffer, slot.scratch)
        out.size = 0
        if value is None:
            slot.cell.count = ABSENT
        elif slot.steps:
            _gather_steps(encoder, index, value, out)
        else:
            slot.cell.count = _gather(encoder, index, value, out)
            slot.cell.values = out.data
    size: cython.Py_ssize_t = encoder.measure()
    return size


@cython.cfunc
def _gather_steps(encoder: RowEncoder, index: cython.Py_ssize_t, value: Any, out: Buffer) -> None:
    slot: cython.pointer[Slot] = encoder.slots + index
    steps: Buffer = cython.cast(Buffer, slot.step_scratch)
    steps.size = 0
    for step in value if type(value) is list else steps_of(encoder.columns[index], value):
        count: cython.Py_ssize_t = ABSENT if step is None else _gather(encoder, index, step, out)
        cython.cast(cython.pointer[Cell], claim(steps, cython.sizeof(Cell))).count = count
    link_steps(slot, cython.cast(cython.p_char, out.data), width_of(slot.kind))


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _gather(
    encoder: RowEncoder, index: cython.Py_ssize_t, value: Any, out: Buffer
) -> cython.Py_ssize_t:
    """Appends the values of a feature or a step, and returns their count."""
    slot: cython.pointer[Slot] = encoder.slots + index
    start: cython.Py_ssize_t = out.size
    dims = encoder.shapes[index]
    if dims is not None:
        if not dims and _append(encoder, slot, value, claim(out, width_of(slot.kind))):
            return 1
        out.size = start
        if _append_nested(encoder, slot, value, dims, 0, out) or (
            out.size == start and _append_array(slot, value, dims, out)
        ):
            return (out.size - start) // width_of(slot.kind)
        out.size = start
    values: list[Any] = to_wire(encoder.columns[index], value)
    if not _append_items(encoder, slot, values, out, True):
        raise AssertionError(f"{encoder.columns[index].name!r} has values that cannot be stored")
    return len(values)


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append_nested(
    encoder: RowEncoder,
    slot: cython.pointer[Slot],
    value: Any,
    dims: tuple[Any, ...],
    level: cython.Py_ssize_t,
    out: Buffer,
) -> cython.bint:
    """These functions return False for anything but common values in the right shape."""
    if level == len(dims) or not isinstance(value, (list, tuple)):
        return False
    if dims[level] is not None and PySequence_Fast_GET_SIZE(value) != dims[level]:
        return False
    if level + 1 == len(dims):
        return _append_items(encoder, slot, value, out, False)
    index: cython.Py_ssize_t
    for index in range(PySequence_Fast_GET_SIZE(value)):
        item = cython.cast(object, PySequence_Fast_ITEMS(value)[index])
        if not _append_nested(encoder, slot, item, dims, level + 1, out):
            return False
    return True


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append_items(
    encoder: RowEncoder, slot: cython.pointer[Slot], values: Any, out: Buffer, checked: cython.bint
) -> cython.bint:
    count: cython.Py_ssize_t = PySequence_Fast_GET_SIZE(values)
    items: cython.pointer[cython.pointer[PyObject]] = PySequence_Fast_ITEMS(values)
    width: cython.Py_ssize_t = width_of(slot.kind)
    room: Output = claim(out, count * width)
    index: cython.Py_ssize_t
    for index in range(count):
        if checked and slot.kind == BYTES:
            _put_bytes(encoder, cython.cast(object, items[index]), room + index * width)
        elif not _append(encoder, slot, cython.cast(object, items[index]), room + index * width):
            return False
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _append(
    encoder: RowEncoder, slot: cython.pointer[Slot], value: Any, room: Output
) -> cython.bint:
    """Runs no Python code unless it fails, so a list cannot change under its caller."""
    if slot.kind == FLOAT and isinstance(value, float):
        return _put_double(slot, PyFloat_AS_DOUBLE(value), room)
    if slot.kind != BYTES:
        if not isinstance(value, int):
            return False
        overflow: cython.int = 0
        number: int64_t = PyLong_AsLongLongAndOverflow(value, cython.address(overflow))
        return not overflow and _put_int(slot, number, room)
    if isinstance(value, bytes):
        return not slot.text and _put_bytes(encoder, value, room)
    return isinstance(value, str) and _put_text(encoder, value, room)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _put_int(slot: cython.pointer[Slot], number: int64_t, room: Output) -> cython.bint:
    if slot.kind == INT64:
        cython.cast(cython.pointer[int64_t], room)[0] = number
        return True
    cython.cast(cython.p_float, room)[0] = number
    return -0x1000000 <= number <= 0x1000000


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _put_double(slot: cython.pointer[Slot], number: cython.double, room: Output) -> cython.bint:
    cython.cast(cython.p_float, room)[0] = number
    allowed: cython.bint = may_round(number, slot.double)
    return allowed


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _put_bytes(encoder: RowEncoder, value: Any, room: Output) -> cython.bint:
    encoder.kept.append(value)
    span: Span = Span(cython.cast(Input, PyBytes_AS_STRING(value)), PyBytes_GET_SIZE(value))
    cython.cast(cython.pointer[Span], room)[0] = span
    return True


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_text(encoder: RowEncoder, value: Any, room: Output) -> cython.bint:
    span: cython.pointer[Span] = cython.cast(cython.pointer[Span], room)
    try:
        span.data = cython.cast(Input, PyUnicode_AsUTF8AndSize(value, cython.address(span.size)))
    except UnicodeEncodeError:
        return False
    encoder.kept.append(value)
    return True


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append_array(
    slot: cython.pointer[Slot], value: Any, dims: tuple[Any, ...], out: Buffer
) -> cython.bint:
    """Reads a NumPy array or scalar through the buffer protocol, so NumPy is never imported."""
    name: cython.p_const_char = Py_TYPE(value).tp_name
    is_array: cython.bint = strcmp(name, b"numpy.ndarray") == 0
    if slot.kind == BYTES or not (is_array or (not dims and strncmp(name, b"numpy.", 6) == 0)):
        return False
    view = cython.declare(Py_buffer)
    try:
        PyObject_GetBuffer(value, cython.address(view), PyBUF_RECORDS_RO)
    except (TypeError, ValueError):
        return False
    try:
        if view.ndim != len(dims) or not PyBuffer_IsContiguous(cython.address(view), b"C"):
            return False
        level: cython.Py_ssize_t
        for level in range(view.ndim):
            if dims[level] is not None and view.shape[level] != dims[level]:
                return False
        return view.format[1] == 0 and _append_numbers(slot, cython.address(view), out)
    finally:
        PyBuffer_Release(cython.address(view))


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append_numbers(
    slot: cython.pointer[Slot], view: cython.pointer[Py_buffer], out: Buffer
) -> cython.bint:
    code: cython.char = view.format[0]
    is_long: cython.bint = code in b"lq" and view.itemsize == 8
    if (is_long and slot.kind == INT64) or (code == ord("f") and slot.kind == FLOAT):
        memcpy(claim(out, view.len), view.buf, view.len)
        return True
    if not (is_long or code in b"ihHbB?" or (code == ord("d") and slot.kind == FLOAT)):
        return False
    count: cython.Py_ssize_t = view.len // view.itemsize
    width: cython.Py_ssize_t = width_of(slot.kind)
    room: Output = claim(out, count * width)
    fits: cython.bint = True
    index: cython.Py_ssize_t
    for index in range(count):
        if code == ord("d"):
            fits &= _put_double(slot, cython.cast(cython.p_double, view.buf)[index], room)
        else:
            fits &= _put_int(slot, _integer_at(view.buf, code, index), room)
        room += width
    return fits


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _integer_at(data: cython.p_void, code: cython.char, index: cython.Py_ssize_t) -> int64_t:
    if code == ord("i"):
        return cython.cast(cython.pointer[int32_t], data)[index]
    if code == ord("h"):
        return cython.cast(cython.p_short, data)[index]
    if code == ord("H"):
        return cython.cast(cython.p_ushort, data)[index]
    if code == ord("b"):
        return cython.cast(cython.p_schar, data)[index]
    if code == ord("B"):
        return cython.cast(cython.p_uchar, data)[index]
    if code == ord("?"):
        return cython.cast(cython.p_uchar, data)[index] != 0
    return cython.cast(cython.pointer[int64_t], data)[index]
