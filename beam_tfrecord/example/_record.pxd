from libc.math cimport fabs, floor, isinf
from libc.stdint cimport int64_t
from beam_tfrecord.core._buffer cimport Buffer

cdef enum:
    ABSENT = -1

cdef struct Cell:
    # The values of a feature or of a step. A feature list's values are the cells of its steps.
    Py_ssize_t count  # Or ABSENT.
    const void* values
    Py_ssize_t stored_size  # Of the values, once a writer has measured them.
    int kind  # Of a step, as a reader found it.

cdef struct Slot:
    Cell cell
    void* scratch  # A Buffer for values.
    void* step_scratch  # A Buffer for the cells of steps.
    Py_ssize_t size  # Values in an element.
    int64_t low, high
    int kind
    bint variable, optional, steps, bounded, text, double

cdef struct Rule:
    Py_ssize_t target, source, factor
    bint summed

cdef class Record:
    cdef Slot* slots
    cdef Rule* rules
    cdef Py_ssize_t slot_count, rule_count
    cdef tuple columns, arguments
    cdef list memory
    cdef bint busy
    cdef Record twin
    cdef void* allocate(self, Py_ssize_t size) except *
    cdef Record acquire(self)
    cdef int check_slot(self, Slot* slot) except -1 nogil
    cdef int check_rules(self) except -1 nogil

cdef inline int check(Record record, Slot* slot) except -1 nogil:
    """Raises unless the cell fits its column."""
    if slot.bounded or slot.steps or slot.cell.count != slot.size:
        if slot.bounded or slot.steps or slot.cell.count != ABSENT or not slot.optional:
            record.check_slot(slot)
    return 0

cdef inline void link_steps(Slot* slot, const char* values, Py_ssize_t width) noexcept nogil:
    """Points the cells in the step scratch at their values, which follow one another."""
    cdef Cell* steps = <Cell*>(<Buffer>slot.step_scratch).data
    slot.cell.count = <size_t>(<Buffer>slot.step_scratch).size // sizeof(Cell)
    slot.cell.values = steps
    for index in range(slot.cell.count):
        steps[index].values = values
        values += max(steps[index].count, 0) * width

cdef inline bint may_round(double value, bint keep_whole) noexcept nogil:
    """Whether float32 may stand for a double. Rounding can harm only those from 2**24 on."""
    if not fabs(value) > 16777216.0 or <double><float>value == value:
        return True
    if isinf(<float>value):
        return False
    return not (keep_whole and fabs(value) < 9007199254740992.0 and floor(value) == value)
