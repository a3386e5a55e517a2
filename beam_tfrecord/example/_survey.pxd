from libc.stdint cimport int64_t

cdef struct Tally:
    # Of one feature. `cells` counts the features or steps with a kind, and `kindless` the others.
    int kind
    int64_t records, cells, kindless, fewest, most

ctypedef Tally* TallyPtr
