"""Encodes Arrow arrays in place, through Arrow's C data interface."""

from collections.abc import Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim, reserve
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._arrow_c import (
    ArrayPtr,
    SchemaPtr,
)
from cython.cimports.beam_tfrecord.example._encode_table import LevelPtr, Source, SourcePtr
from cython.cimports.beam_tfrecord.example._record import (
    ABSENT,
    Cell,
    CellPtr,
    SlotPtr,
    link_steps,
    put_double,
)
from cython.cimports.beam_tfrecord.example._wire import (
    BYTES,
    FLOAT,
    Address,
    Doubles,
    Input,
    Int32s,
    Int64s,
    Output,
    width_of,
)
from cython.cimports.beam_tfrecord.example._writer import Writer
from cython.cimports.cpython.bytes import PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cython.cimports.cpython.pycapsule import PyCapsule_GetPointer
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import atoll
from cython.cimports.libc.string import memcpy

from beam_tfrecord.example.errors import ExampleError, mismatch
from beam_tfrecord.example.values import NULL_IN_LIST, to_wire


@cython.final
@cython.cclass
class TableEncoder(Writer):  # type: ignore[misc]
    """Takes int64, float, double, binary and string values, in a list or not, in steps or not.

    `places` gives each column's batch and its position there. The batches have `count` rows.
    """

    sources: SourcePtr

    def __init__(self, columns: Sequence[Any], rules: Sequence[Any]) -> None:
        Writer.__init__(self, columns, rules)
        memory: Address = self.allocate(self.slot_count * cython.sizeof(Source))
        self.sources = cython.cast(SourcePtr, memory)

    def encode(
        self,
        batches: Sequence[Any],
        places: Sequence[tuple[int, int]],
        count: cython.Py_ssize_t,
        out: Any,
    ) -> None:
        """Appends `bytes` to `out`, or, if it is a pair of Buffers, data and int64 ends."""
        exports = [batch.__arrow_c_array__() for batch in batches]
        encoder: TableEncoder = cython.cast(TableEncoder, self.acquire())
        row: cython.Py_ssize_t = 0
        try:
            index: cython.Py_ssize_t
            for index, (batch, position) in enumerate(places):
                _open(encoder.sources + index, exports[batch], position)
            if isinstance(out, list):
                for row in range(count):
                    record = PyBytes_FromStringAndSize(cython.NULL, _gather_row(encoder, row))
                    encoder.write(cython.cast(Output, PyBytes_AS_STRING(record)))
                    out.append(record)
            else:
                data: Buffer = out[0]
                ends: Buffer = out[1]
                with cython.nogil:
                    for row in range(count):
                        size: cython.Py_ssize_t = _gather_row(encoder, row)
                        if row == 0:  # Growing later would copy.
                            reserve(data, min((size + (size >> 3)) * min(count, 1 << 26), 1 << 26))
                        encoder.write(claim(data, size))
                        cython.cast(Int64s, claim(ends, 8))[0] = data.size
        except ExampleError as error:
            raise error.at(row) from None
        finally:
            encoder.busy = False


