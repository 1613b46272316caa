"""Factors and solves the `system` that `sums.normal_equations` builds.

Both factorisations return the kept columns; `root`, of shape (rank, p), with root' root = X'X; and
`whitener`, of shape (p, rank), whose rows are zero for the other columns, with root whitener = I.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.blas cimport trsv
from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.double_double cimport (
    Pairs, dd, dd_accumulate, dd_add, dd_divide, dd_multiply, dd_negative, dd_of, dd_sqrt, pair,
    pairs_of,
)
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.lapack cimport cholesky, invert_triangle, pivoted_cholesky
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed

loops = fr_triangle_loops_for(lanes)

# A scaled pivot below this is mostly rounding error in double precision.
cdef double SMALLEST_PIVOT = 1e-11
# Without pivoting, which is faster, a scaled diagonal must stay above this.
cdef double SMALLEST_UNPIVOTED = 1e-2
cdef enum:
    MOST_REFINEMENTS = 12
    BAND = 16
    # From this size on, LAPACK's threads outrun our loops.
    SMALLEST_FOR_LAPACK = 1600


cdef inline Py_ssize_t row_length(Py_ssize_t size) noexcept nogil:
    return padded(size, 8) | 8  # odd cache lines keep the rows out of each other's sets


cdef Py_ssize_t triangle_room(Py_ssize_t size) noexcept nogil:
    return row_length(size) * (row_length(size) + FR_STRIP + 2) + 8


cdef Triangle triangle_at(double* zeros, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t ld = row_length(size)
    cdef double* scales = aligned(zeros) + ld * ld
    return Triangle(size, ld, aligned(zeros), scales, scales + 2 * ld, <lapack_int*>(scales + ld))


cdef bint factor_in_place(Triangle triangle) noexcept nogil:
    """In place; false unless it is positive definite."""
    if triangle.size < SMALLEST_FOR_LAPACK:
        return loops.factor(triangle.cells, triangle.ld, triangle.size)
    return cholesky(b"L", triangle.size, triangle.cells, triangle.ld) == 0


def factor_double(const double[:, :, ::1] system, const double[::1] noise):
    """Pivoted Cholesky in double precision, which stops at the first doubtful column.

    Also returns the largest variance inflation factor among the kept columns.
    """
    cdef Py_ssize_t p = system.shape[2] - 1, i, j, column
    memory = np.zeros(triangle_room(p))
    cdef Triangle triangle = triangle_at(values_of(memory), p)
    cdef lapack_int rank = p
    cdef double inflation, norm
    with nogil:
        for j in range(p):
            norm = sqrt(system[0, j, j])
            triangle.scales[j] = 1 / norm if norm > noise[j] else 0
        if not factor_in_order(pairs_of(system), triangle, 0):
            fill_scaled(pairs_of(system), triangle, 0)
            # The padding is never chosen, and so stays last.
            pivoted_cholesky(b"L", triangle.ld, triangle.cells, triangle.pivots, &rank,
                             SMALLEST_PIVOT, triangle.spare)
    arrays = np.empty(rank, np.int64), np.zeros((rank, p)), np.zeros((p, rank))
    cdef int64_t[::1] kept = arrays[0]
    cdef double* root = values_of(arrays[1])
    cdef double* whitener = values_of(arrays[2])
    with nogil:
        for j in range(p):
            triangle.spare[j] = sqrt(system[0, j, j]) if triangle.scales[j] else 0
        for j in range(rank):
            kept[j] = triangle.pivots[j] - 1
            for i in range(j, p):
                column = triangle.pivots[i] - 1
                root[j * p + column] = triangle.cells[j * triangle.ld + i] * triangle.spare[column]
        inflation = fill_whitener(triangle, rank, whitener)
    return *arrays, inflation


cdef void fill_scaled(Pairs system, Triangle triangle, double unused) noexcept nogil:
    """A column of scale zero gets `unused` on the diagonal."""
    cdef Py_ssize_t p = triangle.size, i, j
    cdef double scale
    cdef double* row
    for j in range(p):
        row, scale = triangle.cells + j * triangle.ld, triangle.scales[j]
        for i in range(j, p):
            row[i] = system.high[j * (p + 1) + i] * triangle.scales[i] * scale
        if not scale:
            row[j] = unused


cdef bint factor_in_order(Pairs system, Triangle triangle, double unused) noexcept nogil:
    """Factor the system times the triangle's scales; false if that needs pivoting."""
    cdef Py_ssize_t j
    fill_scaled(system, triangle, unused)
    if not factor_in_place(triangle):
        return False
    for j in range(triangle.size):
        if not triangle.cells[j * (triangle.ld + 1)] > SMALLEST_UNPIVOTED:
            return False
        triangle.pivots[j] = j + 1
    return True


