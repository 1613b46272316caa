"""One local fit as a weighted least-squares solve, in any number of dimensions."""

from libc.math cimport NAN
from libc.string cimport memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_ROW_STEP, fr_upcoming, lanes, simd
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed

loops = fr_local_loops_for(lanes)
PADDING = FR_ROW_STEP

cdef enum:
    BLOCK_ROWS = 256
    BLOCK_LD = BLOCK_ROWS + 8


cpdef Py_ssize_t count_terms(Py_ssize_t n_dims, Py_ssize_t degree):
    return 1 + (degree > 0) * n_dims + (degree > 1) * n_dims * (n_dims + 1) // 2


cdef class Window:
    """One thread's scratch for fits to at most `capacity` points.

    `level` is added to each fit. With `leaves_out`, a point at the query itself is ignored. A
    window with no weight gives NaN, and is counted in `n_empty`.
    """

    def __init__(self, shape, Py_ssize_t n_dims, Py_ssize_t degree, Py_ssize_t capacity,
                 double level, bint leaves_out, bint wants_variance):
        self.shape, self.level = fr_shape(shape[0], shape[1]), level
        self.n_dims, self.degree, self.n_terms = n_dims, degree, count_terms(n_dims, degree)
        self.capacity, self.leaves_out, self.wants_variance = capacity, leaves_out, wants_variance
        cdef Py_ssize_t size = self.n_terms + 1 + FR_COLUMN_SLACK
        capacity = padded(capacity, FR_ROW_STEP)
        self.memory = zeroed(2 * capacity + size * (BLOCK_LD + size + 2) + n_dims + 8,
                             sizeof(double))
        self.squares = aligned(self.memory)
        self.weighted = self.squares + capacity
        self.block = self.weighted + capacity
        self.sums = self.block + size * BLOCK_LD
        self.terms = self.sums + size * size
        self.solution = self.terms + size
        self.centre = self.solution + size

    def __dealloc__(self):
        release(self.memory)

    cdef void measure(self, const double* points, Py_ssize_t ld, Py_ssize_t n,
                      const double* query) noexcept nogil:
        loops.distances(points + COORDINATES * ld, ld, self.n_dims, n, query, self.squares)

    cdef void expand(self, const double* points, Py_ssize_t ld, const double* factors,
                     Py_ssize_t n) noexcept nogil:
        """Fill the block with the terms about `centre`, times the roots of the factors."""
        cdef const double* coordinates = points + COORDINATES * ld
        cdef double* column = self.block + BLOCK_LD
        cdef Py_ssize_t j, k
        loops.roots(factors, n, self.block)
        for j in range(self.n_dims):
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
        n = padded(n, FR_ROW_STEP)
        if self.leaves_out or not self.shape.inner:
            nearest = loops.bracket(self.squares, points, n, 0 if self.leaves_out else -1).next
        loops.weigh(self.squares, points + WEIGHTS * ld, n, self.shape, radius * radius, nearest,
                    self.weighted)
        total = simd.dot(self.squares, points + WEIGHTS * ld, n)
        if not total > 1e-280:
            self.n_empty += 1
            return estimate
        if not self.degree:
            return Estimate(
                self.level + simd.dot(self.weighted, points + TARGETS * ld, n) / total, 1 / total,
                simd.dot(self.weighted, self.squares, n) / total / total if self.wants_variance
                else 0)
        # Terms about the weighted mean stay well conditioned however far off the query is.
        self.terms[0], at = 1, 1 + self.n_dims
        for j in range(self.n_dims):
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

        estimate.value += self.level
        estimate.variance = 0
        for k in range((n + BLOCK_ROWS - 1) // BLOCK_ROWS if self.wants_variance else 0):
            start = k * BLOCK_ROWS
            count = min(<Py_ssize_t>BLOCK_ROWS, n - start)
            self.expand(points + start, ld, self.weighted + start, count)
            simd.combine(self.block, BLOCK_LD, count, m, self.solution, m, 1, shares, BLOCK_LD)
            loops.times_centred(shares, shares, 0, count, shares)
            estimate.variance += simd.dot(shares, self.squares + start, count)
        return estimate


cdef void solve_local(double* sums, Py_ssize_t ld, Py_ssize_t n_terms, const double* terms,
                      double* solution, Estimate* estimate) noexcept nogil:
    """Solve the products of the terms against their values at the query.

    `sums` holds a lower triangle, then a row of products with the target. A term that earlier ones
    explain is left out, which lowers the degree where the points cannot support it.
    """
    cdef Py_ssize_t i, j, k
    cdef double* row
    cdef double value, square
    # L D L', with the inverse of D on the diagonal.
    for j in range(n_terms):
        row = sums + j * ld
        square, solution[j] = row[j], terms[j]
        for i in range(j):
            for k in range(i):
                row[i] -= row[k] * sums[i * ld + k]
        for i in range(j):
            value = row[i] * sums[i * ld + i]
            row[j] -= value * row[i]
            row[i] = value
            solution[j] -= value * solution[i]
        row[j] = 1 / row[j] if row[j] > 1e-11 * square and row[j] > 1e-290 else 0
    estimate.value = estimate.leverage = 0
    for j in reversed(range(n_terms)):
        solution[j] *= sums[j * ld + j]
        for i in range(j + 1, n_terms):
            solution[j] -= sums[i * ld + j] * solution[i]
        estimate.value += solution[j] * sums[n_terms * ld + j]
        estimate.leverage += solution[j] * terms[j]
