"""A run of records with no Python object for each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.core._spans import Span, add_span, span_at
from cython.cimports.cpython.bytes import (
    PyBytes_AS_STRING,
    PyBytes_FromStringAndSize,
    PyBytes_GET_SIZE,
)
from cython.cimports.cpython.memoryview import PyMemoryView_GET_BUFFER
from cython.cimports.libc.string import memcpy


@cython.final
@cython.cclass
class Spans:
    """Byte strings that point into memory which this object keeps alive.

    `Spans(data)` starts empty, and a kernel adds spans inside `data`, found at `base`.
    """

    table: Buffer
    count: cython.Py_ssize_t
    nbytes: cython.Py_ssize_t
    owner: Any
    base: Any
    base_size: cython.Py_ssize_t

    def __init__(self, data: Any = b"") -> None:
        view = memoryview(data)
        if not view.c_contiguous:
            raise ValueError("records must lie in contiguous memory")
        self.table = Buffer()
        self.owner = view
        self.base = cython.cast(cython.p_const_uchar, PyMemoryView_GET_BUFFER(view).buf)
        self.base_size = view.nbytes

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: cython.Py_ssize_t) -> bytes:
        return _to_bytes(_checked(self, index))

    def __iter__(self) -> Iterator[bytes]:
        # One at a time, each record reuses the memory that the one before it had.
        for index in range(self.count):
            yield _to_bytes(span_at(self, index))

    def __reduce__(self) -> tuple[Any, ...]:
        return spans_between, (bytes(self.joined()), bytes(self.offsets()))

    def tolist(self) -> list[bytes]:
        return [_to_bytes(span_at(self, index)) for index in range(self.count)]

    def take(self, indices: Iterable[int]) -> Spans:
        """The spans at `indices`, sharing this object's memory."""
        taken: Spans = Spans()
        taken.owner, taken.base, taken.base_size = self.owner, self.base, self.base_size
        for index in indices:
            span: Span = _checked(self, index)
            add_span(taken, span.data, span.size)
        return taken

    def offsets(self) -> Buffer:
        """The n + 1 native int64 at which the spans start and end in `joined()`."""
        offsets: Buffer = Buffer(8 * (self.count + 1))
        ends: cython.p_longlong = cython.cast(cython.p_longlong, claim(offsets, 8 * self.count + 8))
        ends[0] = 0
        for index in range(self.count):
            ends[index + 1] = ends[index] + span_at(self, index).size
        return offsets

    def joined(self) -> memoryview:
        """All the bytes in one run. Spans that already adjoin in their `data` are not copied."""
        start: cython.Py_ssize_t = span_at(self, 0).data - self.base if self.count else 0
        end: cython.Py_ssize_t = start
        adjoin: cython.bint = self.base_size > 0
        for index in range(self.count):
            adjoin = adjoin and span_at(self, index).data - self.base == end
            end += span_at(self, index).size
        if adjoin:
            return memoryview(self.owner).cast("B")[start:end]
        values: Buffer = Buffer(self.nbytes)
        for index in range(self.count):
            span: Span = span_at(self, index)
            memcpy(claim(values, span.size), span.data, span.size)
        return memoryview(values)

    def to_arrow(self) -> Any:
        """A `large_binary` array."""
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.offsets()), pa.py_buffer(self.joined())]
        return pa.Array.from_buffers(pa.large_binary(), self.count, buffers)


def spans_of(records: Iterable[Any]) -> Spans:
    """Views a list of `bytes` without a copy. Other bytes-like records are copied."""
    if isinstance(records, Spans):
        return records
    spans: Spans = Spans()
    kept: list[object] = []
    spans.owner = kept
    for record in records:
        if not isinstance(record, bytes):
            record = memoryview(record).tobytes()
        kept.append(record)
        data = cython.cast(cython.p_const_uchar, PyBytes_AS_STRING(record))
        add_span(spans, data, PyBytes_GET_SIZE(record))
    return spans


def spans_between(data: Any, offsets: Any) -> Spans:
    """Cuts `data` at `offsets`, a buffer of n + 1 native int64, as in an Arrow array."""
    spans: Spans = Spans(data)
    bounds: Spans = Spans(offsets)
    ends: cython.p_longlong = cython.cast(cython.p_longlong, bounds.base)
    index: cython.Py_ssize_t
    for index in range(bounds.base_size // 8 - 1):
        if not 0 <= ends[index] <= ends[index + 1] <= spans.base_size:
            raise ValueError(f"the offsets of record {index} lie outside the data")
        add_span(spans, cython.address(spans.base[ends[index]]), ends[index + 1] - ends[index])
    return spans


def join_spans(parts: Iterable[Spans]) -> Spans:
    """All of `parts` in order, sharing their memory."""
    joined: Spans = Spans()
    joined.owner = []
    part: Spans
    for part in parts:
        joined.owner.append(part.owner)
        memcpy(claim(joined.table, part.table.size), part.table.data, part.table.size)
        joined.count += part.count
        joined.nbytes += part.nbytes
    return joined


@cython.cfunc
def _checked(spans: Spans, index: cython.Py_ssize_t) -> Span:
    if not -spans.count <= index < spans.count:
        raise IndexError(f"record {index} of {spans.count}")
    return span_at(spans, index + spans.count if index < 0 else index)


@cython.cfunc
@cython.inline
def _to_bytes(span: Span) -> bytes:
    data: bytes = PyBytes_FromStringAndSize(cython.cast(cython.p_char, span.data), span.size)
    return data
