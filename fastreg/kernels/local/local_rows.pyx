"""Loops over the rows of a local fit."""

import numpy as np

from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int64_t

from fastreg.kernels.local.local_points cimport PointTable, split_at
from fastreg.kernels.local.local_window cimport Estimate
from fastreg.kernels.scratch cimport release, zeroed

cdef double LARGEST = 1e140
LARGEST_VALUE = LARGEST
# Above this, dividing by one less the leverage magnifies rounding.
cdef double LARGEST_LEVERAGE = 0.999
cdef double REJECTED_AT = 6  # median absolute residuals
cdef object empty = np.empty


def ranges(const double[:, :] values not None):
    """Of each column; or None if a value is not below `LARGEST` in size."""
    cdef double low, high, value
    cdef bint are_moderate = True
    cdef Py_ssize_t i, j
    found = []
    for j in range(values.shape[1]):
        low, high = INFINITY, -INFINITY
        for i in range(values.shape[0]):
            value = values[i, j]
            low, high = min(value, low), max(value, high)
            are_moderate &= fabs(value) < LARGEST
        found.append(high - low)
    return found if are_moderate else None


def are_equal(const double[:, :] first not None, const double[:, :] second not None):
    """Unlike NumPy's test, it stops at the first difference."""
    cdef Py_ssize_t i, j
    if first.shape[0] != second.shape[0] or first.shape[1] != second.shape[1]:
        return False
    for j in range(first.shape[1]):
        for i in range(first.shape[0]):
            if first[i, j] != second[i, j]:
                return False
    return True


def units_of(const double[:, :] x not None, list spreads, const double[::1] weights):
    """Standard deviations, and infinity for a constant column, which then adds no distance."""
    cdef Py_ssize_t n = x.shape[0], p = x.shape[1], i, j
    cdef double spread, mean, square, total
    cdef bint is_weighted = weights is not None
    cdef int exponent
    units = empty(p)
    if p == 1:
        # Dividing by a power of two is exact, so ties in distance stay ties.
        frexp(spreads[0], &exponent)
        units[0] = ldexp(1, exponent)
        return units
    for j in range(p):
        spread, mean, square, total = spreads[j] or 1, 0, 0, 0
        for i in range(n):
            total += weights[i] if is_weighted else 1
            mean += (x[i, j] - x[0, j]) / spread * (weights[i] if is_weighted else 1)
        mean /= total
        for i in range(n):
            square += ((x[i, j] - x[0, j]) / spread - mean) ** 2 * (
                weights[i] if is_weighted else 1)
        units[j] = sqrt(square / total) * spread or INFINITY
    return units


def residual_sizes(PointTable points not None, const double[:, ::1] found not None):
    """Each row's distance from the estimate at its point, and their mean.

    Also their median, or None if the rows' masses differ.
    """
    cdef Py_ssize_t n = points.n_rows, half = n // 2, i
    if found.shape[0] != points.n:
        raise ValueError("the points do not match the estimates")
    cdef double[::1] sizes = empty(n)
    cdef double* parted = <double*>zeroed(n, sizeof(double))
    cdef double total = 0, lower = 0, median = 0
    with nogil:
        for i in range(n):
            sizes[i] = parted[i] = fabs(
                points.targets[i] - (<const Estimate*>&found[points.places[i], 0]).value)
            total += points.masses_by_row[i] * sizes[i]
        if points.is_even:
            split_at(parted, NULL, n, half)
            for i in range(half):
                lower = max(parted[i], lower)
            median = parted[half] if n % 2 else (lower + parted[half]) / 2
    release(parted)
    return sizes.base, total / points.mass_before[points.n], median if points.is_even else None


def taper(PointTable points not None, double[::1] sizes not None, double scale):
    """Replace each size by `1 - (size / limit)²`, or by zero past the limit that `scale` sets."""
    cdef const double* y = points.targets
    cdef double limit, share, spread = 0
    cdef Py_ssize_t n = min(sizes.shape[0], points.n_rows), i
    with nogil:
        for i in range(n):
            spread = max(fabs(y[i] - points.level), spread)
        for i in range(n):
            # A smaller scale could be the row's own rounding.
            limit = REJECTED_AT * max(scale, min(1e-12 * spread, 1e-9 * fabs(y[i])), 1e-300)
            share = min(sizes[i], limit) / limit
            sizes[i] = 1 - share * share


cdef class HeldOut:
    """Rows that each leave so much weight out of the fit at their slot, or their whole point."""

    cdef const int64_t[::1] slots
    cdef const double[::1] y, weights, left_out
    cdef const unsigned char[::1] is_whole
    cdef int64_t[::1] alone
    cdef double cap

    def __init__(self, slots, y, weights, left_out, is_whole, cap):
        self.slots, self.y, self.weights, self.left_out = slots, y, weights, left_out
        self.is_whole, self.cap, self.alone = is_whole, cap, empty(len(slots), np.int64)

    def squares(self, const double[:, ::1] found not None):
        """The weighted sum of the capped squared errors; and the rows that it omits, or None.

        Those leave with their whole point, and their leverage is too near one.
        """
        cdef const Estimate* estimate
        cdef double leverage, error, total = 0
        cdef Py_ssize_t i, count = 0
        with nogil:
            for i in range(self.slots.shape[0]):
                estimate = <const Estimate*>&found[self.slots[i], 0]
                leverage = estimate.leverage * self.left_out[i]
                if leverage > LARGEST_LEVERAGE and self.is_whole[i]:
                    self.alone[count] = i
                    count += 1
                else:
                    error = fabs(self.y[i] - estimate.value) / max(1 - leverage, 1e-12)
                    total += self.weights[i] * min(error, self.cap) ** 2
        return total, self.alone.base[:count] if count else None

    def refitted(self, const int64_t[::1] rows not None, const double[:, ::1] found not None):
        """The same sum over these rows, from fits that left them out."""
        cdef double total = 0
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            total += self.weights[rows[i]] * min(fabs(self.y[rows[i]] - found[i, 0]), self.cap) ** 2
        return total
