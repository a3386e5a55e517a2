"""Encodes rows. Values of the common types are gathered here, and the rest in `values`."""

from collections.abc import Callable, Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim, reserve
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._encode_rows import (
    Form,
    FormPtr,
    Objects,
)
from cython.cimports.beam_tfrecord.example._gather_numpy import append_array
from cython.cimports.beam_tfrecord.example._record import (
    ABSENT,
    Cell,
    CellPtr,
    SlotPtr,
    link_steps,
    put_double,
    put_int,
)
from cython.cimports.beam_tfrecord.example._wire import (
    BYTES,
    FLOAT,
    INT64,
    Floats,
    Input,
    Int64s,
    Output,
    SpanPtr,
    count_of,
    width_of,
)
from cython.cimports.beam_tfrecord.example._writer import Writer
from cython.cimports.cpython.bytes import (
    PyBytes_AS_STRING,
    PyBytes_FromStringAndSize,
    PyBytes_GET_SIZE,
)
from cython.cimports.cpython.dict import PyDict_GetItemWithError
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cython.cimports.cpython.sequence import PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import int64_t

from beam_tfrecord.example.rows import as_mapping, look_up, positions_in
from beam_tfrecord.example.values import is_pandas_null, steps_of, to_wire


@cython.final
@cython.cclass
class RowEncoder(Writer):  # type: ignore[misc]
    """`keys` find the columns in a row, after `flatten`, if given, has made it a flat dict."""

    keys: tuple[str, ...]
    flatten: Any
    forms: FormPtr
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
        self.forms = cython.cast(FormPtr, self.allocate(len(columns) * cython.sizeof(Form)))
        index: cython.Py_ssize_t
        for index, column in enumerate(columns):
            dims: Int64s = cython.cast(Int64s, self.allocate(8 * len(column.dims)))
            for level, size in enumerate(column.dims):
                dims[level] = -1 if size is None else size
            self.forms[index] = Form(column.is_native, len(column.dims), dims)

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
        row = encoder.flatten(row)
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
            found = PyDict_GetItemWithError(row, encoder.keys[index])
            value = cython.cast(object, found) if found else look_up(row, encoder.keys[index])
        slot: SlotPtr = encoder.slots + index
        out: Buffer = cython.cast(Buffer, slot.scratch)
        out.size = 0
        if value is None:
            slot.cell.count = ABSENT
        elif slot.steps:
            _gather_steps(encoder, index, value, out)
        else:
            slot.cell.count = _gather(encoder, slot, value, out)
            slot.cell.values = out.data
    size: cython.Py_ssize_t = encoder.measure()
    return size


@cython.cfunc
def _gather_steps(encoder: RowEncoder, index: cython.Py_ssize_t, value: Any, out: Buffer) -> None:
    slot: SlotPtr = encoder.slots + index
    steps: Buffer = cython.cast(Buffer, slot.step_scratch)
    steps.size = 0
    for step in value if type(value) is list else steps_of(encoder.columns[index], value):
        count: cython.Py_ssize_t = ABSENT if step is None else _gather(encoder, slot, step, out)
        cython.cast(CellPtr, claim(steps, cython.sizeof(Cell))).count = count
    link_steps(slot, out.data, width_of(slot.kind))


