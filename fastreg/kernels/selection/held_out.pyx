"""Scores coefficients on the sums of held-out rows."""

import numpy as np

from libc.math cimport NAN, fabs, sqrt
from libc.string cimport memset

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport dd, dd_add, dd_exact_sum, dd_multiply, dd_of
from fastreg.kernels.scratch cimport release, zeroed

# A quadratic form this far below its terms has lost five digits in double precision.
cdef double LARGEST_CANCELLATION = 1e5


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
    cdef double* factors = <double*>zeroed(4 * lead, sizeof(double))
    cdef double* norms = factors + lead
    cdef dd constant
    cdef double total, size, weight = sums[0, 0, 0] or NAN
    with nogil:
        for j in range(p + k):
            offsets[j] = dd_of(shift[1 + j], 0)
            if has_origins:
                offsets[j] = dd_add(dd_exact_sum(shift[1 + j], -origins[0, j]),
                                    dd_of(-origins[1, j], 0))
        for j in range(lead):
            norms[j] = sqrt(fabs(sums[0, j, j]))
        for m in range(coefs.shape[0]):
            for t in range(k):
                constant = offsets[p + t]
                if has_intercepts:
                    constant = dd_add(constant, dd_of(-intercepts[m, t], 0))
                for j in range(p):
                    factors[1 + j] = -coefs[m, t, j]
                    if factors[1 + j] != 0:
                        constant = dd_add(constant,
                                          dd_multiply(dd_of(factors[1 + j], 0), offsets[j]))
                factors[0] = constant.high
                size = total = sums[0, lead + t, lead]
                total += 2 * simd.dot(factors, &sums[0, lead + t, 0], lead)
                for j in range(lead):
                    if factors[j] != 0:
                        size += (factors[j] * norms[j]) ** 2
                        total += factors[j] * (2 * simd.dot(factors, &sums[0, j, 0], j)
                                               + factors[j] * sums[0, j, j])
                if total * LARGEST_CANCELLATION < size:
                    total = extended_form(sums, lead + t, factors, norms + lead)
                squares[m, t] = (0 if total < 0 else total) / weight
    release(offsets)
    release(factors)
    return out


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
