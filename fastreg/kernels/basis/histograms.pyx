"""Where the values of numeric columns lie, over the rows that a fit would use.

Columns are counted among the numeric ones. With `scatter`, the others are categories.
"""

import numpy as np

from libc.stdint cimport int64_t

from fastreg.kernels.basis.loops cimport fr_basis_loops, fr_basis_loops_for
from fastreg.kernels.basis.pieces cimport weigh_aside
from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.table cimport Table

cdef const fr_basis_loops* loops = fr_basis_loops_for(lanes)


cdef Packer packer_for(Table table, bint scatter, Py_ssize_t n_rows):
    cdef Py_ssize_t width = 1 + table.n_features - scatter * table.n_sparse + table.n_targets
    cdef Packer packer = Packer(table, None, scatter, min(n_rows, max(2048 // width, 64)))
    packer.reads_ahead = True
    return packer


def find_ranges(Table table, bint scatter, Py_ssize_t start, Py_ssize_t stop):
    """Return (least, greatest) of each column, their weight, the rows used and those dropped.

    The weight is NaN if a value is not finite.
    """
    cdef Packer packer = packer_for(table, scatter, stop - start)
    cdef Rows selected = packer.select(start, stop, None)
    cdef double[::1] spare = np.empty(packer.width * packer.ld)
    out = np.full((packer.lead - 1, 2), [np.inf, -np.inf])
    cdef double[:, ::1] ranges = out
    cdef const double* plain
    cdef double weight = 0
    cdef bint finite = True
    cdef Py_ssize_t j
    with nogil:
        while packer.advance(&selected):
            plain = weigh_aside(packer, &spare[0])
            weight += simd.dot(packer.block, packer.block, packer.n_padded)
            for j in range(1, packer.lead):
                finite &= loops.widen(plain + j * packer.ld, packer.block, packer.n_padded,
                                      &ranges[j - 1, 0])
    return out, weight if finite else np.nan, packer.n_used, packer.n_dropped


def count_cells(Table table, bint scatter, Py_ssize_t start, Py_ssize_t stop,
                const int64_t[::1] columns, const double[:, ::1] windows, double[:, :, ::1] cells):
    """Add the values of `columns[w]` that lie within `windows[w]` to `cells[w]`.

    The cells rise, and each holds (weight, least value, greatest value, unused).
    """
    cdef Packer packer = packer_for(table, scatter, stop - start)
    cdef Rows selected = packer.select(start, stop, None)
    cdef double[::1] spare = np.empty(packer.width * packer.ld)
    cdef const double* plain
    cdef Py_ssize_t w, n = columns.shape[0]
    if (windows.shape[0], windows.shape[1], cells.shape[0], cells.shape[2]) != (n, 2, n, 4):
        raise ValueError("the cells do not match their windows")
    for w in range(n):
        if not (0 <= columns[w] < packer.lead - 1 and windows[w, 0] < windows[w, 1]):
            raise ValueError("the windows do not match the table")
    with nogil:
        while packer.advance(&selected):
            plain = weigh_aside(packer, &spare[0])
            for w in range(n):
                loops.count(plain + (1 + columns[w]) * packer.ld, packer.block, packer.n_padded,
                            windows[w, 0], windows[w, 1], cells.shape[1], &cells[w, 0, 0])
