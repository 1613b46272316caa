from libc.stdint cimport int64_t

from fastreg.kernels.double_double cimport Pairs


cdef Py_ssize_t check_features(const double[:, :, ::1] sums, const double[::1] shift,
                               const int64_t[::1] features) except -1
cdef bint is_in_range(Pairs sums, Py_ssize_t j, bint however_small) noexcept nogil
cdef void fill_equations(Pairs sums, const double* shift, bint centre, const int64_t* features,
                         Pairs system, double* vectors, double* work) noexcept nogil
cdef void penalise(Pairs system, Py_ssize_t j, double penalty) noexcept nogil
cdef double intercept_of(Pairs origins, Py_ssize_t target, Pairs coef,
                         Py_ssize_t row) noexcept nogil
