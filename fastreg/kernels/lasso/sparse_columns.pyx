"""The columns `roots[:, None] * (X - means)` of a valid CSC matrix X, centred implicitly."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isnan, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.lasso.columns cimport Columns
from fastreg.kernels.lasso.loops cimport (
    FR_SPARSE_VECTORS, fr_lasso_loops, fr_lasso_loops_for, fr_nets, fr_sparse)
from fastreg.kernels.padding cimport aligned

cdef const fr_lasso_loops* loops = fr_lasso_loops_for(lanes)

# A column whose squared mean is this many times its variance is nearly full, and centring it
# implicitly would cancel.
cdef double FAR_OUT = 16
# The sweeps between these pass over the columns that are zero for every penalty.
cdef Py_ssize_t SWEEPS_A_CHECK = 8

VECTORS = FR_SPARSE_VECTORS


cdef Py_ssize_t list_used(const double* coef, const int64_t[::1] among,
                          int64_t* out) noexcept nogil:
    """List and count the columns that have a coefficient under any penalty."""
    cdef Py_ssize_t count = 0, i, t
    cdef bint is_used
    for i in range(among.shape[0]):
        out[count], is_used = among[i], False
        for t in range(FR_SPARSE_VECTORS):
            is_used |= coef[among[i] * FR_SPARSE_VECTORS + t] != 0
        count += is_used
    return count


cdef class SparseReader:
    """Reads the rows that have a positive root. Threads may share out its columns."""

    cdef const double[::1] values, roots
    cdef const int32_t[::1] rows
    cdef const int64_t[::1] starts
    cdef double[:, ::1] known  # each column's `moments`, or NaN
    cdef double weight
    cdef Py_ssize_t n_used

    def __init__(self, const double[::1] values, const int32_t[::1] rows,
                 const int64_t[::1] starts, const double[::1] roots):
        self.values, self.rows, self.starts, self.roots = values, rows, starts, roots
        self.weight = simd.dot(&roots[0], &roots[0], roots.shape[0])
        self.n_used, self.known = np.count_nonzero(roots), np.full((starts.shape[0], 2), np.nan)

    cdef (double, double) moments(self, Py_ssize_t j) noexcept nogil:
        """The mean, and the squared norm about it."""
        if isnan(self.known[j, 0]):
            self.known[j, 0], self.known[j, 1] = self.find_moments(j)
        return self.known[j, 0], self.known[j, 1]

    cdef (double, double) find_moments(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t at, n_stored = 0
        cdef double total = 0, stored = 0, squares = 0, rest = 0, mean, weight
        for at in range(self.starts[j], self.starts[j + 1]):
            weight = self.roots[self.rows[at]] ** 2
            if weight > 0:
                total += weight * self.values[at]
                stored += weight
                n_stored += 1
        mean = total / self.weight
        for at in range(self.starts[j], self.starts[j + 1]):
            weight = self.roots[self.rows[at]] ** 2
            if weight > 0:
                rest += weight * (self.values[at] - mean)
                squares += weight * (self.values[at] - mean) ** 2
        if n_stored < self.n_used:
            return mean, squares + max(self.weight - stored, 0) * mean * mean
        return mean + rest / self.weight, squares - rest * (rest / self.weight)

    def measure(self, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] out):
        """Put these features' means and their squared norms about them in `out`."""
        cdef Py_ssize_t j
        if not (0 <= start <= stop <= self.starts.shape[0] - 1 == out.shape[1]
                and out.shape[0] == 2):
            raise ValueError("an argument does not match the matrix")
        with nogil:
            for j in range(start, stop):
                out[0, j], out[1, j] = self.moments(j)

    def screen(self, Py_ssize_t start, Py_ssize_t stop, const double[::1] scale,
               const double[:, ::1] vectors, float[:, ::1] out):
        """`vectors.T @ (X * scale)[:, start:stop]` into `out`, for the vectors it has rows for."""
        if not (0 <= start <= stop < self.starts.shape[0] <= min(out.shape[1], scale.shape[0]) + 1
                and vectors.shape[0] == self.roots.shape[0]
                and out.shape[0] <= vectors.shape[1] == FR_SPARSE_VECTORS):
            raise ValueError("an argument does not match the matrix")
        cdef fr_sparse matrix = fr_sparse(&self.values[0], &self.rows[0], &self.starts[start])
        with nogil:
            loops.screen_sparse(&matrix, stop - start, &scale[start], &vectors[0, 0], out.shape[0],
                                &out[0, start], out.shape[1])


