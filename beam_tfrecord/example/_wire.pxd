cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from beam_tfrecord.core._spans cimport Span

ctypedef const unsigned char* Input
ctypedef unsigned char* Output
# Pointers have names because mypy can follow neither their arithmetic nor their fields.
ctypedef void* Address
ctypedef const char* Text
ctypedef int* IntPtr
ctypedef int32_t* Int32s
ctypedef int64_t* Int64s
ctypedef uint64_t* UInt64s
ctypedef float* Floats
ctypedef double* Doubles
ctypedef Span* SpanPtr
ctypedef unsigned char[64] ByteTable

# Kinds are the field numbers of a Feature's lists.
cdef enum:
    NO_KIND, BYTES, FLOAT, INT64

# Tags. An Example's messages need only fields 1 to 3, most of them with a length.
cdef enum:
    VARINT_1 = 0x08
    FIELD_1 = 0x0A
    FIXED32_1 = 0x0D
    FIELD_2 = 0x12
    FIELD_3 = 0x1A

cdef struct Field:
    unsigned int tag
    Input start
    Input end

ctypedef Field* FieldPtr

cdef int malformed(const char* cause) except -1 with gil
cdef Input read_varint(Input at, Input end, uint64_t* value) except? NULL nogil
cdef int read_any_field(Input at, Input end, Field* field, int depth) except -1 nogil
cdef Py_ssize_t read_varints(Input at, Input end, uint64_t* values) except -1 nogil
cdef bint is_utf8(Span text) noexcept nogil

cdef inline int read_field(Input at, Input end, Field* field) except -1 nogil:
    """Finds the body of the field at `at`, which is before `end`."""
    cdef Field other  # Only this one's address escapes, so the caller's can stay in registers.
    if end - at >= 2 and at[0] & 0x87 == 2 and at[0] > 7 and at[1] < 128 and at[1] <= end - at - 2:
        field.tag = at[0]
        field.start = at + 2
        field.end = at + 2 + at[1]
    else:
        read_any_field(at, end, &other, 0)
        field[0] = other
    return 0

cdef inline Py_ssize_t width_of(int kind) noexcept nogil:
    """In memory, a value is a Span, a float or an int64."""
    return sizeof(Span) if kind == BYTES else 4 if kind == FLOAT else 8

@cython.cdivision(True)
cdef inline Py_ssize_t count_of(size_t size, int kind) noexcept nogil:
    return size // sizeof(Span) if kind == BYTES else size // 4 if kind == FLOAT else size // 8
