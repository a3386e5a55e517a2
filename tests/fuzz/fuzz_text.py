"""The splitter of CSV and JSON Lines, and the spelling of cells."""

import contextlib

from beam_tfrecord.core._spans import spans_of
from beam_tfrecord.tabular._text import INTEGER, LONG, RowSplitter, spellings


def check(data):
    flags, data = data[0] if data else 0, data[1:]
    splitter = RowSplitter(b",\t \n"[flags & 3], flags & 4 > 0, flags & 8 > 0, flags & 16 > 0)
    whole, _, taken, lines, _ = splitter.split(data, True)
    assert taken == len(data)
    first, _, taken, first_lines, _ = splitter.split(data[: len(data) // 2], False)
    rest, _, _, rest_lines, _ = splitter.split(data[taken:], True)
    assert (first.tolist() + rest.tolist(), first_lines + rest_lines) == (whole.tolist(), lines)

    cells = data.split(b",")
    for cell, kind in zip(cells, bytes(spellings(spans_of(cells))), strict=True):
        if kind in (INTEGER, LONG):
            assert -(2**63) <= int(cell) < 2**63
        else:
            with contextlib.suppress(ValueError):
                assert b"%d" % int(cell) != cell or not -(2**63) <= int(cell) < 2**63


def seeds():
    text = b'a, "b ""c"" \\"\r\n",-9223372036854775808,007,1.234,1e5,\r\n\n ,,\r"x"y,12,"open'
    return [bytes([flags]) + text for flags in range(32)]
