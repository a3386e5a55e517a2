"""Decodes records to Arrow arrays, handed over through Arrow's C data interface."""

from collections.abc import Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim, reserve
from cython.cimports.beam_tfrecord.core._spans import Span, Spans, span_at
from cython.cimports.beam_tfrecord.example._arrow_c import ArrayPlace, ArrayPtr, ArrowArray
from cython.cimports.beam_tfrecord.example._decode_table import Level, LevelPtr, Node, NodePtr
from cython.cimports.beam_tfrecord.example._reader import Reader
from cython.cimports.beam_tfrecord.example._record import ABSENT, CellPtr, SlotPtr
from cython.cimports.beam_tfrecord.example._wire import (
    BYTES,
    Address,
    Int64s,
    Output,
    SpanPtr,
    is_utf8,
    width_of,
)
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import calloc, free, malloc
from cython.cimports.libc.string import memcpy, memset

from beam_tfrecord.example.errors import ExampleError, not_text


@cython.final
@cython.cclass
class TableDecoder(Reader):  # type: ignore[misc]
    """Gives large lists and fixed-size lists of 8-byte integers, floats and large strings."""

    levels: LevelPtr  # Two for each column: its cells, and the steps that hold them.
    shapes: list[Any]

    def __init__(
        self,
        columns: Sequence[Any],
        rules: Sequence[Any],
        defaults: bytes,
        sequence: bool,
        strict: bool,
    ) -> None:
        Reader.__init__(self, columns, rules, defaults, sequence, strict)
        memory: Address = self.allocate(2 * self.slot_count * cython.sizeof(Level))
        self.levels = cython.cast(LevelPtr, memory)
        self.shapes = [() if column.raw else column.shape for column in columns]
        index: cython.Py_ssize_t
        for index in range(2 * self.slot_count):
            ends, nulls = Buffer(), Buffer()
            self.memory += [ends, nulls]
            self.levels[index].ends = cython.cast(Address, ends)
            self.levels[index].nulls = cython.cast(Address, nulls)

    def decode(self, records: Spans, schema: Any) -> Any:
        """`schema` describes the arrays to pyarrow, which takes over their memory."""
        import pyarrow as pa

        count: cython.Py_ssize_t = len(records)
        row: cython.Py_ssize_t = 0
        root = cython.declare(ArrowArray)
        root.release = cython.NULL
        decoder: TableDecoder = cython.cast(TableDecoder, self.acquire())
        try:
            with cython.nogil:
                _begin(decoder)
                done: cython.Py_ssize_t = 0
                for row in range(count):
                    decoder.read(span_at(records, row))
                    _end_row(decoder, row)
                    done += span_at(records, row).size
                    if row == 15:
                        _expect(decoder, min(count / 16.0, records.nbytes / (done + 1.0)))
            _export(decoder, cython.address(root), count)
            address = cython.cast(cython.size_t, cython.address(root))
            return pa.RecordBatch._import_from_c(address, schema)
        except ExampleError as error:
            raise error.at(row) from None
        finally:
            decoder.busy = False
            if root.release != cython.NULL:
                root.release(cython.address(root))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _push(buffer: Address, value: int64_t) -> cython.int:
    cython.cast(Int64s, claim(cython.cast(Buffer, buffer), 8))[0] = value
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _size(buffer: Buffer) -> cython.Py_ssize_t:
    size: cython.Py_ssize_t = buffer.size
    return size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _clear(buffer: Buffer) -> cython.int:
    buffer.size = 0
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _begin(decoder: TableDecoder) -> cython.int:
    index: cython.Py_ssize_t
    for index in range(2 * decoder.slot_count):
        level: LevelPtr = decoder.levels + index
        _clear(cython.cast(Buffer, decoder.slots[index >> 1].scratch))
        _clear(cython.cast(Buffer, level.nulls))
        _clear(cython.cast(Buffer, level.ends))
        _push(level.ends, 0)
        level.total = 0
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _expect(decoder: TableDecoder, growth: cython.double) -> cython.int:
    """Makes room for what the first records predict, since growing later would copy."""
    index: cython.Py_ssize_t
    for index in range(decoder.slot_count):
        slot: SlotPtr = decoder.slots + index
        size: cython.Py_ssize_t = _size(cython.cast(Buffer, slot.scratch))
        room: cython.double = size * growth * (1.25 if slot.variable or slot.steps else 1.1)
        reserve(cython.cast(Buffer, slot.scratch), cython.cast(cython.Py_ssize_t, room) - size)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _end_row(decoder: TableDecoder, row: cython.Py_ssize_t) -> cython.int:
    index: cython.Py_ssize_t
    step: cython.Py_ssize_t
    for index in range(decoder.slot_count):
        slot: SlotPtr = decoder.slots + index
        level: LevelPtr = decoder.levels + 2 * index
        if not slot.steps:
            _end_cell(decoder, slot, cython.address(slot.cell), level, row)
            continue
        steps: CellPtr = cython.cast(CellPtr, slot.cell.values)
        for step in range(slot.cell.count):
            _end_cell(decoder, slot, steps + step, level, level[1].total + step)
        _end_list(level + 1, slot.cell.count, row)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _end_list(level: LevelPtr, count: int64_t, position: int64_t) -> cython.int:
    if count == ABSENT:
        _push(level.nulls, position)
    else:
        level.total += count
    return _push(level.ends, level.total)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.cdivision(True)
