"""Copies values into the arrays of a batch.

A leaf here is a scalar, a contiguous array or nested lists of those, all of one dtype. Any other
input is declined, with None or False, and the caller converts it or says what is wrong with it.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.buffer import (
    PyBUF_C_CONTIGUOUS,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow
from cython.cimports.cpython.ref import Py_XDECREF, Py_XINCREF, PyObject
from cython.cimports.libc.string import memcpy

MAX_RANK = 32

_MAX_RANK = cython.declare(cython.int, MAX_RANK)
_ARRAY = cython.declare(object, np.ndarray)
_SCALAR: Any = (np.number, np.bool_)
_empty: Any = np.empty
_INT64 = cython.declare(object, np.dtype(np.int64))
_FLOAT64 = cython.declare(object, np.dtype(np.float64))
_BOOL = cython.declare(object, np.dtype(np.bool_))
_OBJECT = cython.declare(object, np.dtype(object))
_PYTHON_DTYPES = {int: _INT64, float: _FLOAT64, bool: _BOOL, str: _OBJECT, bytes: _OBJECT}


@cython.final
@cython.cclass
class _View:
    """The memory of one array at a time."""

    buffer: Py_buffer  # type: ignore[name-defined]  # noqa: F821
    data: cython.p_char
    shape: cython.p_Py_ssize_t
    rank: cython.int

    @cython.cfunc
    @cython.inline
    def open(self, array: object, flags: cython.int) -> cython.bint:
        PyBuffer_Release(cython.address(self.buffer))
        try:
            PyObject_GetBuffer(array, cython.address(self.buffer), PyBUF_C_CONTIGUOUS | flags)
        except (ValueError, BufferError):
            return False
        self.data = cython.cast(cython.p_char, self.buffer.buf)
        self.shape, self.rank = self.buffer.shape, self.buffer.ndim
        return True

    @cython.cfunc
    @cython.inline
    def open_as(self, array: Any, dtype: object, rank: cython.int) -> cython.bint:
        if type(array) is not _ARRAY or not self.open(array, 0) or self.rank != rank:
            return False
        found = array.dtype
        return found is dtype or self.buffer.len == 0 or bool(found == dtype)

    def __dealloc__(self) -> None:
        PyBuffer_Release(cython.address(self.buffer))


@cython.final
@cython.cclass
class _Survey:
    """Finds the longest size along each axis, and a value that stands for the dtype."""

    sizes = cython.declare(cython.Py_ssize_t[32])  # type: ignore
    rank: cython.int
    sample: Any
    settled: cython.bint
    first_only: cython.bint

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def note(self, axis: cython.int, size: cython.Py_ssize_t) -> cython.int:
        self.rank = max(self.rank, axis + 1)
        self.sizes[axis] = max(self.sizes[axis], size)
        return 0

    @cython.cfunc
    def visit(self, value: Any, axis: cython.int) -> cython.bint:
        size: cython.Py_ssize_t
        if type(value) is list:
            items: list[Any] = value
            if axis >= _MAX_RANK:
                return False
            self.note(axis, len(items))
            for item in items:
                if not self.visit(item, axis + 1):
                    return False
                # Scalars need no visit each, since filling checks every one of them.
                if self.first_only or self.rank == axis + 1:
                    break
        elif type(value) is _ARRAY:
            if self.settled and self.rank == axis + 1 and value.ndim == 1:
                self.note(axis, len(value))
                return True
            filled: cython.bint = True
            for size in value.shape:
                if axis >= _MAX_RANK:
                    return False
                self.note(axis, size)
                axis += 1
                filled = filled and size > 0
            if not self.settled and (filled or self.sample is None):
                self.sample, self.settled = value, filled
        elif value is None:
            return False
        elif not self.settled:
            self.sample, self.settled = value, True
        return True

    @cython.cfunc
    def shape(self) -> list[Any]:
        return [self.sizes[axis] for axis in range(self.rank)]


@cython.final
@cython.cclass
class _Filler:
    """Writes into a batch. Unless `exact`, a value may be shorter than its place."""

    target: _View
    source: _View
    steps = cython.declare(cython.Py_ssize_t[32])  # type: ignore
    dtype: Any
    scalar_type: Any
    exact: cython.bint

    @cython.cfunc
    def start(self, batch: Any, exact: cython.bint) -> cython.bint:
        self.target, self.source = _View.__new__(_View), _View.__new__(_View)
        if not self.target.open(batch, PyBUF_WRITABLE) or self.target.rank > _MAX_RANK:
            raise ValueError(f"a batch must be contiguous and have at most {MAX_RANK} axes")
        self.dtype, self.exact = batch.dtype, exact
        step: cython.Py_ssize_t = self.target.buffer.itemsize
        axis: cython.int
        for axis in range(self.target.rank - 1, -1, -1):
            self.steps[axis] = step
            step *= self.target.shape[axis]
        return True

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def fits(self, size: cython.Py_ssize_t, axis: cython.int) -> cython.bint:
        room: cython.Py_ssize_t = self.target.shape[axis]
        return size == room or (0 <= size < room and not self.exact)

    @cython.cfunc
    def put(self, value: Any, place: cython.p_char, axis: cython.int) -> cython.bint:
        index: cython.Py_ssize_t
        if type(value) is not list:
            return self.put_array(value, place, axis)
        items: list[Any] = value
        if axis == self.target.rank or not self.fits(len(items), axis):
            return False
        if axis + 1 == self.target.rank:
            return self.put_scalars(items, place)
        for index in range(len(items)):
            if not self.put(items[index], _at(place, index * self.steps[axis]), axis + 1):
                return False
        return True

    @cython.cfunc
    @cython.wraparound(False)
    def put_scalars(self, items: list[Any], place: cython.p_char) -> cython.bint:
        step: cython.Py_ssize_t = self.target.buffer.itemsize
        overflow: cython.int = 0
        number: cython.longlong
        index: cython.Py_ssize_t
        for index in range(len(items)):
            item = items[index]
            if type(item) is int:
                number = PyLong_AsLongLongAndOverflow(item, cython.address(overflow))
                if self.dtype is _INT64 and not overflow:
                    cython.cast(cython.p_longlong, place)[index] = number
                elif self.dtype is _FLOAT64 and not overflow and -(2**53) <= number <= 2**53:
                    cython.cast(cython.p_double, place)[index] = number
                else:
                    return False
            elif type(item) is float and self.dtype is _FLOAT64:
                cython.cast(cython.p_double, place)[index] = PyFloat_AS_DOUBLE(item)
            elif (type(item) is bytes or type(item) is str) and self.dtype is _OBJECT:
                address: cython.p_void = cython.cast(cython.p_void, item)
                source = cython.cast(cython.p_char, cython.address(address))
                _copy(_at(place, index * step), source, step, True)
            elif type(item) is bool and self.dtype is _BOOL:
                place[index] = item is True
            elif not self.put_array(item, _at(place, index * step), self.target.rank):
                return False
        return True

    @cython.cfunc
    def put_array(self, value: Any, place: cython.p_char, axis: cython.int) -> cython.bint:
        rank: cython.int = self.target.rank - axis
        if rank == 0 and type(value) is not _ARRAY:
            return self.put_numpy_scalar(value, place)
        if not self.source.open_as(value, self.dtype, rank):
            return False
        whole: cython.bint = True
        inner: cython.int
        for inner in range(rank):
            if not self.fits(self.source.shape[inner], axis + inner):
                return False
            if inner and self.source.shape[inner] != self.target.shape[axis + inner]:
                whole = False
        if whole:
            _copy(place, self.source.data, self.source.buffer.len, self.dtype is _OBJECT)
        elif self.source.buffer.len:
            self.put_rows(self.source.data, 0, place, axis)
        return True

    @cython.cfunc
    def put_numpy_scalar(self, value: Any, place: cython.p_char) -> cython.bint:
        if type(value) is not self.scalar_type:
            if not isinstance(value, _SCALAR) or self.dtype.kind not in "biufc":
                return False
            if value.dtype != self.dtype:
                return False
            self.scalar_type = type(value)
        if not self.source.open(value, 0) or self.source.buffer.len != self.target.buffer.itemsize:
            return False
        memcpy(place, self.source.data, self.source.buffer.len)
        return True

    @cython.cfunc
    @cython.exceptval(check=False)
    def put_rows(
        self, data: cython.p_char, inner: cython.int, place: cython.p_char, axis: cython.int
    ) -> cython.p_char:
        """Copies the open source row by row, and returns how far it has read."""
        size: cython.Py_ssize_t = self.source.shape[inner]
        index: cython.Py_ssize_t
        if inner + 1 == self.source.rank:
            _copy(place, data, size * self.steps[axis], self.dtype is _OBJECT)
            return _at(data, size * self.steps[axis])
        for index in range(size):
            data = self.put_rows(data, inner + 1, _at(place, index * self.steps[axis]), axis + 1)
        return data

    @cython.cfunc
    def put_range(
        self,
        offsets: list[Any],
        start: cython.Py_ssize_t,
        stop: cython.Py_ssize_t,
        place: cython.p_char,
        axis: cython.int,
    ) -> cython.bint:
        """Copies the entries `[start, stop)` of one axis, whose values are the open source."""
        step: cython.Py_ssize_t = self.steps[axis]
        index: cython.Py_ssize_t
        if start < 0 or not self.fits(stop - start, axis):
            return False
        if axis + 1 == self.target.rank:
            if stop > self.source.shape[0]:
                return False
            data = _at(self.source.data, start * step)
            _copy(place, data, (stop - start) * step, self.dtype is _OBJECT)
            return True
        view: _View = offsets[axis]
        if stop >= view.shape[0]:
            return False
        bounds = cython.cast(cython.p_longlong, view.data)
        for index in range(start, stop):
            if not self.put_range(offsets, bounds[index], bounds[index + 1], place, axis + 1):
                return False
            place = _at(place, step)
        return True


@cython.ccall
def dtype_of(sample: Any) -> Any:
    """The dtype in which a scalar or array is copied as it is, or None."""
    dtype = _PYTHON_DTYPES.get(type(sample))
    if dtype is None and (type(sample) is _ARRAY or isinstance(sample, _SCALAR)):
        dtype = sample.dtype
        if dtype is not _INT64 and not (dtype.kind in "biufcmMO" and dtype.isnative):
            return None
    # An unpickled dtype is equal to NumPy's own, but another object.
    return _OBJECT if dtype is not None and dtype.kind == "O" else dtype


def survey(leaves: list[Any]) -> tuple[Any, list[int]] | None:
    """A scalar or array among the leaves, if they hold any, and the shape that has room for all."""
    found: _Survey = _Survey.__new__(_Survey)
    return (found.sample, found.shape()) if found.visit(leaves, 0) else None


def stack(leaves: list[Any]) -> Any:
    """Stacks leaves that all have the shape and dtype of the first."""
    found: _Survey = _Survey.__new__(_Survey)
    found.first_only = True
    if not found.visit(leaves, 0) or not found.settled:
        return None
    dtype = dtype_of(found.sample)
    if dtype is None:
        return None
    batch = _empty(found.shape(), dtype)
    return batch if fill(batch, leaves, True) else None


@cython.ccall
def fill(batch: Any, leaves: list[Any], exact: cython.bint) -> cython.bint:
    """Copies each leaf to the start of its row in `batch`."""
    filler: _Filler = _Filler.__new__(_Filler)
    filler.start(batch, exact)
    return filler.put(leaves, filler.target.data, 0)


def fill_ragged(batch: Any, values: Any, offsets: list[Any], start: cython.Py_ssize_t) -> None:
    """Copies the rows from `start` on. `offsets` cut each axis after the first, as in Arrow."""
    filler: _Filler = _Filler.__new__(_Filler)
    filler.start(batch, False)
    views: list[Any] = []
    for bounds in offsets:
        view: _View = _View.__new__(_View)
        if view.open_as(bounds, _INT64, 1):
            views.append(view)
    if not (
        len(views) == len(offsets) == filler.target.rank - 1
        and filler.source.open_as(values, filler.dtype, 1)
        and filler.put_range(views, start, start + len(batch), filler.target.data, 0)
    ):
        raise ValueError("the offsets do not agree with the values or with the batch")


def stack_sparse(leaves: list[Any]) -> tuple[Any, Any, Any] | None:
    """Indices, values and dense shape of a batch. Declines an index outside its dense shape."""
    total: cython.Py_ssize_t = 0
    try:
        sample, rank = leaves[0].values, cython.cast(cython.int, len(leaves[0].dense_shape))
        for leaf in leaves:
            if not total and len(leaf.values):
                sample = leaf.values
            total += len(leaf.values)
    except (AttributeError, TypeError):
        return None
    dtype = dtype_of(sample)
    if dtype is None:
        return None
    parts = _empty((total, rank + 1), _INT64), _empty(total, dtype), _empty(rank + 1, _INT64)
    indices: _View = _View.__new__(_View)
    values: _View = _View.__new__(_View)
    shape: _View = _View.__new__(_View)
    indices.open(parts[0], PyBUF_WRITABLE)
    values.open(parts[1], PyBUF_WRITABLE)
    shape.open(parts[2], PyBUF_WRITABLE)
    source: _View = _View.__new__(_View)
    limits: _View = _View.__new__(_View)
    largest = cython.cast(cython.p_longlong, shape.data)
    axis: cython.int
    for axis in range(rank + 1):
        largest[axis] = 0
    done: cython.Py_ssize_t = 0
    for leaf in leaves:
        if not limits.open_as(getattr(leaf, "dense_shape", None), _INT64, 1):
            return None
        if limits.shape[0] != rank or not source.open_as(leaf.values, dtype, 1):
            return None
        count: cython.Py_ssize_t = source.shape[0]
        if count > total - done:
            return None
        place = _at(values.data, done * values.buffer.itemsize)
        _copy(place, source.data, source.buffer.len, dtype is _OBJECT)
        if not source.open_as(getattr(leaf, "indices", None), _INT64, 2):
            return None
        if source.shape[0] != count or source.shape[1] != rank:
            return None
        place = _at(indices.data, done * (rank + 1) * 8)
        if not _put_indices(place, source, cython.cast(cython.p_longlong, limits.data), largest):
            return None
        done += count
    return parts if done == total else None


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _put_indices(
    place: cython.p_char, source: _View, limits: cython.p_longlong, largest: cython.p_longlong
) -> cython.bint:
    """Writes one leaf's indices behind its row number, and grows the dense shape to hold it."""
    target = cython.cast(cython.p_longlong, place)
    cells = cython.cast(cython.p_longlong, source.data)
    count: cython.Py_ssize_t = source.shape[0]
    rank: cython.Py_ssize_t = source.shape[1]
    row: cython.longlong = largest[0]
    signs: cython.longlong = 0
    index: cython.Py_ssize_t
    axis: cython.Py_ssize_t
    for index in range(count):
        target[index * (rank + 1)] = row
    for axis in range(rank):
        limit: cython.longlong = limits[axis]
        signs |= limit
        largest[axis + 1] = max(largest[axis + 1], limit)
        for index in range(count):
            cell: cython.longlong = cells[index * rank + axis]
            if cython.cast(cython.ulonglong, cell) >= cython.cast(cython.ulonglong, limit):
                return False
            target[index * (rank + 1) + axis + 1] = cell
    largest[0] += 1
    return signs >= 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _at(data: cython.p_char, offset: cython.Py_ssize_t) -> cython.p_char:
    return cython.cast(cython.p_char, cython.address(data[offset]))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _copy(
    target: cython.p_char, source: cython.p_char, size: cython.Py_ssize_t, objects: cython.bint
) -> cython.int:
    if not objects:
        memcpy(target, source, size)
        return 0
    old = cython.cast(cython.pointer[cython.pointer[PyObject]], target)
    new = cython.cast(cython.pointer[cython.pointer[PyObject]], source)
    index: cython.size_t
    for index in range(cython.cast(cython.size_t, size) // cython.sizeof(cython.p_void)):
        Py_XINCREF(new[index])
        Py_XDECREF(old[index])
        old[index] = new[index]
    return 0
