cimport cython

@cython.final
cdef class Buffer:
    cdef unsigned char* data
    cdef Py_ssize_t size, capacity, exports
    cdef int grow(self, Py_ssize_t extra) except -1 nogil

cdef inline unsigned char* reserve(Buffer buffer, Py_ssize_t count) except NULL nogil:
    """Room for `count` more bytes. The caller adds what it used to `buffer.size`."""
    if count > buffer.capacity - buffer.size:
        buffer.grow(count)
    return buffer.data + buffer.size

cdef inline unsigned char* claim(Buffer buffer, Py_ssize_t count) except NULL nogil:
    """Appends `count` bytes for the caller to fill."""
    cdef unsigned char* start = reserve(buffer, count)
    buffer.size += count
    return start
