"""Specs as they are stored: one column for each key of the Example, and rules between columns."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

from beam_tfrecord.example.dtypes import BYTES, INT64_RANGE, DType
from beam_tfrecord.example.specs import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    Spec,
    VarLenFeature,
)

MAX_VALUES = 2**31 - 1  # Protobuf's limit on a message's bytes, and Arrow's on a fixed-size list.
_INDEX = DType("int64")


@dataclass(frozen=True)
class Column:
    """One stored feature: an element of `shape`, or any number of them if it is `variable`.

    With `steps` it is a feature list, and all of that describes each step.
    """

    name: str
    dtype: DType
    shape: tuple[int, ...] = ()
    variable: bool = False
    optional: bool = True
    default: Any = None
    raw: bool = False
    steps: bool = False
    limits: tuple[int, int] = INT64_RANGE  # On top of those of the dtype.

    @property
    def kind(self) -> int:
        return BYTES if self.raw else self.dtype.kind

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dims(self) -> tuple[int | None, ...]:
        return (None, *self.shape) if self.variable else self.shape

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest int64 that may be stored. A uint64 keeps its bits in any."""
        low, high = INT64_RANGE if self.dtype.name == "uint64" else self.dtype.bounds
        return max(low, self.limits[0]), min(high, self.limits[1])

    @property
    def is_native(self) -> bool:
        """Whether Python's ints, floats, bytes and text can be stored as they are."""
        return not self.raw and self.dtype.name not in ("uint64", "float16", "decimal")

    def as_scalar(self) -> "Column":
        """Describes each single value."""
        return Column(self.name, self.dtype, raw=self.raw)

    def to_arrow(self, values: Any = None) -> Any:
        """The column's type, with `values` in place of its own type of value, if given."""
        import pyarrow as pa

        arrow = self.dtype.to_arrow() if values is None else values
        for size in reversed((None, *self.dims) if self.steps else self.dims):
            arrow = pa.large_list(arrow) if size is None else pa.list_(arrow, size)
        return arrow


class Rule(NamedTuple):
    """`target` has `factor` values for each value of `source`, or for each unit of their sum.

    With no source, it has a multiple of `factor` values.
    """

    target: str
    source: str | None
    summed: bool = False
    factor: int = 1


def columns_of(specs: Mapping[str, Spec], feature_lists: Collection[str]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, spec in specs.items():
        if math.prod(getattr(spec, "shape", ())) > MAX_VALUES:
            raise ValueError(f"feature {name!r} has more than {MAX_VALUES} values")
        for column in _stored(name, spec, name in feature_lists):
            other = columns.get(column.name)
            columns[column.name] = column if other is None else _shared(column, other)
    return columns


def rules_of(specs: Mapping[str, Spec]) -> Iterator[Rule]:
    for name, spec in specs.items():
        if isinstance(spec, SparseFeature):
            yield from (Rule(spec.value_key, key) for key in spec.index_key)
        elif isinstance(spec, RaggedFeature):
            keys = _length_keys(spec)
            factor = math.prod(partition.length for partition in spec.partitions[len(keys) :])
            yield from (Rule(inner, outer, True) for outer, inner in pairwise(keys))
            if spec.partitions:
                yield Rule(spec.value_key or name, keys[-1] if keys else None, True, factor)


def stored_names(name: str, spec: Spec) -> list[str]:
    """The keys under which a spec's feature is stored, and appears in a row."""
    return [column.name for column in _stored(name, spec, False)]


def _stored(name: str, spec: Spec, steps: bool) -> Iterator[Column]:
    def variable(key: str, dtype: DType, **more: Any) -> Column:
        return Column(key, dtype, variable=True, steps=steps, **more)

    match spec:
        case FixedLenFeature():
            default = spec.default_value
            if spec.shape and default is not None and not isinstance(default, list):
                default = [default] * math.prod(spec.shape)
            elif not spec.shape and isinstance(default, list) and len(default) == 1:
                (default,) = default
            column = Column(name, spec.dtype, spec.shape, optional=spec.optional, default=default)
            yield replace(column, raw=spec.raw, steps=steps)
        case VarLenFeature():
            yield variable(name, spec.dtype, raw=spec.raw)
        case FixedLenSequenceFeature() if steps:
            yield Column(name, spec.dtype, spec.shape, optional=spec.allow_missing, steps=True)
        case FixedLenSequenceFeature():
            yield variable(name, spec.dtype, shape=spec.shape)
        case SparseFeature():
            for key, size in zip(spec.index_key, spec.size, strict=True):
                yield variable(key, _INDEX, limits=(0, INT64_RANGE[1] if size < 0 else size - 1))
            yield variable(spec.value_key, spec.dtype)
        case RaggedFeature():
            yield variable(spec.value_key or name, spec.dtype)
            for key in _length_keys(spec):
                yield variable(key, _INDEX, limits=(0, MAX_VALUES))


def _length_keys(spec: RaggedFeature) -> list[str]:
    return [part.key for part in spec.partitions if isinstance(part, RaggedFeature.RowLengths)]


def _shared(column: Column, other: Column) -> Column:
    """Several specs may use one feature, as ragged features that share their row lengths do."""
    if replace(column, limits=other.limits) != other:
        raise ValueError(f"feature {column.name!r} is described in two ways that clash")
    lows, highs = zip(column.limits, other.limits, strict=True)
    return replace(column, limits=(max(lows), min(highs)))
