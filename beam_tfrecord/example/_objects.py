"""Makes Python objects of unpacked values."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._objects import BOOL, TEXT, UINT64
from cython.cimports.beam_tfrecord.example._wire import FLOAT, INT64
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.cpython.list import PyList_New, PyList_SET_ITEM
from cython.cimports.cpython.object import PyObject
from cython.cimports.cpython.ref import Py_INCREF
from cython.cimports.cpython.unicode import PyUnicode_DecodeUTF8
from cython.cimports.libc.stdint import int64_t, uint64_t

# Ids and counts recur, and sharing their objects saves both time and memory. At most 4 MB.
SHARED_INTS = cython.declare(cython.pointer[PyObject][131072])


@cython.cfunc
def make_value(form: cython.int, values: cython.p_const_void, index: cython.Py_ssize_t) -> Any:
    if form == INT64:
        return _make_int(cython.cast(cython.pointer[int64_t], values)[index])
    if form == FLOAT:
        return cython.cast(cython.p_float, values)[index]
    if form == BOOL:
        return cython.cast(cython.pointer[int64_t], values)[index] != 0
    if form == UINT64:
        return cython.cast(cython.pointer[uint64_t], values)[index]
    span: Span = cython.cast(cython.pointer[Span], values)[index]
    if form == TEXT:
        return PyUnicode_DecodeUTF8(cython.cast(cython.p_char, span.data), span.size, cython.NULL)
    return PyBytes_FromStringAndSize(cython.cast(cython.p_char, span.data), span.size)


@cython.cfunc
def make_list(
    form: cython.int,
    values: cython.p_const_void,
    start: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
) -> list[Any]:
    made: list[Any] = PyList_New(count)
    index: cython.Py_ssize_t
    item: object
    for index in range(count):
        if form == INT64:
            item = _make_int(cython.cast(cython.pointer[int64_t], values)[start + index])
        elif form == FLOAT:
            item = cython.cast(cython.p_float, values)[start + index]
        else:
            item = make_value(form, values, start + index)
        Py_INCREF(item)
        PyList_SET_ITEM(made, index, item)
    return made


@cython.cfunc
@cython.inline
def _make_int(number: int64_t) -> object:
    if not 0 <= number < 131072:
        return number
    if SHARED_INTS[number] == cython.NULL:
        made: object = number
        Py_INCREF(made)
        SHARED_INTS[number] = cython.cast(cython.pointer[PyObject], made)
    return cython.cast(object, SHARED_INTS[number])
