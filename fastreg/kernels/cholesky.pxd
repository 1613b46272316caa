from fastreg.kernels.double_double cimport Pairs


cdef Py_ssize_t factor_scaled(Pairs system, const double* noise, double* work) noexcept nogil
cdef double fill_whitener(Py_ssize_t p, Py_ssize_t rank, double* work,
                          double* whitener) noexcept nogil
cdef double regress_column(Pairs system, Py_ssize_t row, const double* whitener, Py_ssize_t rank,
                           double* high, double* low, double* work) noexcept nogil
