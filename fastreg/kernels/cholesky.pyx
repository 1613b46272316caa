"""Factors and solves the `system` that `sums.normal_equations` builds.

Both factorisations return the kept columns; `root`, of shape (rank, p), with root' root = X'X; and
`whitener`, of shape (p, rank), whose rows are zero for the other columns, with root whitener = I.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport (
    dd, dd_accumulate, dd_add, dd_divide, dd_multiply, dd_of, dd_sqrt,
)
from fastreg.kernels.lapack cimport invert_triangle, lapack_int, pivoted_cholesky
from fastreg.kernels.scratch cimport release, zeroed

# A scaled pivot below this is mostly rounding error in double precision.
cdef double SMALLEST_PIVOT = 1e-11
# Relative errors that a column may carry: of its spread, from arithmetic or from printing to 15
# digits; and of its magnitude, from being stored as a double.
cdef double SPREAD_NOISE = 1e-13
cdef double MAGNITUDE_NOISE = 4.5e-16
cdef enum:
    MOST_REFINEMENTS = 12
    BAND = 16


def column_noise(const double[::1] norms, const double[::1] magnitudes):
    """For each column, the norm of a change that rounding could explain."""
    out = np.empty(norms.shape[0])
    cdef double[::1] noise = out
    for j in range(norms.shape[0]):
        noise[j] = SPREAD_NOISE * norms[j] + MAGNITUDE_NOISE * magnitudes[j]
    return out


def factor_double(const double[:, :, ::1] system, const double[::1] noise):
    """Pivoted Cholesky in double precision, which stops at the first doubtful column.

    Also returns the largest variance inflation factor among the kept columns.
    """
    cdef Py_ssize_t p = system.shape[2] - 1, i, j, column
    cdef lapack_int rank = 0
    cdef double* scaled = <double*>zeroed(p * (p + 4), sizeof(double))
    cdef double* scale = scaled + p * p
    cdef lapack_int* pivots = <lapack_int*>(scale + 3 * p)
    cdef double[:, ::1] root, whitener
    cdef int64_t[::1] kept
    cdef double total, norm, inflation = 0
    try:
        with nogil:
            for j in range(p):
                norm = sqrt(system[0, j, j])
                scale[j] = 1 / norm if norm > noise[j] else 0
            for j in range(p):
                for i in range(j, p):
                    scaled[j * p + i] = system[0, j, i] * scale[i] * scale[j]
            if p:
                pivoted_cholesky(b"L", p, scaled, pivots, &rank, SMALLEST_PIVOT, scale + p)
        arrays = np.empty(rank, np.int64), np.zeros((rank, p)), np.zeros((p, rank))
        kept, root, whitener = arrays
        with nogil:
            for j in range(rank):
                kept[j] = pivots[j] - 1
                for i in range(j, p):
                    column = pivots[i] - 1
                    if scale[column]:
                        root[j, column] = scaled[j * p + i] / scale[column]
            if rank:
                invert_triangle(b"L", rank, scaled, p)
            for j in range(rank):
                total = 0
                for i in range(j, rank):
                    total += scaled[j * p + i] * scaled[j * p + i]
                    whitener[kept[j], i] = scaled[j * p + i] * scale[kept[j]]
                inflation = max(inflation, total)
    finally:
        release(scaled)
    return *arrays, inflation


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
    cdef Py_ssize_t t, i, j, row, _
    coef_array, rss_array = np.zeros((2, count, p)), np.empty(count)
    cdef double[:, :, ::1] coef = coef_array
    cdef double[::1] rss = rss_array
    cdef double* gradient = <double*>zeroed(2 * p + rank, sizeof(double))
    cdef double* whitened = gradient + 2 * p
    cdef double gain, last_gain, step
    cdef dd total
    with nogil:
        for t in range(count):
            row = p + t if columns is None else columns[t]
            if noise is not None and sqrt(system[0, row, p]) <= noise[row]:
                rss[t] = 0
                continue
            memcpy(gradient, &system[0, row, 0], p * sizeof(double))
            memcpy(gradient + p, &system[1, row, 0], p * sizeof(double))
            last_gain = 2 * system[0, row, p]
            for _ in range(MOST_REFINEMENTS if rank else 0):
                memset(whitened, 0, rank * sizeof(double))
                for j in range(p):
                    step = gradient[j]
                    for i in range(rank):
                        whitened[i] += whitener[j, i] * step
                gain = simd.dot(whitened, whitened, rank)  # the fall in the residual sum
                if gain <= 1e-50 * system[0, row, p] or gain >= last_gain:
                    break
                last_gain = gain
                for j in range(p):
                    step = simd.dot(&whitener[j, 0], whitened, rank)
                    if step != 0:
                        dd_accumulate(&coef[0, t, j], &coef[1, t, j], dd_of(step, 0))
                        simd.axpy_extended(p, -step, 0, &system[0, j, 0], &system[1, j, 0],
                                           gradient, gradient + p)
            total = dd_of(system[0, row, p], system[1, row, p])
            for j in range(p):
                total = dd_add(total, dd_multiply(
                    dd_of(-coef[0, t, j], -coef[1, t, j]),
                    dd_add(dd_of(system[0, row, j], system[1, row, j]),
                           dd_of(gradient[j], gradient[p + j]))))
            rss[t] = max(total.high, 0)
    release(gradient)
    return coef_array, rss_array
