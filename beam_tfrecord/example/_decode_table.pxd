from libc.stdint cimport int64_t
from beam_tfrecord.example._arrow_c cimport ArrowArray

cdef struct Level:
    # One level of lists as it grows, in Buffers of int64: their offsets, and where the nulls are.
    void* ends
    void* nulls
    int64_t total

cdef struct Node:
    # An array and what it refers to. A column is a chain of these.
    ArrowArray array
    void* buffers[3]
    ArrowArray* child

ctypedef Level* LevelPtr
ctypedef Node* NodePtr
