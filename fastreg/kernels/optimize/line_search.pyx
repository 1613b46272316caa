"""How far to go along a direction (Nocedal and Wright, Numerical Optimization, 2006, chapter 3).

Where values differ by no more than rounding, slopes decide instead (Hager and Zhang, 2005), so a
minimum is located to the precision of the gradient and not to the square root of the value's.

Within bounds, the line bends along any that it meets (Bertsekas, 1982), and a gradient counts as
zero where a bound holds its parameter.
"""

from libc.math cimport INFINITY, NAN, copysign, fabs, isfinite, sqrt

cdef double SUFFICIENT_DECREASE = 1e-4
cdef double VALUE_NOISE = 2e-11
cdef double LONGEST = 1e60
cdef int MOST_TRIALS = 60, MOST_TRIALS_IN_NOISE = 8


cdef struct Sample:
    double length, value, slope


cdef double minimiser(Sample a, Sample b, double noise) noexcept nogil:
    """Of the curve through two samples, as a share of the way from a to b; NaN if it has none."""
    cdef double width = b.length - a.length, rise = b.value - a.value
    cdef double first = a.slope * width, last = b.slope * width
    if not isfinite(last):
        return -first / (2 * (rise - first))
    if fabs(rise) <= 100 * noise:
        return first / (first - last)
    rise, last = rise / fabs(first), last / fabs(first)
    first = copysign(1, first)
    cdef double bend = first + last - 3 * rise, root = sqrt(bend * bend - first * last)
    return 1 - (last + root - bend) / (last - first + 2 * root)


cdef inline double between(double share, double low, double high) noexcept nogil:
    return low if share < low else share if share <= high else high


cdef class Line(Vectors):
    """A full step has length 1. Each search leaves the point that it accepts in `trial`."""

    def __init__(self, Objective objective, Py_ssize_t n_rows, Py_ssize_t n_threads):
        Vectors.__init__(self, objective.size, n_rows, n_threads)
        self.objective = objective

    cdef double noise(self) noexcept nogil:
        return VALUE_NOISE * fabs(self.here.value)

    cdef bint is_held(self, Py_ssize_t i) noexcept nogil:
        return self.objective.blocks(i, self.here.x[i], -self.here.gradient[i])

    cdef void confine_direction(self) noexcept nogil:
        """Drop the parts that bounds forbid, which can only make the slope steeper."""
        cdef Py_ssize_t i
        self.slope = 0
        for i in range(self.size):
            if self.is_held(i) or self.objective.blocks(i, self.here.x[i], self.direction[i]):
                self.direction[i] = 0
            self.slope += self.direction[i] * self.here.gradient[i]

    cdef double project(self, Point point) noexcept nogil:
        """Zero the gradient where a bound holds, and return the slope of the bent line."""
        cdef Py_ssize_t i
        cdef double slope = 0
        for i in range(self.size):
            if self.objective.blocks(i, point.x[i], -point.gradient[i]):
                point.gradient[i] = 0
            slope += point.gradient[i] * (
                0 if self.objective.blocks(i, point.x[i], self.direction[i]) else self.direction[i])
        return slope

    cdef double try_length(self, double length) except? -1 nogil:
        cdef Py_ssize_t i
        cdef double beyond
        cdef double* x = self.trial.x
        self.length, self.promised, self.is_bent = length, length * self.slope, False
        cdef double* copy = NULL if self.objective.low else self.objective.next_argument()
        self.moved = self.move(length, copy)
        for i in range(self.size if self.objective.low else 0):
            if not self.objective.allows(i, x[i]):
                beyond, self.is_bent = x[i], True
                x[i] = between(x[i], self.objective.low[i], self.objective.high[i])
                self.promised -= (beyond - x[i]) / self.scales[i] * self.here.gradient[i]
        self.trial.value = self.objective.value_at(self.trial.x, self.trial.gradient)
        return self.trial.value

    cdef double trial_slope(self) except? -1 nogil:
        """Completes the trial. If its gradient is not finite, its value becomes infinite."""
        cdef double slope = NAN
        if self.trial.value < INFINITY:
            self.objective.gradient_at(self.trial.x, self.trial.value, self.trial.gradient)
            slope = self.scale(self.trial.gradient, self.objective.lent)
            if self.objective.low:
                slope = self.project(self.trial)
        if not isfinite(slope):
            self.trial.value = INFINITY
        return slope

    cdef bint could_be_lower(self) noexcept nogil:
        return self.is_lower(self.slope)

    cdef bint is_lower(self, double slope) noexcept nogil:
        """Armijo's condition; within noise, its equivalent for a parabola."""
        cdef double rise = self.trial.value - self.here.value
        if -self.promised <= self.noise():
            return rise <= self.noise() and slope <= (2 * SUFFICIENT_DECREASE - 1) * self.slope
        return rise <= SUFFICIENT_DECREASE * self.promised

    cdef int backtrack(self, double length) except -1 nogil:
        """Shorten the step until it lowers the value enough."""
        cdef Sample origin = Sample(0, self.here.value, self.slope), last
        for _ in range(MOST_TRIALS):
            last = Sample(length, self.try_length(length), NAN)
            if not self.moved:
                break
            if self.could_be_lower():
                last.slope = self.trial_slope()
                # A step that shows neither in the value nor in the slope is no progress.
                if last.value >= origin.value and last.slope <= 0.999 * self.slope:
                    break
                if self.is_lower(last.slope):
                    return STEPPED
            length *= between(minimiser(origin, last, self.noise()), 0.1, 0.5)
        return NO_STEP

    cdef int strong_wolfe(self, double flatness) except -1 nogil:
        """Find a lower point where the slope has at most `flatness` times its size at `here`."""
        cdef Sample best = Sample(0, self.here.value, self.slope), before = best, last
        cdef Sample bound = Sample(INFINITY, INFINITY, NAN)
        cdef double length = 1, growth = 4, share, width
        cdef int trials_in_noise = 0
        for _ in range(MOST_TRIALS):
            last = Sample(length, self.try_length(length), NAN)
            if self.could_be_lower() or not self.objective.defers_gradient:
                last.slope = self.trial_slope()
                last.value = self.trial.value
            if not self.is_lower(last.slope) or last.value > best.value + self.noise():
                bound = last
            elif fabs(last.slope) <= -flatness * self.slope or self.is_bent:
                return STEPPED
            else:
                if (last.slope > 0) == (bound.length > length):
                    bound = best
                before, best = best, last

            if bound.length == INFINITY:
                if length > LONGEST:
                    return NO_BOTTOM
                share = minimiser(before, best, self.noise())
                share = between(share, 1.5, growth) if share > 1 else growth
                length = before.length + share * (length - before.length)
                growth *= 2
                continue
            width = bound.length - best.length
            trials_in_noise += fabs(width * self.slope) <= self.noise()
            if (not self.moved or fabs(width) < 1e-6 * best.length
                    or trials_in_noise > MOST_TRIALS_IN_NOISE):
                break
            share = minimiser(best, bound, self.noise())
            if share != share:
                share = 0.5
            length = best.length + width * between(share, 0.1 if best.length else 0.02, 0.9)
        if not best.value < self.here.value:
            return NO_STEP
        if best.length != self.length:
            self.try_length(best.length)
            self.trial_slope()
        return STEPPED if self.trial.value < self.here.value else NO_STEP

    cdef int fixed(self, double length) except -1 nogil:
        """Take this step, uphill or down; halve it only while the value is not finite."""
        while True:
            self.try_length(length)
            if not (self.moved and length > 0):
                return NO_STEP
            if isfinite(self.trial_slope()):
                return STEPPED
            length /= 2
