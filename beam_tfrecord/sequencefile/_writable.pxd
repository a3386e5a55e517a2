cimport cython
from libc.stdint cimport int64_t
from beam_tfrecord.core._buffer cimport Buffer, claim
from beam_tfrecord.sequencefile._wire cimport DataInput

cdef extern from "Python.h":
    ctypedef struct PyTypeObject
    PyTypeObject* Py_TYPE(object)
    bint PyType_IS_GC(PyTypeObject*)
    void PyObject_GC_UnTrack(void*)

@cython.final
cdef class Column:
    cdef Buffer values, offsets
    cdef list objects, children

cdef class Writable:
    cdef bint may_stop_early
    cdef object read(self, DataInput source)
    cdef int write(self, object value, Buffer out) except -1
    cdef int append(self, DataInput source, Column column) except -1

cdef inline int end_item(Column column, int64_t size) except -1:
    """Closes a string of `size` bytes or a list of `size` elements."""
    cdef int64_t* end = <int64_t*>claim(column.offsets, 8)
    end[0] = end[-1] + size
    return 0

cdef inline int add_number(Column column, int64_t value, int width) except -1:
    cdef unsigned char* slot = claim(column.values, width)
    if width == 8:
        (<int64_t*>slot)[0] = value
    elif width == 4:
        (<int*>slot)[0] = <int>value
    elif width == 2:
        (<short*>slot)[0] = <short>value
    else:
        slot[0] = <unsigned char>value
    return 0
