from fastreg.kernels.optimize.objective cimport Objective


cdef class Residuals(Objective):
    cdef Py_ssize_t n_rows
    cdef object model, jacobian, values
    cdef const double[::1] targets, roots
    cdef bint central
    cdef double[::1] fitted, largest, units, point, work
    cdef double[:, ::1] columns  # of the weighted Jacobian; then the residuals
    cdef double[::1, :] factor  # the triangle of their QR factorisation
    cdef double fitted_norm, target_norm

    cdef const double* predict(self, const double* x) except NULL
    cdef int linearise(self, const double* x) except -1
    cdef bint factor_products(self) noexcept
    cdef int differentiate(self, Py_ssize_t j) except -1
    cdef double difference(self, Py_ssize_t j, double step) except? -1
    cdef double ideal_step(self, Py_ssize_t j) noexcept
    cdef double weigh(self, double* column) noexcept
