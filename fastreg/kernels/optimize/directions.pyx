"""Which way to go, from gradients alone (Nocedal and Wright, 2006, chapters 5 to 7)."""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.blas cimport gemm, gemv
from fastreg.kernels.dispatch cimport simd

# From this size on, L-BFGS is as fast as memory delivers its history, so it keeps that in floats.
cdef Py_ssize_t SMALLEST_SINGLE = 1 << 15


cdef class Direction:
    """Steepest descent, at the length of Barzilai and Borwein (1988). The others refine it."""

    def __init__(self, Py_ssize_t size, Py_ssize_t n_rows=2, bint single=False):
        self.size, self.flatness, self.reach = size, 0.9, 1
        # Rows start on cache lines, and not all in one set of the cache.
        cdef Py_ssize_t stride = size * (4 if single else 8) + 63 & ~63 | 64
        self.memory = np.zeros(n_rows * stride + 63, np.uint8)
        cdef unsigned char[::1] memory = self.memory
        self.rows = fr_rows(<char*>&memory[-<size_t>&memory[0] & 63], stride, n_rows, single)

    cdef double* row(self, Py_ssize_t index) noexcept nogil:
        return <double*>(self.rows.data + index * self.rows.stride)

    cdef fr_rows first_rows(self, Py_ssize_t count) noexcept nogil:
        return fr_rows(self.rows.data, self.rows.stride, count, self.rows.single)

    cdef void forget(self) noexcept nogil:
        self.reach, self.has_learned = 1, False

    cdef bint record(self, Line line, Py_ssize_t row, double factor) except -1 nogil:
        """Store the step to the line's trial; tell whether the function curves upward along it."""
        line.store_step(self.rows, row, factor, &self.last)
        cdef bint is_convex = self.last.sy > 0 and 0 < self.last.yy < INFINITY
        self.reach = self.last.sy / self.last.yy if is_convex else 2 * self.reach
        return is_convex

    cdef int learn(self, Line line) except -1 nogil:
        self.has_learned = self.record(line, 0, 1)
        return 0

    cdef double propose(self, Line line) except? -1 nogil:
        """Fill `line.direction`, best followed for a length of 1, and return the slope along it."""
        return line.mix(-self.reach, self.first_rows(0), NULL)


cdef class ConjugateGradient(Direction):
    """With the coefficient of Hestenes and Stiefel, restarting where that is negative."""

    def __init__(self, Py_ssize_t size):
        Direction.__init__(self, size)
        self.flatness, self.needs_scaling = 0.1, True

    cdef double propose(self, Line line) except? -1 nogil:
        if not self.has_learned:
            return Direction.propose(self, line)
        cdef const double* gradient = line.here.gradient
        cdef Py_ssize_t n = self.size
        cdef double gg = simd.dot(gradient, gradient, n), gs = simd.dot(gradient, self.row(0), n)
        cdef double beta = max(simd.dot(gradient, self.row(1), n) / self.last.sy, 0)
        if beta * gs > 0.9 * gg:
            beta = 0
        # The minimum along the new direction, if it curves as the last one did.
        cdef double squares = gg - 2 * beta * gs + beta * beta * self.last.ss
        cdef double length = (gg - beta * gs) / squares * (self.last.ss / self.last.sy)
        beta *= length
        return line.mix(-length, self.first_rows(1), &beta)