cdef class SparseColumns(Columns):
    """A copy of some features. The residual is `partial + lift * roots`."""

    cdef readonly object origins
    cdef const double[::1] target, roots
    cdef double[::1] values, offsets, partial, scattered
    cdef int32_t[::1] rows
    cdef int64_t[::1] starts
    cdef fr_sparse matrix
    cdef double weight, lift

    def __init__(self, SparseReader reader, const int64_t[::1] features, bint centre,
                 const double[::1] target):
        cdef Py_ssize_t m = features.shape[0], n = reader.roots.shape[0], size = 0, i, j
        if target.shape[0] != n:
            raise ValueError("target does not match the matrix")
        for i in range(m):
            if not 0 <= features[i] < reader.starts.shape[0] - 1:
                raise IndexError(f"feature {features[i]} is out of range")
        self.hold_norms(np.empty(m))
        self.n_rows, self.target, self.roots, self.weight = n, target, reader.roots, reader.weight
        self.partial, self.scattered = np.array(target), np.zeros(n)
        self.origins, self.offsets = np.zeros(m), np.zeros(m)
        self.target_squares = simd.dot(&target[0], &target[0], n)
        cdef double[::1] origins = self.origins
        cdef double mean, squares
        with nogil:
            for i in range(m):
                j = features[i]
                mean, squares = reader.moments(j)
                self.norm[i] = sqrt(max(squares, 0) + (not centre) * self.weight * mean * mean)
                origins[i] = centre * mean
                if self.weight * origins[i] ** 2 > FAR_OUT * squares:
                    size += n
                else:
                    self.offsets[i] = origins[i]
                    size += reader.starts[j + 1] - reader.starts[j]
        self.values, self.rows = np.empty(size + 1), np.empty(size + 1, np.int32)
        self.starts = np.zeros(m + 1, np.int64)
        with nogil:
            for i in range(m):
                if self.offsets[i] == origins[i]:
                    self.copy_stored(reader, features[i], i)
                else:
                    self.copy_centred(reader, features[i], i, origins[i])
        self.matrix = fr_sparse(&self.values[0], &self.rows[0], &self.starts[0])
        self.step_work = 60 + 6.0 * self.starts[m] / max(m, 1)
        self.cross_work = 4 * self.step_work  # as dense columns share their loads, and these do not

    def descend(self, const double[:, ::1] terms, coef, const double[::1] l1, const double[::1] l2,
                double tol, Py_ssize_t most_sweeps):
        """Near solutions for up to `VECTORS` penalties, all from `coef`, and the sweeps taken.

        A stored value costs little more for all of them than for one. Stops once a sweep moves
        by less than `tol` of y's norm.
        """
        cdef Py_ssize_t m = self.count, count = l1.shape[0], n_sweeps = 0, n_active = 0, i, t
        if not (terms.shape[0] == m and terms.shape[1] == 4
                and 0 < count == l2.shape[0] <= FR_SPARSE_VECTORS):
            raise ValueError("an argument does not match the columns")
        cdef const double[::1] start = np.concatenate([coef, self.residual_of(coef)])
        cdef double[::1] room = np.empty((start.shape[0] + 1) * FR_SPARSE_VECTORS)
        cdef const int64_t[::1] usable = np.flatnonzero(self.norms)
        cdef int64_t[::1] active = np.empty(m + 1, np.int64)
        cdef bint is_full = False, is_still = False
        cdef fr_nets nets
        nets.terms, nets.norms, nets.coef = &terms[0, 0], self.norm, aligned(&room[0])
        nets.partial = nets.coef + m * FR_SPARSE_VECTORS
        for i in range(start.shape[0] * FR_SPARSE_VECTORS):
            nets.coef[i] = start[i // FR_SPARSE_VECTORS]
        for t in range(FR_SPARSE_VECTORS):
            nets.l1[t], nets.l2[t], nets.lift[t] = l1[t % count], l2[t % count], 0
        while n_sweeps < most_sweeps and not (is_full and is_still):
            is_full = is_still or n_sweeps < 2 or n_sweeps % SWEEPS_A_CHECK == 2
            # The slower the descent, the more it gains by going too far.
            nets.overshoot = 1.1 + 0.6 * n_sweeps / (n_sweeps + 120)
            with nogil:
                loops.sweep_nets(&self.matrix, &self.offsets[0], self.weight,
                                 &usable[0] if is_full else &active[0],
                                 usable.shape[0] if is_full else n_active, &nets)
                if is_full:
                    n_active = list_used(nets.coef, usable, &active[0])
            n_sweeps, is_still = n_sweeps + 1, True
            for t in range(count):
                is_still &= not nets.moved[t] > tol * tol * self.target_squares
            PyErr_CheckSignals()
        found = np.asarray(room)[nets.coef - &room[0]:][:m * FR_SPARSE_VECTORS]
        return found.reshape(m, FR_SPARSE_VECTORS).T[:count].copy(), n_sweeps

    cdef void copy_stored(self, SparseReader reader, Py_ssize_t j, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t at, size = self.starts[slot]
        for at in range(reader.starts[j], reader.starts[j + 1]):
            self.rows[size] = reader.rows[at]
            self.values[size] = self.roots[reader.rows[at]] * reader.values[at]
            size += self.roots[reader.rows[at]] > 0
        self.starts[slot + 1] = size

    cdef void copy_centred(self, SparseReader reader, Py_ssize_t j, Py_ssize_t slot,
                           double mean) noexcept nogil:
        cdef Py_ssize_t at, i, first = self.starts[slot]
        cdef double* column = &self.values[first]
        for i in range(self.n_rows):
            self.rows[first + i], column[i] = i, -self.roots[i] * mean
        for at in range(reader.starts[j], reader.starts[j + 1]):
            i = reader.rows[at]
            if self.roots[i] > 0:
                column[i] = self.roots[i] * (reader.values[at] - mean)
        self.offsets[slot] = simd.dot(column, &self.roots[0], self.n_rows) / self.weight
        self.starts[slot + 1] = first + self.n_rows

    cdef void reset(self, const int64_t* chosen, const double* values, Py_ssize_t count,
                    bint from_target) noexcept nogil:
        cdef Py_ssize_t i
        cdef double lift = 0
        if from_target:
            memcpy(&self.partial[0], &self.target[0], self.n_rows * sizeof(double))
        else:
            memset(&self.partial[0], 0, self.n_rows * sizeof(double))
        loops.subtract_sparse(&self.matrix, chosen, values, count, &self.partial[0])
        for i in range(count):
            lift += values[i] * self.offsets[chosen[i]]
        self.lift = lift

    cdef void move(self, Py_ssize_t j, double amount) noexcept nogil:
        cdef int64_t column = j
        loops.subtract_sparse(&self.matrix, &column, &amount, 1, &self.partial[0])
        self.lift += amount * self.offsets[j]

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        cdef int64_t column = j
        cdef double slope
        SparseColumns.slopes(self, &column, 1, &slope)
        return slope

    cdef void slopes(self, const int64_t* chosen, Py_ssize_t count, double* out) noexcept nogil:
        # The residual is centred, so the columns need not be.
        cdef Py_ssize_t i
        cdef double lift = self.lift * self.weight
        loops.sparse_dots(&self.matrix, chosen, count, &self.partial[0], out)
        for i in range(count):
            out[i] += lift * self.offsets[chosen[i]]

    cdef double rss(self) noexcept nogil:
        self.copy_residual(&self.scattered[0])
        cdef double total = simd.dot(&self.scattered[0], &self.scattered[0], self.n_rows)
        memset(&self.scattered[0], 0, self.n_rows * sizeof(double))
        return total

    cdef void cross(self, const int64_t* among, Py_ssize_t n_among, const int64_t* some,
                    Py_ssize_t n_some, double** out) noexcept nogil:
        cdef Py_ssize_t i, at
        cdef double[2] signs = [-1, 1]
        for i in range(n_some):
            loops.subtract_sparse(&self.matrix, some + i, &signs[0], 1, &self.scattered[0])
            loops.sparse_dots(&self.matrix, among, n_among, &self.scattered[0], out[i])
            loops.subtract_sparse(&self.matrix, some + i, &signs[1], 1, &self.scattered[0])
            for at in range(n_among):
                out[i][at] -= self.offsets[among[at]] * self.offsets[some[i]] * self.weight

    cdef void copy_residual(self, double* out) noexcept nogil:
        cdef const double* roots = &self.roots[0]
        cdef double amount = -self.lift
        memcpy(out, &self.partial[0], self.n_rows * sizeof(double))
        loops.subtract_multiples(&roots, &amount, 1, self.n_rows, out)
