"""One record in memory, checked against its columns. Every encoder and decoder goes through it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.example._record import (
    ABSENT,
    Cell,
    CellPtr,
    Rule,
    RulePtr,
    Slot,
    SlotPtr,
)
from cython.cimports.beam_tfrecord.example._wire import INT64, Address, Int64s
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset

from beam_tfrecord.example.dtypes import INT64_RANGE
from beam_tfrecord.example.errors import mismatch, wrong_count


@cython.cclass
class Record:
    """A slot for each column, with a cell that holds its values.

    A subclass passes on all its arguments, so that `acquire` can make a twin of it.
    """

    slots: Any
    rules: Any
    slot_count: cython.Py_ssize_t
    rule_count: cython.Py_ssize_t
    columns: tuple[Any, ...]
    arguments: tuple[Any, ...]
    memory: list[object]
    recipe: Any  # How to pickle this object: a function and its arguments.
    busy: cython.bint
    twin: Any

    def __init__(self, columns: Sequence[Any], rules: Sequence[Any], *more: object) -> None:
        self.arguments = (columns, rules, *more)
        self.columns = tuple(columns)
        self.memory = []
        self.slot_count, self.rule_count = len(columns), len(rules)
        self.slots = cython.cast(SlotPtr, self.allocate(len(columns) * cython.sizeof(Slot)))
        self.rules = cython.cast(RulePtr, self.allocate(len(rules) * cython.sizeof(Rule)))
        index: cython.Py_ssize_t
        for index, column in enumerate(columns):
            _describe(self, self.slots + index, column)
        positions = {column.name: index for index, column in enumerate(columns)}
        for index, rule in enumerate(rules):
            source: cython.Py_ssize_t = positions.get(rule.source, -1)
            self.rules[index] = Rule(positions[rule.target], source, rule.factor, rule.summed)

    def __reduce__(self) -> Any:
        return self.recipe

    @cython.cfunc
    @cython.exceptval(check=True)
    def allocate(self, size: cython.Py_ssize_t) -> Address:
        """Zeroed memory that lives as long as this object."""
        buffer: Buffer = Buffer(size)
        self.memory.append(buffer)
        start: Address = memset(claim(buffer, size), 0, size)
        return start

    @cython.cfunc
    def acquire(self) -> Record:
        """This object, or a twin if another thread has it. The caller clears `busy` afterwards."""
        record: Record = self
        while record.busy:
            if record.twin is None:
                record.twin = type(self)(*self.arguments)
            record = record.twin
        record.busy = True
        return record

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def check_slot(self, slot: SlotPtr) -> cython.int:
        if not slot.steps or slot.cell.count == ABSENT:
            return _check_cell(self, slot, cython.address(slot.cell), slot.optional)
        steps: CellPtr = cython.cast(CellPtr, slot.cell.values)
        index: cython.Py_ssize_t
        for index in range(slot.cell.count):
            _check_cell(self, slot, steps + index, slot.variable)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def check_rules(self) -> cython.int:
        index: cython.Py_ssize_t
        step: cython.Py_ssize_t
        for index in range(self.rule_count):
            rule: RulePtr = self.rules + index
            target: Cell = self.slots[rule.target].cell
            source: Cell = self.slots[rule.source].cell if rule.source >= 0 else target
            if not self.slots[rule.target].steps:
                _check_rule(self, rule, target, source)
                continue
            if max(target.count, 0) != max(source.count, 0):
                _break_rule(self, rule, max(source.count, 0), max(target.count, 0), True)
            targets: CellPtr = cython.cast(CellPtr, target.values)
            sources: CellPtr = cython.cast(CellPtr, source.values)
            for step in range(target.count):
                _check_rule(self, rule, targets[step], sources[step])
        return 0


@cython.cfunc
def _describe(record: Record, slot: SlotPtr, column: Any) -> None:
    slot.kind, slot.optional, slot.steps = column.kind, column.optional, column.steps
    slot.size = 1 if column.raw else column.size
    slot.variable = column.variable and not column.raw
    slot.low, slot.high = bounds = column.bounds
    slot.bounded = slot.kind == INT64 and bounds != INT64_RANGE
    slot.text = column.dtype.name == "str"
    slot.double = column.dtype.name == "float64"
    scratch, step_scratch = Buffer(), Buffer() if column.steps else None
    record.memory += [scratch, step_scratch]
    slot.scratch = cython.cast(Address, scratch)
    slot.step_scratch = cython.cast(Address, step_scratch)


@cython.cfunc
@cython.nogil
@cython.cdivision(True)
@cython.exceptval(-1, check=False)
def _check_cell(record: Record, slot: SlotPtr, cell: CellPtr, optional: cython.bint) -> cython.int:
    if cell.count == ABSENT:
        return 0 if optional else _refuse_count(record, slot, ABSENT)
    if not slot.variable and cell.count != slot.size:
        return _refuse_count(record, slot, cell.count)
    if slot.variable and slot.size > 1 and cell.count % slot.size:
        return _refuse_count(record, slot, cell.count)
    values: Int64s = cython.cast(Int64s, cell.values)
    index: cython.Py_ssize_t
    for index in range(cell.count if slot.bounded else 0):
        if not slot.low <= values[index] <= slot.high:
            return _refuse_value(record, slot, values[index])
    return 0


@cython.cfunc
@cython.nogil
@cython.cdivision(True)
@cython.exceptval(-1, check=False)
def _check_rule(record: Record, rule: RulePtr, target: Cell, source: Cell) -> cython.int:
    found: cython.Py_ssize_t = max(target.count, 0)
    units: int64_t = max(source.count, 0)
    if rule.source < 0:
        units = found // rule.factor
    elif rule.summed:  # Row lengths are bounded, so their sum cannot overflow.
        lengths: Int64s = cython.cast(Int64s, source.values)
        units = 0
        index: cython.Py_ssize_t
        for index in range(source.count):
            units += lengths[index]
    if units > found or units * rule.factor != found:
        _break_rule(record, rule, units, found, False)
    return 0


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _refuse_count(record: Record, slot: SlotPtr, count: cython.Py_ssize_t) -> cython.int:
    column = record.columns[slot - record.slots]
    if count == ABSENT:
        wanted = (
            "values in every step" if slot.cell.count != ABSENT else "a value, as it is required"
        )
        raise mismatch(column.name, wanted, "none")
    expected = f"a multiple of {slot.size}" if slot.variable else slot.size
    raise wrong_count(column.name, expected, count)


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _refuse_value(record: Record, slot: SlotPtr, value: int64_t) -> cython.int:
    column = record.columns[slot - record.slots]
    expected = f"{column.dtype} from {slot.low} to {slot.high}"
    raise mismatch(column.name, expected, f"{value}, which is out of range")


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _break_rule(
    record: Record, rule: RulePtr, units: int64_t, found: int64_t, steps: cython.bint
) -> cython.int:
    if rule.source < 0:
        expected = f"a multiple of {rule.factor}"
    else:
        given = "steps of" if steps else "row lengths in" if rule.summed else "indices in"
        total: Any = units
        total *= 1 if steps else rule.factor
        expected = f"{total} to match the {given} {record.columns[rule.source].name!r}"
    raise wrong_count(record.columns[rule.target].name, expected, found)
