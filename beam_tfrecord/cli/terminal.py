"""Text that is safe and easy to read on a terminal."""

import contextlib
import sys
import unicodedata
from collections.abc import Iterator, Sequence


def escaped(text: str) -> str:
    """Control characters could move the cursor or reorder the line, so they are spelled out."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def note(text: str) -> None:
    print(f"note: {escaped(text)}", file=sys.stderr)


@contextlib.contextmanager
def status(text: str) -> Iterator[None]:
    """Shows what is going on while it lasts, on a terminal only."""
    shows = sys.stderr.isatty()
    print(f"{text}..." * shows, end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        print("\r\033[K" * shows, end="", file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    rows = [list(map(escaped, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        )
        print("  ".join(cells).rstrip())


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(one) in "WF" for one in text)
