"""Products of a table, `[1, features, targets] - shift`, with a few vectors.

With `weigh`, each row is first multiplied by the root of its weight. Categorical and sparse columns
cost their stored values only, and ignore `shift`.
"""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_FLOAT32, FR_FLOAT64, simd
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.padding cimport aligned
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport NUMBERS, Table

cdef enum:
    OUTPUTS_AT_ONCE = 24


cdef Packer packer_for(Table table, shift, Py_ssize_t n_rows):
    cdef Py_ssize_t width = 1 + table.n_features - table.n_sparse + table.n_targets
    # Columns that lie apart are read faster in long runs than a block in L1 would allow.
    cdef Py_ssize_t cells = 3072 if table.row_major else 32768
    cdef Packer packer = Packer(table, shift, True, min(n_rows, max(cells // width, 1), 1024))
    packer.reads_ahead = True
    return packer


cdef bint is_one_matrix(Table table) noexcept:
    """Whether the table is contiguous rows of floats, which `row_dots` reads without packing."""
    return table.n_panels == 1 and table.panels.kind == NUMBERS and table.n_features >= 8 and (
        (table.panels.matrix.dtype == FR_FLOAT64 and table.panels.matrix.column_stride == 8)
        or (table.panels.matrix.dtype == FR_FLOAT32 and table.panels.matrix.column_stride == 4))


def multiply(Table table, Py_ssize_t start, Py_ssize_t stop, const double[:, ::1] coef,
             double[:, :] out, shift=None, const int64_t[::1] rows=None,
             bint weigh=False):
    """Set `out[t, r]` to row `start + r` times `coef[t]`. Return whether all of it is finite."""
    cdef Py_ssize_t n_out = coef.shape[0], t, j
    if (coef.shape[1] != 1 + table.n_features + table.n_targets or out.shape[0] != n_out
            or out.shape[1] != stop - start or (stop - start > 1 and out.strides[1] != 8)):
        raise ValueError("coef or out does not match the table")
    cdef bint finite = True
    if (n_out == 1 and shift is None and rows is None and not weigh and is_one_matrix(table)
            and 0 <= start <= stop <= table.n_rows):
        with nogil:
            finite = simd.row_dots(&table.panels.matrix, start, stop - start, &coef[0, 1],
                                   coef[0, 0], &out[0, 0])
        return finite

    cdef Packer packer = packer_for(table, shift, stop - start)
    cdef Rows selected = packer.select(start, stop, rows)
    cdef Py_ssize_t width = packer.width, ld = packer.ld
    cdef double* dense = <double*>zeroed(n_out * width + OUTPUTS_AT_ONCE * ld + 8, sizeof(double))
    cdef double* result = aligned(dense + n_out * width)
    cdef double* run
    with nogil:
        for t in range(n_out):
            for j in range(width):
                dense[t * width + j] = coef[t, packer.place[j]]
        while packer.advance(&selected):
            if weigh:
                packer.apply_weights()
            for t in range(n_out):
                run = result + t % OUTPUTS_AT_ONCE * ld
                if run == result:
                    simd.combine(packer.block, ld, packer.n_padded, width, dense + t * width, width,
                                 min(OUTPUTS_AT_ONCE, n_out - t), result, ld)
                if packer.scatter:
                    packer.multiply_entries(&coef[t, 0], run)
                finite &= simd.copy_finite(run, packer.n_rows, &out[t, packer.first_row - start])
    release(dense)
    return finite


def multiply_transposed(Table table, Py_ssize_t start, Py_ssize_t stop,
                        const double[:, ::1] vectors, shift=None,
                        bint weigh=False):
    """Return `vectors[:, start:stop]` times those rows of the table."""
    cdef Packer packer = packer_for(table, shift, stop - start)
    cdef Rows selected = packer.select(start, stop, None)
    cdef Py_ssize_t n_out = vectors.shape[0], width = packer.width, ld = packer.ld, t, j
    cdef Py_ssize_t ld_dense = n_out + FR_COLUMN_SLACK
    if vectors.shape[1] != table.n_rows:
        raise ValueError("vectors do not match the table")
    out = np.zeros((n_out, 1 + table.n_features + table.n_targets))
    cdef double[:, ::1] products = out
    cdef double* other = <double*>zeroed(
        ld_dense * (ld + width + FR_COLUMN_SLACK), sizeof(double))
    cdef double* dense = other + ld_dense * ld
    with nogil:
        while packer.advance(&selected):
            if weigh:
                packer.apply_weights()
            for t in range(n_out):
                memset(other + t * ld, 0, packer.n_padded * sizeof(double))
                memcpy(other + t * ld, &vectors[t, packer.first_row],
                       packer.n_rows * sizeof(double))
            simd.cross(packer.block, ld, packer.n_padded, width, other, n_out, dense, ld_dense)
            for t in range(n_out if packer.scatter else 0):
                packer.spread_entries(other + t * ld, &products[t, 0])
        for t in range(n_out):
            for j in range(width):
                products[t, packer.place[j]] = dense[j * ld_dense + t]
    release(other)
    return out


def centred_squares(Table table, Py_ssize_t start, Py_ssize_t stop, const double[::1] means):
    """Return weighted squares about `means` over the stored values, and the weight of those."""
    cdef Packer packer = packer_for(table, means, stop - start)
    cdef Rows selected = packer.select(start, stop, None)
    out = np.zeros((2, means.shape[0]))
    cdef double[:, ::1] totals = out
    cdef double[::1] dense = np.zeros(packer.width)
    cdef Py_ssize_t r, e, j
    cdef double root
    with nogil:
        while packer.advance(&selected):
            packer.apply_weights()
            simd.squares(packer.block, packer.ld, packer.n_padded, packer.width, &dense[0])
            for r in range(packer.n_rows if packer.scatter else 0):
                root = packer.block[r]
                for e in range(packer.read_weighted_entries(r)):
                    j = packer.entries[e].column
                    totals[0, j] += (packer.entries[e].value - root * means[j]) ** 2
                    totals[1, j] += root * root
        for j in range(packer.width):
            totals[0, packer.place[j]], totals[1, packer.place[j]] = dense[j], dense[0]
    return out


def row_roots(Table table):
    """Return the root of each row's weight, the rows used and dropped, and the total log weight."""
    out = np.ones(table.n_rows)
    if not (table.weighted or table.drop_missing):
        return out, table.n_rows, 0, 0.0
    cdef Packer packer = packer_for(table, None, table.n_rows)
    cdef Rows selected = packer.select(0, table.n_rows, None)
    cdef double[::1] roots = out
    with nogil:
        while packer.advance(&selected):
            packer.apply_weights()
            memcpy(&roots[packer.first_row], packer.block, packer.n_rows * sizeof(double))
    return out, packer.n_used, packer.n_dropped, packer.log_weights
