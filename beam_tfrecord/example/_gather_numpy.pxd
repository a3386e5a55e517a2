from beam_tfrecord.core._buffer cimport Buffer
from beam_tfrecord.example._record cimport SlotPtr
from beam_tfrecord.example._wire cimport Int64s

ctypedef Py_buffer* View

cdef bint append_array(SlotPtr slot, value, Int64s dims, int rank, Buffer out) except -1
