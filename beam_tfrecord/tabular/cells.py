"""Reads cells of text as numbers, truth values and dates, and says which cells are none."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_tfrecord.core._spans import Spans, spans_between
from beam_tfrecord.tabular._text import (
    CODE,
    DECIMAL,
    EMPTY,
    INTEGER,
    LONG,
    TEXT,
    THOUSAND,
    spellings,
)

MISSING, BOOLEAN, SPECIAL, EITHER, GROUPED, COMMA, POINTS, DATE, MEASURE, KINDS = range(7, 17)

_GAP = r"\x{a0}\x{202f}'’"
_LEAD = r"[-+]?[1-9]\d{0,2}"
# The first pattern that fits gives a cell its kind.
_PATTERNS = {
    MISSING: r"(?i)na|n/a|#n/a|<na>|null|none|\\N",
    BOOLEAN: r"(?i)true|false",
    SPECIAL: r"(?i)[-+]?(nan|inf|infinity)",
    EITHER: rf"{_LEAD},\d{{3}}",
    GROUPED: rf"{_LEAD}(,\d{{3}})+(\.\d+)?|{_LEAD}([{_GAP}]\d{{3}})+\.\d+",
    COMMA: rf"([-+]?(0|[1-9]\d*)|{_LEAD}([. {_GAP}]\d{{3}})+),\d+([eE][-+]?\d+)?",
    POINTS: rf"{_LEAD}([.{_GAP}]\d{{3}})+",
    DATE: r"\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4}|\d{4}[/.]\d\d?[/.]\d\d?"
    r"|[A-Za-z]{3,9} \d\d?, \d{4}",
    MEASURE: r"-?\p{Sc} ?-?\d[\d.,]*|-?\d[\d.,]*( ?[%\p{Sc}]|[ \x{a0}][\pL°/]{1,5})",
}
_ANY = "|".join(f"(?:{pattern})" for pattern in _PATTERNS.values())
# With a true minus sign or in full-width characters, as typesetting and CJK keyboards give them.
_TYPESET_NUMBER = r"[-+−－＋]?[\d０-９][\d０-９.．,，]*([eE][-+−]?\d+)?"
# The kinds that are numbers, by the character before the fraction.
NUMBERS = {
    ".": (INTEGER, LONG, DECIMAL, THOUSAND, SPECIAL, EITHER, GROUPED),
    ",": (INTEGER, LONG, THOUSAND, SPECIAL, EITHER, COMMA, POINTS),
}

SERIAL = "serial"  # The date format of a spreadsheet's day numbers.
_DAY_ZERO = datetime.date(1899, 12, 30)

Kinds = NDArray[np.uint8]


def spans_of_text(cells: pa.Array) -> Spans:
    """Of a `large_string` or `large_binary` array."""
    _, offsets, data = cells.buffers()
    bounds = offsets.slice(8 * cells.offset, 8 * len(cells) + 8) if len(cells) else bytes(8)
    spans: Spans = spans_between(data or b"", bounds)
    return spans


def classify(cells: pa.Array) -> tuple[pa.Array, Kinds]:
    """The cells without the spaces around them and with numbers in ASCII, and their kinds."""
    kinds = _spellings(cells)
    if not (kinds == TEXT).any():
        return cells, kinds
    cells = _with_ascii_numbers(pc.utf8_trim_whitespace(cells))
    kinds = _spellings(cells)
    texts = cells.filter(kinds == TEXT).dictionary_encode()
    found = np.full(len(texts.dictionary), TEXT, np.uint8)
    if _fits(texts.dictionary, _ANY).any():
        for kind, pattern in reversed(_PATTERNS.items()):
            found[_fits(texts.dictionary, pattern)] = kind
    kinds[kinds == TEXT] = found[texts.indices.to_numpy()]
    return cells, kinds


@lru_cache(1 << 16)
def iso_date(text: str, date_format: str) -> str | None:
    if date_format == SERIAL:  # Before day 61, spreadsheets disagree about the count.
        is_serial = text.isascii() and text.isdigit() and len(text) < 7 and int(text) > 60
        return (_DAY_ZERO + datetime.timedelta(int(text))).isoformat() if is_serial else None
    try:
        moment = datetime.datetime.strptime(text, date_format)
    except ValueError:
        return None
    has_time = any(field in date_format for field in ("%H", "%I", "%T", "%R", "%X", "%c"))
    return (moment if has_time else moment.date()).isoformat()


@dataclass(frozen=True)
class Rule:
    """How a column of text is read. Only a `stated` type, the user's, reads 007 as 7.

    With a `date_format`, dates are first respelled in ISO 8601. A number with separators fits
    only if the rule was made for such, as 1,234 can be read in two ways.
    """

    type: pa.DataType
    decimal: str = "."
    date_format: str | None = None
    stated: bool = False
    separators: bool = False

    def apply(self, cells: pa.Array) -> tuple[pa.Array, NDArray[np.bool_]]:
        """The values, and which cells did not fit and are null among them."""
        if self.date_format is None and is_text(self.type):
            return cells, np.zeros(len(cells), bool)
        cells, kinds = classify(cells)
        absent = (kinds == EMPTY) | (kinds == MISSING)
        if self.date_format:
            values = self._dates(cells)
        elif pa.types.is_boolean(self.type):
            values = _cast(_only(cells, _fits(cells, "(?i)true|false|0|1")), self.type)
        elif pa.types.is_temporal(self.type):
            values = _cast(_only(cells, _fits(cells, r"\d+[-:].*")), self.type)
        else:
            values = self._numbers(cells, kinds)
        return values, ~absent & _mask(values.is_null())

    def _dates(self, cells: pa.Array) -> pa.Array:
        encoded = cells.dictionary_encode()
        dates = [iso_date(text, self.date_format) for text in encoded.dictionary.to_pylist()]
        return _cast(pa.array(dates, pa.large_string()), self.type).take(encoded.indices)

    def _numbers(self, cells: pa.Array, kinds: Kinds) -> pa.Array:
        is_float = pa.types.is_floating(self.type)
        allowed = np.zeros(KINDS, bool)
        allowed[list(NUMBERS[self.decimal])] = True
        allowed[[EITHER, GROUPED]] &= self.separators
        # Where a sample held only whole numbers, a later 12.000 may be 12 or 12000.
        allowed[THOUSAND] = self.stated or self.separators or is_float
        allowed[CODE] = self.stated
        allowed[LONG] = self.stated or not is_float
        present = (np.bincount(kinds, minlength=KINDS) > 0) & allowed
        cells = _only(cells, allowed[kinds])
        if self.decimal == "," or present[[EITHER, GROUPED]].any():
            group = "." if self.decimal == "," else ","
            cells = pc.replace_substring_regex(cells, f"[{group} {_GAP}]", "")
            cells = pc.replace_substring(cells, ",", ".")
        if is_float:
            values = _cast(cells, pa.float64())
            # A number too large for a double is not infinity.
            return _only(values, ~_mask(pc.is_inf(values)) | (kinds == SPECIAL))
        is_plain = not present[LONG + 1 :].any() and not pc.any(pc.starts_with(cells, "+")).as_py()
        if pa.types.is_integer(self.type) and not is_plain:
            cells = pc.replace_substring_regex(cells, r"^\+|\.0*$", "")
            cells = _only(cells, _fits(cells, r"-?\d+"))
        return _cast(cells, self.type)


def is_text(arrow: pa.DataType) -> bool:
    return arrow in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _with_ascii_numbers(cells: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(cells)).as_py():
        return cells
    is_number = _fits(cells, _TYPESET_NUMBER)
    numbers = pc.replace_substring(pc.utf8_normalize(cells.filter(is_number), "NFKC"), "−", "-")
    return pc.replace_with_mask(cells, is_number, numbers)


def _spellings(cells: pa.Array) -> Kinds:
    kinds = np.frombuffer(spellings(spans_of_text(cells)), np.uint8).copy()
    if cells.null_count:
        kinds[_mask(cells.is_null())] = EMPTY
    return kinds


def _mask(flags: pa.Array) -> NDArray[np.bool_]:
    flags = flags.fill_null(False) if flags.null_count else flags
    mask: NDArray[np.bool_] = flags.to_numpy(zero_copy_only=False)
    return mask


def _fits(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return _mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def _only(values: pa.Array, kept: NDArray[np.bool_]) -> pa.Array:
    return values if kept.all() else pc.if_else(kept, values, pa.scalar(None, values.type))


def _cast(cells: pa.Array, arrow: pa.DataType) -> pa.Array:
    """A cell that does not fit becomes null."""
    try:
        return cells.cast(arrow)
    except pa.ArrowInvalid:
        encoded = cells.dictionary_encode()
    return pa.concat_arrays(list(_cast_halves(encoded.dictionary, arrow))).take(encoded.indices)


def _cast_halves(cells: pa.Array, arrow: pa.DataType) -> Iterator[Any]:
    try:
        yield cells.cast(arrow)
        return
    except pa.ArrowInvalid:
        middle = len(cells) // 2
    if not middle:
        yield pa.nulls(1, arrow)
        return
    yield from _cast_halves(cells[:middle], arrow)
    yield from _cast_halves(cells[middle:], arrow)
