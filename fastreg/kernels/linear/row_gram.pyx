"""XX': the products between the rows of a matrix, a band of its columns at a time."""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, lanes, simd
from fastreg.kernels.linear.loops cimport fr_linear_loops, fr_linear_loops_for
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport Table

cdef const fr_linear_loops* loops = fr_linear_loops_for(lanes)

cdef enum:
    BLOCK_COLUMNS = 384
    TILE = 16


cdef class RowGram:
    """One thread's running sums, over the lower triangle."""

    cdef Py_ssize_t n
    cdef double[:, ::1] sums

    def __init__(self, Py_ssize_t n):
        self.n = n
        # Written now, since a fresh page that is first read is faulted in twice.
        self.sums = np.empty((n + FR_COLUMN_SLACK, n + FR_COLUMN_SLACK))
        memset(&self.sums[0, 0], 0, self.sums.shape[0] * self.sums.strides[0])

    def add(self, band, const double[::1] origins, const double[::1] scales, shift=None):
        """Take in the columns of `(band - shift[1:, None] - origins) * scales`."""
        cdef Table table = Table(origins.shape[0], (band.T,))
        if table.n_features != self.n or scales.shape[0] != table.n_rows:
            raise ValueError("the band does not match the sums")
        cdef Packer packer = Packer(table, shift, False, min(table.n_rows, BLOCK_COLUMNS))
        cdef Rows columns = packer.select(0, table.n_rows, None)
        cdef double* block = packer.block + packer.ld  # past the constant
        cdef double[2][BLOCK_COLUMNS] own
        with nogil:
            while packer.advance(&columns):
                memset(own, 0, sizeof(own))
                memcpy(own[0], &origins[packer.first_row], packer.n_rows * sizeof(double))
                memcpy(own[1], &scales[packer.first_row], packer.n_rows * sizeof(double))
                loops.scale_rows(block, packer.ld, packer.n_padded, self.n, own[0], own[1], block)
                simd.gram(block, packer.ld, packer.n_padded, self.n, self.n, &self.sums[0, 0],
                          self.sums.shape[1], packer.plan_fetch(&columns))

    def add_sparse(self, const double[::1] values, const int64_t[::1] rows,
                   const int64_t[::1] starts, const double[::1] scales):
        """The same, uncentred, for valid compressed columns with sorted rows."""
        cdef Py_ssize_t j, e, f
        cdef double value
        with nogil:
            for j in range(scales.shape[0]):
                for e in range(starts[j], starts[j + 1]):
                    value = values[e] * scales[j]
                    for f in range(starts[j], e + 1):
                        self.sums[rows[e], rows[f]] += value * (values[f] * scales[j])

    def finish(self, others, const double[::1] roots):
        """The whole matrix, with the sums of `others`, each row and column times its root."""
        cdef Py_ssize_t n = self.n, band, i, j
        cdef RowGram other
        if roots.shape[0] != n or any([(<RowGram?>each).n != n for each in others]):
            raise ValueError("the sums do not match")
        array = np.empty((n, n))
        cdef double[:, ::1] out = array
        for other in others:
            for i in range(n):
                for j in range(i + 1):
                    self.sums[i, j] += other.sums[i, j]
        with nogil:
            for band in range((n + TILE - 1) // TILE):
                for j in range(min(TILE * (band + 1), n)):
                    for i in range(max(TILE * band, j), min(TILE * (band + 1), n)):
                        out[i, j] = out[j, i] = self.sums[i, j] * roots[i] * roots[j]
        return array


def project_out(double[:, ::1] matrix, const double[::1] unit):
    """Turn a symmetric matrix into `(I - uu') matrix (I - uu')`, for u of length 1 or 0."""
    cdef Py_ssize_t n = unit.shape[0], i, j
    if not n == matrix.shape[0] == matrix.shape[1]:
        raise ValueError("the vector does not match the matrix")
    cdef double* along = <double*>zeroed(n, sizeof(double))
    cdef double half
    with nogil:
        for i in range(n):
            along[i] = simd.dot(&matrix[i, 0], &unit[0], n)
        half = simd.dot(along, &unit[0], n) / 2
        for i in range(n):
            along[i] -= half * unit[i]
        for i in range(n):
            for j in range(n):
                matrix[i, j] -= along[i] * unit[j] + unit[i] * along[j]
    release(along)
