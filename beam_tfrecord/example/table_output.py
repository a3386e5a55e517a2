"""Decodes records to a batch with a schema's own Arrow types."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.core._spans import Spans, join_spans, spans_between, spans_of
from beam_tfrecord.example._decode_table import TableDecoder
from beam_tfrecord.example.arrays import Level, locating, nulls_of, peel_all, spread
from beam_tfrecord.example.casts import STORED_TYPES, to_declared, unpack_raw
from beam_tfrecord.example.columns import Column
from beam_tfrecord.example.dtypes import INT64
from beam_tfrecord.example.errors import ExampleError, describe, mismatch, wrong_count
from beam_tfrecord.example.fields import Field, Leaf, field_from_arrow, storage_type
from beam_tfrecord.example.messages import to_bytes
from beam_tfrecord.example.schema import Schema

_SMALL_OFFSETS = 2**31 - 1


class Part(NamedTuple):
    """What one feature holds of a field: the levels of lists that remain, and its values."""

    name: str
    levels: list[Level]
    values: Any

    @property
    def nulls(self) -> Any:
        return self.levels[0].nulls if self.levels else nulls_of(self.values)


class TableOutput:
    def __init__(self, schema: Schema, defaults: bytes, strict: bool) -> None:
        columns = list(schema.columns.values())
        self._kernel = TableDecoder(columns, schema.rules, defaults, schema.is_sequence, strict)
        self._columns = schema.columns
        self._target = schema.to_arrow()
        self._decoded = pa.schema([(column.name, _decoded_type(column)) for column in columns])
        self._positions = {name: index for index, name in enumerate(schema.columns)}
        # The kernel's own batch will do where only names and nullability differ.
        self._tops: Sequence[tuple[Field, Sequence[Leaf]]] = []
        if self._decoded.types == self._target.types:
            self._decoded = self._target
        else:
            self._tops = schema.nested_fields or [
                (field_from_arrow(top), ()) for top in self._target
            ]

    def decode(self, records: Any) -> Any:
        batch = self._kernel.decode(_as_spans(records), self._decoded)
        if not self._tops:
            return batch
        arrays = [self._finish(top, leaves, batch) for top, leaves in self._tops]
        schema = self._target
        for index, ((top, _), array) in enumerate(zip(self._tops, arrays, strict=True)):
            if array.type != top.arrow:
                schema = schema.set(index, schema.field(index).with_type(array.type))
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    def _finish(self, top: Field, leaves: Sequence[Leaf], batch: Any) -> Any:
        if leaves:
            return locating(partial(self._assemble, top, leaves), batch)
        column = self._columns[top.feature or top.key]
        array = batch.column(self._positions[column.name])
        if array.type == top.arrow and not column.raw:
            return array
        return locating(lambda rows: _build(top, [_part(column, rows)]), array)

    def _assemble(self, top: Field, leaves: Sequence[Leaf], batch: Any) -> Any:
        def part(name: str) -> Part:
            return _part(self._columns[name], batch.column(self._positions[name]))

        parts = []
        for leaf in leaves:
            own = part(leaf.name)
            if leaf.depth > 1:
                lengths = [part(name) for name in leaf.length_names]
                levels = [
                    *lengths[0].levels,
                    *(Level(inner.values.to_numpy()) for inner in lengths),
                ]
                for size in leaf.dims[leaf.depth :]:
                    levels.append(Level(np.full(levels[-1].lengths.sum(), size)))
                own = own._replace(levels=levels)
            parts.append(own)
        return _build(top, parts)


def _as_spans(records: Any) -> Spans:
    if isinstance(records, Spans):
        return records
    if isinstance(records, pa.ChunkedArray | pa.Array):
        if (nulls := nulls_of(records)) is not None:
            raise ExampleError("expected a serialized record, found a null", int(nulls.argmax()))
        chunks = records.chunks if isinstance(records, pa.ChunkedArray) else [records]
        return join_spans([_view(chunk.cast(pa.large_binary())) for chunk in chunks if len(chunk)])
    if isinstance(records, bytes | bytearray | str):
        raise ExampleError(f"expected a list of records, found {describe(records)}")
    records = records if isinstance(records, list) else list(records)
    try:
        return spans_of(records)
    except TypeError:
        pass
    serialized: list[bytes] = []
    try:
        for record in records:
            serialized.append(to_bytes(record))
    except ExampleError as error:
        raise error.at(len(serialized)) from None
    return spans_of(serialized)


def _view(strings: Any) -> Spans:
    _, offsets, data = strings.buffers()
    return spans_between(data or b"", offsets.slice(8 * strings.offset, 8 * len(strings) + 8))


def _decoded_type(column: Column) -> Any:
    """The kernel's layout, under the column's own type of value where that has the same."""
    if column.raw:
        return pa.large_list(pa.large_binary()) if column.steps else pa.large_binary()
    own = column.dtype.to_arrow()
    same = own.bit_width == 64 if column.kind == INT64 else column.dtype.name == "str"
    return column.to_arrow(own if same else STORED_TYPES[column.kind])


def _part(column: Column, array: Any) -> Part:
    if column.raw:
        return Part(column.name, *unpack_raw(column, array))
    levels, values = peel_all(array)
    return Part(column.name, levels, to_declared(column, values))


def _build(field: Field, parts: list[Part]) -> Any:
    """An array of the field's type, or of a wider one where that cannot hold the values."""
    arrow = storage_type(field.arrow)
    if field.form == "value":
        array = _narrow(parts[0], arrow)
    elif field.form == "struct":
        array = _build_struct(field, parts, arrow)
    else:
        array = _build_list(field, parts, arrow)
    if not isinstance(field.arrow, pa.BaseExtensionType) or array.type != arrow:
        return array
    if isinstance(field.arrow, pa.FixedShapeTensorType):
        levels, values = peel_all(array)
        size = field.arrow.storage_type.list_size
        array = spread(pa.FixedSizeListArray.from_arrays(values, size), levels[0].nulls)
    return pa.ExtensionArray.from_storage(field.arrow, array)


