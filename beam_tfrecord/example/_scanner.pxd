cimport cython
from libc.stdint cimport int32_t, uint64_t
from beam_tfrecord.core._buffer cimport Buffer
from beam_tfrecord.core._spans cimport Span
from beam_tfrecord.example._wire cimport Input

# What a scanner does about a feature that it does not know.
cdef enum:
    SKIP, REFUSE, LEARN

cdef struct Key:
    uint64_t head, tail  # The first and last eight bytes, which are all of most names.
    Py_ssize_t size
    Input data
    bint steps

cdef struct Entry:
    Key key
    # The fields of the map entry, from its value on, if `serial` is that of the last record.
    Input start
    Input end
    uint64_t serial

ctypedef Key* KeyPtr
ctypedef Entry* EntryPtr

@cython.final
cdef class Scanner:
    cdef Entry* entries
    cdef int32_t* buckets
    cdef int32_t* found  # The entries that the last record holds.
    cdef Py_ssize_t count, found_count
    cdef uint64_t serial, seed
    cdef int shift, unknown
    cdef bint sequence
    cdef list names
    cdef Buffer entry_memory, bucket_memory, found_memory, discarded, discarded_steps
    cdef Py_ssize_t add(self, bytes name, bint steps) except -1
    cdef int scan(self, Span record) except -1 nogil
