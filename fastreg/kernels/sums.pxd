from libc.stdint cimport int64_t

from fastreg.kernels.double_double cimport Pairs


cdef bint is_in_range(Pairs sums, Py_ssize_t j, bint however_small) noexcept nogil
cdef void fill_equations(Pairs sums, const double* shift, bint centre, const int64_t* features,
                         Pairs system, double* vectors, double* work) noexcept nogil
cdef void penalise(Pairs system, Py_ssize_t j, double penalty) noexcept nogil
cdef double intercept_of(Pairs origins, Pairs coef, Py_ssize_t target) noexcept nogil