def _narrow(part: Part, arrow: Any) -> Any:
    values = part.values
    if pa.types.is_dictionary(arrow):
        encoded = values.dictionary_encode()
        dictionary = _narrow(part._replace(values=encoded.dictionary), arrow.value_type)
        fits = len(dictionary) <= np.iinfo(str(arrow.index_type)).max + 1
        indices = encoded.indices.cast(arrow.index_type) if fits else encoded.indices
        return pa.DictionaryArray.from_arrays(indices, dictionary)
    if pa.types.is_null(arrow):
        if values.null_count < len(values):
            raise mismatch(part.name, "nothing, as its type is null", "a value")
        return pa.nulls(len(values))
    try:
        return values if values.type == arrow else values.cast(arrow)
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        if pa.types.is_fixed_size_binary(arrow):
            size = len(values.drop_null()[0].as_py())
            raise mismatch(part.name, f"{arrow.byte_width} bytes", size) from None
        return values  # Past 2 GiB.


def _build_struct(field: Field, parts: list[Part], arrow: Any) -> Any:
    rest = iter(parts)
    children = [_build(child, list(islice(rest, child.leaf_count))) for child in field.children]
    nulls = [part.nulls for part in parts]
    all_null = field.nullable and all(mask is not None for mask in nulls)
    mask = pa.array(np.logical_and.reduce(nulls)) if all_null else None
    fields = [own.with_type(child.type) for own, child in zip(arrow, children, strict=True)]
    return pa.StructArray.from_arrays(children, fields=fields, mask=mask)


def _build_list(field: Field, parts: list[Part], arrow: Any) -> Any:
    level = parts[0].levels[0]
    for part in parts[1:]:
        own, first = _counts(part.levels[0]), _counts(level)
        for index in np.flatnonzero(own != first)[:1]:
            expected, found = (None if count < 0 else count for count in (first[index], own[index]))
            raise wrong_count(part.name, f"{expected}, like {parts[0].name!r}", found)
    items = _build(field.children[0], [part._replace(levels=part.levels[1:]) for part in parts])
    if field.size is not None:
        level.require_size(parts[0].name, field.size)
        count = len(level.lengths) - (0 if level.nulls is None else int(level.nulls.sum()))
        fixed = pa.list_(arrow.value_field.with_type(items.type), field.size)
        return spread(pa.Array.from_buffers(fixed, count, [None], children=[items]), level.nulls)
    if field.form == "map":
        key, value = (part.type for part in items.type)
        arrow = pa.map_(
            arrow.key_field.with_type(key), arrow.item_field.with_type(value), arrow.keys_sorted
        )
        items = pa.StructArray.from_arrays(items.flatten(), fields=list(arrow.field(0).type))
    item = arrow.field(0).with_type(items.type)
    large = pa.types.is_large_list(arrow) or pa.types.is_large_list_view(arrow)
    large = large or len(items) > _SMALL_OFFSETS
    offsets = level.offsets.astype(np.int64 if large else np.int32)
    buffers = [level.validity, pa.py_buffer(offsets)]
    if pa.types.is_list_view(arrow) or pa.types.is_large_list_view(arrow):
        arrow = pa.large_list_view(item) if large else pa.list_view(item)
        buffers.append(pa.py_buffer(np.diff(offsets)))
    elif large or field.form == "list":
        arrow = pa.large_list(item) if large else pa.list_(item)
    return pa.Array.from_buffers(arrow, len(level.lengths), buffers, children=[items])


def _counts(level: Level) -> Any:
    return level.lengths if level.nulls is None else level.lengths - level.nulls
