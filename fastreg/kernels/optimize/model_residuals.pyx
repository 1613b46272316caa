"""The weighted residuals of a model given in Python, and their Jacobian."""

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, NAN, copysign, fabs, isfinite, sqrt
from libc.string cimport memcmp, memcpy

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lapack cimport qr_update

cdef object empty = np.empty
cdef double FORWARD = 1.5e-8, CENTRAL = 3e-6
cdef Py_ssize_t BLOCK_ROWS = 512, PANEL = 4


cdef class Residuals(Objective):
    """Half the sum of the squares of `roots * (model(x) - targets)`, over rows of non-zero root.

    `model` returns a contiguous vector, and `jacobian` an (n, size) matrix, which is otherwise
    found by differences. The Hessian is that of Gauss and Newton.
    """

    def __init__(self, model, jacobian, const double[::1] targets, const double[::1] roots,
                 const double[::1] start):
        self.size, self.n_rows = start.shape[0], targets.shape[0]
        if roots is not None and roots.shape[0] != self.n_rows:
            raise ValueError("roots do not match the targets")
        self.model, self.jacobian, self.targets, self.roots = model, jacobian, targets, roots
        self.needs_gil = self.defers_gradient = True
        self.central = jacobian is not None
        self.columns, self.fitted = np.empty((self.size + 1, self.n_rows)), np.array(targets)
        self.factor = np.zeros((self.size + 1, self.size + 1), order="F")
        self.largest, self.point, self.units = np.abs(start), np.array(start), np.zeros(self.size)
        self.work = np.empty(2 * PANEL * (self.size + 1))
        self.target_norm = sqrt(self.weigh(&self.fitted[0]))

    cdef const double* predict(self, const double* x) except NULL:
        """The model's values, which last until the next call."""
        cdef Py_buffer view
        point = empty(self.size)
        PyObject_GetBuffer(point, &view, PyBUF_WRITABLE)
        memcpy(view.buf, x, view.len)
        PyBuffer_Release(&view)
        self.values = self.model(point)
        PyObject_GetBuffer(self.values, &view, PyBUF_SIMPLE)
        cdef const double* values = <double*>view.buf
        cdef bint fits = view.len == self.n_rows * <Py_ssize_t>sizeof(double)
        PyBuffer_Release(&view)
        if not fits:
            raise ValueError("the model does not match the targets")
        return values

    cdef double weigh(self, double* column) noexcept:
        """Multiply by the roots, and return the sum of the squares."""
        cdef Py_ssize_t r
        for r in range(0 if self.roots is None else self.n_rows):
            column[r] = column[r] * self.roots[r] if self.roots[r] else 0
        return simd.dot(column, column, self.n_rows)

    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil:
        cdef Py_ssize_t r
        cdef double* residuals = &self.columns[self.size, 0]
        with gil:
            memcpy(&self.fitted[0], self.predict(x), self.n_rows * sizeof(double))
            for r in range(self.n_rows):
                residuals[r] = self.fitted[r] - self.targets[r]
            return self.weigh(residuals) / 2

    cdef bint sharpen(self) noexcept nogil:
        cdef bint was_rough = not self.central
        self.central = True
        return was_rough

    cdef int finish(self, const double* x, double value, double* gradient) except -1 nogil:
        cdef Py_ssize_t j
        with gil:
            self.linearise(x)
        for j in range(self.size):
            gradient[j] = simd.dot(&self.factor[0, j], &self.factor[0, self.size], j + 1)
        return 0

    cdef bint hessian(self, const double* x, double* out) except -1 nogil:
        cdef Py_ssize_t p = self.size, i, j
        for i in range(p):
            if x[i] != self.point[i]:
                self.both_at(x, out)
                break
        for i in range(p):
            for j in range(i + 1):
                out[i * p + j] = simd.dot(&self.factor[0, i], &self.factor[0, j], j + 1)
                out[j * p + i] = out[i * p + j]
        return True

    cdef int linearise(self, const double* x) except -1:
        """Factor the Jacobian and the residuals at the point last evaluated."""
        cdef Py_ssize_t p = self.size, n = self.n_rows, j, first = 0
        memcpy(&self.point[0], x, p * sizeof(double))
        cdef double* fitted = &self.fitted[0]
        if self.roots is not None:
            fitted = <double*>memcpy(&self.columns[0, 0], fitted, n * sizeof(double))
        self.fitted_norm = sqrt(self.weigh(fitted))
        if self.jacobian is not None:
            np.asarray(self.columns)[:p] = self.jacobian(np.array(self.point)).T
        for j in range(p):
            if self.jacobian is None:
                self.differentiate(j)
            else:
                self.weigh(&self.columns[j, 0])
        if n > BLOCK_ROWS and self.factor_products():
            return 0
        self.factor[:, :] = 0
        while first < n:
            qr_update(min(BLOCK_ROWS, n - first), p + 1, min(PANEL, p + 1), &self.factor[0, 0],
                      &self.columns[0, first], n, &self.work[0])
            first += BLOCK_ROWS
        return 0

    cdef bint factor_products(self) noexcept:
        """The same triangle from the cross-products, which is faster; False if it loses digits."""
        cdef Py_ssize_t p = self.size, first = 0, i, j
        cdef double rest
        self.factor[:, :] = 0
        while first < self.n_rows:
            for j in range(p + 1):
                for i in range(j + 1):
                    self.factor[i, j] += simd.dot(&self.columns[i, first], &self.columns[j, first],
                                                  min(BLOCK_ROWS, self.n_rows - first))
            first += BLOCK_ROWS
        for j in range(p + 1):
            for i in range(j):
                self.factor[i, j] -= simd.dot(&self.factor[0, i], &self.factor[0, j], i)
                self.factor[i, j] /= self.factor[i, i]
            rest = self.factor[j, j] - simd.dot(&self.factor[0, j], &self.factor[0, j], j)
            if j < p and not rest > 1e-3 * self.factor[j, j]:
                return False
            self.factor[j, j] = sqrt(max(rest, 0))
        return True

    cdef int differentiate(self, Py_ssize_t j) except -1:
        """Fill a column of the Jacobian, adjusting the step until it suits what it measures."""
        self.largest[j] = max(self.largest[j], fabs(self.point[j]))
        cdef double step, norm, wanted = self.ideal_step(j)
        cdef bint is_flat = False
        for _ in range(4 if self.largest[j] else 16):
            step, norm = wanted, self.difference(j, wanted)
            if is_flat and not isfinite(norm):
                self.columns[j, :] = 0
                break
            if not isfinite(norm):  # try the other side
                wanted = -step if step > 0 else -0.01 * step
                continue
            is_flat = norm == 0
            if is_flat:
                # A parameter that has only been zero may have any scale.
                wanted = 0.01 * self.largest[j] or 1e8 * fabs(step)
            else:
                self.units[j] = (self.fitted_norm or self.target_norm) / norm
                wanted = self.ideal_step(j)
            wanted = copysign(wanted, step)
            if 0.1 <= wanted / step <= 10:
                break
        return 0

    cdef double ideal_step(self, Py_ssize_t j) noexcept:
        """Relative to the parameter, unless that would change the model too little or too much.

        `units[j]` is the change that would double the model, or zero before it is measured.
        """
        cdef double size = fabs(self.point[j]), relative = CENTRAL if self.central else FORWARD
        cdef double unit = self.units[j], largest = self.largest[j] or INFINITY
        if not unit:
            return relative * (size or 1.0)
        cdef double step = relative * min(max(size, 0.01 * unit), 10 * unit)
        return max(min(step, 0.01 * largest), 1e-14 * size)

    cdef double difference(self, Py_ssize_t j, double step) except? -1:
        """Fill a column of the Jacobian and return its norm. A negative step is one-sided."""
        cdef Py_ssize_t r
        cdef double centre = self.point[j], low = centre, high = centre + step
        cdef double* column = &self.columns[j, 0]
        cdef const double* below = &self.fitted[0]
        if self.central and step > 0:
            self.point[j] = low = centre - step
            below = <double*>memcpy(column, self.predict(&self.point[0]),
                                    self.n_rows * sizeof(double))
        self.point[j] = high
        cdef const double* above = self.predict(&self.point[0])
        self.point[j] = centre
        self.n_values += 1 + (low != centre)
        cdef double inverse = 1 / (high - low) if high != low else NAN
        for r in range(self.n_rows):
            column[r] = (above[r] - below[r]) * inverse
        return sqrt(self.weigh(column))

    def half_squares(self, const double[::1] x):
        if x.shape[0] != self.size:
            raise ValueError("x does not match the model")
        return self.value_at(&x[0], NULL)

    def triangle(self, const double[::1] x, bint with_residuals=False):
        """The triangular factor of the Jacobian at x, as accurately as it can be found."""
        cdef Py_ssize_t size = self.size + with_residuals
        if x.shape[0] != self.size:
            raise ValueError("x does not match the model")
        if self.sharpen() or memcmp(&x[0], &self.point[0], self.size * sizeof(double)):
            self(x)
        return np.array(self.factor[:size, :size])
