"""X'(Xw - y) in one reading of X."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport (FR_COLUMN_SLACK, FR_FLOAT32, FR_FLOAT64, FR_INT64, fr_matrix,
                                       lanes, simd)
from fastreg.kernels.optimize.crew cimport Crew, item
from fastreg.kernels.optimize.objective cimport aligned_zeros, first_cell
from fastreg.kernels.optimize.sweeps cimport (fr_optimize_loops, fr_optimize_loops_for, fr_rows,
                                              fr_targets)
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.padding cimport padded
from fastreg.kernels.table cimport COMPRESSED_ROWS, NUMBERS, Panel, Table

cdef const fr_optimize_loops* loops = fr_optimize_loops_for(lanes)

cdef Py_ssize_t BLOCK_CELLS = 4096, FEWEST_BLOCK_ROWS = 64
# Beyond this, a block that fits the cache has too few rows to read columns quickly.
cdef Py_ssize_t WIDEST_PACKED = 512

cdef enum Layout:
    UNSUITED, DENSE_ROWS, SPARSE_ROWS, PACKED

ctypedef fused index:
    int32_t
    int64_t


def dot(const double[::1] a, const double[::1] b):
    """Without NumPy's BLAS, whose threads would fight ours."""
    if a.shape[0] != b.shape[0]:
        raise ValueError("the vectors differ in length")
    return simd.dot(&a[0], &b[0], a.shape[0]) if a.shape[0] else 0.0


cpdef int layout_of(Table table):
    """How `NormalProduct` would read these features; zero if it cannot."""
    cdef fr_matrix cells = table.panels.matrix
    cdef Py_ssize_t size = 4 if cells.dtype == FR_FLOAT32 else 8
    if not table.n_features:
        return UNSUITED
    if table.panels.width == table.n_features:
        if table.panels.kind == COMPRESSED_ROWS:
            if table.panels.columns.dtype == table.panels.row_starts.dtype:
                return SPARSE_ROWS
        elif (table.panels.kind == NUMBERS and cells.dtype in (FR_FLOAT64, FR_FLOAT32)
              and not (table.panels.n_chunks or table.panels.is_derived)
              and cells.column_stride == size
              and not (<Py_ssize_t>cells.data | cells.row_stride) % size):
            return DENSE_ROWS
    return UNSUITED if table.n_sparse or table.n_features > WIDEST_PACKED else PACKED


