"""The loop that every method shares: propose a direction, step along it, judge the progress."""

import numpy as np

from cpython.time cimport monotonic
from libc.math cimport INFINITY, exp2, fabs, isfinite, log2, rint, sqrt
from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport simd
from fastreg.kernels.optimize.directions cimport Direction
from fastreg.kernels.optimize.gauge cimport Gauge
from fastreg.kernels.optimize.line_search cimport NO_BOTTOM, NO_STEP, STEPPED, Line
from fastreg.kernels.optimize.objective cimport Objective
from fastreg.kernels.optimize.status cimport (AT_ROUNDING, CONVERGED, DIVERGED, RUNNING, STALLED,
                                              UNBOUNDED)
from fastreg.kernels.optimize.sweeps cimport Step

cdef enum Search:
    WOLFE, BACKTRACKING, FIXED, ADAPTIVE

SEARCHES = ("wolfe", "backtracking", "fixed", "adaptive")

# The tolerance that counts as met when rounding allows no further step.
cdef double ATTAINABLE = 1e-6
# Gains that fall by this factor over the latter half of a run need no help from rescaling.
cdef double BRISK = 1e-3
# Conjugacy needs steps near the line's minimum, which backtracking finds only from beyond it.
cdef double OVERSHOOT = 5
# A gain of this share of the value is near the error of forward differences.
cdef double ROUGH_GAIN = 1e-10
cdef double SECONDS_A_CALL = 0.05
cdef int STEPS_IN_A_ROW = 10, FIRST_SCALE_CHECK = 50, FIRST_REVIEW = 40


