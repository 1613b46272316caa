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
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport (
    Pairs, dd, dd_accumulate, dd_add, dd_divide, dd_multiply, dd_of, dd_sqrt, pair, pairs_of,
)
from fastreg.kernels.lapack cimport cholesky, invert_triangle, lapack_int, pivoted_cholesky
from fastreg.kernels.scratch cimport release, zeroed

# A scaled pivot below this is mostly rounding error in double precision.
cdef double SMALLEST_PIVOT = 1e-11
# Without pivoting, which is faster, a scaled diagonal must stay above this.
cdef double SMALLEST_UNPIVOTED = 1e-2
cdef enum:
    MOST_REFINEMENTS = 12
    BAND = 16


def factor_double(const double[:, :, ::1] system, const double[::1] noise):
    """Pivoted Cholesky in double precision, which stops at the first doubtful column.

    Also returns the largest variance inflation factor among the kept columns.
    """
    cdef Py_ssize_t p = system.shape[2] - 1, i, j, column, rank
    cdef double[::1] memory = np.empty(p * (p + 4) + 1)
    cdef double* work = &memory[0]
    cdef double* scale = work + p * p
    cdef lapack_int* pivots = <lapack_int*>(scale + p)
    cdef double[:, ::1] root, whitener
    cdef int64_t[::1] kept
    cdef double inflation
    with nogil:
        rank = factor_scaled(pairs_of(system), &noise[0], work)
    arrays = np.empty(rank, np.int64), np.zeros((rank, p)), np.zeros((p, rank))
    kept, root, whitener = arrays
    with nogil:
        for j in range(rank):
            kept[j] = pivots[j] - 1
            for i in range(j, p):
                column = pivots[i] - 1
                if scale[column]:
                    root[j, column] = work[j * p + i] / scale[column]
        inflation = fill_whitener(p, rank, work, &whitener[0, 0])
    return *arrays, inflation


cdef Py_ssize_t factor_scaled(Pairs system, const double* noise, double* work) noexcept nogil:
    """Return the rank. `work`, of p (p + 4) values, gets the factor, the scales and the pivots."""
    cdef Py_ssize_t p = system.n_columns - 1, j
    cdef double* scale = work + p * p
    cdef lapack_int* pivots = <lapack_int*>(scale + p)
    cdef lapack_int rank = 0
    cdef double norm
    for j in range(p):
        norm = sqrt(pair(system, j, j).high)
        scale[j] = 1 / norm if norm > noise[j] else 0
    fill_scaled(system, scale, work)
    if p == 0 or factor_in_order(p, work, pivots):
        return p
    fill_scaled(system, scale, work)
    pivoted_cholesky(b"L", p, work, pivots, &rank, SMALLEST_PIVOT, scale + 2 * p)
    return rank


cdef void fill_scaled(Pairs system, const double* scale, double* triangle) noexcept nogil:
    cdef Py_ssize_t p = system.n_columns - 1, i, j
    for j in range(p):
        for i in range(j, p):
            triangle[j * p + i] = system.high[j * (p + 1) + i] * scale[i] * scale[j]


cdef bint factor_in_order(Py_ssize_t p, double* triangle, lapack_int* pivots) noexcept nogil:
    cdef Py_ssize_t j
    if cholesky(b"L", p, triangle, p) != 0:
        return False
    for j in range(p):
        if not triangle[j * (p + 1)] > SMALLEST_UNPIVOTED:
            return False
        pivots[j] = j + 1
    return True


cdef double fill_whitener(Py_ssize_t p, Py_ssize_t rank, double* work,
                          double* whitener) noexcept nogil:
    """Invert what `factor_scaled` left into a zeroed matrix; return the largest inflation."""
    cdef const double* scale = work + p * p
    cdef const lapack_int* pivots = <lapack_int*>(scale + p)
    cdef Py_ssize_t i, j, column
    cdef double inflation = 0
    if rank:
        invert_triangle(b"L", rank, work, p)
    for j in range(rank):
        column = pivots[j] - 1
        for i in range(j, rank):
            whitener[column * rank + i] = work[j * p + i] * scale[column]
        inflation = max(inflation, simd.dot(work + j * p + j, work + j * p + j, rank - j))
    return inflation


