from libc.stdint cimport uint64_t

from fastreg.kernels.optimize.line_search cimport Line


cdef class Gauge:
    cdef Line line
    cdef Py_ssize_t size
    cdef const double[::1] start
    # For each parameter, in the line's units: 1 / sqrt(curvature), or a bound above that.
    cdef double[::1] widths
    cdef double[::1] responses
    cdef double first_value
    cdef bint is_blank, is_unsure  # of the curvature under some slope
    cdef uint64_t random

    cdef void note(self) noexcept nogil
    cdef int measure(self, double reach) except -1 nogil
    cdef bint probe(self, double amplitude) except -1 nogil
    cdef double value_scale(self) noexcept nogil
    cdef bint has_vanished(self, double tolerance) noexcept nogil
    cdef double extent(self, Py_ssize_t i, double share) noexcept nogil
    cdef double excess(self, double tolerance, bint leniently) noexcept nogil
    cdef bint finds_scales_uneven(self) noexcept nogil
    cdef void rescale(self) noexcept nogil
