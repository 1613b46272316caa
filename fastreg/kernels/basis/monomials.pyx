"""Chosen cross-products of a table's columns, and a change of basis in double-double."""

import numpy as np

from libc.stdint cimport int64_t

from fastreg.kernels.basis.loops cimport FR_LEFT_STEP, fr_basis_loops, fr_basis_loops_for
from fastreg.kernels.dispatch cimport fr_upcoming, lanes, simd
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.padding cimport aligned
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport Table

cdef const fr_basis_loops* loops = fr_basis_loops_for(lanes)
LEFT_STEP = FR_LEFT_STEP

cdef enum:
    BLOCK_ROWS = 256


cdef class ChosenProducts:
    """One thread's products of the weighted columns of `[1, features, targets] - shift`, in groups.

    Each row of `sizes` takes a multiple of `LEFT_STEP` left columns, then so many right ones, from
    `columns`.
    """

    cdef Packer packer
    cdef const int64_t[::1] columns
    cdef const int64_t[:, ::1] sizes
    cdef Py_ssize_t size
    cdef void* memory

    def __init__(self, Table table, const double[::1] shift, const int64_t[::1] columns,
                 const int64_t[:, ::1] sizes):
        self.packer = Packer(table, shift, False, BLOCK_ROWS)
        self.columns, self.sizes = columns, sizes
        left, right = np.asarray(sizes).T
        if (np.sum(sizes) != len(columns) or np.max(columns) >= self.packer.width
                or (left % LEFT_STEP).any() or not right.all()):
            raise ValueError("the groups do not match the table")
        self.size = left @ right
        self.memory = zeroed(self.size * lanes + 8, sizeof(double))

    def __dealloc__(self):
        release(self.memory)

    def add(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Packer packer = self.packer
        cdef Rows selected = packer.select(start, stop, None)
        cdef fr_upcoming* upcoming
        cdef const int64_t* left
        cdef double* sums
        cdef Py_ssize_t g, share, n_left, n_right
        with nogil:
            while packer.advance(&selected):
                packer.apply_weights()
                upcoming, left = packer.plan_fetch(&selected), &self.columns[0]
                sums, share = aligned(self.memory), 24 * upcoming.bytes // self.size + 1
                for g in range(self.sizes.shape[0]):
                    n_left, n_right = self.sizes[g, 0], self.sizes[g, 1]
                    loops.add_products(packer.block, packer.ld, packer.n_padded, left, n_left,
                                       left + n_left, n_right, sums, upcoming, share)
                    left += n_left + n_right
                    sums += n_left * n_right * lanes

    def totals(self):
        """Each right column's products with its left ones; the rows used, dropped; log weights."""
        out = np.zeros(self.size + 3)
        cdef double[::1] found = out
        cdef const double* sums = aligned(self.memory)
        cdef Py_ssize_t i, lane
        for i in range(self.size):
            for lane in range(lanes):
                found[i] += sums[i * lanes + lane]
        out[self.size :] = self.packer.n_used, self.packer.n_dropped, self.packer.log_weights
        return out


def combine_rows(const int64_t[:] rows, const int64_t[:] used, const double[::1] factors,
                 const double[:, :, ::1] pairs):
    """A sparse matrix times the leading rows of these high and low parts; the rest are kept."""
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
