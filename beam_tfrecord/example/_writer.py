"""Serializes a record's cells. Sizes come first, so that each value is copied only once."""

from collections.abc import Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._record import (
    ABSENT,
    CellPtr,
    Record,
    SlotPtr,
    check,
)
from cython.cimports.beam_tfrecord.example._wire import (
    BYTES,
    FIELD_1,
    FIELD_2,
    FLOAT,
    Address,
    Input,
    Output,
    SpanPtr,
    UInt64s,
)
from cython.cimports.beam_tfrecord.example._writer import Item, ItemPtr
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

from beam_tfrecord.example.errors import ExampleError


@cython.cclass
class Writer(Record):  # type: ignore[misc]
    """Gives the bytes of protobuf's deterministic serialization."""

    items: Any
    map_sizes: Any
    feature_count: cython.Py_ssize_t

    def __init__(self, columns: Sequence[Any], rules: Sequence[Any], *more: object) -> None:
        Record.__init__(self, columns, rules, *more)
        memory: Address = self.allocate(self.slot_count * cython.sizeof(Item))
        self.items = cython.cast(ItemPtr, memory)
        self.feature_count = sum([not column.steps for column in columns])
        # Protobuf sorts names by their bytes, but puts a name before its own prefixes.
        keys = [(column.steps, column.name.encode() + b"\xff") for column in columns]
        self.memory.append(keys)
        position: cython.Py_ssize_t
        index: cython.Py_ssize_t
        for position, index in enumerate(sorted(range(len(keys)), key=keys.__getitem__)):
            name: bytes = keys[index][1]
            self.items[position].slot = self.slots + index
            self.items[position].name = Span(cython.cast(Input, name), len(name) - 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def measure(self) -> cython.Py_ssize_t:
        """Checks the cells, and returns the size that `write` needs."""
        self.map_sizes[0] = self.map_sizes[1] = 0
        index: cython.Py_ssize_t
        for index in range(self.slot_count):
            item: ItemPtr = self.items + index
            slot: SlotPtr = item.slot
            check(self, slot)
            if not slot.steps:
                item.value_size = _measure_feature(cython.address(slot.cell), slot.kind)
                self.map_sizes[0] += _field_size(_entry_size(item))
            elif slot.cell.count != ABSENT:
                item.value_size = _measure_steps(slot)
                self.map_sizes[1] += _field_size(_entry_size(item))
        if self.rule_count:
            self.check_rules()
        size: cython.Py_ssize_t = 0
        for index in range(2):
            size += _field_size(self.map_sizes[index]) if self.map_sizes[index] else 0
        return size if size <= 0x7FFFFFFF else _refuse_size(size)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def write(self, out: Output) -> Output:
        index: cython.Py_ssize_t
        if self.map_sizes[0]:
            out = _put_header(out, FIELD_1, self.map_sizes[0])
        for index in range(self.feature_count):
            slot: SlotPtr = self.items[index].slot
            out = _put_name(out, self.items + index)
            out = _put_feature(out, cython.address(slot.cell), slot.kind)
        if self.map_sizes[1]:
            out = _put_header(out, FIELD_2, self.map_sizes[1])
        for index in range(self.feature_count, self.slot_count):
            if self.items[index].slot.cell.count != ABSENT:
                out = _put_steps(_put_name(out, self.items + index), self.items[index].slot)
        return out


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _varint_size(value: uint64_t) -> cython.Py_ssize_t:
    size: cython.Py_ssize_t = 1
    while value >> 28:
        value >>= 28
        size += 4
    size += (value >= 0x80) + (value >= 0x4000) + (value >= 0x200000)
    return size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _varints_size(values: UInt64s, count: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """The first loop vectorises, and is right for values of up to four bytes."""
    bits: uint64_t = count >> 2  # Also keeps `extra` from overflowing.
    extra: cython.uint = 0
    index: cython.Py_ssize_t
    for index in range(count):
        bits |= values[index]
        low: cython.int = cython.cast(cython.int, values[index])
        extra += (low >= 0x80) + (low >= 0x4000) + (low >= 0x200000)
    if not bits >> 28:
        return count + extra
    size: cython.Py_ssize_t = 0
    for index in range(count):
        size += _varint_size(values[index])
    return size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _field_size(body: cython.Py_ssize_t) -> cython.Py_ssize_t:
    return body + (2 if body < 128 else 1 + _varint_size(body))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _entry_size(item: ItemPtr) -> cython.Py_ssize_t:
    return _field_size(item.name.size) + _field_size(item.value_size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _list_size(cell: CellPtr, kind: cython.int) -> cython.Py_ssize_t:
    """Numbers share one packed field, while each string is a field of its own."""
    size: cython.Py_ssize_t = cell.stored_size
    return size if kind == BYTES or size == 0 else _field_size(size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _measure_feature(cell: CellPtr, kind: cython.int) -> cython.Py_ssize_t:
    if cell.count == ABSENT:
        return 0
    size: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    if kind == FLOAT:
        size = 4 * cell.count
    elif kind == BYTES:
        for index in range(cell.count):
            size += _field_size(cython.cast(SpanPtr, cell.values)[index].size)
    else:
        values: UInt64s = cython.cast(UInt64s, cell.values)
        size = _varint_size(values[0]) if cell.count == 1 else _varints_size(values, cell.count)
    cell.stored_size = size
    return _field_size(_list_size(cell, kind))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _measure_steps(slot: SlotPtr) -> cython.Py_ssize_t:
    steps: CellPtr = cython.cast(CellPtr, slot.cell.values)
    size: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    for index in range(slot.cell.count):
        size += _field_size(_measure_feature(steps + index, slot.kind))
    return size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put_varint(out: Output, value: uint64_t) -> Output:
    while value >= 128:
        out[0] = value | 128
        value >>= 7
        out += 1
    out[0] = value
    return out + 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put_varints(out: Output, values: UInt64s, count: cython.Py_ssize_t) -> Output:
    index: cython.Py_ssize_t
    for index in range(count):
        value: uint64_t = values[index]
        if value >> 28 or count - index < 4:
            out = _put_varint(out, value)
            continue
        # No branch on the size: store four bytes, and let the next values overwrite the excess.
        size: cython.Py_ssize_t = _varint_size(value)
        word: uint32_t = (value & 0x3FFF) | (value & 0xFFFC000) << 2
        word = (word & 0x007F007F) | (word & 0x3F803F80) << 1 | 0x808080 >> (32 - 8 * size)
        memcpy(out, cython.address(word), 4)
        out += size
    return out


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put_header(out: Output, tag: cython.int, size: cython.Py_ssize_t) -> Output:
    out[0] = tag
    return _put_varint(out + 1, size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put_bytes(out: Output, data: Input, size: cython.Py_ssize_t) -> Output:
    out = _put_header(out, FIELD_1, size)
    if size == 4:  # A constant size spares the call.
        memcpy(out, data, 4)
    elif size:
        memcpy(out, data, size)
    return out + size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put_name(out: Output, item: ItemPtr) -> Output:
    """A map entry, up to the body of its value."""
    out = _put_header(out, FIELD_1, _entry_size(item))
    out = _put_bytes(out, item.name.data, item.name.size)
    return _put_header(out, FIELD_2, item.value_size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put_feature(out: Output, cell: CellPtr, kind: cython.int) -> Output:
    if cell.count == ABSENT:
        return out
    out = _put_header(out, kind << 3 | 2, _list_size(cell, kind))
    index: cython.Py_ssize_t
    if kind == BYTES:
        for index in range(cell.count):
            span: Span = cython.cast(SpanPtr, cell.values)[index]
            out = _put_bytes(out, span.data, span.size)
    elif cell.count and kind == FLOAT:
        out = _put_bytes(out, cython.cast(Input, cell.values), cell.stored_size)
    elif cell.count:
        out = _put_header(out, FIELD_1, cell.stored_size)
        out = _put_varints(out, cython.cast(UInt64s, cell.values), cell.count)
    return out


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _put_steps(out: Output, slot: SlotPtr) -> Output:
    index: cython.Py_ssize_t
    for index in range(slot.cell.count):
        step: CellPtr = cython.cast(CellPtr, slot.cell.values) + index
        size = 0 if step.count == ABSENT else _field_size(_list_size(step, slot.kind))
        out = _put_feature(_put_header(out, FIELD_1, size), step, slot.kind)
    return out


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _refuse_size(size: cython.Py_ssize_t) -> cython.Py_ssize_t:
    raise ExampleError(f"the record needs {size} bytes, but protobuf's limit is 2 GiB")
