"""Plans steps of wide forward selection in a pool of columns, and checks them against the others.

`products` holds the columns' products with the residual, and `squares` their squared lengths less
their fits on the model. A square that subtraction has brought down to `stale_below` is not trusted.
"""

cimport cython

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint8_t

from fastreg.kernels.blas cimport gemv
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.subsets.board cimport tie
from fastreg.kernels.subsets.walk cimport Measure

# A sum that subtraction has shrunk to this share has lost half its digits.
cdef double stale = 1e-8
STALE = stale
# As a share of its square, a level's pivot that is rounding error.
cdef double SMALLEST_PIVOT = 1e-11
# A stale square may be too large by this many roundings.
cdef double ROUNDINGS = 16


@cython.final
cdef class Pool(Measure):
    """Gram-Schmidt on a copy of some features, `vectors`, for a forward `Walk`.

    The four rows of `sums` are their products, squares, stale limits and noise; a square is zero if
    the model explains the feature. `grams` has the products among the features of each category.
    `basis` starts with the model's `rank` orthonormal rows, and gets one for each numeric step.
    A model with d more rows is valued at its residual sum times `scales[d]`.

    `steps` lists each step's number of rows, and the sum that a rival column must not reach.
    A category is the last step, and the caller must add the features that are its `levels`.
    """

    cdef const double[:, ::1] vectors
    cdef const int64_t[::1] starts
    cdef const double[::1] scales
    cdef double[:, ::1] sums, basis
    cdef double[::1] residual, row
    cdef dict grams
    cdef double rss, unit
    cdef Py_ssize_t df
    cdef readonly Py_ssize_t rank
    cdef readonly list steps, levels

    def __init__(self, const double[:, ::1] vectors, const int64_t[::1] starts, double[:, ::1] sums,
                 dict grams, double[:, ::1] basis, Py_ssize_t rank, residual,
                 const double[::1] scales):
        Measure.__init__(self, starts.shape[0] - 1)
        self.vectors, self.starts, self.sums, self.grams = vectors, starts, sums, grams
        self.basis, self.rank, self.residual, self.scales = basis, rank, residual.copy(), scales
        self.row, self.steps = np.empty(max(vectors.shape[0], basis.shape[0])), []
        if not (starts[self.n_terms] == vectors.shape[0] == sums.shape[1] and sums.shape[0] == 4
                and vectors.shape[1] == basis.shape[1] == len(residual)):
            raise ValueError("the arrays do not match the pool")
        self.rss = simd.dot(&self.residual[0], &self.residual[0], basis.shape[1])
        self.unit = self.rss or 1

    cdef inline double scale(self, Py_ssize_t df) noexcept:
        return self.scales[min(self.df + df, self.scales.shape[0] - 1)]

    cdef double value_after(self, Py_ssize_t leaving, Py_ssize_t entering) except? -1:
        cdef Py_ssize_t j = self.starts[entering], df = 0
        cdef double gain = 0
        if self.levels is not None:
            return 0
        if self.starts[entering + 1] > j + 1:
            df = len(self.independent_levels(entering, &gain))
        elif self.sums[1, j]:
            df = 1
            if self.sums[1, j] > self.sums[2, j]:
                gain = self.sums[0, j] * (self.sums[0, j] / self.sums[1, j])
        return max(self.rss - gain, 0) / self.unit * self.scale(df)

    cdef list independent_levels(self, Py_ssize_t term, double* gain):
        """Of a category, by Cholesky's factorisation. Adds what they would explain to `gain`."""
        cdef const double[:, ::1] gram = self.grams[term]
        cdef Py_ssize_t first = self.starts[term], width = gram.shape[0], i, j
        cdef double[:, ::1] lower = np.zeros((width + 1, width))
        cdef double pivot
        cdef list kept = []
        for j in range(width):
            PyErr_CheckSignals()
            pivot = gram[j, j] - simd.dot(&lower[j, 0], &lower[j, 0], j)
            if pivot > max(SMALLEST_PIVOT * self.sums[1, first + j], self.sums[3, first + j] ** 2):
                kept.append(first + j)
                for i in range(j + 1, width + 1):
                    lower[i, j] = ((gram[j, i] if i < width else self.sums[0, first + j])
                                   - simd.dot(&lower[i, 0], &lower[j, 0], j)) / sqrt(pivot)
                gain[0] += lower[width, j] * lower[width, j]
        return kept

    cdef double stand_at(self, tuple terms) except? -1:
        cdef Py_ssize_t term, count
        cdef double gain = 0, to_beat
        for term in terms:
            if self.levels is None and 0 <= term < self.n_terms and not self.member[term]:
                to_beat = self.value_after(-1, term) * (1 + 10 * tie()) / self.scale(1) * self.unit
                if term in self.grams:
                    self.levels = self.independent_levels(term, &gain)
                count = self.add(self.starts[term]) if self.levels is None else len(self.levels)
                self.steps.append((count, to_beat))
        self.mark(terms)
        return self.rss / self.unit * self.scale(0)

    cdef int add(self, Py_ssize_t feature) except -1:
        """Return how many rows the basis gained."""
        cdef Py_ssize_t m = self.vectors.shape[0], n = self.vectors.shape[1], first, i, j, _
        cdef double* row = &self.row[0]
        cdef double length
        cdef double[:, ::1] gram
        if self.rank == self.basis.shape[0]:
            raise ValueError("the basis has no room for this step")
        cdef double* new = &self.basis[self.rank, 0]
        PyErr_CheckSignals()
        with nogil:
            for i in range(n):
                new[i] = self.vectors[feature, i]
            for _ in range(2 if self.rank else 0):
                gemv(b"T", n, self.rank, 1, &self.basis[0, 0], n, new, 0, row)
                gemv(b"N", n, self.rank, -1, &self.basis[0, 0], n, row, 1, new)
            length = sqrt(simd.dot(new, new, n))
            if length <= self.sums[3, feature]:
                return 0
            for i in range(n):
                new[i] /= length
            length = simd.dot(new, &self.residual[0], n)
            for i in range(n):
                self.residual[i] -= length * new[i]
            self.rss = simd.dot(&self.residual[0], &self.residual[0], n)
            gemv(b"T", n, m, 1, &self.vectors[0, 0], n, new, 0, row)
            for j in range(m):
                self.sums[0, j] -= length * row[j]
            for i in range(self.n_terms):
                j = self.starts[i]
                if self.starts[i + 1] == j + 1 and self.sums[1, j]:
                    self.sums[1, j] = max(self.sums[1, j] - row[j] * row[j], self.sums[2, j])
        for term, gram in self.grams.items():
            first = self.starts[<Py_ssize_t>term]
            for i in range(gram.shape[0]):
                for j in range(i, gram.shape[0]):
                    gram[i, j] -= row[first + i] * row[first + j]
        self.rank += 1
        self.df += 1
        return 1


