from libc.stdint cimport uint8_t

# What a node has decided about a term.
cdef enum:
    OUT = 0
    IN = 1
    FREE = 2

# A node has `size` terms in, of rank `df`. Its subsets' residual sums lie between `least_rss`,
# with all the free terms, and `rss`, with none. Only the slots from `low` to `high` are unsettled.
cdef struct Node:
    Py_ssize_t size, df, n_free, free_columns, low, high
    double rss, least_rss


cdef inline double tie() noexcept nogil:
    """Values closer than this share are equal, and the first to arrive stays."""
    return 1e-10


cdef inline double exact_fit() noexcept nogil:
    """As a share of y'y, a residual sum this small is an exact fit, whatever its digits."""
    return 1e-24


cdef class Board:
    cdef readonly Py_ssize_t n_terms, n_best, max_size, n_slots
    cdef readonly bint by_df, changed
    cdef double floor
    cdef Py_ssize_t n_lists
    cdef double* scales
    cdef double* offsets
    cdef double* limits
    cdef double* values
    cdef uint8_t* members
    cdef size_t n_bytes

    cdef void offer(self, double rss, Py_ssize_t size, Py_ssize_t df, const uint8_t* status,
                    bint with_free) noexcept nogil
    cdef void enter(self, Py_ssize_t index, double value, const uint8_t* members) noexcept nogil
    cdef void set_limits(self, Py_ssize_t index) noexcept nogil


cdef class Task:
    cdef Board board
    cdef uint8_t* status
    cdef double* bounds
    cdef const double* known_bounds
    cdef readonly double budget
    cdef list deferred

    cdef int defer(self, const Node* node) except -1 nogil


cdef inline bint narrow(Node* node, const double* limits) noexcept nogil:
    """Settle the outer slots that `least_rss` cannot improve, and tell whether any is left."""
    while node.low <= node.high and limits[node.high] <= node.least_rss:
        node.high -= 1
    while node.low <= node.high and limits[node.low] <= node.least_rss:
        node.low += 1
    return node.low <= node.high
