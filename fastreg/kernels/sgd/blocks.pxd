from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t

from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.sgd.loops cimport fr_row


# A seeded order of runs of adjacent rows, and a place in it.
cdef struct Order:
    Py_ssize_t n_rows, run
    Py_ssize_t position, last_position
    Py_ssize_t row, last_row  # what is left of the current run
    uint64_t seed
    int bits                  # of a position; zero keeps the rows in order


cdef Rows take_rows(Order* order, Py_ssize_t count, int64_t* numbers) noexcept nogil


cdef class Blocks(Packer):
    cdef Py_ssize_t n_dense, n_promoted
    cdef const int16_t[::1] slots
    cdef const double[::1] origins
    cdef void* wider          # holds the block, if it has promoted columns
    cdef fr_row* sparse_rows
    cdef double* values       # NULL where the table's own compressed rows serve
    cdef int32_t* columns

    cdef bint load(self, Rows* rows) noexcept nogil
    cdef void point_at_entries(self) noexcept nogil
    cdef void list_entries(self) noexcept nogil
    cdef void fetch_entries(self, const Rows* rows) noexcept nogil
