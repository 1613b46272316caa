"""A network with one hidden layer: its predictions, and its squared error with the gradient."""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, lanes, simd
from fastreg.kernels.optimize.crew cimport Crew, item
from fastreg.kernels.optimize.objective cimport Objective, aligned_zeros
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.padding cimport padded
from fastreg.kernels.table cimport Table


# networks.h documents each member.
cdef extern from "networks.h" nogil:
    ctypedef enum fr_activation:
        pass

    ctypedef struct fr_entry:
        pass

    ctypedef struct fr_network_loops:
        void activate(fr_activation, const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*,
                      double*) nogil
        void propagate(const double*, Py_ssize_t, const double*, Py_ssize_t, Py_ssize_t,
                       Py_ssize_t, Py_ssize_t, double*) nogil
        void gather(const fr_entry*, Py_ssize_t, const double*, Py_ssize_t, double*,
                    Py_ssize_t) nogil
        void scatter(const fr_entry*, Py_ssize_t, double*, Py_ssize_t, const double*,
                     Py_ssize_t) nogil

    const fr_network_loops* fr_network_loops_for(int lanes)

cdef const fr_network_loops* loops = fr_network_loops_for(lanes)

ACTIVATIONS = ("tanh", "logistic", "softplus", "relu")
cdef Py_ssize_t BLOCK_ROWS = 128


def inner_layer(Py_ssize_t width, Py_ssize_t n_units):
    """Zeros, with a row for each of `[1, features]`, a column for each unit, and some spare."""
    return aligned_zeros(width, padded(n_units, FR_COLUMN_SLACK))


cdef class Band:
    """Rows `start:stop` of a table or of `numbers`, and room to take them through the network.

    `inner` is an `inner_layer` over `[1, features] - shift`; `outer` has a row for each target,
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
        cdef Py_ssize_t n_units = outer.shape[1] - 1, n_targets = outer.shape[0]
        if (inner.shape[0] != 1 + table.n_features
                or inner.shape[1] != padded(n_units, FR_COLUMN_SLACK)
                or table.n_targets not in (0, n_targets)):
            raise ValueError("the weights do not match the table")
        cdef Packer packer = Packer(table, shift, True, min(stop - start, BLOCK_ROWS))
        self.packer, self.rows = packer, packer.select(start, stop, numbers)
        self.numbers = numbers
        self.activation = <fr_activation><int>ACTIVATIONS.index(activation)
        self.inner, self.outer, self.dense = inner, outer, np.empty((n_units, packer.lead))
        self.units = aligned_zeros(1 + n_units + FR_COLUMN_SLACK, packer.ld)
        self.slopes = aligned_zeros(n_units + FR_COLUMN_SLACK, packer.ld)
        self.outputs = aligned_zeros(n_targets + FR_COLUMN_SLACK, packer.ld)
        self.dense_sums = np.zeros((n_units + FR_COLUMN_SLACK, packer.lead + FR_COLUMN_SLACK))
        self.sparse_sums = inner_layer(inner.shape[0] if packer.scatter and table.n_targets else 0,
                                       n_units)
        self.outer_sums = np.zeros((n_targets, 1 + n_units))

    cdef void read_weights(self) noexcept nogil:
        cdef Py_ssize_t k, j
        for k in range(self.dense.shape[0]):
            for j in range(self.packer.lead):
                self.dense[k, j] = self.inner[self.packer.place[j], k]

    cdef void forward(self) noexcept nogil:
        """Fill `units` and `outputs` for the packer's block, times whatever its column 0 holds."""
        cdef Py_ssize_t ld = self.packer.ld, n = self.packer.n_padded, lead = self.packer.lead
        cdef Py_ssize_t n_units = self.dense.shape[0], r
        cdef const double* block = self.packer.block
        for r in range(n):
            self.units[0, r] = block[r]
        simd.combine(block, ld, n, lead, &self.dense[0, 0], lead, n_units, &self.units[1, 0], ld)
        for r in range(self.packer.n_rows if self.packer.scatter else 0):
            loops.gather(<fr_entry*>self.packer.entries, self.packer.read_weighted_entries(r),
                         &self.inner[0, 0], self.inner.shape[1], &self.units[1, r], ld)
        loops.activate(self.activation, block, ld, n, n_units, &self.units[1, 0],
                       &self.slopes[0, 0])
        simd.combine(&self.units[0, 0], ld, n, 1 + n_units, &self.outer[0, 0], 1 + n_units,
                     self.outer.shape[0], &self.outputs[0, 0], ld)

    def predict(self, double[:, ::1] out):
        """Fill these rows of `out`, of shape (n, k). A row that is not finite gets NaN."""
        cdef Rows rows = self.rows
        cdef Py_ssize_t r, t
        cdef double[::1] checks = np.empty(self.packer.ld), zeros = np.zeros(self.inner.shape[0])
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
        if self.packer.scatter:
            memset(&self.sparse_sums[0, 0], 0, self.inner.shape[0] * self.inner.strides[0])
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
            for r in range(self.packer.n_rows if self.packer.scatter else 0):
                loops.scatter(<fr_entry*>self.packer.entries, self.packer.read_weighted_entries(r),
                              &self.sparse_sums[0, 0], self.inner.shape[1], &self.slopes[0, r], ld)


