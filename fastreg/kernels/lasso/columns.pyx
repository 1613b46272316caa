"""The few operations that the elastic-net solver needs, for each way of holding X."""

import numpy as np

from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.lasso.loops cimport fr_lasso_loops, fr_lasso_loops_for
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed

cdef const fr_lasso_loops* loops = fr_lasso_loops_for(lanes)


cdef class Columns:
    cdef int hold_norms(self, object norms) except -1:
        cdef double[::1] view = norms
        self.norms, self.norm, self.count = norms, &view[0], view.shape[0]
        return 0

    def all_slopes(self):
        """Each column's product with the residual that the last solve left."""
        out = np.empty(self.count)
        cdef double[::1] values = out
        cdef Py_ssize_t j
        with nogil:
            for j in range(self.count):
                values[j] = self.slope(j) if self.norm[j] > 0 else 0
        return out

    def residual_of(self, coef):
        """Needs columns with rows."""
        cdef const int64_t[::1] chosen = np.flatnonzero(np.reshape(coef, self.count))
        cdef const double[::1] values = coef[chosen]
        out = np.empty(self.n_rows)
        cdef double[::1] cells = out
        self.reset(&chosen[0], &values[0], chosen.shape[0], True)
        self.copy_residual(&cells[0])
        return out

    cdef void reset(self, const int64_t* chosen, const double* values, Py_ssize_t count,
                    bint from_target) noexcept nogil:
        pass

    cdef void move(self, Py_ssize_t j, double amount) noexcept nogil:
        pass

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        return 0

    cdef void slopes(self, const int64_t* chosen, Py_ssize_t count, double* out) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = self.slope(chosen[i])

    cdef double rss(self) noexcept nogil:
        return 0

    cdef void cross(self, const int64_t* among, Py_ssize_t n_among, const int64_t* some,
                    Py_ssize_t n_some, double** out) noexcept nogil:
        pass

    cdef void copy_residual(self, double* out) noexcept nogil:
        pass


