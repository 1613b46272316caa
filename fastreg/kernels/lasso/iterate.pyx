"""A point on the way to an elastic-net solution, and the measures of how far it has to go."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, sqrt

from fastreg.kernels.lasso.penalty_terms cimport clipped, cost, fenchel_gap
from fastreg.kernels.padding cimport aligned
from fastreg.kernels.scratch cimport release, zeroed

# A slope is known to this share of its column's norm times the size of the residual's terms.
cdef double ROUNDING = 2e-15
# Terms 10,000 times as large as y fail the default tolerance.
cdef double UNSEEN = 1e-17
cdef double WORK_BETWEEN_SIGNALS = 2e8


cdef inline bint is_usable(Iterate point, Py_ssize_t j) noexcept nogil:
    return point.norm[j] > 0 and (point.terms[j].upper != 0 or point.terms[j].lower != 0)


cdef class Iterate:
    """The coefficients, and each column's slope: its product with the residual."""

    def __init__(self, Columns columns, double tol, Py_ssize_t max_iter):
        cdef Py_ssize_t m = columns.count
        self.columns, self.norm, self.tol, self.max_iter = columns, columns.norm, tol, max_iter
        self.slope = <double*>zeroed(10 * m + 8, sizeof(double))
        self.order, self.chosen = <int64_t*>(self.slope + m), <int64_t*>(self.slope + 2 * m)
        self.values, self.spare = self.slope + 3 * m, aligned(self.slope + 4 * m)

    def __dealloc__(self):
        release(self.slope)

    cdef void begin(self, const Term* terms, double* coef) noexcept nogil:
        """Work in place on `coef`."""
        cdef Py_ssize_t j
        self.terms, self.coef = terms, coef
        for j in range(self.columns.count):
            coef[j] = clipped(terms[j], coef[j] if self.norm[j] > 0 else 0)
            if is_usable(self, j):
                self.order[self.n_usable] = j
                self.n_usable += 1
        self.n_candidates = self.n_usable
        self.refresh()
        self.find_slopes(self.order, self.n_usable)
        self.unit = self.columns.target_squares or (self.doubt / ROUNDING) ** 2 or 1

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
            self.chosen[count], self.values[count] = j, self.coef[j]
            size += fabs(self.coef[j]) * self.norm[j]
            count += self.coef[j] != 0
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
            if is_usable(self, j):
                term = self.term(j)
                term.l1 *= share
                if self.coef[j] != 0 or force(term, 0, self.slope[j]) != 0:
                    self.order[count] = j
                    count += 1
                else:
                    self.chosen[n_others] = j
                    n_others += 1
        for j in range(n_others):
            self.order[count + j] = self.chosen[j]
        self.n_candidates = count

    cdef double objective(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = self.columns.rss() / 2
        for i in range(self.n_candidates):
            total += cost(self.term(self.order[i]), self.coef[self.order[i]])
        return total

    cdef double gap(self, Py_ssize_t count) noexcept nogil:
        """Over the first columns of `order`, as a share of y'y.

        The dual point is the residual, shrunk if need be.
        """
        cdef Py_ssize_t i, j
        cdef double shrink = 1, pull, doubt, gap, rss = max(self.columns.rss(), 0)
        cdef Term term
        for i in range(count):
            j = self.order[i]
            term, doubt = self.term(j), self.doubt * self.norm[j]
            pull = fabs(self.slope[j]) - doubt
            # A penalty near the rounding error counts as none.
            if (pull * shrink > term.l1 > 1e6 * doubt
                    and self.coef[j] != (term.upper if self.slope[j] > 0 else term.lower)):
                shrink = term.l1 / pull
        gap = self.gap_at(1, rss, count) if self.l2 > 0 and shrink < 1 else INFINITY
        if gap > self.tol / 1000 * self.unit:
            gap = min(gap, self.gap_at(shrink, rss, count))
        return gap / self.unit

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

    cdef double hidden_gap(self) noexcept nogil:
        """What `gap` could miss, where large terms cancel in the residual."""
        return UNSEEN * (self.doubt / ROUNDING) ** 2 / self.unit

    cdef double excess_force(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """The worst urgency beyond doubt in this part of `order`, as a share of y's norm.

        Under a ridge penalty the gap is of second order in it, and so says less of the solution.
        """
        cdef Py_ssize_t i, j
        cdef double worst = self.doubt, pull
        for i in range(first, stop):
            j = self.order[i]
            # Most columns pass a test that has no branches to mispredict.
            pull = self.slope[j] - self.l2 * self.terms[j].l2 * self.coef[j]
            pull = fabs(pull - copysign(self.l1 * self.terms[j].l1, self.coef[j]))
            pull = pull if self.coef[j] else fabs(self.slope[j]) - self.l1 * self.terms[j].l1
            if pull > worst * self.norm[j]:
                worst = max(worst, self.urgency(j))
        return (worst - self.doubt) / sqrt(self.unit)