@cython.cfunc
def _open(source: SourcePtr, export: Any, position: cython.Py_ssize_t) -> None:
    schema = cython.cast(SchemaPtr, PyCapsule_GetPointer(export[0], b"arrow_schema"))
    array = cython.cast(ArrayPtr, PyCapsule_GetPointer(export[1], b"arrow_array"))
    depth: cython.int
    for depth in range(3):
        schema, array = schema.children[position], array.children[position]
        level: LevelPtr = source.levels + depth
        is_list: cython.bint = schema.format[0] == ord("+")
        level.code, level.offset = schema.format[is_list], array.offset
        level.validity = cython.cast(Input, array.buffers[0] if array.null_count else cython.NULL)
        level.first = array.buffers[1] if array.n_buffers > 1 else cython.NULL
        level.second = cython.cast(Input, array.buffers[2] if array.n_buffers > 2 else cython.NULL)
        level.size = atoll(schema.format + 3) if is_list and level.code == ord("w") else 0
        source.depth, position = depth, 0
        if not is_list:
            break


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_null(level: LevelPtr, index: int64_t) -> cython.bint:
    index += level.offset
    null: cython.bint = level.validity and not level.validity[index >> 3] >> (index & 7) & 1
    return null


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _start(level: LevelPtr, index: int64_t) -> int64_t:
    """Where a list starts among its items, or a string among the bytes."""
    index += level.offset
    if level.code == ord("w"):
        return index * level.size
    if level.code >= ord("a"):  # The types with 64-bit offsets have capital letters.
        return cython.cast(Int32s, level.first)[index]
    return cython.cast(Int64s, level.first)[index]


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _gather_row(encoder: TableEncoder, row: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Fills the cells, and returns the size of the record."""
    index: cython.Py_ssize_t
    for index in range(encoder.slot_count):
        slot: SlotPtr = encoder.slots + index
        source: SourcePtr = encoder.sources + index
        if _is_null(source.levels, row):
            slot.cell.count = ABSENT
        elif slot.steps:
            _gather_steps(encoder, slot, source, row, cython.cast(Buffer, slot.step_scratch))
        else:
            start: int64_t = _start(source.levels, row) if source.depth else row
            count: int64_t = _start(source.levels, row + 1) - start if source.depth else 1
            slot.cell.count = count
            slot.cell.values = _values(encoder, slot, source.levels + source.depth, start, count)
    size: cython.Py_ssize_t = encoder.measure()
    return size


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _gather_steps(
    encoder: TableEncoder,
    slot: SlotPtr,
    source: SourcePtr,
    row: cython.Py_ssize_t,
    steps: Buffer,
) -> cython.int:
    """No null step has values, so those of a row follow one another."""
    inner: LevelPtr = source.levels + 1
    start: int64_t = _start(source.levels, row)
    end: int64_t = _start(source.levels, row + 1)
    steps.size = 0
    step: int64_t
    for step in range(start, end):
        count: int64_t = _start(inner, step + 1) - _start(inner, step) if source.depth == 2 else 1
        cell = cython.cast(CellPtr, claim(steps, cython.sizeof(Cell)))
        cell.count = ABSENT if source.depth == 2 and _is_null(inner, step) else count
    if source.depth == 2 and start < end:
        start, end = _start(inner, start), _start(inner, end)
    values: Output = _values(encoder, slot, source.levels + source.depth, start, end - start)
    link_steps(slot, values, width_of(slot.kind))
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
def _values(
    encoder: TableEncoder,
    slot: SlotPtr,
    level: LevelPtr,
    start: int64_t,
    count: int64_t,
) -> Output:
    index: int64_t
    for index in range(count if level.validity else 0):
        if _is_null(level, start + index):
            _refuse_null(encoder, slot)
    if count and slot.kind != BYTES and level.code != ord("g"):
        return cython.cast(Output, level.first) + (level.offset + start) * width_of(slot.kind)
    room: Output = _scratch(cython.cast(Buffer, slot.scratch), count * width_of(slot.kind))
    if slot.kind == FLOAT:
        doubles: Doubles = cython.cast(Doubles, level.first)
        for index in range(count):
            number: cython.double = doubles[level.offset + start + index]
            if not put_double(slot, number, room + 4 * index):
                _refuse_double(encoder, slot, number)
    else:
        for index in range(count):
            first: int64_t = _start(level, start + index)
            span: Span = Span(level.second + first, _start(level, start + index + 1) - first)
            memcpy(room + index * cython.sizeof(Span), cython.address(span), cython.sizeof(Span))
    return room


@cython.cfunc
@cython.inline
@cython.nogil
def _scratch(buffer: Buffer, size: cython.Py_ssize_t) -> Output:
    buffer.size = 0
    return claim(buffer, size)


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _refuse_null(encoder: TableEncoder, slot: SlotPtr) -> cython.int:
    column = encoder.columns[slot - encoder.slots]
    raise mismatch(column.name, column.dtype, NULL_IN_LIST)


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _refuse_double(encoder: TableEncoder, slot: SlotPtr, number: cython.double) -> cython.int:
    to_wire(encoder.columns[slot - encoder.slots].as_scalar(), number)  # Raises, with the reason.
    return 0
