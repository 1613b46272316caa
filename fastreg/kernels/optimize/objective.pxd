cdef class Objective:
    cdef readonly Py_ssize_t size
    cdef readonly Py_ssize_t n_values, n_gradients, n_hessians
    cdef readonly bint needs_gil
    cdef bint defers_gradient  # to `finish`

    # A subclass overrides `evaluate`, and any of the next three.
    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil
    cdef int finish(self, const double* x, double value, double* gradient) except -1 nogil
    cdef bint hessian(self, const double* x, double* out) except -1 nogil
    cdef bint sharpen(self) noexcept nogil

    # What the optimisers call. These keep the counts.
    cdef double value_at(self, const double* x, double* gradient) except? -1 nogil
    cdef int gradient_at(self, const double* x, double value, double* gradient) except -1 nogil
    cdef double both_at(self, const double* x, double* gradient) except? -1 nogil
