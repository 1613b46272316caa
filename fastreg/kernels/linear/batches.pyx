"""Gathers small batches of numbers, since a pass has a fixed cost."""

import numpy as np

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.linear.loops cimport fr_linear_loops, fr_linear_loops_for
from fastreg.kernels.table cimport NUMBERS, Panel, Table

cdef const fr_linear_loops* loops = fr_linear_loops_for(lanes)

cdef enum:
    BUFFER_VALUES = 1 << 17
    # The most values that a vector holds.
    OVERHANG = 8


cdef class Waiting:
    """Rows of `[weight, features, targets]`, all of one width."""

    cdef double[:, ::1] columns
    cdef double[::1] no_shift
    cdef Py_ssize_t capacity
    cdef readonly Py_ssize_t n_rows

    def __init__(self, Py_ssize_t width):
        self.capacity = max(BUFFER_VALUES // width, 512) // 16 * 16
        self.no_shift = np.zeros(width)

    @property
    def rows(self):
        return np.asarray(self.columns)[:, :self.n_rows].T

    def add(self, Table table not None):
        """False unless the rows are few, have room, and are plain numbers of moderate size."""
        cdef Py_ssize_t n = table.n_rows, start = self.n_rows, width = self.no_shift.shape[0]
        cdef Py_ssize_t ld = self.capacity + OVERHANG, first = not table.weighted, index, j
        cdef const Panel* panel
        if (width != 1 + table.n_features + table.n_targets or table.n_sparse
                or not 0 < 8 * n <= self.capacity or start + n > self.capacity):
            return False
        if not start:
            self.columns = np.empty((width, ld))
        for j in range(width):
            for index in range(start + n, start + n + OVERHANG):
                self.columns[j, index] = 0
        for index in range(table.n_panels + table.weighted):
            panel = table.panels + index if index < table.n_panels else &table.weights
            if panel.kind != NUMBERS or panel.n_chunks or panel.is_derived:
                return False
            simd.pack(&panel.matrix, 0, NULL, n, &self.no_shift[0],
                      &self.columns[panel.first, start], ld)
        for j in range(n * table.weighted):
            if not self.columns[0, start + j] >= 0:
                return False
        if not loops.is_moderate(&self.columns[first, start], ld, n, width - first):
            return False
        self.n_rows += n
        return True
