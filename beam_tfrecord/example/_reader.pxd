from beam_tfrecord.core._spans cimport Span
from beam_tfrecord.example._record cimport Record
from beam_tfrecord.example._scanner cimport Entry, Scanner

cdef class Reader(Record):
    cdef Scanner scanner
    cdef Entry* defaults
    cdef int read(self, Span record) except -1 nogil
