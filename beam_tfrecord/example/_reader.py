"""Reads a serialized record into its cells."""

from collections.abc import Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._record import (
    ABSENT,
    CellPtr,
    Record,
    SlotPtr,
    check,
    link_steps,
)
from cython.cimports.beam_tfrecord.example._scanner import REFUSE, SKIP, Entry, EntryPtr, Scanner
from cython.cimports.beam_tfrecord.example._unpack import unpack_feature, unpack_steps
from cython.cimports.beam_tfrecord.example._wire import NO_KIND, Address, Input, width_of

from beam_tfrecord.example.dtypes import KIND_NAMES
from beam_tfrecord.example.errors import mismatch


@cython.cclass
class Reader(Record):  # type: ignore[misc]
    """`defaults` is a serialized record whose features stand for absent ones."""

    scanner: Scanner
    defaults: Any

    def __init__(
        self,
        columns: Sequence[Any],
        rules: Sequence[Any],
        defaults: bytes,
        sequence: bool,
        strict: bool,
        *more: object,
    ) -> None:
        Record.__init__(self, columns, rules, defaults, sequence, strict, *more)
        self.scanner = Scanner(REFUSE if strict else SKIP, sequence)
        for column in columns:
            self.scanner.add(column.name.encode(), column.steps)
        self.scanner.scan(Span(cython.cast(Input, defaults), len(defaults)))
        memory: Address = self.allocate(self.slot_count * cython.sizeof(Entry))
        self.defaults = cython.cast(EntryPtr, memory)
        index: cython.Py_ssize_t
        for index in range(self.slot_count):
            self.defaults[index] = self.scanner.entries[index]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def read(self, record: Span) -> cython.int:
        """Appends each column's values to its scratch, and checks them."""
        self.scanner.scan(record)
        index: cython.Py_ssize_t
        for index in range(self.slot_count):
            slot: SlotPtr = self.slots + index
            entry: EntryPtr = self.scanner.entries + index
            slot.cell.count = ABSENT
            if entry.serial == self.scanner.serial:
                _fill(self, slot, entry, cython.cast(Buffer, slot.scratch))
            if slot.cell.count == ABSENT and self.defaults[index].serial:
                _fill(self, slot, self.defaults + index, cython.cast(Buffer, slot.scratch))
            check(self, slot)
        if self.rule_count:
            self.check_rules()
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _fill(reader: Reader, slot: SlotPtr, entry: EntryPtr, out: Buffer) -> cython.int:
    if slot.steps:
        return _fill_steps(reader, slot, entry, out, cython.cast(Buffer, slot.step_scratch))
    start: cython.Py_ssize_t = out.size
    kind: cython.int = NO_KIND
    count: cython.Py_ssize_t = unpack_feature(entry.start, entry.end, out, cython.address(kind))
    if kind == slot.kind:
        slot.cell.count, slot.cell.values = count, out.data + start
    elif kind != NO_KIND:
        _refuse_kind(reader, slot, kind)
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _fill_steps(
    reader: Reader,
    slot: SlotPtr,
    entry: EntryPtr,
    out: Buffer,
    steps: Buffer,
) -> cython.int:
    start: cython.Py_ssize_t = out.size
    steps.size = 0
    unpack_steps(entry.start, entry.end, out, steps)
    link_steps(slot, out.data + start, width_of(slot.kind))
    cells: CellPtr = cython.cast(CellPtr, steps.data)
    index: cython.Py_ssize_t
    for index in range(slot.cell.count):
        if cells[index].kind != slot.kind and cells[index].kind != NO_KIND:
            _refuse_kind(reader, slot, cells[index].kind)
    return 0


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _refuse_kind(reader: Reader, slot: SlotPtr, kind: cython.int) -> cython.int:
    name = reader.columns[slot - reader.slots].name
    raise mismatch(name, f"{KIND_NAMES[slot.kind]} values", f"{KIND_NAMES[kind]} values")
