"""One read of the rows for a loss's value, its gradient and, if wanted, its Hessian."""

import numpy as np

from fastreg.kernels.linear.in_place import strides_in_place

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport (
    FR_COLUMN_SLACK, FR_FLOAT64, fr_dtype, fr_matrix, fr_upcoming, lanes, simd,
)
from fastreg.kernels.losses.pointwise cimport FR_LOGISTIC, FR_POISSON, compiled, evaluate, fr_loss
from fastreg.kernels.packer cimport Entry, Packer, Rows
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport Table


cdef extern from "glm.h" nogil:
    enum:
        FR_PARTIALS

    ctypedef struct fr_rows:
        const char** starts
        Py_ssize_t width
        fr_dtype dtype

    ctypedef struct fr_glm_loops:
        void predict(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*, double*,
                     fr_upcoming*, Py_ssize_t) nogil
        void project(double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double*, double*, double*,
                     fr_upcoming*, Py_ssize_t) nogil
        void predict_rows(const fr_rows*, Py_ssize_t, const double*, const double*, double*,
                          fr_upcoming*, Py_ssize_t) nogil
        void project_rows(const fr_rows*, Py_ssize_t, const double*, const double*, double*,
                          fr_upcoming*, Py_ssize_t) nogil
        double scaled_squares(const double*, const double*, Py_ssize_t) nogil

    const fr_glm_loops* fr_glm_loops_for(int lanes)


cdef const fr_glm_loops* loops = fr_glm_loops_for(lanes)

cdef enum:
    FEWEST_COLUMNS_IN_PLACE = 20  # fewer are faster to pack
    MOST_ROWS_IN_PLACE = 64


