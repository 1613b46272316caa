"""Which way to go, from gradients alone (Nocedal and Wright, 2006, chapters 5 to 7)."""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.blas cimport gemm, gemv
from fastreg.kernels.dispatch cimport simd

# From this size on, L-BFGS is as fast as memory delivers its history, so it keeps that in floats.
cdef Py_ssize_t SMALLEST_SINGLE = 1 << 15
# Two steps are made conjugate if the curvature between them is this near to symmetric, and if that
# leaves this share of the later one's.
cdef double ASYMMETRY = 0.03, LEAST_LEFT = 0.01
# The shares of y'Hy at which BFGS's first guess may grow or shrink, and is spent.
cdef double SHARE_TO_GROW = 0.01, SHARE_TO_SHRINK = 0.8, SPENT_SHARE = 1e-12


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

    cdef bint record(self, Line line, Py_ssize_t row, Py_ssize_t earlier,
                     double factor) except -1 nogil:
        """Store the step to the line's trial; tell whether the function curves upward along it.

        Where the function is nearly quadratic, the pair is made conjugate to one in `earlier` rows,
        as exact line searches would have made it. Then learning it does not undo that one.
        """
        line.store_step(self.rows, row, earlier, factor, &self.last)
        if not (self.last.sy > 0 and 0 < self.last.yy < INFINITY):
            self.reach *= 2
            return False
        cdef double before = self.energy
        cdef double[2] shares
        self.reach, self.energy = self.last.sy / self.last.yy, factor * factor * self.last.sy
        if not self.has_learned or earlier == row:
            return True
        shares[0], shares[1] = factor * self.last.sy0 / before, factor * self.last.ys0 / before
        cdef double left = self.energy - shares[0] * shares[1] * before
        if (left > LEAST_LEFT * self.energy
                and (shares[0] - shares[1]) ** 2 * before < ASYMMETRY ** 2 * left):
            self.energy = line.conjugate(shares)
        return self.energy > 0

    cdef int learn(self, Line line) except -1 nogil:
        self.has_learned = self.record(line, 0, 0, 1)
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
    """Keeps the inverse Hessian H as two parts: what the steps showed, and what is left of a guess.

    The update is slow to correct a guess of the wrong size, so that part is first scaled to make
    `y'Hy = s'y`. Once it counts for little, all of H is enlarged instead if `y'Hy` is too small
    (the self-scaling of Oren and Luenberger, 1974, in one direction only).
    """

    cdef double[:, :, ::1] parts
    cdef Py_ssize_t n_parts, most_parts

    def __init__(self, Py_ssize_t size, bint keeps_guess):
        """Without `keeps_guess` there is one part, for half the work."""
        Direction.__init__(self, size, 6)  # s, y, Hy for each part, s again, and y again
        self.most_parts, self.needs_scaling = 1 + keeps_guess, True
        self.parts = np.empty((self.most_parts, size, size))

    cdef int learn(self, Line line) except -1 nogil:
        cdef Py_ssize_t n = self.size, part, i
        cdef double* shown = &self.parts[0, 0, 0]
        cdef double* guess = &self.parts[self.most_parts - 1, 0, 0]
        cdef double[2] ratios = [0, 0]  # y'Hy / s'y
        if not self.record(line, 0, 4, 1):
            return 0
        memcpy(self.row(4), self.row(0), 2 * self.rows.stride)
        if not self.has_learned:
            memset(shown, 0, self.most_parts * n * n * sizeof(double))
            for i in range(n):
                guess[i * n + i] = self.reach
            self.has_learned, self.n_parts = True, self.most_parts
        for part in range(self.n_parts):
            gemv(b"T", n, n, 1 / self.energy, shown + part * n * n, n, self.row(1), 0,
                 self.row(2 + part))
            ratios[part] = simd.dot(self.row(1), self.row(2 + part), n)
        cdef double ratio = ratios[0] + ratios[1], growth = 1 / ratio if 0 < ratio < 1 else 1
        cdef double of_guess = growth
        if ratios[1] > (SHARE_TO_GROW if ratio < 1 else SHARE_TO_SHRINK) * ratio > 0:
            growth, of_guess = 1, max((1 - ratios[0]) / ratios[1], 0.5)
        self.update(0, growth, 1 + growth * ratios[0])
        if self.n_parts == 2:
            self.update(1, of_guess, of_guess * ratios[1])
            if ratios[1] < SPENT_SHARE * ratio:
                self.n_parts = 1
                for i in range(n * n):
                    shown[i] += guess[i]
        return 0

    cdef void update(self, Py_ssize_t part, double growth, double along) noexcept nogil:
        """Scale the part, and add `s u' + u s'` to it."""
        cdef Py_ssize_t n = self.size, ld = self.rows.stride // 8, i
        cdef const double* s = self.row(0)
        cdef double* u = self.row(2 + part)
        along /= 2 * self.energy
        for i in range(n):
            u[i] = along * s[i] - growth * u[i]
        # [s u] [u s]'. dsyr2 would wake the BLAS's threads for matrices far too small for them.
        gemm(b"N", b"T", n, n, 2, 1, s, (2 + part) * ld, u, (2 - part) * ld, growth,
             &self.parts[part, 0, 0], n)

    cdef double propose(self, Line line) except? -1 nogil:
        if not self.has_learned:
            return Direction.propose(self, line)
        cdef Py_ssize_t n = self.size, part
        for part in range(self.n_parts):
            gemv(b"T", n, n, -1, &self.parts[part, 0, 0], n, line.here.gradient, part,
                 line.direction)
        return simd.dot(line.direction, line.here.gradient, n)

    def inverse_hessian(self, scales):
        inverse = (np.sum(self.parts[: self.n_parts], axis=0) if self.has_learned
                   else self.reach * np.eye(self.size))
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
        cdef double factor = 1 / sqrt(-line.slope * line.length)
        if self.record(line, 2 * slot, 2 * max(self.newest, 0), factor):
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
