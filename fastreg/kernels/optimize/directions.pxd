from fastreg.kernels.optimize.line_search cimport Line
from fastreg.kernels.optimize.loops cimport fr_step


cdef class Direction:
    cdef Py_ssize_t size
    cdef double flatness  # that it needs of a strong-Wolfe search
    cdef bint needs_scaling  # from time to time, and not only when it is stuck
    cdef bint is_exact  # the last proposal came from a positive semi-definite Hessian
    cdef bint needs_sharp_gradients, has_learned
    cdef double reach  # the inverse of the curvature along the last step
    # Where the driver writes each step, and the change of the gradient, before calling `learn`.
    cdef double* s
    cdef double* y
    cdef double[:, ::1] rows

    cdef void forget(self) noexcept nogil
    cdef void learn(self, fr_step step) noexcept nogil
    cdef double propose(self, Line line) except? -1 nogil
