"""The p x p part of a Newton step."""

import numpy as np

from libc.math cimport hypot, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.blas cimport trsv
from fastreg.kernels.cholesky cimport (
    Triangle, factor_in_place, fill_whitener, triangle_at, triangle_room,
)
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.scratch cimport release, zeroed

cdef object empty = np.empty
cdef object zeros = np.zeros


cdef class Cholesky:
    """The upper triangle `root`, where `root.T @ root` is `matrix` plus `damping` on its diagonal.

    If rounding leaves that sum indefinite, the least further damping that mends it is added.
    """

    cdef object memory
    cdef Triangle triangle
    cdef Py_ssize_t size

    def __init__(self, const double[:, :] matrix not None, double damping=0):
        cdef Py_ssize_t i, j, size = matrix.shape[0]
        cdef double share = 0, largest = 0
        if matrix.shape[1] != size:
            raise ValueError("the matrix is not square")
        self.memory, self.size = zeros(triangle_room(size)), size
        self.triangle = triangle_at(values_of(self.memory), size)
        cdef Py_ssize_t ld = self.triangle.ld
        cdef double* row
        with nogil:
            for i in range(size):
                largest = max(largest, matrix[i, i])
            while size and share < 1:
                if share:
                    memset(self.triangle.cells, 0, ld * ld * sizeof(double))
                for i in range(size):
                    row = self.triangle.cells + i * ld
                    for j in range(i, size):
                        row[j] = matrix[i, j]
                    row[i] += damping
                    if share:
                        row[i] += share * max(row[i], 1e-15 * largest) + 1e-300
                if factor_in_place(self.triangle):
                    break
                share = max(100 * share, 1e-15)

    @property
    def root(self):
        cdef Py_ssize_t i
        out = zeros((self.size, self.size))
        cdef double* cells = values_of(out)
        for i in range(self.size):
            memcpy(cells + i * (self.size + 1), self.triangle.cells + i * (self.triangle.ld + 1),
                   (self.size - i) * sizeof(double))
        return out

    @property
    def last_column(self):
        """Of `root`."""
        cdef Py_ssize_t i
        out = empty(self.size)
        cdef double* values = values_of(out)
        for i in range(self.size):
            values[i] = self.triangle.cells[i * self.triangle.ld + self.size - 1]
        return out

    @property
    def least_pivot(self):
        """The least curvature along a coordinate, once the earlier ones have adjusted to it."""
        cdef Py_ssize_t j
        cdef double least = 1e150
        for j in range(self.size):
            least = min(least, self.triangle.cells[j * (self.triangle.ld + 1)])
        return least * least

    def solve(self, const double[:] vector not None, bint half=False):
        """Divide by the leading block that is as large as `vector`; with `half`, by its root."""
        cdef Py_ssize_t j, size = vector.shape[0]
        if size > self.size:
            raise ValueError("the vector is too long")
        out = empty(size)
        cdef double* values = values_of(out)
        for j in range(size):
            values[j] = vector[j]
        if size:
            if not half:
                trsv(b"L", b"N", size, self.triangle.cells, self.triangle.ld, values)
            trsv(b"L", b"T", size, self.triangle.cells, self.triangle.ld, values)
        return out

    def inverse_root(self):
        """Return the inverse of `root`."""
        cdef Py_ssize_t j
        memory, out = zeros(triangle_room(self.size)), zeros((self.size, self.size))
        cdef Triangle copy = triangle_at(values_of(memory), self.size)
        cdef double* inverse = values_of(out)
        with nogil:
            memcpy(copy.cells, self.triangle.cells, copy.ld * copy.ld * sizeof(double))
            for j in range(self.size):
                copy.scales[j], copy.pivots[j] = 1, j + 1
            fill_whitener(copy, self.size, inverse)
        return out

    def update(self, const double[::1] step not None, const double[::1] change not None):
        """By BFGS, so that the matrix maps `step` to `change`."""
        if step.shape[0] != self.size or change.shape[0] != self.size:
            raise ValueError("a vector does not match the matrix")
        cdef double* work = <double*>zeroed(2 * self.size + 1, sizeof(double))
        with nogil:
            if self.size:
                bfgs(self.triangle, &step[0], &change[0], work, work + self.size)
        release(work)


cdef void bfgs(Triangle root, const double* step, const double* change, double* gained,
               double* lost) noexcept nogil:
    """Add the square of `gained` by plane rotations, and remove that of `lost` by hyperbolic."""
    cdef Py_ssize_t i, j, size = root.size
    cdef double* row
    cdef double found = simd.dot(step, change, size), expected = 0
    cdef double along, pivot, cosine, sine, ratio, shrink, stretch, cell
    for i in range(size):
        row = root.cells + i * root.ld
        along = simd.dot(row + i, step + i, size - i)
        expected += along * along
        for j in range(i, size):
            lost[j] += along * row[j]
    if not found > 1e-8 * expected > 0:
        return
    found, expected = 1 / sqrt(found), 1 / sqrt(expected)
    for j in range(size):
        gained[j], lost[j] = change[j] * found, lost[j] * expected
    for i in range(size):
        row = root.cells + i * root.ld
        pivot = hypot(row[i], gained[i])
        cosine, sine, ratio = row[i] / pivot, gained[i] / pivot, lost[i] / pivot
        shrink = sqrt(max((1 - ratio) * (1 + ratio), 1e-16))
        row[i], stretch = pivot * shrink, 1 / shrink
        for j in range(i + 1, size):
            cell = (cosine * row[j] + sine * gained[j] - ratio * lost[j]) * stretch
            gained[j] = cosine * gained[j] - sine * row[j]
            lost[j] = shrink * lost[j] - ratio * cell
            row[j] = cell


def add_penalty(const double[::1] penalties not None, const double[::1] z not None,
                double[::1] gradient not None, double[:, :] hessian):
    """Return `sum(penalties * z**2) / 2`, and add its derivatives to the leading entries."""
    cdef Py_ssize_t j, size = penalties.shape[0]
    cdef double total = 0
    if min(z.shape[0], gradient.shape[0]) < size or (
            hessian is not None and min(hessian.shape[0], hessian.shape[1]) < size):
        raise ValueError("there are more penalties than coordinates")
    for j in range(size):
        gradient[j] += penalties[j] * z[j]
        total += penalties[j] * z[j] * z[j]
    for j in range(0 if hessian is None else size):
        hessian[j, j] += penalties[j]
    return total / 2