@cython.cfunc
@cython.inline
@cython.exceptval(-9, check=False)
def _gather(encoder: RowEncoder, slot: SlotPtr, value: Any, out: Buffer) -> cython.Py_ssize_t:
    """Appends the values of a feature or a step, and returns their count or ABSENT."""
    start: cython.Py_ssize_t = out.size
    form: FormPtr = encoder.forms + (slot - encoder.slots)
    if form.native:
        if form.rank == 0 and _put(encoder, slot, value, reserve(out, cython.sizeof(Span))):
            out.size += width_of(slot.kind)
            return 1
        if isinstance(value, (list, tuple)):
            done: cython.bint = form.rank and _append_nested(
                encoder, slot, value, form.dims, form.rank, out
            )
        else:
            done = append_array(slot, value, form.dims, form.rank, out)
        if done:
            count: cython.Py_ssize_t = count_of(out.size - start, slot.kind)
            return count
        out.size = start
    if is_pandas_null(value):
        return ABSENT  # type: ignore[no-any-return]
    values: list[Any] = to_wire(encoder.columns[slot - encoder.slots], value)
    if slot.kind == BYTES:  # Known to be text, where that matters.
        for item in values:
            _put_bytes(encoder, item, claim(out, cython.sizeof(Span)))
    elif not _append_items(encoder, slot, values, out):
        raise AssertionError("to_wire gave values that cannot be stored")
    return len(values)


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append_nested(
    encoder: RowEncoder, slot: SlotPtr, value: Any, dims: Int64s, rank: cython.int, out: Buffer
) -> cython.bint:
    """From here down, False means anything but common values in the right shape.

    No Python code runs before that, so a list cannot change while it is read.
    """
    if dims[0] >= 0 and PySequence_Fast_GET_SIZE(value) != dims[0]:
        return False
    if rank == 1:
        return _append_items(encoder, slot, value, out)
    index: cython.Py_ssize_t
    for index in range(PySequence_Fast_GET_SIZE(value)):
        item = cython.cast(object, PySequence_Fast_ITEMS(value)[index])
        if not isinstance(item, (list, tuple)):
            return False
        if not _append_nested(encoder, slot, item, dims + 1, rank - 1, out):
            return False
    return True


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append_items(encoder: RowEncoder, slot: SlotPtr, values: Any, out: Buffer) -> cython.bint:
    count: cython.Py_ssize_t = PySequence_Fast_GET_SIZE(values)
    items: Objects = PySequence_Fast_ITEMS(values)
    width: cython.Py_ssize_t = width_of(slot.kind)
    room: Output = claim(out, count * width)
    done: cython.Py_ssize_t = 0
    if slot.kind == INT64:
        done = _put_ints(items, count, cython.cast(Int64s, room))
    elif slot.kind == FLOAT:
        done = _put_floats(items, count, cython.cast(Floats, room))
    index: cython.Py_ssize_t
    for index in range(done, count):
        if not _put(encoder, slot, cython.cast(object, items[index]), room + index * width):
            return False
    return True


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_ints(items: Objects, count: cython.Py_ssize_t, room: Int64s) -> cython.Py_ssize_t:
    """Takes the leading items that need no second look, and returns their count."""
    index: cython.Py_ssize_t
    try:
        for index in range(count):
            if not PyLong_CheckExact(cython.cast(object, items[index])):
                return index
            room[index] = cython.cast(object, items[index])
    except OverflowError:
        return 0
    return count


@cython.cfunc
@cython.exceptval(check=False)
def _put_floats(items: Objects, count: cython.Py_ssize_t, room: Floats) -> cython.Py_ssize_t:
    index: cython.Py_ssize_t
    for index in range(count):
        if not PyFloat_CheckExact(cython.cast(object, items[index])):
            return index
        number: cython.double = PyFloat_AS_DOUBLE(cython.cast(object, items[index]))
        if fabs(number) > 0x1000000:
            return index
        room[index] = number
    return count


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _put(encoder: RowEncoder, slot: SlotPtr, value: Any, room: Output) -> cython.bint:
    fits: cython.bint = False
    if slot.kind == BYTES:
        if isinstance(value, bytes):
            fits = not slot.text and _put_bytes(encoder, value, room)
        elif isinstance(value, str):
            fits = _put_text(encoder, value, room)
    elif isinstance(value, int):
        overflow: cython.int = 0
        number: int64_t = PyLong_AsLongLongAndOverflow(value, cython.address(overflow))
        fits = not overflow and put_int(slot, number, room)
    elif slot.kind == FLOAT and isinstance(value, float):
        fits = put_double(slot, PyFloat_AS_DOUBLE(value), room)
    return fits


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _put_bytes(encoder: RowEncoder, value: Any, room: Output) -> cython.bint:
    encoder.kept.append(value)
    span: Span = Span(cython.cast(Input, PyBytes_AS_STRING(value)), PyBytes_GET_SIZE(value))
    cython.cast(SpanPtr, room)[0] = span
    return True


@cython.cfunc
@cython.exceptval(-1, check=False)
def _put_text(encoder: RowEncoder, value: Any, room: Output) -> cython.bint:
    span: SpanPtr = cython.cast(SpanPtr, room)
    try:
        span.data = cython.cast(Input, PyUnicode_AsUTF8AndSize(value, cython.address(span.size)))
    except UnicodeEncodeError:
        return False
    encoder.kept.append(value)
    return True