cdef class GramColumns(Columns):
    """Known by their cross-products alone: the `system`, `norms` and `noise` of an `Equations`."""

    def __init__(self, const double[:, :, ::1] system, const double[::1] norms,
                 const double[::1] noise, Py_ssize_t target):
        cdef Py_ssize_t p = system.shape[2] - 1
        if not (p <= p + target < system.shape[1] == norms.shape[0] == noise.shape[0]):
            raise ValueError("target, norms or noise does not match the system")
        self.describe(system, &norms[0], &noise[0], target)

    cdef int describe(self, const double[:, :, ::1] system, const double* norms,
                      const double* noise, Py_ssize_t target) except -1:
        cdef Py_ssize_t p = system.shape[2] - 1, j
        self.system = system
        self.hold_norms(np.empty(p))
        for j in range(p):
            self.norm[j] = norms[j] if norms[j] > noise[j] else 0
        self.memory = zeroed(5 * p + 16, sizeof(double))
        self.coef = aligned(self.memory)
        self.gradient = aligned(self.coef + p)
        self.products, self.runs = self.gradient + 2 * p, <const double**>(self.gradient + 3 * p)
        if norms[p + target] > noise[p + target]:
            self.products, self.target_squares = &system[0, p + target, 0], system[0, p + target, p]
        self.step_work, self.cross_work = p / 2.0, 8
        return 0

    def __dealloc__(self):
        release(self.memory)

    cdef void reset(self, const int64_t* chosen, const double* values, Py_ssize_t count,
                    bint from_target) noexcept nogil:
        cdef Py_ssize_t i
        memset(self.coef, 0, self.count * sizeof(double))
        for i in range(count):
            self.coef[chosen[i]] = values[i]
        self.n_nonzero, self.from_target, self.has_gradient = count, from_target, False

    cdef void find_gradient(self) noexcept nogil:
        cdef Py_ssize_t p = self.count, j, count = 0
        cdef double* values = self.gradient + p
        for j in range(p):
            self.gradient[j] = self.products[j] if self.from_target else 0
            if self.coef[j] != 0:
                self.runs[count], values[count] = &self.system[0, j, 0], self.coef[j]
                count += 1
        if 2 * count > p > 64:
            loops.subtract_symmetric(&self.system[0, 0, 0], p + 1, p, self.coef, self.gradient)
        else:
            loops.subtract_multiples(self.runs, values, count, p, self.gradient)
        self.has_gradient = True

    cdef void move(self, Py_ssize_t j, double amount) noexcept nogil:
        cdef const double* run = &self.system[0, j, 0]
        self.coef[j] += amount
        if self.has_gradient:
            loops.subtract_multiples(&run, &amount, 1, self.count, self.gradient)

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        if not self.has_gradient:
            self.find_gradient()
        return self.gradient[j]

    cdef void slopes(self, const int64_t* chosen, Py_ssize_t count, double* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef const double* coef = self.coef
        if self.has_gradient or 2 * count >= self.n_nonzero:
            Columns.slopes(self, chosen, count, out)
            return
        for i in range(count):
            self.runs[i] = &self.system[0, chosen[i], 0]
        loops.dots(self.runs, count, &coef, 1, self.count, &out)
        for i in range(count):
            out[i] = self.from_target * self.products[chosen[i]] - out[i]

    cdef double rss(self) noexcept nogil:
        if not self.has_gradient:
            self.find_gradient()
        return (self.target_squares - simd.dot(self.coef, self.products, self.count)
                - simd.dot(self.coef, self.gradient, self.count))

    cdef void cross(self, const int64_t* among, Py_ssize_t n_among, const int64_t* some,
                    Py_ssize_t n_some, double** out) noexcept nogil:
        cdef Py_ssize_t i, at
        cdef const double* row
        for i in range(n_some):
            row = &self.system[0, some[i], 0]
            for at in range(n_among):
                out[i][at] = row[among[at]]


cdef class DenseColumns(Columns):
    """A pool of slots, which `screening.gather` fills with copies of the columns that matter."""

    def __init__(self, const double[::1] target):
        self.target, self.n_rows = target, target.shape[0]
        self.target_squares = simd.dot(&target[0], &target[0], self.n_rows)
        self.stores, self.ld = [], padded(self.n_rows, 8)
        self.residual = self.allocate(1)
        self.hold_norms(np.zeros(0))
        self.step_work = self.cross_work = self.n_rows

    cdef double* allocate(self, Py_ssize_t count) except NULL:
        cdef double[::1] store = np.empty(count * self.ld + 8)
        cdef double* first = aligned(&store[0])
        cdef Py_ssize_t j
        for j in range(count):
            memset(first + (j + 1) * self.ld - 8, 0, 8 * sizeof(double))
        self.stores.append(store)
        return first

    def grow(self, Py_ssize_t extra):
        """Add this many empty slots."""
        cdef Py_ssize_t old = self.count, j
        cdef double* first = self.allocate(extra)
        cdef Py_ssize_t[::1] addresses = np.empty(2 * (old + extra) + 1, np.intp)
        cdef double** column = <double**>&addresses[0]
        for j in range(old + extra):
            column[j] = self.column[j] if j < old else first + (j - old) * self.ld
        self.hold_norms(np.concatenate([self.norms, np.zeros(extra)]))
        self.addresses, self.column = addresses, column
        self.runs = <const double**>(column + self.count)

    cdef void reset(self, const int64_t* chosen, const double* values, Py_ssize_t count,
                    bint from_target) noexcept nogil:
        cdef Py_ssize_t i
        if from_target:
            memcpy(self.residual, &self.target[0], self.n_rows * sizeof(double))
        else:
            memset(self.residual, 0, self.n_rows * sizeof(double))
        for i in range(count):
            self.runs[i] = self.column[chosen[i]]
        loops.subtract_multiples(self.runs, values, count, self.ld, self.residual)

    cdef void move(self, Py_ssize_t j, double amount) noexcept nogil:
        loops.subtract_multiples(<const double**>self.column + j, &amount, 1, self.ld,
                                 self.residual)

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        return simd.dot(self.column[j], self.residual, self.ld)

    cdef void slopes(self, const int64_t* chosen, Py_ssize_t count, double* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef const double* residual = self.residual
        for i in range(count):
            self.runs[i] = self.column[chosen[i]]
        loops.dots(self.runs, count, &residual, 1, self.ld, &out)

    cdef double rss(self) noexcept nogil:
        return simd.dot(self.residual, self.residual, self.ld)

    cdef void cross(self, const int64_t* among, Py_ssize_t n_among, const int64_t* some,
                    Py_ssize_t n_some, double** out) noexcept nogil:
        cdef Py_ssize_t i, first = 0, count
        cdef const double* group[24]
        for i in range(n_among):
            self.runs[i] = self.column[among[i]]
        while first < n_some:
            count = min(24 if self.ld <= 4096 else 12, n_some - first)  # as many as stay in L2
            for i in range(count):
                group[i] = self.column[some[first + i]]
            loops.dots(self.runs, n_among, group, count, self.ld, out + first)
            first += count

    cdef void copy_residual(self, double* out) noexcept nogil:
        memcpy(out, self.residual, self.n_rows * sizeof(double))
