"""A model that terms enter and leave, and what every single move would do to its fit.

This is the sweep operator (Goodnight, 1979) on the normal equations, in double-double, which leaves
as many digits as a QR factorisation in double. With the active columns A swept, the matrix holds
-inverse(X'X) on A, the coefficients of each other column on A, and the products of their residuals.
"""

cimport cython

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int64_t, uint8_t

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport dd, dd_add, dd_divide, dd_multiply, dd_negative, dd_of

from fastreg.kernels.subsets.board import TIE

cdef double tie = TIE
# Taking out a column with a larger variance inflation would cancel too many digits.
cdef double MOST_INFLATION_UNDONE = 1e8
# What is left of an alias counts as rounding up to this multiple of its squared noise.
cdef double MOST_EXCESS = 1e3
# In a trial, which is in double, a pivot that shrinks to this share is rounding error.
cdef double SMALLEST_TRIAL_PIVOT = 1e-11


@cython.final
cdef class Tableau:
    """Term t has the columns `starts[t]:starts[t + 1]` of `system`, which has one target.

    Columns are scaled to about unit length, so residual sums are in multiples of `unit`. A column
    of a member term is active unless it is an alias, by the rule of `cholesky.factor_extended`.
    """

    cdef const double[:, :, ::1] system
    cdef const int64_t[::1] starts
    cdef double[:, :, ::1] cells
    cdef double[::1] scales, noise, doubts, block
    cdef uint8_t[::1] active, member
    cdef int64_t[::1] listed, dormant
    cdef Py_ssize_t p, n_terms, n_dormant
    cdef readonly Py_ssize_t df
    cdef readonly double unit

    def __init__(self, const double[:, :, ::1] system, const double[::1] noise,
                 const int64_t[::1] starts):
        cdef Py_ssize_t p = system.shape[2] - 1, j
        cdef int exponent
        if system.shape[1] != p + 1 or noise.shape[0] != p + 1 or starts[starts.shape[0] - 1] != p:
            raise ValueError("the system does not match the terms")
        self.system, self.starts, self.p, self.n_terms = system, starts, p, starts.shape[0] - 1
        self.cells, self.block = np.empty((2, p + 1, p + 1)), np.empty(16)
        self.scales, self.noise, self.doubts = np.empty((3, p + 1))
        self.active, self.member = np.zeros(p + 1, np.uint8), np.zeros(self.n_terms, np.uint8)
        self.listed, self.dormant = np.empty((2, p + 1), np.int64)
        for j in range(p + 1):
            frexp(sqrt(system[0, j, p]), &exponent)
            self.scales[j] = ldexp(1, -exponent)
            self.noise[j] = noise[j] * self.scales[j]
        self.unit = 1 / self.scales[p] / self.scales[p]
        self.reset()
        self.settle()

    cdef void reset(self) noexcept:
        cdef Py_ssize_t p = self.p, part, i, j
        for part in range(2):
            for i in range(p + 1):
                for j in range(p + 1):
                    self.cells[part, i, j] = (
                        self.system[part, i, j] * self.scales[i] * self.scales[j])
            for i in range(p):
                self.cells[part, i, p] = self.cells[part, p, i]
        self.active[:] = 0
        self.df = 0

    cdef inline dd cell(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return dd_of(self.cells[0, i, j], self.cells[1, i, j])

    cdef inline void put(self, Py_ssize_t i, Py_ssize_t j, dd value) noexcept nogil:
        self.cells[0, i, j], self.cells[1, i, j] = value.high, value.low

    cdef int sweep(self, Py_ssize_t k) except -1:
        """Make column k active, or inactive if it is active."""
        cdef Py_ssize_t n = self.p + 1, i
        cdef dd zero = dd_of(0, 0), factor
        cdef dd inverse = dd_divide(dd_of(1, 0), dd_add(self.cell(k, k), zero))
        PyErr_CheckSignals()
        with nogil:
            for i in range(n):
                self.put(k, i, dd_add(self.cell(k, i), zero))
            for i in range(n):
                if i != k:
                    factor = dd_add(dd_multiply(self.cell(k, i), inverse), zero)
                    simd.axpy_extended(n, -factor.high, -factor.low, &self.cells[0, k, 0],
                                       &self.cells[1, k, 0], &self.cells[0, i, 0],
                                       &self.cells[1, i, 0])
                    self.put(i, k, dd_negative(factor) if self.active[k] else factor)
            for i in range(n):
                self.put(k, i, self.cell(i, k) if i != k else dd_negative(inverse))
        self.active[k] ^= 1
        self.df += 1 if self.active[k] else -1
        return 0

    cdef double doubt(self, Py_ssize_t j) noexcept nogil:
        """The squared residual of inactive column j that rounding in the data could explain."""
        cdef double total = self.noise[j]
        cdef Py_ssize_t i
        for i in range(self.p):
            total += self.active[i] * fabs(self.cells[0, j, i]) * self.noise[i]
        return total * total

    cdef int settle(self) except -1:
        """Activate the members' columns that are no aliases, and list the others."""
        cdef Py_ssize_t term, i, j
        self.n_dormant = 0
        for term in range(self.n_terms):
            for j in range(self.starts[term], self.starts[term + 1] if self.member[term] else 0):
                if self.active[j]:
                    continue
                if self.cells[0, j, j] > self.doubt(j):
                    self.sweep(j)
                else:
                    self.dormant[self.n_dormant] = j
                    self.n_dormant += 1
        self.doubts[:] = self.noise
        cdef double* doubts = &self.doubts[0]
        cdef const double* row
        cdef double noise
        for i in range(self.p):
            row, noise = &self.cells[0, i, 0], self.noise[i]
            for j in range(self.p + 1 if self.active[i] else 0):
                doubts[j] += fabs(row[j]) * noise
        for j in range(self.p + 1):
            doubts[j] *= doubts[j]
        return 0

    def move_to(self, const uint8_t[::1] members):
        """Make these terms the model."""
        cdef Py_ssize_t term, j
        if members.shape[0] != self.n_terms:
            raise ValueError("members do not match the terms")
        self.member[:] = members
        for term in range(self.n_terms):
            for j in range(self.starts[term], 0 if members[term] else self.starts[term + 1]):
                if self.active[j] and -self.cells[0, j, j] > MOST_INFLATION_UNDONE:
                    self.reset()
                elif self.active[j]:
                    self.sweep(j)
        self.settle()

    @property
    def floor(self):
        """The residual sum that rounding could explain."""
        return self.doubts[self.p]

    @property
    def rss(self):
        cdef double rss = self.cells[0, self.p, self.p]
        return rss if rss > self.doubts[self.p] else 0.0

    def actives(self):
        return np.array(self.active[:self.p], bool)

    def coefficients(self):
        """In the data's units. Zero for the columns that are not active."""
        scales = np.asarray(self.scales)
        return (np.asarray(self.cells[0, self.p]) * self.active * scales / scales[self.p])[:self.p]

    def inflations(self):
        """Each active column's variance inflation, to a factor of 4; infinite if in an alias."""
        cdef Py_ssize_t i, j, k
        out = -np.diagonal(self.cells[0])[:self.p] * self.actives()
        cdef double[::1] values = out
        for k in range(self.n_dormant):
            j = self.dormant[k]
            for i in range(self.p):
                if i == j or self.active[i] and fabs(self.cells[0, j, i]) > 1e-6:
                    values[i] = INFINITY
        return out

    cdef double trial(self, Py_ssize_t leaving, Py_ssize_t entering, int64_t* df) except? -1:
        """The residual sum and rank if these terms, or -1 for none, left and entered."""
        cdef Py_ssize_t count = 0, n_out, size, i, j, k
        if leaving >= 0:
            for j in range(self.starts[leaving], self.starts[leaving + 1]):
                self.listed[count] = j
                count += self.active[j]
        n_out = count
        for k in range(self.n_dormant if n_out else 0):
            self.listed[count] = j = self.dormant[k]
            count += not self.starts[leaving] <= j < self.starts[leaving + 1]
        if entering >= 0:
            for j in range(self.starts[entering], self.starts[entering + 1]):
                self.listed[count] = j
                count += 1
        self.listed[count], size = self.p, count + 1
        if self.block.shape[0] < size * (size + 1):
            self.block = np.empty(size * (size + 1))
        cdef double* block = &self.block[0]
        cdef double* smallest = block + size * size
        cdef double factor
        for i in range(size):
            for j in range(i, size):
                block[i * size + j] = self.cells[0, self.listed[i], self.listed[j]]
        df[0] = self.df - n_out
        for k in range(count):
            for i in range(k, count if k == n_out else 0):
                smallest[i] = max(self.doubts[self.listed[i]],
                                  SMALLEST_TRIAL_PIVOT * block[i * size + i])
            if block[k * size + k] < 0 if k < n_out else block[k * size + k] > smallest[k]:
                df[0] += k >= n_out
                for i in range(k + 1, size):
                    factor = block[k * size + i] / block[k * size + k]
                    for j in range(i, size):
                        block[i * size + j] -= factor * block[k * size + j]
        return block[size * size - 1]

    cdef inline double score(self, Py_ssize_t leaving, Py_ssize_t entering,
                             const double[:, ::1] criterion, double floor) except? -1:
        cdef Py_ssize_t p = self.p, i, j
        cdef int64_t df = self.df
        cdef double rss, share, pivot, product
        if (min(leaving, entering) >= 0 and not self.n_dormant
                and self.starts[leaving + 1] - self.starts[leaving] == 1
                and self.starts[entering + 1] - self.starts[entering] == 1):
            i, j = self.starts[leaving], self.starts[entering]
            share = self.cells[0, i, j] / self.cells[0, i, i]
            pivot = self.cells[0, j, j] - share * self.cells[0, i, j]
            product = self.cells[0, p, j] - share * self.cells[0, p, i]
            rss = self.cells[0, p, p] - self.cells[0, p, i] ** 2 / self.cells[0, i, i]
            if pivot > self.doubts[j]:
                rss -= product * product / pivot
            else:
                df -= 1
        else:
            rss = self.trial(leaving, entering, &df)
        return max(rss, floor) * criterion[0, df] + criterion[1, df]

    def toggles(self, const uint8_t[::1] eligible, const double[:, ::1] criterion, double floor):
        """`max(rss, floor) * criterion[0, df] + criterion[1, df]` if each term alone moved.

        Terms that are not eligible get infinity.
        """
        out = np.empty(self.n_terms)
        cdef double[::1] values = out
        cdef Py_ssize_t term
        for term in range(self.n_terms):
            if not eligible[term]:
                values[term] = INFINITY
            elif self.member[term]:
                values[term] = self.score(term, -1, criterion, floor)
            else:
                values[term] = self.score(-1, term, criterion, floor)
        return out

    def best_swap(self, const uint8_t[::1] movable, const double[:, ::1] criterion, double floor):
        """The same value after the best exchange, and the terms that leave and enter."""
        cdef Py_ssize_t leaving, entering, best_leaving = -1, best_entering = -1
        cdef double best = INFINITY, value
        for leaving in reversed(range(self.n_terms)):
            PyErr_CheckSignals()
            for entering in range(self.n_terms if self.member[leaving] and movable[leaving] else 0):
                if movable[entering] and not self.member[entering]:
                    value = self.score(leaving, entering, criterion, floor)
                    if value < best * (1 - tie):
                        best, best_leaving, best_entering = value, leaving, entering
        return best, best_leaving, best_entering

    def triangle(self, const int64_t[::1] columns):
        """Factor these inactive columns and the target, after the model, which is left as it is.

        Return `root`, with U'DU their products, the squared pivots D on its diagonal and the unit
        triangle U above; and the largest squared rounding error in an alias, whose row is zero.
        """
        cdef Py_ssize_t m = columns.shape[0], i, j, k
        cdef double doubt, noise, rounding = 0
        out = np.zeros((m + 1, m + 1))
        cdef double[:, ::1] root = out
        saved = np.array(self.cells), np.array(self.active), self.df
        for i in range(m):
            k = columns[i]
            if self.cells[0, k, k] > (doubt := self.doubt(k)):
                root[i, i] = self.cells[0, k, k]
                self.sweep(k)
                for j in range(i + 1, m + 1):
                    root[i, j] = self.cells[0, k, columns[j] if j < m else self.p]
            elif self.system[0, k, self.p] * self.scales[k] ** 2 > doubt:
                # `doubt` allows for large coefficients, and would hide other subsets' true pivots.
                noise = self.noise[k]
                for j in range(self.p):
                    noise += self.active[j] * min(fabs(self.cells[0, k, j]), 1) * self.noise[j]
                noise *= noise
                rounding = max(rounding, noise, min(self.cells[0, k, k], MOST_EXCESS * noise))
        root[m, m] = max(self.cells[0, self.p, self.p], 0)
        self.cells, self.active, self.df = saved
        return out, rounding
