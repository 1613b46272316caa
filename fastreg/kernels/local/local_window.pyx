"""One local fit as a weighted least-squares solve, in any number of dimensions."""

import numpy as np

from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_ROW_STEP, fr_upcoming, lanes, simd

loops = fr_local_loops_for(lanes)
PADDING, EDGE, GAUSSIAN_END = FR_ROW_STEP, FR_EDGE, FR_GAUSSIAN_END

cdef enum:
    BLOCK_ROWS = 256
    BLOCK_LD = BLOCK_ROWS + 8


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + FR_ROW_STEP - 1) // FR_ROW_STEP * FR_ROW_STEP


def count_terms(Py_ssize_t n_dims, Py_ssize_t degree):
    return 1 + (degree > 0) * n_dims + (degree > 1) * n_dims * (n_dims + 1) // 2


cdef class Window:
    """One thread's scratch for fits to at most `capacity` points.

    With `leaves_out`, a point at the query itself is ignored. A window with no weight gives NaN.
    """

    def __init__(self, shape, Py_ssize_t n_dims, Py_ssize_t degree, Py_ssize_t capacity,
                 bint leaves_out, bint wants_variance):
        self.shape = fr_shape(shape[0], shape[1])
        self.n_dims, self.degree, self.n_terms = n_dims, degree, count_terms(n_dims, degree)
        self.capacity, self.leaves_out, self.wants_variance = capacity, leaves_out, wants_variance
        cdef Py_ssize_t size = self.n_terms + 1 + FR_COLUMN_SLACK
        self.memory = np.zeros(2 * padded(capacity) + size * (BLOCK_LD + size + 2) + n_dims + 8)
        self.squares = <double*>((<uintptr_t>&self.memory[0] + 63) // 64 * 64)
        self.weighted = self.squares + padded(capacity)
        self.block = self.weighted + padded(capacity)
        self.sums = self.block + size * BLOCK_LD
        self.terms = self.sums + size * size
        self.solution = self.terms + size
        self.centre = self.solution + size

    cdef void measure(self, const double* points, Py_ssize_t ld, Py_ssize_t n,
                      const double* query) noexcept nogil:
        loops.distances(points + COORDINATES * ld, ld, self.n_dims, n, query, self.squares)

    cdef double radius_holding(self, const double* masses, Py_ssize_t n, double mass,
                               double guess) noexcept nogil:
        """The least measured distance within which lies this mass.

        The bounds close in by interpolation, and always rest on a point, so the answer is exact.
        """
        cdef double low = 0, high = INFINITY, below = 0, above = 0, limit = guess * guess, share
        cdef fr_bracket found
        cdef int attempt = 0
        while True:
            found = loops.bracket(self.squares, masses, n, limit)
            if found.mass >= mass or found.next == INFINITY:
                high, above = found.largest, found.mass
            else:
                low, below = found.next, found.mass
            if low >= high:
                return sqrt(high)
            attempt += 1
            if high == INFINITY:
                limit = low * (1 + attempt * (mass - below) / below) if below else 2 * low
            else:
                share = 0.5 if attempt % 4 == 0 else (mass - below) / (above - below)
                limit = low + share * (high - low)
                if not low <= limit < high:
                    limit = (low + high) / 2 if (low + high) / 2 < high else low
            limit = min(limit, 1e308)

    cdef void expand(self, const double* points, Py_ssize_t ld, const double* factors,
                     Py_ssize_t n) noexcept nogil:
        """Fill the block with the terms about `centre`, times the roots of the factors."""
        cdef const double* coordinates = points + COORDINATES * ld
        cdef double* column = self.block + BLOCK_LD
        cdef Py_ssize_t j, k
        loops.roots(factors, n, self.block)
        for j in range(self.n_dims if self.degree else 0):
            loops.times_centred(self.block, coordinates + j * ld, self.centre[j], n, column)
            column += BLOCK_LD
        for j in range(self.n_dims if self.degree > 1 else 0):
            for k in range(j + 1):
                loops.times_centred(self.block + (1 + j) * BLOCK_LD, coordinates + k * ld,
                                    self.centre[k], n, column)
                column += BLOCK_LD
        loops.times_centred(self.block, points + TARGETS * ld, 0, n, column)

    cdef Estimate fit(self, const double* points, Py_ssize_t ld, Py_ssize_t n, const double* query,
                      double radius) noexcept nogil:
        """Fit the points last measured."""
        cdef Py_ssize_t m = self.n_terms, size = m + 1 + FR_COLUMN_SLACK, j, k, start, count, at
        cdef Estimate estimate = Estimate(NAN, NAN, NAN)
        cdef fr_upcoming nothing = fr_upcoming(NULL, 0, 0)
        cdef double nearest = 0, total = 0
        cdef double* shares = self.block + m * BLOCK_LD
        n = padded(n)
        if self.leaves_out or not self.shape.inner:
            nearest = loops.bracket(self.squares, points, n, 0 if self.leaves_out else -1).next
        loops.weigh(self.squares, points + WEIGHTS * ld, n, self.shape, radius * radius, nearest,
                    self.weighted)
        # Terms about the weighted mean stay well conditioned however far off the query is.
        total = simd.dot(self.squares, points + WEIGHTS * ld, n)
        if not total > 1e-280:
            return estimate
        self.terms[0], at = 1, 1 + self.n_dims
        for j in range(self.n_dims if self.degree else 0):
            self.centre[j] = simd.dot(self.weighted, points + (COORDINATES + j) * ld, n) / total
            self.terms[1 + j] = query[j] - self.centre[j]
            for k in range(j + 1 if self.degree > 1 else 0):
                self.terms[at] = self.terms[1 + j] * self.terms[1 + k]
                at += 1

        memset(self.sums, 0, (m + 1) * size * sizeof(double))
        for k in range((n + BLOCK_ROWS - 1) // BLOCK_ROWS):
            start = k * BLOCK_ROWS
            count = min(<Py_ssize_t>BLOCK_ROWS, n - start)
            self.expand(points + start, ld, self.weighted + start, count)
            simd.gram(self.block, BLOCK_LD, count, m + 1, m, self.sums, size, &nothing)
        solve_local(self.sums, size, m, self.terms, self.solution, &estimate)

        estimate.variance = 0
        for k in range((n + BLOCK_ROWS - 1) // BLOCK_ROWS if self.wants_variance else 0):
            start = k * BLOCK_ROWS
            count = min(<Py_ssize_t>BLOCK_ROWS, n - start)
            self.expand(points + start, ld, self.weighted + start, count)
            simd.combine(self.block, BLOCK_LD, count, m, self.solution, m, 1, shares, BLOCK_LD)
            loops.times_centred(shares, shares, 0, count, shares)
            estimate.variance += simd.dot(shares, self.squares + start, count)
        return estimate