cdef class BFGS(Direction):
    """Keeps the inverse Hessian H, and adds `s u' + u s'` to it after each step.

    The update is slow to enlarge an H that is too small, so H is first multiplied by `s'y / y'Hy`
    whenever that exceeds 1 (the self-scaling of Oren and Luenberger, 1974, in one direction only).
    """

    cdef double[:, ::1] inverse

    def __init__(self, Py_ssize_t size):
        Direction.__init__(self, size, 4)
        self.inverse, self.needs_scaling = np.zeros((size, size)), True

    cdef int learn(self, Line line) except -1 nogil:
        cdef Py_ssize_t n = self.size, ld = self.rows.stride // 8, i
        cdef double* inverse = &self.inverse[0, 0]
        cdef double* s = self.row(0)
        cdef double* y = self.row(1)
        cdef double* u = self.row(2)
        if not self.record(line, 0, 1):
            return 0
        if not self.has_learned:
            memset(inverse, 0, n * n * sizeof(double))
            for i in range(n):
                inverse[i * n + i] = self.reach
            self.has_learned = True
        gemv(b"T", n, n, -1 / self.last.sy, inverse, n, y, 0, u)
        cdef double ratio = -simd.dot(y, u, n), growth = 1 / ratio if 0 < ratio < 1 else 1
        cdef double along = (1 + growth * ratio) / (2 * self.last.sy)
        for i in range(n):
            u[i] = growth * u[i] + along * s[i]
        # [s u] [u s]'. dsyr2 would wake the BLAS's threads for matrices far too small for them.
        memcpy(self.row(3), s, n * sizeof(double))
        gemm(b"N", b"T", n, n, 2, 1, s, 2 * ld, u, ld, growth, inverse, n)
        return 0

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
    cdef double[::1] coef

    def __init__(self, Py_ssize_t size, Py_ssize_t memory):
        Direction.__init__(self, size, 2 * memory, size >= SMALLEST_SINGLE)
        self.n_slots, self.needs_scaling = memory, True
        self.sy, self.yy = np.zeros((2, memory, memory))
        self.coef = np.zeros(2 * memory)
        self.forget()

    cdef void forget(self) noexcept nogil:
        Direction.forget(self)
        self.n_used, self.newest, self.is_pending = 0, -1, False

    cdef int learn(self, Line line) except -1 nogil:
        cdef Py_ssize_t slot = (self.newest + 1) % self.n_slots
        # A pair means the same at any size. This one suits the range of floats.
        if self.record(line, 2 * slot, 1 / sqrt(-line.slope * line.length)):
            self.newest, self.n_used = slot, max(self.n_used, slot + 1)
            self.has_learned = self.is_pending = True
        else:
            self.sy[slot, slot] = 0  # the pair that was here is overwritten
        return 0

    cdef double propose(self, Line line) except? -1 nogil:
        if not self.has_learned:
            return Direction.propose(self, line)
        cdef Py_ssize_t newest = self.newest, k
        cdef fr_rows rows = self.first_rows(2 * self.n_used)
        cdef const double* products = line.dots(rows, 2 * newest + 1)
        for k in range(self.n_used if self.is_pending else 0):
            self.sy[k, newest] = products[4 * k + 1]
            self.yy[k, newest] = self.yy[newest, k] = products[4 * k + 3]
        self.is_pending = False
        self.two_loops(products)
        return line.mix(-self.reach, rows, &self.coef[0])

    cdef inline Py_ssize_t slot(self, Py_ssize_t age) noexcept nogil:
        return self.newest - age if age <= self.newest else self.newest - age + self.n_used

    cdef void two_loops(self, const double* products) noexcept nogil:
        """Express the direction as `-reach * gradient` plus `coef` times the rows."""
        cdef Py_ssize_t count = self.n_used, age, other, i, j
        cdef double* coef = &self.coef[0]
        cdef double total
        memset(coef, 0, 2 * count * sizeof(double))
        count -= not self.sy[self.slot(count - 1), self.slot(count - 1)] > 0
        for age in range(count):
            i = self.slot(age)
            total = products[4 * i]
            for other in range(age):
                j = self.slot(other)
                total -= coef[2 * j + 1] * self.sy[i, j]
            coef[2 * i + 1] = total / self.sy[i, i]
        for age in reversed(range(count)):
            i = self.slot(age)
            total = -products[4 * i + 2]
            for j in range(self.n_used):
                total += coef[2 * j + 1] * self.yy[i, j]
            total *= self.reach
            for other in range(age + 1, count):
                j = self.slot(other)
                total += coef[2 * j] * self.sy[j, i]
            coef[2 * i] = -coef[2 * i + 1] - total / self.sy[i, i]
        for i in range(self.n_used):
            coef[2 * i + 1] *= self.reach
