# What the kernels need from a NumPy array. The buffer protocol would cost more than most copies.

from cpython.ref cimport PyObject, Py_XDECREF, Py_XINCREF
from libc.string cimport memcpy

# PyArrayObject after its object header. NumPy's ABI fixes it, and _arrays.py checks it on import.
cdef struct Fields:
    char* data
    int rank
    Py_ssize_t* shape
    Py_ssize_t* strides
    PyObject* base
    PyObject* dtype
    int flags

ctypedef Fields* FieldsPointer
ctypedef PyObject* Borrowed

cdef enum:
    CONTIGUOUS = 0x1
    ALIGNED = 0x100
    WRITABLE = 0x400

cdef extern from "Python.h":
    Py_ssize_t PyDict_GET_SIZE(object) noexcept

cdef extern from *:
    void __builtin_prefetch(const void* any_address) noexcept

cdef object ARRAY
cdef object OBJECT

cpdef object dtype_of(object sample)


cdef inline Fields* fields(object array) noexcept:
    """Only for an object whose type is known to be ARRAY."""
    return <Fields*>(<char*><PyObject*>array + sizeof(PyObject))


cdef inline Py_ssize_t size_of(Fields* array) noexcept:
    cdef Py_ssize_t size = 1
    cdef int axis
    for axis in range(array.rank):
        size *= array.shape[axis]
    return size


cdef inline Fields* readable(object value, object dtype, int rank) except? NULL:
    """NULL unless `value` is a contiguous array of this rank, and is of this dtype or empty."""
    if <object>(<PyObject*>value).ob_type is not ARRAY:
        return NULL
    cdef Fields* array = fields(value)
    if array.rank != rank or (array.flags & (CONTIGUOUS | ALIGNED)) != (CONTIGUOUS | ALIGNED):
        return NULL
    if array.dtype == <PyObject*>dtype or size_of(array) == 0 or <object>array.dtype == dtype:
        return array
    return NULL


cdef inline void copy(char* target, char* source, Py_ssize_t size, bint objects) noexcept:
    """Copies `size` bytes of values, or of references."""
    if not objects:
        memcpy(target, source, size)
        return
    cdef PyObject** old = <PyObject**>target
    cdef PyObject** new = <PyObject**>source
    cdef size_t index
    for index in range(<size_t>size // sizeof(PyObject*)):
        Py_XINCREF(new[index])
        Py_XDECREF(old[index])
        old[index] = new[index]


cdef inline void prefetch_beyond(PyObject* item) noexcept:
    """Objects made together lie together, and the processor does not look past a page's end."""
    __builtin_prefetch(<char*>item + 4096)


cdef inline char* at(char* data, Py_ssize_t offset) noexcept:
    return data + offset
