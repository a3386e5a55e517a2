"""Streams a text file as runs of whole rows, each of which knows its line."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.core.errors import CorruptFileError, Damage, OnDamage
from beam_tfrecord.core.files import open_source
from beam_tfrecord.tabular._text import RowSplitter
from beam_tfrecord.tabular.formats import stream_compression
from beam_tfrecord.tfrecord.streams import Inflation

RUN_BYTES = 2 << 20
PIECE_BYTES = 32 << 20
MAX_ROW_BYTES = 256 << 20


class Piece(NamedTuple):
    """One worker's bytes of text or Parquet row groups. `line` numbers its first line or row."""

    path: str
    start: int = 0
    stop: int | None = None
    line: int = 1


@dataclass(frozen=True)
class Rows:
    """`facts` has each row's line, offset in the text, length and number of cells."""

    path: str
    text: Spans
    facts: NDArray[np.int64]
    is_last: bool = False
    empty_rows: int = 0

    def __len__(self) -> int:
        return len(self.text)

    @property
    def lines(self) -> NDArray[np.int64]:
        return self.facts[:, 0]

    @property
    def widths(self) -> NDArray[np.int64]:
        return self.facts[:, 3]

    def take(self, indices: Sequence[int] | NDArray[Any]) -> "Rows":
        chosen = np.asarray(indices, np.int64)
        if len(chosen) == len(self):
            return self
        return Rows(self.path, self.text.take(chosen.tolist()), self.facts[chosen], self.is_last)

    def place(self, index: int) -> str:
        return f"{self.path}, line {self.lines[index]}"

    def reject(self, index: int, cause: str, on_damage: OnDamage | None) -> None:
        if on_damage is None:
            raise ValueError(f"{self.place(index)}: {cause}")
        line, offset, length, _ = self.facts[index].tolist()
        on_damage(Damage(self.path, offset, length, f"line {line}: {cause}", self.text[index][:-1]))


def line_splitter() -> RowSplitter:
    return RowSplitter(ord("\n"), False, False, False)


def read_rows(
    piece: Piece, splitter: RowSplitter, encoding: str | None, run_bytes: int | None = None
) -> Iterator[Rows]:
    """The last run holds at least `run_bytes` of the piece, or all of it, and may have no rows."""
    run_bytes = run_bytes or RUN_BYTES
    offset, line = piece.start, piece.line
    held = memoryview(b"")
    blocks = _text_blocks(piece, encoding, run_bytes)
    ahead = _at_least(run_bytes, blocks)
    while True:
        current = ahead + _at_least(len(held) - run_bytes, blocks)  # A long row doubles the read.
        ahead = _at_least(run_bytes, blocks)
        final = sum(map(len, ahead)) < run_bytes
        data = memoryview(b"".join([held, *current, *(ahead if final else ())]))
        if offset == 0 and bytes(data[:3]) == codecs.BOM_UTF8:
            data, offset = data[3:], 3
        text, found, taken, lines, empty_rows = splitter.split(data, final)
        _check_utf8(data[:taken], piece.path, line)
        facts = np.frombuffer(found, np.int64).reshape(-1, 4) + np.array([line, offset, 0, 0])
        if taken or final:
            yield Rows(piece.path, text, facts, final and piece.stop is None, empty_rows)
        if final:
            return
        held, offset, line = data[taken:], offset + taken, line + lines
        if len(held) > MAX_ROW_BYTES:
            raise ValueError(
                f"{piece.path}, line {line}: the row is longer than the limit of "
                f"{MAX_ROW_BYTES >> 20} MiB. Perhaps a quote never closes"
            )


def cut(path: str, size: int, splitter: RowSplitter, encoding: str | None) -> Iterator[Piece]:
    """A line break may lie inside quotes, so only a scan from the start finds safe cuts."""
    piece = Piece(path)
    with open_source(path) as source:
        is_plain = encoding is None and stream_compression(source.read(0, 32)) is None
    if is_plain and size > 2 * PIECE_BYTES:
        for rows in read_rows(piece, splitter, None):
            if len(rows) and rows.facts[0, 1] - piece.start >= PIECE_BYTES:
                line, offset = rows.facts[0, :2].tolist()
                yield piece._replace(stop=offset)
                piece = Piece(path, offset, None, line)
    yield piece


def _at_least(size: int, blocks: Iterator[bytes]) -> list[bytes]:
    taken: list[bytes] = []
    while size > 0 and (block := next(blocks, None)) is not None:
        taken.append(block)
        size -= len(block)
    return taken


def _text_blocks(piece: Piece, encoding: str | None, size: int) -> Iterator[bytes]:
    blocks = _stored_blocks(piece, size)
    if encoding is None:
        yield from blocks
        return
    try:
        yield from map(str.encode, codecs.iterdecode(blocks, encoding))
    except UnicodeError as error:
        raise ValueError(f"{piece.path} is not {encoding} text: {error}") from None


def _stored_blocks(piece: Piece, size: int) -> Iterator[bytes]:
    with open_source(piece.path) as source:
        stop = source.size if piece.stop is None else piece.stop
        source.expect(stop if size >= RUN_BYTES else 0)  # Small runs are for a look at the top.
        if compression := stream_compression(source.read(0, 32)):
            inflation = Inflation(source, compression, 0, stop)
            yield from inflation.all_streams()
            if inflation.fault:
                raise CorruptFileError(piece.path, inflation.position, inflation.fault)
            return
        for offset in range(piece.start, stop, size):
            yield source.read(offset, min(size, stop - offset))


def _check_utf8(data: memoryview, path: str, line: int) -> None:
    try:
        str(data, "utf-8")
    except UnicodeDecodeError as error:
        line += len(bytes(data[: error.start + 1]).splitlines()) - 1
        raise ValueError(
            f"{path}, line {line}: the text is not UTF-8. "
            "Name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
