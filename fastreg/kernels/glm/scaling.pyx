"""The maps between a table's columns and coordinates that centre and scale some of them."""

import numpy as np

from libc.stdint cimport int64_t

from fastreg.kernels.fresh cimport values_of

cdef object empty = np.empty
cdef object zeros = np.zeros


cdef class Scaling:
    """After the constant, if it is `first`, coordinate j is `(columns[j] - means[j]) * scales[j]`.

    `columns` rise, and lie among `width` columns of which the first is the constant.
    """

    cdef const int64_t[::1] columns
    cdef const double[::1] means, scales
    cdef Py_ssize_t first, count, width

    def __init__(self, const int64_t[::1] columns not None, const double[::1] means not None,
                 const double[::1] scales not None, bint first, Py_ssize_t width):
        cdef Py_ssize_t j
        self.columns, self.means, self.scales = columns, means, scales
        self.first, self.count, self.width = first, columns.shape[0], width
        if means.shape[0] != self.count or scales.shape[0] != self.count or width < 1:
            raise ValueError("a vector does not match the columns")
        for j in range(self.count):
            if not (columns[j - 1] if j else 0) < columns[j] < width:
                raise ValueError("the columns must rise within the width")

    def expand(self, const double[::1] z not None):
        """Return the coefficients of the columns."""
        cdef Py_ssize_t j
        if z.shape[0] != self.first + self.count:
            raise ValueError("z does not match the coordinates")
        out = zeros(self.width)
        cdef double* coef = values_of(out)
        cdef double value, constant = z[0] if self.first else 0
        for j in range(self.count):
            value = z[self.first + j] * self.scales[j]
            coef[self.columns[j]] = value
            constant -= value * self.means[j]
        coef[0] = constant
        return out

    cdef inline void pull_row(self, const double* row, Py_ssize_t stride, Py_ssize_t count,
                              double* out) noexcept nogil:
        cdef Py_ssize_t j
        cdef double constant = row[0]
        if self.first:
            out[0] = constant
        out += self.first
        for j in range(count):
            out[j] = (row[self.columns[j] * stride] - constant * self.means[j]) * self.scales[j]

    def pull(self, gradients):
        """The transpose of `expand`, applied to a vector or to each row of a matrix."""
        cdef Py_ssize_t size = self.first + self.count, i
        if gradients.shape[gradients.ndim - 1] != self.width:
            raise ValueError("the gradients do not match the columns")
        cdef const double[:, :] rows = gradients if gradients.ndim == 2 else gradients[None]
        out = empty((rows.shape[0], size)) if gradients.ndim == 2 else empty(size)
        cdef double* cells = values_of(out)
        for i in range(rows.shape[0]):
            self.pull_row(&rows[i, 0], rows.strides[1] // <Py_ssize_t>sizeof(double), self.count,
                          cells + i * size)
        return out

    def pull_products(self, const double[:, :] lower not None):
        """From the lower triangle of the products of the columns and one more, return all those of
        the coordinates and that one."""
        cdef Py_ssize_t i, j, first = self.first, size = first + self.count, width = self.width
        if lower.shape[0] != width + 1 or lower.shape[1] != width + 1:
            raise ValueError("the products do not match the columns")
        cdef Py_ssize_t stride = lower.strides[1] // <Py_ssize_t>sizeof(double)
        out = empty((size + 1, size + 1))
        cdef double[:, ::1] cells = out
        cdef double* constant = &cells[size, 0]
        cdef double* row
        with nogil:
            self.pull_row(&lower[0, 0], lower.strides[0] // <Py_ssize_t>sizeof(double), self.count,
                          constant)
            cells[0, 0] = lower[0, 0]
            for i in range(self.count):
                row = &cells[first + i, 0]
                self.pull_row(&lower[self.columns[i], 0], stride, i + 1, row)
                for j in range(first + i + 1):
                    row[j] = (row[j] - self.means[i] * constant[j]) * self.scales[i]
            self.pull_row(&lower[width, 0], stride, self.count, &cells[size, 0])
            cells[size, size] = lower[width, width]
            for i in range(size + 1):
                for j in range(i + 1, size + 1):
                    cells[i, j] = cells[j, i]
        return out
