"""One reader for each tabular format. It looks at the files, and then reads pieces of them."""

import dataclasses
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.core.errors import Damage, OnDamage
from beam_tfrecord.core.patterns import FileInfo
from beam_tfrecord.tabular import parquet
from beam_tfrecord.tabular.cells import Rule, is_text
from beam_tfrecord.tabular.census import Census
from beam_tfrecord.tabular.csv import read_csv
from beam_tfrecord.tabular.jsonl import JsonLines
from beam_tfrecord.tabular.options import TextOptions
from beam_tfrecord.tabular.rows import Piece, Rows, cut, line_splitter, read_rows
from beam_tfrecord.tabular.sniffing import sniff
from beam_tfrecord.tabular.types import all_fields, leaf_type, same_column, same_columns


class Part(NamedTuple):
    """Some rows of a file. `reject(index, cause, on_damage)` reports one with its place."""

    table: pa.Table
    reject: Callable[[int, str, OnDamage | None], None]


@dataclasses.dataclass(frozen=True)
class Request:
    """`wanted` names the columns to read, or is None for all.

    `stated` is the user's schema, and the types in `chosen` were given one by one. Where the
    schema is that of a table, `date_formats` says how each of its columns was respelled.
    """

    options: TextOptions
    wanted: Sequence[str] | None
    stated: pa.Schema
    chosen: dict[str, pa.DataType]
    date_formats: dict[str, str | None] | None
    dead_letters: bool

    def wants(self, name: str) -> bool:
        return self.wanted is None or same_column(name, self.wanted) is not None

    def types_for(self, names: Collection[str]) -> dict[str, pa.DataType]:
        """The user's types for those of the columns `names` that have one."""
        return _by_column(self._stated_types, names) | _by_column(self.chosen, names)

    def verbatim(self, names: Collection[str]) -> dict[str, pa.DataType]:
        """Those of the columns whose values become text as they are written, whatever they are."""
        return {name: one for name, one in _by_column(self.chosen, names).items() if is_text(one)}

    def inherited_rules(self, names: Collection[str]) -> dict[str, Rule]:
        """For the columns of text, so that they are stored as the schema's table stores them."""
        if self.date_formats is None:
            return {}
        formats = _by_column(self.date_formats, names)
        return {
            name: Rule(pa.large_string(), date_format=formats.get(name))
            for name, stated in self.types_for(names).items()
            if is_text(stated)
        }

    @cached_property
    def _stated_types(self) -> dict[str, pa.DataType]:
        return {field.name: leaf_type(field.type) for field in self.stated}

    @property
    def on_damage(self) -> OnDamage | None:
        """For the first look. The read itself reports what this drops."""
        return (lambda damage: None) if self.dead_letters else None


