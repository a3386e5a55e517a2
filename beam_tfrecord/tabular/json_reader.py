"""Reads JSON Lines files, with the keys and the types that a look at their lines finds."""

import reprlib
import shlex
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from beam_tfrecord.core.errors import OnDamage
from beam_tfrecord.core.patterns import FileInfo
from beam_tfrecord.tabular.cells import is_text
from beam_tfrecord.tabular.census import Census
from beam_tfrecord.tabular.jsonl import JsonLines
from beam_tfrecord.tabular.reader import Part, Reader
from beam_tfrecord.tabular.rows import Piece, Rows, cut, line_splitter, read_rows
from beam_tfrecord.tabular.types import all_fields, leaf_type, top_name

_BASE64 = pa.struct({"base64": pa.large_string()})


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
        for path, field in all_fields(self.schema):
            if leaf_type(field.type) == _BASE64:
                name = ".".join(path)
                flag = "--type " + shlex.quote(f"{name}=bytes")
                self.notes.append(f"{name!r} is kept as base64 text, which {flag} decodes")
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
        runs = (
            run for path in paths for run in self._read(Piece(path), request.on_damage, widen=True)
        )
        for rows, table in self._sampled(runs, self._has_seen_wanted):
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

    def _has_seen_wanted(self) -> bool:
        """The read skips unknown keys, and one of them might be a wanted one in another form."""
        seen = set(self._lines.schema.names)
        return all(name in seen or top_name(name) in seen for name in self.request.wanted or ())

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
