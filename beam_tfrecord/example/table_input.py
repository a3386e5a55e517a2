"""Matches a table's columns to a schema's by name, and encodes them."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core._spans import Spans, spans_between
from beam_tfrecord.example._encode_table import TableEncoder
from beam_tfrecord.example.arrays import Level, locating, peel, peel_all, unwrap
from beam_tfrecord.example.casts import is_stored_form, pack_raw, to_stored
from beam_tfrecord.example.columns import Column
from beam_tfrecord.example.errors import ExampleError, describe, mismatch, wrong_count
from beam_tfrecord.example.fields import Leaf, field_from_arrow, is_list, leaves_of
from beam_tfrecord.example.schema import Schema

# A column's position in the table, and what makes the kernel's input of it, if it is not that yet.
Source = tuple[int, Callable[[Any], Any] | None]


class TableInput:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._kernel = TableEncoder(list(schema.columns.values()), schema.rules)
        self._last: tuple[Any, list[tuple[int, int]], list[Any]] | None = None

    def to_list(self, table: Any) -> list[bytes]:
        records: list[bytes] = []
        self._encode(table, records)
        return records

    def to_spans(self, table: Any) -> Spans:
        data, ends = Buffer(), Buffer()
        ends.extend(bytes(8))
        self._encode(table, (data, ends))
        return spans_between(data, ends)

    def _encode(self, table: Any, out: Any) -> None:
        if not isinstance(table, pa.Table | pa.RecordBatch):
            raise ExampleError(f"expected an Arrow Table or RecordBatch, found {describe(table)}")
        places, conversions = self._plan(table.schema)
        done = 0
        for batch in table.to_batches() if isinstance(table, pa.Table) else [table]:
            try:
                arrays = [locating(convert, batch.column(index)) for index, convert in conversions]
                converted = pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
                self._kernel.encode([batch, converted], places, len(batch), out)
            except ExampleError as error:
                raise error.at(done + (error.index or 0)) from None
            done += len(batch)

    def _plan(self, given: Any) -> tuple[list[tuple[int, int]], list[Any]]:
        """Where the kernel finds each column: in the table, or among the converted arrays."""
        last = self._last
        if last is None or not given.equals(last[0]):
            places: list[tuple[int, int]] = []
            conversions: list[Any] = []
            for index, convert in _sources(self._schema, given):
                places.append((0, index) if convert is None else (1, len(conversions)))
                conversions += [] if convert is None else [(index, convert)]
            last = self._last = (given, places, conversions)
        return last[1:]


def _sources(schema: Schema, given: Any) -> Iterator[Source]:
    """For each column of the schema, in order."""

    def position(key: str, feature: str) -> int:
        found = given.get_all_field_indices(key)
        if len(found) != 1:
            names = reprlib.repr(given.names)
            raise mismatch(feature, f"one column {key!r} in the table", f"the columns {names}")
        return int(found[0])

    # Feature name to the table's column, and the leaf and part where that is nested.
    origins: dict[str, tuple[str, Leaf | None, int]] = {}
    own_types = {top.key: top.arrow for top in schema.fields or ()}
    for top, leaves in schema.nested_fields if schema.fields else _nested_in(schema, given):
        origins[top.feature or top.key] = (top.key, None, 0)
        for leaf in leaves:
            for part, name in enumerate([leaf.name, *leaf.length_names]):
                origins[name] = (top.key, leaf, part)
    for name, column in schema.columns.items():
        key, inner, part = origins.get(name, (name, None, 0))
        index = position(key, name)
        arrow = given.field(index).type
        order = list(getattr(arrow, "permutation", None) or ())
        if order != sorted(order) and arrow != own_types.get(key):
            raise mismatch(name, "a tensor in row-major order", arrow)
        if inner is not None:
            yield index, partial(_convert_leaf, column, inner, part)
        else:
            yield index, None if _is_ready(column, arrow) else partial(_convert, column)


def _nested_in(schema: Schema, given: Any) -> Iterator[tuple[Any, Sequence[Leaf]]]:
    """A table's nested columns, where a schema of specs has features that are named after them."""
    missing = schema.columns.keys() - given.names
    for arrow in given if missing else ():
        if any(name.startswith((f"{arrow.name}.", f"{arrow.name}$")) for name in missing):
            top = replace(field_from_arrow(arrow), feature=None)
            yield (
                top,
                [leaf for leaf in leaves_of(top) if missing & {leaf.name, *leaf.length_names}],
            )


def _is_ready(column: Column, arrow: Any) -> bool:
    if isinstance(arrow, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        arrow = arrow.value_type
    return not column.steps and is_stored_form(column, arrow)


def _convert(column: Column, array: Any) -> Any:
    levels, values = peel_all(array)
    steps = None
    if column.steps and not levels and values.null_count == len(values):
        return pa.nulls(len(values), pa.large_list(to_stored(column, values).type))
    if column.steps:
        if not levels:
            raise mismatch(column.name, "a list of steps", f"a column of {array.type}")
        steps, *levels = levels
    if len(levels) > 1:
        if len(levels) != len(column.dims):
            raise wrong_count(
                column.name, f"shape {list(column.dims)}", f"a column of {array.type}"
            )
        for level, size in zip(levels, column.dims, strict=True):
            if level is not levels[0]:
                level.refuse_nulls(column.name)
            if size is not None:
                level.require_size(column.name, size)
    stored = _store(column, levels, values)
    return stored if steps is None else steps.wrap(stored)


def _store(column: Column, levels: list[Level], values: Any) -> Any:
    level = reduce(Level.merge, levels) if levels else None
    values = to_stored(column, values)
    if column.raw:
        return pack_raw(column, level, values)
    return values if level is None else level.wrap(values)


def _convert_leaf(column: Column, leaf: Leaf, part: int, array: Any) -> Any:
    """Part 0 is the leaf's values, and the others are its row lengths."""
    levels: list[Level] = []
    for field, child in pairwise(leaf.path):
        array = unwrap(array)
        if pa.types.is_null(array.type):
            empty = (
                pa.struct({child.key: pa.null()}) if field.form == "struct" else pa.list_(pa.null())
            )
            array = pa.nulls(len(array), empty)
        if field.form == "struct":
            index = array.type.get_field_index(child.key) if pa.types.is_struct(array.type) else -1
            if index < 0:
                raise mismatch(leaf.name, f"a struct with the field {child.key!r}", array.type)
            array = pc.struct_field(array, [index])
            continue
        if not is_list(array.type):
            raise mismatch(leaf.name, f"a {field.form}", array.type)
        level, array = peel(array)
        if levels:
            level.refuse_nulls(leaf.name)
        if field.size is not None:
            level.require_size(leaf.name, field.size)
        levels.append(level)
    if part:
        return _store(column, levels[:part], pa.array(levels[part].lengths))
    return _store(column, levels, unwrap(array))
