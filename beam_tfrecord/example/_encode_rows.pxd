from cpython.object cimport PyObject
from beam_tfrecord.example._wire cimport Int64s

ctypedef PyObject** Objects

cdef struct Form:
    bint native  # Or else every value needs `to_wire`.
    int rank
    Int64s dims  # -1 for any length.

ctypedef Form* FormPtr
