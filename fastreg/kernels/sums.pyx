"""Double-double algebra on the `sums` that `accumulator` describes."""

import numpy as np

from libc.math cimport fabs, hypot, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport (
    Pairs, dd, dd_accumulate, dd_add, dd_divide, dd_exact_sum, dd_multiply, dd_negative, dd_of,
    pair, pairs_at, pairs_of, set_pair,
)
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.scratch cimport release, zeroed

cdef object empty = np.empty

# Below this, the low parts of a column's products underflow.
cdef double SMALLEST_SQUARE = 1e-280
cdef double LARGEST_SQUARE = 1e290
# Relative errors that a column may carry: of the values that were summed, from arithmetic or from
# printing to 15 digits; and of its magnitude, from being stored as a double.
cdef double spread_noise = 1e-13, magnitude_noise = 4.5e-16
SPREAD_NOISE, MAGNITUDE_NOISE = spread_noise, magnitude_noise


cdef inline dd entry(Pairs sums, Py_ssize_t j, Py_ssize_t i) noexcept nogil:
    """The product of columns j and i; they must not be two different targets."""
    return pair(sums, max(i, j), min(i, j, sums.n_columns - 1))


cdef bint is_in_range(Pairs sums, Py_ssize_t j, bint however_small) noexcept nogil:
    cdef double square = entry(sums, j, j).high
    if not square <= LARGEST_SQUARE:
        return False
    return however_small or square >= SMALLEST_SQUARE or square == 0 == entry(sums, j, 0).high


def first_out_of_range(const double[:, :, ::1] sums, residuals=None):
    """The first column whose square is not finite, or too large or small to work with; else -1.

    Columns listed in `residuals` may be as small as they like.
    """
    cdef Py_ssize_t j
    cdef Pairs pairs = pairs_of(sums)
    for j in range(sums.shape[1]):
        if not is_in_range(pairs, j, False):
            if not is_in_range(pairs, j, residuals is not None and j in residuals):
                return j
    return -1


cdef check_layout(const double[:, :, ::1] sums, const double[::1] shift):
    if sums.shape[0] != 2 or not 2 <= sums.shape[2] <= sums.shape[1] == shift.shape[0]:
        raise ValueError("the sums do not match their shift")


cdef Py_ssize_t check_features(const double[:, :, ::1] sums, const double[::1] shift,
                               const int64_t[::1] features) except -1:
    """Return the number of features chosen."""
    check_layout(sums, shift)
    if features is None:
        return sums.shape[2] - 2
    for j in range(features.shape[0]):
        if not 0 <= features[j] < sums.shape[2] - 2:
            raise ValueError("the sums do not match their columns")
    return features.shape[0]


def add_shifted(double[:, :, ::1] total, const double[::1] total_shift,
                const double[:, :, ::1] sums, const double[::1] shift):
    """Add `sums`, taken about `shift`, to `total`, taken about `total_shift`."""
    cdef Py_ssize_t width = sums.shape[1], lead = sums.shape[2] - 1, j, count
    check_layout(total, total_shift)
    check_layout(sums, shift)
    if total.shape[1] != width or total.shape[2] != lead + 1:
        raise ValueError("the sums differ in shape")
    cdef Pairs pairs = pairs_of(sums)
    cdef double* move = <double*>zeroed(4 * width, sizeof(double))
    cdef double* first = move + 2 * width
    cdef dd step, moved, weight = entry(pairs, 0, 0)
    cdef bint moving = False
    with nogil:
        for j in range(1, width):
            step = dd_exact_sum(shift[j], -total_shift[j])
            moving |= step.high != 0
            move[j], move[width + j] = step.high, step.low
        for j in range(width):
            first[j], first[width + j] = sums[0, j, 0], sums[1, j, 0]
        for j in range(width):
            count = min(j, lead)
            simd.axpy_extended(count + 1, 1, 0, &sums[0, j, 0], &sums[1, j, 0],
                               &total[0, j, 0], &total[1, j, 0])
            if not moving:
                continue
            # sum (a + da)(b + db) = sum ab + da sum b + db sum (a + da)
            step = dd_of(move[j], move[width + j])
            moved = dd_add(entry(pairs, j, 0), dd_multiply(step, weight))
            simd.axpy_extended(count, step.high, step.low, first, first + width,
                               &total[0, j, 0], &total[1, j, 0])
            simd.axpy_extended(count, moved.high, moved.low, move, move + width,
                               &total[0, j, 0], &total[1, j, 0])
            dd_accumulate(&total[0, j, count], &total[1, j, count],
                          dd_multiply(step, dd_add(entry(pairs, j, 0), moved)))
    release(move)


