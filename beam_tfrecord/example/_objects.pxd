from cpython.object cimport PyObject

# What a value becomes, besides the plain kinds.
cdef enum:
    TEXT = 4
    BOOL, UINT64

cdef enum:
    SHARED_COUNT = 131072

ctypedef PyObject* ObjectPtr
ctypedef ObjectPtr[SHARED_COUNT] SharedInts

cdef object make_value(int form, void* values, Py_ssize_t index)
cdef list make_list(int form, void* values, Py_ssize_t start, Py_ssize_t count)
