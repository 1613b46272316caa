"""The usual steps from sums to a fit of full rank, without the Python between them."""

import numpy as np

from libc.math cimport NAN, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastreg.kernels.cholesky cimport factor_scaled, fill_whitener, regress_column
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport Pairs, pair, pairs_at, pairs_of
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.sums cimport fill_equations, intercept_of, is_in_range, penalise

cdef object empty = np.empty, zeros = np.zeros


def fit_plainly(const double[:, :, ::1] products, const double[::1] shift, bint centre,
                const int64_t[::1] features, double alpha, double df, double largest_inflation):
    """Ridge or least squares; None unless the sums are in range and well conditioned.

    Returns three arrays. The first has a row for each target: the intercept and p coefficients,
    their 1 + p classical standard errors on `df` degrees of freedom, the residual sum of squares
    and the total. The second holds the origins, norms and noise of `sums.normal_equations`, and
    the third is the whitener.
    """
    cdef Pairs sums = pairs_of(products)
    cdef Py_ssize_t lead = sums.n_columns - 1, k = sums.n_rows - lead, j
    cdef Py_ssize_t p = lead - 1 if features is None else features.shape[0], size = p + k
    if shift.shape[0] != sums.n_rows or k < 1:
        raise ValueError("the sums do not match their shift")
    for j in range(0 if features is None else p):
        if not 0 <= features[j] < lead - 1:
            raise ValueError("the sums do not match their columns")
    for j in range(sums.n_rows):
        if not (p and is_in_range(sums, j, False)):
            return None
    values_array, vectors_array = empty((k, 2 * p + 4)), empty((4, size))
    whitener_array = zeros((p, p))
    cdef double[:, ::1] values = values_array, vectors = vectors_array, whitener = whitener_array
    cdef const int64_t* chosen = NULL
    if features is not None:
        chosen = &features[0]
    cdef double* memory = <double*>zeroed(4 * size * (p + 2) + p * (p + 8), sizeof(double))
    cdef Pairs system = pairs_at(memory, size, p + 1)
    cdef double* work = system.low + size * (p + 1)
    cdef const double* noise = &vectors[3, 0]
    cdef bint sound = True
    with nogil:
        fill_equations(sums, &shift[0], centre, chosen, system, &vectors[0, 0], work)
        for j in range(p):
            penalise(system, j, alpha)
        for j in range(p, size):
            sound &= vectors[2, j] > noise[j]
        sound = sound and factor_scaled(system, noise, work) == p and (
            fill_whitener(p, p, work, &whitener[0, 0]) <= largest_inflation)
        if sound:
            solve(system, pairs_at(&vectors[0, 0], 1, size), &whitener[0, 0],
                  1 / sums.high[0] if centre else NAN, df, &values[0, 0], work)
    release(memory)
    if not sound:
        return None
    values_array.setflags(False)
    return values_array, vectors_array, whitener_array


cdef void solve(Pairs system, Pairs origins, const double* whitener, double mean_variance,
                double df, double* out, double* work) noexcept nogil:
    """`work` has room for 2 p (k + 2) + 1 values."""
    cdef Py_ssize_t p = system.n_columns - 1, k = system.n_rows - p, i, j, t
    cdef double* unit_errors = work + 3 * p
    cdef Pairs coef = pairs_at(unit_errors + p + 1, k, p)
    cdef double rss, sigma
    memset(work, 0, p * sizeof(double))
    for j in range(p):
        unit_errors[1 + j] = sqrt(simd.dot(whitener + j * p, whitener + j * p, p))
        for i in range(p):
            work[i] += origins.high[j] * whitener[j * p + i]
    unit_errors[0] = sqrt(mean_variance + simd.dot(work, work, p))
    memset(coef.high, 0, 2 * k * p * sizeof(double))
    for t in range(k):
        rss = regress_column(system, p + t, whitener, p, coef.high + t * p, coef.low + t * p, work)
        out[0] = intercept_of(origins, coef, t)
        sigma = sqrt(rss / df) if df > 0 else NAN
        for j in range(p):
            out[1 + j] = coef.high[t * p + j]
        for j in range(p + 1):
            out[1 + p + j] = sigma * unit_errors[j]
        out[2 * p + 2], out[2 * p + 3] = rss, pair(system, p + t, p).high
        out += 2 * p + 4
