from libc.stdint cimport int64_t


# The centred, weighted columns of a least-squares problem, and the residual r of one fit to it.
cdef class Columns:
    cdef readonly Py_ssize_t count, n_rows    # no rows, if only their products are known
    cdef readonly double target_squares
    cdef readonly object norms      # zero marks a column to ignore
    cdef double* norm
    # In multiply-adds: one `slope` or `move`, and one entry of `cross`.
    cdef double step_work, cross_work

    cdef int hold_norms(self, object norms) except -1
    # r = y - X[:, chosen] @ values; without `from_target`, y counts as zero.
    cdef void reset(self, const int64_t* chosen, const double* values, Py_ssize_t count,
                    bint from_target) noexcept nogil
    # r -= amount * X[:, j]
    cdef void move(self, Py_ssize_t j, double amount) noexcept nogil
    # X[:, j] . r
    cdef double slope(self, Py_ssize_t j) noexcept nogil
    cdef void slopes(self, const int64_t* chosen, Py_ssize_t count, double* out) noexcept nogil
    cdef double rss(self) noexcept nogil
    # out[i][l] = X[:, among[l]] . X[:, some[i]]
    cdef void cross(self, const int64_t* among, Py_ssize_t n_among, const int64_t* some,
                    Py_ssize_t n_some, double** out) noexcept nogil
    cdef void copy_residual(self, double* out) noexcept nogil


cdef class GramColumns(Columns):
    cdef const double[:, :, ::1] system
    cdef const double* products
    cdef void* memory
    cdef double* coef
    cdef double* gradient
    cdef const double** runs
    cdef Py_ssize_t n_nonzero
    cdef bint from_target, has_gradient

    cdef int describe(self, const double[:, :, ::1] system, const double* norms,
                      const double* noise, Py_ssize_t target) except -1
    cdef void find_gradient(self) noexcept nogil


cdef class DenseColumns(Columns):
    cdef const double[::1] target
    cdef Py_ssize_t ld      # columns and the residual are padded to this with zeros
    cdef double* residual
    cdef list stores
    cdef object addresses
    cdef double** column
    cdef const double** runs

    cdef double* allocate(self, Py_ssize_t count) except NULL
