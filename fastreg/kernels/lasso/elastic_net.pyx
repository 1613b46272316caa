"""Minimises `|y - Xw|² / 2 + sum(l1 |w| + l2 w² / 2)` within bounds, along a path of penalties.

Each problem is solved on the candidates of the strong rule (Tibshirani et al., 2012), then checked
against every column. The active-set method is tried first where it is cheap, and otherwise takes
over once descent has used up as much time as it would.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastreg.kernels.lasso.active_set cimport drop_stuck_members, pivot
from fastreg.kernels.lasso.descent cimport descend, guess_support, missed_force
from fastreg.kernels.lasso.penalty_terms cimport clipped, segment

# An exact solve is tried first if it costs fewer sweeps than descent could hope to need.
cdef double FEWEST_SWEEPS = 40
# From this cost on, it starts from the support that a few sweeps find.
cdef double SWEEPS_WORTH_A_GUESS = 15
cdef Py_ssize_t LARGEST_FACTOR = 8192
cdef Py_ssize_t MOST_STALLS = 3
# Above any slope, yet finite, so that a penalty factor of zero still cancels it.
cdef double LARGEST_PENALTY = 1e295

cdef object empty = np.empty, int64 = np.int64


cdef class Solver:
    """Keeps the factor between calls of `run`, over the columns whose coefficient is not zero.

    Those columns must stay the same, though `renumber` may move them.
    """

    def __init__(self, double tol, Py_ssize_t max_iter):
        self.factor, self.tol, self.max_iter = ActiveFactor(), tol, max_iter

    def renumber(self, const int64_t[::1] places):
        """Column j is now column `places[j]`."""
        cdef Py_ssize_t i
        for i in range(self.factor.size):
            if not 0 <= self.factor.members[i] < places.shape[0]:
                raise IndexError("a column has no place")
            self.factor.members[i] = places[self.factor.members[i]]

    def run(self, Columns columns not None, const double[:, ::1] terms, double[::1] coef,
            const double[::1] alphas, double l1_scale, double l2_scale,
            double[:, ::1] residuals=None):
        """Solve at each alpha in turn, starting from `coef`, and leave the last solution there.

        Row j of `terms` is `l1`, `l2`, `lower` and `upper`, the first two to be multiplied by alpha
        and their scale. Returns the solutions, their gaps as shares of y'y, and the iterations.
        Fills in the `residuals`, if given.
        """
        cdef Py_ssize_t m = columns.count, count = alphas.shape[0], t
        if (terms.shape[0] != m or terms.shape[1] != 4 or coef.shape[0] != m
                or (residuals is not None and (
                    residuals.shape[0] != count or residuals.shape[1] != columns.n_rows))):
            raise ValueError("an argument does not match the columns")
        for t in range(self.factor.size):
            if not 0 <= self.factor.members[t] < m:
                raise IndexError("a column of the last solution is gone")
        found = empty((count, m)), empty(count), empty(count, int64)
        cdef double[:, ::1] solutions = found[0]
        cdef double[::1] gaps = found[1]
        cdef int64_t[::1] iterations = found[2]
        cdef Iterate point = self.start(columns, <const Term*>&terms[0, 0], &coef[0])
        cdef double* first = &solutions[0, 0]
        cdef const double* earlier = NULL
        cdef double stride = 0
        with nogil:
            for t in range(count):
                if t > 1 and alphas[t - 2] > alphas[t - 1]:
                    earlier = first + (t - 2) * m
                    stride = min((alphas[t - 1] - alphas[t]) / (alphas[t - 2] - alphas[t - 1]), 1)
                else:
                    earlier = NULL
                gaps[t] = self.solve(point, alphas[t] * l1_scale, alphas[t] * l2_scale, earlier,
                                     stride)
                iterations[t] = max(point.n_iter, 1)
                memcpy(first + t * m, &coef[0], m * sizeof(double))
                if residuals is not None:
                    columns.copy_residual(&residuals[t, 0])
            drop_stuck_members(point, self.factor)
        return found

    cdef Iterate start(self, Columns columns, const Term* terms, double* coef):
        cdef Iterate point = Iterate(columns, self.tol, self.max_iter)
        self.factor.reserve(columns.count)
        self.has_stalled = False
        with nogil:
            point.begin(terms, coef)
        return point

    cdef double solve(self, Iterate point, double l1, double l2, const double* earlier,
                      double stride) except -1 nogil:
        """Move to these penalties, and return the gap. All slopes are current before and after."""
        l1, l2 = min(l1, LARGEST_PENALTY), min(l2, LARGEST_PENALTY)
        cdef double share = min(max(2 - point.l1 / l1, 0.8), 0.99) if l1 > 0 else 1
        point.l1, point.l2, point.n_iter = l1, l2, 0
        point.choose_candidates(share)
        cdef double sweeps = self.sweeps_for_exact(point)
        cdef bint exact = sweeps < max(FEWEST_SWEEPS, 4 * self.wasted_sweeps)
        if not exact and earlier:
            extrapolate(point, earlier, stride)
        elif exact and not self.factor.size and sweeps > SWEEPS_WORTH_A_GUESS:
            guess_support(point, share)
        return self.converge(point, share, exact, sweeps) + point.hidden_gap()

    cdef double converge(self, Iterate point, double share, bint exact,
                         double sweeps) except -1 nogil:
        cdef double gap, error, missed, best = INFINITY
        cdef Py_ssize_t n_stalls = 0
        while True:
            if not exact:
                exact = not descend(point, share, sweeps) and point.n_iter < self.max_iter
                self.wasted_sweeps = sweeps if exact else 0
            if exact:
                pivot(point, self.factor)
            missed = missed_force(point)
            gap = point.gap(point.n_usable)
            if point.n_iter >= self.max_iter or not (exact or missed):
                return gap
            if missed:
                point.choose_candidates(share)
                if point.n_iter < 100 or not exact:
                    continue
            error = max(gap, missed, point.excess_force(0, point.n_candidates))
            if error <= self.tol / (1000 if self.factor.l2 == point.l2 else 1) and not missed:
                return gap
            if error > best / 2 and (error <= self.tol or not missed):
                # What is left is rounding, in the factor or beyond repair.
                n_stalls += 1
                self.has_stalled = True
                if error <= self.tol or n_stalls == MOST_STALLS:
                    return gap
                self.factor.clear()
            best = min(best, error)

    cdef double sweeps_for_exact(self, Iterate point) noexcept nogil:
        """The cost of an exact solve from here, in sweeps."""
        cdef Py_ssize_t i
        cdef double size = 0, n_entering = 0
        for i in range(point.n_candidates):
            if point.coef[point.order[i]] != 0:
                size += 1
            elif point.urgency(point.order[i]) > 0:
                n_entering += 0.5
        size += n_entering
        if size > LARGEST_FACTOR:
            return INFINITY
        # A factor that lags takes more solves, and is made anew for every few alphas.
        cdef bint lags = point.l2 != self.factor.l2
        cdef double n_new = size - self.factor.size * (0.8 if lags else 1)
        cdef double n_solves = (12 if lags else 4) + n_entering / 4
        return ((max(n_new, 0) * (size / 3 + point.columns.cross_work / 2) / 4
                 + n_solves * size) / (2 * point.columns.step_work + 40))


cdef void extrapolate(Iterate point, const double* earlier, double stride) noexcept nogil:
    """Go on along the line from the `earlier` solution: a lasso path is piecewise linear."""
    cdef Py_ssize_t i, j
    cdef double value
    for i in range(point.n_candidates):
        j = point.order[i]
        value = point.coef[j]
        if value != 0:
            point.coef[j] = clipped(segment(point.term(j), value),
                                    value + stride * (value - earlier[j]))
    point.refresh()