cdef class Descent:
    """Minimises an objective from `start`, which it reads but does not copy."""

    cdef Objective objective
    cdef readonly Direction direction
    cdef Line line
    cdef Gauge gauge
    cdef Search search
    cdef Py_ssize_t size
    cdef readonly Py_ssize_t n_steps
    cdef int status
    cdef bint rescales
    cdef double tolerance, step, reach, start_squares, abyss, halfway_gain
    cdef double trusted_squares  # of a gradient small enough to be judged without probing
    cdef Py_ssize_t in_a_row, next_scale_check
    # Evidence of an end piles up until a review, which asks whether the last one was premature.
    cdef Py_ssize_t evidence, next_review, strikes
    cdef double reviewed_value, reviewed_excess

    def __init__(self, Objective objective, const double[::1] start, Direction direction,
                 Py_ssize_t n_threads, str search, double tolerance, double step=0,
                 bint rescale=True):
        """`step` is the fixed search's multiple of the gradient, or the adaptive one's length."""
        self.size = start.shape[0]
        if not 0 < self.size == objective.size == direction.size:
            raise ValueError(f"x0 must hold {objective.size:,} numbers, not {self.size:,}")
        self.objective, self.direction = objective, direction
        self.line = Line(objective, direction.rows.count, n_threads)
        self.search, self.tolerance, self.step = SEARCHES.index(search), tolerance, step
        self.rescales = rescale and self.search < FIXED
        self.status, self.reviewed_value, self.reviewed_excess = RUNNING, INFINITY, INFINITY
        self.next_review = FIRST_REVIEW
        self.next_scale_check = FIRST_SCALE_CHECK * direction.needs_scaling
        memcpy(self.line.here.x, &start[0], self.size * sizeof(double))
        if direction.needs_sharp_gradients:
            objective.sharpen()
        self.evaluate_here()
        self.gauge = Gauge(self.line, start)
        if self.line.here.value < INFINITY:
            self.choose_first_step()

    def retarget(self, Objective objective):
        """Go on with a similar objective, keeping what the direction has learned."""
        if objective.size != self.size:
            raise ValueError("the objectives differ in size")
        self.objective = self.line.objective = objective
        self.evaluate_here()
        self.gauge.is_blank, self.status, self.strikes = True, RUNNING, 0
        self.reviewed_value = self.reviewed_excess = INFINITY

    @property
    def value(self):
        """Infinite if the value or the gradient at the start is not finite."""
        return self.line.here.value

    @property
    def x(self):
        return np.array(<double[:self.size]>self.line.here.x)

    @property
    def scales(self):
        return np.array(<double[:self.size]>self.line.scales)

    @property
    def gradient(self):
        return np.divide(<double[:self.size]>self.line.here.gradient,
                         <double[:self.size]>self.line.scales)

    def advance(self, Py_ssize_t most_steps):
        """Take steps for a moment. Return the reason for stopping for good, or None."""
        if self.objective.needs_gil:
            self.run(most_steps)
        else:
            with nogil:
                self.run(most_steps)
        return None if self.status == RUNNING else self.status

    cdef int run(self, Py_ssize_t most_steps) except -1 nogil:
        cdef Py_ssize_t last = self.n_steps + most_steps
        cdef double deadline = monotonic() + SECONDS_A_CALL
        while self.status == RUNNING and self.n_steps < last:
            self.status = self.iterate()
            if monotonic() > deadline:
                break
        return 0

    cdef int evaluate_here(self) except -1 nogil:
        self.line.here.value = self.objective.both_at(self.line.here.x, self.line.here.gradient)
        cdef double slope = self.line.scale(self.line.here.gradient)
        if not isfinite(self.line.project(self.line.here) if self.objective.low else slope):
            self.line.here.value = INFINITY
        return 0

    cdef int choose_first_step(self) except -1 nogil:
        """No longer than x itself, nor than would bring a parabola down to zero."""
        cdef Py_ssize_t i
        cdef double slope = norm(self.line.here.gradient, self.size), scale = 1
        cdef double size = norm(self.line.here.x, self.size), length = size
        cdef double to_zero = 2 * fabs(self.line.here.value) / slope
        if 0 < to_zero < INFINITY and not 1e-6 * to_zero < size < to_zero:
            length = to_zero if size else min(to_zero, 1)
        length = length or 1.0
        if self.search == ADAPTIVE and not self.step:
            self.step = length
        if self.search < FIXED and slope:
            scale = exp2(rint((log2(length) - log2(slope)) / 2))
        for i in range(self.size):
            self.line.scales[i] = scale
        self.line.scale(self.line.here.gradient)
        self.start_squares, self.trusted_squares = (size / scale) ** 2, (0.01 * slope * scale) ** 2
        self.abyss = max(-1e60 * (fabs(self.line.here.value) + length * slope), -1e300)
        self.reach = length / scale / (slope * scale) if slope else 1
        return 0

    cdef int iterate(self) except -1 nogil:
        cdef double enough = self.tolerance ** 2 * self.gauge.value_scale()
        if self.search >= FIXED:
            self.direction.forget()
        self.line.slope = self.direction.propose(self.line)
        if self.objective.low:
            self.line.confine_direction()
        if self.direction.is_exact and -self.line.slope <= enough:
            return CONVERGED
        cdef int outcome = self.search_line() if -INFINITY < self.line.slope < 0 else NO_STEP
        if outcome == NO_STEP:
            if self.search == FIXED and self.in_a_row and (
                    self.line.here.value > self.gauge.first_value + self.line.noise()):
                return DIVERGED
            return self.review(True, True)

        self.direction.learn(self.line)
        cdef Step step = self.direction.last
        self.line.here, self.line.trial = self.line.trial, self.line.here
        self.n_steps += 1
        if step.sy > 0 and 0 < step.yy < INFINITY:
            self.reach = step.sy / step.yy
        if outcome == NO_BOTTOM or self.line.here.value < self.abyss:
            return UNBOUNDED
        if self.search == ADAPTIVE:
            return RUNNING
        if self.search == FIXED:
            self.in_a_row += 1
            if self.line.here.value <= max(self.line.trial.value, self.gauge.first_value):
                self.in_a_row = 0
            if self.in_a_row == STEPS_IN_A_ROW:
                return DIVERGED

        cdef double gain = -self.line.slope * self.line.length
        if gain <= ROUGH_GAIN * fabs(self.line.here.value) and self.sharpen():
            return RUNNING
        cdef double tiny = (0.01 * self.tolerance + 1e-15) ** 2 * (
            step.xx + 1e-8 * self.start_squares)
        cdef bint is_small = gain <= enough or step.ss <= tiny
        if gain <= 10 * enough or step.ss <= 100 * tiny:
            self.gauge.note()
            self.evidence += 1
        elif gain <= max(1e3 * enough, self.line.noise()):
            self.evidence += 1
        else:
            self.gauge.is_blank = True
        if is_small:
            if self.gauge.excess(self.tolerance, False) <= 1:
                # Tiny steps across a kink also pass, but there the gradient has not shrunk.
                if norm(self.line.here.gradient, self.size) ** 2 > self.trusted_squares:
                    return self.review(False, True)
                return RUNNING if self.sharpen() else CONVERGED
            self.evidence += 10
        if self.evidence >= self.next_review:
            self.next_review *= 2
            return self.review(False, is_small)
        if self.n_steps <= self.next_scale_check // 2:
            self.halfway_gain = gain
        elif self.n_steps == self.next_scale_check:
            self.next_scale_check *= 4
            if self.rescales and gain > BRISK * self.halfway_gain:
                self.gauge.measure(self.reach)
                if self.gauge.finds_scales_uneven():
                    self.restart()
                self.gauge.is_blank = True
        return RUNNING

    cdef int search_line(self) except -1 nogil:
        if self.search == WOLFE:
            return self.line.strong_wolfe(self.direction.flatness)
        if self.search == BACKTRACKING:
            return self.line.backtrack(OVERSHOOT if self.direction.flatness <= 0.1 else 1)
        if self.search == FIXED:
            return self.line.fixed(self.step)
        return self.adapt_step()

    cdef int adapt_step(self) except -1 nogil:
        """A step of set length, which grows when accepted and shrinks when rejected."""
        cdef double slope = sqrt(-self.line.slope), small = (1e-3 * self.tolerance + 1e-16) * sqrt(
            simd.dot(self.line.here.x, self.line.here.x, self.size) + 1e-8 * self.start_squares)
        while self.in_a_row < STEPS_IN_A_ROW:
            self.in_a_row = self.in_a_row + 1 if self.step <= small else 0
            if (self.line.try_length(self.step / slope) < self.line.here.value
                    and isfinite(self.line.trial_slope())):
                self.step *= 1.2
                return STEPPED
            self.step *= 0.5
        return NO_STEP

    cdef bint sharpen(self) except -1 nogil:
        if not self.objective.sharpen():
            return False
        cdef double value = self.line.here.value
        self.evaluate_here()
        self.line.here.value, self.gauge.is_blank = value, True
        return True

    cdef void restart(self) noexcept nogil:
        cdef Py_ssize_t i
        self.gauge.rescale()
        self.direction.forget()
        self.start_squares, self.trusted_squares, self.reach = 0, 0, 1
        for i in range(self.size):
            self.start_squares += (self.gauge.start[i] / self.line.scales[i]) ** 2

    cdef int review(self, bint is_stuck, bint is_small) except -1 nogil:
        """Measure the curvature; then stop, or go on in better units."""
        if self.sharpen():
            return RUNNING
        if norm(self.line.here.gradient, self.size) == 0:
            return CONVERGED
        cdef double value = self.line.here.value
        self.gauge.measure(self.reach)
        cdef double excess = self.gauge.excess(self.tolerance, False)
        if is_small and excess <= 1:
            return CONVERGED

        if value < self.reviewed_value - self.line.noise() or excess < 0.5 * self.reviewed_excess:
            self.strikes = 0
        else:
            self.strikes += 1
        self.reviewed_value, self.reviewed_excess = value, min(excess, self.reviewed_excess)
        if self.strikes or (is_stuck and self.search >= FIXED):
            if self.gauge.excess(max(self.tolerance, ATTAINABLE), True) <= 1:
                return AT_ROUNDING
            if is_stuck and (self.strikes > 1 or self.search >= FIXED) or self.strikes > 3:
                return STALLED
        if is_stuck or (self.rescales and self.gauge.finds_scales_uneven()):
            self.restart()
        return RUNNING


cdef double norm(const double* values, Py_ssize_t n) noexcept nogil:
    """Safe from overflow and underflow."""
    cdef Py_ssize_t i
    cdef double total = simd.dot(values, values, n), largest = 0
    if 1e-280 < total < INFINITY:
        return sqrt(total)
    for i in range(n):
        largest = max(largest, fabs(values[i]))
    total = 0
    for i in range(n):
        total += (values[i] / largest) ** 2 if values[i] else 0
    return (largest or 1.0) * sqrt(total)
