"""A growing run of bytes that kernels write to."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import claim
from cython.cimports.cpython.buffer import (
    Py_buffer,
    PyBUF_SIMPLE,
    PyBuffer_FillInfo,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.libc.stdlib import free, malloc, realloc
from cython.cimports.libc.string import memcpy


@cython.final
@cython.cclass
class Buffer:
    """Bytes that grow at the end. `memoryview` and `pyarrow.py_buffer` view them without a copy.

    Growing moves the bytes, so it is an error while a view exists.
    """

    data: Any
    size: cython.Py_ssize_t
    capacity: cython.Py_ssize_t
    exports: cython.Py_ssize_t

    def __cinit__(self, capacity: cython.Py_ssize_t = 0) -> None:
        self.capacity = max(capacity, 64)
        self.data = cython.cast(cython.p_uchar, malloc(self.capacity))
        if self.data == cython.NULL:
            raise MemoryError

    def __init__(self, capacity: cython.Py_ssize_t = 0) -> None:
        """`__cinit__` does the work, so that no instance is ever without memory."""

    def __dealloc__(self) -> None:
        free(self.data)

    def __len__(self) -> int:
        return self.size

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def grow(self, extra: cython.Py_ssize_t) -> cython.int:
        if self.exports:
            with cython.gil:
                raise BufferError("a buffer cannot grow while it is viewed")
        capacity: cython.Py_ssize_t = max(self.size + extra, 2 * self.capacity)
        moved: cython.p_uchar = cython.cast(cython.p_uchar, realloc(self.data, capacity))
        if moved == cython.NULL:
            with cython.gil:
                raise MemoryError
        self.data = moved
        self.capacity = capacity
        return 0

    def extend(self, data: object) -> None:
        view = cython.declare(Py_buffer)
        PyObject_GetBuffer(data, cython.address(view), PyBUF_SIMPLE)
        try:
            memcpy(claim(self, view.len), view.buf, view.len)
        finally:
            PyBuffer_Release(cython.address(view))

    def truncate(self, size: cython.Py_ssize_t) -> None:
        self.size = max(0, min(size, self.size))

    def view(self) -> memoryview:
        exporter: Any = self
        return memoryview(exporter)

    def tobytes(self) -> bytes:
        data: bytes = PyBytes_FromStringAndSize(cython.cast(cython.p_char, self.data), self.size)
        return data

    def __getbuffer__(self, view: cython.pointer[Py_buffer], flags: cython.int) -> None:
        PyBuffer_FillInfo(view, self, self.data, self.size, 0, flags)
        self.exports += 1

    def __releasebuffer__(self, view: cython.pointer[Py_buffer]) -> None:
        self.exports -= 1
