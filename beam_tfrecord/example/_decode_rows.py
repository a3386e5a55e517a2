"""Decodes records to rows."""

from collections.abc import Callable, Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer
from cython.cimports.beam_tfrecord.core._spans import Span, Spans, span_at
from cython.cimports.beam_tfrecord.example._objects import (
    BOOL,
    TEXT,
    UINT64,
    make_list,
    make_value,
)
from cython.cimports.beam_tfrecord.example._reader import Reader
from cython.cimports.beam_tfrecord.example._record import ABSENT, CellPtr, SlotPtr
from cython.cimports.beam_tfrecord.example._wire import BYTES, Address, Input, IntPtr, width_of
from cython.cimports.cpython.bytearray import PyByteArray_FromStringAndSize
from cython.cimports.cpython.bytes import PyBytes_AS_STRING, PyBytes_GET_SIZE

from beam_tfrecord.example.errors import ExampleError, not_text
from beam_tfrecord.example.messages import to_bytes


@cython.final
@cython.cclass
class RowDecoder(Reader):  # type: ignore[misc]
    """Gives dicts with `keys`, or what `build` makes of a list of the columns' values.

    A column's restorer, if it has one, makes its value from the stored values.
    """

    keys: tuple[str, ...]
    restorers: tuple[Any, ...]
    build: Any
    shapes: tuple[Any, ...]
    blank: dict[str, Any]
    forms: IntPtr

    def __init__(
        self,
        columns: Sequence[Any],
        rules: Sequence[Any],
        defaults: bytes,
        sequence: bool,
        strict: bool,
        keys: Sequence[str],
        restorers: Sequence[Callable[[Any], Any] | None],
        build: Callable[[list[Any]], Any] | None,
    ) -> None:
        Reader.__init__(self, columns, rules, defaults, sequence, strict, keys, restorers, build)
        self.keys, self.restorers, self.build = tuple(keys), tuple(restorers), build
        self.shapes = tuple([column.dims for column in columns])
        self.blank = dict.fromkeys(keys)
        self.forms = cython.cast(IntPtr, self.allocate(len(columns) * cython.sizeof(cython.int)))
        special = {"str": TEXT, "bool": BOOL, "uint64": UINT64}
        for index, column in enumerate(columns):
            self.forms[index] = BYTES if column.raw else special.get(column.dtype.name, column.kind)

    def decode(self, record: Any) -> Any:
        if not isinstance(record, bytes):
            record = to_bytes(record)
        decoder: RowDecoder = cython.cast(RowDecoder, self.acquire())
        try:
            data: Input = cython.cast(Input, PyBytes_AS_STRING(record))
            return _decode(decoder, Span(data, PyBytes_GET_SIZE(record)))
        finally:
            decoder.busy = False

    def decode_all(self, records: Spans) -> list[Any]:
        rows: list[Any] = []
        decoder: RowDecoder = cython.cast(RowDecoder, self.acquire())
        index: cython.Py_ssize_t
        try:
            for index in range(len(records)):
                rows.append(_decode(decoder, span_at(records, index)))
        except ExampleError as error:
            raise error.at(len(rows)) from None
        finally:
            decoder.busy = False
        return rows


@cython.cfunc
def _decode(decoder: RowDecoder, record: Span) -> Any:
    index: cython.Py_ssize_t
    for index in range(decoder.slot_count):
        cython.cast(Buffer, decoder.slots[index].scratch).size = 0
    decoder.read(record)
    if decoder.build is not None:
        values = [_feature(decoder, index) for index in range(decoder.slot_count)]
        return decoder.build(values)
    row: dict[str, Any] = decoder.blank.copy()  # Faster than growing a dict.
    for index in range(decoder.slot_count):
        if decoder.slots[index].cell.count != ABSENT:
            row[decoder.keys[index]] = _feature(decoder, index)
    return row


@cython.cfunc
@cython.inline
def _feature(decoder: RowDecoder, index: cython.Py_ssize_t) -> Any:
    cell: CellPtr = cython.address(decoder.slots[index].cell)
    if not decoder.slots[index].steps or cell.count == ABSENT:
        return _value(decoder, index, cell)
    steps: CellPtr = cython.cast(CellPtr, cell.values)
    return [_value(decoder, index, steps + step) for step in range(cell.count)]


@cython.cfunc
@cython.inline
def _value(decoder: RowDecoder, index: cython.Py_ssize_t, cell: CellPtr) -> Any:
    if cell.count == ABSENT:
        return None
    if decoder.forms[index] != TEXT:
        return _shaped(decoder, index, cell)
    try:
        return _shaped(decoder, index, cell)
    except UnicodeDecodeError as error:
        raise not_text(decoder.columns[index].name, error.object) from None


@cython.cfunc
@cython.inline
def _shaped(decoder: RowDecoder, index: cython.Py_ssize_t, cell: CellPtr) -> Any:
    slot: SlotPtr = decoder.slots + index
    form: cython.int = decoder.forms[index]
    restore = decoder.restorers[index]
    if restore is not None:
        if slot.kind == BYTES:
            return restore(make_list(form, cell.values, 0, cell.count))
        data: cython.p_char = cython.cast(cython.p_char, cell.values)
        return restore(PyByteArray_FromStringAndSize(data, cell.count * width_of(slot.kind)))
    dims: tuple[Any, ...] = decoder.shapes[index]
    if not dims:
        return make_value(form, cell.values, 0)
    return _nested(form, cell.values, 0, cell.count, dims, 0, slot.size)


@cython.cfunc
def _nested(
    form: cython.int,
    values: Address,
    start: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
    dims: tuple[Any, ...],
    level: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
) -> Any:
    """`count` values as lists nested to `dims[level:]`, whose fixed sizes multiply to `size`."""
    if level + 1 == len(dims):
        return make_list(form, values, start, count)
    rows: cython.Py_ssize_t = count // size if dims[level] is None else dims[level]
    each: cython.Py_ssize_t = count // max(rows, 1)
    return [
        _nested(form, values, start + row * each, each, dims, level + 1, each)
        for row in range(rows)
    ]