cdef class NormalProduct:
    """Products with `A = roots[:, None] * (features - origins) * scales`, in chunks of rows.

    The roots are those of the table's weights, and rows of root zero are passed over.
    """

    cdef Table table
    cdef Crew crew
    cdef int layout
    cdef const double[::1] roots, scales
    cdef double[::1] origins, coef
    cdef double[:, ::1] totals  # of each chunk, so that threads do not change the rounding
    cdef fr_targets targets
    cdef list packers
    cdef double[:, :, ::1] block_sums

    def __init__(self, Table table, const double[::1] origins, const double[::1] roots,
                 const double[::1] scales, Crew crew not None, Py_ssize_t n_chunks):
        cdef Py_ssize_t p = table.n_features
        self.table, self.crew, self.layout = table, crew, layout_of(table)
        if not (self.layout and origins.shape[0] == scales.shape[0] == p
                and roots.shape[0] == table.n_rows and n_chunks > 0):
            raise ValueError("the vectors do not match X")
        vectors = aligned_zeros(2 + n_chunks, padded(p + 1, FR_COLUMN_SLACK))
        vectors[0, :p], self.roots, self.scales = origins, roots, scales
        self.origins, self.coef, self.totals = vectors[0], vectors[1], vectors[2:]
        if self.layout == PACKED:
            shift = np.concatenate([[0], origins, np.zeros(table.n_targets)])
            capacity = min(table.n_rows, max(BLOCK_CELLS // p, FEWEST_BLOCK_ROWS))
            self.packers = [Packer(table, shift, True, capacity)
                            for _ in range(min(crew.n_threads, n_chunks))]
            self.block_sums = np.zeros((len(self.packers), p + 1 + FR_COLUMN_SLACK,
                                        FR_COLUMN_SLACK))

    def __call__(self, const double[::1] coef, double[::1] targets, double factor, bint replace):
        """r'r and A'r, for `r = A @ coef - factor * targets`, which may `replace` the targets."""
        cdef Py_ssize_t p = self.table.n_features, n_chunks = self.totals.shape[0], chunk, j
        if coef.shape[0] != p or targets.shape[0] != self.table.n_rows:
            raise ValueError("the vectors do not match X")
        product = np.empty(p)
        cdef double* out = first_cell(product)
        cdef double* totals = &self.totals[0, 0]
        cdef const double* part
        self.targets = fr_targets(&targets[0], factor, replace)
        with nogil:
            for j in range(p):
                self.coef[j] = coef[j] * self.scales[j]
            self.crew.run(run_chunk, <void*>self, n_chunks)
            for chunk in range(1, n_chunks):
                part = &self.totals[chunk, 0]
                for j in range(p + 1):
                    totals[j] += part[j]
            for j in range(p):
                out[j] = totals[j] * self.scales[j]
        return totals[p], product

    cdef void add_dense(self, Py_ssize_t start, Py_ssize_t stop, double* totals) noexcept nogil:
        cdef fr_matrix cells = self.table.panels.matrix
        cdef fr_rows rows = fr_rows(<char*>cells.data + start * cells.row_stride, cells.row_stride,
                                    stop - start, cells.dtype == FR_FLOAT32)
        cdef fr_targets targets = self.targets
        targets.values += start
        loops.normal_product(rows, cells.width, &self.origins[0], &self.roots[start], targets,
                             &self.coef[0], totals)

    cdef void add_packed(self, Packer packer, double* sums, Rows rows,
                         double* totals) noexcept nogil:
        """The residuals take the place of the block's constant column."""
        cdef Py_ssize_t p = self.table.n_features, r
        cdef double* residuals = packer.block
        cdef double* own
        memset(sums, 0, self.block_sums.strides[0])
        while packer.advance(&rows):
            packer.apply_weights()
            simd.combine(packer.block + packer.ld, packer.ld, packer.n_padded, p, &self.coef[0], p,
                         1, residuals, packer.ld)
            own = self.targets.values + packer.first_row
            for r in range(packer.n_rows):
                residuals[r] -= self.targets.factor * own[r]
            if self.targets.replaced:
                memcpy(own, residuals, packer.n_rows * sizeof(double))
            simd.gram(packer.block, packer.ld, packer.n_padded, 1 + p, 1, sums, FR_COLUMN_SLACK,
                      packer.plan_fetch(&rows))
        for r in range(p):
            totals[r] = sums[(1 + r) * FR_COLUMN_SLACK]
        totals[p] = sums[0]

    cdef void add(self, Py_ssize_t chunk, Py_ssize_t lane) noexcept nogil:
        cdef Py_ssize_t n = self.table.n_rows, n_chunks = self.totals.shape[0]
        cdef Rows rows = Rows(NULL, n * chunk // n_chunks, n * (chunk + 1) // n_chunks)
        cdef const Panel* panel = self.table.panels
        cdef double* totals = &self.totals[chunk, 0]
        memset(totals, 0, self.totals.strides[0])
        if self.layout == DENSE_ROWS:
            self.add_dense(rows.start, rows.stop, totals)
        elif self.layout == PACKED:
            self.add_packed(<Packer>item(<void*>self.packers, lane), &self.block_sums[lane, 0, 0],
                            rows, totals)
        elif panel.columns.dtype == FR_INT64:
            add_sparse(self, <const int64_t*>panel.columns.data, rows, totals)
        else:
            add_sparse(self, <const int32_t*>panel.columns.data, rows, totals)


cdef void run_chunk(void* product, Py_ssize_t chunk, Py_ssize_t lane) noexcept nogil:
    (<NormalProduct>product).add(chunk, lane)


cdef void add_sparse(NormalProduct product, const index* columns, Rows rows,
                     double* totals) noexcept nogil:
    cdef const index* starts = <const index*>product.table.panels.row_starts.data
    cdef const double* values = <const double*>product.table.panels.matrix.data
    cdef const double* origins = &product.origins[0]
    cdef const double* roots = &product.roots[0]
    cdef const double* coef = &product.coef[0]
    cdef fr_targets targets = product.targets
    cdef Py_ssize_t p = product.table.n_features, r, e
    cdef double at_origin = simd.dot(origins, coef, p), residual, squares = 0, total = 0
    for r in range(rows.start, rows.stop):
        if roots[r] == 0:
            continue
        residual = -at_origin
        for e in range(starts[r], starts[r + 1]):
            residual += values[e] * coef[columns[e]]
        residual = roots[r] * residual - targets.factor * targets.values[r]
        if targets.replaced:
            targets.values[r] = residual
        squares += residual * residual
        residual *= roots[r]
        total += residual
        for e in range(starts[r], starts[r + 1]):
            totals[columns[e]] += values[e] * residual
    for e in range(p):
        totals[e] -= total * origins[e]
    totals[p] = squares
