"""Scores coefficients on the sums of held-out rows."""

import numpy as np

from libc.math cimport NAN
from libc.string cimport memset

from fastreg.kernels.dispatch cimport FR_ROW_STEP, simd
from fastreg.kernels.double_double cimport dd, dd_add, dd_exact_sum, dd_multiply, dd_of
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed

# A quadratic form this far below its terms has lost five digits in double precision.
cdef double LARGEST_CANCELLATION = 1e5
cdef enum:
    MODELS = 48
    BAND = 8


def mean_residual_squares(const double[:, :, ::1] sums, const double[::1] shift,
                          const double[:, :, ::1] coefs, const double[:, ::1] origins,
                          const double[:, ::1] intercepts):
    """The weighted mean of `(y - intercepts - X @ coefs)²`, with X and y measured from `origins`.

    `coefs` is (m, k, p), the result and `intercepts` are (m, k), and `origins` holds the high and
    low parts of one value for each feature and target. None stands for zeros.
    """
    cdef Py_ssize_t lead = sums.shape[2] - 1, p = lead - 1, k = sums.shape[1] - lead, m, t, j
    cdef bint has_origins = origins is not None, has_intercepts = intercepts is not None
    if (coefs.shape[1] != k or coefs.shape[2] != p or (has_origins and origins.shape[1] != p + k)
            or (has_intercepts and (intercepts.shape[0] != coefs.shape[0]
                                    or intercepts.shape[1] != k))):
        raise ValueError("the coefficients do not match the sums")
    out = np.empty((coefs.shape[0], k))
    cdef double[:, ::1] squares = out
    cdef dd* offsets = <dd*>zeroed(p + k, sizeof(dd))
    cdef double* memory = <double*>zeroed((lead + BAND + 2) * MODELS + 3 * lead + 8, sizeof(double))
    cdef double* totals = aligned(memory)
    cdef double* sizes = totals + MODELS
    cdef double* factors = sizes + (1 + BAND) * MODELS  # a row for each leading column
    cdef double* own = factors + lead * MODELS
    cdef double[MODELS] lows
    cdef double weight = sums[0, 0, 0] or NAN
    cdef Py_ssize_t task, first, count
    cdef dd constant
    with nogil:
        for j in range(p + k):
            offsets[j] = dd_of(shift[1 + j], 0)
            if has_origins:
                offsets[j] = dd_add(dd_exact_sum(shift[1 + j], -origins[0, j]),
                                    dd_of(-origins[1, j], 0))
        for task in range((coefs.shape[0] + MODELS - 1) // MODELS * k):
            first, t = task // k * MODELS, task % k
            count = min(MODELS, coefs.shape[0] - first)
            for m in range(count):
                constant = offsets[p + t]
                if has_intercepts:
                    constant = dd_add(constant, dd_of(-intercepts[first + m, t], 0))
                factors[m], lows[m] = constant.high, constant.low
                for j in range(p):
                    factors[(1 + j) * MODELS + m] = -coefs[first + m, t, j]
            for j in range(p):
                simd.axpy_extended(count, offsets[j].high, offsets[j].low,
                                   factors + (1 + j) * MODELS, NULL, factors, lows)
            for m in range(count):
                factors[m] += lows[m]
            plain_forms(sums, lead + t, factors, count, totals)
            for m in range(count):
                if totals[m] * LARGEST_CANCELLATION < sizes[m]:
                    for j in range(lead):
                        own[j] = factors[j * MODELS + m]
                    totals[m] = extended_form(sums, lead + t, own, own + lead)
                squares[first + m, t] = (0 if totals[m] < 0 else totals[m]) / weight
    release(offsets)
    release(memory)
    return out


cdef void plain_forms(const double[:, :, ::1] sums, Py_ssize_t target, const double* factors,
                      Py_ssize_t count, double* totals) noexcept nogil:
    """`extended_form` of many models at once, in double precision.

    After `totals` come the sizes of their terms, and then room for a band of products.
    """
    cdef Py_ssize_t lead = sums.shape[2] - 1, n_padded = padded(count, FR_ROW_STEP)
    cdef Py_ssize_t band, first, height, i, j, m
    cdef double* sizes = totals + MODELS
    cdef double* products = sizes + MODELS
    cdef const double* own
    cdef double square = sums[0, target, lead]
    cdef bint is_used
    cdef double[MODELS] within
    simd.combine(factors, MODELS, n_padded, lead, &sums[0, target, 0], 0, 1, products, MODELS)
    for m in range(count):
        totals[m], sizes[m] = square + 2 * products[m], square
    for band in range((lead + BAND - 1) // BAND):
        first, is_used = band * BAND, False
        height = min(BAND, lead - first)
        for j in range(first, first + height):
            for m in range(0 if is_used else count):
                is_used |= factors[j * MODELS + m] != 0
        if not is_used:
            continue
        simd.combine(factors, MODELS, n_padded, first, &sums[0, first, 0], lead + 1, height,
                     products, MODELS)
        for i in range(height):
            j, own = first + i, factors + (first + i) * MODELS
            square = sums[0, j, j]
            simd.combine(own - i * MODELS, MODELS, n_padded, i, &sums[0, j, first], 0, 1, within,
                         MODELS)
            for m in range(count):
                sizes[m] += own[m] * square * own[m]
                totals[m] += own[m] * (2 * (products[i * MODELS + m] + within[m]) + square * own[m])


cdef double extended_form(const double[:, :, ::1] sums, Py_ssize_t target, const double* factors,
                          double* high) noexcept nogil:
    """The square of the target plus `factors` times the leading columns, in double-double."""
    cdef Py_ssize_t lead = sums.shape[2] - 1, j
    cdef double* low = high + lead
    cdef dd factor, total = dd_of(sums[0, target, lead], sums[1, target, lead])
    memset(high, 0, 2 * lead * sizeof(double))
    simd.axpy_extended(lead, 2, 0, &sums[0, target, 0], &sums[1, target, 0], high, low)
    for j in range(lead - 1, -1, -1):
        if factors[j] != 0:
            factor = dd_of(factors[j], 0)
            simd.axpy_extended(j, 2 * factors[j], 0, &sums[0, j, 0], &sums[1, j, 0], high, low)
            total = dd_add(total, dd_multiply(factor, dd_add(
                dd_of(high[j], low[j]), dd_multiply(factor, dd_of(sums[0, j, j], sums[1, j, j])))))
    return total.high
