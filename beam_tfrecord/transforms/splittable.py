"""The splittable DoFn that reads blocks of either format."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker

from beam_tfrecord.core.blocks import BLOCK_BYTES, Block
from beam_tfrecord.core.errors import Damage
from beam_tfrecord.core.ranges import NO_END, ByteRange
from beam_tfrecord.reading.blocks import BlockReader
from beam_tfrecord.transforms.common import BulkCoder, count


@dataclass(frozen=True)
class FileToRead:
    """`block_bytes` travels with the file, as side inputs fail on some runners' SDFs."""

    path: str
    size: int
    block_bytes: int


@dataclass(frozen=True)
class Found:
    """A block, and the damage that came before it. Tagged outputs fail on some runners' SDFs."""

    block: Block | None
    damage: list[Damage]

    @property
    def nbytes(self) -> int:
        return self.block.records.nbytes if self.block else 0


beam.coders.registry.register_coder(Found, BulkCoder)


class _WholeFile(OffsetRange):
    """The cells of a file that one reader must stream. They only show its progress."""


class _Tracker(OffsetRestrictionTracker):
    _started = False

    def try_claim(self, position: int) -> bool:
        self._started = True
        return bool(super().try_claim(position))

    def try_split(self, fraction_of_remainder: float) -> Any:
        if isinstance(self.current_restriction(), _WholeFile):
            return None
        return super().try_split(fraction_of_remainder)

    def check_done(self) -> None:
        if self._started:  # BundleBasedDirectRunner asks before it runs the generator.
            super().check_done()


class _TrackedRange(ByteRange):
    """Claims whole cells. The last cell runs to the file's real end, whatever size was listed."""

    def __init__(self, tracker: Any, cell_bytes: int, cells: int) -> None:
        self._tracker, self._cell_bytes, self._cells = tracker, cell_bytes, cells
        self._next_cell = tracker.current_restriction().start
        self._refused = False
        super().__init__(self._next_cell * cell_bytes)

    @property
    def end(self) -> int:
        return self._start_of(self._tracker.current_restriction().stop)

    def claim(self, position: int) -> int:
        cell = min(position // self._cell_bytes, self._cells - 1)
        if cell >= self._next_cell and not self._refused:
            self._refused = not self._tracker.try_claim(cell)
            self._next_cell = cell + 1
        return self.end if self._refused else self._start_of(self._next_cell)

    def claim_the_rest(self) -> None:
        """A reader that has returned has found no further sync point in the range."""
        self.claim(NO_END)

    def _start_of(self, cell: int) -> int:
        return NO_END if cell >= self._cells else cell * self._cell_bytes


class ReadBlocks(beam.DoFn, beam.RestrictionProvider):
    """Turns `FileToRead` into `Found`. Its restriction counts cells of the stored file."""

    def __init__(
        self, reader: BlockReader, bundle_bytes: int, *, splittable: bool, dead_letters: bool
    ) -> None:
        self._reader = reader
        self._cell_bytes = min(BLOCK_BYTES, bundle_bytes)
        self._bundle_cells = bundle_bytes // self._cell_bytes
        self._splittable = splittable
        self._dead_letters = dead_letters

    def initial_restriction(self, file: FileToRead) -> OffsetRange:
        cells = self._cells(file)
        splits = self._splittable and cells > 1
        if splits and self._reader.can_split(file.path, dead_letters=self._dead_letters):
            return OffsetRange(0, cells)
        return _WholeFile(0, cells)

    def split(self, file: FileToRead, cells: OffsetRange) -> Iterator[OffsetRange]:
        parts = -(-cells.size() // self._bundle_cells)
        if isinstance(cells, _WholeFile) or parts <= 1:
            yield cells
            return
        # An even number of equal parts keeps few workers equally busy where none is split later.
        parts = min(parts + parts % 2, cells.size())
        bounds = [cells.start + cells.size() * part // parts for part in range(parts + 1)]
        yield from starmap(OffsetRange, pairwise(bounds))

    def create_tracker(self, cells: OffsetRange) -> _Tracker:
        return _Tracker(cells)

    def restriction_size(self, file: FileToRead, cells: OffsetRange) -> int:
        start, stop = cells.start * self._cell_bytes, cells.stop * self._cell_bytes
        return int(min(stop, file.size) - min(start, file.size))

    def process(
        self,
        file: FileToRead,
        tracker: Any = beam.DoFn.RestrictionParam(),  # noqa: B008
    ) -> Iterator[Found]:
        cells = tracker.current_restriction()
        if cells.start >= cells.stop:
            return
        if cells.start == 0:
            FileSystems.report_source_lineage(file.path)
        tracked = _TrackedRange(tracker, self._cell_bytes, self._cells(file))
        whole = isinstance(cells, _WholeFile)
        damage: list[Damage] = []
        on_damage = damage.append if self._dead_letters else None
        reader = replace(self._reader, block_bytes=file.block_bytes)
        for block in reader.read(file.path, ByteRange() if whole else tracked, on_damage):
            if whole:
                tracked.claim(block.offset)
            count("bytes_read", block.length)
            yield Found(block, damage.copy())
            damage.clear()
        tracked.claim_the_rest()
        if damage:
            yield Found(None, damage)

    def _cells(self, file: FileToRead) -> int:
        return max(1, -(-file.size // self._cell_bytes))
