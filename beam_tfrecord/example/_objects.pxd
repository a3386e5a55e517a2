# What a value becomes, besides the plain kinds.
cdef enum:
    TEXT = 4
    BOOL, UINT64

cdef object make_value(int form, const void* values, Py_ssize_t index)
cdef list make_list(int form, const void* values, Py_ssize_t start, Py_ssize_t count)
