"""Finds the few columns of a wide table that a lasso needs, and copies only those.

Columns are numbered as features. `rows` lists the rows in use and `roots` their root weights.
"""

import numpy as np

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport sqrt
from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport (
    FR_FLOAT32, FR_FLOAT64, FR_ROW_STEP, fr_matrix, fr_span, lanes, simd)
from fastreg.kernels.lasso.columns cimport DenseColumns
from fastreg.kernels.lasso.loops cimport (
    FR_SCREEN_COLUMNS, FR_SCREEN_SLACK, fr_lasso_loops, fr_lasso_loops_for, fr_screen)
from fastreg.kernels.padding cimport padded
from fastreg.kernels.table cimport CODES, COMPRESSED_ROWS, NUMBERS, Panel, Table

cdef const fr_lasso_loops* loops = fr_lasso_loops_for(lanes)

SLACK = FR_SCREEN_SLACK
# Where columns share cache lines and pages, each takes this many rows in turn.
cdef Py_ssize_t ROWS_AT_ONCE = 128, COLUMNS_AT_ONCE = 64


cdef class ColumnReader:
    """Reads features of a table of numbers and categories. Threads may share it."""

    cdef Table table
    cdef int64_t[::1] rows      # this and `roots` are padded
    cdef double[::1] roots
    cdef Py_ssize_t n_rows, heaviest, item_size
    cdef readonly Py_ssize_t n_padded
    cdef double weight
    cdef bint by_rows

    def __init__(self, Table table, const int64_t[::1] rows, const double[::1] roots):
        cdef Py_ssize_t n = rows.shape[0], at
        if table.panels.kind == COMPRESSED_ROWS or not 0 < n == roots.shape[0]:
            raise ValueError("expected a dense table, and a root for each of its chosen rows")
        self.table, self.n_rows = table, n
        self.n_padded = padded(n, FR_ROW_STEP)
        self.rows, self.roots = np.full(self.n_padded, rows[0], np.int64), np.zeros(self.n_padded)
        for at in range(n):
            if not (rows[at - 1] if at else -1) < rows[at] < table.n_rows:
                raise IndexError("rows must rise and lie in range")
            self.rows[at], self.roots[at] = rows[at], roots[at]
            if roots[at] > roots[self.heaviest]:
                self.heaviest = at
        self.weight = simd.dot(&roots[0], &roots[0], n)
        cdef fr_matrix matrix = table.panels.matrix
        self.item_size = 8 if matrix.dtype == FR_FLOAT64 else 4
        self.by_rows = (
            table.panels.kind == NUMBERS and table.panels.width == table.n_features
            and table.row_major and matrix.column_stride == self.item_size
            and (matrix.dtype == FR_FLOAT64 or matrix.dtype == FR_FLOAT32)
            and (<size_t>matrix.data | <size_t>matrix.row_stride) % self.item_size == 0)

    cdef fr_matrix band(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef fr_matrix matrix = self.table.panels.matrix
        matrix.data += start * self.item_size
        matrix.width = stop - start
        return matrix

    cdef const Panel* panel_of(self, Py_ssize_t feature) noexcept nogil:
        cdef Py_ssize_t low = 0, high = self.table.n_panels, middle
        while high - low > 1:
            middle = (low + high) // 2
            if self.table.panels[middle].first <= feature + 1:
                low = middle
            else:
                high = middle
        return self.table.panels + low

    cdef void read(self, Py_ssize_t feature, double shift, double* out, Py_ssize_t first=0,
                   Py_ssize_t most=PY_SSIZE_T_MAX) noexcept nogil:
        """Fill in at `most` so many values of a column, from its `first`."""
        cdef const Panel* panel = self.panel_of(feature)
        cdef fr_matrix matrix = panel.matrix
        cdef Py_ssize_t n = min(self.n_rows - first, most), offset = feature + 1 - panel.first
        cdef Py_ssize_t done = 0, end, i, slot
        cdef double origin = shift if panel.kind == NUMBERS else 0
        cdef const int64_t* rows = &self.rows[first]
        cdef const int64_t* chunk
        cdef bint is_run
        out += first
        matrix.width = 1
        if panel.kind == NUMBERS:
            matrix.data += offset * matrix.column_stride
        for i in range(panel.n_chunks):
            chunk, end = panel.chunks + 2 * i, done
            while end < n and rows[end] < chunk[2]:
                end += 1
            matrix.data = <const char*>(chunk[1] - chunk[0] * matrix.row_stride)
            simd.pack(&matrix, 0, rows + done, end - done, &origin, out + done, 0)
            done = end
        if not panel.n_chunks:
            is_run = self.n_rows == self.table.n_rows and not self.table.row_major
            simd.pack(&matrix, first, NULL if is_run else rows, n, &origin, out, 0)
        for i in range(n if panel.kind == CODES else 0):
            slot = <Py_ssize_t>out[i] + 1 if 0 <= out[i] < panel.n_codes - 1 else 0
            out[i] = (panel.lookup[slot] == offset) - shift

    cdef fr_span span_of(self, Py_ssize_t feature) noexcept nogil:
        """The memory of a contiguous feature, else none."""
        cdef const Panel* panel = self.panel_of(feature)
        if panel.kind != NUMBERS or panel.n_chunks or not 0 < panel.matrix.row_stride <= 8:
            return fr_span(NULL, 0)
        return fr_span(panel.matrix.data + (feature + 1 - panel.first) * panel.matrix.column_stride,
                       self.table.n_rows * panel.matrix.row_stride)

    cdef int check(self, const int64_t[::1] features) except -1:
        cdef Py_ssize_t i
        for i in range(features.shape[0]):
            if not 0 <= features[i] < self.table.n_features:
                raise IndexError(f"feature {features[i]} is out of range")
        return 0

    def measure(self, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] out):
        """Put these features' means and their squared norms about them in `out`, which is zeros."""
        if not (0 <= start <= stop <= self.table.n_features == out.shape[1] and out.shape[0] == 2):
            raise ValueError("an argument does not match the table")
        cdef Py_ssize_t n = self.n_rows, i, j
        cdef double[::1] shift = np.zeros(stop - start + 1), column = np.empty(n)
        cdef fr_screen job = fr_screen(NULL, &self.rows[0], &self.roots[0], 0, self.n_padded, 0)
        cdef fr_matrix matrix = self.band(start, stop)
        cdef double origin, step
        with nogil:
            if self.by_rows:
                simd.pack(&matrix, self.rows[self.heaviest], NULL, 1, &shift[0], &out[0, start], 1)
                for j in range(start, stop):
                    shift[j - start], out[0, j] = out[0, j], 0
                loops.measure_rows(&matrix, &job, &shift[0], &out[0, start], &out[1, start])
            for j in range(start, stop):
                if not self.by_rows:
                    self.read(j, 0, &column[0])
                    origin = shift[j - start] = column[self.heaviest]
                    for i in range(n):
                        column[i] = (column[i] - origin) * job.roots[i]
                    out[0, j] = simd.dot(&column[0], job.roots, n)
                    out[1, j] = simd.dot(&column[0], &column[0], n)
                step = out[0, j] / self.weight
                out[0, j], out[1, j] = shift[j - start] + step, out[1, j] - step * out[0, j]

    def copy(self, const int64_t[::1] features):
        """These features, unweighted, one to a row."""
        self.check(features)
        out = np.empty((features.shape[0], self.n_rows))
        cdef double[:, ::1] cells = out
        cdef Py_ssize_t i
        with nogil:
            for i in range(features.shape[0]):
                self.read(features[i], 0, &cells[i, 0])
        return out

    def gather(self, const int64_t[::1] features, const int64_t[::1] slots, const double[::1] shift,
               bint centre, DenseColumns pool, double[::1] origins):
        """Put these features, weighted, in these slots, and note there the means taken out."""
        cdef Py_ssize_t n = self.n_rows, i, at
        self.check(features)
        if not (n == pool.n_rows and slots.shape[0] == features.shape[0]
                and shift.shape[0] == self.table.n_features and origins.shape[0] == pool.count):
            raise ValueError("an argument does not match the table or the pool")
        for i in range(slots.shape[0]):
            if not 0 <= slots[i] < pool.count:
                raise IndexError(f"slot {slots[i]} is out of range")
        cdef const double* root = &self.roots[0]
        cdef double rest = 0
        cdef double* column
        cdef fr_matrix matrix
        cdef Py_ssize_t first = 0, most = ROWS_AT_ONCE if self.table.row_major else n
        with nogil:
            while first < n:
                i = 0
                while i < features.shape[0]:
                    column, at = pool.column[slots[i]], 1
                    # Neighbours that go to neighbouring slots are transposed together.
                    while (self.by_rows and at < min(features.shape[0] - i, COLUMNS_AT_ONCE)
                           and features[i + at] == features[i] + at
                           and pool.column[slots[i + at]] == column + at * pool.ld):
                        at += 1
                    if at > 1:
                        matrix = self.band(features[i], features[i] + at)
                        simd.pack(&matrix, 0, &self.rows[first], min(most, n - first),
                                  &shift[features[i]], column + first, pool.ld)
                    else:
                        self.read(features[i], shift[features[i]], column, first, most)
                    i += at
                first += most
            for i in range(features.shape[0]):
                column = pool.column[slots[i]]
                for at in range(n):
                    column[at] *= root[at]
                if centre:
                    rest = simd.dot(column, root, n) / self.weight
                    loops.subtract_multiples(&root, &rest, 1, n, column)
                origins[slots[i]] = shift[features[i]] + rest
                pool.norm[slots[i]] = sqrt(simd.dot(column, column, n))

    def screen(self, Py_ssize_t start, Py_ssize_t stop, const double[::1] shift,
               const double[::1] scale, const float[:, ::1] vectors, float[:, ::1] out):
        """`vectors @ (roots[:, None] * (X - shift) * scale)[:, start:stop]`, roughly, into `out`.

        `out` starts as zeros, and it and `scale` have `SLACK` spare columns. `start`, and `stop`
        unless it is the last, are multiples of that. `vectors` is padded with zeros to `n_padded`.
        """
        cdef Py_ssize_t p = self.table.n_features, j
        if not (0 <= start <= stop <= p == shift.shape[0] and self.n_padded == vectors.shape[1]
                and out.shape[0] == vectors.shape[0]
                and min(out.shape[1], scale.shape[0]) >= p + FR_SCREEN_SLACK):
            raise ValueError("an argument does not match the table")
        cdef fr_screen job = fr_screen(&vectors[0, 0], &self.rows[0], &self.roots[0],
                                       vectors.shape[0], self.n_padded, out.shape[1])
        cdef fr_matrix matrix = self.band(start, stop)
        if self.by_rows:
            with nogil:
                loops.screen_rows(&matrix, &job, &shift[start], &scale[start], &out[0, start])
            return
        cdef fr_span[FR_SCREEN_COLUMNS] ahead
        cdef double[:, ::1] block = np.zeros((2 * FR_SCREEN_COLUMNS, self.n_padded))
        with nogil:
            while start < stop:
                for j in range(min(<Py_ssize_t>FR_SCREEN_COLUMNS, stop - start)):
                    self.read(start + j, shift[start + j], &block[j, 0])
                for j in range(FR_SCREEN_COLUMNS):
                    ahead[j] = self.span_of(min(start + FR_SCREEN_COLUMNS + j, p - 1))
                loops.screen_columns(&block[0, 0], &job, &scale[start],
                                     <float*>&block[FR_SCREEN_COLUMNS, 0], &out[0, start], ahead)
                start += FR_SCREEN_COLUMNS