cdef class NetworkLoss(Objective):
    """`(weighted squared error + alpha |weights|²) / (2 total_weight)`, biases unpenalised.

    The parameters are each unit's weights, then each target's, for the columns
    `(table - origins) * factors`. The table's rows, or those in `numbers`, are split at `edges`
    into bands for the crew.
    """

    cdef list bands
    cdef Py_ssize_t n_bands
    cdef Crew crew
    cdef const double[::1] factors
    cdef double[::1] unshifted
    cdef double[:, ::1] inner, outer
    cdef double alpha, total_weight

    def __init__(self, Table table, const double[::1] origins, const double[::1] factors,
                 Py_ssize_t n_units, str activation, double alpha, double total_weight, edges,
                 Crew crew not None, numbers=None):
        cdef Py_ssize_t j, width = 1 + table.n_features
        if factors.shape[0] != width + table.n_targets or not table.n_targets:
            raise ValueError("factors do not match the table")
        self.inner = inner_layer(width, n_units)
        self.outer = np.zeros((table.n_targets, 1 + n_units))
        self.size = n_units * width + table.n_targets * (1 + n_units)
        self.factors, self.alpha, self.total_weight = factors, alpha, total_weight
        self.bands = [Band(table, origins, start, stop, activation, self.inner, self.outer,
                           numbers)
                      for start, stop in zip(edges, edges[1:])]
        self.n_bands, self.crew = len(self.bands), crew
        cdef Band first = self.bands[0]
        # The packer cannot shift indicators and sparse columns, so their means go in the biases.
        self.unshifted = np.array(origins[:width])
        for j in range(first.packer.lead):
            self.unshifted[first.packer.place[j]] = 0

    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil:
        cdef Py_ssize_t n_units = self.outer.shape[1] - 1, width = self.inner.shape[0], k, j
        cdef Py_ssize_t n_inner = n_units * width
        cdef double total = 0, offset
        cdef double* row
        for k in range(n_units):
            offset = 0
            for j in range(width):
                self.inner[j, k] = x[k * width + j] * self.factors[j]
                offset += self.inner[j, k] * self.unshifted[j]
            self.inner[0, k] -= offset
        memcpy(&self.outer[0, 0], x + n_inner, (self.size - n_inner) * sizeof(double))

        self.crew.run(run_band, <void*>self, self.n_bands)
        memset(gradient, 0, self.size * sizeof(double))
        for k in range(self.n_bands):
            total += add_sums(<Band>item(<void*>self.bands, k), gradient)
        for k in range(n_units):
            row = gradient + k * width
            for j in range(1, width):
                row[j] = (row[j] - row[0] * self.unshifted[j]) * self.factors[j]
            total += self.penalise(x + k * width, row, width)
        for k in range(self.outer.shape[0]):
            j = n_inner + k * (1 + n_units)
            total += self.penalise(x + j, gradient + j, 1 + n_units)
        for j in range(self.size):
            gradient[j] /= self.total_weight
        return total / (2 * self.total_weight)

    cdef double penalise(self, const double* x, double* gradient, Py_ssize_t n) noexcept nogil:
        """The penalty on a bias and the weights that follow it; also adds half its gradient."""
        cdef Py_ssize_t j
        for j in range(1, n):
            gradient[j] += self.alpha * x[j]
        return self.alpha * simd.dot(x + 1, x + 1, n - 1)


cdef void run_band(void* loss, Py_ssize_t index, Py_ssize_t lane) noexcept nogil:
    (<Band>item(<void*>(<NetworkLoss>loss).bands, index)).differentiate(
        &(<NetworkLoss>loss).factors[(<NetworkLoss>loss).inner.shape[0]])


cdef double add_sums(Band band, double* gradient) noexcept nogil:
    cdef Py_ssize_t n_units = band.dense.shape[0], width = band.inner.shape[0], k, j
    for j in range(band.sparse_sums.shape[0]):
        for k in range(n_units):
            gradient[k * width + j] += band.sparse_sums[j, k]
    for k in range(n_units):
        for j in range(band.packer.lead):
            gradient[k * width + band.packer.place[j]] += band.dense_sums[k, j]
    for k in range(band.outer.shape[0]):
        for j in range(1 + n_units):
            gradient[n_units * width + k * (1 + n_units) + j] += band.outer_sums[k, j]
    return band.squares
