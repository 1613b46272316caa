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
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.subsets.board cimport FREE, IN, OUT, Node, Task, narrow
from fastreg.kernels.subsets.loops cimport (
    FR_RUN_STEP, aligned, fr_extremes, fr_subset_loops, fr_subset_loops_for, padded,
)

cdef const fr_subset_loops* loops = fr_subset_loops_for(lanes)

cdef enum:
    POWER_STEPS = 16


@cython.final
cdef class Pivoting:
    def __cinit__(self, Task task, const int64_t[::1] widths, Py_ssize_t most_columns):
        cdef Py_ssize_t ld = padded(most_columns), side = 4 * ld * (ld + 1)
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
        cdef Py_ssize_t ld = padded(m), i, j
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
        """Make S nearly the largest multiple of the columns' partial variances that G allows."""
        cdef Py_ssize_t m = self.m, ld = self.columns.ld, j, _
        cdef double* spare = self.columns.spare
        cdef double* vector = self.scratch
        cdef double* image = self.ranked
        cdef double norm = 1, share, margin = 0.98
        self.task.budget -= m * m * (2 + m / 32.0)
        for j in range(m):
            spare[j] = 1 / self.dropping.levels[j]
            vector[j] = sqrt(spare[j]) * (j * 0.6180339887498949 % 1 - 0.4)
        for _ in range(POWER_STEPS):
            memset(image, 0, ld * sizeof(double))
            loops.subtract_rows(image, self.dropping.matrix, ld, vector, m, ld, image)
            for j in range(m):
                vector[j] = image[j] * spare[j]
            norm = sqrt(simd.dot(vector, image, m))
            share = 1 / norm
            for j in range(m):
                vector[j] *= share
        while True:
            for j in range(m):
                spare[j] *= share * margin
                self.columns.spare_inverse[j] = 1 / spare[j]
            if self.is_spare():
                return
            share, margin = 1, margin * margin

    cdef bint is_spare(self) noexcept nogil:
        """Whether G - S has a Cholesky factor."""
        cdef Py_ssize_t m = self.m, ld = self.columns.ld, j, done = 0
        cdef double* levels = self.adding.levels
        for j in range(m):
            levels[j] -= self.columns.spare[j]
        while done < m and levels[3 * ld * done + done] > 0:
            loops.eliminate(&self.adding, done, done)
            done += 1
        for j in range(m):
            levels[j] = self.adding.matrix[j * ld + j]
        return done == m

    cdef int search(self, Node node, const int64_t* terms) except -1 nogil:
        """Search the loaded columns, which belong to these terms."""
        self.terms = terms
        self.find_spare()
        self.task.budget = max(self.task.budget, 1)
        return self.visit(node, Trail(0, 0, 0.5, 0))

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
        if node.low > node.high or not self.bound(&node, &trail):
            return 0
        if is_late:
            return self.task.defer(&node)
        return self.branch(&node, &trail, extremes.strongest)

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

    cdef bint bound(self, Node* node, Trail* trail) noexcept nogil:
        """Settle the outer slots that the module's bound rules out; tell whether any is left."""
        cdef const double* limits = self.task.board.limits
        cdef const double* worths = self.columns.worths
        cdef double* bounds = self.task.bounds
        cdef double* ranked = self.ranked
        cdef bint by_df = self.task.board.by_df
        cdef Py_ssize_t fewest = node.df if by_df else node.size, count, e
        cdef double coupled = max(
            node.rss - node.least_rss - loops.appraise(&self.columns, trail.mix), 0)
        cdef double left = node.rss - trail.mix * trail.mix * coupled
        if not by_df and node.n_free < node.free_columns:
            self.sum_by_term(worths)
            worths = self.columns.gains
        count = loops.sort_above(worths, self.columns.ld, trail.cut, self.scratch, ranked)
        for e in range(count, node.high - fewest):
            ranked[e] = trail.cut
        for e in range(node.high - fewest):
            left -= ranked[e]
            bounds[fewest + e + 1] = max(left, node.least_rss)
        while node.low <= node.high and bounds[node.high] >= limits[node.high]:
            node.high -= 1
        while node.low <= node.high and bounds[node.low] >= limits[node.low]:
            node.low += 1
        if node.low > node.high:
            return False
        trail.cut = 0.25 * ranked[node.high - fewest - 1]
        trail.mix = loops.best_mix(
            &self.columns, 0.999 * ranked[(node.low + node.high) // 2 - fewest - 1], coupled)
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
