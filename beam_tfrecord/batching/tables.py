"""Takes Arrow tables as runs of rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.batching.columns import Axis, Column
from beam_tfrecord.batching.structure import Path, component_name
from beam_tfrecord.batching.values import Array, fit_like, reworded
from beam_tfrecord.example.fields import is_list

types = pa.types


def join_tables(tables: list[Any]) -> Any:
    """One table, with no copy. The order of the columns may differ, but not their names."""
    names = sorted(tables[0].column_names)
    for table in tables[1:]:
        if sorted(table.column_names) != names:
            raise ValueError(
                f"cannot batch tables with different columns: {names} and "
                f"{sorted(table.column_names)}"
            )
    if any(table.schema != tables[0].schema for table in tables):
        tables = [widened(table) for table in tables]
    return pa.concat_tables(tables, promote_options="default")


def widened(table: Any) -> Any:
    """The same values, in types that no amount of text overflows."""
    fields = [field.with_type(_wide(field.type)) for field in table.schema]
    schema = pa.schema(fields, table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)


def columns_of(table: Any, defaults: Mapping[Any, Any] | None) -> dict[str, Any]:
    """A `Column` for each column of the table, or a dict of them for a struct."""
    if len(set(table.column_names)) != table.num_columns:
        raise ValueError(f"cannot batch a table that repeats a name: {table.column_names}")
    return {
        name: _walk(array, (name,), len(table), [], (defaults or {}).get(name))
        for name, array in zip(table.column_names, table.columns, strict=True)
    }


def to_numpy(array: Any) -> Array:
    """The values of an array that has no nulls."""
    if types.is_null(array.type):
        return np.empty(0)
    if array.num_chunks == 1:
        array = array.chunk(0)
    values: Array = array.to_numpy(zero_copy_only=False)
    return values


def offsets_of(lists: Any) -> Array:
    """The offsets of the flattened values, with a null list counted as empty."""
    lengths = pc.list_value_length(lists)
    offsets = np.zeros(len(lists) + 1, np.int64)
    np.cumsum(to_numpy(lengths.fill_null(0) if lengths.null_count else lengths), out=offsets[1:])
    return offsets


def _walk(array: Any, path: Path, count: int, axes: list[Axis], default: Any) -> Any:
    kind = array.type
    if types.is_dictionary(kind):
        return _walk(array.cast(kind.value_type), path, count, axes, default)
    if types.is_map(kind):
        pairs = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        return _walk(array.cast(pairs), path, count, axes, default)
    if types.is_struct(kind):
        inner = default if isinstance(default, Mapping) else {}
        return {
            field.name: _walk(child, (*path, field.name), count, axes, inner.get(field.name))
            for field, child in zip(kind, array.flatten(), strict=True)
        }
    if isinstance(kind, pa.BaseExtensionType):
        return _walk(_storage(array, path), path, count, axes, default)
    if array.null_count and default is not None:
        array = _fill_nulls(array, path, default)
    if is_list(kind) and not types.is_fixed_size_list(kind):
        return _walk(pc.list_flatten(array), path, count, [*axes, offsets_of(array)], None)
    if array.null_count:
        place = "inside a list" if axes else "and `defaults` gives it no value"
        raise ValueError(f"cannot batch {component_name(path)}: it holds a null, {place}")
    if types.is_fixed_size_list(kind):
        return _walk(pc.list_flatten(array), path, count, [*axes, kind.list_size], None)
    return Column(count, to_numpy(array), axes, _text_class(kind))


def _storage(array: Any, path: Path) -> Any:
    """An extension array's own values. A tensor's become nested lists of its shape."""
    kind = array.type
    storage = pa.chunked_array([chunk.storage for chunk in array.chunks], kind.storage_type)
    if not isinstance(kind, pa.FixedShapeTensorType):
        return storage
    if kind.permutation and kind.permutation != sorted(kind.permutation):
        raise TypeError(f"cannot batch {component_name(path)}: its tensors are not row-major")
    chunks = []
    for chunk in storage.chunks:
        size = kind.storage_type.list_size
        values = chunk.values.slice(chunk.offset * size, len(chunk) * size)
        for inner in reversed(kind.shape[1:]):
            values = pa.FixedSizeListArray.from_arrays(values, inner)
        mask = chunk.is_null() if chunk.null_count else None
        chunks.append(pa.FixedSizeListArray.from_arrays(values, kind.shape[0], mask=mask))
    return pa.chunked_array(chunks)


def _fill_nulls(array: Any, path: Path, default: Any) -> Any:
    if types.is_null(array.type):
        return pa.chunked_array([pa.array([default] * len(array))])
    kind = array.type
    sizes: list[Any] = []
    while is_list(kind):
        sizes.append(getattr(kind, "list_size", None))
        kind = kind.value_type
    try:
        dtype = to_numpy(pa.chunked_array([pa.array([], kind)])).dtype
        value = fit_like(default, dtype, _text_class(kind))
        if value.ndim == 0 and None not in sizes:
            value = np.broadcast_to(value, sizes)
        filler = pa.array([value.tolist()], array.type)
    except (TypeError, ValueError) as error:
        cause = f"the default of {component_name(path)} must fit {array.type}: {error}"
        raise reworded(error, cause) from None
    rows = np.where(to_numpy(array.is_null()), len(array), np.arange(len(array)))
    return pa.chunked_array([*array.chunks, filler]).take(rows)


def _wide(kind: Any) -> Any:
    if types.is_dictionary(kind):
        return _wide(kind.value_type)
    if types.is_list(kind) or types.is_large_list(kind):
        return pa.large_list(kind.value_field.with_type(_wide(kind.value_type)))
    if types.is_struct(kind):
        return pa.struct([field.with_type(_wide(field.type)) for field in kind])
    if types.is_string(kind):
        return pa.large_string()
    return pa.large_binary() if types.is_binary(kind) else kind


def _text_class(kind: Any) -> type | None:
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return str
    binary = kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    return bytes if binary or types.is_fixed_size_binary(kind) else None