def take_steps(double[::1] residual, double[::1] products, double[::1] squares,
               const double[::1] stale_below, const uint8_t[::1] is_open,
               const uint8_t[::1] in_pool, const double[:, ::1] vectors, const double[:, :] rows,
               list steps, double least_rss):
    """Update the first three arrays for the `Pool`'s steps that stand, and count those steps.

    `rows` are the products of their `vectors` with the columns. The rivals are the open columns
    that the pool could not judge. Only the first step is taken below `least_rss`.
    """
    cdef Py_ssize_t n = residual.shape[0], p = products.shape[0], at = 0, index, count, i, j, _
    cdef double to_beat, rss, needed, length, rounding, least
    for index in range(len(steps)):
        count, to_beat = steps[index]
        if index:
            rss = simd.dot(&residual[0], &residual[0], n)
            needed = rss - to_beat
            if rss < least_rss or needed <= 0:
                return index
            for j in range(p):
                if is_open[j] and (not in_pool[j] or squares[j] <= stale_below[j]):
                    rounding = stale * stale_below[j]
                    least = max(squares[j] - ROUNDINGS * rounding, rounding)
                    if products[j] * (products[j] / needed) >= least:
                        return index
        for _ in range(count):
            length = simd.dot(&vectors[at, 0], &residual[0], n)
            for i in range(n):
                residual[i] -= length * vectors[at, i]
            for j in range(p):
                products[j] -= length * rows[at, j]
                squares[j] -= rows[at, j] * rows[at, j]
            at += 1
    return len(steps)