class Reader(ABC):
    """After `survey`, `schema` has the columns as read, and `rules` how to read their text."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.schema = pa.schema([])
        self.rules: dict[str, Rule] = {}
        self.notes: list[str] = []
        self.is_sampled = False

    @abstractmethod
    def survey(self, paths: list[str]) -> None: ...

    @abstractmethod
    def cut(self, file: FileInfo) -> Iterable[Piece]: ...

    @abstractmethod
    def read(self, piece: Piece, on_damage: OnDamage | None) -> Iterator[Part]: ...

    def _sampled(
        self, runs: Iterable[tuple[Rows, Any]], is_enough: Callable[[], bool] = lambda: True
    ) -> Iterator[tuple[Rows, Any]]:
        left = self.request.options.sample
        for rows, columns in runs:
            if left is not None and left <= 0 and is_enough():
                self.is_sampled = True
                return
            yield rows, columns
            left = None if left is None else left - rows.text.nbytes


class ParquetReader(Reader):
    def survey(self, paths: list[str]) -> None:
        self._respelled: dict[str, dict[str, str]] = {}
        for index, path in enumerate(paths):
            own = parquet.read_schema(path)
            own = self._agreeing(path, [field for field in own if self.request.wants(field.name)])
            differing = set(own.names) ^ set(self.schema.names) if index else set()
            try:
                merged = pa.unify_schemas([self.schema, own], promote_options="permissive")
            except pa.ArrowException as error:
                raise ValueError(
                    f"{path} has columns that clash, in itself or with earlier files: {error}"
                ) from None
            self.schema = pa.schema(
                field.with_nullable(field.nullable or field.name in differing) for field in merged
            )
            if differing and not self.notes:
                self.notes.append(
                    f"{path}: column {min(differing)!r} is in some files only, "
                    "and has no value in the rows of the others"
                )
        for name, stated in self.request.types_for(self.schema.names).items():
            if is_text(self.schema.field(name).type) and not is_text(stated):
                self.rules[name] = Rule(stated, stated=True)

    def _agreeing(self, path: str, fields: list[pa.Field]) -> pa.Schema:
        """A file's columns, in the letter case and the encoding of those of the earlier files."""
        earlier = {field.name: field for field in self.schema}
        own = {field.name for field in fields}
        if respelled := same_columns(sorted(earlier.keys() - own), own - earlier.keys()):
            self._respelled[path] = respelled
        for index, field in enumerate(fields):
            fields[index] = field = field.with_name(respelled.get(field.name, field.name))
            other = earlier.get(field.name, field)
            if pa.types.is_dictionary(field.type) != pa.types.is_dictionary(other.type):
                fields[index] = _decoded(field)
                at = self.schema.get_field_index(field.name)
                self.schema = self.schema.set(at, _decoded(other))
        return pa.schema(fields)

    def cut(self, file: FileInfo) -> Iterable[Piece]:
        return parquet.cut(file.path)

    def read(self, piece: Piece, on_damage: OnDamage | None) -> Iterator[Part]:
        first_row = piece.line
        respelled = self._respelled.get(piece.path, {})
        for batch in parquet.read_parquet(piece, {*self.schema.names, *respelled}):
            table = pa.table(batch)
            table = table.rename_columns(respelled) if respelled else table

            def reject(
                index: int,
                cause: str,
                on_damage: OnDamage | None,
                table: pa.Table = table,
                first_row: int = first_row,
            ) -> None:
                cause = f"row {first_row + index}: {cause}"
                if on_damage is None:
                    raise ValueError(f"{piece.path}, {cause}")
                row = ascii(table.slice(index, 1).to_pylist()[0])
                on_damage(Damage(piece.path, 0, 0, cause, row.encode()))

            yield Part(self._unified(table, piece.path), reject)
            first_row += len(table)

    def _unified(self, table: pa.Table, path: str) -> pa.Table:
        if table.schema.equals(self.schema):
            return table
        present = set(table.column_names)
        try:
            columns = [
                table[field.name].cast(field.type)
                if field.name in present
                else pa.nulls(len(table), field.type)
                for field in self.schema
            ]
        except pa.ArrowException as error:
            raise ValueError(f"{path} does not fit the other files' types: {error}") from None
        return pa.table(columns, self.schema.names)


class CsvReader(Reader):
    def survey(self, paths: list[str]) -> None:
        request = self.request
        self._dialects = {path: sniff(path, request.options) for path in paths}
        self._agree_on_names()
        names = self.schema.names
        types = request.types_for(names)
        self.rules = request.inherited_rules(names)
        self.rules |= {name: Rule(types[name]) for name in request.verbatim(names)}
        censuses = {name: Census(name, request.options) for name in names if name not in self.rules}
        empty_rows = 0
        runs = (
            run
            for path, dialect in self._dialects.items()
            for run in read_csv(Piece(path), dialect, request.on_damage)
        )
        # A column that has been empty so far would pass for text.
        unstated = [censuses[name] for name in censuses if name not in types]
        # A written schema does not say which bytes are dates, so they are found as without it.
        texts = {name: one for name, one in censuses.items() if is_text(types.get(name))}
        undecided = [*unstated, *texts.values()]
        for rows, columns in self._sampled(runs, lambda: all(one.has_values for one in undecided)):
            empty_rows += rows.empty_rows
            for name, census in censuses.items():
                census.add(columns[name], rows.place)
            if not unstated and not any(census.may_hold_dates for census in texts.values()):
                break  # Where the user gave every type, a glance at the spelling will do.
        semicolons = all(dialect.delimiter == ";" for dialect in self._dialects.values())
        for name, census in censuses.items():
            if name in texts:
                rule = census.rule_for_dates() or Rule(types[name])
            else:
                lenient = request.dead_letters
                rule = census.rule(types.get(name), semicolons=semicolons, lenient=lenient)
            self.rules[name] = rule
            self.notes += census.notes
        if empty_rows:
            self.notes.append(f"rows of delimiters alone are left out: {empty_rows} seen")

    def cut(self, file: FileInfo) -> Iterable[Piece]:
        splitter = self._dialects[file.path].splitter()
        return cut(file.path, file.size, splitter, self.request.options.encoding)

    def read(self, piece: Piece, on_damage: OnDamage | None) -> Iterator[Part]:
        for rows, columns in read_csv(piece, self._dialects[piece.path], on_damage):
            wanted = {name: columns[name] for name in self.schema.names}
            # With no column, a table would have no rows.
            yield Part(pa.table(wanted or {"": pa.nulls(len(rows))}), rows.reject)

    def _agree_on_names(self) -> None:
        """Files may differ in the order and the letter case of their columns."""
        first: tuple[str, list[str]] | None = None
        for path, dialect in self._dialects.items():
            if not dialect.names:
                self.notes.append(f"{path} is empty")
                continue
            names = [name for name in dialect.names if name and self.request.wants(name)]
            first = first or (path, names)
            spelled = {name: same_column(name, first[1]) or name for name in names}
            if sorted(spelled.values()) != sorted(first[1]):
                odd = min(set(spelled.values()) ^ set(first[1]), default=names[0] if names else "")
                raise ValueError(
                    f"{first[0]} and {path} differ in the column {odd!r}. "
                    "Pass --columns to take those that all files have"
                )
            renamed = tuple(spelled.get(name, name) for name in dialect.names)
            self._dialects[path] = dataclasses.replace(dialect, names=renamed)
        self.schema = pa.schema(dict.fromkeys(first[1] if first else (), pa.large_string()))


