"""X'(Xw - y) in one reading of X.

With A = `roots[:, None] * (X - origins)` and r = `A @ coef - factor * targets`, each returns A'r
and then r'r. With `replace`, r overwrites `targets`. Rows of root zero are passed over.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.optimize.sweeps cimport (fr_optimize_loops, fr_optimize_loops_for, fr_rows,
                                              fr_targets)
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.table cimport Table

cdef const fr_optimize_loops* loops = fr_optimize_loops_for(lanes)

cdef Py_ssize_t BLOCK_CELLS = 32768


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


def packed_product(Table table, Py_ssize_t start, const double[::1] origins,
                   const double[::1] roots, double[::1] targets, double factor, bint replace,
                   const double[::1] coef):
    """X is the rows from `start` on of a table of dense numbers in any layout, with its weights."""
    cdef Py_ssize_t n = roots.shape[0], p = table.n_features, r
    if table.n_sparse or not (origins.shape[0] == coef.shape[0] == p and targets.shape[0] == n):
        raise ValueError("the vectors do not match X")
    shift = np.concatenate([[0], origins, np.zeros(table.n_targets)])
    cdef Packer packer = Packer(table, shift, True, min(n, max(BLOCK_CELLS // p, 64), 1024))
    cdef Rows rows = packer.select(start, start + n, None)
    cdef double[::1] residuals = np.zeros(packer.ld)
    out = np.zeros(p + 1)
    cdef double[::1] totals = out
    cdef double* own
    packer.reads_ahead = True
    with nogil:
        while packer.advance(&rows):
            packer.apply_weights()
            simd.combine(packer.block + packer.ld, packer.ld, packer.n_padded, p, &coef[0], p, 1,
                         &residuals[0], packer.ld)
            own = &targets[packer.first_row - start]
            for r in range(packer.n_rows):
                residuals[r] -= factor * own[r]
            if replace:
                memcpy(own, &residuals[0], packer.n_rows * sizeof(double))
            for r in range(p):
                totals[r] += simd.dot(packer.block + (1 + r) * packer.ld, &residuals[0],
                                      packer.n_rows)
            totals[p] += simd.dot(&residuals[0], &residuals[0], packer.n_rows)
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
