"""Reads records with no schema: their values, or statistics of their features."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.core._spans import Span, Spans, span_at
from cython.cimports.beam_tfrecord.example._objects import make_list
from cython.cimports.beam_tfrecord.example._record import Cell, CellPtr
from cython.cimports.beam_tfrecord.example._scanner import LEARN, EntryPtr, Scanner
from cython.cimports.beam_tfrecord.example._survey import Tally, TallyPtr
from cython.cimports.beam_tfrecord.example._unpack import unpack_feature, unpack_steps
from cython.cimports.beam_tfrecord.example._wire import NO_KIND, Input, Output, width_of

from beam_tfrecord.example.dtypes import KIND_NAMES
from beam_tfrecord.example.errors import ExampleError, mismatch


def parse(record: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """The features and the feature lists, in stored order."""
    scanner: Scanner = Scanner(LEARN, True)
    scanner.scan(Span(cython.cast(Input, record), len(record)))
    features: dict[str, Any] = {}
    feature_lists: dict[str, Any] = {}
    out: Buffer = Buffer()
    steps: Buffer = Buffer()
    index: cython.Py_ssize_t
    for index in range(scanner.count):
        count: cython.Py_ssize_t = _unpack(scanner.entries + index, out, steps)
        cells: CellPtr = cython.cast(CellPtr, steps.data)
        values: Output = out.data
        lists: list[Any] = []
        for cell in cells[:count]:
            lists.append(make_list(cell.kind, values, 0, cell.count) if cell.kind else None)
            values += cell.count * width_of(cell.kind) if cell.kind else 0
        if scanner.entries[index].key.steps:
            feature_lists[scanner.names[index].decode()] = lists
        else:
            features[scanner.names[index].decode()] = lists[0]
    return features, feature_lists


@cython.cfunc
@cython.exceptval(-1, check=False)
def _unpack(entry: EntryPtr, out: Buffer, steps: Buffer) -> cython.Py_ssize_t:
    """Fills `steps` with a Cell for each step, or one for a feature, and returns their count."""
    out.size = steps.size = 0
    if entry.key.steps:
        unpack_steps(entry.start, entry.end, out, steps)
    else:
        cell = cython.cast(CellPtr, claim(steps, cython.sizeof(Cell)))
        cell.count = unpack_feature(entry.start, entry.end, out, cython.address(cell.kind))
    count: cython.Py_ssize_t = steps.size // cython.sizeof(Cell)
    return count


@cython.final
@cython.cclass
class Survey:
    """Tallies the kinds and lengths of every feature that it meets.

    A change of kind is an error in the features `needed`, or for None in any.
    """

    scanner: Scanner
    tallies: Buffer
    updates: Buffer
    out: Buffer
    steps: Buffer
    needed: Any
    records = cython.declare(cython.Py_ssize_t, visibility="readonly")

    def __init__(self, needed: Any) -> None:
        self.needed = needed
        self.scanner = Scanner(LEARN, True)
        self.tallies, self.updates, self.out, self.steps = Buffer(), Buffer(), Buffer(), Buffer()

    def add(self, records: Spans, skip_bad: cython.bint) -> None:
        row: cython.Py_ssize_t
        for row in range(len(records)):
            try:
                _add_record(self, span_at(records, row))
            except ExampleError as error:
                if not skip_bad:
                    raise error.at(row) from None

    def results(self) -> list[tuple[str, bool, dict[str, int]]]:
        """Each feature's name, whether it is a feature list, and its tally."""
        results = []
        index: cython.Py_ssize_t
        for index in range(self.scanner.count):
            steps: bool = self.scanner.entries[index].key.steps
            results.append((self.scanner.names[index].decode(), steps, _tally_at(self, index)[0]))
        return results


@cython.cfunc
@cython.inline
def _tally_at(survey: Survey, index: cython.Py_ssize_t) -> TallyPtr:
    while survey.tallies.size <= index * cython.cast(cython.Py_ssize_t, cython.sizeof(Tally)):
        fresh = cython.cast(TallyPtr, claim(survey.tallies, cython.sizeof(Tally)))
        fresh[0] = Tally(NO_KIND, 0, 0, 0, 0, 0)
    return cython.address(cython.cast(TallyPtr, survey.tallies.data)[index])


@cython.cfunc
def _add_record(survey: Survey, record: Span) -> None:
    """Changes no tally unless the whole record is sound."""
    scanner: Scanner = survey.scanner
    scanner.scan(record)
    survey.updates.size = 0
    size: cython.Py_ssize_t = scanner.found_count * cython.sizeof(Tally)
    updates = cython.cast(TallyPtr, claim(survey.updates, size))
    index: cython.Py_ssize_t
    for index in range(scanner.found_count):
        updates[index] = _tally_at(survey, scanner.found[index])[0]
        _tally(survey, scanner.found[index], updates + index)
    for index in range(scanner.found_count):
        _tally_at(survey, scanner.found[index])[0] = updates[index]
    survey.records += 1


@cython.cfunc
def _tally(survey: Survey, index: cython.Py_ssize_t, tally: TallyPtr) -> None:
    entry: EntryPtr = survey.scanner.entries + index
    count: cython.Py_ssize_t = _unpack(entry, survey.out, survey.steps)
    cells: CellPtr = cython.cast(CellPtr, survey.steps.data)
    for cell in cells[:count]:
        if cell.kind == NO_KIND:
            tally.kindless += 1
            continue
        if tally.kind != NO_KIND and tally.kind != cell.kind:
            name = survey.scanner.names[index].decode()
            if survey.needed is not None and name not in survey.needed:
                continue
            expected = f"{KIND_NAMES[tally.kind]} values, as before"
            raise mismatch(name, expected, f"{KIND_NAMES[cell.kind]} values")
        tally.kind = cell.kind
        tally.fewest = min(tally.fewest, cell.count) if tally.cells else cell.count
        tally.most = max(tally.most, cell.count)
        tally.cells += 1
    tally.records += entry.key.steps or cells[0].kind != NO_KIND
