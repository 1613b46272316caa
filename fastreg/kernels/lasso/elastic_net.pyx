"""Minimises `|y - Xw|² / 2 + sum(l1 |w| + l2 w² / 2)` within bounds, along a path of penalties.

Each problem is solved on the candidates of the strong rule (Tibshirani et al., 2012), then checked
against every column. Two methods share the work. Coordinate descent, with conjugate gradients
between its sweeps, finds the support and stops at a duality gap. An active-set method solves
exactly on the support and corrects it, by updates of one Cholesky factor that lasts along the path.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport qsort

from fastreg.kernels.lasso.active_factor cimport BATCH, ActiveFactor
from fastreg.kernels.lasso.columns cimport Columns, DenseColumns
from fastreg.kernels.lasso.penalty_terms cimport (
    Term, best_value, clipped, cost, fenchel_gap, force, is_smooth, segment)
from fastreg.kernels.scratch cimport release, zeroed

# A slope is known to this share of its column's norm times the size of the residual's terms.
cdef double ROUNDING = 2e-15
# An exact solve is tried first if it costs fewer sweeps than descent could hope to need.
cdef double FEWEST_SWEEPS = 40
cdef Py_ssize_t LARGEST_FACTOR = 8192
cdef double WORK_BETWEEN_SIGNALS = 2e8


cdef struct Entrant:
    double urgency
    int64_t column


cdef int by_urgency(const void* left, const void* right) noexcept nogil:
    cdef const Entrant* a = <const Entrant*>left
    cdef const Entrant* b = <const Entrant*>right
    if a.urgency != b.urgency:
        return -1 if a.urgency > b.urgency else 1
    return -1 if a.column < b.column else 1


cdef class Solver:
    """Keeps the factor between calls of `run`. Columns with a non-zero coefficient must not change.
    """

    cdef Columns columns
    cdef ActiveFactor factor
    cdef double factored_l2, wasted_sweeps, work
    # The rest lasts for one call.
    cdef const Term* terms
    cdef const double* norm
    cdef double l1, l2, doubt, allowed_gap
    cdef Py_ssize_t n_candidates, n_usable, n_iter, max_iter
    cdef double* coef
    cdef double* slope
    cdef double* side           # for members of the factor, the sign of their segment; else zero
    cdef int64_t* order         # the candidates, then the other usable columns
    cdef int64_t* chosen
    cdef double* values
    cdef double* spare
    cdef Entrant* entrants

    def __init__(self, Columns columns):
        self.columns, self.factor = columns, ActiveFactor()

    def run(self, const double[:, ::1] terms, double[::1] coef, const double[::1] alphas,
            double l1_scale, double l2_scale, double tol, Py_ssize_t max_iter,
            double[:, ::1] residuals=None):
        """Solve at each alpha in turn, starting from `coef`, and leave the last solution there.

        Row j of `terms` is `l1`, `l2`, `lower` and `upper`, the first two to be multiplied by alpha
        and their scale. Returns the solutions, their gaps as shares of y'y, and the iterations.
        Fills in the `residuals`, if given.
        """
        cdef Py_ssize_t m = self.columns.count, count = alphas.shape[0], t, j
        if (terms.shape[0] != m or terms.shape[1] != 4 or coef.shape[0] != m
                or (residuals is not None and (
                    residuals.shape[0] != count
                    or residuals.shape[1] != (<DenseColumns?>self.columns).n_rows))):
            raise ValueError("an argument does not match the columns")
        found = np.empty((count, m)), np.empty(count), np.empty(count, np.int64)
        cdef double[:, ::1] solutions = found[0]
        cdef double[::1] gaps = found[1]
        cdef int64_t[::1] iterations = found[2]
        cdef double unit
        self.factor.reserve(m)
        self.slope = <double*>zeroed(11 * m, sizeof(double))
        self.side, self.values = self.slope + m, self.slope + 2 * m
        self.order, self.chosen = <int64_t*>(self.slope + 3 * m), <int64_t*>(self.slope + 4 * m)
        self.entrants, self.spare = <Entrant*>(self.slope + 5 * m), self.slope + 7 * m
        self.terms, self.coef, self.norm = <const Term*>&terms[0, 0], &coef[0], self.columns.norm
        self.max_iter = max_iter
        try:
            with nogil:
                self.begin()
                unit = self.columns.target_squares or (self.doubt / ROUNDING) ** 2 or 1
                self.allowed_gap = tol * unit
                for t in range(count):
                    gaps[t] = self.solve(alphas[t] * l1_scale, alphas[t] * l2_scale) / unit
                    iterations[t] = max(self.n_iter, 1)
                    for j in range(m):
                        solutions[t, j] = coef[j]
                    if residuals is not None:
                        self.columns.copy_residual(&residuals[t, 0])
                self.drop_stuck_members()
        finally:
            release(self.slope)
        return found

    cdef void begin(self) noexcept nogil:
        cdef Py_ssize_t j
        self.n_usable = 0
        for j in range(self.columns.count):
            self.coef[j] = clipped(self.terms[j], self.coef[j] if self.norm[j] > 0 else 0)
            if self.is_usable(j):
                self.order[self.n_usable] = j
                self.n_usable += 1
        self.n_candidates = self.n_usable
        self.refresh()
        self.find_slopes(self.order, self.n_usable)

    cdef inline bint is_usable(self, Py_ssize_t j) noexcept nogil:
        return self.norm[j] > 0 and (self.terms[j].upper != 0 or self.terms[j].lower != 0)

    cdef inline Term term(self, Py_ssize_t j) noexcept nogil:
        cdef const Term* term = self.terms + j
        return Term(self.l1 * term.l1, self.l2 * term.l2, term.lower, term.upper)

    cdef inline double urgency(self, Py_ssize_t j) noexcept nogil:
        """Above `doubt` if this coefficient is not optimal."""
        return fabs(force(self.term(j), self.coef[j], self.slope[j])) / self.norm[j]

    cdef int spend(self, double work) except -1 nogil:
        self.work += work
        if self.work > WORK_BETWEEN_SIGNALS:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef void refresh(self) noexcept nogil:
        """Compute the residual afresh."""
        cdef Py_ssize_t i, j, count = 0
        cdef double size = sqrt(self.columns.target_squares)
        for i in range(self.n_candidates):
            j = self.order[i]
            if self.coef[j] != 0:
                self.chosen[count], self.values[count] = j, self.coef[j]
                size += fabs(self.coef[j]) * self.norm[j]
                count += 1
        self.columns.reset(self.chosen, self.values, count, True)
        self.doubt = ROUNDING * size

    cdef void find_slopes(self, const int64_t* chosen, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        self.columns.slopes(chosen, count, self.values)
        for i in range(count):
            self.slope[chosen[i]] = self.values[i]

    cdef void choose_candidates(self, double share) noexcept nogil:
        """The support, and the columns whose slope is above this share of their penalty."""
        cdef Py_ssize_t j, count = 0, n_others = 0
        cdef Term term
        for j in range(self.columns.count):
            if self.is_usable(j):
                term = self.term(j)
                term.l1 *= share
                if self.coef[j] != 0 or self.side[j] != 0 or force(term, 0, self.slope[j]) != 0:
                    self.order[count] = j
                    count += 1
                else:
                    self.chosen[n_others] = j
                    n_others += 1
        for j in range(n_others):
            self.order[count + j] = self.chosen[j]
        self.n_candidates = count

    cdef double gap(self, Py_ssize_t count) noexcept nogil:
        """Over the first columns of `order`. The dual point is the residual, shrunk if need be."""
        cdef Py_ssize_t i, j
        cdef double shrink = 1, pull, doubt, rss = max(self.columns.rss(), 0)
        cdef Term term
        for i in range(count):
            j = self.order[i]
            term, doubt = self.term(j), self.doubt * self.norm[j]
            pull = fabs(self.slope[j]) - doubt
            # A penalty near the rounding error counts as none.
            if (pull * shrink > term.l1 > 1e6 * doubt
                    and self.coef[j] != (term.upper if self.slope[j] > 0 else term.lower)):
                shrink = term.l1 / pull
        if self.l2 > 0 and shrink < 1:
            return min(self.gap_at(1, rss, count), self.gap_at(shrink, rss, count))
        return self.gap_at(shrink, rss, count)

    cdef double gap_at(self, double shrink, double rss, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double total = (1 - shrink) ** 2 * rss / 2, length = sqrt(rss), slope
        for i in range(count):
            j = self.order[i]
            slope = shrink * self.slope[j]
            if self.coef[j] != 0 or fabs(slope) > self.l1 * self.terms[j].l1:
                total += fenchel_gap(self.term(j), self.coef[j], slope,
                                     2 * self.doubt * self.norm[j], length / self.norm[j])
        return total

    cdef double solve(self, double l1, double l2) except -1 nogil:
        """Move to these penalties, and return the gap. All slopes are current before and after."""
        cdef double share = min(max(2 - self.l1 / l1, 0.8), 0.99) if l1 > 0 else 1
        cdef double gap, sweeps, best = INFINITY
        cdef Py_ssize_t i, n_stalls = 0
        cdef bint exact, missed
        self.l1, self.l2, self.n_iter = l1, l2, 0
        self.choose_candidates(share)
        sweeps = self.sweeps_for_exact()
        exact = sweeps < max(FEWEST_SWEEPS, 4 * self.wasted_sweeps)
        while True:
            if not exact:
                exact = not self.descend(sweeps) and self.n_iter < self.max_iter
                self.wasted_sweeps = sweeps if exact else 0
            if exact:
                self.pivot()
            self.find_slopes(self.order + self.n_candidates, self.n_usable - self.n_candidates)
            self.spend(self.n_usable * self.columns.step_work)
            gap = self.gap(self.n_usable)
            missed = False
            for i in range(self.n_candidates, self.n_usable):
                missed |= self.urgency(self.order[i]) > self.doubt
            if self.n_iter >= self.max_iter:
                return gap
            if not exact and (gap <= self.allowed_gap or not missed):
                return gap
            if missed:
                self.choose_candidates(share)
            elif gap <= self.allowed_gap / 1000:
                return gap
            if not missed or self.n_iter > 100:
                # What is left is rounding, in the factor or beyond repair.
                n_stalls += gap > best / 2 and not missed
                if n_stalls and gap <= self.allowed_gap or n_stalls == 3:
                    return gap
                if n_stalls and not missed:
                    self.factored_l2 = -1
                best = min(best, gap)

    cdef double sweeps_for_exact(self) noexcept nogil:
        """The cost of an exact solve from here, in sweeps."""
        cdef Py_ssize_t i
        cdef double size = 0, n_entering = 0, n_new
        for i in range(self.n_candidates):
            if self.coef[self.order[i]] != 0:
                size += 1
            elif self.urgency(self.order[i]) > 0:
                n_entering += 0.5
        size += n_entering
        if size > LARGEST_FACTOR:
            return INFINITY
        n_new = size - (self.factor.size if self.l2 == self.factored_l2 else 0)
        return ((max(n_new, 0) * (size / 3 + self.columns.cross_work / 2) / 4
                 + (4 + n_entering / 4) * size) / (2 * self.columns.step_work + 40))

    # Coordinate descent

    cdef int descend(self, double most_sweeps) except -1 nogil:
        """Whether the candidates' gap was closed in time. Their slopes are current afterwards."""
        cdef Py_ssize_t first = self.n_iter, n_changed
        cdef double gap
        while True:
            n_changed = self.sweep()
            self.refresh()
            self.find_slopes(self.order, self.n_candidates)
            gap = self.gap(self.n_candidates)
            if gap <= self.allowed_gap:
                return True
            if self.n_iter - first >= most_sweeps or self.n_iter >= self.max_iter:
                return False
            self.conjugate_gradients(max(0.1 if n_changed else 1e-3, 0.3 * self.allowed_gap / gap))

    cdef Py_ssize_t sweep(self) except -1 nogil:
        """Minimise along each candidate in turn; count those that join or leave the support."""
        cdef Py_ssize_t i, j, n_changed = 0
        cdef double old, new
        for i in range(self.n_candidates):
            j = self.order[i]
            old = self.coef[j]
            new = best_value(self.term(j), old, self.columns.slope(j), self.norm[j] ** 2)
            if new != old and (old != 0 or fabs(new) * self.norm[j] > self.doubt):
                self.columns.move(j, new - old)
                self.coef[j] = new
                n_changed += old * new <= 0
        self.n_iter += 1
        self.spend(4 * self.n_candidates * self.columns.step_work)
        return n_changed

    cdef int conjugate_gradients(self, double reduction) except -1 nogil:
        """Shrink the gradient on the support with the signs held, then return within bounds."""
        cdef Py_ssize_t m = self.columns.count, count = 0, i, j
        cdef int64_t* free = <int64_t*>self.entrants
        cdef double* inverse = <double*>self.entrants + m
        cdef double* pull = self.spare
        cdef double* direction = pull + m
        cdef double* step = pull + 2 * m
        cdef double* ridge = pull + 3 * m
        cdef double* image = self.values
        cdef double size = 0, goal, curvature, length, previous
        cdef Term term
        for i in range(self.n_candidates):
            j = self.order[i]
            term = self.term(j)
            if is_smooth(term, self.coef[j]):
                free[count], ridge[count], step[count] = j, term.l2, 0
                inverse[count] = 1 / (self.norm[j] ** 2 + term.l2)
                pull[count] = force(term, self.coef[j], self.slope[j])
                direction[count] = pull[count] * inverse[count]
                size += pull[count] * direction[count]
                count += 1
        goal = reduction * reduction * size
        cdef double before = self.objective()
        for _ in range(min(100, self.max_iter - self.n_iter - 1)):
            if size <= goal:
                break
            self.columns.reset(free, direction, count, False)
            self.columns.slopes(free, count, image)
            self.n_iter += 1
            self.spend(2 * count * self.columns.step_work)
            curvature = 0
            for i in range(count):
                image[i] = ridge[i] * direction[i] - image[i]
                curvature += image[i] * direction[i]
            if not curvature > 1e-12 * size:
                break
            length, previous, size = size / curvature, size, 0
            for i in range(count):
                step[i] += length * direction[i]
                pull[i] -= length * image[i]
                size += pull[i] * pull[i] * inverse[i]
            length = size / previous
            for i in range(count):
                direction[i] = pull[i] * inverse[i] + length * direction[i]

        cdef double* start = direction
        for i in range(count):
            start[i] = self.coef[free[i]]
        length = 1
        while True:
            for i in range(count):
                term = segment(self.term(free[i]), start[i])
                self.coef[free[i]] = clipped(term, start[i] + length * step[i])
            self.refresh()
            if length == 0 or self.objective() <= before * (1 + 1e-13):
                return 0
            length = length / 3 if length > 1e-3 else 0

    cdef double objective(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = self.columns.rss() / 2
        for i in range(self.n_candidates):
            total += cost(self.term(self.order[i]), self.coef[self.order[i]])
        return total

    # The active-set method

    cdef int pivot(self) except -1 nogil:
        """Solve exactly over the candidates. Their slopes are current before and after."""
        cdef Py_ssize_t i, j, count = 0
        cdef bint moved = True
        if self.l2 != self.factored_l2:
            self.factor.clear()
            self.factored_l2 = self.l2
        self.drop_stuck_members()
        for i in range(self.n_candidates):
            self.side[self.order[i]] = 0
        for i in range(self.factor.size):
            j = self.factor.members[i]
            self.side[j] = copysign(1, self.coef[j])
            self.factor.half[i] = force(self.term(j), self.coef[j], self.slope[j])
        self.factor.forward(&self.factor.half, 1)
        for i in range(self.n_candidates):
            j = self.order[i]
            if self.side[j] == 0 and is_smooth(self.term(j), self.coef[j]):
                self.entrants[count] = Entrant(0, j)
                count += 1
        self.admit(count, False)
        self.settle()

        while True:
            self.n_iter += 1
            self.refresh()
            count = 0
            for i in range(self.n_candidates):
                if self.side[self.order[i]] == 0:
                    self.chosen[count] = self.order[i]
                    count += 1
            self.find_slopes(self.chosen, count)
            self.spend(self.n_candidates * self.columns.step_work)
            count = self.rank_entrants(count)
            if not count or not moved or self.n_iter >= self.max_iter:
                break
            self.admit(min(count, 8 + self.factor.size // 4),
                       self.entrants[0].urgency > 100 * self.doubt)
            moved = self.settle()
        self.find_slopes(self.factor.members, self.factor.size)
        return 0

    cdef void drop_stuck_members(self) noexcept nogil:
        """Remove the members that lie at zero or at a bound."""
        cdef Py_ssize_t i, j, n_removed = 0
        for i in range(self.factor.size - 1, -1, -1):
            j = self.factor.members[i]
            if not is_smooth(self.terms[j], self.coef[j]):
                n_removed += 1
                if n_removed > 16 + self.factor.size // 8:
                    self.factor.clear()
                    return
                self.factor.remove(i)

    cdef Py_ssize_t rank_entrants(self, Py_ssize_t n_chosen) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        for i in range(n_chosen):
            self.entrants[count] = Entrant(self.urgency(self.chosen[i]), self.chosen[i])
            count += self.entrants[count].urgency > self.doubt
        qsort(self.entrants, count, sizeof(Entrant), by_urgency)
        return count

    cdef int admit(self, Py_ssize_t count, bint insist) except -1 nogil:
        """Make members of the first entrants."""
        cdef int64_t[BATCH] entering
        cdef double[BATCH] ridges, forces
        cdef Py_ssize_t first = 0, old = self.factor.size, size, i, j
        cdef double way
        while first < count:
            size = min(<Py_ssize_t>BATCH, count - first)
            for i in range(size):
                j = entering[i] = self.entrants[first + i].column
                ridges[i] = self.term(j).l2
                forces[i] = force(self.term(j), self.coef[j], self.slope[j])
            if self.factor.append(self.columns, entering, ridges, forces, size,
                                  insist and not first):
                break
            self.spend(size * self.factor.size * (self.factor.size + self.columns.cross_work) / 4)
            first += size
        for i in range(old, self.factor.size):
            j = self.factor.members[i]
            way = self.coef[j] or force(self.term(j), 0, self.slope[j])
            self.side[j] = copysign(1, way)
        return 0

    cdef int settle(self) except -1 nogil:
        """Go to the members' optimum, dropping each that meets zero or a bound on the way.

        Returns whether anything moved.
        """
        cdef double* step = self.spare
        cdef double* room = self.spare + self.columns.count
        cdef double* half = self.factor.half
        cdef Py_ssize_t i, j
        cdef double length, value
        cdef bint moved = False, blocked = True
        cdef Term piece
        while blocked:
            self.factor.backward(step)
            self.spend(self.factor.size * self.factor.size)
            length, blocked = 1, False
            for i in range(self.factor.size):
                j = self.factor.members[i]
                piece = segment(self.term(j), self.side[j])
                value = self.coef[j] + step[i]
                room[i] = INFINITY
                if value <= piece.lower or value >= piece.upper:
                    room[i] = (clipped(piece, value) - self.coef[j]) / step[i] if step[i] else 0
                    length, blocked = min(length, room[i]), True
            for i in range(self.factor.size):
                j = self.factor.members[i]
                value = self.coef[j] + length * step[i]
                if room[i] != INFINITY:
                    value = clipped(segment(self.term(j), self.side[j]),
                                    self.coef[j] + 2 * step[i] if room[i] <= length else value)
                moved |= value != self.coef[j]
                self.coef[j] = value
                half[i] *= 1 - length
            for i in range(self.factor.size - 1 if blocked else -1, -1, -1):
                if room[i] <= length:
                    self.side[self.factor.members[i]] = 0
                    self.factor.remove(i)
        return moved
