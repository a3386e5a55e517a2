"""The arguments of batching, checked as far as they can be before any element is seen."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_tfrecord.batching.structure import fields_of
from beam_tfrecord.batching.values import plain
from beam_tfrecord.example.schema import as_schema

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Padding:
    """`shapes` and `values` follow the elements' structure. `width` fixes each open size."""

    shapes: Any = None
    values: Any = None
    with_lengths: bool = False
    width: int | None = None

    def __post_init__(self) -> None:
        # A tuple of sizes may prove to be one shape, and then holds what its parts hold.
        for shape in _leaves(self.shapes):
            parse_shape(shape)
        for value in _leaves(self.values):
            if value is not None and (isinstance(value, list) or np.ndim(plain(value))):
                raise ValueError(f"a padding value must be a scalar, got {value!r}")


@dataclass(frozen=True)
class Options:
    """With no `padding`, the values of a component must agree in shape.

    `schema` says which columns of a table make up a sparse or ragged feature.
    """

    batch_size: int
    drop_remainder: bool = False
    padding: Padding | None = None
    defaults: Any = None
    schema: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "batch_size", at_least(1, self.batch_size, "batch_size"))
        if self.schema is not None:
            object.__setattr__(self, "schema", as_schema(self.schema))
        if self.defaults is not None and not isinstance(self.defaults, Mapping):
            raise TypeError(f"defaults must be a dict by component, got {self.defaults!r}")
        for value in _leaves(self.defaults):
            if value is not None:
                plain(value)


def at_least(least: int, value: Any, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def parse_shape(shape: Any) -> Shape | None:
    """Sizes, with None for the longest in the batch. None if the rank is open too."""
    if hasattr(shape, "as_list"):  # A TensorShape.
        shape = None if shape.rank is None else shape.as_list()
    if shape is None:
        return None
    if hasattr(shape, "__array__"):
        shape = np.asarray(shape).tolist()
    sizes = shape if isinstance(shape, list | tuple) else [shape]
    for size in sizes:
        if isinstance(size, list | tuple) or np.ndim(size):
            raise ValueError(f"a padded shape must be one-dimensional, got {shape!r}")
        if size is not None:
            at_least(-1, size, f"each size of the padded shape {shape!r}")
    return tuple(None if size is None or size == -1 else operator.index(size) for size in sizes)


def _leaves(setting: Any) -> Iterator[Any]:
    fields = fields_of(setting)
    if fields is None:
        yield setting
    else:
        for child in fields.values():
            yield from _leaves(child)
