"""Parquet, CSV or JSON Lines files as a source of Examples."""

import reprlib
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.core.errors import OnDamage
from beam_tfrecord.core.patterns import FileInfo, FilePattern, as_patterns, match_files
from beam_tfrecord.example.coder import coder_for
from beam_tfrecord.example.errors import ExampleError
from beam_tfrecord.example.schema import Schema, as_schema
from beam_tfrecord.reading.decoding import around_rejects
from beam_tfrecord.tabular.cells import Rule, is_text
from beam_tfrecord.tabular.csv_reader import CsvReader
from beam_tfrecord.tabular.formats import detect_format
from beam_tfrecord.tabular.json_reader import JsonReader
from beam_tfrecord.tabular.options import TextOptions
from beam_tfrecord.tabular.parquet_reader import ParquetReader
from beam_tfrecord.tabular.partitions import partition_columns
from beam_tfrecord.tabular.reader import Part, Reader, Request
from beam_tfrecord.tabular.rows import Piece
from beam_tfrecord.tabular.types import (
    adjusted,
    all_fields,
    find_column,
    find_field,
    leaf_type,
    named_type,
    pruned,
    same_column,
    top_name,
    with_types,
)

_READERS: dict[str, type[Reader]] = {
    "parquet": ParquetReader,
    "csv": CsvReader,
    "jsonl": JsonReader,
}
_FEATURE_BYTES = 24  # About what a feature takes in an Example, beside its values.


class TabularFiles:
    """Looks at the files when it is made: at Parquet's footers, and at all of a text file.

    `schema` is then that of the Examples, and `notes` says how odd spellings were read. `types`
    maps columns to "text", "int", "float" and so on. The other keywords are `convert`'s flags for
    text. With `dead_letters`, bad rows are no error here, and are set aside by the read.
    Another `TabularFiles` as `schema` also lends the way in which it reads dates.
    Where `sample` ended the look early, `is_sampled` is true, and a later misfit is a bad row.
    """

    _reader: Reader

    def __init__(
        self,
        file_pattern: FilePattern,
        file_format: str | None = None,
        *,
        schema: Any = None,
        columns: Sequence[str] | None = None,
        types: Mapping[str, str] | None = None,
        dead_letters: bool = False,
        **text_options: Any,
    ) -> None:
        self.files = match_files(file_pattern)
        self.dead_letters = dead_letters
        file_format = file_format or detect_format(self.files[0].path)
        if file_format not in _READERS:
            raise ValueError(f"{self.files[0].path} is not Parquet, CSV or JSON Lines")
        types = dict(types or {})
        date_formats = None
        if isinstance(schema, TabularFiles):
            date_formats = {name: rule.date_format for name, rule in schema._reader.rules.items()}
            schema = schema.schema
        given = None if schema is None else adjusted(as_schema(schema), columns, types)
        columns = columns if given is None else given.names
        chosen = {name: named_type(type_name) for name, type_name in types.items()}
        stated = given.to_arrow() if given else pa.schema([])
        wanted = columns and [*dict.fromkeys([*columns, *map(top_name, columns)])]
        options = TextOptions(**text_options)
        request = Request(options, wanted, stated, chosen, date_formats, dead_letters)
        self._reader = _READERS[file_format](request)
        self._reader.survey([file.path for file in self.files])
        self.notes, self.is_sampled = self._reader.notes, self._reader.is_sampled

        self._file_index = {file.path: index for index, file in enumerate(self.files)}
        self._partitions = self._typed_partitions(as_patterns(file_pattern), request)
        rules = self._reader.rules
        found = {
            **{
                one.name: one.with_type(rules[one.name].type) if one.name in rules else one
                for one in self._reader.schema
            },
            **{name: pa.field(name, values.type) for name, values in self._partitions.items()},
        }
        self._as_text = request.verbatim(found)
        self._sources = _sources(columns, list(found))
        self.notes += _twins_left_out(columns, found.values()) if columns else ()
        own = pa.schema(found[name].with_name(key) for key, name in self._sources.items())
        _refuse_numbers_as_times(own, chosen)
        if given is None:
            given = _own_schema(own, columns, types)
        self.schema: Schema = given
        self._coder = coder_for(given)

    def reads_like(self, other: "TabularFiles") -> bool:
        """Whether both looks at the files came to the same types and spellings."""
        ours, theirs = self._reader, other._reader
        return bool(ours.schema.equals(theirs.schema)) and ours.rules == theirs.rules

    def pieces(self, file: FileInfo) -> Iterable[Piece]:
        """Parts of one of `files` that workers can read apart. Together they are all of it."""
        return self._reader.cut(file)

    def examples(self, piece: Piece, on_damage: OnDamage | None = None) -> Iterator[Spans]:
        """Runs of serialized Examples. A bad row is a ValueError, or goes to `on_damage`."""
        for part in self._reader.read(piece, on_damage):
            if len(part.table):
                yield from self._encode(self._typed(part, piece.path, on_damage), on_damage)

    def _typed_partitions(self, patterns: list[str], request: Request) -> dict[str, pa.Array]:
        columns = partition_columns(patterns, self.files)
        types, typed = request.types_for(columns), {}
        for name, values in columns.items():
            if same_column(name, self._reader.schema.names) or not request.wants(name):
                continue
            typed[name] = values
            if (stated := types.get(name)) is not None:
                texts = values.cast(pa.large_string())
                typed[name], misfits = Rule(stated, stated=True).apply(texts)
                for index in np.flatnonzero(misfits).tolist():
                    cause = _misfit(name, texts[index].as_py(), stated)
                    raise ValueError(f"{self.files[index].path}: {cause}")
        return typed

    def _typed(self, part: Part, path: str, on_damage: OnDamage | None) -> Part:
        table = part.table
        columns = dict(zip(table.column_names, table.columns, strict=True))
        sound = np.ones(len(table), bool)
        for name, rule in self._reader.rules.items():
            cells = columns[name].cast(pa.large_string()).combine_chunks()
            columns[name], misfits = rule.apply(cells)
            for index in np.flatnonzero(misfits & sound).tolist():
                part.reject(index, _misfit(name, cells[index].as_py(), rule.type), on_damage)
            sound &= ~misfits
        for name, values in self._partitions.items():
            columns[name] = pa.repeat(values[self._file_index[path]], len(table))
        for name in self._as_text:
            if not is_text(columns[name].type) and not columns[name].type.num_fields:
                columns[name] = columns[name].cast(pa.large_string())
        typed = pa.table({key: columns[name] for key, name in self._sources.items()})
        if not self._sources:
            typed = pa.table([pa.nulls(len(table))], [""])
        if sound.all():
            return Part(typed, part.reject)
        kept = np.flatnonzero(sound)
        return Part(typed.filter(sound), lambda at, *rest: part.reject(int(kept[at]), *rest))

    def _encode(self, part: Part, on_damage: OnDamage | None) -> Iterator[Spans]:
        table = part.table

        def encode(start: int, stop: int) -> Spans:
            return self._coder.encode_spans(table.slice(start, stop - start))

        def reject(index: int, error: ExampleError) -> None:
            part.reject(index, error.cause, on_damage)

        size = table.nbytes + len(table) * _FEATURE_BYTES * len(self.schema.columns)
        step = 1 + len(table) * BLOCK_BYTES // (size + 1)
        for start in range(0, len(table), step):
            yield from around_rejects(encode, reject, start, min(start + step, len(table)))


