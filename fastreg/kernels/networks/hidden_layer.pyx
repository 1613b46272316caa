"""A network with one hidden layer: its predictions, and its squared error with the gradient."""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, lanes, simd
from fastreg.kernels.optimize.objective cimport Objective
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.table cimport Table


# networks.h documents each member.
cdef extern from "networks.h" nogil:
    ctypedef enum fr_activation:
        pass

    ctypedef struct fr_network_loops:
        void activate(fr_activation, const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*,
                      double*) nogil
        void propagate(const double*, Py_ssize_t, const double*, Py_ssize_t, Py_ssize_t,
                       Py_ssize_t, Py_ssize_t, double*) nogil

    const fr_network_loops* fr_network_loops_for(int lanes)

cdef const fr_network_loops* loops = fr_network_loops_for(lanes)

ACTIVATIONS = ("tanh", "logistic", "softplus", "relu")
cdef Py_ssize_t BLOCK_ROWS = 128


cdef double[:, ::1] aligned_columns(Py_ssize_t count, Py_ssize_t ld):
    memory = np.zeros((count + FR_COLUMN_SLACK) * ld + 7)
    cdef double[::1] flat = memory
    cdef Py_ssize_t first = (-<size_t>&flat[0] & 63) // 8
    return memory[first : first + (count + FR_COLUMN_SLACK) * ld].reshape(-1, ld)


cdef class Band:
    """Rows `start:stop` of a table or of `numbers`, and room to take them through the network.

    `inner` has a row for each unit, over `[1, features] - shift`; `outer` has one for each target,
    over `[1, units]`. Both are read anew on each pass.
    """

    cdef Packer packer
    cdef Rows rows
    cdef const int64_t[::1] numbers
    cdef fr_activation activation
    cdef const double[:, ::1] inner, outer
    cdef double[:, ::1] dense, units, slopes, outputs
    cdef double[:, ::1] dense_sums, sparse_sums, outer_sums
    cdef double squares

    def __init__(self, Table table, const double[::1] shift, Py_ssize_t start, Py_ssize_t stop,
                 str activation, const double[:, ::1] inner, const double[:, ::1] outer,
                 const int64_t[::1] numbers=None):
        cdef Py_ssize_t n_units = inner.shape[0], n_targets = outer.shape[0]
        if (inner.shape[1] != 1 + table.n_features or outer.shape[1] != 1 + n_units
                or table.n_targets not in (0, n_targets)):
            raise ValueError("the weights do not match the table")
        cdef Packer packer = Packer(table, shift, True, min(stop - start, BLOCK_ROWS))
        self.packer, self.rows = packer, packer.select(start, stop, numbers)
        self.numbers = numbers
        self.activation = <fr_activation><int>ACTIVATIONS.index(activation)
        self.inner, self.outer, self.dense = inner, outer, np.empty((n_units, packer.lead))
        self.units = aligned_columns(1 + n_units, packer.ld)
        self.slopes = aligned_columns(n_units, packer.ld)
        self.outputs = aligned_columns(n_targets, packer.ld)
        self.dense_sums = np.zeros((n_units + FR_COLUMN_SLACK, packer.lead + FR_COLUMN_SLACK))
        self.sparse_sums = np.zeros((n_units, inner.shape[1] * packer.scatter))
        self.outer_sums = np.zeros((n_targets, 1 + n_units))

    cdef void read_weights(self) noexcept nogil:
        cdef Py_ssize_t k, j
        for k in range(self.dense.shape[0]):
            for j in range(self.packer.lead):
                self.dense[k, j] = self.inner[k, self.packer.place[j]]

    cdef void forward(self) noexcept nogil:
        """Fill `units` and `outputs` for the packer's block, times whatever its column 0 holds."""
        cdef Py_ssize_t ld = self.packer.ld, n = self.packer.n_padded, lead = self.packer.lead, k
        cdef Py_ssize_t n_units = self.dense.shape[0]
        cdef const double* block = self.packer.block
        for k in range(n):
            self.units[0, k] = block[k]
        simd.combine(block, ld, n, lead, &self.dense[0, 0], lead, n_units, &self.units[1, 0], ld)
        for k in range(n_units if self.packer.scatter else 0):
            self.packer.multiply_entries(&self.inner[k, 0], &self.units[1 + k, 0])
        loops.activate(self.activation, block, ld, n, n_units, &self.units[1, 0],
                       &self.slopes[0, 0])
        simd.combine(&self.units[0, 0], ld, n, 1 + n_units, &self.outer[0, 0], 1 + n_units,
                     self.outer.shape[0], &self.outputs[0, 0], ld)

    def predict(self, double[:, ::1] out):
        """Fill these rows of `out`, of shape (n, k). A row that is not finite gets NaN."""
        cdef Rows rows = self.rows
        cdef Py_ssize_t r, t
        cdef double[::1] checks = np.empty(self.packer.ld), zeros = np.zeros(self.inner.shape[1])
        if (self.numbers is not None or out.shape[0] < rows.stop
                or out.shape[1] != self.outer.shape[0]):
            raise ValueError("out does not match the table")
        with nogil:
            self.read_weights()
            while self.packer.advance(&rows):
                self.forward()
                simd.combine(self.packer.block, self.packer.ld, self.packer.n_padded,
                             self.packer.lead, &zeros[0], 0, 1, &checks[0], 0)
                if self.packer.scatter:
                    self.packer.multiply_entries(&zeros[0], &checks[0])
                for r in range(self.packer.n_rows):
                    for t in range(out.shape[1]):
                        out[self.packer.first_row + r, t] = self.outputs[t, r] + checks[r]

    cdef void differentiate(self, const double* target_factors) noexcept nogil:
        """Sum the weighted squares of `output - factor * target`, and half their gradient."""
        cdef Rows rows = self.rows
        cdef Py_ssize_t ld = self.packer.ld, n_units = self.dense.shape[0], n, t, k, r
        cdef double* residuals
        cdef const double* target
        self.read_weights()
        self.squares = 0
        self.dense_sums[:, :] = 0
        self.sparse_sums[:, :] = 0
        self.outer_sums[:, :] = 0
        while self.packer.advance(&rows):
            self.packer.apply_weights()
            self.forward()
            n = self.packer.n_padded
            for t in range(self.outer.shape[0]):
                residuals = &self.outputs[t, 0]
                target = self.packer.block + (self.packer.lead + t) * ld
                for r in range(n):
                    residuals[r] -= target_factors[t] * target[r]
                self.squares += simd.dot(residuals, residuals, n)
                for k in range(1 + n_units):
                    self.outer_sums[t, k] += simd.dot(&self.units[k, 0], residuals, n)
            loops.propagate(&self.outputs[0, 0], self.outer.shape[0], &self.outer[0, 1],
                            1 + n_units, ld, n, n_units, &self.slopes[0, 0])
            simd.cross(&self.slopes[0, 0], ld, n, n_units, self.packer.block, self.packer.lead,
                       &self.dense_sums[0, 0], self.dense_sums.shape[1])
            for k in range(n_units if self.packer.scatter else 0):
                self.packer.spread_entries(&self.slopes[k, 0], &self.sparse_sums[k, 0])


