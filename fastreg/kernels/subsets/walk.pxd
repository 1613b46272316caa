from libc.math cimport fabs
from libc.stdint cimport uint8_t

from fastreg.kernels.subsets.board cimport tie


cdef inline bint is_better(double value, double other) noexcept:
    """By more than rounding."""
    return value + tie() * fabs(value) < other


cdef class Measure:
    cdef Py_ssize_t n_terms
    cdef uint8_t* member

    cdef int mark(self, tuple terms) except -1
    cdef tuple moved(self, Py_ssize_t leaving, Py_ssize_t entering)
    cdef double stand_at(self, tuple terms) except? -1
    cdef double value_after(self, Py_ssize_t leaving, Py_ssize_t entering) except? -1