cdef void invert_columns(Triangle triangle, Py_ssize_t rank, Py_ssize_t first,
                         double* whitener) noexcept nogil:
    """One strip of them, from `first` on."""
    cdef Py_ssize_t last = min(first + FR_STRIP, rank), i, j
    cdef double* row
    loops.invert_strip(triangle.cells, triangle.ld, first, triangle.spare)
    for j in range(last):
        row = whitener + (triangle.pivots[j] - 1) * rank
        for i in range(max(first, j), last):
            row[i] = triangle.spare[j * FR_STRIP + i - first]


cdef double fill_whitener(Triangle triangle, Py_ssize_t rank, double* whitener) noexcept nogil:
    """Invert the factor, which is spent, into a zeroed matrix; return the largest inflation."""
    cdef Py_ssize_t i, j, column
    cdef double* row
    cdef double scale, inflation = 0
    if rank < SMALLEST_FOR_LAPACK:
        for j in range((rank + FR_STRIP - 1) // FR_STRIP):
            invert_columns(triangle, rank, j * FR_STRIP, whitener)
    else:
        invert_triangle(b"L", rank, triangle.cells, triangle.ld)
        for j in range(rank):
            memcpy(whitener + (triangle.pivots[j] - 1) * rank + j,
                   triangle.cells + j * (triangle.ld + 1), (rank - j) * sizeof(double))
    for j in range(rank):
        column = triangle.pivots[j] - 1
        row, scale = whitener + column * rank, triangle.scales[column]
        inflation = max(inflation, simd.dot(row + j, row + j, rank - j))
        for i in range(j, rank):
            row[i] *= scale
    return inflation


def is_independent(const double[:, :, ::1] sums, double feature_margin, double target_margin):
    """Whether the products stay positive definite when each square loses that share of itself.

    If so, no feature's inflation exceeds `1 / feature_margin`, and each target keeps more than
    `target_margin` of its square as residual. This costs half of what finding them does.
    """
    cdef Py_ssize_t lead = sums.shape[2] - 1, last = lead - 1, i, j
    cdef double* memory = <double*>zeroed(triangle_room(lead), sizeof(double))
    cdef Triangle triangle = triangle_at(memory, lead)
    cdef double* target = triangle.spare
    cdef bint independent
    with nogil:
        # In reverse order, the lower triangle of the sums is an upper one.
        for j in range(lead):
            for i in range(j, lead):
                triangle.cells[j * triangle.ld + i] = sums[0, last - j, last - i]
            triangle.cells[j * triangle.ld + j] *= 1 - feature_margin
        independent = factor_in_place(triangle)
        for j in range(lead, sums.shape[1] if independent else 0):
            for i in range(lead):
                target[i] = sums[0, j, last - i]
            trsv(b"L", b"N", lead, triangle.cells, triangle.ld, target)
            independent &= simd.dot(target, target, lead) < sums[0, j, lead] * (1 - target_margin)
    release(memory)
    return independent


def factor_extended(const double[:, :, ::1] system, const double[::1] noise, bint by_length):
    """Pivoted Cholesky in double-double. A column is left out if noise could explain all it adds.

    Each pivot is the column that adds the most: `by_length`, or else for its noise.
    Also returns the targets' coordinates along the rows of the root, of shape (k, rank).
    """
    cdef Py_ssize_t size = system.shape[1], p = system.shape[2] - 1, rank = 0, first, i, j
    rows_array = np.triu(np.swapaxes(system[:, :, :p], 1, 2).copy())
    order_array = np.arange(size)
    cdef double[:, :, ::1] rows = rows_array
    cdef int64_t[::1] order = order_array
    # Row k: the combination of the first k + 1 columns that is orthogonal to those before.
    cdef double[:, ::1] directions = np.zeros((p, p))
    # What the kept columns leave of each square; zero once a column is given up.
    cdef double[:, ::1] left = np.array(system[:, :p, p])
    cdef bint more = p > 0
    while more:
        PyErr_CheckSignals()
        first = rank
        with nogil:
            while more and rank < first + BAND:
                j = next_pivot(rows, left, directions, &noise[0], &order[0], rank, by_length)
                more = j >= 0
                if more:
                    exchange(rows, left, rank, j)
                    order[rank], order[j] = order[j], order[rank]
                    finish_row(rows, left, first, rank)
                    rank += 1
            for j in range(rank, p):
                for i in range(first, rank):
                    eliminate(rows, i, j)
    kept, placed = order_array[:rank], rows_array[0, :rank].take(np.argsort(order_array), 1)
    root = placed[:, :p].copy()
    return kept, root, substituted(root, kept), placed[:, p:].T


cdef Py_ssize_t next_pivot(double[:, :, ::1] rows, double[:, ::1] left, double[:, ::1] directions,
                           const double* noise, const int64_t* order, Py_ssize_t rank,
                           bint by_length) noexcept nogil:
    """-1 if none is left. Its direction is filled in."""
    cdef Py_ssize_t best, i, k
    cdef double most, length, doubt, coef
    while True:
        best, most = -1, 0
        for i in range(rank, left.shape[1]):
            length, doubt = sqrt(max(left[0, i], 0)), noise[order[i]]
            if length > doubt and (length if by_length else length / doubt) > most:
                best, most = i, length if by_length else length / doubt
        if best < 0:
            return -1
        length, doubt = sqrt(left[0, best]), noise[order[best]]
        memset(&directions[rank, 0], 0, rank * sizeof(double))
        for k in range(rank):
            coef = rows[0, k, best]
            for i in range(k + 1):
                directions[rank, i] -= coef * directions[k, i]
        for i in range(rank):
            doubt += fabs(directions[rank, i]) * noise[order[i]]
            directions[rank, i] /= length
        directions[rank, rank] = 1 / length
        if length > doubt:
            return best
        left[0, best] = left[1, best] = 0


cdef void exchange(double[:, :, ::1] rows, double[:, ::1] left, Py_ssize_t a,
                   Py_ssize_t b) noexcept nogil:
    """Swap column a with a later column b, in the upper triangle."""
    cdef Py_ssize_t part, i
    for part in range(2):
        left[part, a], left[part, b] = left[part, b], left[part, a]
        rows[part, a, a], rows[part, b, b] = rows[part, b, b], rows[part, a, a]
        for i in range(a):
            rows[part, i, a], rows[part, i, b] = rows[part, i, b], rows[part, i, a]
        for i in range(a + 1, b):
            rows[part, a, i], rows[part, i, b] = rows[part, i, b], rows[part, a, i]
        for i in range(b + 1, rows.shape[2]):
            rows[part, a, i], rows[part, b, i] = rows[part, b, i], rows[part, a, i]


cdef void finish_row(double[:, :, ::1] rows, double[:, ::1] left, Py_ssize_t first,
                     Py_ssize_t j) noexcept nogil:
    """Make row j one of the factor; the rows from `first` on are not yet eliminated from it."""
    cdef Py_ssize_t i
    cdef dd value, scale = dd_divide(dd_of(1, 0), dd_sqrt(dd_of(left[0, j], left[1, j])))
    for i in range(first, j):
        eliminate(rows, i, j)
    for i in range(j, rows.shape[2]):
        value = dd_add(dd_multiply(dd_of(rows[0, j, i], rows[1, j, i]), scale), dd_of(0, 0))
        rows[0, j, i], rows[1, j, i] = value.high, value.low
        if i < left.shape[1]:
            dd_accumulate(&left[0, i], &left[1, i], dd_negative(dd_multiply(value, value)))


cdef substituted(const double[:, ::1] root, const int64_t[::1] kept):
    """The whitener, by back substitution.

    The directions above are an inverse from the left, and from the right err by the condition
    number squared.
    """
    cdef Py_ssize_t rank = root.shape[0], first, i, j
    memory, array = np.zeros(triangle_room(rank)), np.zeros((root.shape[1], rank))
    cdef Triangle triangle = triangle_at(values_of(memory), rank)
    cdef double* whitener = values_of(array)
    for j in range(rank):
        triangle.pivots[j] = kept[j] + 1
        for i in range(j, rank):
            triangle.cells[j * triangle.ld + i] = root[j, kept[i]]
    for first in range(0, rank, FR_STRIP):
        PyErr_CheckSignals()
        with nogil:
            invert_columns(triangle, rank, first, whitener)
    return array


cdef inline void eliminate(double[:, :, ::1] factor, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
    if factor[0, k, j] != 0:
        simd.axpy_extended(factor.shape[2] - j, -factor[0, k, j], -factor[1, k, j],
                           &factor[0, k, j], &factor[1, k, j], &factor[0, j, j], &factor[1, j, j])


def regress(const double[:, :, ::1] system, const double[:, ::1] whitener,
            const int64_t[::1] columns=None, const double[::1] noise=None):
    """Regress columns of the system (the targets, by default) on the whitener's features.

    Refines with double-double residuals until nothing more is gained. Returns the coefficients,
    of shape (2, len(columns), p), and the residual sums of squares. A column no larger than its
    `noise` gets zeros.
    """
    cdef Py_ssize_t p = system.shape[2] - 1, rank = whitener.shape[1]
    cdef Py_ssize_t count = system.shape[1] - p if columns is None else columns.shape[0]
    cdef Py_ssize_t t, row
    coef_array, rss_array = np.zeros((2, count, p)), np.zeros(count)
    cdef double[:, :, ::1] coef = coef_array
    cdef double[::1] rss = rss_array
    cdef double* work = <double*>zeroed(3 * p, sizeof(double))
    with nogil:
        for t in range(count):
            row = p + t if columns is None else columns[t]
            if noise is None or sqrt(system[0, row, p]) > noise[row]:
                rss[t] = regress_column(pairs_of(system), row, &whitener[0, 0], rank,
                                        &coef[0, t, 0], &coef[1, t, 0], work)
    release(work)
    return coef_array, rss_array


cdef double regress_column(Pairs system, Py_ssize_t row, const double* whitener, Py_ssize_t rank,
                           double* high, double* low, double* work) noexcept nogil:
    """Fill the zeroed coefficients and return the residual sum.

    `work` holds 3 p values. The first p are left as the features' products with the residual.
    """
    cdef Py_ssize_t p = system.n_columns - 1, j, _
    cdef double* gradient = work
    cdef double* whitened = work + 2 * p
    cdef dd total = pair(system, row, p)
    cdef double gain, step, last_gain = 2 * total.high
    memcpy(gradient, system.high + row * (p + 1), p * sizeof(double))
    memcpy(gradient + p, system.low + row * (p + 1), p * sizeof(double))
    for _ in range(MOST_REFINEMENTS if rank else 0):
        loops.combine_rows(gradient, whitener, p, rank, whitened)
        gain = simd.dot(whitened, whitened, rank)  # the fall in the residual sum
        if gain <= 1e-50 * total.high or gain >= last_gain:
            break
        last_gain = gain
        for j in range(p):
            step = simd.dot(whitener + j * rank, whitened, rank)
            if step != 0:
                dd_accumulate(high + j, low + j, dd_of(step, 0))
                simd.axpy_extended(p, -step, 0, system.high + j * (p + 1),
                                   system.low + j * (p + 1), gradient, gradient + p)
    for j in range(p):
        total = dd_add(total, dd_multiply(
            dd_of(-high[j], -low[j]),
            dd_add(pair(system, row, j), dd_of(gradient[j], gradient[p + j]))))
    return max(total.high, 0)
