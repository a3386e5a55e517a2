"""Reads CSV files, with the columns and the types that a look at their cells finds."""

import dataclasses
from collections.abc import Iterable, Iterator

import pyarrow as pa

from beam_tfrecord.core.errors import OnDamage
from beam_tfrecord.core.patterns import FileInfo
from beam_tfrecord.tabular.cells import Rule, is_text
from beam_tfrecord.tabular.census import Census
from beam_tfrecord.tabular.csv import read_csv
from beam_tfrecord.tabular.reader import Part, Reader
from beam_tfrecord.tabular.rows import Piece, cut
from beam_tfrecord.tabular.sniffing import sniff
from beam_tfrecord.tabular.types import same_column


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
