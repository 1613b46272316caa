"""Branch and bound below a node whose free columns are well conditioned.

Let G and c be X'X and X'y of the free columns, after the columns that are in. Adding a column
eliminates it from G, and dropping one eliminates it from the inverse of G (Furnival and Wilson,
1974). Only the pivot's row is ever formed, and both diagonals are at hand, so every node can choose
its own most important column to branch on.

Split G into a diagonal S and a positive definite rest. A tangent to the rest at t times the full
coefficients b makes the problem separable, so for every t, any e free columns leave at least

    rss - t² b'(G - S)b - the sum of the e largest worths ((1 - t) c_j + t S_j b_j)² / S_j.

This is a dual point of the perspective relaxation (Frangioni and Gentile, 2006). Adding or dropping
columns keeps G - S positive definite, so one S serves the whole subtree.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.subsets.board cimport FREE, IN, OUT, Node, Task, narrow
from fastreg.kernels.subsets.loops cimport (
    FR_RUN_STEP, fr_extremes, fr_subset_loops, fr_subset_loops_for,
)

cdef const fr_subset_loops* loops = fr_subset_loops_for(lanes)

cdef enum:
    SPARE_SWEEPS = 6
    AIMS_WHEN_DEFERRING = 8
# In `find_spare`: the first weight of an important column, and of a useless one.
cdef double FIRST_WEIGHT = 0.5, LEAST_WEIGHT = 0.12
# Worths under this share of a typical one are rounded up to it, which saves sorting them.
cdef double SMALL_WORTH = 0.02
# A bound that overrates the possible gain by less than this factor is worth steering by.
cdef double NEAR_BOUND = 1.5


@cython.final
cdef class Pivoting:
    def __cinit__(self, Task task, const int64_t[::1] widths, Py_ssize_t most_columns):
        cdef Py_ssize_t ld = padded(most_columns, FR_RUN_STEP), side = 4 * ld * (ld + 1)
        self.task, self.widths = task, &widths[0]
        self.memory = zeroed(2 * side + 8 * ld + 3 * FR_RUN_STEP, sizeof(double))
        self.adding.matrix = aligned(self.memory)
        self.dropping.matrix = self.adding.matrix + side
        cdef double* runs = self.dropping.matrix + side
        self.columns.spare, self.columns.spare_inverse = runs, runs + ld
        self.columns.gains, self.columns.losses = runs + 2 * ld, runs + 3 * ld
        self.columns.worths, self.columns.is_free = runs + 4 * ld, <int64_t*>(runs + 5 * ld)
        self.scratch, self.ranked = runs + 6 * ld, runs + 7 * ld + FR_RUN_STEP

    def __dealloc__(self):
        release(self.memory)

    cdef bint load(self, const double* triangle, const double* pivots, Py_ssize_t stride,
                   Py_ssize_t m, double most_inflation) noexcept nogil:
        """Form both sides from a unit triangle, unless a variance inflation exceeds the limit."""
        cdef Py_ssize_t ld = padded(m, FR_RUN_STEP), i, j
        self.m = m
        self.adding.ld = self.dropping.ld = self.columns.ld = ld
        cdef double* gram = self.adding.matrix
        cdef double* inverse = self.dropping.matrix
        cdef double* squares = gram + ld * ld
        cdef double* variances = inverse + ld * ld
        cdef double* unit = squares + 3 * ld
        cdef double* coef = variances + ld
        cdef double* row
        self.adding.levels, self.dropping.levels = squares, variances
        self.task.budget -= m * m * (2 + m / 32.0)
        memset(gram, 0, ld * (2 * ld + 3) * sizeof(double))
        memset(inverse, 0, ld * (ld + 2) * sizeof(double))
        for i in range(m):
            row = unit + i * ld
            row[i] = 1
            memcpy(row + i + 1, triangle + i * stride + i + 1, (m - i - 1) * sizeof(double))
            for j in range(i + 1):
                self.scratch[j] = -pivots[j] * unit[j * ld + i]
                squares[ld + i] -= self.scratch[j] * triangle[j * stride + m]
            loops.subtract_rows(gram + i * ld, unit, ld, self.scratch, i + 1, ld, gram + i * ld)
            squares[i] = gram[i * ld + i]
        for i in reversed(range(m)):
            row = inverse + i * ld
            loops.subtract_rows(row, row + ld, ld, unit + i * ld + i + 1, m - i - 1, ld, row)
            coef[i] = triangle[i * stride + m] - simd.dot(unit + i * ld, coef, ld)
            row[i] = variances[i] = 1 / pivots[i] - simd.dot(unit + i * ld, row, ld)
            if not 0 < variances[i] * squares[i] <= most_inflation:
                return False
            for j in range(i + 1, m):
                inverse[j * ld + i] = row[j]
        for j in range(ld):
            self.columns.is_free[j] = -(j < m)
            self.columns.spare[j] = self.columns.spare_inverse[j] = 0
        return True

    cdef void find_spare(self) noexcept nogil:
        """Raise S by coordinate ascent on sum(weights * log S) + log det(G - S).

        The weights grow from sweep to sweep, and favour the columns that matter to the fit.
        """
        cdef Py_ssize_t m = self.m, ld = self.columns.ld, j, _
        cdef const double* variances = self.dropping.levels
        cdef double* inverse = self.dropping.levels + 3 * ld  # of G - S
        cdef double* spare = self.columns.spare
        cdef double* weights = self.ranked
        cdef double typical = 1e-290, own, step
        self.task.budget -= SPARE_SWEEPS * m * m * (1 + m / 32.0)
        memcpy(inverse, self.dropping.matrix, m * ld * sizeof(double))
        for j in range(m):
            weights[j] = variances[ld + j] * variances[ld + j] / variances[j]
            typical += weights[j] / m
        for j in range(m):
            weights[j] = LEAST_WEIGHT + FIRST_WEIGHT * min(1, weights[j] / typical)
        for _ in range(SPARE_SWEEPS):
            for j in range(m):
                own = inverse[j * ld + j]
                step = (spare[j] + 1 / own) * weights[j] / (1 + weights[j]) - spare[j]
                spare[j] += step
                weights[j] *= 2
                memcpy(self.scratch, inverse + j * ld, ld * sizeof(double))
                loops.add_outer(inverse, ld, m, self.scratch, step / (1 - step * own))
        for j in range(m):
            self.columns.spare_inverse[j] = 1 / spare[j]

    cdef int search(self, Node node, const int64_t* terms) except -1 nogil:
        """Search the loaded columns, which belong to these terms."""
        self.terms = terms
        self.find_spare()
        self.task.budget = max(self.task.budget, 1)
        return self.visit(node, Trail(0, 0, 0.5))

    cdef int visit(self, Node node, Trail trail) except -1 nogil:
        cdef const double* limits = self.task.board.limits
        cdef bint by_df = self.task.board.by_df, is_late = self.task.budget <= 0
        cdef Py_ssize_t ld = self.columns.ld, fewest = node.df if by_df else node.size
        cdef Py_ssize_t most = fewest + (node.free_columns if by_df else node.n_free)
        cdef fr_extremes extremes
        self.task.budget -= 40 + ld * (1 + ld / 64.0)
        if node.low <= fewest:
            self.task.board.offer(max(node.rss, node.least_rss), node.size, node.df,
                                  self.task.status, False)
            node.low = fewest + 1
        if node.high >= most:
            self.task.board.offer(node.least_rss, node.size + node.n_free,
                                  node.df + node.free_columns, self.task.status, True)
            node.high = most - 1
        if node.size == self.task.board.max_size or not narrow(&node, limits):
            return 0

        self.columns.adding = self.adding.levels + 3 * ld * trail.n_added
        self.columns.dropping = self.dropping.levels + 3 * ld * trail.n_dropped
        loops.single_moves(&self.columns, &extremes)
        if node.n_free == node.free_columns:
            node.high = min(node.high, fewest + self.task.board.max_size - node.size)
            if node.low == fewest + 1:
                if node.rss - extremes.most_gain < limits[node.low]:
                    self.offer_moves(&node, True)
                node.low += 1
            if node.high == most - 1 and node.low <= node.high:
                if node.least_rss + extremes.least_loss < limits[node.high]:
                    self.offer_moves(&node, False)
                node.high -= 1
        else:
            extremes.strongest = self.sum_by_term(self.columns.losses)
        cdef Py_ssize_t slot
        for slot in range(node.low, node.high + 1):
            self.task.bounds[slot] = node.least_rss
        if node.low > node.high or not self.bound(&node, &trail.mix, 0.4):
            return 0
        if is_late:
            return self.defer(&node, trail.mix)
        if (node.least_rss + self.columns.losses[extremes.strongest] < limits[node.low]
                and node.rss - self.task.bounds[node.low]
                < NEAR_BOUND * (node.rss - limits[node.low])):
            extremes.strongest = self.sum_by_term(self.columns.worths)
        return self.branch(&node, &trail, extremes.strongest)

    cdef int defer(self, Node* node, double mix) except -1 nogil:
        """These bounds may be reported, so each part of the range gets a t of its own."""
        cdef int turn
        for turn in range(AIMS_WHEN_DEFERRING + 2):
            if not self.bound(node, &mix, min(1, turn / <double>AIMS_WHEN_DEFERRING) ** 2):
                return 0
        return self.task.defer(node)

    cdef void offer_moves(self, const Node* node, bint adding) noexcept nogil:
        """Offer each subset with just one of the free columns, or with all but one."""
        cdef Py_ssize_t count = 1 if adding else node.n_free - 1, j
        cdef double rss
        for j in range(self.m):
            if self.columns.is_free[j]:
                rss = (max(node.rss - self.columns.gains[j], node.least_rss) if adding
                       else node.least_rss + self.columns.losses[j])
                self.task.status[self.terms[j]] = IN if adding else OUT
                self.task.board.offer(rss, node.size + count, node.df + count, self.task.status,
                                      not adding)
                self.task.status[self.terms[j]] = FREE

    cdef Py_ssize_t sum_by_term(self, const double* values) noexcept nogil:
        """Put each free term's total at its first column of `gains`; return where it is largest."""
        cdef double* totals = self.columns.gains
        cdef Py_ssize_t first = 0, largest = -1, j, width
        memset(totals, 0, self.columns.ld * sizeof(double))
        while first < self.m:
            width = self.widths[self.terms[first]]
            if self.columns.is_free[first]:
                for j in range(first, first + width):
                    totals[first] += values[j]
                if largest < 0 or <float>totals[first] > <float>totals[largest]:
                    largest = first
            first += width
        return largest

    cdef bint bound(self, Node* node, double* mix, double aim) noexcept nogil:
        """Raise the bounds with t = `mix`, settle the outer slots, and tell whether any is left.

        Then set `mix` to suit the slot that is this share of the way through them.
        """
        cdef const double* limits = self.task.board.limits
        cdef const double* worths = self.columns.worths
        cdef double* bounds = self.task.bounds
        cdef double* ranked = self.ranked
        cdef bint by_df = self.task.board.by_df
        cdef Py_ssize_t fewest = node.df if by_df else node.size, count, e
        cdef double separable = loops.appraise(&self.columns, mix[0])
        cdef double coupled = max(node.rss - node.least_rss - separable, 0)
        cdef double left = node.rss - mix[0] * mix[0] * coupled
        cdef double cut = SMALL_WORTH * separable / node.free_columns
        if not by_df and node.n_free < node.free_columns:
            self.sum_by_term(worths)
            worths = self.columns.gains
        count = loops.sort_above(worths, self.columns.ld, cut, self.scratch, ranked)
        for e in range(count, node.high - fewest):
            ranked[e] = cut
        for e in range(node.high - fewest):
            left -= ranked[e]
            bounds[fewest + e + 1] = max(left, bounds[fewest + e + 1])
        while node.low <= node.high and bounds[node.high] >= limits[node.high]:
            node.high -= 1
        while node.low <= node.high and bounds[node.low] >= limits[node.low]:
            node.low += 1
        if node.low > node.high:
            return False
        e = node.low - fewest + <Py_ssize_t>(aim * (node.high - node.low))
        mix[0] = loops.best_mix(&self.columns, 0.999 * ranked[e - 1], coupled)
        return True

    cdef int branch(self, const Node* node, const Trail* trail, Py_ssize_t first) except -1 nogil:
        """Search with the term that starts at this column, and then without it."""
        cdef Py_ssize_t term = self.terms[first], width = self.widths[term], j
        cdef double loss = self.columns.losses[first]
        cdef Node child = node[0]
        cdef Trail onward = trail[0]
        child.n_free -= 1
        child.free_columns -= width
        cdef Node without = child
        for j in range(first, first + width):
            self.columns.is_free[j] = 0
            child.rss -= loops.eliminate(&self.adding, onward.n_added, j)
            onward.n_added += 1
        child.size += 1
        child.df += width
        self.task.status[term] = IN
        if (child.df if self.task.board.by_df else child.size) <= child.high:
            self.visit(child, onward)

        onward = trail[0]
        without.least_rss += loss
        if narrow(&without, self.task.board.limits):
            without.least_rss = node.least_rss
            for j in range(first, first + width):
                without.least_rss += loops.eliminate(&self.dropping, onward.n_dropped, j)
                onward.n_dropped += 1
            self.task.status[term] = OUT
            self.visit(without, onward)
        self.task.status[term] = FREE
        for j in range(first, first + width):
            self.columns.is_free[j] = -1
        return 0
