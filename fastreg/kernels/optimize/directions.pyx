"""Which way to go, from gradients alone (Nocedal and Wright, 2006, chapters 5 to 7)."""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memmove, memset

from fastreg.kernels.blas cimport gemm, gemv
from fastreg.kernels.dispatch cimport simd

# From this size on, L-BFGS is as fast as memory delivers its history, so it keeps that in floats.
# It also drops old pairs whose part in a direction is below this share of the slope.
cdef Py_ssize_t SMALLEST_SINGLE = 1 << 15
cdef double IDLE_SHARE = 1e-4
# Two steps are made conjugate if the curvature between them is this near to symmetric, and if that
# leaves this share of the later one's.
cdef double ASYMMETRY = 0.03, LEAST_LEFT = 0.01
# The shares of y'Hy at which BFGS's first guess may grow or shrink, and is spent.
cdef double SHARE_TO_GROW = 1e-4, SHARE_TO_SHRINK = 0.8, SPENT_SHARE = 1e-12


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
        return line.mix(-self.reach, self.first_rows(0), NULL, NULL)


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
        cdef Py_ssize_t step_row = 0
        beta *= length
        return line.mix(-length, self.first_rows(1), &step_row, &beta)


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

    cdef Py_ssize_t n_used
    cdef Py_ssize_t[::1] order  # of the rows: the pairs in use, the oldest first; then free ones
    cdef bint is_pending  # the newest pair's products are not in the tables yet
    cdef double[:, ::1] sy, yy  # by slot
    cdef double[::1] coef  # in that order

    def __init__(self, Py_ssize_t size, Py_ssize_t memory):
        Direction.__init__(self, size, 2 * memory, size >= SMALLEST_SINGLE)
        self.sy, self.yy = np.zeros((2, memory, memory))
        self.order, self.coef = np.arange(2 * memory, dtype=np.intp), np.zeros(2 * memory)
        self.needs_scaling = True

    cdef void forget(self) noexcept nogil:
        Direction.forget(self)
        self.n_used = 0

    cdef inline Py_ssize_t slot(self, Py_ssize_t place) noexcept nogil:
        return self.order[2 * place] >> 1

    cdef void drop_oldest(self) noexcept nogil:
        cdef Py_ssize_t freed = self.order[0]
        self.n_used -= 1
        memmove(&self.order[0], &self.order[0] + 2, 2 * self.n_used * sizeof(Py_ssize_t))
        self.order[2 * self.n_used], self.order[2 * self.n_used + 1] = freed, freed + 1

    cdef int learn(self, Line line) except -1 nogil:
        if 2 * self.n_used == self.rows.count:
            self.drop_oldest()
        # A pair means the same at any size. This one suits the range of floats.
        cdef double factor = 1 / sqrt(-line.slope * line.length)
        self.is_pending = self.record(line, 2 * self.slot(self.n_used),
                                      2 * self.slot(max(self.n_used - 1, 0)), factor)
        self.n_used += self.is_pending
        self.has_learned = self.n_used > 0
        return 0

    cdef double propose(self, Line line) except? -1 nogil:
        if not self.has_learned:
            return Direction.propose(self, line)
        cdef Py_ssize_t newest = self.slot(self.n_used - 1), i, k
        cdef fr_rows rows = self.first_rows(2 * self.n_used)
        cdef const double* products = line.dots(rows, &self.order[0], 2 * newest + 1)
        for k in range(self.n_used if self.is_pending else 0):
            i = self.slot(k)
            self.sy[i, newest] = products[4 * k + 1]
            self.yy[i, newest] = self.yy[newest, i] = products[4 * k + 3]
        self.is_pending = False
        self.two_loops(products)
        cdef double slope = line.mix(-self.reach, rows, &self.order[0], &self.coef[0]), alpha, beta
        for k in range(self.n_used - 2 if rows.single else 0):
            alpha = self.coef[2 * k + 1] / self.reach
            beta, i = alpha + self.coef[2 * k], self.slot(0)
            if (alpha * alpha + beta * beta) * self.sy[i, i] > -IDLE_SHARE * slope:
                break
            self.drop_oldest()
        return slope

    cdef void two_loops(self, const double* products) noexcept nogil:
        """Express the direction as `-reach * gradient` plus `coef` times the rows."""
        cdef Py_ssize_t count = self.n_used, place, other, i
        cdef double* coef = &self.coef[0]
        cdef double total
        for place in reversed(range(count)):
            i, total = self.slot(place), products[4 * place]
            for other in range(place + 1, count):
                total -= coef[2 * other + 1] * self.sy[i, self.slot(other)]
            coef[2 * place + 1] = total / self.sy[i, i]
        for place in range(count):
            i, total = self.slot(place), -products[4 * place + 2]
            for other in range(count):
                total += coef[2 * other + 1] * self.yy[i, self.slot(other)]
            total *= self.reach
            for other in range(place):
                total += coef[2 * other] * self.sy[self.slot(other), i]
            coef[2 * place] = -coef[2 * place + 1] - total / self.sy[i, i]
        for place in range(count):
            coef[2 * place + 1] *= self.reach
