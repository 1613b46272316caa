"""Loops over the rows of a local fit. Rows are sorted, and `place` gives each one's point."""

import numpy as np

from libc.math cimport INFINITY, NAN, fabs, floor
from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport FR_ROW_STEP
from fastreg.kernels.local.local_window cimport COORDINATES, MASSES, TARGETS, WEIGHTS, Estimate

# The fourth power of a scaled coordinate must not overflow.
cdef double FARTHEST = 1e30
WIDEST = FARTHEST
# Above this, dividing by one less the leverage magnifies rounding.
cdef double LARGEST_LEVERAGE = 0.999
cdef double REJECTED_AT = 6  # median absolute residuals
cdef object empty = np.empty


def extremes(const double[:, :] values):
    """The (least, greatest) of each column, or NaN if it has one."""
    cdef double low, high, value
    cdef bint has_nan
    cdef Py_ssize_t i, j
    found = []
    for j in range(values.shape[1]):
        low, high, has_nan = INFINITY, -INFINITY, False
        for i in range(values.shape[0]):
            value = values[i, j]
            low, high, has_nan = min(value, low), max(value, high), has_nan | (value != value)
        if has_nan:
            low = high = NAN
        found.append((low, high))
    return found


cdef inline double scaled(double value, double origin, double unit) noexcept nogil:
    return min(max((value - origin) / unit, -FARTHEST), FARTHEST)


def scale_rows(const double[:, :] x, const double[:] origin, const double[::1] units):
    out = empty((x.shape[0], x.shape[1]))
    cdef double[:, ::1] cells = out
    cdef Py_ssize_t i, j
    if not x.shape[1] == origin.shape[0] == units.shape[0]:
        raise ValueError("the columns do not match their units")
    with nogil:
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                cells[i, j] = scaled(x[i, j], origin[j], units[j])
    return out


def tabulate(const double[:, :] x, const double[::1] masses, const double[::1] units):
    """Merge equal rows into points.

    Returns their table without weights and targets; `place`; the row that is their origin; the
    total mass before each point, then of all; and the mass that counts as one row.
    """
    cdef Py_ssize_t n_rows = x.shape[0], p = x.shape[1], n = 1, middle = 0, i, j
    if not 0 < n_rows == masses.shape[0] or units.shape[0] != p:
        raise ValueError("the masses or units do not match the rows")
    place_array = empty(n_rows, np.int64)
    cdef int64_t[::1] place = place_array
    cdef bint differs, are_whole = True
    cdef double lightest = INFINITY
    with nogil:
        place[0] = 0
        for i in range(1, n_rows):
            differs = False
            for j in range(p):
                differs |= x[i, j] != x[i - 1, j]
            place[i] = place[i - 1] + differs
        n = place[n_rows - 1] + 1
        # A median, since subtracting it is exact for far-off data and outliers do not move it.
        middle = n // 2
        while place[middle] < n // 2:
            middle += 1
    arrays = np.zeros((COORDINATES + p, n + FR_ROW_STEP)), empty(n + 1)
    cdef double[:, ::1] table = arrays[0]
    cdef double[::1] cumulative = arrays[1]
    cdef double total = 0
    with nogil:
        cumulative[0] = 0
        for i in range(n_rows):
            for j in range(p):
                table[COORDINATES + j, place[i]] = scaled(x[i, j], x[middle, j], units[j])
            table[MASSES, place[i]] += masses[i]
            total += masses[i]
            cumulative[place[i] + 1] = total
            if masses[i] != 1:
                are_whole &= masses[i] == floor(masses[i])
            lightest = min(masses[i], lightest)
    return arrays[0], place_array, middle, arrays[1], 1.0 if are_whole else lightest


def set_weights(double[:, ::1] table, const int64_t[::1] place, const double[::1] y,
                const double[::1] weights, double level):
    """Give each point its rows' total weight, and their mean target less `level`."""
    cdef Py_ssize_t n_rows = place.shape[0], i = 0, point
    cdef double weight, total
    if not n_rows == y.shape[0] == weights.shape[0] or place[n_rows - 1] >= table.shape[1]:
        raise ValueError("the rows do not match the table")
    with nogil:
        while i < n_rows:
            point, weight, total = place[i], 0, 0
            while i < n_rows and place[i] == point:
                weight += weights[i]
                total += weights[i] * (y[i] - level)
                i += 1
            table[WEIGHTS, point] = weight
            table[TARGETS, point] = total / weight if weight > 0 else 0


def residual_sizes(const double[:, ::1] found, const int64_t[::1] place, const double[::1] y,
                   const double[::1] masses, double level):
    """Each row's distance from the estimate at its point, and their mean.

    Also the greatest distance of y from `level`, and whether the masses are all equal.
    """
    cdef Py_ssize_t n = y.shape[0], i
    if not n == place.shape[0] == masses.shape[0] or place[n - 1] >= found.shape[0]:
        raise ValueError("the rows do not match the estimates")
    out = empty(n)
    cdef double[::1] sizes = out
    cdef double total = 0, mass = 0, spread = 0
    cdef bint is_even = True
    with nogil:
        for i in range(n):
            sizes[i] = fabs(y[i] - (<const Estimate*>&found[place[i], 0]).value)
            total += masses[i] * sizes[i]
            mass += masses[i]
            spread = max(fabs(y[i] - level), spread)
            is_even &= masses[i] == masses[0]
    return out, total / mass, spread, is_even


def taper(double[::1] sizes, const double[:] y, double scale, double spread):
    """Replace each size by `1 - (size / limit)²`, or by zero past the limit that `scale` sets."""
    cdef double limit, share
    cdef Py_ssize_t i
    with nogil:
        for i in range(min(sizes.shape[0], y.shape[0])):
            # A smaller scale could be the row's own rounding.
            limit = REJECTED_AT * max(scale, min(1e-12 * spread, 1e-9 * fabs(y[i])), 1e-300)
            share = min(sizes[i], limit) / limit
            sizes[i] = 1 - share * share


def held_out_errors(const double[:, ::1] found, const int64_t[::1] slots, const double[::1] y,
                    const double[::1] left_out, const unsigned char[::1] is_whole,
                    double[::1] errors):
    """Set each row's error if so much weight were left out of the fit at its slot of `found`.

    Returns the rows that leave with their whole point, and for which that is too inexact.
    """
    cdef const Estimate* estimate
    cdef double leverage
    cdef Py_ssize_t i
    alone = []
    for i in range(slots.shape[0]):
        estimate = <const Estimate*>&found[slots[i], 0]
        leverage = estimate.leverage * left_out[i]
        errors[i] = (y[i] - estimate.value) / max(1 - leverage, 1e-12)
        if leverage > LARGEST_LEVERAGE and is_whole[i]:
            alone.append(i)
    return alone


def capped_mean_square(const double[::1] errors, const double[::1] weights, double cap):
    cdef double total = 0, weight = 0
    cdef Py_ssize_t i
    for i in range(errors.shape[0]):
        total += weights[i] * min(fabs(errors[i]), cap) ** 2
        weight += weights[i]
    return total / weight
