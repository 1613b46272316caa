"""Gradients by finite differences, with steps that follow each parameter's own scale."""

import numpy as np

from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy

from fastreg.kernels.optimize.objective cimport Objective

# The usual relative steps: the square root and the cube root of the rounding unit.
cdef double FORWARD = 1.5e-8, CENTRAL = 6e-6
# A step within this factor of the ideal one is not worth two more evaluations.
cdef double NEAR_ENOUGH = 30
cdef int MOST_ATTEMPTS = 6, MOST_FIRST_ATTEMPTS = 40


cdef class Differenced(Objective):
    """Takes only values from `inner`.

    The first gradient is by central differences, which also measure the curvature and so set the
    steps. Later ones are forward differences, at half the cost, until `sharpen` is called.
    """

    cdef Objective inner
    cdef double[::1] steps, start, recent, point, unused
    cdef double first_value
    cdef bint central, calibrated

    def __init__(self, Objective inner, const double[::1] start):
        self.inner, self.size, self.needs_gil = inner, inner.size, inner.needs_gil
        self.defers_gradient = True
        sizes = np.abs(start)
        self.start, self.recent = sizes, sizes.copy()
        self.steps = CENTRAL * np.where(sizes > 0, sizes, 1)
        self.point, self.unused = np.empty((2, self.size))

    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil:
        return self.inner.evaluate(x, &self.unused[0])

    cdef bint hessian(self, const double* x, double* out) except -1 nogil:
        return self.inner.hessian(x, out)

    cdef bint sharpen(self) noexcept nogil:
        cdef bint was_rough = not self.central
        self.central = True
        return was_rough

    cdef int finish(self, const double* x, double value, double* gradient) except -1 nogil:
        cdef Py_ssize_t i
        cdef double least, step, shrinkage = FORWARD / CENTRAL
        if fabs(value) < self.first_value:
            shrinkage *= sqrt(fabs(value) / self.first_value)
        memcpy(&self.point[0], x, self.size * sizeof(double))
        for i in range(self.size):
            least = FORWARD * fabs(x[i])
            self.recent[i] = max(self.recent[i] / 2, self.start[i], fabs(x[i]))
            gradient[i] = INFINITY
            if self.blocks(i, x[i], 0) and self.low[i] == self.high[i]:
                gradient[i] = 0
                continue
            if self.calibrated and not self.central:
                step = self.beside(i, x[i], max(shrinkage * self.steps[i], least)) - x[i]
                gradient[i] = (self.value_after(i, step) - value) / step
            if not fabs(gradient[i]) < INFINITY:
                gradient[i] = self.central_slope(i, value, least)
        if not self.calibrated:
            self.calibrated, self.first_value = True, fabs(value)
        return 0

    cdef double value_after(self, Py_ssize_t i, double step) except? -1 nogil:
        cdef double centre = self.point[i]
        self.point[i] += step
        if self.low:  # against rounding
            self.point[i] = min(max(self.point[i], self.low[i]), self.high[i])
        cdef double value = self.value_at(&self.point[0], NULL)
        self.point[i] = centre
        return value

    cdef (double, double) both_sides(self, Py_ssize_t i, double value, double step) except * nogil:
        """The changes a step above and below. One beyond a bound is that of a parabola."""
        cdef double centre = self.point[i], near, far
        if self.allows(i, centre + step) and self.allows(i, centre - step):
            return self.value_after(i, step) - value, self.value_after(i, -step) - value
        if not self.allows(i, centre + step):
            step = -step
        near, far = self.value_after(i, step) - value, self.value_after(i, 2 * step) - value
        far = far - 3 * near if max(near, far) < INFINITY else INFINITY
        return (near, far) if step > 0 else (far, near)

    cdef double central_slope(self, Py_ssize_t i, double value, double least) except? -1 nogil:
        """Adjusts the step until the value changes by far more than rounding, but no more."""
        cdef double centre = self.point[i], slope = NAN, wanted = max(self.steps[i], least)
        cdef double step, above, below, change, most = 1e3 * max(fabs(centre), self.steps[i], 1)
        cdef bint grew = False
        # A start of zero says nothing of a parameter's scale, and a tiny one little.
        if centre == 0 and not self.calibrated:
            most = INFINITY
        if self.low:
            most = min(most, self.high[i] / 4 - self.low[i] / 4)
            wanted = min(wanted, most)
        for _ in range(MOST_ATTEMPTS if self.calibrated else MOST_FIRST_ATTEMPTS):
            step = (centre + wanted) - centre
            if step == 0:
                break
            above, below = self.both_sides(i, value, step)
            if max(above, below) == INFINITY:
                if grew:
                    break
                if min(above, below) < INFINITY:
                    slope = above / step if above < INFINITY else -below / step
                most = wanted = 0.01 * step
                continue
            change = fabs(above + below) + CENTRAL * fabs(above - below)
            wanted = self.ideal_step(i, value, step / sqrt(change)) if change else 1e3 * step
            wanted = wanted or step
            wanted = min(max(wanted, 1e-4 * step, least), 1e3 * step, most)
            if grew and wanted * NEAR_ENOUGH < step:  # it has left a plateau
                break
            slope = (above - below) / (2 * step)
            if change:
                self.steps[i] = step
            if step <= wanted * NEAR_ENOUGH and wanted <= step * NEAR_ENOUGH:
                self.steps[i] = wanted if change else self.steps[i]
                break
            grew = wanted > step
        return slope

    cdef double ideal_step(self, Py_ssize_t i, double value, double width) noexcept nogil:
        """`width` is the step that would change the value by 1."""
        cdef double step = CENTRAL * width * sqrt(fabs(value))
        # A constant in the value would make it too long,
        step = min(step, max(0.1 * step, 10 * CENTRAL * fabs(self.point[i])))
        # and a value that cancels to zero too short, being noisier than its size suggests.
        return max(step, min(FORWARD * self.recent[i], width * sqrt(1e-13 * self.first_value)))
