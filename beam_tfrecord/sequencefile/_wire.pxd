cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from beam_tfrecord.core._buffer cimport Buffer, claim

@cython.final
cdef class DataInput:
    cdef const unsigned char* data
    cdef Py_ssize_t left
    cdef int depth
    cdef object owner, resolve
    cdef int refuse(self, int64_t count) except -1

cdef inline int64_t load_int(const unsigned char* data) noexcept:
    return <int>(
        <uint32_t>data[0] << 24 | <uint32_t>data[1] << 16 | <uint32_t>data[2] << 8 | data[3]
    )

cdef inline void store(unsigned char* data, uint64_t value, int width) noexcept:
    cdef int index
    for index in range(width):
        data[index] = <unsigned char>(value >> 8 * (width - 1 - index))

cdef inline const unsigned char* take(DataInput source, int64_t count) except NULL:
    """Consumes `count` bytes, where `count` may be any number from a file."""
    if <uint64_t>count > <uint64_t>source.left:
        source.refuse(count)
    source.data += count
    source.left -= count
    return source.data - count

cdef inline int64_t take_fixed(DataInput source, int width) except? -1:
    """A signed big-endian number of 1, 2, 4 or 8 bytes."""
    cdef const unsigned char* data = take(source, width)
    if width == 8:
        return <int64_t>(<uint64_t>load_int(data) << 32 | <uint32_t>load_int(data + 4))
    if width == 4:
        return load_int(data)
    if width == 2:
        return <short>(data[0] << 8 | data[1])
    return <signed char>data[0]

cdef inline int64_t take_vlong(DataInput source) except? -1:
    cdef int first = <signed char>take(source, 1)[0]
    if first >= -112:
        return first
    cdef int index, width = (-112 if first >= -120 else -120) - first
    cdef const unsigned char* data = take(source, width)
    cdef uint64_t value = 0
    for index in range(width):
        value = value << 8 | data[index]
    return <int64_t>(value if first >= -120 else ~value)

cdef inline int put_bytes(Buffer out, const void* data, Py_ssize_t size) except -1:
    memcpy(claim(out, size), data, size)
    return 0

cdef inline int put_fixed(Buffer out, int64_t value, int width) except -1:
    store(claim(out, width), <uint64_t>value, width)
    return 0

cdef inline int put_vlong(Buffer out, int64_t value) except -1:
    if -112 <= value <= 127:
        return put_fixed(out, value, 1)
    cdef int64_t magnitude = ~value if value < 0 else value
    cdef int width = 1
    while width < 8 and magnitude >> 8 * width:
        width += 1
    put_fixed(out, (-120 if value < 0 else -112) - width, 1)
    return put_fixed(out, magnitude, width)
