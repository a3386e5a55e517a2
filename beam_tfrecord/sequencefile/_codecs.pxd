from libc.stdint cimport int64_t
from beam_tfrecord.core._buffer cimport Buffer

cdef class Codec:
    cdef str name
    cdef object pack
    cdef tuple errors
    cdef int expand(
        self, const unsigned char* data, int64_t size, Buffer out, int64_t limit
    ) except -1
    cdef int expand_unchecked(
        self, const unsigned char* data, int64_t size, Buffer out, int64_t limit
    ) except -1
