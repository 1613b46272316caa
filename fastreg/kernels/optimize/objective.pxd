from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer


cdef inline double* first_cell(object array) except NULL:
    """Of an array in C order, at a tenth of the cost of a memoryview."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef double* cell = <double*>view.buf
    PyBuffer_Release(&view)
    return cell


cdef class Objective:
    cdef readonly Py_ssize_t size
    cdef readonly Py_ssize_t n_values, n_gradients, n_hessians
    cdef readonly bint needs_gil
    cdef bint defers_gradient  # to `finish`
    cdef const double* lent  # if not NULL, the last gradient was left here, and not where asked
    cdef object limits
    cdef const double* low  # NULL if there are no bounds
    cdef const double* high

    cdef inline bint allows(self, Py_ssize_t i, double x) noexcept nogil:
        return not self.low or self.low[i] <= x <= self.high[i]

    cdef inline bint blocks(self, Py_ssize_t i, double x, double change) noexcept nogil:
        """Whether x lies on a bound that a change of this sign would not leave inward."""
        return self.low != NULL and (
            x <= self.low[i] and change <= 0 or x >= self.high[i] and change >= 0)

    cdef inline double beside(self, Py_ssize_t i, double x, double step) noexcept nogil:
        """`x + step`, or else `x - step`, or else the further bound."""
        if self.allows(i, x + step):
            return x + step
        if self.allows(i, x - step):
            return x - step
        return self.low[i] if x - self.low[i] > self.high[i] - x else self.high[i]

    # A subclass overrides `evaluate`, and any of the next four.
    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil
    cdef int finish(self, const double* x, double value, double* gradient) except -1 nogil
    cdef bint hessian(self, const double* x, double* out) except -1 nogil
    cdef bint sharpen(self) noexcept nogil
    cdef double* next_argument(self) except? NULL nogil

    # What the optimisers call. These keep the counts.
    cdef double value_at(self, const double* x, double* gradient) except? -1 nogil
    cdef int gradient_at(self, const double* x, double value, double* gradient) except -1 nogil
    cdef double both_at(self, const double* x, double* gradient) except? -1 nogil


cdef object aligned_zeros(Py_ssize_t n_rows, Py_ssize_t width)
