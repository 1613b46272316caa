"""Double-double algebra on the `sums` that `accumulator` describes."""

import numpy as np

from libc.math cimport hypot, isfinite, sqrt
from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport (
    dd, dd_accumulate, dd_add, dd_divide, dd_exact_sum, dd_multiply, dd_negative, dd_of,
)
from fastreg.kernels.scratch cimport release, zeroed

# Below this, the low parts of a column's products underflow.
cdef double SMALLEST_SQUARE = 1e-280
cdef double LARGEST_SQUARE = 1e290


cdef inline dd entry(const double[:, :, ::1] sums, Py_ssize_t j, Py_ssize_t i) noexcept nogil:
    """The product of columns j and i; they must not be two different targets."""
    cdef Py_ssize_t row = max(i, j), column = min(i, j, sums.shape[2] - 1)
    return dd_of(sums[0, row, column], sums[1, row, column])


def first_out_of_range(const double[:, :, ::1] sums, residuals=None):
    """The first column whose square is not finite, or too large or small to work with; else -1.

    Columns listed in `residuals` may be as small as they like.
    """
    cdef Py_ssize_t j
    cdef double square
    for j in range(sums.shape[1]):
        square = entry(sums, j, j).high
        if not isfinite(square) or square > LARGEST_SQUARE:
            return j
        if square < SMALLEST_SQUARE and (square != 0 or sums[0, j, 0] != 0):
            if residuals is None or j not in residuals:
                return j
    return -1


def add_shifted(double[:, :, ::1] total, const double[::1] total_shift,
                const double[:, :, ::1] sums, const double[::1] shift):
    """Add `sums`, taken about `shift`, to `total`, taken about `total_shift`."""
    cdef Py_ssize_t width = sums.shape[1], lead = sums.shape[2] - 1, j, count
    if total.shape[1] != width or total.shape[2] != lead + 1:
        raise ValueError("the sums differ in shape")
    cdef double* move = <double*>zeroed(4 * width, sizeof(double))
    cdef double* first = move + 2 * width
    cdef dd step, moved, weight = entry(sums, 0, 0)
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
            moved = dd_add(entry(sums, j, 0), dd_multiply(step, weight))
            simd.axpy_extended(count, step.high, step.low, first, first + width,
                               &total[0, j, 0], &total[1, j, 0])
            simd.axpy_extended(count, moved.high, moved.low, move, move + width,
                               &total[0, j, 0], &total[1, j, 0])
            dd_accumulate(&total[0, j, count], &total[1, j, count],
                          dd_multiply(step, dd_add(entry(sums, j, 0), moved)))
    release(move)


def restore_columns(double[:, :, ::1] sums, const int64_t[::1] replaced,
                    const double[:, ::1] residuals):
    """Undo an accumulator's replacement of columns by residuals.

    Each residual must be its own column plus a combination of leading columns never replaced.
    """
    cdef Py_ssize_t width = sums.shape[1], lead = sums.shape[2] - 1, t, i, j, own, row, column
    cdef double* high = <double*>zeroed(2 * width, sizeof(double))
    cdef double* low = high + width
    cdef dd square, coef
    with nogil:
        for t in range(replaced.shape[0]):
            own = replaced[t]
            for j in range(width):
                high[j] = low[j] = 0
                if own < lead or j < lead or j == own:
                    dd_accumulate(high + j, low + j, entry(sums, own, j))
            for i in range(lead):
                if i != own and residuals[t, i] != 0:
                    coef = dd_of(-residuals[t, i], 0)
                    for j in range(width):
                        dd_accumulate(high + j, low + j, dd_multiply(coef, entry(sums, i, j)))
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
    origin; and its norm about zero.
    """
    cdef Py_ssize_t lead = sums.shape[2] - 1
    cdef Py_ssize_t p = lead - 1 if features is None else features.shape[0]
    cdef Py_ssize_t size = p + sums.shape[1] - lead, i, j, count, band
    system_array, vectors_array = np.empty((2, size, p + 1)), np.zeros((4, size))
    cdef double[:, :, ::1] system = system_array
    cdef double[:, ::1] vectors = vectors_array
    cdef Py_ssize_t* source = <Py_ssize_t*>zeroed(size, sizeof(Py_ssize_t))
    cdef double* offset = <double*>zeroed(4 * size, sizeof(double))
    cdef double* mean = offset + 2 * size
    cdef dd value, own_offset, own_mean, factor, weight = entry(sums, 0, 0)
    with nogil:
        for j in range(size):
            source[j] = lead + j - p if j >= p else 1 + (j if features is None else features[j])
            value = dd_divide(entry(sums, source[j], 0), weight)
            offset[j], offset[size + j] = value.high, value.low
            value = dd_add(value, dd_of(shift[source[j]], 0))
            mean[j], mean[size + j] = value.high, value.low
        for j in range(size):
            count = min(j, p)
            for i in range(count):
                value = entry(sums, source[j], source[i])
                system[0, j, i], system[1, j, i] = value.high, value.low
            own_offset = dd_of(offset[j], offset[size + j])
            own_mean = dd_of(mean[j], mean[size + j])
            factor = dd_negative(entry(sums, source[j], 0))
            simd.axpy_extended(count, factor.high, factor.low, offset, offset + size,
                               &system[0, j, 0], &system[1, j, 0])
            value = dd_add(entry(sums, source[j], source[j]), dd_multiply(factor, own_offset))
            if value.high < 0:
                value = dd_of(0, 0)
            vectors[3, j] = hypot(sqrt(value.high), sqrt(weight.high) * own_mean.high)
            if centre:
                vectors[0, j], vectors[1, j] = own_mean.high, own_mean.low
            else:
                factor = dd_multiply(weight, own_mean)
                simd.axpy_extended(count, factor.high, factor.low, mean, mean + size,
                                   &system[0, j, 0], &system[1, j, 0])
                value = dd_add(value, dd_multiply(factor, own_mean))
            vectors[2, j] = sqrt(value.high)
            system[0, j, count] = system[0, j, p] = value.high
            system[1, j, count] = system[1, j, p] = value.low
        for band in range((p + 7) // 8):
            for i in range(min(8 * band + 8, p)):
                for j in range(max(8 * band, i + 1), min(8 * band + 8, p)):
                    system[0, i, j], system[1, i, j] = system[0, j, i], system[1, j, i]
    release(source)
    release(offset)
    return system_array, vectors_array[:2], vectors_array[2], vectors_array[3]


def add_to_diagonal(double[:, :, ::1] system, const double[::1] values):
    cdef Py_ssize_t j, p = system.shape[2] - 1
    for j in range(p):
        dd_accumulate(&system[0, j, j], &system[1, j, j], dd_of(values[j], 0))
        system[0, j, p], system[1, j, p] = system[0, j, j], system[1, j, j]


def intercepts(const double[:, :] origins, const double[:, :, ::1] coef):
    """Each target's origin less the features' origins times `coef`, of shape (2, k, p)."""
    cdef Py_ssize_t t, j, p = coef.shape[2]
    cdef dd total
    out = np.empty(coef.shape[1])
    cdef double[::1] values = out
    for t in range(coef.shape[1]):
        total = dd_of(origins[0, p + t], origins[1, p + t])
        for j in range(p):
            total = dd_add(total, dd_multiply(dd_of(-origins[0, j], -origins[1, j]),
                                              dd_of(coef[0, t, j], coef[1, t, j])))
        values[t] = total.high
    return out