cdef class NetworkLoss(Objective):
    """`(weighted squared error + alpha |weights|²) / (2 total_weight)`, biases unpenalised.

    The parameters are the rows of `inner`, then of `outer`, for the columns
    `(table - origins) * factors`. The table's rows, or those in `numbers`, are split at `edges`;
    if that makes several bands, `spread(count, task)` runs them.
    """

    cdef list bands
    cdef Band first
    cdef object spread
    cdef bint is_split
    cdef const double[::1] factors
    cdef double[::1] unshifted
    cdef double[:, ::1] inner, outer
    cdef double alpha, total_weight

    def __init__(self, Table table, const double[::1] origins, const double[::1] factors,
                 Py_ssize_t n_units, str activation, double alpha, double total_weight, edges,
                 spread, numbers=None):
        cdef Py_ssize_t j, width = 1 + table.n_features
        if factors.shape[0] != width + table.n_targets or not table.n_targets:
            raise ValueError("factors do not match the table")
        self.inner = np.zeros((n_units, width))
        self.outer = np.zeros((table.n_targets, 1 + n_units))
        self.size = n_units * width + table.n_targets * (1 + n_units)
        self.factors, self.alpha, self.total_weight = factors, alpha, total_weight
        self.bands = [Band(table, origins, start, stop, activation, self.inner, self.outer,
                           numbers)
                      for start, stop in zip(edges, edges[1:])]
        self.first, self.is_split, self.spread = self.bands[0], len(self.bands) > 1, spread
        # The packer cannot shift indicators and sparse columns, so their means go in the biases.
        self.unshifted = np.array(origins[:width])
        for j in range(self.first.packer.lead):
            self.unshifted[self.first.packer.place[j]] = 0

    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil:
        cdef Py_ssize_t n_units = self.inner.shape[0], width = self.inner.shape[1], k, j
        cdef Py_ssize_t n_inner = n_units * width
        cdef double total
        cdef double* row
        for k in range(n_units):
            for j in range(width):
                self.inner[k, j] = x[k * width + j] * self.factors[j]
            self.inner[k, 0] -= simd.dot(&self.inner[k, 0], &self.unshifted[0], width)
        for k in range(self.outer.shape[0]):
            for j in range(1 + n_units):
                self.outer[k, j] = x[n_inner + k * (1 + n_units) + j]

        memset(gradient, 0, self.size * sizeof(double))
        if self.is_split:
            with gil:
                total = self.add_bands(gradient)
        else:
            self.first.differentiate(&self.factors[width])
            total = add_sums(self.first, gradient)

        for k in range(n_units):
            row = gradient + k * width
            for j in range(1, width):
                row[j] = (row[j] - row[0] * self.unshifted[j]) * self.factors[j]
        for j in range(self.size):
            if (j % width if j < n_inner else (j - n_inner) % (1 + n_units)) != 0:
                total += self.alpha * x[j] * x[j]
                gradient[j] += self.alpha * x[j]
            gradient[j] /= self.total_weight
        return total / (2 * self.total_weight)

    cdef double add_bands(self, double* gradient) except? -1:
        cdef double total = 0
        self.spread(len(self.bands), self._differentiate)
        for band in self.bands:
            total += add_sums(band, gradient)
        return total

    def _differentiate(self, Py_ssize_t index):
        cdef Band band = self.bands[index]
        with nogil:
            band.differentiate(&self.factors[self.inner.shape[1]])


cdef double add_sums(Band band, double* gradient) noexcept nogil:
    cdef Py_ssize_t n_units = band.inner.shape[0], width = band.inner.shape[1], k, j
    for k in range(n_units):
        for j in range(band.sparse_sums.shape[1]):
            gradient[k * width + j] += band.sparse_sums[k, j]
        for j in range(band.packer.lead):
            gradient[k * width + band.packer.place[j]] += band.dense_sums[k, j]
    for k in range(band.outer.shape[0]):
        for j in range(1 + n_units):
            gradient[n_units * width + k * (1 + n_units) + j] += band.outer_sums[k, j]
    return band.squares
