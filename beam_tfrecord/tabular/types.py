"""Finds the columns that users name, such as `price` or `user.id`, to keep or to retype them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from beam_tfrecord.example.schema import Schema, as_schema, as_sequence_schema

TYPES = {
    "text": pa.large_string(),
    "bytes": pa.large_binary(),
    "int": pa.int64(),
    "float": pa.float32(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}

# The keys from a column down to a field inside it.
Path = tuple[str, ...]


def named_type(name: str) -> pa.DataType:
    if name not in TYPES:
        raise ValueError(f"{name!r} is not a type. Use one of {', '.join(TYPES)}")
    return TYPES[name]


def with_types(schema: Any, types: Mapping[str, str]) -> Any:
    """An Arrow schema or a `Schema`, with other types for some values. Lists stay lists."""
    if not types:
        return schema
    if isinstance(schema, Schema):
        retyped = with_types(schema.to_arrow(), types)
        return as_sequence_schema(retyped) if schema.is_sequence else as_schema(retyped)
    chosen = {find_field(name, schema)[0]: named_type(kind) for name, kind in types.items()}

    def change(path: Path, field: pa.Field) -> pa.Field:
        return field.with_type(_with_leaf(field.type, chosen[path])) if path in chosen else field

    return pa.schema(_changed(schema, change), schema.metadata)


def pruned(schema: pa.Schema, names: Sequence[str]) -> pa.Schema:
    """Only what `names` stand for, with the structs around it and the fields inside it."""
    kept = {find_field(name, schema)[0] for name in names}
    around = {above for path in kept for above in _down_to(path)}

    def change(path: Path, field: pa.Field) -> pa.Field | None:
        return field if path in around or not kept.isdisjoint(_down_to(path)) else None

    return pa.schema(_changed(schema, change), schema.metadata)


def adjusted(schema: Schema, columns: Sequence[str] | None, types: Mapping[str, str]) -> Schema:
    """`schema` with only `columns`, or all for None, and with `types` applied."""
    if columns is not None:
        names = schema.names
        schema = schema.select(same_column(name, names) or name for name in columns)
    retyped: Schema = with_types(schema, types)
    return retyped


def leaf_type(arrow: pa.DataType) -> pa.DataType:
    """What a list holds at its core. A map is a list of keys and values."""
    if pa.types.is_map(arrow):
        return pa.struct([arrow.key_field.with_name("key"), arrow.item_field.with_name("value")])
    return leaf_type(arrow.value_type) if hasattr(arrow, "value_type") else arrow


def same_column(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `name`, if need be in another letter case."""
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def same_columns(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """From each of `names` that `same_column` finds, to the one of `wanted` that it is found by."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(name.casefold(), []).append(name)
    found: dict[str, str] = {}
    for name in wanted:
        column = same_column(name, alike.get(name.casefold(), ()))
        if column is not None and found.get(column) != column:
            found[column] = name
    return found


def find_column(name: str, names: Collection[str]) -> str:
    names = list(names)
    if (found := same_column(name, names)) is None:
        some = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
        raise ValueError(f"the input has no column {name!r}" + (f": it has {some}" if some else ""))
    return found


def top_name(feature: str) -> str:
    """The column that a nested feature, such as `user.id`, would come from."""
    return re.split(r"[.$]", feature)[0]


def find_field(name: str, schema: pa.Schema) -> tuple[Path, pa.Field]:
    """A column, or a field inside one."""
    if (index := schema.get_field_index(name)) >= 0:
        return (name,), schema.field(index)
    fields = {".".join(path): (path, field) for path, field in all_fields(schema)}
    return fields[find_column(name, fields)]


def all_fields(fields: Iterable[pa.Field], above: Path = ()) -> Iterator[tuple[Path, pa.Field]]:
    for field in fields:
        yield (*above, field.name), field
        yield from all_fields(_inner_fields(field.type), (*above, field.name))


def _changed(
    fields: Iterable[pa.Field],
    change: Callable[[Path, pa.Field], pa.Field | None],
    above: Path = (),
) -> Iterator[pa.Field]:
    """Applies `change` at every depth. A field for which it gives None is left out."""
    for field in fields:
        path = (*above, field.name)
        inner = _inner_fields(field.type)
        if (changed := list(_changed(inner, change, path))) != inner:
            field = field.with_type(_with_leaf(field.type, pa.struct(changed)))
        if (kept := change(path, field)) is not None:
            yield kept


def _down_to(path: Path) -> Iterator[Path]:
    return (path[: depth + 1] for depth in range(len(path)))


def _inner_fields(arrow: pa.DataType) -> list[pa.Field]:
    return list(leaf) if pa.types.is_struct(leaf := leaf_type(arrow)) else []


def _with_leaf(arrow: pa.DataType, leaf: pa.DataType) -> pa.DataType:
    if pa.types.is_map(arrow):
        return pa.map_(*leaf) if leaf.num_fields == 2 else pa.large_list(leaf)
    if not hasattr(arrow, "value_field"):
        return leaf
    item = _with_leaf(arrow.value_type, leaf)
    return pa.list_(item, arrow.list_size) if hasattr(arrow, "list_size") else pa.large_list(item)
