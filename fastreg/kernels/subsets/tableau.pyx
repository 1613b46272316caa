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
from libc.string cimport memmove, memset

from fastreg.kernels.dispatch cimport lanes
from fastreg.kernels.double_double cimport Pairs, pairs_at
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.subsets.board cimport exact_fit, tie
from fastreg.kernels.subsets.loops cimport FR_RUN_STEP, fr_subset_loops, fr_subset_loops_for
from fastreg.kernels.subsets.walk cimport Measure

cdef const fr_subset_loops* loops = fr_subset_loops_for(lanes)

# Taking out a column with a larger variance inflation would cancel too many digits.
cdef double MOST_INFLATION_UNDONE = 1e8
# As a share of a column that is no constant. The exact search has one tolerance for all aliases,
# which one coarse column must not raise far.
cdef double MOST_NOISE = 1e-4
# What is left of an alias counts as rounding up to this multiple of its squared noise.
cdef double MOST_EXCESS = 1e3
# Columns are swept in order, but those with far smaller pivots wait, or coefficients would explode.
cdef double LEAST_PIVOT_SHARE = 1e-3
# As a share of y'y, a larger residual sum is real, however large the coefficients are.
cdef double MOST_DOUBT = 1e-12
# In a trial, which is in double, a pivot that shrinks to this share is rounding error.
cdef double SMALLEST_TRIAL_PIVOT = 1e-11
# A smaller sweep takes less time than getting the GIL back can.
cdef Py_ssize_t FEWEST_WITHOUT_GIL = 256


