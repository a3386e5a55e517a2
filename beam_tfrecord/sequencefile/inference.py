"""Makes Arrow arrays of values whose type the file's header does not give.

pyarrow's own inference would turn an int beside a float into a float, text beside bytes into
bytes and a map into a struct. Here values of several types become a union, and none changes.
"""

import dataclasses
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from beam_tfrecord.core.scalars import SCALAR_TYPES


def infer_array(values: list[Any], structs: bool = False) -> pa.Array:
    """With `structs`, dicts that all have the same names become structs, not maps."""
    kinds = set(map(type, values))
    has_nulls = type(None) in kinds
    kinds.discard(type(None))
    if not kinds:
        return pa.nulls(len(values))
    if len(kinds) > 1:
        return _union(values, structs)
    (kind,) = kinds
    if not issubclass(kind, list | tuple | dict) and not dataclasses.is_dataclass(kind):
        return pa.array(values, SCALAR_TYPES.get(kind))
    if has_nulls:
        places = accumulate(value is not None for value in values)
        indices = [None if v is None else n - 1 for v, n in zip(values, places, strict=True)]
        present = infer_array([value for value in values if value is not None], structs)
        return present.take(pa.array(indices, pa.int64()))
    if issubclass(kind, dict):
        return _dicts(values, structs)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif not (names := list(getattr(kind, "_fields", []))):
        elements = infer_array(list(chain.from_iterable(values)), structs)
        return pa.LargeListArray.from_arrays(_offsets(values), elements)
    return _dicts([{name: getattr(value, name) for name in names} for value in values], True)


def _dicts(values: list[dict[Any, Any]], structs: bool) -> pa.Array:
    names = values[0].keys()
    if (
        structs
        and set(map(type, names)) == {str}
        and all(value.keys() == names for value in values)
    ):
        fields = [infer_array([value[name] for value in values], structs) for name in names]
        return pa.StructArray.from_arrays(fields, list(names))
    keys = list(chain.from_iterable(values))
    entries = [
        infer_array(keys, structs) if keys else pa.array([], pa.large_string()),
        infer_array(list(chain.from_iterable(map(dict.values, values))), structs),
    ]
    if entries[0].null_count or (pa.types.is_union(entries[0].type) and None in keys):
        pairs = pa.StructArray.from_arrays(entries, ["key", "value"])  # A map has no null keys.
        return pa.LargeListArray.from_arrays(_offsets(values), pairs)
    return pa.MapArray.from_arrays(_offsets(values).cast(pa.int32()), *entries)


def _union(values: list[Any], structs: bool) -> pa.Array:
    kinds = sorted(set(map(type, values)), key=str)
    codes = {kind: code for code, kind in enumerate(kinds)}
    groups: list[list[Any]] = [[] for _ in kinds]
    offsets = []
    for value in values:
        group = groups[codes[type(value)]]
        offsets.append(len(group))
        group.append(value)
    return pa.UnionArray.from_dense(
        pa.array([codes[type(value)] for value in values], pa.int8()),
        pa.array(offsets, pa.int32()),
        [infer_array(group, structs) for group in groups],
        [kind.__name__ for kind in kinds],
    )


def _offsets(values: list[Any]) -> pa.Array:
    return pa.array(list(accumulate(map(len, values), initial=0)), pa.int64())
