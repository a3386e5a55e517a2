from beam_tfrecord.core._buffer cimport Buffer
from beam_tfrecord.example._wire cimport Input

cdef Py_ssize_t unpack_feature(Input at, Input end, Buffer out, int* kind) except -1 nogil
cdef int unpack_steps(Input at, Input end, Buffer out, Buffer steps) except -1 nogil
