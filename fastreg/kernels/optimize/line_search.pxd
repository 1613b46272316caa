from fastreg.kernels.optimize.objective cimport Objective
from fastreg.kernels.optimize.sweeps cimport Point, Vectors


cdef enum Outcome:
    STEPPED
    NO_STEP
    NO_BOTTOM


cdef class Line(Vectors):
    cdef Objective objective
    cdef double slope, length  # at `here`; and from there to `trial`, in multiples of `direction`
    cdef double promised  # the change that the gradient at `here` predicts for `trial`
    cdef bint moved, is_bent  # by a bound

    cdef double noise(self) noexcept nogil
    cdef bint is_held(self, Py_ssize_t i) noexcept nogil
    cdef void confine_direction(self) noexcept nogil
    cdef double project(self, Point point) noexcept nogil
    cdef double try_length(self, double length) except? -1 nogil
    cdef double trial_slope(self) except? -1 nogil
    cdef bint could_be_lower(self) noexcept nogil
    cdef bint is_lower(self, double slope) noexcept nogil
    cdef int backtrack(self, double length) except -1 nogil
    cdef int strong_wolfe(self, double flatness) except -1 nogil
    cdef int fixed(self, double length) except -1 nogil
