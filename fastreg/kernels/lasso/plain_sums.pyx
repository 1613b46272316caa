"""Cross-products in plain double precision, where the double-double totals would cost too much."""

import numpy as np

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, simd
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.table cimport Table

cdef Py_ssize_t BLOCK_ROWS = 384


cdef class PlainSums:
    """One thread's running sums."""

    cdef Packer packer
    cdef double[:, ::1] totals
    cdef double[::1] target_squares

    def __init__(self, Table table, const double[::1] shift):
        self.packer = Packer(table, shift, False, min(table.n_rows, BLOCK_ROWS))
        self.totals = np.zeros((self.packer.width + FR_COLUMN_SLACK,
                                self.packer.lead + FR_COLUMN_SLACK))
        self.target_squares = np.zeros(table.n_targets)

    def add(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Packer packer = self.packer
        cdef Rows rows = packer.select(start, stop, None)
        with nogil:
            while packer.advance(&rows):
                packer.apply_weights()
                simd.gram(packer.block, packer.ld, packer.n_padded, packer.width, packer.lead,
                          &self.totals[0, 0], self.totals.shape[1], packer.plan_fetch(&rows))
                simd.squares(packer.block + packer.lead * packer.ld, packer.ld, packer.n_padded,
                             packer.width - packer.lead, &self.target_squares[0])

    def add_to(self, double[:, :, ::1] sums):
        """Add to the high parts, laid out as in `accumulator`. Return the tallies of the rows."""
        cdef Packer packer = self.packer
        cdef Py_ssize_t lead = packer.lead, i, j
        if sums.shape[1] != packer.width or sums.shape[2] != lead + 1:
            raise ValueError("sums do not match the table")
        with nogil:
            for j in range(packer.width):
                for i in range(min(j + 1, lead)):
                    sums[0, j, i] += self.totals[j, i]
                if j >= lead:
                    sums[0, j, lead] += self.target_squares[j - lead]
        return packer.n_used, packer.n_dropped, packer.log_weights
