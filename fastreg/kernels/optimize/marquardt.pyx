"""The method of Levenberg and Marquardt, with the scaled trust region of Moré (1978)."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.blas cimport trsv
from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.lapack cimport invert_triangle, qr_update
from fastreg.kernels.optimize.model_residuals cimport Residuals
from fastreg.kernels.optimize.objective cimport first_cell
from fastreg.kernels.optimize.status cimport (AT_ROUNDING, CONVERGED, ITERATION_LIMIT, RUNNING,
                                              STALLED)

cdef double ROUNDING = 2.2e-16
cdef double LEAST_DAMPING = 1e-28
# Forward differences serve until the offset is this small; or to the end, if each column of the
# Jacobian has this share of its length outside the span of those before it.
cdef double ROUGH_TOLERANCE = 1e-5, WELL_APART = 0.1, SLOW_RATE = 0.3
cdef double ATTAINABLE = 1e-6
# Convergence is linear below this offset, once the rate keeps this share of the one before.
cdef double NEAR_END = 1e-2, STEADY = 0.5
cdef int CAUTIOUS_CUTS = 2
# Of the variances of all parameters, each as a multiple of what it would be with the others known.
cdef double LARGEST_INFLATION = 1e12


cdef inline double norm(const double* values, Py_ssize_t n) noexcept:
    return sqrt(simd.dot(values, values, n))


def safe_inverse(const double[:, :] triangle):
    """The inverse of an upper triangle, or None unless its columns are well conditioned."""
    cdef Py_ssize_t p = triangle.shape[0], i, j
    cdef double squares, inflation = 0
    if triangle.shape[1] != p:
        raise ValueError("the triangle is not square")
    inverse = np.zeros((p, p))
    cdef double* rows = first_cell(inverse)
    for i in range(p):
        for j in range(i, p):
            rows[i * p + j] = triangle[i, j]
    if invert_triangle(b"L", p, rows, p):
        return None
    for j in range(p):
        squares = 0
        for i in range(j + 1):
            squares += triangle[i, j] ** 2
        inflation += squares * simd.dot(rows + j * p, rows + j * p, p)
    return inverse if inflation < LARGEST_INFLATION else None


cdef class Marquardt:
    """Converges when the part of the residuals that a step could remove is `tolerance` of them.

    That is the relative offset of Bates and Watts (1981). Where a step would cross a bound, that
    parameter's part is fixed and the others are solved for again.
    """

    cdef Residuals residuals
    cdef Py_ssize_t size
    cdef readonly Py_ssize_t n_steps
    cdef readonly double value
    cdef object memory
    cdef double* here
    cdef double* trial
    cdef double* gradient
    cdef double* scales
    cdef double* step
    cdef double* work
    cdef double* fixed  # the step of each parameter that a bound has decided; NaN for the others
    cdef double* n_cuts  # how many steps in a row a bound has shortened
    cdef double* full_step  # the last one, before it was extrapolated
    cdef double* moved
    cdef double* damped  # (p + 1, p + 1), by columns
    cdef double* extra  # (p, p + 1)
    cdef double radius, last_offset
    cdef double rate  # at which the offset last fell, while it was clear of noise
    cdef bint is_easy, is_cut, was_full, was_extrapolated

    def __init__(self, Residuals residuals, const double[::1] start):
        cdef Py_ssize_t p = residuals.size
        if start.shape[0] != p:
            raise ValueError("start does not match the residuals")
        self.residuals, self.size = residuals, p
        self.memory = np.zeros((p + 1) * (2 * p + 12))
        self.here = <double*>memcpy(first_cell(self.memory), &start[0], p * sizeof(double))
        self.trial, self.gradient, self.scales = self.here + p, self.here + 2 * p, self.here + 3 * p
        self.step, self.fixed, self.n_cuts = self.here + 4 * p, self.here + 5 * p, self.here + 6 * p
        self.full_step, self.moved = self.here + 7 * p, self.here + 8 * p
        self.work = self.here + 9 * p
        self.damped = self.work + 2 * (p + 1)
        self.extra = self.damped + (p + 1) * (p + 1)
        self.value = residuals.both_at(self.here, self.gradient)
        if not self.has_finite_gradient():
            self.value = INFINITY
        self.last_offset = INFINITY

    @property
    def x(self):
        x = np.empty(self.size)
        memcpy(first_cell(x), self.here, self.size * sizeof(double))
        return x

    cdef inline bint is_held(self, Py_ssize_t j) noexcept:
        return self.residuals.blocks(j, self.here[j], -self.gradient[j])

    cdef bint hold(self) noexcept:
        """Fix the parameters that the gradient pushes against a bound; tell if there are any."""
        cdef Py_ssize_t j
        cdef bint holds = False
        for j in range(self.size):
            self.fixed[j] = 0 if self.is_held(j) else NAN
            holds |= self.fixed[j] == 0
        return holds

    cdef inline double* column(self, Py_ssize_t j) noexcept:
        return self.residuals.triangle_column(j)

    cdef bint has_finite_gradient(self) noexcept:
        cdef Py_ssize_t j
        for j in range(self.size):
            if not isfinite(self.gradient[j]):
                return False
        return True

    cdef bint is_well_conditioned(self) noexcept:
        cdef Py_ssize_t j
        for j in range(self.size):
            if not fabs(self.column(j)[j]) > WELL_APART * norm(self.column(j), j + 1):
                return False
        return True

    def run(self, double tolerance, Py_ssize_t most_steps):
        """Return the reason for stopping."""
        cdef int status
        while True:
            PyErr_CheckSignals()
            status = self.iterate(tolerance, self.n_steps < most_steps)
            if status == RUNNING:
                continue
            if status == ITERATION_LIMIT or not self.residuals.sharpen():
                return status
            if status == CONVERGED and self.is_easy:
                return status
            self.residuals.both_at(self.here, self.gradient)
            self.radius, self.last_offset, self.was_full = 0, INFINITY, False

    cdef int iterate(self, double tolerance, bint may_step) except -1:
        cdef Residuals residuals = self.residuals
        cdef Py_ssize_t p = self.size, j
        cdef double length = sqrt(2 * self.value), offset = norm(self.column(p), p)
        cdef double blur = ROUNDING * residuals.fitted_norm, size = 0
        for j in range(p):
            self.scales[j] = max(self.scales[j], norm(self.column(j), j + 1))
            size += (self.scales[j] * self.here[j]) ** 2
        size = sqrt(size)
        self.is_easy = self.is_well_conditioned()
        if self.hold():
            self.step_within(INFINITY)
            offset = sqrt(max(2 * self.promise(), 0))
        cdef bint is_linear = self.was_full and offset < NEAR_END * length and (
            self.was_extrapolated or offset > STEADY * self.rate * self.last_offset)
        if offset > ATTAINABLE * length and not self.was_extrapolated:
            self.rate = offset / self.last_offset
        # A slow rate means that curvature matters, and so does the bias of forward differences.
        self.is_easy &= residuals.central or self.rate < SLOW_RATE
        if not (residuals.central or self.is_easy):
            tolerance = max(tolerance, ROUGH_TOLERANCE)
        # Rounding in the differences alone makes an offset of about this share.
        tolerance = max(tolerance, min(residuals.roughness * sqrt(<double>p / residuals.n_rows),
                                       3 * tolerance))
        if offset <= tolerance * length + blur:
            return CONVERGED
        if not may_step:
            return ITERATION_LIMIT
        if not self.radius:
            self.radius = size if size > 1e-3 * length else length
        # At the rate so far the next step converges, and it is too short to change the Jacobian.
        cdef bint is_last = self.is_easy and offset <= ATTAINABLE * length and (
            offset * offset <= tolerance * length * self.last_offset < INFINITY)
        is_last &= not self.was_extrapolated or offset * self.rate <= tolerance * length

        cdef double noise = 8 * (blur + ROUNDING * length) * length, promised, value, distance
        while True:
            distance = self.place_trial()
            promised = self.promise()
            if self.is_cut and promised <= noise and distance > ATTAINABLE * size:
                self.radius = 0.2 * min(distance, self.radius)
                continue
            if not distance > ROUNDING * size or not promised > 0:
                return self.verdict(length)
            # Within noise, go on only while the offset falls.
            if promised <= noise and not self.is_cut and offset > 0.95 * self.last_offset:
                return self.verdict(length)
            self.was_full = distance < 0.9 * self.radius and not residuals.low
            self.was_extrapolated = is_linear and self.was_full and self.extrapolate()
            value, is_linear = residuals.value_at(self.trial, NULL), False
            is_last &= distance < 0.9 * self.radius and not self.is_cut
            if self.value - value >= (1e-4 * promised if promised > noise else -noise):
                if is_last:
                    memcpy(residuals.point, self.trial, p * sizeof(double))
                    break
                residuals.gradient_at(self.trial, value, self.gradient)
                if self.has_finite_gradient():
                    break
                residuals.both_at(self.here, self.gradient)
            elif promised <= noise:
                return self.verdict(length)
            self.radius = distance * (0.5 if value < 2 * self.value else 0.2)
        if promised > noise and self.value - value < 0.25 * promised:
            self.radius = 0.5 * distance
        elif self.value - value > 0.75 * promised:
            self.radius = max(self.radius, 2 * distance)
        for j in range(p):
            self.n_cuts[j] = 0 if isnan(self.fixed[j]) else self.n_cuts[j] + 1
            self.full_step[j], self.moved[j] = self.step[j], self.trial[j] - self.here[j]
        self.here, self.trial, self.value = self.trial, self.here, value
        self.n_steps, self.last_offset = self.n_steps + 1, offset
        return CONVERGED if is_last else RUNNING

    cdef bint extrapolate(self) noexcept:
        """Move the trial to where the last two steps say that steps vanish (Anderson, 1965)."""
        cdef Py_ssize_t j
        cdef double along = 0, squares = 0, step, change
        for j in range(self.size):
            step = self.image(self.step, j)
            change = step - self.image(self.full_step, j)
            along, squares = along + step * change, squares + change * change
        if not fabs(along) < 10 * squares:
            return False
        for j in range(self.size):
            self.trial[j] -= along / squares * (self.moved[j] + self.step[j] - self.full_step[j])
        return True

    cdef int verdict(self, double length) noexcept:
        """No step helps: are the residuals orthogonal to each column, as far as one can tell?"""
        cdef Py_ssize_t j
        cdef double limit = ATTAINABLE * (length + ATTAINABLE * self.residuals.fitted_norm)
        # A parameter far from zero cannot be set more finely than its own rounding.
        for j in range(self.size):
            limit += min(ROUNDING * fabs(self.here[j]) * norm(self.column(j), j + 1), 1e-3 * length)
        for j in range(self.size):
            if not (fabs(self.gradient[j]) <= limit * norm(self.column(j), j + 1)
                    or self.is_held(j)):
                return STALLED
        return AT_ROUNDING

    cdef double place_trial(self) noexcept:
        """Set the step and the trial, within the radius and the bounds; return their distance."""
        cdef Py_ssize_t j
        cdef double distance, edge
        cdef bint is_new_cut = True
        self.hold()
        self.is_cut = False
        memcpy(self.trial, self.here, self.size * sizeof(double))
        while is_new_cut:
            self.step_within(self.radius)
            distance, is_new_cut = 0, False
            for j in range(self.size):
                if isnan(self.fixed[j]):
                    self.trial[j] = self.here[j] + self.step[j]
                if not self.residuals.allows(j, self.trial[j]):
                    edge = self.residuals.low[j] if self.step[j] < 0 else self.residuals.high[j]
                    # Models often degenerate on a bound, so the first steps there stop short.
                    if self.n_cuts[j] < CAUTIOUS_CUTS:
                        edge += 0.1 * (self.here[j] - edge)
                    self.trial[j], self.fixed[j] = edge, edge - self.here[j]
                    self.is_cut = is_new_cut = True
                distance += (self.step[j] * self.scales[j]) ** 2
        return sqrt(distance)

    cdef void step_within(self, double radius) noexcept:
        """Set the step, finding the damping by Newton's method."""
        cdef Py_ssize_t p = self.size, j
        cdef double damping = LEAST_DAMPING, distance = 0
        for _ in range(30):
            distance = self.solve(damping)
            if not distance > 1.1 * radius:
                break
            memcpy(self.work, self.step, p * sizeof(double))
            trsv(b"U", b"T", p, self.damped, p + 1, self.work)
            damping += (distance / norm(self.work, p)) ** 2 * (distance / radius - 1)
        for j in range(p):
            self.step[j] = -self.step[j] / self.scales[j] if self.scales[j] else 0
            if not isnan(self.fixed[j]):
                self.step[j] = self.fixed[j]

    cdef double solve(self, double damping) noexcept:
        """Minimise `|R step / scales - z|² + damping |step|²`, and return `|step|`."""
        cdef Py_ssize_t p = self.size, i, j
        cdef double unit
        cdef double* target = self.damped + p * (p + 1)
        cdef bint is_solvable = self.is_easy and damping == LEAST_DAMPING
        memcpy(target, self.column(p), (p + 1) * sizeof(double))
        for j in range(p):
            unit = 1 / self.scales[j] if self.scales[j] else 1
            if not isnan(self.fixed[j]):
                unit, is_solvable = 0, False
                for i in range(j + 1):
                    target[i] += self.column(j)[i] * self.fixed[j]
            for i in range(j + 1):
                self.damped[j * (p + 1) + i] = self.column(j)[i] * unit
        if not is_solvable:
            memset(self.extra, 0, p * (p + 1) * sizeof(double))
            for j in range(p):
                self.extra[j * p + j] = sqrt(damping) if isnan(self.fixed[j]) else 1
            qr_update(p, p + 1, 1, self.damped, self.extra, p, self.work)
        memcpy(self.step, target, p * sizeof(double))
        trsv(b"U", b"N", p, self.damped, p + 1, self.step)
        return norm(self.step, p)

    cdef double image(self, const double* step, Py_ssize_t i) noexcept:
        """Entry i of `R step`."""
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(i, self.size):
            total += self.column(j)[i] * step[j]
        return total

    cdef double promise(self) noexcept:
        """How far the value would fall if the model were linear."""
        cdef Py_ssize_t p = self.size, i
        cdef double total = 0, change
        for i in range(p):
            change = self.image(self.step, i)
            total -= change * (self.column(p)[i] + change / 2)
        return total
