cdef class Metric:
    cdef readonly double dimension
    cdef bint is_full, has_intercept
    cdef Py_ssize_t size, rank
    cdef const double[::1] centre, flat
    cdef const double[:, ::1] root, reducer
    cdef double[::1] diagonal

    cdef void solve(self, double* vector, double* work) noexcept nogil
    cdef bint shrink(self, const double* coef, double* slope, double l1, double budget,
                     double* move, double* work) noexcept nogil