cdef inline float pressure(float slope, float error, float up, float down) noexcept nogil:
    up, down = (error + slope) * up, (error - slope) * down
    return up if up > down else down


def pressures(const float[::1] slopes, const float[:, ::1] reach, float error):
    """Each slope, at worst if it errs by `error`, times `reach[0]`, or `-reach[1]` if negative."""
    cdef Py_ssize_t p = reach.shape[1], j
    if slopes.shape[0] < p or reach.shape[0] != 2:
        raise ValueError("slopes and reach do not match")
    out = np.empty(p, np.float32)
    cdef float[::1] values = out
    with nogil:
        for j in range(p):
            values[j] = pressure(slopes[j], error, reach[0, j], reach[1, j])
    return out


def first_breach(const float[:, ::1] slopes, const float[:, ::1] reach, const float[::1] errors,
                 const float[::1] limits):
    """The first row of `slopes` in which one of the `pressures` is above its limit, else -1."""
    cdef Py_ssize_t p = reach.shape[1], row, j, found = -1
    cdef int breached
    if not (slopes.shape[1] >= p and reach.shape[0] == 2
            and slopes.shape[0] == errors.shape[0] == limits.shape[0]):
        raise ValueError("the arrays do not match")
    with nogil:
        for row in range(slopes.shape[0]):
            breached = 0
            for j in range(p):
                breached |= pressure(slopes[row, j], errors[row], reach[0, j],
                                     reach[1, j]) > limits[row]
            if breached:
                found = row
                break
    return found
