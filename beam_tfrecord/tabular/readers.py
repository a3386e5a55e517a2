"""One reader for each tabular format. It looks at the files, and then reads pieces of them."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from beam_tfrecord.tabular.types import same_column


class Part(NamedTuple):
    """Some rows of a file. `reject(index, cause, on_damage)` reports one with its place."""

    table: pa.Table
    reject: Callable[[int, str, OnDamage | None], None]


@dataclasses.dataclass(frozen=True)
class Request:
    """`wanted` names the columns to read, or is None for all. `stated` has the user's types."""

    options: TextOptions
    wanted: Sequence[str] | None
    stated: dict[str, pa.DataType]
    as_text: Sequence[str]  # The columns whose values become text, whatever they are.
    dead_letters: bool

    def wants(self, name: str) -> bool:
        return self.wanted is None or same_column(name, self.wanted) is not None

    def type_of(self, name: str) -> Any:
        return self.stated.get(same_column(name, self.stated) or name)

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
        for index, path in enumerate(paths):
            own = parquet.read_schema(path)
            own = pa.schema([field for field in own if self.request.wants(field.name)])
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
        for field in self.schema:
            stated = self.request.type_of(field.name)
            if stated is not None and is_text(field.type) and not is_text(stated):
                self.rules[field.name] = Rule(stated, stated=True)

    def cut(self, file: FileInfo) -> Iterable[Piece]:
        return parquet.cut(file.path)

    def read(self, piece: Piece, on_damage: OnDamage | None) -> Iterator[Part]:
        first_row = piece.line
        for batch in parquet.read_parquet(piece, self.schema.names):
            table = pa.table(batch)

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
        censuses = {name: Census(name, request.options) for name in self.schema.names}
        # Text needs no look, and where the user gave every type, a glance at the spelling will do.
        open_names = [name for name in censuses if not is_text(request.type_of(name))]
        empty_rows = 0
        runs = (
            run
            for path, dialect in self._dialects.items()
            for run in read_csv(Piece(path), dialect, request.on_damage)
        )
        # A column that has been empty so far would pass for text.
        unstated = [censuses[name] for name in censuses if request.type_of(name) is None]
        for rows, columns in self._sampled(runs, lambda: all(one.has_values for one in unstated)):
            empty_rows += rows.empty_rows
            for name in open_names:
                censuses[name].add(columns[name], rows.place)
            if not unstated:
                break
        semicolons = all(dialect.delimiter == ";" for dialect in self._dialects.values())
        for name, census in censuses.items():
            self.rules[name] = census.rule(
                request.type_of(name), semicolons=semicolons, lenient=request.dead_letters
            )
            self.notes += census.notes
        if empty_rows:
            self.notes.append(f"rows of delimiters alone are left out: {empty_rows} seen")

    def cut(self, file: FileInfo) -> Iterable[Piece]:
        splitter = self._dialects[file.path].splitter()
        return cut(file.path, file.size, splitter, self.request.options.encoding)

    def read(self, piece: Piece, on_damage: OnDamage | None) -> Iterator[Part]:
        for rows, columns in read_csv(piece, self._dialects[piece.path], on_damage):
            yield Part(pa.table({name: columns[name] for name in self.schema.names}), rows.reject)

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
        self._lines = JsonLines(request.wanted, request.as_text)
        censuses: dict[str, Census] = {}
        for rows, table in self._sampled(
            run for path in paths for run in self._read(Piece(path), request.on_damage, widen=True)
        ):
            for field in table.schema:
                if is_text(field.type):
                    census = censuses.setdefault(field.name, Census(field.name, request.options))
                    census.add(table[field.name].combine_chunks(), rows.place)
        self.schema = self._lines.schema
        for name, census in censuses.items():
            stated = request.type_of(name)
            self.rules[name] = (
                census.rule_for_text()
                if stated is None
                else census.rule(stated, semicolons=False, lenient=False)
            )
            self.notes += census.notes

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


READERS: dict[str, type[Reader]] = {"parquet": ParquetReader, "csv": CsvReader, "jsonl": JsonReader}
