"""Finds the rows of CSV and JSON Lines, and tells how the cells of a column spell numbers.

pyarrow's readers give no line numbers, accept a quote that never closes, and read 007 as 7.
"""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.core._spans import Span, Spans, span_at
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memchr, memcpy, memset

from beam_tfrecord.core._spans import spans_between

# What stands in place of a row's number of cells where its quotes are wrong.
TEXT_AFTER_QUOTE, UNCLOSED_QUOTE = -1, -2

# LONG is past 2^53. CODE is digits that a number would lose, as in 007. THOUSAND is like 1.234.
EMPTY, INTEGER, LONG, CODE, DECIMAL, THOUSAND, TEXT = range(7)

_TAB = cython.declare(cython.int, 9)
_LF = cython.declare(cython.int, 10)
_CR = cython.declare(cython.int, 13)
_SPACE = cython.declare(cython.int, 32)
_QUOTE = cython.declare(cython.int, 34)
_PLUS = cython.declare(cython.int, 43)
_MINUS = cython.declare(cython.int, 45)
_POINT = cython.declare(cython.int, 46)
_ZERO = cython.declare(cython.int, 48)
_BACKSLASH = cython.declare(cython.int, 92)
_E = cython.declare(cython.int, 101)


@cython.final
@cython.cclass
class RowSplitter:
    """A `delimiter` of 10 makes each line one cell. With `backslash`, \\" is a quote in a cell."""

    delimiter: cython.int
    quotes: cython.bint
    backslash: cython.bint
    skip_spaces: cython.bint
    # The state of one call, which reads `data[at:end]` and has written `size` bytes to `out`.
    data: cython.p_const_uchar
    at: int64_t
    end: int64_t
    out: cython.p_uchar
    size: int64_t
    lines: int64_t
    filled: cython.bint

    def __init__(self, delimiter: int, quotes: bool, backslash: bool, skip_spaces: bool) -> None:
        self.delimiter, self.skip_spaces = delimiter, skip_spaces
        self.quotes, self.backslash = quotes, backslash

    def split(self, data: Any, final: cython.bint) -> tuple[Any, Any, int, int, int]:
        """Takes the whole rows that `data` starts with, and leaves out those that are blank.

        Returns the rows in RFC 4180's quoting, each with a line feed; four int64 for each (line
        from 0, start, length, number of cells); the bytes and the lines taken; and how many rows
        were left out that held only delimiters.
        """
        source: Spans = Spans(data)
        text: Buffer = Buffer(source.base_size + 1)
        offsets: Buffer = Buffer()
        facts: Buffer = Buffer()
        memset(claim(offsets, 8), 0, 8)
        self.data, self.end = source.base, source.base_size
        self.out = claim(text, self.end + 1)
        self.at = self.size = self.lines = 0
        taken: int64_t = 0
        lines: int64_t = 0
        size: int64_t = 0
        empty: int64_t = 0
        while self.at < self.end:
            cells: int64_t = self.row()
            if not final and self.end - self.at < 2:  # The row, or its CRLF, may go on.
                break
            self.line_end()
            if self.filled:
                self.put(_LF)
                size = self.size
                cython.cast(cython.p_longlong, claim(offsets, 8))[0] = size
                fact: cython.p_longlong = cython.cast(cython.p_longlong, claim(facts, 32))
                fact[0], fact[1], fact[2], fact[3] = lines, taken, self.at - taken, cells
            else:
                self.size = size
                empty += cells > 1
            taken, lines = self.at, self.lines
        text.size = size
        return spans_between(text, offsets), facts, taken, lines, empty

    @cython.cfunc
    @cython.exceptval(check=False)
    def row(self) -> int64_t:
        cells: int64_t = 1
        fault: int64_t = 0
        self.filled = False
        if self.delimiter == _LF:
            self.line()
            return 1
        while True:
            if self.skip_spaces:
                self.spaces()
            if self.quotes and self.at < self.end and self.data[self.at] == _QUOTE:
                if not self.quoted():
                    return -2
                self.spaces()
                if self.bare():
                    fault = -1
            else:
                self.bare()
            if self.at == self.end or self.data[self.at] == _LF or self.data[self.at] == _CR:
                return fault or cells
            self.put(self.delimiter)
            self.at += 1
            cells += 1

    @cython.cfunc
    @cython.exceptval(check=False)
    def line(self) -> cython.void:  # type: ignore[return]
        """Copies a line without its indent."""
        while self.at < self.end and (self.data[self.at] == _SPACE or self.data[self.at] == _TAB):
            self.at += 1
        while self.at < self.end and self.data[self.at] != _LF and self.data[self.at] != _CR:
            # In steps, or a file with one kind of line end is searched to its end for the other.
            text = cython.cast(cython.p_const_uchar, cython.address(self.data[self.at]))
            count: int64_t = _before(_CR, text, _before(_LF, text, min(self.end - self.at, 512)))
            memcpy(cython.address(self.out[self.size]), text, count)
            self.at, self.size, self.filled = self.at + count, self.size + count, True

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def bare(self) -> int64_t:
        """Copies up to the cell's end, and returns how many bytes that was."""
        text = cython.address(self.data[self.at])
        out = cython.address(self.out[self.size])
        delimiter: cython.int = self.delimiter
        room: int64_t = self.end - self.at
        count: int64_t = 0
        filled: cython.bint = self.filled
        while count < room:
            byte: cython.int = text[count]
            if byte == delimiter or byte == _LF or byte == _CR:  # noqa: SIM109
                break
            filled |= (byte != _SPACE) & (byte != _TAB)
            out[count] = byte
            count += 1
        self.at, self.size, self.filled = self.at + count, self.size + count, filled
        return count

    @cython.cfunc
    @cython.exceptval(check=False)
    def quoted(self) -> cython.bint:
        """Copies a cell from its opening quote, and returns whether it closes."""
        self.filled = True
        self.put(_QUOTE)
        self.at += 1
        while self.at < self.end:
            byte: cython.int = self.data[self.at]
            self.at += 1
            following: cython.int = self.data[self.at] if self.at < self.end else -1
            escapes: cython.bint = self.backslash and byte == _BACKSLASH
            if following == _QUOTE and (escapes or byte == _QUOTE):
                self.put(_QUOTE)
                self.put(_QUOTE)
                self.at += 1
                continue
            self.put(byte)
            if byte == _QUOTE:
                return True
            if escapes and following == _BACKSLASH:
                self.at += 1
            self.lines += byte == _LF or (byte == _CR and following != _LF)
        return False

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def spaces(self) -> cython.void:  # type: ignore[return]
        while self.at < self.end and self.data[self.at] == _SPACE and self.delimiter != _SPACE:
            self.at += 1

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def line_end(self) -> cython.void:  # type: ignore[return]
        if self.at < self.end and self.data[self.at] == _CR:
            self.at += 1
        if self.at < self.end and self.data[self.at] == _LF:
            self.at += 1
        self.lines += 1

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def put(self, byte: cython.int) -> cython.void:  # type: ignore[return]
        self.out[self.size] = byte
        self.size += 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _before(byte: cython.int, text: cython.p_const_uchar, size: int64_t) -> int64_t:
    found: cython.size_t = cython.cast(cython.size_t, memchr(text, byte, size))
    return found - cython.cast(cython.size_t, text) if found else size


