"""Reads Parquet files under one schema that holds the columns of all."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from beam_tfrecord.core.errors import Damage, OnDamage
from beam_tfrecord.core.patterns import FileInfo
from beam_tfrecord.tabular import parquet
from beam_tfrecord.tabular.cells import Rule, is_text
from beam_tfrecord.tabular.reader import Part, Reader
from beam_tfrecord.tabular.rows import Piece
from beam_tfrecord.tabular.types import same_columns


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


def _decoded(field: pa.Field) -> pa.Field:
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
