cimport cython
from beam_tfrecord.core._buffer cimport Buffer, claim

cdef struct Span:
    const unsigned char* data
    Py_ssize_t size

@cython.final
cdef class Spans:
    cdef Buffer table
    cdef Py_ssize_t count
    cdef readonly Py_ssize_t nbytes
    cdef object owner
    cdef const unsigned char* base
    cdef Py_ssize_t base_size

cdef inline Span span_at(Spans spans, Py_ssize_t index) noexcept nogil:
    return (<Span*>spans.table.data)[index]

cdef inline int add_span(Spans spans, const unsigned char* data, Py_ssize_t size) except -1 nogil:
    """Appends a span, which must lie in memory that the owner of `spans` keeps alive."""
    cdef Span* span = <Span*>claim(spans.table, sizeof(Span))
    span.data = data
    span.size = size
    spans.count += 1
    spans.nbytes += size
    return 0
