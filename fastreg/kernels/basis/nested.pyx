"""Least squares on each leading set of features, from one factor of them all."""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastreg.kernels.cholesky cimport (
    Triangle, factor_in_order, fill_whitener, triangle_at, triangle_room,
)
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.double_double cimport (
    Pairs, dd, dd_divide, dd_multiply, dd_of, pair, pairs_at, pairs_of, set_pair,
)
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.sums cimport fill_equations

# Up to this, a solution in double precision errs by far less than tells two degrees apart.
cdef double LARGEST_INFLATION = 1e5
# Of a column's square, for a difference of sums to keep twenty digits.
cdef double SMALLEST_REST = 1e-12
# A column is an alias if the earlier ones leave no more than this many times its noise.
cdef double DOUBT = 100
cdef object zeros = np.zeros

cdef enum:
    FEWEST_IN_DOUBLE = 32


def leading_fits(const double[:, :, ::1] products, const double[::1] shift,
                 const double[:, :, ::1] held_out, const int64_t[::1] features, list counts):
    """Fit the first so many of the `features` (by default, of all), for each of the rising counts.

    The sums are `products` less any `held_out`, about one shift. Returns coefficients of shape
    (counts, targets, all features), with zero for an alias of earlier ones, and every column's
    origin; or None if taking away `held_out` would cancel too much.
    """
    cdef Pairs sums = pairs_of(products)
    cdef Py_ssize_t lead = sums.n_columns - 1, k = sums.n_rows - lead, n_counts = len(counts)
    cdef Py_ssize_t p = counts[n_counts - 1], cells = sums.n_rows * (lead + 1), c, t, j
    if shift.shape[0] != sums.n_rows or p > (lead - 1 if features is None else len(features)) or (
            held_out is not None and held_out.shape[1] * held_out.shape[2] != cells):
        raise ValueError("the sums do not match their shift or the counts")
    arrays = zeros((n_counts, k, lead - 1)), zeros((2, lead - 1 + k))
    cdef double[:, :, ::1] coefs = arrays[0]
    cdef double[:, ::1] origins = arrays[1]
    cdef Py_ssize_t size = p + k, n_rest = 2 * cells * (held_out is not None)
    cdef double* memory = <double*>zeroed(
        n_rest + 2 * size * (p + 1) + 11 * size + n_counts
        + (p >= FEWEST_IN_DOUBLE) * (p * p + triangle_room(p)), sizeof(double))
    cdef Pairs system = pairs_at(memory + n_rest, size, p + 1)
    cdef double* vectors = system.low + size * (p + 1)
    cdef int64_t* columns = <int64_t*>(vectors + 4 * size)
    cdef int64_t* ends = columns + size
    cdef double* coef = vectors + 5 * size + n_counts
    cdef double* work = coef + size
    cdef double* whitener = work + 5 * size
    cdef bint is_double = False
    try:
        for j in range(size):
            columns[j] = lead - 1 + j - p if j >= p else j if features is None else features[j]
        for c in range(n_counts):
            ends[c] = min(counts[c], p)
        if held_out is not None:
            memcpy(memory, sums.high, n_rest * sizeof(double))
            sums = pairs_at(memory, sums.n_rows, lead + 1)
            simd.axpy_extended(cells, -1, 0, &held_out[0, 0, 0], &held_out[1, 0, 0], sums.high,
                               sums.low)
            for j in range(sums.n_rows):
                if pair(sums, j, min(j, lead)).high <= SMALLEST_REST * products[0, j, min(j, lead)]:
                    return None
        with nogil:
            fill_equations(sums, &shift[0], True, columns, system, vectors, work)
            for j in range(size):
                origins[0, columns[j]], origins[1, columns[j]] = vectors[j], vectors[size + j]
            if p >= FEWEST_IN_DOUBLE:
                is_double = whiten_in_order(system, vectors + 2 * size, vectors + 3 * size,
                                            whitener)
            if not is_double:
                eliminate(system, vectors + 3 * size)
            for t in range(k):
                for c in range(n_counts):
                    if is_double:
                        whiten(system.high + (p + t) * (p + 1), whitener, p, ends[c], coef, work)
                    else:
                        substitute(system, p + t, ends[c], coef, work)
                    for j in range(ends[c]):
                        coefs[c, t, columns[j]] = coef[j]
    finally:
        release(memory)
    return arrays


cdef bint whiten_in_order(Pairs system, const double* norms, const double* noise,
                          double* whitener) noexcept nogil:
    """False unless double precision is enough. Room for a triangle follows the whitener."""
    cdef Py_ssize_t p = system.n_columns - 1, j
    cdef Triangle triangle = triangle_at(whitener + p * p, p)
    for j in range(p):
        triangle.scales[j] = 1 / norms[j] if norms[j] > noise[j] else 0
    return factor_in_order(system, triangle, 0) and (
        fill_whitener(triangle, p, whitener) <= LARGEST_INFLATION)


cdef void whiten(const double* cross, const double* whitener, Py_ssize_t p, Py_ssize_t count,
                 double* coef, double* amounts) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(count):
        amounts[i] = 0
    for j in range(count):
        for i in range(j, count):
            amounts[i] += cross[j] * whitener[j * p + i]
    for j in range(count):
        coef[j] = simd.dot(whitener + j * p + j, amounts + j, count - j)


cdef void eliminate(Pairs system, const double* noise) noexcept nogil:
    """Gauss's elimination in order, in double-double.

    Each row is left with its column of U before the diagonal, its row of U after that, and the
    inverse of its pivot, or zero, on it.
    """
    cdef Py_ssize_t ld = system.n_columns, p = ld - 1, i, j, first
    cdef dd value
    for i in range(system.n_rows):
        for j in range(min(i, p)):
            if i < p:
                set_pair(system, i, j, pair(system, j, i))
            value, first = dd_multiply(pair(system, i, j), pair(system, j, j)), (
                i if i < p else j + 1)
            simd.axpy_extended(p - first, -value.high, -value.low, system.high + j * ld + first,
                               system.low + j * ld + first, system.high + i * ld + first,
                               system.low + i * ld + first)
        if i < p:
            value = pair(system, i, i)
            set_pair(system, i, i, dd_divide(dd_of(1, 0), value) if (
                value.high > (DOUBT * noise[i]) ** 2) else dd_of(0, 0))


cdef void substitute(Pairs system, Py_ssize_t target, Py_ssize_t count, double* coef,
                     double* work) noexcept nogil:
    """Each coefficient makes up for the rounding of the later ones."""
    cdef Py_ssize_t ld = system.n_columns, j
    cdef Pairs left = pairs_at(work, 1, count)
    for j in range(count):
        set_pair(left, 0, j, pair(system, target, j))
    for j in reversed(range(count)):
        coef[j] = dd_multiply(pair(left, 0, j), pair(system, j, j)).high
        simd.axpy_extended(j, -coef[j], 0, system.high + j * ld, system.low + j * ld, left.high,
                           left.low)
