from libc.math cimport fabs, floor, isinf
from libc.stdint cimport int64_t
from beam_tfrecord.core._buffer cimport Buffer
from beam_tfrecord.example._wire cimport INT64

cdef enum:
    ABSENT = -1

cdef struct Cell:
    # The values of a feature or of a step. A feature list's values are the cells of its steps.
    Py_ssize_t count  # Or ABSENT.
    void* values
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

ctypedef Cell* CellPtr
ctypedef Slot* SlotPtr
ctypedef Rule* RulePtr

cdef class Record:
    cdef Slot* slots
    cdef Rule* rules
    cdef Py_ssize_t slot_count, rule_count
    cdef tuple columns, arguments
    cdef list memory
    cdef public object recipe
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

cdef inline void link_steps(Slot* slot, unsigned char* values, Py_ssize_t width) noexcept nogil:
    """Points the cells in the step scratch at their values, which follow one another."""
    cdef Cell* steps = <Cell*>(<Buffer>slot.step_scratch).data
    slot.cell.count = <size_t>(<Buffer>slot.step_scratch).size // sizeof(Cell)
    slot.cell.values = steps
    for index in range(slot.cell.count):
        steps[index].values = values
        values += max(steps[index].count, 0) * width

cdef inline bint put_int(Slot* slot, int64_t number, void* room) noexcept nogil:
    """Stores a number in the slot's kind, and says whether that is surely its value."""
    if slot.kind == INT64:
        (<int64_t*>room)[0] = number
        return True
    (<float*>room)[0] = number
    return -0x1000000 <= number <= 0x1000000

cdef inline bint put_double(Slot* slot, double number, void* room) noexcept nogil:
    """Stores a float, and says whether it may stand for the double."""
    (<float*>room)[0] = number
    if not fabs(number) > 0x1000000 or <double><float>number == number:
        return True
    if isinf(<float>number):
        return False
    return not (slot.double and fabs(number) < 9007199254740992.0 and floor(number) == number)
