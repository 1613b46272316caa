"""Householder QR of a table's weighted rows, a block at a time."""

import numpy as np

from fastreg.kernels.lapack cimport qr_update
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.table cimport Table

cdef enum:
    BLOCK_VALUES = 80_000


cdef inline Py_ssize_t panel_for(Py_ssize_t width) noexcept:
    return min(width, 4 if width <= 64 else 8 if width <= 200 else 24)


def add_rows(double[::1, :] triangle, double[::1, :] rows):
    """Replace `triangle` by the R of `[triangle; rows]`. `rows` is overwritten."""
    cdef Py_ssize_t n = rows.shape[0], width = rows.shape[1], panel = panel_for(width)
    if not (n and 0 < width == triangle.shape[0] == triangle.shape[1]):
        raise ValueError("the rows do not match the triangle")
    cdef double[::1] work = np.empty(2 * panel * width)
    with nogil:
        qr_update(n, width, panel, &triangle[0, 0], &rows[0, 0], n, &work[0])


cdef class Triangle:
    """One thread's triangular factor of `[1, features, targets] - shift`."""

    cdef Packer packer
    cdef Py_ssize_t panel
    cdef double[::1, :] factor
    cdef double[::1] work

    def __init__(self, Table table, const double[::1] shift):
        cdef Py_ssize_t width = 1 + table.n_features + table.n_targets
        # Threads queue for OpenBLAS's one lock in most of its calls, so make few and long ones.
        cdef Py_ssize_t n_rows = min(max(BLOCK_VALUES // width, 512), 4096)
        self.packer = Packer(table, shift, False, min(table.n_rows, n_rows))
        self.packer.reads_ahead = True
        self.panel = panel_for(width)
        self.factor = np.zeros((width, width), order="F")
        self.work = np.empty(2 * self.panel * width)

    def add(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Packer packer = self.packer
        cdef Rows selected = packer.select(start, stop, None)
        with nogil:
            while packer.advance(&selected):
                packer.apply_weights()
                qr_update(packer.n_rows, packer.width, self.panel, &self.factor[0, 0],
                          packer.block, packer.ld, &self.work[0])

    def finish(self):
        """Return the factor, the rows used, the rows dropped, and the sum of the log weights."""
        cdef Packer packer = self.packer
        return np.asarray(self.factor), packer.n_used, packer.n_dropped, packer.log_weights
