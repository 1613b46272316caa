"""Gathers small batches of numbers, since a pass has a fixed cost."""

import numpy as np

from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport FR_FLOAT64, fr_matrix, lanes, simd
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.linear.loops cimport fr_linear_loops, fr_linear_loops_for
from fastreg.kernels.table cimport NUMBERS, Panel, Table

cdef const fr_linear_loops* loops = fr_linear_loops_for(lanes)

cdef enum:
    # The most values that a vector holds.
    OVERHANG = 8


cdef class Waiting:
    """Features, targets and weights, each by rows, in which order batches are copied fastest."""

    cdef list arrays
    cdef double* parts[3]
    cdef Py_ssize_t widths[3]
    cdef double[::1] no_shift
    cdef Py_ssize_t capacity
    cdef readonly Py_ssize_t n_rows

    def __init__(self, Table table not None, Py_ssize_t n_values):
        self.widths = [table.n_features, table.n_targets, table.weighted]
        self.capacity = max(n_values // (1 + table.n_features + table.n_targets), 512)

    @property
    def rows(self):
        return [array[:self.n_rows] for array in self.arrays]

    def add(self, Table table not None):
        """False unless the rows are few, have room, and are plain numbers of moderate size."""
        cdef Py_ssize_t n = table.n_rows, start = self.n_rows, index, part, width
        cdef const Panel* panel
        if (table.n_features != self.widths[0] or table.n_targets != self.widths[1]
                or table.weighted != self.widths[2] or table.n_sparse
                or not 0 < 3 * n <= self.capacity or start + n > self.capacity):
            return False
        if self.arrays is None:
            self.no_shift = np.zeros(self.capacity // 3)
            self.arrays = [np.empty((self.capacity + OVERHANG, width)) for width in self.widths]
            for part in range(3):
                self.parts[part] = values_of(self.arrays[part])
        for index in range(table.n_panels + table.weighted):
            panel = table.panels + index if index < table.n_panels else &table.weights
            if panel.kind != NUMBERS or panel.n_chunks or panel.is_derived:
                return False
            part = 2 if index == table.n_panels else panel.first > table.n_features
            self.copy(panel.matrix, n, part,
                      0 if part == 2 else panel.first - 1 - part * table.n_features)
        for index in range(n * table.weighted):
            if not self.parts[2][start + index] >= 0:
                return False
        for part in range(2 + table.weighted):
            width = self.widths[part]
            memset(self.parts[part] + (start + n) * width, 0, OVERHANG * sizeof(double))
            if not loops.is_moderate(self.parts[part] + start * width, n * width):
                return False
        self.n_rows += n
        return True

    cdef void copy(self, fr_matrix matrix, Py_ssize_t n, Py_ssize_t part,
                   Py_ssize_t column) noexcept:
        """Packs the transpose; as one run, if the rows follow each other on both sides."""
        cdef Py_ssize_t width = self.widths[part], length = matrix.width
        cdef Py_ssize_t step = matrix.column_stride if length > 1 else matrix.row_stride
        if length == width and matrix.row_stride == width * step:
            n, length = 1, n * width
        cdef double* out = self.parts[part] + self.n_rows * width + column
        matrix = fr_matrix(matrix.data, step, matrix.row_stride, n, matrix.dtype, 0)
        if n == 1 and step == 8 and matrix.dtype == FR_FLOAT64:
            memcpy(out, matrix.data, length * sizeof(double))
        else:
            simd.pack(&matrix, 0, NULL, length, &self.no_shift[0], out, width)
