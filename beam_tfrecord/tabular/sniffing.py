"""Works out a CSV file's delimiter and header from its first rows."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from beam_tfrecord.tabular.csv import Dialect, wrong_width
from beam_tfrecord.tabular.options import TextOptions
from beam_tfrecord.tabular.rows import Piece, Rows, line_splitter, read_rows

_DELIMITERS = ",;\t|"
_SNIFFED_ROWS = 100
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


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


def _top(path: str, dialect: Dialect, *, bare: bool = False) -> Rows:
    splitter = line_splitter() if bare else dialect.splitter()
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
        raise ValueError(f"{place}: {wrong_width(top.widths[0], width)}")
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