def _refuse_numbers_as_times(found: pa.Schema, chosen: Mapping[str, pa.DataType]) -> None:
    for name in (name for name in chosen if pa.types.is_temporal(chosen[name])):
        given = leaf_type(find_field(name, found)[1].type)
        if pa.types.is_integer(given) or pa.types.is_floating(given):
            raise ValueError(
                f"column {name!r} holds numbers, which could count any unit of time. Leave out "
                "its --type to keep them, or in JSON Lines pass --date-format, such as %Y%m%d"
            )


def _twins_left_out(columns: Sequence[str], found: Iterable[pa.Field]) -> Iterator[str]:
    wanted, names = set(columns), [".".join(path) for path, _ in all_fields(found)]
    kept = {name.casefold(): name for name in names if name in wanted}
    for name in names:
        if name not in wanted and (twin := kept.get(name.casefold())):
            yield f"column {name!r} is left out, as the input also has {twin!r}"


def _own_schema(
    found: pa.Schema, columns: Sequence[str] | None, types: Mapping[str, str]
) -> Schema:
    retyped = with_types(found, types)
    chosen = pruned(retyped, columns) if columns else retyped
    try:
        return as_schema(chosen)
    except ValueError as error:
        raise ValueError(f"{error}. See --columns and --type COLUMN=text") from None


def _sources(wanted: Sequence[str] | None, names: list[str]) -> dict[str, str]:
    """From each name that the coder looks for to the column's name in the files."""
    if wanted is None:
        return {name: name for name in names}
    present = set(names)
    keys = (
        key if same_column(key, present) or not same_column(top, present) else top
        for key, top in zip(wanted, map(top_name, wanted), strict=True)
    )
    return {key: key if key in present else find_column(key, names) for key in keys}


def _misfit(name: str, value: str, expected: pa.DataType) -> str:
    what = "a date as --date-format has it" if is_text(expected) else f"of the type {expected}"
    return (
        f"column {name!r} holds {reprlib.repr(value)}, which is not {what}. Pass --type "
        f"{shlex.quote(f'{name}=text')} or another type, or see --null and --dead-letters"
    )
