"""The types that users can give to columns by name."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from beam_tfrecord.example.schema import Schema, as_schema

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


def named_type(name: str) -> pa.DataType:
    if name not in TYPES:
        raise ValueError(f"{name!r} is not a type. Use one of {', '.join(TYPES)}")
    return TYPES[name]


def with_types(schema: pa.Schema, types: Mapping[str, str]) -> pa.Schema:
    """`schema`, with the values of some columns given another type. Lists stay lists."""
    for name, type_name in types.items():
        index = schema.get_field_index(find_column(name, schema.names))
        field = schema.field(index)
        schema = schema.set(index, field.with_type(_with_leaf(field.type, named_type(type_name))))
    return schema


def adjusted(schema: Schema, columns: Sequence[str] | None, types: Mapping[str, str]) -> Schema:
    """`schema` with only `columns`, or all for None, and with `types` applied."""
    if columns is not None:
        names = schema.names
        schema = schema.select(same_column(name, names) or name for name in columns)
    return as_schema(with_types(schema.to_arrow(), types)) if types else schema


def leaf_type(arrow: pa.DataType) -> pa.DataType:
    return leaf_type(arrow.value_type) if hasattr(arrow, "value_type") else arrow


def same_column(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `name`, if need be in another letter case."""
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def find_column(name: str, names: Collection[str]) -> str:
    names = list(names)
    if (found := same_column(name, names)) is None:
        some = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
        raise ValueError(f"the input has no column {name!r}" + (f": it has {some}" if some else ""))
    return found


def _with_leaf(arrow: pa.DataType, leaf: pa.DataType) -> pa.DataType:
    if not hasattr(arrow, "value_field"):
        return leaf
    item = _with_leaf(arrow.value_type, leaf)
    return pa.list_(item, arrow.list_size) if hasattr(arrow, "list_size") else pa.large_list(item)