def spellings(cells: Spans) -> Any:
    """A byte for each cell: EMPTY, one of the spellings of a number, or TEXT."""
    if cells is None:
        raise TypeError("expected Spans")
    found: Buffer = Buffer(cells.count)
    codes: cython.p_uchar = claim(found, cells.count)
    for index in range(cells.count):
        cell: Span = span_at(cells, index)
        codes[index] = _spelling(cell.data, cell.size)
    return found


@cython.cfunc
@cython.exceptval(check=False)
def _spelling(text: cython.p_const_uchar, size: int64_t) -> cython.int:
    """The results are EMPTY to TEXT, as C literals."""
    if size == 0:
        return 0
    start: int64_t = text[0] == _MINUS or text[0] == _PLUS
    at: int64_t = _past_digits(text, start, size)
    whole: int64_t = at - start
    padded: cython.bint = whole > 1 and text[start] == _ZERO
    if at == size and whole:
        if padded or whole > 19 or (text[0] == _PLUS and whole > 6):
            return 3
        value: uint64_t = 0
        for index in range(start, size if whole > 15 else start):
            value = 10 * value + (text[index] - _ZERO)
        if (value - (value > 0 and text[0] == _MINUS)) >> 63:
            return 3
        return 2 if value >> 53 else 1
    fraction: int64_t = 0
    if at < size and text[at] == _POINT:
        fraction = _past_digits(text, at + 1, size) - at - 1
        at += 1 + fraction
    if whole + fraction == 0:
        return 6
    if at == size and fraction == 3 and 0 < whole <= 3 and text[start] != _ZERO:
        return 5
    if at + 1 < size and text[at] | 32 == _E:
        start = at + 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        at = _past_digits(text, start, size)
        if at == start:
            return 6
    return 6 if at < size else 3 if padded else 4


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _past_digits(text: cython.p_const_uchar, at: int64_t, size: int64_t) -> int64_t:
    while at < size and _ZERO <= text[at] <= _ZERO + 9:
        at += 1
    return at
