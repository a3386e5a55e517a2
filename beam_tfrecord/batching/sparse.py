"""Sparse values, in coordinate form."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from beam_tfrecord.batching.values import Array, as_array


class _Parts(NamedTuple):
    indices: Array
    values: Array
    dense_shape: Array


class SparseValue(_Parts):
    """`values[i]` lies at `indices[i]` in an array of `dense_shape`.

    The parts become NumPy arrays. Two sparse values are equal when their parts are.
    """

    __slots__ = ()

    def __new__(cls, indices: Any, values: Any, dense_shape: Any) -> Self:
        cells, shape = _integers(indices, "indices"), _integers(dense_shape, "dense_shape")
        values = as_array(values)
        if cells.shape == (0,):
            cells = cells.reshape(0, shape.size)
        if shape.ndim != 1 or values.ndim != 1 or cells.shape != (values.size, shape.size):
            raise ValueError(
                "indices, values and dense_shape must have the shapes (n, rank), (n,) and (rank,), "
                f"got {cells.shape}, {values.shape} and {shape.shape}"
            )
        return super().__new__(cls, cells, values, shape)

    @classmethod
    def _make(cls, iterable: Iterable[Any]) -> Self:  # type: ignore[override]
        return cls(*iterable)

    def __eq__(self, other: Any) -> bool:
        if not is_sparse(other):
            return False
        other = as_sparse(other)
        floats = self.values.dtype.kind in "fc" and other.values.dtype.kind in "fc"
        return (
            np.array_equal(self.indices, other.indices)
            and np.array_equal(self.values, other.values, equal_nan=floats)
            and np.array_equal(self.dense_shape, other.dense_shape)
        )

    def __ne__(self, other: Any) -> bool:
        return not self == other

    __hash__ = None  # type: ignore[assignment]


def is_sparse(value: Any) -> bool:
    """A row with more fields than these three is a row, since the others would be lost."""
    if isinstance(value, tuple) and len(value) != 3:
        return False
    return hasattr(value, "dense_shape") and hasattr(value, "indices") and hasattr(value, "values")


def as_sparse(value: Any) -> SparseValue:
    if not is_sparse(value):
        raise TypeError(f"expected a sparse value, got {type(value).__name__}")
    return SparseValue(value.indices, value.values, value.dense_shape)


def assemble(indices: Array, values: Array, dense_shape: Array) -> SparseValue:
    """Skips the constructor's conversions, for parts that are already right."""
    return tuple.__new__(SparseValue, (indices, values, dense_shape))


def check_bounds(value: SparseValue) -> SparseValue:
    shape = value.dense_shape.tolist()
    if min(shape, default=0) < 0:
        raise ValueError(f"the dense shape {shape} has a negative size")
    outside = ((value.indices < 0) | (value.indices >= value.dense_shape)).any(axis=1)
    if outside.any():
        index = value.indices[outside.argmax()].tolist()
        raise ValueError(f"the index {index} lies outside the dense shape {shape}")
    return value


def sparse_rows(value: SparseValue) -> Iterator[SparseValue]:
    """Cuts along the first axis, keeping the order of each row's entries."""
    order = np.argsort(check_bounds(value).indices[:, 0], kind="stable")
    indices, values = value.indices[order, 1:], value.values[order]
    bounds = np.searchsorted(value.indices[order, 0], np.arange(value.dense_shape[0] + 1)).tolist()
    for start, stop in pairwise(bounds):
        yield assemble(indices[start:stop], values[start:stop], value.dense_shape[1:].copy())


def _integers(value: Any, name: str) -> Array:
    array = as_array(value)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, got {array.dtype}")
    if array.dtype == np.uint64 and array.size and array.max() >> np.uint64(63):
        raise ValueError(f"{name} holds {array.max()}, which does not fit in int64")
    return array.astype(np.int64, copy=False)
