"""Turns a list of tuples or dicts into one list for each field, or one batch."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.beam_tfrecord.batching._arrays import PyDict_GET_SIZE, prefetch_beyond
from cython.cimports.cpython.dict import PyDict_GetItemWithError, PyDict_Next
from cython.cimports.cpython.list import PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cython.cimports.cpython.ref import Py_INCREF, PyObject
from cython.cimports.cpython.tuple import PyTuple_GET_ITEM


@cython.ccall
def transpose_dicts(rows: list[Any], keys: tuple[Any, ...]) -> list[list[Any]] | None:
    """None unless each row is a plain dict with just these keys."""
    count: cython.Py_ssize_t = len(rows)
    width: cython.Py_ssize_t = len(keys)
    columns: list[Any] = [PyList_New(count) for _ in range(width)]
    key: cython.pointer[PyObject] = cython.NULL
    value: cython.pointer[PyObject] = cython.NULL
    index: cython.Py_ssize_t
    field: cython.Py_ssize_t
    for index in range(count):
        row = rows[index]
        if type(row) is not dict or PyDict_GET_SIZE(row) != width:
            return None
        cursor: cython.Py_ssize_t = 0
        for field in range(width):
            # Rows usually share their key objects and their order, which saves the hashing.
            if not (
                PyDict_Next(row, cython.address(cursor), cython.address(key), cython.address(value))
                and key == PyTuple_GET_ITEM(keys, field)
            ):
                value = PyDict_GetItemWithError(row, keys[field])
                if value == cython.NULL:
                    return None
            prefetch_beyond(value)
            _put(columns, field, index, cython.cast(object, value))
    return columns


def join_dicts(
    rows: list[Any], keys: tuple[Any, ...], quick: Any, joiners: list[Any]
) -> dict[Any, Any] | None:
    """Joins each field's values by `quick`, if given, and by its joiner if that declines."""
    columns = transpose_dicts(rows, keys)
    if columns is None:
        return None
    joined = {}
    field: cython.Py_ssize_t
    for field in range(len(keys)):
        batch = None if quick is None else quick(columns[field])
        joined[keys[field]] = joiners[field](columns[field]) if batch is None else batch
    return joined


def transpose_tuples(
    rows: list[Any], kind: object, width: cython.Py_ssize_t
) -> list[list[Any]] | None:
    """None unless each row is a tuple of exactly this class and width."""
    count: cython.Py_ssize_t = len(rows)
    columns: list[Any] = [PyList_New(count) for _ in range(width)]
    index: cython.Py_ssize_t
    field: cython.Py_ssize_t
    for index in range(count):
        row = rows[index]
        if type(row) is not kind or not isinstance(row, tuple):
            return None
        if len(cython.cast(tuple, row)) != width:
            return None
        for field in range(width):
            _put(columns, field, index, cython.cast(object, PyTuple_GET_ITEM(row, field)))
    return columns


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _put(
    columns: list[Any], field: cython.Py_ssize_t, index: cython.Py_ssize_t, value: object
) -> cython.int:
    Py_INCREF(value)
    PyList_SET_ITEM(cython.cast(object, PyList_GET_ITEM(columns, field)), index, value)
    return 0
