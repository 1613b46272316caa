"""Judges whether a gradient is small, in a way that does not depend on any units.

Moving parameter i alone could lower the value by about `gradient[i]² / H[i, i]`. The gauge bounds
that curvature from the steps taken, or measures it by probing.
"""

import numpy as np

from libc.math cimport INFINITY, copysign, exp2, fabs, isfinite, log2, rint, sqrt

from fastreg.kernels.optimize.sweeps cimport Point

cdef double ROUNDING = 1e-15
cdef int MOST_SWEEPS = 8, PROBES_A_SWEEP = 2


cdef class Gauge:
    def __init__(self, Line line, const double[::1] start):
        self.line, self.size, self.start, self.is_blank = line, line.size, start, True
        self.first_value = line.here.value
        self.widths, self.responses = np.empty((2, self.size))

    cdef void note(self) noexcept nogil:
        """Learn from the last step: by Cauchy and Schwarz, `H[i, i] >= y[i]² / s'y` if convex."""
        cdef Py_ssize_t i
        cdef double energy = 0, width
        cdef double* y = &self.responses[0]
        cdef Point here = self.line.here, before = self.line.trial
        for i in range(self.size):
            y[i] = here.gradient[i] - before.gradient[i]
            energy += fabs((here.x[i] - before.x[i]) / self.line.scales[i] * y[i])
        energy = sqrt(energy) if energy > 0 else INFINITY
        for i in range(self.size):
            width = energy / fabs(y[i])
            self.widths[i] = width if self.is_blank else min(width, self.widths[i])
        self.is_unsure &= not self.is_blank
        self.is_blank = False

    cdef double value_scale(self) noexcept nogil:
        """The size of the value; or its fall so far, lest a large constant loosen the test."""
        cdef double value = self.line.here.value
        return min(fabs(value), max(self.first_value - value, 1e-4 * fabs(value)))

    cdef bint has_vanished(self, double tolerance) noexcept nogil:
        """Whether the minimum seems to be zero, so that only the start can give a scale."""
        return fabs(self.line.here.value) <= tolerance ** 2 * self.first_value

    cdef double extent(self, Py_ssize_t i, double share) noexcept nogil:
        """The size of a parameter, or a share of the distance that it has come."""
        cdef double x = self.line.here.x[i]
        return max(fabs(x), share * fabs(x - self.start[i])) / self.line.scales[i]

    cdef int measure(self, double reach) except -1 nogil:
        """Scale the Hessian's rows to unit length (Ruiz, 2001), by random products with it."""
        cdef Py_ssize_t n = self.size, i
        cdef double amplitude, caution = 1, response, change, vanished = self.has_vanished(1e-6)
        cdef bint is_settled, has_answer = False
        cdef int sweep
        self.widths[:] = sqrt(reach)
        self.is_blank = False
        for sweep in range(MOST_SWEEPS):
            amplitude = 0
            for i in range(n):
                amplitude += self.extent(i, vanished) / self.widths[i]
            amplitude = 1e-4 * sqrt(self.value_scale()) + 1e-6 * amplitude / n
            if not self.probe(caution * (amplitude or 1e-4)):
                caution /= 100
                continue
            is_settled = has_answer = True
            self.is_unsure = False
            for i in range(n):
                response = sqrt(self.responses[i] / PROBES_A_SWEEP)
                if response == 0 and self.line.here.gradient[i] == 0:
                    continue
                change = min(max(1 / sqrt(response), 1e-6), 1e12) if response else 1e3
                self.is_unsure |= change > 100 and self.line.here.gradient[i] != 0
                is_settled &= 0.25 < change < 8
                # A width that is too large errs on the side of going on.
                if change > 0.25 or sweep < MOST_SWEEPS - 1:
                    self.widths[i] *= change
            if is_settled:
                break
        if not has_answer:
            self.widths[:] = INFINITY
        return 0

    cdef bint probe(self, double amplitude) except -1 nogil:
        """Sum the squared changes of the gradient over random steps; tell if they are finite."""
        cdef Py_ssize_t i
        cdef double draw, total = 0
        cdef double* direction = self.line.direction
        cdef double* responses = &self.responses[0]
        cdef const double* widths = &self.widths[0]
        cdef Point here = self.line.here, trial = self.line.trial
        self.responses[:] = 0
        for _ in range(PROBES_A_SWEEP):
            for i in range(self.size):
                self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
                draw = <int>(self.random >> 40) / 8388608.0 - 1
                direction[i] = widths[i] * (draw + copysign(0.5, draw))
            for i in range(self.size if self.line.objective.low else 0):
                if self.line.is_held(i):
                    direction[i] = 0
                elif self.line.objective.blocks(i, here.x[i], direction[i]):
                    direction[i] *= -1
            self.line.try_length(amplitude)
            if not isfinite(self.line.trial_slope()):
                return False
            for i in range(self.size):
                draw = (trial.gradient[i] - here.gradient[i]) * (widths[i] / amplitude)
                responses[i] += draw * draw
                total += draw * draw
        return isfinite(total)

    cdef double excess(self, double tolerance, bint leniently) noexcept nogil:
        """At most 1 if no parameter could change either the value or itself beyond tolerance."""
        if self.is_unsure:
            return INFINITY
        cdef Py_ssize_t i
        cdef double floor = 0, worst = 0, size, slope, vanished = self.has_vanished(tolerance)
        for i in range(self.size):
            floor = max(floor, self.extent(i, vanished) / self.widths[i])
        size = sqrt(fabs(self.line.here.value) if leniently else self.value_scale())
        # Rounding in x blurs the value too, which hides any smaller gain from a line search.
        floor = ROUNDING * floor + tolerance * size + leniently * sqrt(ROUNDING * floor * size)
        for i in range(self.size):
            slope = fabs(self.line.here.gradient[i])
            if slope == 0:
                continue
            if leniently:
                size = self.extent(i, vanished) * (100 if vanished else 1e-3)
            else:
                # Neither a far start nor a far origin may loosen the test.
                size = fabs(self.line.here.x[i] - self.start[i]) / self.line.scales[i]
                size = min(size, self.extent(i, 1e-4 * vanished)) * (1 if vanished else 0.01)
            worst = max(worst, slope * self.widths[i]
                        / (floor + 0.01 * tolerance * size / self.widths[i]))
        return worst

    cdef bint finds_scales_uneven(self) noexcept nogil:
        """Whether `rescale` would gain more than a fresh start loses."""
        cdef Py_ssize_t n = self.size, i
        cdef double total = 0, squares = 0, low = INFINITY, high = -INFINITY, octaves
        for i in range(n):
            octaves = log2(self.widths[i])
            total, squares = total + octaves, squares + octaves * octaves
            low, high = min(low, octaves), max(high, octaves)
        return squares / n - (total / n) ** 2 > 1.5 ** 2 or high - low > 12

    cdef void rescale(self) noexcept nogil:
        """Adopt the measured widths as the line's units."""
        cdef Py_ssize_t i
        cdef double factor
        cdef double* scales = self.line.scales
        cdef double* gradient = self.line.here.gradient
        self.line.has_one_scale = False
        for i in range(self.size):
            factor = exp2(rint(log2(self.widths[i])))
            if 1e-300 < factor * scales[i] < 1e300:
                scales[i] *= factor
                gradient[i] *= factor
                self.widths[i] /= factor
