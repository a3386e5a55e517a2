"""Reads NumPy arrays and scalars through the buffer protocol, so NumPy is never imported."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.example._gather_numpy import View
from cython.cimports.beam_tfrecord.example._record import SlotPtr, put_double, put_int
from cython.cimports.beam_tfrecord.example._wire import (
    BYTES,
    FLOAT,
    INT64,
    Address,
    Doubles,
    Int32s,
    Int64s,
    Output,
    Text,
    width_of,
)
from cython.cimports.cpython.buffer import (
    Py_buffer,
    PyBUF_RECORDS_RO,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cython.cimports.cpython.object import Py_TYPE
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy, strcmp, strncmp


@cython.cfunc
@cython.exceptval(-1, check=False)
def append_array(
    slot: SlotPtr, value: Any, dims: Int64s, rank: cython.int, out: Buffer
) -> cython.bint:
    """False for anything but native numbers that lie in order and have the right shape."""
    name: Text = Py_TYPE(value).tp_name
    is_array: cython.bint = strcmp(name, b"numpy.ndarray") == 0
    if slot.kind == BYTES or not (is_array or (rank == 0 and strncmp(name, b"numpy.", 6) == 0)):
        return False
    view = cython.declare(Py_buffer)
    try:
        PyObject_GetBuffer(value, cython.address(view), PyBUF_RECORDS_RO)
    except (TypeError, ValueError):
        return False
    try:
        if view.ndim != rank or not PyBuffer_IsContiguous(cython.address(view), b"C"):
            return False
        level: cython.Py_ssize_t
        for level in range(view.ndim):
            if dims[level] >= 0 and view.shape[level] != dims[level]:
                return False
        return view.format[1] == 0 and _append_numbers(slot, cython.address(view), out)
    finally:
        PyBuffer_Release(cython.address(view))


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append_numbers(slot: SlotPtr, view: View, out: Buffer) -> cython.bint:
    code: cython.char = view.format[0]
    is_long: cython.bint = code in b"lq" and view.itemsize == 8
    if (is_long and slot.kind == INT64) or (code == ord("f") and slot.kind == FLOAT):
        memcpy(claim(out, view.len), view.buf, view.len)
        return True
    if not (is_long or code in b"ihHbB?" or (code == ord("d") and slot.kind == FLOAT)):
        return False
    count: cython.Py_ssize_t = view.len // view.itemsize
    width: cython.Py_ssize_t = width_of(slot.kind)
    room: Output = claim(out, count * width)
    fits: cython.bint = True
    index: cython.Py_ssize_t
    for index in range(count):
        if code == ord("d"):
            fits &= put_double(slot, cython.cast(Doubles, view.buf)[index], room)
        else:
            fits &= put_int(slot, _integer_at(view.buf, code, index), room)
        room += width
    return fits


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _integer_at(data: Address, code: cython.char, index: cython.Py_ssize_t) -> int64_t:
    if code == ord("i"):
        return cython.cast(Int32s, data)[index]
    if code == ord("h"):
        return cython.cast(cython.p_short, data)[index]
    if code == ord("H"):
        return cython.cast(cython.p_ushort, data)[index]
    if code == ord("b"):
        return cython.cast(cython.p_schar, data)[index]
    if code == ord("B"):
        return cython.cast(cython.p_uchar, data)[index]
    if code == ord("?"):
        return cython.cast(cython.p_uchar, data)[index] != 0
    return cython.cast(Int64s, data)[index]
