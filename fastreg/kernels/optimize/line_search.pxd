from fastreg.kernels.optimize.objective cimport Objective
from fastreg.kernels.optimize.sweeps cimport Vectors


cdef enum Outcome:
    STEPPED
    NO_STEP
    NO_BOTTOM


cdef class Line(Vectors):
    cdef Objective objective
    cdef double slope, length  # at `here`; and from there to `trial`, in multiples of `direction`
    cdef bint moved

    cdef double noise(self) noexcept nogil
    cdef double try_length(self, double length) except? -1 nogil
    cdef double trial_slope(self) except? -1 nogil
    cdef bint could_be_lower(self) noexcept nogil
    cdef bint is_lower(self, double slope) noexcept nogil
    cdef int backtrack(self, double length) except -1 nogil
    cdef int strong_wolfe(self, double flatness) except -1 nogil
    cdef int fixed(self, double length) except -1 nogil
