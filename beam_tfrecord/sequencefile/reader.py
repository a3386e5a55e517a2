"""Reads SequenceFiles without a pipeline."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple, Self

from beam_tfrecord.core.blocks import MAX_RECORD_BYTES
from beam_tfrecord.core.files import open_source
from beam_tfrecord.core.patterns import FilePattern, file_identity, match_files
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.sequencefile.decoding import Pair, PairDecoder
from beam_tfrecord.sequencefile.header import Header, read_header
from beam_tfrecord.sequencefile.splitting import read_range
from beam_tfrecord.sequencefile.writables import Decoder

_Runs = Generator[tuple[list[Pair], Header, tuple[str, str, int, int]], None, None]


class Position(NamedTuple):
    """The place `records` records behind the sync point at `offset`. It survives JSON.

    `marker` is the file's sync marker in hex, which tells it from a later file of its name.
    """

    path: str
    marker: str
    offset: int
    records: int


class SequenceFileReader:
    """Iterates once over the (key, value) pairs of the files that `path` matches, in order.

    `header` is that of the file being read. `position` is the place of the next pair, from which
    this reader or another resumes with `seek`, or with the argument of that name.
    """

    header: Header

    def __init__(
        self,
        path: FilePattern,
        *,
        raw: bool = False,
        text: str = "str",
        writables: Mapping[str, Decoder] | None = None,
        position: Sequence[Any] | None = None,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        self._decoder = PairDecoder(raw=raw, text=text, writables=writables)
        self._max_record_bytes = max_record_bytes
        self._paths = [file.path for file in match_files(path)]
        self._runs: _Runs | None = None
        self._pairs: list[Pair] = []
        self._unread = iter(self._pairs)
        self.seek(_start_of(self._paths[0]) if position is None else position)

    @property
    def position(self) -> Position:
        path, marker, offset, records = self._end
        return Position(path, marker, offset, records - length_hint(self._unread))

    def seek(self, position: Sequence[Any]) -> None:
        position = Position(*position)
        identities = [file_identity(path) for path in self._paths]
        if file_identity(position.path) not in identities:
            raise ValueError(f"the position is in {position.path}, which this reader does not read")
        with open_source(position.path) as source:
            header = read_header(source)
            found = header.sync if position.offset == header.length else b""
            found = found or source.read(max(position.offset, 0), len(header.sync))
        if position.marker != header.sync_marker.hex():
            raise ValueError(f"{position.path} was replaced since the position was taken")
        if found != header.sync or position.records < 0:
            raise ValueError(f"{position} is no place in that file")
        self.close()
        self.header = header
        self._end: tuple[str, str, int, int] = position  # Behind the pairs that are decoded.
        self._error: BaseException | None = None
        later = self._paths[identities.index(file_identity(position.path)) + 1 :]
        self._runs = _read_on(position, later, self._decoder, self._max_record_bytes)

    def __iter__(self) -> Iterator[Pair]:
        # No Python code runs between two pairs of one run.
        return chain.from_iterable(iter(self._next_pairs, None))

    def __next__(self) -> Pair:
        return next(self._unread, None) or next(iter(self))

    def _next_pairs(self) -> Iterator[Pair] | None:
        while not length_hint(self._unread):
            if self._runs is None:
                raise ValueError("the reader is closed")
            if self._error:  # Trying again must not look like the end of the data.
                raise self._error
            self._pairs.clear()
            try:
                self._pairs, self.header, self._end = next(self._runs)
            except StopIteration:
                return None
            except BaseException as error:
                self._error = error
                raise
            self._unread = iter(self._pairs)
        return self._unread

    def close(self) -> None:
        if self._runs is not None:
            self._end = self.position
            self._runs.close()
        self._runs = None
        self._pairs.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _start_of(path: str) -> Position:
    with open_source(path) as source:
        header = read_header(source)
    return Position(path, header.sync_marker.hex(), header.length, 0)


def _read_on(
    position: Position, later_paths: list[str], decoder: PairDecoder, max_record_bytes: int
) -> _Runs:
    """Runs of pairs from `position` on, each with its header and the position behind it."""
    offset, skip = position.offset, position.records
    for path in [position.path, *later_paths]:
        with open_source(path) as source:
            for block in read_range(source, ByteRange(offset), max_record_bytes=max_record_bytes):
                marker, records = block.header.sync_marker.hex(), block.ordinal + skip
                for pairs in decoder.runs(block, skip):
                    records += len(pairs)
                    yield pairs, block.header, (path, marker, block.sync_point, records)
                skip = max(0, skip - len(block))
        if skip:
            raise ValueError(f"{position} is past the end of that file")
        offset = 0
