from libc.stdint cimport int64_t
from beam_tfrecord.example._wire cimport Input

cdef struct Level:
    # One array of a column. `code` is the letter of its Arrow format, without a list's plus sign.
    Input validity
    void* first
    Input second
    int64_t offset, size
    char code

cdef struct Source:
    # From the rows down: the steps of a feature list, a list, and at `depth` the values.
    Level levels[3]
    int depth

ctypedef Level* LevelPtr
ctypedef Source* SourcePtr
