"""Finds the values in a row, and takes nested rows apart into features and back."""

import dataclasses
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any

from beam_tfrecord.example.errors import ExampleError, describe, mismatch, wrong_count
from beam_tfrecord.example.fields import Field, Leaf
from beam_tfrecord.example.schema import Schema
from beam_tfrecord.example.values import NULL_IN_LIST, items_of, nest


def as_mapping(row: Any) -> dict[str, Any]:
    if isinstance(row, dict):
        return row
    if hasattr(row, "_asdict"):  # A NamedTuple or a beam.Row.
        return dict(row._asdict())
    if hasattr(row, "keys"):
        return {key: row[key] for key in row.keys()}  # noqa: SIM118 (BigQuery's Row iterates values)
    if dataclasses.is_dataclass(row):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    raise ExampleError(f"expected a dict, beam.Row or NamedTuple, found {describe(row)}")


def positions_in(tuple_type: Any, keys: Sequence[str]) -> list[int] | None:
    """Where a NamedTuple has the keys, if it has them all."""
    positions = {key: index for index, key in enumerate(getattr(tuple_type, "_fields", ()))}
    return [positions[key] for key in keys] if positions.keys() >= set(keys) else None


def look_up(row: dict[str, Any], key: str, feature: str | None = None) -> Any:
    """The value of `key`. Failing that, `parent.child` is sought in nested dicts and lists."""
    try:
        return _descend(row, key)
    except KeyError:
        found = reprlib.repr(list(row))
        raise mismatch(feature or key, f"the key {key!r} in the row", f"the keys {found}") from None


def _descend(value: Any, key: str) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        return [_descend(item, key) for item in value]
    if not (isinstance(value, Mapping) or hasattr(value, "_asdict")):
        raise KeyError(key)
    row = as_mapping(value)
    parent, dot, child = key.partition(".")
    if key in row:
        return row[key]
    if not dot or parent not in row:
        raise KeyError(key)
    return _descend(row[parent], child)


class RowLayout:
    """How rows relate to columns. `flatten` and `build` are None where the two match."""

    def __init__(self, schema: Schema) -> None:
        self.keys = schema.names
        self.flatten: Callable[[Any], dict[str, Any]] | None = None
        self.build: Callable[[list[Any]], Any] | None = None
        self._make = _maker(schema.row_type, self.keys)
        self._tops = schema.nested_fields
        if any(leaves for _, leaves in self._tops):
            self.keys = list(schema.columns)
            self.flatten, self.build = self._flatten, self._build
        elif schema.row_type is not None:
            self.build = self._make

    def _flatten(self, row: Any) -> dict[str, Any]:
        row = as_mapping(row)
        flat = {}
        for top, leaves in self._tops:
            name = top.feature or top.key
            value = row[top.key] if top.key in row else look_up(row, top.key, name)
            if not leaves:
                flat[name] = value
            for leaf in leaves:
                flat.update(_project(leaf, value))
        return flat

    def _build(self, values: list[Any]) -> Any:
        flat = dict(zip(self.keys, values, strict=True))
        return self._make(
            [
                _join(top, [(leaf.name, _deepen(leaf, flat)) for leaf in leaves], top.key)
                if leaves
                else flat[top.feature or top.key]
                for top, leaves in self._tops
            ]
        )


def _maker(row_type: Any, keys: Sequence[str]) -> Callable[[list[Any]], Any]:
    if hasattr(row_type, "_make"):
        return partial(tuple.__new__, row_type)
    return lambda values: (row_type or dict)(**dict(zip(keys, values, strict=True)))


def _project(leaf: Leaf, value: Any) -> Iterator[tuple[str, Any]]:
    """One leaf's flat values in a top-level value, and its row lengths."""
    items = [value]
    lengths: list[list[int]] = []
    for field, child in pairwise(leaf.path):
        if not lengths and items[0] is None:
            break
        if field.form == "struct":
            items = [_member(leaf, item, child.key) for item in items]
            continue
        rows = [_items(leaf, field, item) for item in items]
        lengths.append([len(row) for row in rows])
        items = [item for row in rows for item in row]
    if not lengths:
        yield from ((name, items[0]) for name in (leaf.name, *leaf.length_names))
        return
    yield leaf.name, items
    yield from zip(leaf.length_names, lengths[1:], strict=False)


def _member(leaf: Leaf, struct: Any, key: str) -> Any:
    if struct is None:
        raise mismatch(leaf.name, "a struct", NULL_IN_LIST)
    try:
        members = as_mapping(struct)
    except ExampleError:
        raise mismatch(leaf.name, "a struct", describe(struct)) from None
    return members[key] if key in members else look_up(members, key, leaf.name)


def _items(leaf: Leaf, field: Field, value: Any) -> Sequence[Any]:
    is_map = field.form == "map"
    items = list(value.items()) if is_map and isinstance(value, Mapping) else items_of(value)
    if items is None:
        raise mismatch(
            leaf.name, f"a {field.form}", NULL_IN_LIST if value is None else describe(value)
        )
    if field.size is not None and len(items) != field.size:
        raise wrong_count(leaf.name, field.size, len(items))
    if is_map:
        return [
            {"key": item[0], "value": item[1]}
            if isinstance(item, tuple | list) and len(item) == 2
            else item
            for item in items
        ]
    return items


def _deepen(leaf: Leaf, flat: dict[str, Any]) -> Any:
    """A leaf's values, in a list for each of its levels."""
    values = flat[leaf.name]
    if leaf.depth < 2:
        return values
    levels = [flat[name] for name in leaf.length_names]
    if levels[0] is None:
        return None
    shape = [size or 0 for size in leaf.dims[leaf.depth :]]
    values = nest(
        [] if values is None else values, sum(() if levels[-1] is None else levels[-1]), shape
    )
    for lengths in reversed(levels):
        ends = accumulate(() if lengths is None else lengths, initial=0)
        values = [values[start:end] for start, end in pairwise(ends)]
    return values


def _join(field: Field, parts: list[tuple[str, Any]], name: str) -> Any:
    """A field's value, from the name and the nested values of each of its leaves."""
    if field.form == "value":
        return parts[0][1]
    if all(value is None for _, value in parts) and (field.nullable or field.form != "struct"):
        return None
    if field.form == "struct":
        rest = iter(parts)
        members = [
            _join(child, list(islice(rest, child.leaf_count)), name) for child in field.children
        ]
        return _maker(field.row_type, [child.key for child in field.children])(members)
    counts = [None if value is None else len(value) for _, value in parts]
    expected = counts[0] if field.size is None else field.size
    for (leaf, _), count in zip(parts, counts, strict=True):
        if count != expected:
            raise wrong_count(leaf, f"{expected}, like the rest of {name!r}", count)
    (child,) = field.children
    if child.form == "value":
        return parts[0][1]
    items = [
        _join(child, [(leaf, value[index]) for leaf, value in parts], name)
        for index in range(counts[0] or 0)
    ]
    if field.form == "list":
        return items
    entries = {item["key"]: item["value"] for item in items}
    if len(entries) < len(items):
        raise mismatch(parts[0][0], "distinct keys", describe([item["key"] for item in items]))
    return entries
