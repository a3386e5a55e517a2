"""Turns any valid encoding of a feature into an array of Spans, floats or int64."""

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim, reserve
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._record import ABSENT, Cell, CellPtr
from cython.cimports.beam_tfrecord.example._wire import (
    BYTES,
    FIELD_1,
    FIELD_2,
    FIELD_3,
    FIXED32_1,
    FLOAT,
    NO_KIND,
    VARINT_1,
    Field,
    Input,
    IntPtr,
    UInt64s,
    count_of,
    malformed,
    read_field,
    read_varints,
)
from cython.cimports.libc.string import memcpy


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def unpack_feature(at: Input, end: Input, out: Buffer, kind: IntPtr) -> cython.Py_ssize_t:
    """Appends the values of a map entry's Feature, sets their kind and returns their count."""
    start: cython.Py_ssize_t = out.size
    kind[0] = NO_KIND
    field: Field = Field(0, at, at)
    while field.end < end:
        read_field(field.end, end, cython.address(field))
        if field.tag == FIELD_2:
            kind[0] = _merge(field.start, field.end, out, start, kind[0])
    count: cython.Py_ssize_t = count_of(out.size - start, kind[0])
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def unpack_steps(at: Input, end: Input, out: Buffer, steps: Buffer) -> cython.int:
    """Appends the values of a map entry's FeatureList, and to `steps` a Cell for each step."""
    field: Field = Field(0, at, at)
    while field.end < end:
        read_field(field.end, end, cython.address(field))
        step: Field = Field(0, field.start, field.start)
        while field.tag == FIELD_2 and step.end < field.end:
            read_field(step.end, field.end, cython.address(step))
            if step.tag != FIELD_1:
                continue
            start: cython.Py_ssize_t = out.size
            kind: cython.int = _merge(step.start, step.end, out, start, NO_KIND)
            cell = cython.cast(CellPtr, claim(steps, cython.sizeof(Cell)))
            cell.count = count_of(out.size - start, kind) if kind != NO_KIND else ABSENT
            cell.kind = kind
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _merge(
    at: Input, end: Input, out: Buffer, start: cython.Py_ssize_t, kind: cython.int
) -> cython.int:
    """Reads a Feature as protobuf does: a list extends one of its kind and replaces any other."""
    field: Field = Field(0, at, at)
    while field.end < end:
        read_field(field.end, end, cython.address(field))
        if field.tag == FIELD_1 or field.tag == FIELD_2 or field.tag == FIELD_3:
            if cython.cast(cython.int, field.tag >> 3) != kind:
                kind = field.tag >> 3
                out.size = start
            _append_list(field.start, field.end, out, kind)
    return kind


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _append_list(at: Input, end: Input, out: Buffer, kind: cython.int) -> cython.int:
    field: Field = Field(0, at, at)
    while field.end < end:
        read_field(field.end, end, cython.address(field))
        size: cython.Py_ssize_t = field.end - field.start
        if kind == BYTES:
            if field.tag == FIELD_1:
                span: Span = Span(field.start, size)
                memcpy(claim(out, cython.sizeof(Span)), cython.address(span), cython.sizeof(Span))
        elif kind == FLOAT:
            if field.tag == FIELD_1 or field.tag == FIXED32_1:
                if size == 4:  # A constant size spares the call.
                    memcpy(claim(out, 4), field.start, 4)
                elif size & 3:
                    malformed(b"a run of floats is not a multiple of four bytes")
                else:
                    memcpy(claim(out, size), field.start, size)
        elif field.tag == FIELD_1 or field.tag == VARINT_1:
            room = cython.cast(UInt64s, reserve(out, 8 * size))
            out.size += 8 * read_varints(field.start, field.end, room)
    return 0
