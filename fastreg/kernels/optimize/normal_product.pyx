"""X'(Xw - y) in one reading of a row-major X.

With A = `roots[:, None] * (X - origins)` and r = `A @ coef - factor * targets`, each returns A'r
and then r'r. With `replace`, r overwrites `targets`. Rows of root zero are passed over.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.optimize.sweeps cimport (fr_optimize_loops, fr_optimize_loops_for, fr_rows,
                                              fr_targets)

cdef const fr_optimize_loops* loops = fr_optimize_loops_for(lanes)


def dense_product(X, const double[::1] origins, const double[::1] roots, double[::1] targets,
                  double factor, bint replace, const double[::1] coef):
    """X holds float64 or float32 in C order."""
    cdef const unsigned char[:, ::1] cells = X.view(np.uint8)
    cdef Py_ssize_t n = X.shape[0], p = X.shape[1]
    if not (origins.shape[0] == coef.shape[0] == p and roots.shape[0] == targets.shape[0] == n
            and X.dtype.char in "df"):
        raise ValueError("the vectors do not match X")
    out = np.zeros(p + 1)
    cdef double[::1] totals = out
    cdef fr_rows rows = fr_rows(<char*>&cells[0, 0], cells.strides[0], n, X.itemsize == 4)
    with nogil:
        loops.normal_product(rows, p, &origins[0], &roots[0],
                             fr_targets(&targets[0], factor, replace), &coef[0], &totals[0])
    return out


ctypedef fused index:
    int32_t
    int64_t


def sparse_product(const index[::1] columns, const double[::1] values, const index[::1] starts,
                   const double[::1] origins, const double[::1] roots, double[::1] targets,
                   double factor, bint replace, const double[::1] coef):
    """The first three arguments are those of a valid `CompressedRows`, with any run of `starts`."""
    cdef Py_ssize_t n = starts.shape[0] - 1, p = coef.shape[0], r, e
    if not (origins.shape[0] == p and roots.shape[0] == targets.shape[0] == n):
        raise ValueError("the vectors do not match X")
    out = np.zeros(p + 1)
    cdef double[::1] totals = out
    cdef double at_origin, residual, squares = 0, total = 0
    with nogil:
        at_origin = simd.dot(&origins[0], &coef[0], p)
        for r in range(n):
            if roots[r] == 0:
                continue
            residual = -at_origin
            for e in range(starts[r], starts[r + 1]):
                residual += values[e] * coef[columns[e]]
            residual = roots[r] * residual - factor * targets[r]
            if replace:
                targets[r] = residual
            squares += residual * residual
            residual *= roots[r]
            total += residual
            for e in range(starts[r], starts[r + 1]):
                totals[columns[e]] += values[e] * residual
        for e in range(p):
            totals[e] -= total * origins[e]
        totals[p] = squares
    return out
