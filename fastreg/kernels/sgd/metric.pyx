"""The preconditioner of dense columns: H, an estimate of their covariance plus the L2 penalty."""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memset

from fastreg.kernels.blas cimport trsv
from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.lapack cimport cholesky
from fastreg.kernels.sgd.loops cimport fr_sgd_loops, fr_sgd_loops_for

cdef const fr_sgd_loops* loops = fr_sgd_loops_for(lanes)

# As shares of a column's mean square: the variance that rounding could explain, and the ridge that
# lets dependent columns be factored.
cdef double ROUNDING = 1e-13
cdef double RIDGE = 1e-12
VARIANCE_NOISE = ROUNDING


cdef inline double shrunk(double value, double by) noexcept nogil:
    return value - min(max(value, -by), by)


cdef class Metric:
    """`H = diag(flat) + root @ root.T`, about `centre`. Where `flat` is infinite, nothing moves.

    With a `reducer`, the inverse of H is `diag(1 / flat) - reducer.T @ reducer`. Without, `root` is
    a lower triangle. `dimension` is the mean squared length of a row under that inverse.
    """

    def __init__(self, const double[::1] centre, bint has_intercept, const double[::1] flat,
                 const double[:, ::1] root, const double[:, ::1] reducer, double dimension):
        cdef Py_ssize_t j
        self.centre, self.has_intercept, self.dimension = centre, has_intercept, dimension
        self.flat, self.root, self.reducer = flat, root, reducer
        self.size, self.rank, self.is_full = root.shape[0], root.shape[1], reducer is None
        self.diagonal = np.empty(self.size)
        for j in range(self.size):
            self.diagonal[j] = flat[j] + simd.dot(&root[j, 0], &root[j, 0], self.rank)

    cdef void solve(self, double* vector, double* work) noexcept nogil:
        """Multiply `vector` by the inverse of H. `work` holds `rank` values."""
        cdef Py_ssize_t j, size = self.size
        if not self.is_full:
            for j in range(self.rank):
                work[j] = simd.dot(&self.reducer[j, 0], vector, size)
            for j in range(size):
                vector[j] /= self.flat[j]
            for j in range(self.rank):
                loops.add_multiple(size, -work[j], &self.reducer[j, 0], vector)
        elif size:
            for j in range(size):
                if self.flat[j] == INFINITY:
                    vector[j] = 0
            trsv(b"U", b"T", size, &self.root[0, 0], size, vector)
            trsv(b"U", b"N", size, &self.root[0, 0], size, vector)

    cdef bint shrink(self, const double* coef, double* slope, double l1, double budget,
                     double* move, double* work) noexcept nogil:
        """Minimise `slope'move + move'H move / 2 + l1 |coef + move|₁` by coordinate descent.

        It stops after about `budget` multiplications, and tells whether it had settled by then.
        `slope` becomes the smooth part's gradient at the new point, so the next call finishes what
        this one leaves. `work` holds `rank` values.
        """
        cdef Py_ssize_t j, length, sweep = 0
        cdef double gradient, change, largest = 0, enough = 0
        memset(move, 0, self.size * sizeof(double))
        memset(work, 0, self.rank * sizeof(double))
        for j in range(self.size):
            if coef[j]:
                enough = max(enough, 1e-24 * coef[j] * coef[j] * self.diagonal[j])
        while sweep < 2 or (budget > 0 and largest > enough):
            largest = 0
            for j in range(self.size):
                if self.flat[j] == INFINITY:
                    continue
                length = j + 1 if self.is_full else self.rank
                gradient = slope[j] + self.flat[j] * move[j] + simd.dot(
                    &self.root[j, 0], work, length)
                change = shrunk(coef[j] + move[j] - gradient / self.diagonal[j],
                                l1 / self.diagonal[j]) - coef[j] - move[j]
                if change != 0:
                    move[j] = -coef[j] if change == -coef[j] - move[j] else move[j] + change
                    loops.add_multiple(length, change, &self.root[j, 0], work)
                    largest = max(largest, change * change * self.diagonal[j])
                budget -= 2 * length + 100
            enough = max(enough, 1e-12 * largest)
            sweep += 1
        for j in range(self.size):
            if self.flat[j] != INFINITY:
                slope[j] += self.flat[j] * move[j] + simd.dot(
                    &self.root[j, 0], work, j + 1 if self.is_full else self.rank)
        return largest <= enough


def full_metric(const double[:, ::1] products, bint has_intercept, double l2):
    """From all the products of `[1, columns]`, which must be finite."""
    cdef Py_ssize_t i, j, size = products.shape[0] - 1, n_moving = 0
    cdef double[:, ::1] space = np.zeros((size + 2, size)), root = space[2:]
    cdef double[::1] centre = space[0], flat = space[1]
    cdef double per_weight = 1 / products[0, 0], square, ridge = RIDGE
    for j in range(size):
        centre[j] = products[0, j + 1] * per_weight * has_intercept
        square = products[j + 1, j + 1] * per_weight
        if square - centre[j] * centre[j] > ROUNDING * square:
            n_moving += 1
        else:
            flat[j] = INFINITY
    while True:
        for j in range(size):
            for i in range(j + 1):
                root[j, i] = 0 if flat[i] + flat[j] else (
                    products[j + 1, i + 1] * per_weight - centre[i] * centre[j])
            root[j, j] += 1 if flat[j] else l2 + ridge * products[j + 1, j + 1] * per_weight
        if not size or not cholesky(b"U", size, &root[0, 0], size):
            return Metric(centre, has_intercept, flat, root, None, n_moving + has_intercept)
        if ridge > 1:
            raise ValueError("the products of the columns are no covariance")
        ridge *= 100
