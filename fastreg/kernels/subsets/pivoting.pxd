from libc.stdint cimport int64_t

from fastreg.kernels.subsets.board cimport Node, Task
from fastreg.kernels.subsets.loops cimport fr_columns, fr_side

# The pivots taken on each side, and the t that the parent's bound suggests for the child's.
cdef struct Trail:
    Py_ssize_t n_added, n_dropped
    double mix


cdef class Pivoting:
    cdef Task task
    cdef void* memory
    cdef fr_side adding, dropping
    cdef fr_columns columns
    cdef Py_ssize_t m
    cdef const int64_t* terms
    cdef const int64_t* widths
    cdef double* scratch
    cdef double* ranked

    cdef bint load(self, const double* triangle, const double* pivots, Py_ssize_t ld, Py_ssize_t m,
                   double most_inflation) noexcept nogil
    cdef void find_spare(self) noexcept nogil
    cdef int search(self, Node node, const int64_t* terms) except -1 nogil
    cdef int visit(self, Node node, Trail trail) except -1 nogil
    cdef int defer(self, Node* node, double mix) except -1 nogil
    cdef void offer_moves(self, const Node* node, bint adding) noexcept nogil
    cdef bint bound(self, Node* node, double* mix, double aim) noexcept nogil
    cdef Py_ssize_t sum_by_term(self, const double* values) noexcept nogil
    cdef int branch(self, const Node* node, const Trail* trail, Py_ssize_t first) except -1 nogil
