"""Which way to go, from gradients alone (Nocedal and Wright, 2006, chapters 5 to 7)."""

import numpy as np

from libc.string cimport memset

from fastreg.kernels.blas cimport gemm, gemv
from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.optimize.loops cimport fr_optimize_loops, fr_optimize_loops_for

cdef const fr_optimize_loops* loops = fr_optimize_loops_for(lanes)


cdef inline bint curves_upward(fr_step step) noexcept nogil:
    return step.sy > 0 and 0 < step.yy < 1e300


cdef class Direction:
    """Steepest descent, at the length of Barzilai and Borwein (1988). The others refine it."""

    def __init__(self, Py_ssize_t size, Py_ssize_t n_rows=2):
        self.size, self.flatness, self.reach = size, 0.9, 1
        # Rows start on cache lines, and not all in one set of the cache.
        cdef Py_ssize_t ld = size + 7 & ~7 | 8
        memory = np.zeros(n_rows * ld + 7)
        cdef double[::1] flat = memory
        cdef Py_ssize_t first = (-<size_t>&flat[0] & 63) // 8
        self.rows = memory[first : first + n_rows * ld].reshape(n_rows, ld)
        self.s, self.y = &self.rows[0, 0], &self.rows[1, 0]

    cdef void forget(self) noexcept nogil:
        self.reach, self.has_learned = 1, False

    cdef void learn(self, fr_step step) noexcept nogil:
        self.reach = step.sy / step.yy if curves_upward(step) else 2 * self.reach

    cdef double propose(self, Line line) except? -1 nogil:
        """Fill `line.direction`, best followed for a length of 1, and return the slope along it."""
        return loops.mix(self.size, NULL, 0, 0, NULL, -self.reach, line.here.gradient,
                         line.direction)


cdef class ConjugateGradient(Direction):
    """With the coefficient of Hestenes and Stiefel, restarting where that is negative."""

    cdef fr_step last

    def __init__(self, Py_ssize_t size):
        Direction.__init__(self, size)
        self.flatness, self.needs_scaling = 0.1, True

    cdef void learn(self, fr_step step) noexcept nogil:
        Direction.learn(self, step)
        self.last, self.has_learned = step, curves_upward(step)

    cdef double propose(self, Line line) except? -1 nogil:
        if not self.has_learned:
            return Direction.propose(self, line)
        cdef const double* gradient = line.here.gradient
        cdef Py_ssize_t n = self.size
        cdef double gg = simd.dot(gradient, gradient, n), gs = simd.dot(gradient, self.s, n)
        cdef double beta = max(simd.dot(gradient, self.y, n) / self.last.sy, 0)
        if beta * gs > 0.9 * gg:
            beta = 0
        # The minimum along the new direction, if it curves as the last one did.
        cdef double squares = gg - 2 * beta * gs + beta * beta * self.last.ss
        cdef double length = (gg - beta * gs) / squares * (self.last.ss / self.last.sy)
        beta *= length
        return loops.mix(n, self.s, 0, 1, &beta, -length, gradient, line.direction)


cdef class BFGS(Direction):
    """Keeps the inverse Hessian H, and adds `s u' + u s'` to it after each step.

    The update is slow to enlarge an H that is too small, so H is first multiplied by `s'y / y'Hy`
    whenever that exceeds 1 (the self-scaling of Oren and Luenberger, 1974, in one direction only).
    """

    cdef double[:, ::1] inverse

    def __init__(self, Py_ssize_t size):
        Direction.__init__(self, size, 4)
        self.inverse, self.needs_scaling = np.zeros((size, size)), True

    cdef void learn(self, fr_step step) noexcept nogil:
        cdef Py_ssize_t n = self.size, ld = self.rows.shape[1], i
        cdef double* inverse = &self.inverse[0, 0]
        cdef double* u = &self.rows[2, 0]
        Direction.learn(self, step)
        if not curves_upward(step):
            return
        if not self.has_learned:
            memset(inverse, 0, n * n * sizeof(double))
            for i in range(n):
                inverse[i * n + i] = self.reach
            self.has_learned = True
        gemv(b"T", n, n, -1 / step.sy, inverse, n, self.y, 0, u)
        cdef double ratio = -simd.dot(self.y, u, n), growth = 1 / ratio if 0 < ratio < 1 else 1
        cdef double along = (1 + growth * ratio) / (2 * step.sy)
        for i in range(n):
            u[i] = growth * u[i] + along * self.s[i]
            self.rows[1, i], self.rows[3, i] = u[i], self.s[i]
        # [s u] [u s]'. dsyr2 would wake the BLAS's threads for matrices far too small for them.
        gemm(b"N", b"T", n, n, 2, 1, self.s, ld, u, ld, growth, inverse, n)

    cdef double propose(self, Line line) except? -1 nogil:
        if not self.has_learned:
            return Direction.propose(self, line)
        gemv(b"T", self.size, self.size, -1, &self.inverse[0, 0], self.size, line.here.gradient, 0,
             line.direction)
        return simd.dot(line.direction, line.here.gradient, self.size)

    def inverse_hessian(self, scales):
        inverse = np.asarray(self.inverse) if self.has_learned else self.reach * np.eye(self.size)
        return (inverse + inverse.T) / 2 * scales * scales[:, None]