@cython.final
cdef class Tableau(Measure):
    """Term t has the columns `starts[t]:starts[t + 1]` of `system`, which has one target.

    Columns are scaled to about unit length, so values are in multiples of `unit`. A column of a
    member term is active unless it is an alias, by the rule of `cholesky.factor_extended`.
    """

    cdef const double[:, :, ::1] system
    cdef const double[:, ::1] ranking
    cdef dict fits
    cdef Pairs cells
    cdef void* memory
    cdef double* scales
    cdef double* noise
    cdef double* doubts
    cdef double* block
    cdef int64_t* starts
    cdef int64_t* listed
    cdef int64_t* dormant
    cdef uint8_t* active
    cdef Py_ssize_t p, n_dormant, block_size
    cdef bint is_ranked
    cdef readonly Py_ssize_t df
    cdef readonly double unit

    def __init__(self, const double[:, :, ::1] system, const double[::1] noise, starts):
        cdef Py_ssize_t p = system.shape[2] - 1, ld = padded(p + 1, FR_RUN_STEP), j
        cdef int exponent
        cdef double length
        if (system.shape[1] != p + 1 or noise.shape[0] != p + 1 or len(starts) > p + 1
                or starts[len(starts) - 1] != p):
            raise ValueError("the system does not match the terms")
        Measure.__init__(self, len(starts) - 1)
        self.system, self.p, self.fits = system, p, {}
        self.memory = zeroed((2 * (p + 1) + 10) * ld, sizeof(double))
        self.cells = pairs_at(aligned(self.memory), p + 1, ld)
        self.scales = self.cells.low + (p + 3) * ld  # after the work of a sweep
        self.noise, self.doubts = self.scales + ld, self.scales + 2 * ld
        self.starts = <int64_t*>(self.doubts + ld)
        self.listed, self.dormant = self.starts + ld, self.starts + 2 * ld
        self.active = <uint8_t*>(self.dormant + ld)
        for j in range(self.n_terms + 1):
            self.starts[j] = starts[j]
        for j in range(p + 1):
            length = frexp(sqrt(system[0, j, p]), &exponent)
            self.scales[j] = ldexp(1, -exponent)
            self.noise[j] = noise[j] * self.scales[j]
            if j < p and self.noise[j] < length:
                self.noise[j] = min(self.noise[j], MOST_NOISE * length)
        self.unit = 1 / self.scales[p] / self.scales[p]
        self.reset()
        self.settle()

    def __dealloc__(self):
        release(self.memory)
        release(self.block)

    cdef inline double at(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return self.cells.high[i * self.cells.n_columns + j]

    cdef void reset(self) noexcept:
        cdef Py_ssize_t p = self.p, ld = self.cells.n_columns, part, i, j
        cdef const double* scales = self.scales
        cdef const double* row
        cdef double* cells
        for part in range(2):
            cells = self.cells.low if part else self.cells.high
            for i in range(p + 1):
                row = &self.system[part, i, 0]
                for j in range(p + 1):
                    cells[i * ld + j] = row[j] * scales[i] * scales[j]
            for i in range(p):
                cells[i * ld + p] = cells[p * ld + i]
        memset(self.active, 0, p)
        self.df = 0

    cdef int sweep(self, Py_ssize_t k) except -1:
        """Make column k active, or inactive if it is active."""
        cdef Py_ssize_t ld = self.cells.n_columns, n = self.p + 1
        cdef double* low = self.cells.low
        cdef double sign = -1 if self.active[k] else 1
        PyErr_CheckSignals()
        if n < FEWEST_WITHOUT_GIL:
            loops.sweep(self.cells.high, low, ld, n, k, sign, low + n * ld)
        else:
            with nogil:
                loops.sweep(self.cells.high, low, ld, n, k, sign, low + n * ld)
        self.active[k] ^= 1
        self.df += 1 if self.active[k] else -1
        return 0

    cdef double doubt(self, Py_ssize_t j) noexcept nogil:
        """The squared residual of inactive column j that rounding in the data could explain."""
        cdef double total = self.noise[j]
        cdef Py_ssize_t i
        for i in range(self.p):
            total += self.active[i] * fabs(self.at(j, i)) * self.noise[i]
        return total * total

    cdef int settle(self) except -1:
        """Activate the members' columns that are no aliases, and list the others."""
        cdef Py_ssize_t p = self.p, count = 0, term, i, j
        cdef int64_t* waiting = self.dormant
        cdef double largest
        for term in range(self.n_terms):
            for j in range(self.starts[term], self.starts[term + 1] if self.member[term] else 0):
                waiting[count] = j
                count += not self.active[j]
        self.n_dormant = 0
        while count:
            largest, i = 0, 0
            for j in range(count):
                largest = max(largest, self.at(waiting[j], waiting[j]))
            while i < count - 1 and self.at(waiting[i], waiting[i]) < LEAST_PIVOT_SHARE * largest:
                i += 1
            j = waiting[i]
            memmove(waiting + 1, waiting, i * sizeof(int64_t))
            waiting += 1
            count -= 1
            if self.at(j, j) > self.doubt(j):
                self.sweep(j)
            else:
                self.dormant[self.n_dormant] = j
                self.n_dormant += 1
        loops.doubts(self.cells.high, self.cells.n_columns, p, self.active, self.noise, self.doubts)
        self.doubts[p] = min(self.doubts[p], max(MOST_DOUBT, MOST_EXCESS * self.noise[p] ** 2))
        return 0

    cpdef move_to(self, tuple terms):
        """Make these terms the model."""
        cdef Py_ssize_t n_leaving = 0, term, j
        self.mark(terms)
        for term in range(self.n_terms):
            for j in range(self.starts[term], 0 if self.member[term] else self.starts[term + 1]):
                self.listed[n_leaving] = j
                n_leaving += self.active[j]
        for j in range(n_leaving):
            # Starting afresh is also quicker than taking most of the model out.
            if (2 * n_leaving > self.df + j + 1
                    or -self.at(self.listed[j], self.listed[j]) > MOST_INFLATION_UNDONE):
                self.reset()
                break
            self.sweep(self.listed[j])
        self.settle()

    cdef inline double rss(self) noexcept:
        cdef double rss = self.at(self.p, self.p)
        return rss if rss > self.doubts[self.p] else 0

    @property
    def floor(self):
        """The residual sum, in multiples of `unit`, below which all fits are equal."""
        return max(self.doubts[self.p], exact_fit())

    def rank_by(self, const double[:, ::1] ranking):
        """Value a subset at `rss / unit * ranking[0, df] + ranking[1, df]`; with None, by rss."""
        if ranking is not None and (ranking.shape[0] != 2 or ranking.shape[1] <= self.p):
            raise ValueError("the ranking does not match the columns")
        self.ranking, self.is_ranked = ranking, ranking is not None

    cdef inline double ranked(self, double rss, Py_ssize_t df) noexcept:
        rss = max(rss, exact_fit())
        return rss * self.ranking[0, df] + self.ranking[1, df] if self.is_ranked else rss

    cdef double stand_at(self, tuple terms) except? -1:
        self.move_to(terms)
        self.fits[terms] = self.rss() * self.unit, self.df
        return self.ranked(self.rss(), self.df)

    cpdef tuple fit(self, tuple terms):
        """The residual sum in the data's units, and the rank. Moves there unless it has been."""
        if (known := self.fits.get(terms)) is not None:
            return known
        self.stand_at(terms)
        return self.fits[terms]

    def value(self, tuple terms):
        rss, df = self.fit(terms)
        return self.ranked(rss / self.unit, df)

    def coefficients(self, subsets):
        """A row for each subset, in the data's units. Zero for the columns that are not active."""
        cdef Py_ssize_t p = self.p, i, j
        out = np.zeros((len(subsets), p))
        cdef double[:, ::1] coefs = out
        for i in range(len(subsets)):
            self.move_to(subsets[i])
            for j in range(p):
                if self.active[j]:
                    coefs[i, j] = self.at(p, j) * self.scales[j] / self.scales[p]
        return out

    def inflations(self):
        """Each term's largest variance inflation, to a factor of 4; infinite if in an alias."""
        cdef Py_ssize_t term, i, j, k
        cdef double largest
        cdef list values = []
        for term in range(self.n_terms):
            largest = 0
            for i in range(self.starts[term], self.starts[term + 1]):
                largest = max(largest, -self.at(i, i) * self.active[i])
                for k in range(self.n_dormant):
                    j = self.dormant[k]
                    if i == j or self.active[i] and fabs(self.at(j, i)) > 1e-6:
                        largest = INFINITY
            values.append(largest)
        return values

    def by_promise(self, list terms, list seeds):
        """First those in the most `seeds`, and then those that would add most to the last seed."""
        cdef list votes = [0] * self.n_terms, keys = []
        cdef Py_ssize_t term
        cdef int64_t df
        cdef float rss  # so that ties stay ties
        for seed in seeds:
            self.mark(seed)
            for term in <tuple>seed:
                votes[term] -= 1
        self.move_to(seeds[len(seeds) - 1])
        for term in terms:
            if not 0 <= term < self.n_terms:
                raise IndexError(f"there is no term {term}")
            rss = INFINITY if self.member[term] else max(self.trial(-1, term, &df), 0)
            keys.append((votes[term], rss, term))
        keys.sort()
        return [key[2] for key in keys]

    cdef double trial(self, Py_ssize_t leaving, Py_ssize_t entering, int64_t* df) except? -1:
        """The residual sum and rank after a move."""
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
        cdef double* block = self.block
        if self.block_size < size:
            block = <double*>zeroed(size * (size + 1), sizeof(double))
            release(self.block)
            self.block, self.block_size = block, size
        cdef double* smallest = block + size * size
        cdef double factor
        for i in range(size):
            for j in range(i, size):
                block[i * size + j] = self.at(self.listed[i], self.listed[j])
        df[0] = self.df - n_out
        for k in range(count):
            if k % 64 == 63:
                PyErr_CheckSignals()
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

    cdef double value_after(self, Py_ssize_t leaving, Py_ssize_t entering) except? -1:
        """`trial`, written out for single columns."""
        cdef Py_ssize_t p = self.p, i, j
        cdef int64_t df = self.df
        cdef double rss = self.at(p, p), share = 0, pivot, product
        if (leaving >= 0 and (self.n_dormant or self.width(leaving) > 1)
                or entering >= 0 and self.width(entering) > 1):
            # An alias that is swapped in cannot lower the residual sum.
            if self.is_ranked or min(leaving, entering) < 0 or not self.is_idle(entering):
                rss = self.trial(leaving, entering, &df)
            # Of equal removals an idle term's comes first, which keeps the well-conditioned basis.
            if entering < 0 and self.n_dormant and not self.is_idle(leaving):
                return self.ranked(max(rss, self.at(p, p), self.doubts[p]), df) * (1 + 4 * tie())
            return self.ranked(max(rss, self.doubts[p]), df)
        i = self.starts[leaving] if leaving >= 0 else p
        if leaving >= 0:
            rss -= self.at(p, i) ** 2 / self.at(i, i)
            df -= 1
        if entering >= 0:
            j = self.starts[entering]
            if leaving >= 0:
                share = self.at(i, j) / self.at(i, i)
            pivot = self.at(j, j) - share * self.at(i, j)
            product = self.at(p, j) - share * self.at(p, i)
            if pivot > self.doubts[j]:
                rss -= product * product / pivot
                df += 1
        return self.ranked(max(rss, self.doubts[p]), df)

    cdef bint is_idle(self, Py_ssize_t term) noexcept:
        """Whether all its columns are aliases of the active ones."""
        cdef Py_ssize_t j
        for j in range(self.starts[term], self.starts[term + 1]):
            if self.active[j] or self.at(j, j) > self.doubts[j]:
                return False
        return True

    cdef inline Py_ssize_t width(self, Py_ssize_t term) noexcept:
        return self.starts[term + 1] - self.starts[term]

    def triangle(self, terms):
        """Factor the columns of these other terms and the target, after the model.

        Return `root`, with U'DU their products, the squared pivots D on its diagonal and the unit
        triangle U above; and the largest squared rounding error in an alias, whose row is zero.
        So is the column of one that the model alone explains.
        """
        cdef Py_ssize_t m = 0, term, i, j, k
        cdef double doubt, noise, rounding = 0
        cdef list is_explained = []
        for term in terms:
            if not 0 <= term < self.n_terms or self.member[term]:
                raise ValueError(f"term {term} cannot be added")
            for k in range(self.starts[term], self.starts[term + 1]):
                self.listed[m] = k
                is_explained.append(self.at(k, k) <= self.doubts[k])
                m += 1
        self.listed[m] = self.p
        out = np.zeros((m + 1, m + 1))
        cdef double[:, ::1] root = out
        for i in range(m):
            k = self.listed[i]
            if is_explained[i]:
                root[:i, i] = 0
            elif self.at(k, k) > (doubt := self.doubt(k)):
                root[i, i] = self.at(k, k)
                self.sweep(k)
                for j in range(i + 1, m + 1):
                    root[i, j] = self.at(k, self.listed[j])
            elif self.system[0, k, self.p] * self.scales[k] ** 2 > doubt:
                # `doubt` allows for large coefficients, and would hide other subsets' true pivots.
                noise = self.noise[k]
                for j in range(self.p):
                    noise += self.active[j] * min(fabs(self.at(k, j)), 1) * self.noise[j]
                noise *= noise
                rounding = max(rounding, noise, min(self.at(k, k), MOST_EXCESS * noise))
        root[m, m] = max(self.at(self.p, self.p), 0)
        self.reset()
        self.settle()
        return out, rounding
