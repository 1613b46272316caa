"""The step of k-means."""

import numpy as np

from libc.stdint cimport int64_t

from fastreg.kernels.basis.loops cimport fr_basis_loops, fr_basis_loops_for
from fastreg.kernels.dispatch cimport FR_ROW_STEP, lanes

cdef const fr_basis_loops* loops = fr_basis_loops_for(lanes)
PADDING = FR_ROW_STEP


def total_by_nearest(const double[:, ::1] columns, const double[:, ::1] centres,
                     Py_ssize_t start, Py_ssize_t stop):
    """For each centre, the sums of the points `start:stop` that are nearest to it, and their count.

    `columns` has a column for each point, and then `PADDING` more.
    """
    cdef Py_ssize_t p = columns.shape[0], ld = columns.shape[1], first, r, j
    if centres.shape[1] != p or not 0 <= start <= stop <= ld - FR_ROW_STEP:
        raise ValueError("the centres or the range do not match the points")
    out = np.zeros((centres.shape[0], p + 1))
    cdef double[:, ::1] totals = out
    cdef int64_t[FR_ROW_STEP] found
    with nogil:
        first = start
        while first < stop:
            loops.nearest(&centres[0, 0], centres.shape[0], p, &columns[0, first], ld, found)
            for r in range(min(<Py_ssize_t>FR_ROW_STEP, stop - first)):
                totals[found[r], p] += 1
                for j in range(p):
                    totals[found[r], j] += columns[j, first + r]
            first += FR_ROW_STEP
    return out
