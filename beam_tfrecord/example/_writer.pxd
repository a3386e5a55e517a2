from beam_tfrecord.core._spans cimport Span
from beam_tfrecord.example._record cimport Record, Slot
from beam_tfrecord.example._wire cimport Output

cdef struct Item:
    Slot* slot
    Span name
    Py_ssize_t value_size  # Of its Feature or FeatureList, once measured.

ctypedef Item* ItemPtr

cdef class Writer(Record):
    cdef Item* items
    cdef Py_ssize_t map_sizes[2]  # Of the features and of the feature lists, once measured.
    cdef Py_ssize_t feature_count
    cdef Py_ssize_t measure(self) except -1 nogil
    cdef Output write(self, Output out) noexcept nogil
