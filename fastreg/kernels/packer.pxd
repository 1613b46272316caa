from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport fr_span, fr_upcoming
from fastreg.kernels.table cimport Panel, Table


# Positions start to stop, of the table itself or of a list of its row numbers.
cdef struct Rows:
    const int64_t* numbers
    Py_ssize_t start, stop


cdef struct Entry:
    Py_ssize_t column
    double value


cdef class Packer:
    cdef Table table
    cdef Packer inputs  # of the table's derived columns
    cdef bint scatter
    cdef bint reads_ahead  # for callers with too little arithmetic to hide `plan_fetch` behind
    cdef Py_ssize_t width, lead, capacity, ld
    cdef Py_ssize_t n_rows, n_padded, first_row
    cdef const int64_t* row_numbers
    cdef int64_t lowest, highest  # of the row numbers, once a column in pieces has asked
    cdef Py_ssize_t n_used, n_dropped
    cdef double log_weights
    cdef void* memory
    cdef double* block
    cdef double* shift
    cdef double* codes
    cdef Py_ssize_t* place
    cdef Entry* entries
    cdef fr_span* spans
    cdef fr_upcoming upcoming

    cdef Rows select(self, Py_ssize_t start, Py_ssize_t stop,
                     const int64_t[::1] numbers) except *
    cdef bint advance(self, Rows* rows) noexcept nogil
    cdef bint take(self, Rows* rows) noexcept nogil
    cdef void fill(self, bint numbers) noexcept nogil
    cdef void pack_numbers(self, const Panel* panel, const double* shift,
                           double* out) noexcept nogil
    cdef void expand_sparse(self) noexcept nogil
    cdef Py_ssize_t read_entries(self, Py_ssize_t position) noexcept nogil
    cdef Py_ssize_t read_weighted_entries(self, Py_ssize_t position) noexcept nogil
    cdef void multiply_entries(self, const double* coef, double* out) noexcept nogil
    cdef void spread_entries(self, const double* vector, double* out) noexcept nogil
    cdef void apply_weights(self) noexcept nogil
    cdef fr_upcoming* plan_fetch(self, const Rows* rows) noexcept nogil