def discount(const double[:, :, ::1] sums, double share):
    """`sums` times `share`, without the columns that this leaves too small to work with."""
    out = np.zeros_like(sums)
    cdef Pairs scaled = pairs_of(out)
    cdef Py_ssize_t j, lead = sums.shape[2] - 1
    simd.axpy_extended(sums.shape[1] * sums.shape[2], share, 0, &sums[0, 0, 0], &sums[1, 0, 0],
                       scaled.high, scaled.low)
    for j in range(sums.shape[1]):
        if not is_in_range(scaled, j, False):
            if j == 0:
                return np.zeros_like(sums)
            out[:, j] = 0
            if j < lead:
                out[:, :, j] = 0
    return out


def restore_columns(double[:, :, ::1] sums, const int64_t[::1] replaced,
                    const double[:, ::1] residuals):
    """Undo an accumulator's replacement of columns by residuals.

    Each residual must be its own column plus a combination of leading columns never replaced.
    """
    cdef Py_ssize_t width = sums.shape[1], lead = sums.shape[2] - 1, t, i, j, own, row, column
    cdef Pairs pairs = pairs_of(sums)
    cdef double* high = <double*>zeroed(2 * width, sizeof(double))
    cdef double* low = high + width
    cdef dd square, coef
    with nogil:
        for t in range(replaced.shape[0]):
            own = replaced[t]
            for j in range(width):
                high[j] = low[j] = 0
                if own < lead or j < lead or j == own:
                    dd_accumulate(high + j, low + j, entry(pairs, own, j))
            for i in range(lead):
                if i != own and residuals[t, i] != 0:
                    coef = dd_of(-residuals[t, i], 0)
                    for j in range(width):
                        dd_accumulate(high + j, low + j, dd_multiply(coef, entry(pairs, i, j)))
            square = dd_of(high[own], low[own])
            for i in range(lead):
                if i != own:
                    square = dd_add(
                        square, dd_multiply(dd_of(-residuals[t, i], 0), dd_of(high[i], low[i])))
            high[own], low[own] = square.high, square.low
            for j in range(width):
                if own < lead or j < lead or j == own:
                    row, column = max(own, j), min(own, j, lead)
                    sums[0, row, column], sums[1, row, column] = high[j], low[j]
    release(high)


def normal_equations(const double[:, :, ::1] sums, const double[::1] shift, bint centre,
                     const int64_t[::1] features=None):
    """Products of the chosen features and the targets, about their means or about zero.

    Returns `system`, of shape (2, p + k, p + 1), whose row j holds column j's products with all p
    features and then its own square; the origins, of shape (2, p + k); each column's norm about its
    origin; and the norm of a change in it that rounding could explain.
    """
    cdef Py_ssize_t p = check_features(sums, shift, features)
    cdef Py_ssize_t size = p + sums.shape[1] - sums.shape[2] + 1
    cdef const int64_t* chosen = NULL if features is None else &features[0]
    system_array, vectors_array = empty((2, size, p + 1)), empty((4, size))
    cdef Pairs system = pairs_at(values_of(system_array), size, p + 1)
    cdef double* vectors = values_of(vectors_array)
    cdef double* work = <double*>zeroed(5 * size, sizeof(double))
    with nogil:
        fill_equations(pairs_of(sums), &shift[0], centre, chosen, system, vectors, work)
    release(work)
    return system_array, vectors_array[:2], vectors_array[2], vectors_array[3]


