from libc.stdint cimport int64_t

# The structs of Arrow's C data interface, which passes a whole batch with no object for a column.

cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

ctypedef ArrowSchema* SchemaPtr
ctypedef ArrowArray* ArrayPtr
ctypedef ArrowArray** ArrayPlace