cdef Py_ssize_t block_rows(Table table, bint products, bint scatter, bint in_place) noexcept:
    cdef Py_ssize_t width = 1 + table.n_features - scatter * table.n_sparse
    if products and width > 24:
        return 384 if width > 200 else 256 if width > 100 else 128
    if in_place:
        return min(1024 // width, MOST_ROWS_IN_PLACE)
    # Columns that lie apart are read in runs of several cache lines.
    return max(16 if table.row_major else 64, min(128, 3072 // width))


cdef bint has_long_runs(Table table):
    """Whether each row is one run of floats or doubles, long enough to be read where it lies."""
    if table.n_features < FEWEST_COLUMNS_IN_PLACE or strides_in_place(table) is None:
        return False
    return table.panels.matrix.column_stride == (
        8 if table.panels.matrix.dtype == FR_FLOAT64 else 4)


cdef bint fits(const double[::1] vector, Py_ssize_t n_rows) noexcept:
    return vector is None or vector.shape[0] == n_rows


cdef class LossSums:
    """One thread's sums over rows whose prediction is `([1, features] - shift) @ coef + offset`.

    Vectors follow `numbers`, the table's rows to use, if that is given. A row of weight zero is
    ignored, whatever it holds. With `products`, the rows of `[1, features - shift, residual]` go
    through the one-pass kernel, weighted by curvature. With `scatter`, sparse columns are taken
    entry by entry. `curvatures` and `residuals` are outputs.
    """

    cdef Packer packer
    cdef fr_loss loss
    cdef const double[::1] coef, targets, offsets, weights
    cdef const int64_t[::1] numbers
    cdef double[::1] curvatures, residuals, gradient
    cdef double[:, ::1] products  # of the block's columns
    cdef double[:, ::1] mixed, pairs  # of each entry's column with those, and with the others'
    cdef bint multiplies, in_place
    cdef double value, squares
    cdef double* memory
    cdef double* predictions
    cdef double* slopes
    cdef double* bends
    cdef double* block_weights
    cdef double* dense_coef
    cdef double* partials

    def __init__(self, Table table not None, const int64_t[::1] numbers, loss,
                 const double[::1] shift, const double[::1] coef not None,
                 const double[::1] targets not None, const double[::1] offsets,
                 const double[::1] weights, bint products, bint scatter,
                 double[::1] curvatures=None, double[::1] residuals=None):
        cdef Py_ssize_t n_rows = table.n_rows if numbers is None else numbers.shape[0], j
        if table.n_targets or coef.shape[0] != 1 + table.n_features:
            raise ValueError("coef does not match the table")
        if not (fits(targets, n_rows) and fits(offsets, n_rows) and fits(weights, n_rows)
                and fits(curvatures, n_rows) and fits(residuals, n_rows)):
            raise ValueError("a vector does not match the rows")
        self.in_place = not products and has_long_runs(table)
        self.packer = Packer(table, shift, scatter,
                             min(n_rows, block_rows(table, products, scatter, self.in_place)))
        self.loss, self.coef, self.numbers = compiled(loss), coef, numbers
        self.multiplies = products
        self.targets, self.offsets, self.weights = targets, offsets, weights
        self.curvatures, self.residuals = curvatures, residuals
        # Memory is kept busy throughout: by packing and by both loops, or else by the products.
        self.packer.reads_ahead = not products
        self.gradient = np.zeros(coef.shape[0])
        cdef Py_ssize_t ld = self.packer.ld, width = self.packer.width
        if products:
            self.products = np.zeros((width + 1 + FR_COLUMN_SLACK,) * 2)
        if products and self.packer.scatter:
            self.mixed = np.zeros((coef.shape[0], width + 1))
            self.pairs = np.zeros((coef.shape[0] + 1,) * 2)
        cdef Py_ssize_t n_partials = 0 if self.in_place else FR_PARTIALS * width
        self.memory = <double*>zeroed(4 * ld + n_partials + width + 8, sizeof(double))
        self.predictions = aligned(self.memory)
        self.slopes = self.predictions + ld
        self.bends = self.slopes + ld
        self.block_weights = self.bends + ld
        self.partials = self.block_weights + ld
        self.dense_coef = self.partials + n_partials
        for j in range(width):
            self.dense_coef[j] = coef[self.packer.place[j]]
        for j in range(ld):
            self.block_weights[j] = 1

    def __dealloc__(self):
        release(self.memory)

    def add(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Packer packer = self.packer
        cdef Rows selected = packer.select(start, stop, self.numbers)
        with nogil:
            while packer.take(&selected):
                if self.weights is not None:
                    memcpy(self.block_weights, &self.weights[packer.first_row],
                           packer.n_rows * sizeof(double))
                if self.in_place:
                    self.absorb_in_place(packer.plan_fetch(&selected))
                else:
                    packer.fill(True)
                    self.absorb(packer.plan_fetch(&selected))

    cdef void absorb_in_place(self, fr_upcoming* upcoming) noexcept nogil:
        """The packer's block stays zero, and stands in for rows that are absent or unused."""
        cdef fr_matrix matrix = self.packer.table.panels.matrix
        cdef const int64_t* numbers = self.packer.row_numbers
        cdef const char* starts[MOST_ROWS_IN_PLACE]
        cdef fr_rows rows = fr_rows(&starts[0], matrix.width, matrix.dtype)
        cdef Py_ssize_t r, n_rows = padded(self.packer.n_rows, 8), share = upcoming.bytes // 2
        for r in range(n_rows):
            starts[r] = <const char*>self.packer.block
            if r < self.packer.n_rows and self.block_weights[r] != 0:
                starts[r] = matrix.data + matrix.row_stride * (
                    numbers[r] if numbers else self.packer.first_row + r)
        loops.predict_rows(&rows, n_rows, self.packer.shift, self.dense_coef, self.predictions,
                           upcoming, share)
        self.evaluate_rows()
        loops.project_rows(&rows, n_rows, self.packer.shift, self.slopes, &self.gradient[0],
                           upcoming, share)

    cdef void absorb(self, fr_upcoming* upcoming) noexcept nogil:
        cdef Py_ssize_t ld = self.packer.ld, width = self.packer.width
        cdef Py_ssize_t n_padded = self.packer.n_padded
        cdef Py_ssize_t share = 0 if self.multiplies else upcoming.bytes // (
            4 if self.packer.table.row_major else 2)
        cdef double* block = self.packer.block
        if self.weights is not None:
            self.clear_unused()
        loops.predict(block, ld, n_padded, width, self.dense_coef, self.predictions, upcoming,
                      share)
        if self.packer.scatter:
            self.packer.multiply_entries(&self.coef[0], self.predictions)
        self.evaluate_rows()
        if self.packer.scatter:
            self.packer.spread_entries(self.slopes, &self.gradient[0])
        loops.project(block, ld, n_padded, width, self.slopes,
                      self.bends if self.multiplies else NULL, self.partials, upcoming, share)
        if self.multiplies:
            self.add_products(upcoming)

    cdef void clear_unused(self) noexcept nogil:
        cdef Py_ssize_t r, n_rows = self.packer.n_rows, n_unused = 0
        cdef double* block = self.packer.block
        for r in range(n_rows):
            n_unused += self.block_weights[r] == 0
        if n_unused:
            for r in range(n_rows):
                block[r] = self.block_weights[r] != 0
            simd.weigh(block, self.packer.ld, self.packer.n_padded, self.packer.width)

    cdef void evaluate_rows(self) noexcept nogil:
        cdef Py_ssize_t r, n_rows = self.packer.n_rows, first = self.packer.first_row
        cdef Py_ssize_t n_padded = self.packer.n_padded
        cdef double* predictions = self.predictions
        cdef const double* targets = &self.targets[first]
        cdef const double* offsets
        cdef double* residuals
        if self.offsets is not None:
            offsets = &self.offsets[first]
            for r in range(n_rows):
                predictions[r] += offsets[r]
        self.value += evaluate(self.loss, n_rows, predictions, targets,
                               NULL if self.weights is None else self.block_weights, NULL,
                               self.slopes, self.bends)
        memset(self.slopes + n_rows, 0, (n_padded - n_rows) * sizeof(double))
        memset(self.bends + n_rows, 0, (n_padded - n_rows) * sizeof(double))
        self.squares += loops.scaled_squares(
            self.slopes,
            self.bends if self.loss.kind in (FR_LOGISTIC, FR_POISSON) else self.block_weights,
            n_padded)
        if self.curvatures is not None:
            memcpy(&self.curvatures[first], self.bends, n_rows * sizeof(double))
        if self.residuals is not None:
            residuals = &self.residuals[first]
            for r in range(n_rows):
                residuals[r] = targets[r] - predictions[r]

    cdef void add_products(self, fr_upcoming* upcoming) noexcept nogil:
        """The residuals go in the first of the block's spare columns."""
        cdef Py_ssize_t r, ld = self.packer.ld, width = self.packer.width
        cdef Py_ssize_t n_rows = self.packer.n_rows, n_padded = self.packer.n_padded
        cdef const double* targets = &self.targets[self.packer.first_row]
        cdef const double* predictions = self.predictions
        cdef const double* roots = self.bends
        cdef double* column = self.packer.block + width * ld
        for r in range(n_rows):
            column[r] = roots[r] * (targets[r] - predictions[r])
        memset(column + n_rows, 0, (n_padded - n_rows) * sizeof(double))
        simd.gram(self.packer.block, ld, n_padded, width + 1, width + 1, &self.products[0, 0],
                  self.products.shape[1], upcoming)
        if self.packer.scatter:
            self.add_entries()

    cdef void add_entries(self) noexcept nogil:
        cdef Py_ssize_t r, e, f, j, ld = self.packer.ld, width = self.packer.width
        cdef const Entry* entries = self.packer.entries
        cdef const double* block = self.packer.block
        cdef double* row
        cdef double value
        for r in range(self.packer.n_rows):
            for e in range(self.packer.read_weighted_entries(r)):
                row, value = &self.mixed[entries[e].column, 0], entries[e].value
                for j in range(width + 1):
                    row[j] += value * block[j * ld + r]
                row = &self.pairs[entries[e].column, 0]
                for f in range(e + 1):
                    row[entries[f].column] += value * entries[f].value

    def finish(self):
        """Return the loss, Pearson's sum of squares, the gradient and the lower products.

        Pearson's sum is of each squared derivative over its expected curvature; for the robust
        losses, over its weight.
        """
        cdef Py_ssize_t i, j, column, size = self.coef.shape[0] + 1
        for j in range(0 if self.in_place else self.packer.width):
            for i in range(FR_PARTIALS):
                self.gradient[self.packer.place[j]] += self.partials[j * FR_PARTIALS + i]
        if not self.multiplies:
            return self.value, self.squares, self.gradient.base, None
        if not self.packer.scatter:
            return self.value, self.squares, self.gradient.base, self.products.base[:size, :size]
        for j in range(self.packer.width + 1):
            column = size - 1 if j == self.packer.width else self.packer.place[j]
            for i in range(size - 1):
                self.pairs[max(i, column), min(i, column)] += self.mixed[i, j]
            for i in range(j + 1):
                self.pairs[column, column if i == j else self.packer.place[i]] = self.products[j, i]
        return self.value, self.squares, self.gradient.base, self.pairs.base
