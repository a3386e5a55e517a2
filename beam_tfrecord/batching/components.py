"""Joins the values of one leaf of the structure into one leaf of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from beam_tfrecord.batching._arrays import dtype_of
from beam_tfrecord.batching._dense import fill, stack, survey
from beam_tfrecord.batching._sparse import stack_sparse
from beam_tfrecord.batching.columns import Column, SparseColumn
from beam_tfrecord.batching.options import Padding, Shape
from beam_tfrecord.batching.sparse import SparseValue, as_sparse, assemble, check_bounds, is_sparse
from beam_tfrecord.batching.values import (
    Array,
    convert,
    dtype_for,
    fit_like,
    plain,
    reworded,
    text_class,
)

_PARTS = attrgetter("indices", "values", "dense_shape")


class Component(ABC):
    """Tries the compiled path first, and converts the values or blames one when it declines."""

    # The true lengths in the latest batch, where it is padded and they are wanted.
    lengths: Any = None

    def __init__(self, name: str, default: Any) -> None:
        self._name = name
        self._default = default

    @abstractmethod
    def from_leaves(self, leaves: list[Any]) -> Any: ...

    @abstractmethod
    def from_column(self, column: Any, start: int, stop: int) -> Any: ...

    def _each(self, change: Callable[[Any], Any], leaves: list[Any]) -> list[Any]:
        changed = []
        for leaf in leaves:
            try:
                changed.append(change(leaf))
            except (TypeError, ValueError) as error:
                place = f"{self._name} of element {len(changed)}"
                raise reworded(error, f"cannot batch {place}: {error}") from None
        return changed

    def _conform(self, leaves: list[Any]) -> list[Any]:
        """Leaves of one dtype, in the form that the kernel takes."""
        given = self._each(self._plain, leaves)
        dtype = dtype_for(given)
        return given if dtype is None else self._each(lambda leaf: convert(leaf, dtype), given)

    def _plain(self, leaf: Any) -> Any:
        if is_sparse(leaf):
            raise TypeError("expected a dense value as in the first element, got a sparse one")
        return plain(self._default if leaf is None else leaf)

    def _refuse(self, cause: str) -> NoReturn:
        raise ValueError(f"cannot batch {self._name}: {cause}")

    def _refuse_unequal(self, shapes: list[Shape], measure: Callable[[Shape], Any]) -> None:
        for index, shape in enumerate(shapes):
            if measure(shape) != measure(shapes[0]):
                self._refuse(
                    f"element 0 has shape {shapes[0]} but element {index} has shape {shape}"
                )


class Stacked(Component):
    def from_leaves(self, leaves: list[Any]) -> Any:
        batch = stack(leaves)
        if batch is not None:
            return batch
        leaves = self._conform(leaves)
        shapes = [_shape_of(leaf) for leaf in leaves]
        self._refuse_unequal(shapes, tuple)
        sample, shape = _survey(leaves)
        batch = np.empty(shape, np.float64 if sample is None else sample.dtype)
        if not fill(batch, leaves, True):
            self._refuse_ragged([fill(batch[:1], [leaf], True) for leaf in leaves])
        return batch

    def from_column(self, column: Column, start: int, stop: int) -> Any:
        if column.dense is not None:
            return column.dense[start:stop].copy()
        if not column.is_rectangular(start, stop):
            self._refuse_unequal(_row_shapes(column, start, stop), tuple)
            self._refuse_ragged([column.is_rectangular(row, row + 1) for row in range(start, stop)])
        batch = np.empty(column.shape(start, stop), column.values.dtype)
        column.fill(batch, start)
        return batch

    def _refuse_ragged(self, sound: list[bool]) -> NoReturn:
        self._refuse(f"the lists inside element {sound.index(False)} differ in length or depth")


class Padded(Component):
    def __init__(
        self, name: str, default: Any, shape: Shape | None, value: Any, padding: Padding
    ) -> None:
        super().__init__(name, default)
        self._shape, self._value = shape, value
        self._width, self._with_lengths = padding.width, padding.with_lengths
        self._blanks: dict[tuple[Any, type | None], Array | None] = {}
        # Empty lists have no dtype and no inner axes, so they borrow those of the batch before.
        self._sample = np.asarray(0.0) if value is None else _as_sample(value)
        self._rank = 0 if shape is None else len(shape) + 1

    def from_leaves(self, leaves: list[Any]) -> Any:
        batch = self._pad(leaves, final=False)
        if batch is None:
            leaves = self._conform(leaves)
            batch = self._pad(leaves, final=True)
        if batch is None:
            self._blame(leaves)
        if self._with_lengths:
            self._measure(batch, lambda out: fill(out, _lengths(leaves, out.ndim), False))
        return batch

    def from_column(self, column: Column, start: int, stop: int) -> Any:
        if column.dense is not None and self._shape is None:
            batch = column.dense[start:stop].copy()
        else:
            shape = self._padded_shape(column.shape(start, stop), column.fixed)
            if shape is None:
                self._refuse_misfit(_row_shapes(column, start, stop), column.fixed)
            batch = self._blank(shape, column.values.dtype, column.text)
            column.fill(batch, start)
        if self._with_lengths:
            self._measure(batch, lambda out: column.fill_lengths(out, start))
        return batch

    def _pad(self, leaves: list[Any], *, final: bool) -> Array | None:
        found = survey(leaves)
        if found is None:
            return None
        sample, longest = found
        if sample is None:
            sample, longest = self._sample, longest + [0] * (self._rank - len(longest))
        dtype, shape = dtype_of(sample), self._padded_shape(longest)
        if dtype is None or shape is None:
            return None
        try:
            batch = self._blank(shape, dtype, text_class(sample))
        except (TypeError, ValueError):
            if final:
                raise
            return None  # The sample may be an integer among floats.
        if not fill(batch, leaves, False):
            return None
        self._sample, self._rank = sample, len(shape)
        return batch

    def _padded_shape(self, longest: list[int], fixed: Shape = ()) -> list[int] | None:
        if self._shape is None and self._width is None:
            return longest
        wanted = self._wanted(len(longest) - 1, fixed)
        if len(wanted) != len(longest) - 1:
            return None
        pairs = list(zip((None, *wanted), longest, strict=True))
        if any(size is not None and size < need for size, need in pairs):
            return None
        return [need if size is None else size for size, need in pairs]

    def _wanted(self, rank: int, fixed: Shape) -> Shape:
        shape = self._shape if self._shape is not None else fixed or (None,) * rank
        return tuple(self._width if size is None else size for size in shape)

    def _blank(self, shape: list[int], dtype: np.dtype[Any], text: type | None) -> Array:
        if len(shape) == 1:  # Scalars need no padding, so a value meant for others may not fit.
            return np.empty(shape, dtype)
        if (dtype, text) not in self._blanks:
            self._blanks[dtype, text] = self._padding_value(dtype, text)
        value = self._blanks[dtype, text]
        return np.zeros(shape, dtype) if value is None else np.full(shape, value, dtype)

    def _padding_value(self, dtype: np.dtype[Any], text: type | None) -> Array | None:
        if self._value is None:
            return None if text is None else np.array(text(), object)
        try:
            return fit_like(self._value, dtype, text)
        except (TypeError, ValueError) as error:
            raise reworded(error, f"cannot pad {self._name}: the padding value {error}") from None

    def _measure(self, batch: Array, write: Callable[[Array], Any]) -> None:
        lengths = tuple(np.zeros(batch.shape[:axis], np.int64) for axis in range(1, batch.ndim))
        for out in lengths:
            write(out)
        self.lengths = lengths[0] if len(lengths) == 1 else lengths or None

    def _blame(self, leaves: list[Any]) -> NoReturn:
        _, shape = _survey(leaves)
        shapes = [_shape_of(leaf) for leaf in leaves]
        for index, leaf in enumerate(leaves):
            sample, own = _survey([leaf])
            if sample is None:
                shapes[index] += (0,) * (len(shape) - len(own))
            elif not fill(np.empty(own, sample.dtype), [leaf], False):
                self._refuse(f"the lists inside element {index} differ in depth")
        self._refuse_unequal(shapes, len)
        self._refuse_misfit(shapes, ())

    def _refuse_misfit(self, shapes: list[Shape], fixed: Shape) -> NoReturn:
        for index, shape in enumerate(shapes):
            wanted = self._wanted(len(shape), fixed)
            if self._padded_shape([1, *(size or 0 for size in shape)], fixed) is None:
                fault = "is longer than" if len(shape) == len(wanted) else "differs in rank from"
                self._refuse(
                    f"element {index} has shape {shape}, which {fault} the padded shape {wanted}"
                )
        self._refuse("the elements differ in rank")


class Sparse(Component):
    def from_leaves(self, leaves: list[Any]) -> SparseValue:
        parts = stack_sparse(leaves, SparseValue)
        if parts is None and all(map(is_sparse, leaves)):
            parts = stack_sparse(list(map(_PARTS, leaves)), tuple)
        if parts is None:
            if self._default is not None:
                leaves = [self._default if leaf is None else leaf for leaf in leaves]
            leaves = self._each(lambda leaf: check_bounds(as_sparse(leaf)), leaves)
            values = self._conform([leaf.values for leaf in leaves])
            self._refuse_unequal([tuple(leaf.dense_shape.tolist()) for leaf in leaves], len)
            pairs = zip(leaves, values, strict=True)
            parts = stack_sparse([(leaf[0], own, leaf[2]) for leaf, own in pairs], tuple)
            assert parts is not None
        return assemble(*parts)

    def from_column(self, column: SparseColumn, start: int, stop: int) -> SparseValue:
        return column.batch(start, stop)


def _as_sample(value: Any) -> Any:
    value = plain(value)
    return np.asarray(value, object if isinstance(value, str | bytes) else None)


def _survey(leaves: list[Any]) -> tuple[Any, list[int]]:
    found = survey(leaves)
    if found is None:
        raise ValueError("cannot batch values with so many axes")
    return found


def _shape_of(leaf: Any) -> Shape:
    return tuple(_survey([leaf])[1][1:])


def _row_shapes(column: Column, start: int, stop: int) -> list[Shape]:
    return [tuple(column.shape(row, row + 1)[1:]) for row in range(start, stop)]


def _lengths(values: Any, depth: int) -> list[Any]:
    if depth == 1:
        return list(map(len, values))
    return [_lengths(value, depth - 1) for value in values]
