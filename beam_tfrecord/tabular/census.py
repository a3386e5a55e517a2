"""Decides what a column of text holds from all of its cells, or says why that is in doubt."""

import re
import reprlib
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.tabular._text import CODE, DECIMAL, EMPTY, INTEGER, LONG, TEXT, THOUSAND
from beam_tfrecord.tabular.cells import (
    BOOLEAN,
    COMMA,
    DATE,
    EITHER,
    GROUPED,
    KINDS,
    MEASURE,
    MISSING,
    NUMBERS,
    POINTS,
    SERIAL,
    SPECIAL,
    Rule,
    classify,
    iso_date,
)
from beam_tfrecord.tabular.options import TextOptions

_DATE_FORMATS = [
    *(f"%d{mark}%m{mark}%Y" for mark in "/.-"),
    *(f"%m{mark}%d{mark}%Y" for mark in "/-"),
    *(f"%Y{mark}%m{mark}%d" for mark in "/."),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
]
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|day)(?![a-z]))|Date|Day(?![a-z])")
_NUMERIC = sorted({*NUMBERS["."], *NUMBERS[","]})
_WORDS = [TEXT, BOOLEAN, DATE, MEASURE]
# Among numbers, this few different words or this small a share of them are taken for slips.
_FEW_WORDS = 5
_SMALL_SHARE = 0.05


