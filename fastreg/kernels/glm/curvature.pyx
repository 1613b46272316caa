"""The p x p part of a Newton step."""

import numpy as np

from libc.math cimport hypot, sqrt
from libc.string cimport memset

from fastreg.kernels.blas cimport trsv
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lapack cimport cholesky, invert_triangle
from fastreg.kernels.scratch cimport release, zeroed

cdef object empty = np.empty


cdef class Cholesky:
    """The upper triangle `root`, where `root.T @ root` is `matrix` plus `damping` on its diagonal.

    If rounding leaves that sum indefinite, the least further damping that mends it is added.
    """

    cdef readonly object root
    cdef double[:, ::1] cells
    cdef Py_ssize_t size

    def __init__(self, const double[:, :] matrix not None, double damping=0):
        cdef Py_ssize_t i, j, size = matrix.shape[0]
        cdef double share = 0, largest = 0
        if matrix.shape[1] != size:
            raise ValueError("the matrix is not square")
        self.root = empty((size, size))
        self.cells, self.size = self.root, size
        cdef double* row
        with nogil:
            for i in range(size):
                largest = max(largest, matrix[i, i])
            while size and share < 1:
                for i in range(size):
                    row = &self.cells[i, 0]
                    memset(row, 0, i * sizeof(double))
                    for j in range(i, size):
                        row[j] = matrix[i, j]
                    row[i] += damping
                    if share:
                        row[i] += share * max(row[i], 1e-15 * largest) + 1e-300
                if not cholesky(b"L", size, &self.cells[0, 0], size):
                    break
                share = max(100 * share, 1e-15)

    @property
    def least_pivot(self):
        """The least curvature along a coordinate, once the earlier ones have adjusted to it."""
        cdef Py_ssize_t j
        cdef double least = self.cells[0, 0] if self.size else 1e150
        for j in range(self.size):
            least = min(least, self.cells[j, j])
        return least * least

    def solve(self, const double[:] vector not None, bint half=False):
        """Divide by the leading block that is as large as `vector`; with `half`, by its root."""
        cdef Py_ssize_t j, size = vector.shape[0]
        if size > self.size:
            raise ValueError("the vector is too long")
        out = empty(size)
        cdef double[::1] values = out
        for j in range(size):
            values[j] = vector[j]
        if size:
            if not half:
                trsv(b"L", b"N", size, &self.cells[0, 0], self.size, &values[0])
            trsv(b"L", b"T", size, &self.cells[0, 0], self.size, &values[0])
        return out

    def inverse_root(self):
        """Return the inverse of `root`."""
        out = self.root.copy()
        cdef double[:, ::1] cells = out
        if self.size:
            with nogil:
                invert_triangle(b"L", self.size, &cells[0, 0], self.size)
        return out

    def update(self, const double[::1] step not None, const double[::1] change not None):
        """By BFGS, so that the matrix maps `step` to `change`."""
        if step.shape[0] != self.size or change.shape[0] != self.size:
            raise ValueError("a vector does not match the matrix")
        cdef double* work = <double*>zeroed(2 * self.size + 1, sizeof(double))
        with nogil:
            if self.size:
                bfgs(self.size, &self.cells[0, 0], &step[0], &change[0], work, work + self.size)
        release(work)


cdef void bfgs(Py_ssize_t size, double* root, const double* step, const double* change,
               double* gained, double* lost) noexcept nogil:
    """Add the square of `gained` by plane rotations, and remove that of `lost` by hyperbolic."""
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double found = simd.dot(step, change, size), expected = 0
    cdef double along, pivot, cosine, sine, ratio, shrink, stretch, cell
    for i in range(size):
        row = root + i * size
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
        row = root + i * size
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
