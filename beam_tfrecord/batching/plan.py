"""Matches the options to the first element, once, and then makes batches of its structure."""

from collections.abc import Iterable
from operator import call
from typing import Any

from beam_tfrecord.batching._dense import stack
from beam_tfrecord.batching._transpose import join_dicts
from beam_tfrecord.batching.columns import Column, SparseColumn
from beam_tfrecord.batching.components import Component, Padded, Sparse, Stacked
from beam_tfrecord.batching.options import Options, parse_shape
from beam_tfrecord.batching.sparse import is_sparse
from beam_tfrecord.batching.structure import Structure, component_name


class Plan:
    """`first` is an element, or the columns of a table."""

    def __init__(self, first: Any, options: Options) -> None:
        self._structure = structure = Structure(first)
        padding = options.padding
        self._with_lengths = padding is not None and padding.with_lengths
        self._components: list[Component] = []
        for path, (leaf,), default, shape, value in zip(
            structure.paths(),
            structure.split([first]),
            structure.spread(options.defaults, "defaults"),
            structure.spread(padding and padding.shapes, "padded_shapes"),
            structure.spread(padding and padding.values, "padding_values", broadcast=True),
            strict=True,
        ):
            name = component_name(path)
            sparse = is_sparse(default if leaf is None else leaf)
            if sparse and padding:
                raise TypeError(f"padded_batch cannot pad {name}, which is sparse; use batch")
            if sparse or isinstance(leaf, SparseColumn):
                self._components.append(Sparse(name, default))
            elif padding:
                if value is None and isinstance(leaf, Column):
                    value = leaf.padding
                self._components.append(Padded(name, default, parse_shape(shape), value, padding))
            else:
                self._components.append(Stacked(name, default))
        self._joiners = [component.from_leaves for component in self._components]
        # For flat dicts, a Python frame for each field would cost as much as its values do.
        self._keys = None if self._with_lengths else structure.plain_keys
        self._quick = stack if all(type(one) is Stacked for one in self._components) else None

    def from_elements(self, elements: list[Any]) -> Any:
        if self._keys and (batch := join_dicts(elements, self._keys, self._quick, self._joiners)):
            return batch
        if self._structure.is_leaf and not self._with_lengths:
            return self._components[0].from_leaves(elements)
        return self._build(map(call, self._joiners, self._structure.split(elements)))

    def order(self, columns: dict[str, Any]) -> list[Any]:
        """A table's columns in the form that `from_columns` takes."""
        return [column for (column,) in self._structure.split([columns])]

    def from_columns(self, columns: list[Any], start: int, stop: int) -> Any:
        pairs = zip(self._components, columns, strict=True)
        return self._build([each.from_column(column, start, stop) for each, column in pairs])

    def _build(self, leaves: Iterable[Any]) -> Any:
        batch = self._structure.build(iter(leaves))
        if not self._with_lengths:
            return batch
        return batch, self._structure.build(component.lengths for component in self._components)