class JsonReader(Reader):
    def survey(self, paths: list[str]) -> None:
        request = self.request
        as_text = request.verbatim(request.chosen)
        censuses = self._look(paths, JsonLines(request.wanted, as_text))
        # Only the look shows whether another key differs from such a one in letter case alone.
        rest = self.schema.names - request.verbatim(self.schema.names).keys()
        folded = set(map(str.casefold, as_text))
        if others := {key for key in rest if key.casefold() in folded}:
            censuses = self._look(paths, JsonLines(request.wanted, as_text, others))
        if unseen := self._lines.expect(path for path, _ in all_fields(request.stated)):
            self.notes.append(f"no line has these keys of the schema: {reprlib.repr(unseen)}")
        self.schema = self._lines.schema
        types, inherited = request.types_for(self.schema.names), request.inherited_rules(censuses)
        for name, census in censuses.items():
            self.rules[name] = inherited.get(name) or (
                census.rule_for_text()
                if name not in types or is_text(types[name])
                else census.rule(types[name], semicolons=False, lenient=False)
            )
            self.notes += census.notes

    def _look(self, paths: list[str], lines: JsonLines) -> dict[str, Census]:
        request, self._lines = self.request, lines
        censuses: dict[str, Census] = {}
        for rows, table in self._sampled(
            run for path in paths for run in self._read(Piece(path), request.on_damage, widen=True)
        ):
            names = table.column_names
            verbatim, types = request.verbatim(names), request.types_for(names)
            for field in table.schema:
                is_timed = field.name in types and pa.types.is_temporal(types[field.name])
                has_digits = is_timed and request.options.date_format and field.type == pa.int64()
                if has_digits or (is_text(field.type) and field.name not in verbatim):
                    census = censuses.setdefault(field.name, Census(field.name, request.options))
                    cells = table[field.name].cast(pa.large_string()).combine_chunks()
                    census.add(cells, rows.place)
        self.schema = lines.schema
        return censuses

    def cut(self, file: FileInfo) -> Iterable[Piece]:
        return cut(file.path, file.size, line_splitter(), self.request.options.encoding)

    def read(self, piece: Piece, on_damage: OnDamage | None) -> Iterator[Part]:
        for rows, table in self._read(piece, on_damage, widen=False):
            yield Part(table, rows.reject)

    def _read(
        self, piece: Piece, on_damage: OnDamage | None, *, widen: bool
    ) -> Iterator[tuple[Rows, pa.Table]]:
        options = self.request.options
        for rows in read_rows(piece, line_splitter(), options.encoding):
            rows = rows.take(np.flatnonzero(rows.lines > (options.skip_rows or 0)))
            yield from self._lines.read(rows, on_damage, widen=widen)


def _by_column(settings: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {column: settings[name] for column, name in same_columns(settings, names).items()}


def _decoded(field: pa.Field) -> pa.Field:
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


READERS: dict[str, type[Reader]] = {"parquet": ParquetReader, "csv": CsvReader, "jsonl": JsonReader}
