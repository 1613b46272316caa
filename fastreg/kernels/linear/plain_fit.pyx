"""The usual steps from sums to a fit of full rank, without the Python between them."""

import numpy as np

from libc.math cimport NAN, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastreg.kernels.cholesky cimport (
    Triangle, factor_in_order, fill_whitener, loops, regress_column, triangle_at, triangle_room,
)
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport Pairs, pair, pairs_at, pairs_of
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.sums cimport (
    check_features, fill_equations, intercept_of, is_in_range, penalise,
)

cdef object empty = np.empty, zeros = np.zeros

cdef enum:
    MOST_EXCHANGES = 30


cdef struct Fit:
    Pairs system, coef
    Triangle triangle
    const double* noise
    double* whitener
    double* work  # 3 p values, which begin with the gradient of the last solution


def fit_plainly(const double[:, :, ::1] products, const double[::1] shift, bint centre,
                const int64_t[::1] features, double alpha, double df, double largest_inflation,
                bint positive=False):
    """Ridge or least squares; None unless the sums are in range and well conditioned.

    Returns three arrays. The first has a row for each target: the intercept and p coefficients,
    their 1 + p classical standard errors on `df` degrees of freedom, the residual sum of squares
    and the total. The second holds the origins, norms and noise of `sums.normal_equations`. The
    third is the whitener, or None if a coefficient is held at zero to keep it `positive`.
    """
    cdef Pairs sums = pairs_of(products)
    cdef Py_ssize_t p = check_features(products, shift, features), j
    cdef Py_ssize_t k = sums.n_rows - sums.n_columns + 1, size = p + k
    for j in range(sums.n_rows):
        if not (p and is_in_range(sums, j, False)):
            return None
    values_array, vectors_array = empty((k, 2 * p + 4)), empty((4, size))
    whitener_array = zeros((p, p))
    cdef double* values = values_of(values_array)
    cdef double* vectors = values_of(vectors_array)
    cdef const int64_t* chosen = NULL if features is None else &features[0]
    cdef Fit fit
    fit.whitener, fit.noise = values_of(whitener_array), vectors + 3 * size
    cdef double* memory = <double*>zeroed(size * (2 * p + 7) + 3 * p + 1 + triangle_room(p),
                                          sizeof(double))
    fit.system, fit.work = pairs_at(memory, size, p + 1), memory + 2 * size * (p + 1)
    fit.coef = pairs_at(fit.work + 5 * size, 1, p)
    cdef double* unit_errors = fit.coef.low + p
    fit.triangle = triangle_at(unit_errors + p + 1, p)
    cdef bint sound = True, is_held = False
    with nogil:
        fill_equations(sums, &shift[0], centre, chosen, fit.system, vectors, fit.work)
        for j in range(p):
            penalise(fit.system, j, alpha)
            sound &= toggle(fit, j)
        for j in range(p, size):
            sound &= vectors[2 * size + j] > fit.noise[j]
        sound = sound and factor_in_order(fit.system, fit.triangle, 1) and (
            fill_whitener(fit.triangle, p, fit.whitener) <= largest_inflation)
        if sound:
            loops.combine_rows(vectors, fit.whitener, p, p, fit.work)
            unit_errors[0] = sqrt(1 / sums.high[0] + square(fit.work, p)) if centre else NAN
            for j in range(p):
                unit_errors[1 + j] = sqrt(square(fit.whitener + j * (p + 1), p - j))
        for j in range(k if sound else 0):
            values[2 * p + 2] = solve_positive(fit, j) if positive else solve(fit, j)
            sound &= values[2 * p + 2] >= 0
            is_held |= has_held(fit)
            describe(fit, j, vectors, unit_errors, df, values)
            values += 2 * p + 4
    release(memory)
    if not sound:
        return None
    values_array.setflags(False)
    return values_array, vectors_array, None if is_held else whitener_array


cdef inline double square(const double* values, Py_ssize_t n) noexcept nogil:
    return simd.dot(values, values, n)


cdef bint toggle(Fit fit, Py_ssize_t j) noexcept nogil:
    """Free a feature that is held at zero, or hold a free one. False if it is only noise."""
    cdef double norm = sqrt(pair(fit.system, j, j).high)
    fit.triangle.scales[j] = 0 if fit.triangle.scales[j] else 1 / norm
    return norm > fit.noise[j]


cdef bint has_held(Fit fit) noexcept nogil:
    for j in range(fit.triangle.size):
        if not fit.triangle.scales[j]:
            return True
    return False


cdef double solve(Fit fit, Py_ssize_t target) noexcept nogil:
    cdef Py_ssize_t p = fit.triangle.size
    memset(fit.coef.high, 0, 2 * p * sizeof(double))
    return regress_column(fit.system, p + target, fit.whitener, p, fit.coef.high, fit.coef.low,
                          fit.work)


cdef double solve_positive(Fit fit, Py_ssize_t target) noexcept nogil:
    """Block principal pivoting (Júdice and Pires, 1994); NaN if that does not settle soon."""
    cdef Py_ssize_t p = fit.triangle.size, j, _
    cdef double rss
    cdef bint settled
    for _ in range(MOST_EXCHANGES):
        rss, settled = solve(fit, target), True
        for j in range(p):
            if fit.coef.high[j] < 0 if fit.triangle.scales[j] else fit.work[j] > 0:
                toggle(fit, j)
                settled = False
        if settled:
            return rss
        if not factor_in_order(fit.system, fit.triangle, 1):
            break
        fill_whitener(fit.triangle, p, fit.whitener)
    return NAN


cdef void describe(Fit fit, Py_ssize_t target, double* origins, const double* unit_errors,
                   double df, double* out) noexcept nogil:
    """Fill a target's row, which already holds its residual sum."""
    cdef Py_ssize_t p = fit.triangle.size, j
    cdef double sigma = sqrt(out[2 * p + 2] / df) if df > 0 else NAN
    out[0] = intercept_of(pairs_at(origins, 1, fit.system.n_rows), target, fit.coef, 0)
    for j in range(p):
        out[1 + j] = fit.coef.high[j]
    for j in range(p + 1):
        out[1 + p + j] = sigma * unit_errors[j]
    out[2 * p + 3] = pair(fit.system, p + target, p).high
