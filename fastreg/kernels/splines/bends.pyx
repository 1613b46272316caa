"""Takes an additive model's sums to a basis in which each term's penalty is a ridge."""

import numpy as np

from libc.math cimport INFINITY, fabs, log, sqrt

from fastreg.kernels.blas cimport gemm
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lapack cimport cholesky, invert_triangle

# What rounding may have taken from a sum of squares, as a share of it.
cdef double JITTER = 2e-13
ADDED_SHARE = JITTER
# A direction is seen by the data if they hold this share of data and typical roughness together.
cdef double FAINTEST_SEEN = 1e-9
# The penalties range from interpolating every direction that is seen to leaving a straight line.
cdef double ROUGHEST = 1e-6, SMOOTHEST = 1e8


def centre_sums(const double[:, ::1] with_bands, const double[:, ::1] with_table,
                const double[:] totals):
    """B'B, and B' times the table's columns, about their means.

    `with_bands` is read on and below its diagonal. `totals` are the table's, the constant first.
    """
    cdef Py_ssize_t n = with_bands.shape[0], width = totals.shape[0], i, j
    if with_table.shape[0] != n or with_table.shape[1] != width:
        raise ValueError("the sums do not match each other")
    arrays = np.empty((n, n)), np.empty((n, width - 1))
    cdef double[:, ::1] gram = arrays[0], crossed = arrays[1]
    cdef double mean
    with nogil:
        for i in range(n):
            mean = with_table[i, 0] / totals[0]
            for j in range(i + 1):
                gram[i, j] = gram[j, i] = with_bands[i, j] - mean * with_table[j, 0]
            for j in range(1, width):
                crossed[i, j - 1] = with_table[i, j] - mean * totals[j]
    return arrays


def diagonalise(double[:, ::1] gram, const double[:] typical, Py_ssize_t start,
                const double[:, ::1] roughness_root, svd):
    """T for the inner functions of the term at `start`, and the bounds of its rho.

    `T' gram T` is diagonal, and `roughness_root @ T` orthogonal. `typical` holds the squares before
    anything was projected out; their rounding is added to the diagonal of `gram`.
    """
    cdef Py_ssize_t n = roughness_root.shape[0], ld = gram.shape[0], i, j
    if roughness_root.shape[1] != n + 2 or not 0 <= start <= ld - n - 2 or typical.shape[0] != ld:
        raise ValueError("the roughness does not match the term")
    work = np.empty((4, n, n))
    cdef double[:, :, ::1] matrices = work
    cdef double* roughness = &matrices[0, 0, 0]
    cdef double* whitener = &matrices[1, 0, 0]
    cdef double* product = &matrices[2, 0, 0]
    cdef double* own = &gram[start + 1, start + 1]
    cdef const double* root = &roughness_root[0, 1]
    with nogil:
        gemm(b"N", b"T", n, n, n, 1, root, n + 2, root, n + 2, 0, roughness, n)
    ratios = []
    for i in range(n):
        own[i * (ld + 1)] += JITTER * typical[start + 1 + i]
        if typical[start + 1 + i] > 0:
            ratios.append(typical[start + 1 + i] / roughness[i * (n + 1)])
    cdef double balance = sorted(ratios)[len(ratios) // 2] if ratios else 1, nudge = JITTER

    # Matrices are column-major from here on.
    with nogil:
        while True:
            for j in range(n):
                for i in range(n):
                    whitener[j * n + i] = (i <= j) * (
                        own[j * ld + i] + balance * roughness[j * n + i])
                whitener[j * (n + 1)] += nudge * fabs(whitener[j * (n + 1)])
            nudge *= 100
            if not cholesky(b"U", n, whitener, n) or nudge == INFINITY:
                break
        invert_triangle(b"U", n, whitener, n)
        gemm(b"T", b"N", n, n, n, sqrt(balance), root, n + 2, whitener, n, 0, product, n)
    _, singular, right = svd(work[2].T)
    cdef const double[::1] values = singular
    cdef const double[:, ::1] vectors = np.ascontiguousarray(right)
    cdef double* turn = &matrices[3, 0, 0]
    cdef double share, scale, least = INFINITY, most = 0
    with nogil:
        gemm(b"N", b"N", n, n, n, 1, whitener, n, &vectors[0, 0], n, 0, turn, n)
        gemm(b"N", b"N", n, n, n, 1, own, ld, turn, n, 0, product, n)
        for j in range(n):
            share = simd.dot(turn + j * n, product + j * n, n)
            scale = sqrt(balance) / max(values[j], 1e-15)
            if share > FAINTEST_SEEN:
                least, most = min(least, share * scale * scale), max(most, share * scale * scale)
            for i in range(n):
                turn[j * n + i] *= scale
    if not most:
        return work[3].T, log(SMOOTHEST * balance), log(SMOOTHEST * balance)
    return (work[3].T, log(max(ROUGHEST * least, FAINTEST_SEEN * balance / 10)),
            log(SMOOTHEST * most))


def whole_smooth(const double[:, :] bends, const double[:] totals, double weight,
                 const double[::1] knots, double mean, double rest, const double[:] slopes):
    """A term's bends less their mean, plus its line `slopes * (x - mean - rest)`, by function."""
    cdef Py_ssize_t n = knots.shape[0], width = slopes.shape[0], i, r
    if not n == bends.shape[0] == totals.shape[0] or bends.shape[1] != width:
        raise ValueError("the bends do not match the knots")
    out = np.empty((n, width))
    cdef double[:, ::1] whole = out
    cdef double[::1] means = np.zeros(width)
    cdef double line
    for i in range(n):
        for r in range(width):
            means[r] += totals[i] / weight * bends[i, r]
    for i in range(n):
        # The natural splines add up to x if their coefficients are Greville's abscissae.
        line = (knots[max(i - 1, 0)] - mean) + (knots[i] - mean) + (knots[min(i + 1, n - 1)] - mean)
        for r in range(width):
            whole[i, r] = bends[i, r] - means[r] + (line / 3 - rest) * slopes[r]
    return out
