"""Ridge's leave-one-out residuals for many penalties at once.

Let u be a row's coordinates along X's orthonormal directions, c the target's, e the row's residual
without a penalty and s one less its leverage. A penalty takes away the share `lost[j]` of direction
j, and the row's leave-one-out residual is `(e + sum(lost * c * u)) / (s + sum(lost * u²))`.
Both e and s are found from u as it was rounded, so the noise in a slight direction leaves with it.
"""

import numpy as np

from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.padding cimport aligned
from fastreg.kernels.scratch cimport release, zeroed

cdef extern from "selection.h" nogil:
    ctypedef struct fr_selection_loops:
        void add_quotient_squares(double*, const double*, Py_ssize_t, double*) nogil
        void drain_losses(double*, const double*, Py_ssize_t, Py_ssize_t, double*) nogil

    const fr_selection_loops* fr_selection_loops_for(int lanes)

cdef const fr_selection_loops* loops = fr_selection_loops_for(lanes)

cdef enum:
    ROWS = 32
    ALPHAS = 24


def leave_out_rows(const double[:, ::1] block, double weight_share, double smallest_slack,
                   const double[:, ::1] projected, const double[:, ::1] mixing,
                   const double[:, ::1] basis, double[:, :, ::1] totals,
                   double[:, :, :] residuals=None):
    """Score the rows of `block`, whose columns are `[root of the weight, u, each target]`.

    A row's weight times `weight_share` is the intercept's part of its leverage. `mixing` is
    `[1, lost]` for each penalty; or, with a `basis`, `[1, a]` where `lost = a @ basis`.

    Adds to `totals`, of shape (1 or k, n_alphas, 3), as `drain_losses` does, and fills `residuals`,
    of shape (k, n_alphas, rows). Skips, and returns, the rows with s below `smallest_slack`.
    """
    cdef Py_ssize_t k = projected.shape[0], rank = projected.shape[1], n_rows = block.shape[1]
    cdef Py_ssize_t n_alphas = mixing.shape[0], width = mixing.shape[1]
    cdef Py_ssize_t step, band, first, size, start, count, t, j, r, a
    cdef bint pooled = totals.shape[0] == 1, reduced = basis is not None
    cdef bint keeping = residuals is not None
    if (block.shape[0] != 1 + rank + k or width != 1 + (basis.shape[0] if reduced else rank)
            or totals.shape[1] != n_alphas):
        raise ValueError("the arrays do not match")
    skipped_array = np.zeros(n_rows, np.uint8)
    cdef unsigned char[::1] skipped = skipped_array
    cdef void* memory = zeroed(ROWS * ((k + 1) * width + rank + 3 * ALPHAS + 3), sizeof(double))
    cdef double* weights = aligned(memory)
    cdef double* kept = weights + ROWS
    cdef double* divisors = kept + ROWS
    cdef double* values = divisors + ALPHAS * ROWS
    cdef double* losses = values + ALPHAS * ROWS
    cdef double* spare = losses + ALPHAS * ROWS
    cdef double* terms = spare + rank * ROWS  # the divisor's, then each target's
    cdef double* own
    cdef double* to
    cdef const double* column
    cdef double[ROWS] slack
    cdef double factor
    with nogil:
        for step in range((n_rows + ROWS - 1) // ROWS):
            first = step * ROWS
            size = min(ROWS, n_rows - first)
            if size < ROWS:
                memset(weights, 0, ROWS * ((k + 1) * width + rank + 3 * ALPHAS + 2) * 8)
            for r in range(size):
                weights[r] = block[0, first + r] ** 2
            for r in range(ROWS):
                slack[r] = 1 - weight_share * weights[r]
            to = spare if reduced else terms + ROWS
            for j in range(rank):
                column = &block[1 + j, first]
                for r in range(size):
                    factor = column[r] * column[r]
                    to[j * ROWS + r] = factor
                    slack[r] -= factor
            for r in range(ROWS):
                kept[r] = slack[r] >= smallest_slack
                terms[r] = slack[r] if kept[r] else 1
                if not kept[r]:
                    skipped[first + r] = 1
            for t in range(k + 1):
                own = terms + t * width * ROWS
                if t:
                    to = spare if reduced else own + ROWS
                    for r in range(size):
                        own[r] = block[rank + t, first + r] * kept[r]
                    for j in range(rank):
                        column, factor = &block[1 + j, first], projected[t - 1, j]
                        for r in range(size):
                            to[j * ROWS + r] = column[r] * factor * kept[r]
                            own[r] -= to[j * ROWS + r]
                if reduced:
                    simd.combine(spare, ROWS, ROWS, rank, &basis[0, 0], rank, width - 1,
                                 own + ROWS, ROWS)

            for band in range((n_alphas + ALPHAS - 1) // ALPHAS):
                start = band * ALPHAS
                count = min(ALPHAS, n_alphas - start)
                simd.combine(terms, ROWS, ROWS, width, &mixing[start, 0], width, count,
                             divisors, ROWS)
                for t in range(k):
                    simd.combine(terms + (t + 1) * width * ROWS, ROWS, ROWS, width,
                                 &mixing[start, 0], width, count, values, ROWS)
                    loops.add_quotient_squares(values, divisors, count * ROWS, losses)
                    if t == k - 1 or not pooled:
                        loops.drain_losses(losses, weights, ROWS, count,
                                           &totals[0 if pooled else t, start, 0])
                    for a in range(count if keeping else 0):
                        memcpy(&residuals[t, start + a, first], values + a * ROWS, size * 8)
    release(memory)
    return np.flatnonzero(skipped_array)
