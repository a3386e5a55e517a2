"""Copies values into the dense arrays of a batch.

A leaf here is a scalar, a contiguous array or nested lists of those, all of one dtype. Any other
input is declined, with None or False, and the caller converts it or says what is wrong with it.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.beam_tfrecord.batching._arrays import (
    ARRAY,
    OBJECT,
    WRITABLE,
    Borrowed,
    FieldsPointer,
    at,
    copy,
    dtype_of,
    fields,
    prefetch_beyond,
    readable,
    size_of,
)
from cython.cimports.cpython.buffer import PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.cpython.list import PyList_GET_ITEM

from beam_tfrecord.batching._arrays import NUMBER

MAX_RANK = 32

_MAX_RANK = cython.declare(cython.int, MAX_RANK)
_INT64 = cython.declare(object, np.dtype(np.int64))
_FLOAT64 = cython.declare(object, np.dtype(np.float64))
_BOOL = cython.declare(object, np.dtype(np.bool_))
_empty = np.empty


@cython.final
@cython.no_gc
@cython.freelist(2)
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
    def note(self, axis: cython.int, size: cython.Py_ssize_t) -> cython.bint:
        if axis >= _MAX_RANK:
            return False
        self.rank = max(self.rank, axis + 1)
        self.sizes[axis] = max(self.sizes[axis], size)
        return True

    @cython.cfunc
    def visit(self, value: Any, axis: cython.int) -> cython.bint:
        inner: cython.int
        if type(value) is list:
            items: list[Any] = value
            if not self.note(axis, len(items)):
                return False
            if self.settled and self.rank == axis + 1:
                return True  # Scalars need no visit each, since filling checks every one of them.
            for item in items:
                if not self.visit(item, axis + 1):
                    return False
                if self.first_only or self.rank == axis + 1:
                    break
        elif type(value) is ARRAY:
            array = fields(value)
            for inner in range(array.rank):
                if not self.note(axis + inner, array.shape[inner]):
                    return False
            if not self.settled and (self.sample is None or size_of(array) > 0):
                self.sample, self.settled = value, size_of(array) > 0
        elif value is None:
            return False
        elif not self.settled:
            self.sample, self.settled = value, True
        return True

    @cython.cfunc
    def shape(self) -> list[Any]:
        return [self.sizes[axis] for axis in range(self.rank)]


@cython.final
@cython.no_gc
@cython.freelist(2)
@cython.cclass
class _Filler:
    """Writes into a batch. Unless `exact`, a value may be shorter than its place."""

    target: FieldsPointer
    steps = cython.declare(cython.Py_ssize_t[32])  # type: ignore
    itemsize: cython.Py_ssize_t
    dtype: Any
    scalar_type: Any
    objects: cython.bint
    exact: cython.bint

    @cython.cfunc
    def start(self, batch: Any, exact: cython.bint) -> cython.bint:
        if type(batch) is not ARRAY:
            raise TypeError(f"a batch must be an array, got {type(batch).__name__}")
        self.dtype, self.exact = cython.cast(object, fields(batch).dtype), exact
        self.target = readable(batch, self.dtype, fields(batch).rank)
        if not self.target or not self.target.flags & WRITABLE or self.target.rank > _MAX_RANK:
            raise ValueError(f"a batch must be contiguous, writable and of rank {MAX_RANK} at most")
        known = self.dtype if self.dtype is _INT64 or self.dtype is OBJECT else dtype_of(batch)
        if known is None:
            raise TypeError(f"a batch cannot have the dtype {self.dtype}")
        self.objects = known is OBJECT
        self.itemsize = 8 if known is _INT64 or known is _FLOAT64 else batch.itemsize
        step: cython.Py_ssize_t = self.itemsize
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
            if not self.put(items[index], at(place, index * self.steps[axis]), axis + 1):
                return False
        return True

    @cython.cfunc
    def put_scalars(self, items: list[Any], place: cython.p_char) -> cython.bint:
        done: cython.Py_ssize_t = 0
        if self.dtype is _INT64:
            done = _put_ints(items, cython.cast(cython.p_longlong, place))
        elif self.dtype is _FLOAT64:
            done = _put_floats(items, cython.cast(cython.p_double, place))
        index: cython.Py_ssize_t
        for index in range(done, len(items)):
            if not self.put_scalar(items[index], at(place, index * self.itemsize)):
                return False
        return True

    @cython.cfunc
    @cython.inline
    def put_scalar(self, item: Any, place: cython.p_char) -> cython.bint:
        if self.objects and (type(item) is bytes or type(item) is str):
            address: cython.p_void = cython.cast(cython.p_void, item)
            copy(place, cython.cast(cython.p_char, cython.address(address)), self.itemsize, True)
        elif type(item) is bool and self.dtype is _BOOL:
            place[0] = item is True
        elif self.dtype is _FLOAT64 and _is_double(item):
            cython.cast(cython.p_double, place)[0] = item
        elif type(item) is ARRAY:
            return self.put_array(item, place, self.target.rank)
        else:
            return self.put_numpy_scalar(item, place)
        return True

    @cython.cfunc
    def put_numpy_scalar(self, value: Any, place: cython.p_char) -> cython.bint:
        if type(value) is not self.scalar_type:
            if not isinstance(value, NUMBER) or self.dtype.kind not in "biufc":
                return False
            if value.dtype != self.dtype:
                return False
            self.scalar_type = type(value)
        view = cython.declare(Py_buffer)  # type: ignore[name-defined]  # noqa: F821
        PyObject_GetBuffer(value, cython.address(view), PyBUF_SIMPLE)
        whole: cython.bint = view.len == self.itemsize
        if whole:
            copy(place, cython.cast(cython.p_char, view.buf), view.len, False)
        PyBuffer_Release(cython.address(view))
        return whole

    @cython.cfunc
    def put_array(self, value: Any, place: cython.p_char, axis: cython.int) -> cython.bint:
        source = readable(value, self.dtype, self.target.rank - axis)
        if not source:
            return False
        whole: cython.bint = True
        inner: cython.int
        for inner in range(source.rank):
            if not self.fits(source.shape[inner], axis + inner):
                return False
            if inner and source.shape[inner] != self.target.shape[axis + inner]:
                whole = False
        if whole:
            copy(place, source.data, size_of(source) * self.itemsize, self.objects)
        elif size_of(source):
            self.put_rows(source.data, source, 0, place, axis)
        return True

    @cython.cfunc
    @cython.exceptval(check=False)
    def put_rows(
        self,
        data: cython.p_char,
        source: FieldsPointer,
        inner: cython.int,
        place: cython.p_char,
        axis: cython.int,
    ) -> cython.p_char:
        """Copies an array row by row, and returns how far it has read."""
        size: cython.Py_ssize_t = source.shape[inner]
        step: cython.Py_ssize_t = self.steps[axis]
        index: cython.Py_ssize_t
        if axis + 1 == self.target.rank:
            copy(place, data, size * step, self.objects)
            data = at(data, size * step)
        else:
            for index in range(size):
                row = at(place, index * step)
                data = self.put_rows(data, source, inner + 1, row, axis + 1)
        return data

    @cython.cfunc
    def put_range(
        self,
        parts: list[Any],
        start: cython.Py_ssize_t,
        stop: cython.Py_ssize_t,
        place: cython.p_char,
        axis: cython.int,
    ) -> cython.bint:
        """Copies the entries `[start, stop)` of an axis. `parts` holds offsets, then values."""
        step: cython.Py_ssize_t = self.steps[axis]
        last: cython.bint = axis + 1 == self.target.rank
        source = readable(parts[axis], self.dtype if last else _INT64, 1)
        if not source or not 0 <= start <= stop or not self.fits(stop - start, axis):
            return False
        if stop > source.shape[0] - (not last):
            return False
        if last:
            copy(place, at(source.data, start * step), (stop - start) * step, self.objects)
            return True
        bounds = cython.cast(cython.p_longlong, source.data)
        index: cython.Py_ssize_t
        for index in range(start, stop):
            if not self.put_range(parts, bounds[index], bounds[index + 1], place, axis + 1):
                return False
            place = at(place, step)
        return True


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
    batch = _empty(len(leaves) if found.rank == 1 else found.shape(), dtype)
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
    if len(offsets) != filler.target.rank - 1 or not filler.put_range(
        [*offsets, values], start, start + len(batch), filler.target.data, 0
    ):
        raise ValueError("the offsets do not agree with the values or with the batch")


@cython.cfunc
@cython.inline
def _is_double(item: Any) -> cython.bint:
    return type(item) is float or (type(item) is int and -(2**53) <= item <= 2**53)


# These two borrow their references, since counting them would write to every number's memory.


@cython.cfunc
def _put_ints(items: list[Any], target: cython.p_longlong) -> cython.Py_ssize_t:
    """Returns how many it has copied."""
    index: cython.Py_ssize_t
    try:
        for index in range(len(items)):
            item: Borrowed = PyList_GET_ITEM(items, index)
            prefetch_beyond(item)
            if cython.cast(object, item.ob_type) is not int:
                return index
            target[index] = cython.cast(cython.longlong, cython.cast(object, item))
    except OverflowError:
        return 0
    return len(items)


@cython.cfunc
@cython.exceptval(check=False)
def _put_floats(items: list[Any], target: cython.p_double) -> cython.Py_ssize_t:
    """Returns how many it has copied."""
    index: cython.Py_ssize_t
    for index in range(len(items)):
        item: Borrowed = PyList_GET_ITEM(items, index)
        prefetch_beyond(item)
        if cython.cast(object, item.ob_type) is not float:
            return index
        target[index] = PyFloat_AS_DOUBLE(cython.cast(object, item))
    return len(items)
