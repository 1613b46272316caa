"""A whole small fit in one call: the usual steps, without the Python between them."""

import numpy as np

from libc.math cimport NAN, sqrt

from fastreg.kernels.cholesky cimport factor_scaled, fill_whitener, regress_column
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport Pairs, pair, pairs_at, pairs_of
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.sums cimport fill_equations, intercept_of, is_in_range, penalise
from fastreg.kernels.table cimport Table

from fastreg.kernels.accumulator import Accumulator
from fastreg.kernels.packer import sample_shift

cdef object empty = np.empty


def fit_small(Table table, bint centre, double alpha, double largest_inflation):
    """Ridge or least squares for one target; None unless the data are finite and well conditioned.

    Returns the shift; what `Accumulator.finish` returns; and one row that holds the intercept and p
    coefficients, their 1 + p classical standard errors, the residual sum of squares and the total.
    """
    shift_array = sample_shift(table, True)
    accumulator = Accumulator(table, shift_array, True)
    accumulator.add(0, table.n_rows)
    finished = accumulator.finish()
    cdef Py_ssize_t p = table.n_features, n_obs = finished[1]
    if table.n_targets != 1 or n_obs <= p + centre:
        return None
    cdef const double[::1] shift = shift_array
    cdef Pairs sums = pairs_of(finished[0])
    out = empty((1, 2 * p + 4))
    cdef double[:, ::1] values = out
    cdef double* work = <double*>zeroed(4 * (p + 5) * (p + 5), sizeof(double))
    cdef bint fitted = fit(sums, &shift[0], centre, alpha, largest_inflation, n_obs,
                           &values[0, 0], work)
    release(work)
    return (shift_array, finished, out) if fitted else None


cdef bint fit(Pairs sums, const double* shift, bint centre, double alpha, double largest_inflation,
              Py_ssize_t n_obs, double* out, double* memory) noexcept nogil:
    cdef Py_ssize_t p = sums.n_columns - 2, size = p + 1, i, j
    cdef Pairs system = pairs_at(memory, size, size)
    cdef Pairs coef = pairs_at(memory + 2 * size * size, 1, p)
    cdef double* vectors = coef.low + p
    cdef double* noise = vectors + 3 * size
    cdef double* whitener = noise + size
    cdef double* work = whitener + p * p
    for j in range(p + 2):
        if not is_in_range(sums, j, False):
            return False
    fill_equations(sums, shift, centre, NULL, system, vectors, work)
    for j in range(p):
        penalise(system, j, alpha)
    if (vectors[2 * size + p] <= noise[p] or factor_scaled(system, noise, work) < p
            or fill_whitener(p, p, work, whitener) > largest_inflation):
        return False

    cdef double rss = regress_column(system, p, whitener, p, coef.high, coef.low, work)
    cdef double sigma = sqrt(rss / (n_obs - p - centre))
    for i in range(p):
        work[i] = 0
    for j in range(p):
        out[1 + j] = coef.high[j]
        out[size + 1 + j] = sigma * sqrt(simd.dot(whitener + j * p, whitener + j * p, p))
        for i in range(p):
            work[i] += vectors[j] * whitener[j * p + i]
    out[0] = intercept_of(pairs_at(vectors, 1, size), coef, 0)
    out[size] = sigma * sqrt(1 / sums.high[0] + simd.dot(work, work, p)) if centre else NAN
    out[2 * size], out[2 * size + 1] = rss, pair(system, p, p).high
    return True