class Census:
    """Counts the kinds of one column's cells, and keeps the first of each for messages."""

    def __init__(self, name: str, options: TextOptions) -> None:
        self._name, self._options = name, options
        self._counts = np.zeros(KINDS, np.int64)
        self._first: dict[int, tuple[str, str]] = {}
        self._words: set[str] = set()
        self._date_formats = [options.date_format] if options.date_format else _DATE_FORMATS
        self._is_named_date = bool(_DATE_NAME.search(name))
        if options.date_format == SERIAL and not self._is_named_date:  # Any number would fit.
            self._date_formats = []
        self.notes: list[str] = []

    def add(self, cells: pa.Array, place: Callable[[int], str]) -> None:
        if self._counts[TEXT] > 1000 + self._counts[_NUMERIC].sum() and not self._date_formats:
            return  # It is text, and text keeps every value.
        cells, kinds = classify(cells)
        counts = np.bincount(kinds, minlength=KINDS)
        self._counts += counts
        for kind in set(np.flatnonzero(counts).tolist()) - self._first.keys():
            index = int(np.argmax(kinds == kind))
            self._first[kind] = place(index), cells[index].as_py() or ""
        if counts[_WORDS].any() and len(self._words) <= _FEW_WORDS:
            words = pc.unique(cells.filter(np.isin(kinds, _WORDS)))
            self._words.update(words[: _FEW_WORDS + 1].to_pylist())
        if self._date_formats:
            dates = pc.unique(cells.filter((kinds != EMPTY) & (kinds != MISSING)))
            self._date_formats = [
                form
                for form in self._date_formats
                if all(iso_date(date.as_py(), form) for date in dates)
            ]

    @property
    def has_values(self) -> bool:
        return bool(self._first.keys() - {EMPTY, MISSING, SPECIAL})

    @property
    def may_hold_dates(self) -> bool:
        return bool(self._date_formats)

    def rule(self, stated: pa.DataType | None, *, semicolons: bool, lenient: bool) -> Rule:
        """With `lenient`, slips among numbers do not stop it: the read sets their rows aside."""
        if stated is not None:
            if pa.types.is_integer(stated) or pa.types.is_floating(stated):
                return replace(self._number_rule(stated, self._decimal(semicolons)), stated=True)
            is_dated = pa.types.is_temporal(stated) and self._has(DATE, TEXT, INTEGER)
            return Rule(stated, ".", self._date_format() if is_dated else None, stated=True)
        text = pa.large_string()
        if not self._has(*_NUMERIC, *_WORDS, CODE):
            return Rule(text)
        if dated := self.rule_for_dates():
            return dated
        if not self._has(*_NUMERIC, CODE, TEXT, DATE, MEASURE):
            return Rule(pa.bool_())
        if 2 * self._counts[DATE] > self._counts.sum() - self._counts[EMPTY]:
            self._note(DATE, "no one --date-format fits the column, so it is kept as written")
        if not self._is_numeric(lenient):
            return Rule(text)
        decimal = self._decimal(semicolons)
        if self._options.decimal and not lenient:
            for kind in filter(self._has, set(_NUMERIC) - set(NUMBERS[decimal])):
                raise self._doubt(kind, f"which --decimal {decimal} cannot read", "--dead-letters")
        if self._has(MISSING):
            self._note(MISSING, "such cells are read as missing")
        fractions = (DECIMAL, THOUSAND, SPECIAL) if decimal == "." else (COMMA, EITHER, SPECIAL)
        if not self._has(*fractions, GROUPED):
            first = self._first.get(INTEGER, ("", ""))[1]
            if self._is_named_date and re.fullmatch(r"[2-5]\d{4}", first):
                self._note(INTEGER, "if these are a spreadsheet's dates, pass --date-format serial")
            return self._number_rule(pa.int64(), decimal)
        if self._has(LONG):
            raise self._doubt(LONG, "too long for a float, among fractions", self._as("float"))
        return self._number_rule(pa.float64(), decimal)

    def rule_for_dates(self) -> Rule | None:
        """The rule that respells the cells, if all are dates of one format."""
        if not self._has(*_NUMERIC, *_WORDS, CODE) or not (date_format := self._date_format()):
            return None
        self._note(DATE, f"its dates are read as {date_format}, and kept as ISO 8601 text")
        return Rule(pa.large_string(), date_format=date_format)

    def rule_for_text(self) -> Rule:
        """For what the file itself marks as text: it stays, unless `--date-format` fits it."""
        if self._has(*_NUMERIC, *_WORDS) and self._date_formats:
            if self._options.date_format:
                return Rule(pa.large_string(), date_format=self._options.date_format)
            self._note(DATE, "it is kept as written. --date-format respells dates in ISO 8601")
        elif self._has(*_NUMERIC) and not self._has(*_WORDS, CODE):
            kind = next(kind for kind in _NUMERIC if self._has(kind))
            self._note(kind, f"it is kept as text. {self._as('float')} or =int reads numbers")
        return Rule(pa.large_string())

    def _number_rule(self, arrow: pa.DataType, decimal: str) -> Rule:
        is_settled = bool(self._options.decimal) or decimal == "," or self._has(GROUPED)
        return Rule(arrow, decimal, separators=is_settled)

    def _is_numeric(self, lenient: bool) -> bool:
        numbers, words = self._counts[_NUMERIC].sum(), self._counts[_WORDS].sum()
        if self._has(CODE):
            if not words:
                self._note(CODE, "the column is kept as text, so that no digit is lost")
            return False
        if not self._has(*set(_NUMERIC) - {SPECIAL, POINTS}) and (words or self._has(POINTS)):
            if self._has(MEASURE) and words == self._counts[MEASURE]:
                self._note(MEASURE, "numbers with units are kept as text")
            return bool(not words and self._options.decimal == ",")
        if not words:
            return True
        few = len(self._words) <= _FEW_WORDS or words < _SMALL_SHARE * numbers
        if words > numbers or not few:
            return False
        if lenient:
            return True
        kind = next(kind for kind in self._first if kind in _WORDS)
        raise self._doubt(
            kind,
            "among numbers",
            f"--null {shlex.quote(self._first[kind][1][:40])} if it means no value, "
            "--dead-letters to set such rows aside, --skip-rows if the header is further down",
        )

    def _decimal(self, semicolons: bool) -> str:
        if self._options.decimal:
            return self._options.decimal
        point, comma = self._has(DECIMAL, GROUPED), self._has(COMMA, POINTS)
        # Elsewhere than between semicolons, 1,2 may as well be a list.
        if comma and not point and semicolons:
            return ","
        doubts = [COMMA, POINTS]
        if not point or not self._has(GROUPED):
            doubts += [EITHER, THOUSAND] if semicolons and not point else [EITHER]
        for kind in filter(self._has, doubts):
            advice = "--decimal . or --decimal , to say which sign starts the fraction"
            raise self._doubt(kind, "which can be read in two ways", advice)
        return "."

    def _date_format(self) -> str | None:
        forms = self._date_formats
        if len({re.sub("%[bB]", "", form) for form in forms}) > 1:
            advice = f"--date-format {forms[0]} or --date-format {forms[1]}"
            raise self._doubt(DATE, "whose day and month could be either way round", advice)
        return forms[0] if forms else None

    def _has(self, *kinds: int) -> bool:
        return any(kind in self._first for kind in kinds)

    def _as(self, type_name: str) -> str:
        return "--type " + shlex.quote(f"{self._name}={type_name}")

    def _holds(self, kinds: Iterable[int]) -> str:
        place, value = next(self._first[kind] for kind in kinds if kind in self._first)
        return f"{place}: column {self._name!r} holds {reprlib.repr(value)}"

    def _note(self, kind: int, remark: str) -> None:
        self.notes.append(f"{self._holds([kind, *_WORDS, *_NUMERIC, CODE])}: {remark}")

    def _doubt(self, kind: int, why: str, advice: str) -> ValueError:
        keep = f"{self._as('text')} to keep the column as it is written"
        return ValueError(f"{self._holds([kind, *_WORDS])}, {why}. Pass {advice}, or {keep}")
