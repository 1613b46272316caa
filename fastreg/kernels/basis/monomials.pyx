"""Chosen cross-products of a table's columns, and a change of basis in double-double."""

import numpy as np

from libc.stdint cimport int64_t

from fastreg.kernels.basis.loops cimport fr_basis_loops, fr_basis_loops_for
from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport Table

cdef const fr_basis_loops* loops = fr_basis_loops_for(lanes)


def chosen_products(Table table, Py_ssize_t start, Py_ssize_t stop, const double[::1] shift,
                    const int64_t[::1] columns, const int64_t[:, ::1] sizes):
    """Products of the weighted columns of `[1, features, targets] - shift`, in groups.

    Each row of `sizes` takes so many left columns, then so many right ones, from `columns`. Returns
    each right one's products with the left ones; then the rows used, dropped, and their log weight.
    """
    cdef Packer packer = Packer(table, shift, False, min(stop - start, 256))
    cdef Rows selected = packer.select(start, stop, None)
    cdef Py_ssize_t n = columns.shape[0], size = 0, n_listed = 0, highest = 0, g, i, at, done = 0
    for g in range(sizes.shape[0]):
        size += sizes[g, 0] * sizes[g, 1]
        n_listed += sizes[g, 0] + sizes[g, 1]
    for i in range(n):
        highest = max(highest, columns[i])
    if n_listed != n or highest >= packer.width:
        raise ValueError("the groups do not match the table")
    out = np.zeros(size + 3)
    cdef double[::1] totals = out, found = np.empty(size)
    cdef double** runs = <double**>zeroed(2 * n, sizeof(double*))
    cdef double** places = runs + n
    with nogil:
        at = 0
        for i in range(n):
            runs[i] = packer.block + columns[i] * packer.ld
        for g in range(sizes.shape[0]):
            at += sizes[g, 0] + sizes[g, 1]
            for i in range(at - sizes[g, 1], at):
                places[i] = &found[done]
                done += sizes[g, 0]
        packer.reads_ahead = True
        while packer.advance(&selected):
            packer.apply_weights()
            at = 0
            for g in range(sizes.shape[0]):
                i = at + sizes[g, 0]
                loops.dots(<const double**>runs + at, sizes[g, 0], <const double**>runs + i,
                           sizes[g, 1], packer.n_padded, places + i)
                at = i + sizes[g, 1]
            for i in range(size):
                totals[i] += found[i]
    release(runs)
    out[size:] = packer.n_used, packer.n_dropped, packer.log_weights
    return out


def combine_rows(const int64_t[:] rows, const int64_t[:] used, const double[::1] factors,
                 const double[:, :, ::1] pairs):
    """A sparse matrix times the leading rows of a matrix of high and low parts; the rest are kept."""
    out = np.array(pairs)
    if not np.max(used) <= np.max(rows) < pairs.shape[1]:
        raise ValueError("the change of basis does not match the matrix")
    out[:, : np.max(rows) + 1] = 0
    cdef double[:, :, ::1] total = out
    cdef Py_ssize_t e
    for e in range(factors.shape[0]):
        simd.axpy_extended(pairs.shape[2], factors[e], 0, &pairs[0, used[e], 0],
                           &pairs[1, used[e], 0], &total[0, rows[e], 0], &total[1, rows[e], 0])
    return out
