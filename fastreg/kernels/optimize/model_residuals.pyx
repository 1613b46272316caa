"""The weighted residuals of a model given in Python, and their Jacobian."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_REFCNT
from libc.math cimport INFINITY, NAN, copysign, fabs, isfinite, sqrt
from libc.string cimport memcmp, memcpy, memset

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.lapack cimport qr_update
from fastreg.kernels.optimize.objective cimport first_cell
from fastreg.kernels.optimize.sweeps cimport fr_optimize_loops, fr_optimize_loops_for

cdef const fr_optimize_loops* loops = fr_optimize_loops_for(lanes)

cdef object empty = np.empty, ndarray = np.ndarray, scalar = np.float64, FLOAT64 = np.dtype(float)
cdef double FORWARD = 1.5e-8, CENTRAL = 3e-6
# The most that a forward step may change the model, as a share of its variation (ten times that for
# a central one); and the least variation to assume, as a share of the model's size.
cdef double MOST_CHANGE = 1e-4, LEAST_VARIATION = 1e-6
cdef Py_ssize_t BLOCK_ROWS = 512, PANEL = 4


cdef object copied(const double* values, Py_ssize_t count):
    array = empty(count)
    memcpy(first_cell(array), values, count * sizeof(double))
    return array


cdef bint is_own_vector(object values, Py_ssize_t length) except -1:
    """Whether this is contiguous float64 that only the caller can reach."""
    cdef Py_buffer view
    if (Py_REFCNT(values) != 1 or type(values) is not ndarray or values.dtype is not FLOAT64
            or values.base is not None):
        return False
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    cdef bint fits = view.ndim == 1 and view.shape[0] == length and view.strides[0] == 8
    fits &= not view.readonly
    PyBuffer_Release(&view)
    return fits


cdef class Residuals(Objective):
    """Half the sum of the squares of `roots * (f(X, x) - targets)`, over rows of non-zero root.

    `model` is a `nonlinear_model.Model`. The Jacobian is never formed: its columns are read by
    blocks from the arrays that f returned. The Hessian is that of Gauss and Newton.
    """

    def __init__(self, model, const double[::1] targets, const double[::1] roots,
                 const double[::1] start, double total_squares):
        cdef Py_ssize_t p = start.shape[0], j
        self.size, self.n_rows, self.total_squares = p, targets.shape[0], total_squares
        if model.shape != (self.n_rows,) or (roots is not None and roots.shape[0] != self.n_rows):
            raise ValueError("the model or the roots do not match the targets")
        self.function, self.unpacks = model.f, model.unpacks
        self.checked, self.jacobian = model.checked, None if model.jac is None else model.jacobian
        self.targets, self.roots, self.central = targets, roots, model.jac is not None
        self.needs_gil = self.defers_gradient = True
        self.block_rows, self.arrays = min(BLOCK_ROWS, self.n_rows), [None] * (p + 2)
        self.memory = np.zeros((p + 1) * (self.block_rows + p + 1 + 2 * PANEL + 4 + 4))
        self.block = first_cell(self.memory)
        self.factor = self.block + (p + 1) * self.block_rows
        self.work = self.factor + (p + 1) * (p + 1)
        self.largest = self.work + (p + 1) * 2 * PANEL
        self.units, self.point = self.largest + p, self.largest + 2 * p
        self.passed, self.columns = self.largest + 3 * p, <Column*>(self.largest + 4 * p)
        self.arguments = [model.X] + [None] * p
        for j in range(p):
            self.largest[j], self.point[j], self.passed[j] = fabs(start[j]), NAN, NAN

    cdef double* predict(self, const double* x, Py_ssize_t slot) except NULL:
        """The model's values, which last until this slot of `arrays` is used again."""
        cdef Py_ssize_t j
        self.arrays[slot] = None
        if self.unpacks:
            for j in range(self.size):
                if x[j] != self.passed[j]:
                    self.passed[j], self.arguments[1 + j] = x[j], scalar(x[j])
            values = self.function(*self.arguments)
        else:
            values = self.function(self.arguments[0], copied(x, self.size))
        if not is_own_vector(values, self.n_rows):
            values = self.checked(values)
        self.arrays[slot] = values
        return first_cell(values)

    cdef double read(self, Column column, Py_ssize_t first, double* out) noexcept:
        """Write a block of the column, and return the sum of its squares."""
        cdef Py_ssize_t count = min(BLOCK_ROWS, self.n_rows - first), r
        for r in range(0 if column.stride == 1 else count):
            out[r] = column.above[(first + r) * column.stride]
        return loops.gaps(column.above + first if column.stride == 1 else out,
                          column.below + first if column.below else NULL,
                          NULL if self.roots is None else &self.roots[first], column.factor, count,
                          out)

    cdef double squares(self, Column column) noexcept:
        cdef Py_ssize_t first = 0
        cdef double total = 0
        while first < self.n_rows:
            total += self.read(column, first, self.block)
            first += BLOCK_ROWS
        return total

    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil:
        with gil:
            self.columns[self.size] = Column(self.predict(x, self.size), &self.targets[0], 1, 1)
            return self.squares(self.columns[self.size]) / 2

    cdef bint sharpen(self) noexcept nogil:
        cdef bint was_rough = not self.central
        self.central = True
        return was_rough

    cdef int finish(self, const double* x, double value, double* gradient) except -1 nogil:
        cdef Py_ssize_t j
        self.variation = sqrt(self.total_squares + 2 * value)
        with gil:
            self.linearise(x)
        for j in range(self.size):
            gradient[j] = simd.dot(self.triangle_column(j), self.triangle_column(self.size), j + 1)
        return 0

    cdef bint hessian(self, const double* x, double* out) except -1 nogil:
        cdef Py_ssize_t p = self.size, i, j
        for i in range(p):
            if x[i] != self.point[i]:
                self.both_at(x, out)
                break
        for i in range(p):
            for j in range(i + 1):
                out[i * p + j] = simd.dot(self.triangle_column(i), self.triangle_column(j), j + 1)
                out[j * p + i] = out[i * p + j]
        return True

    cdef int linearise(self, const double* x) except -1:
        """Factor the Jacobian and the residuals at the point last evaluated."""
        cdef Py_ssize_t p = self.size, j, first = 0
        memcpy(self.point, x, p * sizeof(double))
        self.roughness = 0
        self.fitted_norm = sqrt(self.squares(Column(self.columns[p].above, NULL, 1, 1)))
        cdef const double[:, :] slopes = None
        if self.jacobian is not None:
            slopes = self.arrays[0] = self.jacobian(copied(x, p))
        for j in range(p):
            if self.jacobian is None:
                self.largest[j] = max(self.largest[j], fabs(x[j]))
                self.difference(j, self.ideal_step(j))
            else:
                self.columns[j] = Column(&slopes[0, j], NULL, 1, slopes.strides[0] // 8)
        self.sum_products()
        cdef bint is_stale = False
        for j in range(p if self.jacobian is None else 0):
            is_stale |= self.adjust(j, sqrt(self.triangle_column(j)[j]))
        if is_stale:
            self.sum_products()
        if self.factor_products():
            return 0
        memset(self.factor, 0, (p + 1) * (p + 1) * sizeof(double))
        while first < self.n_rows:
            qr_update(self.read_block(first), p + 1, min(PANEL, p + 1), self.factor, self.block,
                      self.block_rows, self.work)
            first += BLOCK_ROWS
        return 0

    cdef Py_ssize_t read_block(self, Py_ssize_t first) except -1:
        """Fill `block` with all the columns from this row on, and return the number of rows."""
        cdef Py_ssize_t j
        PyErr_CheckSignals()
        for j in range(self.size + 1):
            self.read(self.columns[j], first, self.block + j * self.block_rows)
        return min(BLOCK_ROWS, self.n_rows - first)

    cdef int sum_products(self) except -1:
        """Fill the triangle with the columns' cross-products."""
        cdef Py_ssize_t p = self.size, ld = self.block_rows, first = 0, count, i, j
        cdef double* column
        memset(self.factor, 0, (p + 1) * (p + 1) * sizeof(double))
        while first < self.n_rows:
            count = self.read_block(first)
            for j in range(p + 1):
                column = self.triangle_column(j)
                for i in range(j + 1):
                    column[i] += simd.dot(self.block + i * ld, self.block + j * ld, count)
            first += BLOCK_ROWS
        return 0

    cdef bint factor_products(self) noexcept:
        """Cholesky's way to the factor, which is faster than QR; False if it loses digits."""
        cdef Py_ssize_t p = self.size, i, j
        cdef double rest
        cdef double* column
        for j in range(p + 1):
            column = self.triangle_column(j)
            for i in range(j):
                column[i] -= simd.dot(self.triangle_column(i), column, i)
                column[i] /= self.triangle_column(i)[i]
            rest = column[j] - simd.dot(column, column, j)
            if j < p and not rest > 1e-3 * column[j]:
                return False
            column[j] = sqrt(max(rest, 0))
        return True

    cdef bint adjust(self, Py_ssize_t j, double norm) except -1:
        """Refill a column of this norm until its step suits what it measures; tell if it was."""
        cdef double step, size, wanted = self.ideal_step(j)
        cdef bint is_flat = False
        for attempt in range(4 if self.largest[j] else 16):
            step = wanted
            if attempt:
                self.difference(j, step)
                norm = sqrt(self.squares(self.columns[j]))
            if is_flat and not isfinite(norm):
                self.columns[j] = Column(&self.targets[0], NULL, 0, 1)
                break
            if not isfinite(norm):  # try the other side
                wanted = -step if step > 0 else -0.01 * step
                continue
            is_flat = norm == 0
            if is_flat:
                # A parameter that has only been zero may have any scale.
                wanted = 0.01 * self.largest[j] or 1e8 * fabs(step)
            else:
                size = self.fitted_norm or sqrt(self.squares(Column(&self.targets[0], NULL, 1, 1)))
                self.units[j] = size / norm
                wanted = self.ideal_step(j)
            wanted = copysign(wanted, step)
            # At zero, the first step was only a guess at a parameter's scale.
            if (0.1 if self.largest[j] else 3e-3) <= wanted / step <= 10:
                break
        if norm > 0:
            self.roughness = max(self.roughness, 1e-16 * self.fitted_norm / fabs(step * norm))
        return attempt > 0

    cdef double ideal_step(self, Py_ssize_t j) noexcept:
        """Relative to the parameter, unless that would change the model too little or too much.

        `units[j]` is the change that would double the model, or zero before it is measured.
        """
        cdef double size = fabs(self.point[j]), relative = CENTRAL if self.central else FORWARD
        cdef double unit = self.units[j], largest = self.largest[j] or INFINITY
        if not unit:
            return relative * (size or 1.0)
        # Between the two, rounding in the model balances its curvature over the parameter's size.
        cdef double step = relative * min(max(size, unit * sqrt(size / unit + 1e-3)), 10 * unit)
        # A high baseline inflates the unit, but not the width of whatever stands on it.
        if self.fitted_norm:
            step = min(step, unit * MOST_CHANGE * (10 if self.central else 1)
                       * max(self.variation / self.fitted_norm, LEAST_VARIATION))
        return max(min(step, 0.01 * largest), 1e-14 * size)

    cdef int difference(self, Py_ssize_t j, double step) except -1:
        """Fill a column of the Jacobian. A negative step is one-sided."""
        cdef Py_ssize_t r
        cdef double centre = self.point[j], low = centre, high = self.beside(j, centre, step)
        cdef const double* below = self.columns[self.size].above
        self.point[j] = high
        cdef double* above = self.predict(self.point, j)
        if self.central and step > 0 and high > centre and self.allows(j, centre - step):
            self.point[j] = low = centre - step
            below = self.predict(self.point, self.size + 1)
            for r in range(self.n_rows):
                above[r] -= below[r]
            below = NULL
        self.point[j] = centre
        self.n_values += 1 + (low != centre)
        self.columns[j] = Column(above, below, 1 / (high - low) if high != low else NAN, 1)
        return 0

    def half_squares(self, const double[::1] x):
        if x.shape[0] != self.size:
            raise ValueError("x does not match the model")
        return self.value_at(&x[0], NULL)

    def triangle(self, const double[::1] x):
        """The triangular factor of `[Jacobian, residuals]` at x, as accurately as can be found."""
        cdef Py_ssize_t size = self.size + 1
        if x.shape[0] != self.size:
            raise ValueError("x does not match the model")
        if self.sharpen() or memcmp(&x[0], self.point, self.size * sizeof(double)):
            self(x)
        return copied(self.factor, size * size).reshape(size, size).T
