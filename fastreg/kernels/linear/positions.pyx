"""Maps from the columns of X to an orthonormal basis of them, and of variances back."""

import numpy as np

from libc.math cimport NAN, fabs, sqrt

from fastreg.kernels.fresh cimport values_of

cdef object empty = np.empty, zeros = np.zeros


def orthonormal_basis(const double[:, ::1] whitener, const double[:, :] origins, double weight,
                      bint has_intercept):
    """The matrix that makes `[1, X]` orthonormal, given one that does so for X about `origins`."""
    cdef Py_ssize_t p = whitener.shape[0], size = has_intercept + whitener.shape[1], i, j
    if not origins.shape[0] or origins.shape[1] < p:
        raise ValueError("the arrays do not match")
    array = zeros((1 + p, size))
    cdef double* out = values_of(array)
    for j in range(p):
        for i in range(has_intercept, size):
            out[(1 + j) * size + i] = whitener[j, i - has_intercept]
        for i in range(1, size * has_intercept):
            out[i] -= origins[0, j] * whitener[j, i - 1]
    if has_intercept:
        out[0] = 1 / sqrt(weight)
    return array


def lay_out(const double[:, :] whitener, const double[:, :] origins, double weight,
            bint has_intercept, const double[:, :] coefs, const double[:, :] null,
            const double[::1] unshifted):
    """A shift, and rows over `[1, coefficients, targets] - shift` for positions and more values.

    Those are the residuals; or, if `null` is given, the fitted means and then the aliases, and the
    targets have no columns. `unshifted` is 1 for a coefficient whose column no pass shifts.
    """
    cdef Py_ssize_t p = whitener.shape[0], k = coefs.shape[0], i, j
    cdef Py_ssize_t size = has_intercept + whitener.shape[1]
    cdef bint predicts = null is not None
    if (coefs.shape[1] != p or origins.shape[0] < 2 or origins.shape[1] != p + k
            or (predicts and null.shape[1] != p)
            or (unshifted is not None and unshifted.shape[0] != p)):
        raise ValueError("the arrays do not match")
    array = zeros((size + k + (null.shape[0] if predicts else 0), 1 + p + (0 if predicts else k)))
    cdef Py_ssize_t n_out = len(array), width = 1 + p + (0 if predicts else k)
    shift_array = zeros(width)
    cdef double* out = values_of(array)
    cdef double* shift = values_of(shift_array)
    cdef double moved
    for j in range(1, width):
        shift[j] = origins[0, j - 1]
    if has_intercept:
        out[0] = 1 / sqrt(weight)
    for j in range(p):
        for i in range(whitener.shape[1]):
            out[(has_intercept + i) * width + 1 + j] = whitener[j, i]
        for i in range(k):
            out[(size + i) * width + 1 + j] = coefs[i, j] if predicts else -coefs[i, j]
        for i in range(size + k, n_out):
            out[i * width + 1 + j] = null[i - size - k, j]
    for i in range(n_out):
        for j in range(p):
            moved = origins[1, j] + (origins[0, j] * unshifted[j] if unshifted is not None else 0)
            out[i * width] -= out[i * width + 1 + j] * moved
    for i in range(k):
        if predicts:
            out[(size + i) * width] += origins[0, p + i]
        else:
            out[(size + i) * width] -= origins[1, p + i]
            out[(size + i) * width + 1 + p + i] = 1
    return shift_array, array


def robust_errors(const double[:, :] loadings, const double[:, :, :] meat,
                  const double[:, :, :] products, const double[:] squares, double df):
    """For each target, the roots of `loadings @ meat @ loadings.T`, given the first two's products.

    NaN where the variance is only rounding: in the meat, or in residuals of these sums of squares.
    """
    cdef Py_ssize_t k = meat.shape[0], m = loadings.shape[0], size = loadings.shape[1], t, j, i
    if not (k == products.shape[0] == squares.shape[0] and m == products.shape[1]
            and size == meat.shape[1] == meat.shape[2] == products.shape[2]):
        raise ValueError("the arrays do not match")
    array = empty((k, m))
    cdef double* out = values_of(array)
    cdef double variance, rounding, usual
    for t in range(k):
        usual = 1e-20 * squares[t] / df if df > 0 else NAN
        for j in range(m):
            variance = rounding = 0
            for i in range(size):
                variance += products[t, j, i] * loadings[j, i]
                rounding += loadings[j, i] ** 2 * (1e-14 * meat[t, i, i] + usual)
            out[t * m + j] = sqrt(fabs(variance)) if fabs(variance) >= rounding else NAN
    return array