def is_independent(const double[:, :, ::1] sums, double feature_margin, double target_margin):
    """Whether the products stay positive definite when each square loses that share of itself.

    If so, no feature's inflation exceeds `1 / feature_margin`, and each target keeps more than
    `target_margin` of its square as residual. This costs half of what finding them does.
    """
    cdef Py_ssize_t lead = sums.shape[2] - 1, j
    cdef double* triangle = <double*>zeroed(lead * (lead + 1), sizeof(double))
    cdef double* target = triangle + lead * lead
    cdef bint independent
    with nogil:
        for j in range(lead):
            memcpy(triangle + j * lead, &sums[0, j, 0], (j + 1) * sizeof(double))
            triangle[j * lead + j] *= 1 - feature_margin
        independent = cholesky(b"U", lead, triangle, lead) == 0
        for j in range(lead, sums.shape[1] if independent else 0):
            memcpy(target, &sums[0, j, 0], lead * sizeof(double))
            trsv(b"U", b"T", lead, triangle, lead, target)
            independent &= simd.dot(target, target, lead) < sums[0, j, lead] * (1 - target_margin)
    release(triangle)
    return independent


def factor_extended(const double[:, :, ::1] system, const double[::1] noise):
    """Cholesky in double-double. A column is left out if noise could explain all it adds."""
    cdef Py_ssize_t p = system.shape[2] - 1, rank = 0, band, stop, i, j, k
    factor_array, inverse_array = np.triu(system[:, :p, :p]), np.zeros((p, p))
    kept_array = np.empty(p, np.int64)
    cdef double[:, :, ::1] factor = factor_array
    cdef double[:, ::1] inverse = inverse_array  # row k is column k of the whitener
    cdef int64_t[::1] kept = kept_array
    cdef double doubt, coef
    cdef double* direction
    cdef dd pivot
    for band in range(0, p, BAND):
        PyErr_CheckSignals()
        stop = min(band + BAND, p)
        with nogil:
            for k in range(rank):
                for j in range(band, stop):
                    eliminate(factor, kept[k], j)
            for j in range(band, stop):
                # The combination of this column and the kept ones that is orthogonal to those.
                direction = &inverse[rank, 0]
                memset(direction, 0, p * sizeof(double))
                for k in range(rank):
                    coef = factor[0, kept[k], j]
                    for i in range(kept[k] + 1):
                        direction[i] -= coef * inverse[k, i]
                direction[j] = 1
                doubt = 0
                for i in range(j + 1):
                    doubt += fabs(direction[i]) * noise[i]
                if not (factor[0, j, j] > 0 and sqrt(factor[0, j, j]) > doubt):
                    continue
                pivot = dd_divide(dd_of(1, 0), dd_sqrt(dd_of(factor[0, j, j], factor[1, j, j])))
                for i in range(j + 1):
                    direction[i] *= pivot.high
                scale_row(&factor[0, j, j], &factor[1, j, j], p - j, pivot)
                kept[rank] = j
                rank += 1
                for i in range(j + 1, stop):
                    eliminate(factor, j, i)
    kept_array = kept_array[:rank]
    return kept_array, factor_array[0, kept_array], inverse_array[:rank].T.copy()


cdef inline void eliminate(double[:, :, ::1] factor, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
    if factor[0, k, j] != 0:
        simd.axpy_extended(factor.shape[2] - j, -factor[0, k, j], -factor[1, k, j],
                           &factor[0, k, j], &factor[1, k, j], &factor[0, j, j], &factor[1, j, j])


cdef inline void scale_row(double* high, double* low, Py_ssize_t n, dd factor) noexcept nogil:
    cdef dd value
    for i in range(n):
        value = dd_add(dd_multiply(dd_of(high[i], low[i]), factor), dd_of(0, 0))
        high[i], low[i] = value.high, value.low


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
    """Fill the zeroed coefficients and return the residual sum. `work` holds 3 p values."""
    cdef Py_ssize_t p = system.n_columns - 1, i, j, _
    cdef double* gradient = work
    cdef double* whitened = work + 2 * p
    cdef dd total = pair(system, row, p)
    cdef double gain, step, last_gain = 2 * total.high
    memcpy(gradient, system.high + row * (p + 1), p * sizeof(double))
    memcpy(gradient + p, system.low + row * (p + 1), p * sizeof(double))
    for _ in range(MOST_REFINEMENTS if rank else 0):
        memset(whitened, 0, rank * sizeof(double))
        for j in range(p):
            step = gradient[j]
            for i in range(rank):
                whitened[i] += whitener[j * rank + i] * step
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
