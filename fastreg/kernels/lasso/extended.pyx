"""An active-set method in double-double, for columns too collinear for double precision.

It keeps X'X swept on the members (Goodnight, 1979), whose forces stay zero. Each step moves one
other coefficient, with the members following, to its optimum or until something meets a limit.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, fabs, isinf, sqrt

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport (
    Pairs, dd, dd_add, dd_divide, dd_multiply, dd_negative, dd_of, pair, pairs_of, set_pair)
from fastreg.kernels.lasso.penalty_terms cimport Term, clipped, is_smooth, segment

# As a share of y'y.
cdef double NEGLIGIBLE_GAIN = 1e-26
cdef double UNIT_ROUNDING = 1.2e-16


cdef class Tableau:
    """One problem: the `system` and `noise` of an `Equations`, and terms with alpha included."""

    cdef const double[:, :, ::1] system
    cdef const double[::1] noise
    cdef const double[:, ::1] terms
    cdef double[:, :, ::1] swept
    cdef double[:, :, ::1] vectors
    cdef double[::1] side       # of a member's segment, else zero
    cdef Py_ssize_t p
    cdef double target_squares

    def __init__(self, const double[:, :, ::1] system, const double[::1] noise, Py_ssize_t target,
                 const double[:, ::1] terms):
        cdef Py_ssize_t p = system.shape[2] - 1, j
        if not (p <= p + target < system.shape[1] == noise.shape[0] and terms.shape[0] == p
                and terms.shape[1] == 4):
            raise ValueError("target, noise or terms does not match the system")
        self.system, self.noise, self.terms, self.p = system, noise, terms, p
        self.swept, self.side = np.array(system[:, :p, :p]), np.zeros(p)
        # Row 0 holds the coefficients, and row 1 their slopes.
        self.vectors = np.zeros((2, 2, p))
        self.vectors[:, 1, :] = system[:, p + target, :p]
        self.target_squares = system[0, p + target, p]
        cdef Pairs swept = pairs_of(self.swept)
        for j in range(p):
            set_pair(swept, j, j, dd_add(pair(swept, j, j), dd_of(terms[j, 1], 0)))

    cdef inline Term term(self, Py_ssize_t j) noexcept nogil:
        return (<const Term*>&self.terms[j, 0])[0]

    cdef inline dd get(self, Py_ssize_t row, Py_ssize_t j) noexcept nogil:
        return dd_of(self.vectors[0, row, j], self.vectors[1, row, j])

    cdef inline dd entry(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return dd_of(self.swept[0, i, j], self.swept[1, i, j])

    cdef void assign(self, Py_ssize_t j, dd value) noexcept nogil:
        cdef dd fall = dd_add(self.get(0, j), dd_negative(value))
        self.vectors[0, 0, j], self.vectors[1, 0, j] = value.high, value.low
        simd.axpy_extended(self.p, fall.high, fall.low, &self.system[0, j, 0],
                           &self.system[1, j, 0], &self.vectors[0, 1, 0], &self.vectors[1, 1, 0])

    cdef dd force(self, Py_ssize_t j) noexcept nogil:
        """As `penalty_terms.force`."""
        cdef Term term = self.term(j)
        cdef dd value = self.get(0, j)
        cdef dd pull = dd_add(self.get(1, j), dd_multiply(dd_of(-term.l2, 0), value))
        cdef dd up = dd_add(pull, dd_of(-term.l1 if value.high >= 0 else term.l1, 0))
        cdef dd down = dd_add(pull, dd_of(term.l1 if value.high <= 0 else -term.l1, 0))
        if up.high > 0 and value.high < term.upper:
            return up
        return down if down.high < 0 and value.high > term.lower else dd_of(0, 0)

    cdef void sweep(self, Py_ssize_t k, double side) noexcept nogil:
        """Make a member of a column, or with side zero undo that."""
        cdef Pairs swept = pairs_of(self.swept)
        cdef dd inverse = dd_divide(dd_of(1, 0), pair(swept, k, k)), factor
        cdef Py_ssize_t p = self.p, i
        set_pair(swept, k, k, dd_of(1, 0))
        for i in range(p):
            set_pair(swept, k, i, dd_multiply(pair(swept, k, i), inverse))
        for i in range(p):
            if i != k:
                factor = dd_negative(pair(swept, i, k))
                set_pair(swept, i, k, dd_of(0, 0))
                simd.axpy_extended(p, factor.high, factor.low, swept.high + k * p,
                                   swept.low + k * p, swept.high + i * p, swept.low + i * p)
        self.side[k] = side

    cdef double doubt(self, Py_ssize_t j) noexcept nogil:
        """The norm that rounding could give to what a column adds to the members."""
        cdef Py_ssize_t i
        cdef double total = self.noise[j]
        for i in range(self.p):
            total += fabs(self.side[i] * self.swept[0, i, j]) * self.noise[i]
        return total

    cdef (Py_ssize_t, double) choose(self) noexcept nogil:
        """The column to move next, or -1; and the fall in the objective that it promises."""
        cdef Py_ssize_t j, best = -1
        cdef double most = NEGLIGIBLE_GAIN * self.target_squares, force, floor, gain
        for j in range(self.p):
            if self.side[j] or not sqrt(self.system[0, j, self.p]) > self.noise[j]:
                continue
            force, floor = self.force(j).high, self.doubt(j) ** 2
            gain = force * (force / max(self.swept[0, j, j], floor)) / 2
            if self.swept[0, j, j] <= floor:
                # An alias can only lower the penalty, and then by more than its noise explains.
                gain *= gain > self.target_squares
            elif is_smooth(self.term(j), self.vectors[0, 0, j]):
                return j, gain
            if gain > most:
                best, most = j, gain
        return best, most

    cdef bint step(self, Py_ssize_t j) noexcept nogil:
        """False if an alias meets no limit."""
        cdef dd force = self.force(j), length = dd_of(INFINITY, 0), rate, room
        cdef double way = copysign(1, force.high), side = copysign(1, self.vectors[0, 0, j] or way)
        cdef double limit, reached = 0
        cdef Py_ssize_t i, blocker = -1
        cdef Term piece
        if self.swept[0, j, j] > self.doubt(j) ** 2:
            length = dd_divide(dd_multiply(force, dd_of(way, 0)), self.entry(j, j))
        for i in range(self.p):
            if i == j or self.side[i]:
                rate = self.rate(i, j, way)
                piece = segment(self.term(i), self.side[i] or side)
                limit = piece.upper if rate.high > 0 else piece.lower
                if rate.high and not isinf(limit):
                    room = dd_divide(dd_add(dd_of(limit, 0), dd_negative(self.get(0, i))), rate)
                    if room.high < length.high:
                        length, blocker, reached = room, i, limit
        if isinf(length.high):
            return False
        for i in range(self.p):
            if i == blocker:
                self.assign(i, dd_of(reached, 0))
            elif i == j or self.side[i]:
                self.assign(i, dd_add(self.get(0, i), dd_multiply(length, self.rate(i, j, way))))
        if blocker < 0:
            self.sweep(j, side)
        elif blocker != j:
            self.sweep(blocker, 0)
        return True

    cdef inline dd rate(self, Py_ssize_t i, Py_ssize_t j, double way) noexcept nogil:
        return dd_of(way, 0) if i == j else dd_multiply(self.entry(i, j), dd_of(-way, 0))

    def solve(self, double[::1] coef, Py_ssize_t max_iter):
        """Improve `coef` in place. Return its gap as a share of y'y, and the steps taken."""
        cdef Py_ssize_t j, n_steps = 0
        cdef double gain = INFINITY, size = 0
        cdef bint going = True
        if coef.shape[0] != self.p:
            raise ValueError("coef does not match the system")
        for j in range(self.p):
            self.assign(j, dd_of(coef[j], 0))
        while going and n_steps < max_iter:
            PyErr_CheckSignals()
            with nogil:
                j, gain = self.choose()
                going = j >= 0 and self.step(j)
            n_steps += 1
        for j in range(self.p):
            coef[j] = clipped(self.term(j), self.vectors[0, 0, j])
            size += fabs(coef[j]) * sqrt(self.system[0, j, self.p])
        # Rounding the coefficients to double precision costs the second term.
        gain = self.target_squares if going else gain + (UNIT_ROUNDING * size) ** 2
        return min(gain / self.target_squares, 1), n_steps
