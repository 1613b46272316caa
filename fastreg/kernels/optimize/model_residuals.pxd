from fastreg.kernels.optimize.objective cimport Objective


# `roots * factor * (above - below)`, where `below` may be NULL.
cdef struct Column:
    const double* above
    const double* below
    double factor
    Py_ssize_t stride  # of `above`


cdef class Residuals(Objective):
    cdef Py_ssize_t n_rows, block_rows
    cdef object function, checked, jacobian, memory
    cdef bint unpacks, central
    cdef const double[::1] targets, roots
    cdef Column* columns  # of the Jacobian; then the residuals
    cdef list arrays  # that the columns point into
    cdef double* largest
    cdef double* units
    cdef double* point
    cdef double* block
    cdef double* work
    cdef double* factor  # the triangle of the columns' QR factorisation
    cdef list arguments  # X, then the parameters of the last call, which `passed` holds too
    cdef double* passed
    cdef double fitted_norm
    cdef double total_squares, variation  # of y; and the root of that plus the residual squares
    cdef double roughness  # the largest share of a column that is rounding error

    cdef inline double* triangle_column(self, Py_ssize_t j) noexcept nogil:
        return self.factor + j * (self.size + 1)

    cdef double* predict(self, const double* x, Py_ssize_t slot) except NULL
    cdef double read(self, Column column, Py_ssize_t first, double* out) noexcept
    cdef double squares(self, Column column) noexcept
    cdef int linearise(self, const double* x) except -1
    cdef Py_ssize_t read_block(self, Py_ssize_t first) except -1
    cdef int sum_products(self) except -1
    cdef bint factor_products(self) noexcept
    cdef bint adjust(self, Py_ssize_t j, double norm) except -1
    cdef int difference(self, Py_ssize_t j, double step) except -1
    cdef double ideal_step(self, Py_ssize_t j) noexcept