@cython.exceptval(-1, check=False)
def _end_cell(
    decoder: TableDecoder,
    slot: SlotPtr,
    cell: CellPtr,
    level: LevelPtr,
    position: int64_t,
) -> cython.int:
    count: cython.Py_ssize_t = cell.count
    index: cython.Py_ssize_t
    for index in range(count if slot.text else 0):
        span: Span = cython.cast(SpanPtr, cell.values)[index]
        if not is_utf8(span):
            _refuse_text(decoder, slot, span)
    if slot.variable:
        _end_list(level, count // slot.size if slot.size > 1 and count > 0 else count, position)
    elif count == ABSENT:  # A null of a fixed size still takes up its room.
        size: cython.Py_ssize_t = slot.size * width_of(slot.kind)
        memset(claim(cython.cast(Buffer, slot.scratch), size), 0, size)
        _push(level.nulls, position)
    return 0


@cython.cfunc
def _export(decoder: TableDecoder, root: ArrayPtr, count: int64_t) -> None:
    memset(root, 0, cython.sizeof(ArrowArray))
    root.length, root.n_buffers, root.release = count, 1, _release
    # The list of buffers, which is one null, and then the list of columns.
    root.private_data = _checked(calloc(1 + decoder.slot_count, cython.sizeof(Address)))
    root.buffers = cython.cast(cython.pp_void, root.private_data)
    root.children = cython.cast(ArrayPlace, root.buffers + 1)
    root.n_children = decoder.slot_count
    index: cython.Py_ssize_t
    for index in range(decoder.slot_count):
        _export_column(decoder, index, root.children + index, count)


@cython.cfunc
def _export_column(
    decoder: TableDecoder,
    index: cython.Py_ssize_t,
    place: ArrayPlace,
    length: int64_t,
) -> None:
    slot: SlotPtr = decoder.slots + index
    level: LevelPtr = decoder.levels + 2 * index
    node: NodePtr = _add_node(place, length)
    if slot.steps:
        _mark_nulls(node, cython.cast(Buffer, level[1].nulls))
        node = _add_list(node, level + 1)
    _mark_nulls(node, cython.cast(Buffer, level.nulls))
    if slot.variable:
        node = _add_list(node, level)
    for size in decoder.shapes[index]:
        node.array.n_buffers = node.array.n_children = 1
        node = _add_node(cython.address(node.child), node.array.length * size)
    if slot.kind == BYTES:
        _copy_strings(node, cython.cast(Buffer, slot.scratch))
    else:
        node.buffers[1] = _take_memory(cython.cast(Buffer, slot.scratch))


@cython.cfunc
def _add_node(place: ArrayPlace, length: int64_t) -> NodePtr:
    node = cython.cast(NodePtr, _checked(calloc(1, cython.sizeof(Node))))
    node.array.length, node.array.n_buffers, node.array.release = length, 2, _release
    node.array.buffers, node.array.children = node.buffers, cython.address(node.child)
    place[0] = cython.address(node.array)
    return node


@cython.cfunc
def _add_list(node: NodePtr, level: LevelPtr) -> NodePtr:
    node.buffers[1] = _take_memory(cython.cast(Buffer, level.ends))
    node.array.n_children = 1
    return _add_node(cython.address(node.child), level.total)


@cython.cfunc
def _mark_nulls(node: NodePtr, nulls: Buffer) -> None:
    node.array.null_count = nulls.size >> 3
    if nulls.size:
        size: cython.Py_ssize_t = (node.array.length + 7) >> 3
        node.buffers[0] = memset(_checked(malloc(size)), 255, size)
        index: cython.Py_ssize_t
        for index in range(node.array.null_count):
            position: int64_t = cython.cast(Int64s, nulls.data)[index]
            cython.cast(Output, node.buffers[0])[position >> 3] &= ~(1 << (position & 7))


@cython.cfunc
def _copy_strings(node: NodePtr, scratch: Buffer) -> None:
    spans: SpanPtr = cython.cast(SpanPtr, scratch.data)
    node.array.n_buffers = 3
    node.buffers[1] = _checked(malloc(8 * node.array.length + 8))
    ends: Int64s = cython.cast(Int64s, node.buffers[1])
    ends[0] = 0
    index: cython.Py_ssize_t
    for index in range(node.array.length):
        ends[index + 1] = ends[index] + spans[index].size
    node.buffers[2] = _checked(malloc(ends[node.array.length] + 1))
    data: Output = cython.cast(Output, node.buffers[2])
    for index in range(node.array.length):
        if spans[index].size:
            memcpy(data + ends[index], spans[index].data, spans[index].size)


@cython.cfunc
def _take_memory(buffer: Buffer) -> Address:
    """Leaves the buffer empty. Arrow may then free the bytes on any thread, without the GIL."""
    taken: Address = buffer.data
    buffer.data = cython.cast(Output, _checked(malloc(64)))
    buffer.size, buffer.capacity = 0, 64
    return taken


@cython.cfunc
def _checked(memory: Address) -> Address:
    if memory == cython.NULL:
        raise MemoryError
    return memory


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _release(array: ArrayPtr) -> cython.void:  # type: ignore[return]
    index: int64_t
    for index in range(array.n_children):
        child: ArrayPtr = array.children[index]
        if child != cython.NULL and child.release != cython.NULL:
            child.release(child)
        free(child)
    for index in range(array.n_buffers):
        free(array.buffers[index])
    free(array.private_data)
    array.release = cython.NULL


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _refuse_text(decoder: TableDecoder, slot: SlotPtr, span: Span) -> cython.int:
    raise not_text(decoder.columns[slot - decoder.slots].name, span.data[: span.size])
