"""The row-by-row part of Mehrotra's predictor-corrector method for quantile regression.

Row i has a residual `above - below`, and a dual `low` in (0, 1) with `high = 1 - low`. The central
path has `above * high = below * low = mu`, and on it the weighted `low - start` is orthogonal to
every column. Each direction is a weighted least-squares fit of `targets`, which the caller makes.
A row heavier than `usual` gets a smaller share of mu, as if it had been multiplied by its weight:
the steps then stay long however uneven the weights are.
"""

import numpy as np

from libc.math cimport fabs

# The share of the way to the boundary that a step may go.
cdef double STEP_SHARE = 0.9995
# Added to both parts of each first residual, as a share of the mean absolute residual.
cdef double FIRST_SLACK = 0.25


cdef class CentralPath:
    cdef readonly object duals, precisions, targets
    cdef readonly double mu, weight
    cdef const double[::1] weights, start
    cdef double[::1] low, high, above, below, row_precisions, row_targets
    cdef double[::1] change, above_goal, below_goal
    cdef double usual
    cdef Py_ssize_t n

    def __init__(self, const double[::1] weights not None, const double[::1] start not None,
                 const double[::1] residuals not None, double usual):
        """`start` is one less each row's quantile. The first point is balanced, but not centred."""
        cdef Py_ssize_t i
        cdef double total = 0, slack
        self.n, self.weights, self.start = weights.shape[0], weights, start
        self.check(start)
        self.check(residuals)
        self.duals, self.precisions, self.targets = np.empty((3, self.n))
        self.low, self.row_precisions, self.row_targets = self.duals, self.precisions, self.targets
        self.high, self.above, self.below = np.empty((3, self.n))
        self.change, self.above_goal, self.below_goal = np.empty((3, self.n))
        self.usual = usual
        for i in range(self.n):
            self.weight += min(weights[i], usual)
            total += weights[i] * fabs(residuals[i])
        for i in range(self.n):
            slack = FIRST_SLACK * total / self.weight * self.share(i)
            self.above[i] = slack + max(residuals[i], 0)
            self.below[i] = slack + max(-residuals[i], 0)
            self.low[i], self.high[i] = start[i], 1 - start[i]
            self.mu += weights[i] * (self.above[i] * self.high[i] + self.below[i] * self.low[i])
        self.mu /= 2 * self.weight

    cdef inline double share(self, Py_ssize_t i) noexcept nogil:
        return 1 if self.weights[i] <= self.usual else self.usual / self.weights[i]

    cdef check(self, const double[::1] vector):
        if vector.shape[0] != self.n:
            raise ValueError("a vector does not match the rows")

    def aim(self, const double[::1] residuals not None):
        """Set `precisions`, and the `targets` of the step that aims straight at the optimum."""
        cdef Py_ssize_t i
        cdef double variance
        self.check(residuals)
        with nogil:
            for i in range(self.n):
                variance = self.above[i] / self.high[i] + self.below[i] / self.low[i]
                self.row_precisions[i] = self.weights[i] / variance
                self.row_targets[i] = residuals[i] + (self.low[i] - self.start[i]) * variance
                self.above_goal[i] = self.below_goal[i] = 0

    cdef (double, double) follow(self, const double* residuals, const double* moves) noexcept nogil:
        """Turn the goals into changes; return the longest steps of the fit and of the duals."""
        cdef Py_ssize_t i
        cdef double change, per_high, per_low, fit_rate = STEP_SHARE, dual_rate = STEP_SHARE
        for i in range(self.n):
            per_high, per_low = 1 / self.high[i], 1 / self.low[i]
            change = (residuals[i] - moves[i] - self.above_goal[i] + self.below_goal[i]) / (
                self.above[i] * per_high + self.below[i] * per_low)
            self.change[i] = change
            self.above_goal[i] += self.above[i] * (change * per_high - 1)
            self.below_goal[i] -= self.below[i] * (change * per_low + 1)
            dual_rate = max(dual_rate, change * per_high, -change * per_low)
            if -self.above_goal[i] > fit_rate * self.above[i]:
                fit_rate = -self.above_goal[i] / self.above[i]
            if -self.below_goal[i] > fit_rate * self.below[i]:
                fit_rate = -self.below_goal[i] / self.below[i]
        return STEP_SHARE / fit_rate, STEP_SHARE / dual_rate

    def correct(self, const double[::1] residuals not None, const double[::1] moves not None):
        """Given the fitted values of the first step, set the `targets` of the second."""
        cdef Py_ssize_t i
        cdef double fit_step, dual_step, change, goal, mu = 0
        self.check(residuals)
        self.check(moves)
        with nogil:
            fit_step, dual_step = self.follow(&residuals[0], &moves[0])
            for i in range(self.n):
                change = dual_step * self.change[i]
                mu += self.weights[i] * (
                    (self.above[i] + fit_step * self.above_goal[i]) * (self.high[i] - change)
                    + (self.below[i] + fit_step * self.below_goal[i]) * (self.low[i] + change))
            mu /= 2 * self.weight * self.mu
            mu = self.mu * mu * mu * mu
            for i in range(self.n):
                goal = mu * self.share(i)
                self.above_goal[i] = (goal + self.change[i] * self.above_goal[i]) / self.high[i]
                self.below_goal[i] = (goal - self.change[i] * self.below_goal[i]) / self.low[i]
                self.row_targets[i] += self.below_goal[i] - self.above_goal[i]

    def advance(self, const double[::1] residuals not None, const double[::1] moves not None):
        """Given the fitted values of the second step, take it; return the share of it to apply."""
        cdef Py_ssize_t i
        cdef double fit_step, dual_step, mu = 0
        self.check(residuals)
        self.check(moves)
        with nogil:
            fit_step, dual_step = self.follow(&residuals[0], &moves[0])
            for i in range(self.n):
                self.low[i] += dual_step * self.change[i]
                self.high[i] -= dual_step * self.change[i]
                self.above[i] += fit_step * self.above_goal[i]
                self.below[i] += fit_step * self.below_goal[i]
                mu += self.weights[i] * (self.above[i] * self.high[i] + self.below[i] * self.low[i])
        self.mu = mu / (2 * self.weight)
        return fit_step
