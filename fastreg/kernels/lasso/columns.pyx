"""The few operations that the elastic-net solver needs, for each way of holding X."""

import numpy as np

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.lasso.loops cimport fr_lasso_loops, fr_lasso_loops_for
from fastreg.kernels.scratch cimport release, zeroed

cdef const fr_lasso_loops* loops = fr_lasso_loops_for(lanes)

# A sparse column whose squared mean is this many times its variance is nearly full, and centring
# it implicitly would cancel.
cdef double FAR_OUT = 16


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
        cdef Py_ssize_t p = system.shape[2] - 1, j
        if not (p <= p + target < system.shape[1] == norms.shape[0] == noise.shape[0]):
            raise ValueError("target, norms or noise does not match the system")
        self.system = system
        self.hold_norms(np.empty(p))
        for j in range(p):
            self.norm[j] = norms[j] if norms[j] > noise[j] else 0
        self.coef = <double*>zeroed(5 * p, sizeof(double))
        self.gradient, self.runs = self.coef + p, <const double**>(self.coef + 4 * p)
        self.products = self.coef + 3 * p
        if norms[p + target] > noise[p + target]:
            self.products, self.target_squares = &system[0, p + target, 0], system[0, p + target, p]
        self.step_work, self.cross_work = p / 2.0, 8

    def __dealloc__(self):
        release(self.coef)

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
        self.residual = np.array(target)
        self.target_squares = simd.dot(&target[0], &target[0], self.n_rows)
        self.stores = []
        self.hold_norms(np.zeros(0))
        self.step_work = self.cross_work = self.n_rows

    def grow(self, Py_ssize_t extra):
        """Add this many empty slots."""
        cdef Py_ssize_t old = self.count, ld = (self.n_rows + 7) // 8 * 8, j
        cdef double[::1] store = np.empty(extra * ld + 8)
        cdef double* aligned = <double*>((<size_t>&store[0] + 63) // 64 * 64)
        cdef Py_ssize_t[::1] addresses = np.empty(2 * (old + extra) + 1, np.intp)
        cdef double** column = <double**>&addresses[0]
        for j in range(old + extra):
            column[j] = self.column[j] if j < old else aligned + (j - old) * ld
        self.stores.append(store)
        self.hold_norms(np.concatenate([self.norms, np.zeros(extra)]))
        self.addresses, self.column = addresses, column
        self.runs = <const double**>(column + self.count)

    cdef void reset(self, const int64_t* chosen, const double* values, Py_ssize_t count,
                    bint from_target) noexcept nogil:
        cdef Py_ssize_t i
        if from_target:
            memcpy(&self.residual[0], &self.target[0], self.n_rows * sizeof(double))
        else:
            memset(&self.residual[0], 0, self.n_rows * sizeof(double))
        for i in range(count):
            self.runs[i] = self.column[chosen[i]]
        loops.subtract_multiples(self.runs, values, count, self.n_rows, &self.residual[0])

    cdef void move(self, Py_ssize_t j, double amount) noexcept nogil:
        loops.subtract_multiples(<const double**>self.column + j, &amount, 1, self.n_rows,
                                &self.residual[0])

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        return simd.dot(self.column[j], &self.residual[0], self.n_rows)

    cdef void slopes(self, const int64_t* chosen, Py_ssize_t count, double* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef const double* residual = &self.residual[0]
        for i in range(count):
            self.runs[i] = self.column[chosen[i]]
        loops.dots(self.runs, count, &residual, 1, self.n_rows, &out)

    cdef double rss(self) noexcept nogil:
        return simd.dot(&self.residual[0], &self.residual[0], self.n_rows)

    cdef void cross(self, const int64_t* among, Py_ssize_t n_among, const int64_t* some,
                    Py_ssize_t n_some, double** out) noexcept nogil:
        cdef Py_ssize_t i, first = 0, count
        cdef const double* group[12]
        for i in range(n_among):
            self.runs[i] = self.column[among[i]]
        while first < n_some:
            count = min(12, n_some - first)
            for i in range(count):
                group[i] = self.column[some[first + i]]
            loops.dots(self.runs, n_among, group, count, self.n_rows, out + first)
            first += count

    cdef void copy_residual(self, double* out) noexcept nogil:
        memcpy(out, &self.residual[0], self.n_rows * sizeof(double))


cdef class SparseColumns(Columns):
    """`roots[:, None] * (X - means)` for a valid CSC matrix X, centred implicitly if at all.

    `spreads` are the norms about the means either way. The residual is `partial + lift * roots`.
    """

    def __init__(self, const double[::1] values, const int32_t[::1] rows,
                 const int64_t[::1] starts, const double[::1] roots, bint centre,
                 const double[::1] target):
        cdef Py_ssize_t p = starts.shape[0] - 1, n = roots.shape[0], j, at, i, size = 0
        cdef double root, total, stored, squares, absent
        self.means, self.spreads = np.empty(p), np.empty(p)
        cdef double[::1] means = self.means, spreads = self.spreads
        self.hold_norms(np.empty(p))
        self.target, self.roots = target, roots
        self.partial, self.scattered, self.offsets = np.array(target), np.zeros(n), np.zeros(p)
        self.starts = np.zeros(p + 1, np.int64)
        self.target_squares = simd.dot(&target[0], &target[0], n)
        self.weight = simd.dot(&roots[0], &roots[0], n)
        with nogil:
            for j in range(p):
                total = stored = squares = 0
                for at in range(starts[j], starts[j + 1]):
                    root = roots[rows[at]]
                    if root > 0:
                        total += root * root * values[at]
                        stored += root * root
                        size += 1
                means[j] = total / self.weight
                for at in range(starts[j], starts[j + 1]):
                    if roots[rows[at]] > 0:
                        squares += (roots[rows[at]] * (values[at] - means[j])) ** 2
                absent = self.weight - stored
                if absent > 1e-13 * self.weight:
                    squares += absent * means[j] ** 2
                spreads[j] = sqrt(squares)
                self.norm[j] = sqrt(squares + (not centre) * self.weight * means[j] ** 2)
                if centre and self.weight * means[j] ** 2 > FAR_OUT * squares:
                    size = self.starts[j] + n
                elif centre:
                    self.offsets[j] = means[j]
                self.starts[j + 1] = size
        self.values, self.rows = np.empty(size + 1), np.empty(size + 1, np.int32)
        with nogil:
            for j in range(p):
                size = self.starts[j]
                if centre and self.offsets[j] != means[j]:
                    for i in range(n):
                        self.rows[size + i], self.values[size + i] = i, -roots[i] * means[j]
                    for at in range(starts[j], starts[j + 1]):
                        if roots[rows[at]] > 0:
                            self.values[size + rows[at]] = roots[rows[at]] * (values[at] - means[j])
                    total = simd.dot(&self.values[size], &roots[0], n)
                    self.offsets[j] = total / self.weight
                    means[j] += self.offsets[j]
                    self.norm[j] = spreads[j] = sqrt(max(
                        simd.dot(&self.values[size], &self.values[size], n)
                        - total * self.offsets[j], 0))
                    continue
                for at in range(starts[j], starts[j + 1]):
                    if roots[rows[at]] > 0:
                        self.rows[size], self.values[size] = rows[at], roots[rows[at]] * values[at]
                        size += 1
        self.step_work = self.cross_work = 60 + 6.0 * self.starts[p] / p

    cdef inline double product(self, Py_ssize_t j, const double* vector) noexcept nogil:
        cdef const double* values = &self.values[0]
        cdef const int32_t* rows = &self.rows[0]
        cdef Py_ssize_t at = self.starts[j], stop = self.starts[j + 1]
        cdef double even = 0, odd = 0
        while at + 1 < stop:
            even += values[at] * vector[rows[at]]
            odd += values[at + 1] * vector[rows[at + 1]]
            at += 2
        if at < stop:
            even += values[at] * vector[rows[at]]
        return even + odd

    cdef inline void subtract(self, Py_ssize_t j, double amount, double* vector) noexcept nogil:
        cdef const double* values = &self.values[0]
        cdef const int32_t* rows = &self.rows[0]
        cdef Py_ssize_t at
        for at in range(self.starts[j], self.starts[j + 1]):
            vector[rows[at]] -= amount * values[at]

    cdef void reset(self, const int64_t* chosen, const double* values, Py_ssize_t count,
                    bint from_target) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.target.shape[0]):
            self.partial[i] = self.target[i] if from_target else 0
        self.lift = 0
        for i in range(count):
            SparseColumns.move(self, chosen[i], values[i])

    cdef void move(self, Py_ssize_t j, double amount) noexcept nogil:
        self.subtract(j, amount, &self.partial[0])
        self.lift += amount * self.offsets[j]

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        # The residual is centred, so the column need not be.
        return self.product(j, &self.partial[0]) + self.lift * self.offsets[j] * self.weight

    cdef double rss(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(self.partial.shape[0]):
            total += (self.partial[i] + self.lift * self.roots[i]) ** 2
        return total

    cdef void cross(self, const int64_t* among, Py_ssize_t n_among, const int64_t* some,
                    Py_ssize_t n_some, double** out) noexcept nogil:
        cdef Py_ssize_t i, at
        cdef double* scattered = &self.scattered[0]
        for i in range(n_some):
            self.subtract(some[i], -1, scattered)
            for at in range(n_among):
                out[i][at] = (self.product(among[at], scattered)
                              - self.offsets[among[at]] * self.offsets[some[i]] * self.weight)
            self.subtract(some[i], 1, scattered)