cdef void fill_equations(Pairs sums, const double* shift, bint centre, const int64_t* features,
                         Pairs system, double* vectors, double* work) noexcept nogil:
    """`vectors` gets four values for each row of `system`, and `work` has room for five."""
    cdef Py_ssize_t size = system.n_rows, p = system.n_columns - 1, i, j, count, band, at
    cdef Pairs offsets = pairs_at(work, 1, size), means = pairs_at(work + 2 * size, 1, size)
    cdef int64_t* source = <int64_t*>(work + 4 * size)
    cdef dd value, factor, weight = entry(sums, 0, 0)
    for j in range(size):
        source[j] = sums.n_columns - 1 + j - p if j >= p else 1 + (features[j] if features else j)
        value = dd_divide(entry(sums, source[j], 0), weight)
        set_pair(offsets, 0, j, value)
        set_pair(means, 0, j, dd_add(value, dd_of(shift[source[j]], 0)))
    for j in range(size):
        count, at = min(j, p), j * (p + 1)
        if features:
            for i in range(count):
                set_pair(system, j, i, entry(sums, source[j], source[i]))
        else:
            i = source[j] * sums.n_columns + 1
            memcpy(system.high + at, sums.high + i, count * sizeof(double))
            memcpy(system.low + at, sums.low + i, count * sizeof(double))
        factor = dd_negative(entry(sums, source[j], 0))
        simd.axpy_extended(count, factor.high, factor.low, offsets.high, offsets.low,
                           system.high + at, system.low + at)
        value = dd_add(entry(sums, source[j], source[j]), dd_multiply(factor, pair(offsets, 0, j)))
        if value.high < 0:
            value = dd_of(0, 0)
        vectors[3 * size + j] = (
            spread_noise * sqrt(fabs(entry(sums, source[j], source[j]).high))
            + magnitude_noise * hypot(sqrt(value.high), sqrt(weight.high) * means.high[j]))
        vectors[j], vectors[size + j] = centre * means.high[j], centre * means.low[j]
        if not centre:
            factor = dd_multiply(weight, pair(means, 0, j))
            simd.axpy_extended(count, factor.high, factor.low, means.high, means.low,
                               system.high + at, system.low + at)
            value = dd_add(value, dd_multiply(factor, pair(means, 0, j)))
        vectors[2 * size + j] = sqrt(value.high)
        vectors[3 * size + j] = max(vectors[3 * size + j], spread_noise * sqrt(value.high))
        set_pair(system, j, count, value)
        set_pair(system, j, p, value)
    for band in range((p + 7) // 8):
        for i in range(min(8 * band + 8, p)):
            for j in range(max(8 * band, i + 1), min(8 * band + 8, p)):
                set_pair(system, i, j, pair(system, j, i))


cdef void penalise(Pairs system, Py_ssize_t j, double penalty) noexcept nogil:
    cdef dd value = dd_add(pair(system, j, j), dd_of(penalty, 0))
    set_pair(system, j, j, value)
    set_pair(system, j, system.n_columns - 1, value)


def add_to_diagonal(double[:, :, ::1] system, const double[::1] values):
    cdef Pairs pairs = pairs_of(system)
    for j in range(system.shape[2] - 1):
        penalise(pairs, j, values[j])


cdef double intercept_of(Pairs origins, Py_ssize_t target, Pairs coef,
                         Py_ssize_t row) noexcept nogil:
    cdef dd total = pair(origins, 0, coef.n_columns + target)
    for j in range(coef.n_columns):
        total = dd_add(total, dd_multiply(dd_negative(pair(origins, 0, j)), pair(coef, row, j)))
    return total.high


def intercepts(origins, const double[:, :, ::1] coef):
    """Each target's origin less the features' origins times `coef`, of shape (2, k, p)."""
    cdef const double[:, :, ::1] points = np.ascontiguousarray(origins)[:, None]
    out = np.empty(coef.shape[1])
    cdef double[::1] values = out
    for t in range(coef.shape[1]):
        values[t] = intercept_of(pairs_of(points), t, pairs_of(coef), t)
    return out


def intercepts_about(point, coef):
    """Of planes through `point`, which lists features, then targets; `coef` is (..., k, p)."""
    coef = np.array(coef, np.float64, copy=None, order="C", ndmin=2)
    shape = coef.shape
    cdef const double[::1] origins = np.ascontiguousarray(point)
    cdef Py_ssize_t k = shape[len(shape) - 2], p = shape[len(shape) - 1], at
    if origins.shape[0] != p + k:
        raise ValueError("the origins do not match the coefficients")
    out = empty(shape[:len(shape) - 1])
    cdef const double[:, ::1] rows = coef.reshape(out.size, p)
    cdef double* values = values_of(out)
    for at in range(rows.shape[0]):
        values[at] = origins[p + at % k] - (simd.dot(&rows[at, 0], &origins[0], p) if p else 0)
    return out
