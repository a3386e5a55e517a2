"""Makes Python objects of unpacked values."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._objects import (
    BOOL,
    SHARED_COUNT,
    TEXT,
    UINT64,
    ObjectPtr,
    SharedInts,
)
from cython.cimports.beam_tfrecord.example._wire import (
    FLOAT,
    INT64,
    Address,
    Floats,
    Int64s,
    SpanPtr,
    UInt64s,
)
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.cpython.list import PyList_New, PyList_SET_ITEM
from cython.cimports.cpython.ref import Py_INCREF
from cython.cimports.cpython.unicode import PyUnicode_DecodeUTF8
from cython.cimports.libc.stdint import int64_t

# Ids and counts recur, and sharing their objects saves both time and memory. At most 4 MB.
SHARED_INTS = cython.declare(SharedInts)


@cython.cfunc
def make_value(form: cython.int, values: Address, index: cython.Py_ssize_t) -> Any:
    if form == INT64:
        return _make_int(cython.cast(Int64s, values)[index])
    if form == FLOAT:
        return cython.cast(Floats, values)[index]
    if form == BOOL:
        return cython.cast(Int64s, values)[index] != 0
    if form == UINT64:
        return cython.cast(UInt64s, values)[index]
    span: Span = cython.cast(SpanPtr, values)[index]
    if form == TEXT:
        return PyUnicode_DecodeUTF8(cython.cast(cython.p_char, span.data), span.size, cython.NULL)
    return PyBytes_FromStringAndSize(cython.cast(cython.p_char, span.data), span.size)


@cython.cfunc
def make_list(
    form: cython.int,
    values: Address,
    start: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
) -> list[Any]:
    made: list[Any] = PyList_New(count)
    index: cython.Py_ssize_t
    item: object
    for index in range(count):
        if form == INT64:
            item = _make_int(cython.cast(Int64s, values)[start + index])
        elif form == FLOAT:
            item = cython.cast(Floats, values)[start + index]
        else:
            item = make_value(form, values, start + index)
        Py_INCREF(item)
        PyList_SET_ITEM(made, index, item)
    return made


@cython.cfunc
@cython.inline
def _make_int(number: int64_t) -> object:
    if not 0 <= number < SHARED_COUNT:
        return number
    if SHARED_INTS[number] == cython.NULL:
        made: object = number
        Py_INCREF(made)
        SHARED_INTS[number] = cython.cast(ObjectPtr, made)
    return cython.cast(object, SHARED_INTS[number])
