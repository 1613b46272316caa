"""Ridge and interpolation from a copy of rows that fit in the cache, by X'X or XX'."""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_ROW_STEP, fr_upcoming, simd
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.padding cimport aligned, padded

from fastreg.kernels.linear.definite import solve_definite

cdef object empty = np.empty, zeros = np.zeros

cdef enum:
    BLOCK_LENGTH = 384


cdef struct Columns:
    const double* cells  # of `[root, features, targets]`, each n long
    Py_ssize_t n, p, k
    double* offsets  # from the shift to the origin
    double* scales


def solve_rows(const double[::1, :] block, const double[::1] shift, Py_ssize_t p, bint centre,
               const int64_t[::1] features, double alpha, bint standardize,
               double largest_condition):
    """From weighted rows of `[1, features, targets] - shift`; None if rounding would show.

    Returns a row for each target: the intercept, p coefficients and the total sum of squares.
    Those of any but the chosen `features` are zero.
    """
    cdef Py_ssize_t n = block.shape[0], width = block.shape[1], k = width - 1 - p, t, j
    if shift.shape[0] != width or min(n, p, k) < 1:
        raise ValueError("the shift does not match the block")
    vectors, array = empty((2, width)), empty((k, p + 2))
    cdef Columns columns = Columns(&block[0, 0], n, p, k, values_of(vectors), NULL)
    cdef double* out = values_of(array)
    columns.scales = columns.offsets + width
    if not measure(columns, &shift[0], centre, standardize, out + p + 1):
        return None
    if features is not None:
        vectors[1, 1 + np.delete(np.arange(p), features)] = 0
    if not solve(columns, centre, alpha, largest_condition, out + 1):
        return None
    for t in range(k):
        out[0] = shift[1 + p + t] + columns.offsets[1 + p + t]
        for j in range(1, 1 + p):
            out[j] *= columns.scales[j]
            out[0] -= out[j] * (shift[j] + columns.offsets[j])
        out += p + 2
    array.setflags(False)
    return array


cdef bint measure(Columns columns, const double* shift, bint centre, bint standardize,
                  double* totals) noexcept nogil:
    """False if a value is extreme, or centring would cancel, or a column is nearly constant."""
    cdef Py_ssize_t n = columns.n, j
    cdef const double* column
    cdef double weight = simd.dot(columns.cells, columns.cells, n), raw, offset, square, mean
    if not 1e-50 < weight < 1e50:
        return False
    for j in range(1, 1 + columns.p + columns.k):
        column = columns.cells + j * n
        raw, offset = simd.dot(column, column, n), simd.dot(column, columns.cells, n) / weight
        square, mean = raw - weight * offset * offset, shift[j] + offset
        if not (fabs(mean) < 1e50 and (raw == offset == 0 or max(
                1e-100, 1e-4 * raw, 1e-26 * weight * mean * mean) < square < 1e100)):
            return False
        columns.offsets[j] = offset if centre else -shift[j]
        columns.scales[j] = sqrt(weight / square) if standardize and square > 0 else 1
        if j > columns.p:
            # A column of ones would take up this offset, and its rounding would swamp the rest.
            if not centre and n > columns.p and square < 1e-4 * weight * mean * mean:
                return False
            columns.scales[j] = 1
            totals[(j - 1 - columns.p) * (columns.p + 2)] = (
                square if centre else square + weight * mean * mean)
    return True


cdef void copy_centred(Columns columns, Py_ssize_t first, Py_ssize_t count, double* out,
                       Py_ssize_t row_step, Py_ssize_t column_step) noexcept nogil:
    cdef Py_ssize_t j, r
    cdef const double* column
    cdef double offset, scale
    for j in range(count):
        column = columns.cells + (first + j) * columns.n
        offset, scale = columns.offsets[first + j], columns.scales[first + j]
        for r in range(columns.n):
            out[r * row_step + j * column_step] = (column[r] - columns.cells[r] * offset) * scale


cdef bint solve(Columns columns, bint centre, double alpha, double largest_condition,
                double* coefs) except -1:
    """The runs are the rows of X or its columns, whichever are fewer."""
    cdef Py_ssize_t n = columns.n, p = columns.p, k = columns.k, i, j, t
    cdef bint is_dual = n - centre < p
    cdef Py_ssize_t size = n if is_dual else p, length = padded(p if is_dual else n, FR_ROW_STEP)
    cdef Py_ssize_t ld = length + 8, ld_gram = size + FR_COLUMN_SLACK
    memory, gram = zeros((ld_gram + 1) * ld + 8), zeros((ld_gram, ld_gram))
    rights_array, diagonal_array = empty((k, size)), empty(size)
    lift_array = empty(size) if is_dual else None
    cdef double* spare = aligned(values_of(memory))
    cdef double* runs = spare + ld
    cdef double* sums = values_of(gram)
    cdef double* rights = values_of(rights_array)
    cdef double* diagonal = values_of(diagonal_array)
    cdef double* lift = values_of(lift_array) if is_dual else NULL
    cdef double usual = 0, share
    cdef fr_upcoming nothing = fr_upcoming(NULL, 0, 0)
    with nogil:
        copy_centred(columns, 1, p, runs, ld if is_dual else 1, 1 if is_dual else ld)
        for i in range((length + BLOCK_LENGTH - 1) // BLOCK_LENGTH):
            simd.gram(runs + i * BLOCK_LENGTH, ld, min(BLOCK_LENGTH, length - i * BLOCK_LENGTH),
                      size, size, sums, ld_gram, &nothing)
        for i in range(size):
            diagonal[i], usual = alpha, usual + sums[i * (ld_gram + 1)] / size
            for j in range(i):
                sums[j * ld_gram + i] = sums[i * ld_gram + j]
        for t in range(k):
            copy_centred(columns, 1 + p + t, 1, rights + t * n if is_dual else spare, 1, 0)
            for j in range(0 if is_dual else p):
                rights[t * p + j] = simd.dot(runs + j * ld, spare, n)
        # The constant and the unused rows get a usual eigenvalue in place of zero.
        share = centre * sqrt(usual / simd.dot(columns.cells, columns.cells, n))
        for i in range(n if is_dual else 0):
            lift[i] = share * columns.cells[i]
            diagonal[i] += usual * (columns.cells[i] == 0)
    found = solve_definite(gram[:size, :size], diagonal_array, lift_array, rights_array,
                           largest_condition)
    if found is None:
        return False
    cdef const double* solved = values_of(found)
    for t in range(k):
        if is_dual:
            simd.combine(runs, ld, length, n, solved + t * n, n, 1, spare, ld)
        for j in range(p):
            coefs[t * (p + 2) + j] = spare[j] if is_dual else solved[t * p + j]
    return True
