"""Joins sparse values along a new first axis."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.beam_tfrecord.batching._arrays import (
    ARRAY,
    OBJECT,
    FieldsPointer,
    at,
    copy,
    dtype_of,
    fields,
    readable,
)

_INT64 = cython.declare(object, np.dtype(np.int64))
_empty: Any = np.empty


def stack_sparse(leaves: list[Any], kind: object) -> tuple[Any, Any, Any] | None:
    """The indices, values and dense shape of a batch of such triples, whose class is `kind`.

    Declines, with None, parts that are not contiguous arrays of the right dtypes and shapes,
    and an index outside its dense shape.
    """
    leaf: tuple[Any, ...]
    total: cython.Py_ssize_t = 0
    sample = None
    for item in leaves:
        if type(item) is not kind or not isinstance(item, tuple):
            return None
        leaf = cython.cast(tuple, item)
        if len(leaf) != 3 or type(leaf[1]) is not ARRAY or fields(leaf[1]).rank != 1:
            return None
        count: cython.Py_ssize_t = fields(leaf[1]).shape[0]
        if sample is None or (count > 0 and total == 0):
            sample = leaf[1]
        total += count
    dtype = dtype_of(sample)
    if dtype is None or not readable(leaves[0][2], _INT64, 1):
        return None
    rank: cython.Py_ssize_t = len(leaves[0][2])
    parts = _empty((total, rank + 1), _INT64), _empty(total, dtype), _empty(rank + 1, _INT64)
    index_place, value_place = fields(parts[0]).data, fields(parts[1]).data
    largest = cython.cast(cython.p_longlong, fields(parts[2]).data)
    itemsize: cython.Py_ssize_t = dtype.itemsize
    objects: cython.bint = dtype is OBJECT
    axis: cython.Py_ssize_t
    for axis in range(rank + 1):
        largest[axis] = 0
    for item in leaves:
        leaf = cython.cast(tuple, item)
        cells = readable(leaf[0], _INT64, 2)
        values = readable(leaf[1], dtype, 1)
        limits = readable(leaf[2], _INT64, 1)
        if not (cells and values and limits) or limits.shape[0] != rank:
            return None
        count = values.shape[0]
        if cells.shape[0] != count or cells.shape[1] != rank:
            return None
        if not _put_indices(cython.cast(cython.p_longlong, index_place), cells, limits, largest):
            return None
        copy(value_place, values.data, count * itemsize, objects)
        index_place = at(index_place, count * (rank + 1) * 8)
        value_place = at(value_place, count * itemsize)
    return parts


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _put_indices(
    target: cython.p_longlong,
    cells: FieldsPointer,
    limits: FieldsPointer,
    largest: cython.p_longlong,
) -> cython.bint:
    """Writes one leaf's indices behind its row number, and grows the dense shape to hold it."""
    source = cython.cast(cython.p_longlong, cells.data)
    count: cython.Py_ssize_t = cells.shape[0]
    rank: cython.Py_ssize_t = cells.shape[1]
    row: cython.longlong = largest[0]
    index: cython.Py_ssize_t
    axis: cython.Py_ssize_t
    for index in range(count):
        target[index * (rank + 1)] = row
    for axis in range(rank):
        limit: cython.longlong = cython.cast(cython.p_longlong, limits.data)[axis]
        if limit < 0:
            return False
        largest[axis + 1] = max(largest[axis + 1], limit)
        for index in range(count):
            cell: cython.longlong = source[index * rank + axis]
            if not 0 <= cell < limit:
                return False
            target[index * (rank + 1) + axis + 1] = cell
    largest[0] += 1
    return True
