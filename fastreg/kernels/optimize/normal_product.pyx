"""X'(Xw - y) in one reading of a row-major X."""

import numpy as np

from fastreg.kernels.dispatch cimport lanes
from fastreg.kernels.optimize.sweeps cimport fr_optimize_loops, fr_optimize_loops_for, fr_rows

cdef const fr_optimize_loops* loops = fr_optimize_loops_for(lanes)

ctypedef fused real:
    float
    double


def normal_product(const real[:, ::1] X, const double[::1] origins, const double[::1] roots,
                   const double[::1] targets, const double[::1] coef):
    """With A = `roots[:, None] * (X - origins)` and r = `A @ coef - targets`: A'r, then r'r."""
    cdef Py_ssize_t n = X.shape[0], p = X.shape[1]
    if not (origins.shape[0] == coef.shape[0] == p and roots.shape[0] == targets.shape[0] == n):
        raise ValueError("the vectors do not match X")
    out = np.zeros(p + 1)
    cdef double[::1] totals = out
    cdef fr_rows rows = fr_rows(<char*>&X[0, 0], X.strides[0], n, real is float)
    with nogil:
        loops.normal_product(rows, p, &origins[0], &roots[0], &targets[0], &coef[0], &totals[0])
    return out
