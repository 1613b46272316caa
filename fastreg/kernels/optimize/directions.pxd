from fastreg.kernels.optimize.line_search cimport Line
from fastreg.kernels.optimize.sweeps cimport Step, fr_rows


cdef class Direction:
    cdef Py_ssize_t size
    cdef double flatness  # that it needs of a strong-Wolfe search
    cdef bint needs_scaling  # from time to time, and not only when it is stuck
    cdef bint is_exact  # the last proposal came from a positive semi-definite Hessian
    cdef bint needs_sharp_gradients, has_learned
    cdef double reach  # the inverse of the curvature along the last step
    cdef double energy  # s'y of the last pair as it is stored
    cdef Step last
    cdef fr_rows rows  # the first two hold the last s and y
    cdef object memory

    cdef double* row(self, Py_ssize_t index) noexcept nogil
    cdef fr_rows first_rows(self, Py_ssize_t count) noexcept nogil
    cdef void forget(self) noexcept nogil
    cdef bint record(self, Line line, Py_ssize_t row, Py_ssize_t earlier,
                     double factor) except -1 nogil
    cdef int learn(self, Line line) except -1 nogil
    cdef double propose(self, Line line) except? -1 nogil
