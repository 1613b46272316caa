"""B-splines as polynomials on each interval, and the roughness of natural cubic ones."""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastreg.kernels.basis.pieces cimport describe_pieces, fr_pieces

cdef enum:
    MOST_ORDER = 8

# The coefficient of power p in an interval's function j is at [j][p].
ctypedef double Local[MOST_ORDER][MOST_ORDER]


cdef void expand(const double[::1] knots, Py_ssize_t interval, double origin, int degree,
                 Local out) noexcept:
    """The recurrence of Cox and de Boor, in powers of `(x - origin) / the interval's length`."""
    cdef Py_ssize_t last = knots.shape[0] - 1
    cdef double length = knots[interval + 1] - knots[interval], low, high, value, below
    cdef int d, j, p
    memset(out, 0, sizeof(Local))
    out[0][0] = 1
    for d in range(1, degree + 1):
        for j in reversed(range(d)):
            low, high = knots[max(interval + j + 1 - d, 0)], knots[min(interval + j + 1, last)]
            below = 0
            for p in range(d + 1):
                value = out[j][p] / (high - low)
                out[j + 1][p] += (origin - low) * value + length * below
                out[j][p] = (high - origin) * value - length * below
                below = value


cdef void merge_end(Local local, int end, const Local at_end) noexcept:
    """Add so much of the outermost cubic to its neighbours that they are straight at that end."""
    cdef int j, p
    for j in range(1, 3):
        for p in range(4):
            local[j][p] -= local[end][p] * at_end[j][2] / at_end[end][2]


def spline_tables(const double[::1] knots, int degree, bint natural, int skip):
    """The fields of `Pieces` after `breaks`; `basis.pieces.b_splines` has the arguments."""
    cdef Py_ssize_t n = knots.shape[0], width = n + degree - 1 - 2 * natural - skip
    if n < 2 or not 0 < degree < MOST_ORDER or (natural and degree != 3) or width < 1:
        raise ValueError("the knots do not suit the degree")
    cdef Py_ssize_t n_local = min(degree + 1, width), piece, at, interval, function, j, p
    arrays = (np.empty(n + 1), np.empty(n + 1), np.zeros((n + 1, degree + 1, n_local)),
              np.empty(n + 1, np.int64))
    cdef double[::1] origins = arrays[0], scales = arrays[1]
    cdef double[:, :, ::1] coefs = arrays[2]
    cdef int64_t[::1] first = arrays[3]
    cdef Local local, leftmost, rightmost
    expand(knots, 0, knots[0], degree, leftmost)
    expand(knots, n - 2, knots[n - 1], degree, rightmost)
    for piece in range(n + 1):
        # Piece 0 lies to the left of the knots, and is expanded about the same point as piece 1.
        at = max(piece - 1, 0)
        interval = min(at, n - 2)
        origins[piece], scales[piece] = knots[at], 1 / (knots[interval + 1] - knots[interval])
        first[piece] = min(max(at - natural - skip, 0), width - n_local)
        expand(knots, interval, knots[at], degree, local)
        if natural and interval == 0:
            merge_end(local, 0, leftmost)
        if natural and interval == n - 2:
            merge_end(local, 3, rightmost)
        for j in range(degree + 1):
            function = interval + j - natural - skip
            if 0 <= function < width:
                for p in range(degree + 1 if 0 < piece < n else 2):
                    coefs[piece, p, function - first[piece]] = local[j][p]
    return *arrays, width


def roughness_root(spline):
    """E such that `|E @ coef|²` is the integral of f''², with the knots scaled to span one."""
    cdef fr_pieces pieces = describe_pieces(spline)
    cdef Py_ssize_t n = pieces.n_breaks, i, j, k
    if pieces.order != 4 or spline.width != n:
        raise ValueError("the pieces are not natural cubic splines")
    out = np.zeros((n - 2, n))
    cdef double[:, ::1] root = out
    cdef const double* breaks = pieces.breaks
    cdef double span = breaks[n - 1] - breaks[0], pivot, beside = 0, factor
    # f'' is linear between knots. This is the Cholesky factor of its overlaps, times its values.
    for i in range(n - 2):
        pivot = sqrt((breaks[i + 2] - breaks[i]) / (3 * span) - beside * beside)
        beside = (breaks[i + 2] - breaks[i + 1]) / (6 * span * pivot)
        for k in range(i + 2, min(i + 4, n)):
            factor = 2 * (pivot if k == i + 2 else beside) * (span * pieces.scales[k]) ** 2
            for j in range(pieces.n_local):
                root[i, pieces.first[k] + j] += (
                    factor * pieces.coefs[(4 * k + 2) * pieces.n_local + j])
    return out
