"""Reads CSV as columns of text. `census` and `cells` give the columns their types."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from beam_tfrecord.core.errors import OnDamage
from beam_tfrecord.tabular._text import TEXT_AFTER_QUOTE, UNCLOSED_QUOTE, RowSplitter
from beam_tfrecord.tabular.options import TextOptions
from beam_tfrecord.tabular.rows import Piece, Rows, read_rows

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_QUOTING_ADVICE = 'Pass --quoting backslash if \\" stands for a quote, or --quoting none'


@dataclass(frozen=True)
class Dialect:
    """How one file is laid out. A column whose name is "" must be empty."""

    options: TextOptions
    delimiter: str
    skip_spaces: bool = False
    names: tuple[str, ...] = ()
    first_line: int = 1

    def splitter(self) -> RowSplitter:
        quoting = self.options.quoting
        return RowSplitter(
            ord(self.delimiter), quoting != "none", quoting == "backslash", self.skip_spaces
        )

    def parse(self, rows: Rows) -> list[pa.Array]:
        """The columns of rows that all have one width. An unquoted empty cell is null."""
        names = [str(index) for index in range(rows.widths[0])]
        # pyarrow would take a byte-order mark from the first cell, but not behind a blank line.
        data = b"\n" + rows.text.joined()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.options.quoting != "none" and '"',
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        if table.num_rows != len(rows):
            raise ValueError(f"{rows.place(0)}: read {table.num_rows} rows of {len(rows)}")
        return [column.combine_chunks() for column in table.columns]

    def cells(self, rows: Rows, index: int) -> list[str]:
        return [column[0].as_py() or "" for column in self.parse(rows.take([index]))]


def read_csv(
    piece: Piece, dialect: Dialect, on_damage: OnDamage | None
) -> Iterator[tuple[Rows, dict[str, pa.Array]]]:
    width = len(dialect.names)
    for run in read_rows(piece, dialect.splitter(), dialect.options.encoding):
        rows = run.take(np.flatnonzero(run.lines >= dialect.first_line))
        if rows.is_last:
            rows = _without_footer(rows, dialect, on_damage)
        for index in np.flatnonzero(rows.widths != width).tolist():
            rows.reject(index, wrong_width(rows.widths[index], width), on_damage)
        rows = rows.take(np.flatnonzero(rows.widths == width))
        if not len(rows):
            continue
        columns = dialect.parse(rows)
        sound = np.ones(len(rows), bool)
        for index, cause in _strays(columns, dialect):
            if sound[index]:
                rows.reject(index, cause, on_damage)
            sound[index] = False
        named = {
            name: _with_nulls(column if sound.all() else column.filter(sound), dialect.options)
            for name, column in zip(dialect.names, columns, strict=True)
            if name
        }
        yield replace(rows.take(np.flatnonzero(sound)), empty_rows=run.empty_rows), named


def _with_nulls(cells: pa.Array, options: TextOptions) -> pa.Array:
    if not options.null:
        return cells
    is_null = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(options.null, cells.type))
    return pc.if_else(is_null, pa.scalar(None, cells.type), cells)


def wrong_width(found: int, expected: int) -> str:
    if found == UNCLOSED_QUOTE:
        return f"a quote opens in this row and never closes. {_QUOTING_ADVICE}"
    if found == TEXT_AFTER_QUOTE:
        return f"text follows the closing quote of a cell. {_QUOTING_ADVICE}"
    return (
        f"expected {expected} cells, found {found}. "
        "See --delimiter, --skip-rows and --skip-footer, or set such rows aside with --dead-letters"
    )


def _without_footer(rows: Rows, dialect: Dialect, on_damage: OnDamage | None) -> Rows:
    count, last = dialect.options.skip_footer, len(rows) - 1
    if count is None and last > 0 and rows.widths[last] > 1:
        label = next(filter(None, map(str.strip, dialect.cells(rows, last))), "")
        # Where the label is an ordinary value, it stands in other rows too.
        if _TOTAL.fullmatch(label) and bytes(rows.text.joined()).count(label.encode()) < 3:
            cause = f"the last row starts with {label!r}, so it may be a sum and no record"
            advice = "Pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it"
            rows.reject(last, f"{cause}. {advice}", on_damage)
            count = 1
    if count and count > len(rows) and len(rows) and rows.lines[0] > dialect.first_line + count:
        raise ValueError(f"{rows.path}: --skip-footer {count} reaches too far up the file")
    return rows.take(range(max(len(rows) - (count or 0), 0)))


def _strays(columns: list[pa.Array], dialect: Dialect) -> Iterator[tuple[int, str]]:
    """Rows of the right width that are still no records."""
    pairs = list(zip(dialect.names, columns, strict=True))
    for position, (name, column) in enumerate(pairs, 1):
        if not name and column.null_count < len(column):
            for index in pc.indices_nonzero(pc.not_equal(column, "")).to_pylist():
                yield index, f"column {position} has a value but no name. Pass --names"
    named = [(name, column) for name, column in pairs if name]
    if len(named) > 1 and pc.any(pc.ends_with(named[0][1], named[0][0])).as_py():
        same = (pc.equal(pc.utf8_trim(column, " \ufeff"), name) for name, column in named)
        for index in pc.indices_nonzero(reduce(pc.and_, same)).to_pylist():
            yield index, "the header stands here again. Set it aside with --dead-letters"
