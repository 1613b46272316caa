"""One local fit as a weighted least-squares solve, in any number of dimensions."""

from cpython.mem cimport PyMem_RawMalloc
from libc.math cimport NAN
from libc.string cimport memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_ROW_STEP, fr_upcoming, lanes, simd
from fastreg.kernels.local.local_points cimport COORDINATES, MASSES, TARGETS, WEIGHTS
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release

loops = fr_local_loops_for(lanes)

# Terms about the query are trusted while this share of each is not explained by the others.
cdef double SMALLEST_SHARE = 2e-3

cdef enum:
    BLOCK_ROWS = 256
    BLOCK_LD = BLOCK_ROWS + 8


cpdef Py_ssize_t count_terms(Py_ssize_t n_dims, Py_ssize_t degree):
    return 1 + (degree > 0) * n_dims + (degree > 1) * n_dims * (n_dims + 1) // 2


cdef class Window:
    """One thread's fits to the points. Query q sets row q of `out`, or else row `places[q]`.

    Without `queries`, they are the points themselves.

    A radius is `width`; or that times the query's entry of `radii`; or, with a positive `mass`,
    that times the distance which holds it. With `leaves_out`, a point at the query itself is
    ignored. A window with no weight gives NaN, and is counted in `n_empty`.

    A subclass lists the `runs` that may lie in each window. `squares` is the first row of a table
    like that of the points.
    """

    def __init__(self, PointTable points not None, shape, Py_ssize_t degree, double width,
                 double mass, bint leaves_out, bint wants_variance,
                 const double[:, ::1] queries, const double[::1] radii,
                 const int64_t[::1] places, double[:, ::1] out not None):
        cdef Py_ssize_t n_dims = points.n_dims
        self.n_queries = out.shape[0]
        if queries is None:
            self.queries = points.cells + COORDINATES * points.ld
            self.query_step, self.dimension_step = 1, points.ld
        else:
            self.queries, self.query_step, self.dimension_step = &queries[0, 0], n_dims, 1
        if (self.n_queries != points.n if queries is None else (
                queries.shape[0] != self.n_queries or queries.shape[1] != n_dims)):
            raise ValueError("the queries do not match the points or the estimates")
        self.points, self.shape = points, fr_shape(shape[0], shape[1])
        self.n_dims, self.degree, self.n_terms = n_dims, degree, count_terms(n_dims, degree)
        self.width, self.mass = width, mass
        self.leaves_out, self.wants_variance = leaves_out, wants_variance
        self.given, self.radii, self.places, self.out = queries, radii, places, out
        self.has_radii, self.has_places = radii is not None, places is not None
        self.ld = padded(points.n, FR_ROW_STEP) + FR_ROW_STEP + FR_RUN
        cdef Py_ssize_t size = self.n_terms + 1 + FR_COLUMN_SLACK
        # Not zeroed, since most windows touch little of it.
        self.memory = PyMem_RawMalloc(sizeof(double) * (
            (COORDINATES + n_dims) * self.ld + size * (BLOCK_LD + size + 2) + n_dims
            + self.ld // FR_RUN + FR_RUN + 8))
        if self.memory == NULL:
            raise MemoryError("cannot allocate the windows of a local fit")
        self.squares = aligned(self.memory)
        self.block = self.squares + (COORDINATES + n_dims) * self.ld
        self.sums = self.block + size * BLOCK_LD
        self.terms = self.sums + size * size
        self.solution = self.terms + size
        self.centre = self.solution + size
        self.runs.starts, self.runs.n_dims = <int64_t*>(self.centre + n_dims), n_dims
        self.block[0] = NAN  # until the block is first used
        self.read_from(points.cells, points.ld)

    def __dealloc__(self):
        release(self.memory)

    cdef void read_from(self, const double* table, Py_ssize_t ld) noexcept:
        self.runs.masses, self.runs.weights = table + MASSES * ld, table + WEIGHTS * ld
        self.runs.targets, self.runs.coordinates = table + TARGETS * ld, table + COORDINATES * ld
        self.runs.ld = ld

    cdef Estimate estimate(self, const double* query, double radius) noexcept nogil:
        """From the `runs` where they lie, if the terms are few and that is accurate."""
        cdef Py_ssize_t m = self.n_terms, size = m + 1 + FR_COLUMN_SLACK, j
        cdef fr_kernel kernel = fr_kernel(self.shape, radius * radius, 0)
        cdef Estimate estimate
        cdef bint is_measured = self.leaves_out or not (self.shape.inner and self.degree)
        if is_measured:
            kernel.nearest = loops.distances(&self.runs, query, self.squares, NULL)
        if self.leaves_out and not kernel.nearest:
            kernel.nearest = loops.bracket(
                self.squares, self.squares, self.runs.count * FR_RUN, 0).next
        elif self.shape.inner:
            kernel.nearest = 0
        if not self.wants_variance and loops.products(
                &self.runs, query, self.squares, kernel, self.degree, self.sums, size):
            for j in range(m):
                self.terms[j] = not j
            if self.sums[0] > 1e-280 and solve_local(
                    self.sums, size, m, self.terms, self.solution, &estimate) >= SMALLEST_SHARE:
                estimate.value += self.points.level
                return estimate
        if not is_measured:
            loops.distances(&self.runs, query, self.squares, NULL)
        return self.estimate_stably(query, kernel)

    cdef void expand(self, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        """Fill the block with the copied points' terms about `centre`, times root weights."""
        cdef const double* points = self.squares + start
        cdef const double* coordinates = points + COORDINATES * self.ld
        cdef double* column = self.block + BLOCK_LD
        cdef Py_ssize_t j, k, ld = self.ld
        loops.roots(points + WEIGHTS * ld, n, self.block)
        for j in range(self.n_dims):
            loops.times_centred(self.block, coordinates + j * ld, self.centre[j], n, column)
            column += BLOCK_LD
        for j in range(self.n_dims if self.degree > 1 else 0):
            for k in range(j + 1):
                loops.times_centred(self.block + (1 + j) * BLOCK_LD, coordinates + k * ld,
                                    self.centre[k], n, column)
                column += BLOCK_LD
        loops.times_centred(self.block, points + TARGETS * ld, 0, n, column)

    cdef Estimate estimate_stably(self, const double* query, fr_kernel kernel) noexcept nogil:
        """From a copy of the measured points that lie in the window."""
        cdef Py_ssize_t m = self.n_terms, size = m + 1 + FR_COLUMN_SLACK, j, k, start, count, at
        cdef Py_ssize_t ld = self.ld, n_rows = COORDINATES + self.n_dims * (self.degree > 0), n
        cdef Estimate estimate = Estimate(NAN, NAN, NAN)
        cdef fr_upcoming nothing = fr_upcoming(NULL, 0, 0)
        cdef double* shares = self.block + m * BLOCK_LD
        cdef double* weighted = self.squares + WEIGHTS * ld
        cdef double limit = kernel.radius_squared * (1 if self.shape.inner else FR_GAUSSIAN_END)
        cdef fr_sieve sieve = fr_sieve(self.squares, self.runs.count * FR_RUN, -1,
                                       (kernel.nearest + limit) * (1 + 4 * FR_EDGE) + 1e-305)
        loops.sift(sieve, self.runs.weights, self.runs.ld, self.runs.starts, n_rows - WEIGHTS,
                   weighted, ld)
        n = loops.sift(sieve, self.squares, ld, NULL, 1, self.squares, ld)
        for j in range(n_rows):
            memset(self.squares + j * ld + n, 0, FR_ROW_STEP * sizeof(double))
        n = padded(n, FR_ROW_STEP)
        loops.weigh(self.squares, weighted, n, kernel)
        cdef double total = loops.bracket(self.squares, weighted, n, 1e308).mass
        if not total > 1e-280:
            self.n_empty += 1
            return estimate
        if not self.degree:
            return Estimate(
                self.points.level + simd.dot(weighted, self.squares + TARGETS * ld, n) / total,
                1 / total, simd.dot(weighted, self.squares, n) / total / total)
        # Terms about the weighted mean stay well conditioned however far off the query is.
        self.terms[0], at = 1, 1 + self.n_dims
        for j in range(self.n_dims):
            self.centre[j] = simd.dot(weighted, self.squares + (COORDINATES + j) * ld, n) / total
            self.terms[1 + j] = query[j] - self.centre[j]
            for k in range(j + 1 if self.degree > 1 else 0):
                self.terms[at] = self.terms[1 + j] * self.terms[1 + k]
                at += 1

        cdef Py_ssize_t n_blocks = padded(n, BLOCK_ROWS) // BLOCK_ROWS
        if self.block[0] != self.block[0]:
            memset(self.block, 0, size * BLOCK_LD * sizeof(double))
        memset(self.sums, 0, (m + 1) * size * sizeof(double))
        for k in range(n_blocks):
            start = k * BLOCK_ROWS
            count = min(<Py_ssize_t>BLOCK_ROWS, n - start)
            self.expand(start, count)
            simd.gram(self.block, BLOCK_LD, count, m + 1, m, self.sums, size, &nothing)
        solve_local(self.sums, size, m, self.terms, self.solution, &estimate)

        estimate.value += self.points.level
        for k in range(n_blocks * self.wants_variance):
            start = k * BLOCK_ROWS
            count = min(<Py_ssize_t>BLOCK_ROWS, n - start)
            self.expand(start, count)
            simd.combine(self.block, BLOCK_LD, count, m, self.solution, m, 1, shares, BLOCK_LD)
            loops.times_centred(shares, shares, 0, count, shares)
            estimate.variance += simd.dot(shares, self.squares + start, count)
        return estimate


cdef double solve_local(double* sums, Py_ssize_t ld, Py_ssize_t n_terms, const double* terms,
                        double* solution, Estimate* estimate) noexcept nogil:
    """Solve the products of the terms against their values at the query.

    `sums` holds a lower triangle, then a row of products with the target. A term that earlier ones
    explain is left out, which lowers the degree where the points cannot support it. Returns the
    least share of a term that they leave unexplained.
    """
    cdef Py_ssize_t i, j, k
    cdef double* row
    cdef double value, square, least = 1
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
        if row[j] < least * square:
            least = row[j] / square
        row[j] = 1 / row[j] if row[j] > 1e-11 * square and row[j] > 1e-290 else 0
    estimate[0] = Estimate(0, 0, 0)
    for j in reversed(range(n_terms)):
        solution[j] *= sums[j * ld + j]
        for i in range(j + 1, n_terms):
            solution[j] -= sums[i * ld + j] * solution[i]
        estimate.value += solution[j] * sums[n_terms * ld + j]
        estimate.leverage += solution[j] * terms[j]
    return least
