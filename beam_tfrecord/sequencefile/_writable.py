"""What every Writable can do, and the loops that apply one to a run of records."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer
from cython.cimports.beam_tfrecord.core._spans import Span, Spans, span_at
from cython.cimports.beam_tfrecord.sequencefile._wire import DataInput
from cython.cimports.beam_tfrecord.sequencefile._writable import (
    Py_TYPE,
    PyObject_GC_UnTrack,
    PyType_IS_GC,
)


@cython.final
@cython.cclass
class Column:
    """The buffers of an Arrow array while it is built. Each Writable uses those that it needs."""

    values: Buffer
    offsets: Buffer
    objects: list[Any]
    children: list[Any]

    def __init__(self, capacity: cython.Py_ssize_t = 0, children: Any = ()) -> None:
        self.values = Buffer(capacity)
        self.offsets = Buffer()
        self.offsets.extend(bytes(8))
        self.objects = []
        self.children = list(children)

    def numbers(self, type_name: str) -> Any:
        import pyarrow as pa

        kind = pa.type_for_alias(type_name)
        count = self.values.size // kind.byte_width
        return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(self.values)])

    def strings(self, type_name: str = "large_binary") -> Any:
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.values)]
        return pa.Array.from_buffers(
            pa.type_for_alias(type_name), self.offsets.size // 8 - 1, buffers
        )

    def lists(self, elements: Any) -> Any:
        import pyarrow as pa

        kind, buffers = pa.large_list(elements.type), [None, pa.py_buffer(self.offsets)]
        return pa.Array.from_buffers(kind, self.offsets.size // 8 - 1, buffers, children=[elements])


@cython.cclass
class Writable:
    """How one Java class becomes a Python value or an Arrow array, and a value its bytes.

    An instance holds no state of a read, so threads may share it.
    """

    may_stop_early: cython.bint

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        raise NotImplementedError

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        raise NotImplementedError

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        """Reads one value into `column`. A class whose Arrow type is fixed makes no object."""
        column.objects.append(self.read(source))
        return 0

    def append_all(self, records: Spans, source: DataInput, column: Column) -> None:
        """Appends the value that each record holds, reading through `source`."""
        index: cython.Py_ssize_t
        for index in range(records.count):
            _enter(source, span_at(records, index))
            self.append(source, column)
            if source.left:
                _check_rest(source, self)

    def new_column(self, capacity: int) -> Column:
        return Column(capacity)

    def to_arrow(self, column: Column) -> Any:
        from beam_tfrecord.sequencefile.inference import infer_array

        return infer_array(column.objects)

    def __call__(self, source: DataInput) -> Any:
        if source is None:
            raise TypeError("expected a DataInput")
        return self.read(source)


def decode_pairs(
    key_class: Writable,
    value_class: Writable,
    keys: Spans,
    values: Spans,
    start: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
    resolve: object,
) -> tuple[list[tuple[Any, Any]], str, Exception | None]:
    """The pairs in `[start, stop)` before the first that fails, and that one's side and error."""
    if keys.count != values.count or start < 0:
        raise ValueError("expected as many keys as values, and a start among them")
    source: DataInput = DataInput(b"", resolve)
    source.owner = (keys, values)  # A user's decoder may keep the DataInput.
    pairs: list[tuple[Any, Any]] = []
    in_key: cython.bint = True
    index: cython.Py_ssize_t
    try:
        for index in range(start, min(stop, keys.count)):
            in_key = True
            _enter(source, span_at(keys, index))
            key = key_class.read(source)
            if source.left:
                _check_rest(source, key_class)
            in_key = False
            _enter(source, span_at(values, index))
            value = value_class.read(source)
            if source.left:
                _check_rest(source, value_class)
            pair = (key, value)
            if not (PyType_IS_GC(Py_TYPE(key)) or PyType_IS_GC(Py_TYPE(value))):
                PyObject_GC_UnTrack(cython.cast(cython.p_void, pair))  # It can be in no cycle.
            pairs.append(pair)
    except MemoryError:
        raise
    except Exception as error:  # A user's decoder can raise anything.
        return pairs, "key" if in_key else "value", error
    return pairs, "", None


def decode_column(writable: Writable, records: Spans, resolve: object) -> Any:
    """An Arrow array of all `records`. A failure does not say which record caused it."""
    source: DataInput = DataInput(b"", resolve)
    source.owner = records
    column: Column = writable.new_column(records.nbytes)
    writable.append_all(records, source, column)
    return writable.to_arrow(column)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _enter(source: DataInput, record: Span) -> cython.int:
    source.data, source.left = record.data, record.size
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _check_rest(source: DataInput, writable: Writable) -> cython.int:
    if not writable.may_stop_early:
        raise ValueError(f"{source.left} bytes are left over")
    return 0
