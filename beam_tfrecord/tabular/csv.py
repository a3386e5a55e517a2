"""Reads CSV as columns of text. `census` and `cells` give the columns their types."""

import re
from collections import Counter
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

_DELIMITERS = ",;\t|"
_SNIFFED_ROWS = 100
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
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


def sniff(path: str, options: TextOptions) -> Dialect:
    """Finds the delimiter and the header, and refuses a file that leaves either in doubt."""
    lines = _top(path, Dialect(options, "\n", first_line=1 + (options.skip_rows or 0)), bare=True)
    if not len(lines):
        return Dialect(options, ",", first_line=2**62)
    dialect = Dialect(options, options.delimiter or ",", first_line=int(lines.lines[0]))
    if stated := re.fullmatch(rb'"?sep=([\t -!#-~])"?[,;\t]*\n', lines.text[0], re.IGNORECASE):
        delimiter = options.delimiter or stated[1].decode()  # Excel's way to name the delimiter.
        dialect = replace(dialect, delimiter=delimiter, first_line=dialect.first_line + 1)
    elif options.delimiter is None:
        dialect = _with_delimiter(path, dialect)
    top = _top(path, dialect)
    separator = dialect.delimiter.encode()
    if len(top) and top.text[0].count(separator) == top.text[0].count(separator + b" ") > 0:
        dialect = replace(dialect, skip_spaces=options.names is None)
        top = _top(path, dialect)
    if options.names is not None or not len(top):
        names = tuple(options.names or ())
        _check_unique(names, "--names")
        return replace(dialect, names=names)
    return replace(dialect, names=_header(top, dialect), first_line=int(top.lines[0]) + 1)


def read_csv(
    piece: Piece, dialect: Dialect, on_damage: OnDamage | None
) -> Iterator[tuple[Rows, dict[str, pa.Array]]]:
    width = len(dialect.names)
    for run in read_rows(piece, dialect.splitter(), dialect.options.encoding):
        rows = run.take(np.flatnonzero(run.lines >= dialect.first_line))
        if rows.is_last:
            rows = _without_footer(rows, dialect, on_damage)
        for index in np.flatnonzero(rows.widths != width).tolist():
            rows.reject(index, _wrong_width(rows.widths[index], width), on_damage)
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


def _top(path: str, dialect: Dialect, *, bare: bool = False) -> Rows:
    splitter = RowSplitter(10, False, False, False) if bare else dialect.splitter()
    for run_bytes in (1 << 16, None):  # The second is for long rows.
        for rows in read_rows(Piece(path), splitter, dialect.options.encoding, run_bytes):
            if len(chosen := np.flatnonzero(rows.lines >= dialect.first_line)):
                break
        if rows.is_last or len(chosen) >= 8:
            break
    return rows.take(chosen[:_SNIFFED_ROWS])


def _usual_width(top: Rows) -> tuple[int, float]:
    """The width of most rows, and their share. On a tie, that of the first row wins."""
    width, count = Counter(top.widths.tolist()).most_common(1)[0]
    return width, count / len(top)


def _with_delimiter(path: str, dialect: Dialect) -> Dialect:
    scores: dict[str, tuple[bool, bool, float]] = {}
    for delimiter in _DELIMITERS:
        for skip_spaces in (False, True):
            try:
                top = _top(path, replace(dialect, delimiter=delimiter, skip_spaces=skip_spaces))
            except ValueError:  # Under a wrong delimiter, a quote can seem never to close.
                continue
            width, share = _usual_width(top) if len(top) else (0, 0)
            if width > 1 or (len(top) and top.widths[0] > 1):
                score = (bool(top.widths[0] > 1), bool(top.widths[0] == width), share)
                scores[delimiter] = max(score, scores.get(delimiter, score))
            if len(top) and share == 1:
                break
    best = [delimiter for delimiter in scores if scores[delimiter] == max(scores.values())]
    by_name = "\t" if re.search(r"\.(tsv|tab)\b", path, re.IGNORECASE) else ","
    if len(best) > 1 and not (by_name == "\t" and by_name in best):
        raise ValueError(
            f"{path}: both {best[0]!r} and {best[1]!r} could separate the cells. Pass --delimiter"
        )
    return replace(dialect, delimiter=best[0] if len(best) == 1 else by_name)


def _header(top: Rows, dialect: Dialect) -> tuple[str, ...]:
    place, settled = top.place(0), dialect.options.skip_rows is not None
    width, _ = _usual_width(top)
    if top.widths[0] < 0:
        raise ValueError(f"{place}: {_wrong_width(top.widths[0], width)}")
    names = [name.strip() for name in dialect.cells(top, 0)]
    if "\0" in "".join(names):
        raise ValueError(f"{place}: the header holds NUL. If it is UTF-16, pass --encoding")
    if len(names) + 1 == width and len(names) > 1:  # Only the rows may end in a delimiter.
        names.append("")
    body = top.take(1 + np.flatnonzero(top.widths[1:] == len(names)))
    columns = dialect.parse(body) if len(body) else [pa.nulls(0) for _ in names]
    unnamed = [at for at, name in enumerate(names) if not name and any(columns[at].to_pylist())]
    if unnamed == [0] and len(names) > 1:  # As pandas and R write their row labels.
        names[0], unnamed = "index" if "index" not in names else "column_1", []
    if unnamed or len(names) < width:
        raise ValueError(
            f"{place} names {sum(map(bool, names))} of {max(width, len(names))} columns, so it "
            f"may be a title. Pass --skip-rows {_likely_header(top, dialect, width) - 1} to start "
            "further down, --names to name the columns, or another --delimiter"
        )
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    if numbers and numbers != [str(n) for n in range(max(len(numbers), 2))] and not settled:
        raise ValueError(
            f"{place} holds the number {numbers[0]}, so it may be data. Pass --names to name "
            f"the columns, or --skip-rows {top.lines[0] - 1} if it is the header"
        )
    _check_unique(tuple(names), place)
    return tuple(names)


def _likely_header(top: Rows, dialect: Dialect, width: int) -> int:
    """The line of the fullest row near the top, below the first."""
    filled = {
        int(top.lines[index]): sum(map(bool, dialect.cells(top, index)))
        for index in range(1, min(len(top), 20))
        if top.widths[index] == width > 0
    }
    return max(filled, key=lambda line: filled[line], default=int(top.lines[0]) + 1)


def _check_unique(names: tuple[str, ...], place: str) -> None:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ValueError(
                f"{place}: {count} columns are called {name!r}. Pass --skip-rows 1 if the header "
                "is the next row, and also --names to name the columns yourself"
            )


def _wrong_width(found: int, expected: int) -> str:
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