cdef class LimitedBFGS(Direction):
    """The two-loop recursion, run on inner products so that it reads its history only twice.

    Rows 2k and 2k + 1 hold the s and y of slot k. See Chen, Wang and Zhou (2014).
    """

    cdef Py_ssize_t n_slots, n_used, newest
    cdef bint is_pending  # the newest pair's products are not in the tables yet
    cdef double[:, ::1] sy, yy
    cdef double[::1] products, coef

    def __init__(self, Py_ssize_t size, Py_ssize_t memory):
        Direction.__init__(self, size, 2 * memory)
        self.n_slots, self.needs_scaling = memory, True
        self.sy, self.yy = np.zeros((2, memory, memory))
        self.products, self.coef = np.zeros(4 * memory), np.zeros(2 * memory)
        self.forget()

    cdef void forget(self) noexcept nogil:
        Direction.forget(self)
        self.n_used, self.newest, self.is_pending = 0, -1, False
        self.s, self.y = &self.rows[0, 0], &self.rows[1, 0]

    cdef void learn(self, fr_step step) noexcept nogil:
        cdef Py_ssize_t slot = (self.newest + 1) % self.n_slots
        Direction.learn(self, step)
        if not curves_upward(step):
            self.sy[slot, slot] = 0  # the pair that was here is overwritten
            return
        self.newest, self.n_used = slot, max(self.n_used, slot + 1)
        self.has_learned = self.is_pending = True
        slot = (slot + 1) % self.n_slots
        self.s, self.y = &self.rows[2 * slot, 0], &self.rows[2 * slot + 1, 0]

    cdef double propose(self, Line line) except? -1 nogil:
        if not self.has_learned:
            return Direction.propose(self, line)
        cdef Py_ssize_t ld = self.rows.shape[1], newest = self.newest, k
        cdef const double* rows = &self.rows[0, 0]
        loops.dots(self.size, rows, ld, 2 * self.n_used, line.here.gradient,
                   &self.rows[2 * newest + 1, 0], &self.products[0])
        for k in range(self.n_used if self.is_pending else 0):
            self.sy[k, newest] = self.products[4 * k + 1]
            self.yy[k, newest] = self.yy[newest, k] = self.products[4 * k + 3]
        self.is_pending = False
        self.two_loops()
        return loops.mix(self.size, rows, ld, 2 * self.n_used, &self.coef[0], -self.reach,
                         line.here.gradient, line.direction)

    cdef inline Py_ssize_t slot(self, Py_ssize_t age) noexcept nogil:
        return self.newest - age if age <= self.newest else self.newest - age + self.n_used

    cdef void two_loops(self) noexcept nogil:
        """Express the direction as `-reach * gradient` plus `coef` times the rows."""
        cdef Py_ssize_t count = self.n_used, age, other, i, j
        cdef double* coef = &self.coef[0]
        cdef double total
        memset(coef, 0, 2 * count * sizeof(double))
        count -= not self.sy[self.slot(count - 1), self.slot(count - 1)] > 0
        for age in range(count):
            i = self.slot(age)
            total = self.products[4 * i]
            for other in range(age):
                j = self.slot(other)
                total -= coef[2 * j + 1] * self.sy[i, j]
            coef[2 * i + 1] = total / self.sy[i, i]
        for age in reversed(range(count)):
            i = self.slot(age)
            total = -self.products[4 * i + 2]
            for j in range(self.n_used):
                total += coef[2 * j + 1] * self.yy[i, j]
            total *= self.reach
            for other in range(age + 1, count):
                j = self.slot(other)
                total += coef[2 * j] * self.sy[j, i]
            coef[2 * i] = -coef[2 * i + 1] - total / self.sy[i, i]
        for i in range(self.n_used):
            coef[2 * i + 1] *= self.reach
