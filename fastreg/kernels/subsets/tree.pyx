"""Branch and bound on the triangular factor, for any columns at all.

This is the dropping-columns tree of Gatu and Kontoghiorghes (2006). Keeping the first free term
leaves the rest of the triangle as it is; dropping it rotates its rows into the rest, and what they
leave over raises the residual sum that bounds the subtree. Rotations cope with aliases and with ill
conditioning. As soon as the free columns have neither, `Pivoting` takes the subtree over.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport lanes
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.subsets.board cimport FREE, IN, OUT, Board, Node, Task, narrow
from fastreg.kernels.subsets.loops cimport FR_RUN_STEP, fr_subset_loops, fr_subset_loops_for
from fastreg.kernels.subsets.pivoting cimport Pivoting

cdef const fr_subset_loops* loops = fr_subset_loops_for(lanes)

# The SIMD loops keep a column's number in ten bits.
MOST_COLUMNS = 1000
UNDECIDED = FREE
# How far `Pivoting` may magnify rounding: variance inflation times the fall in the residual sum.
cdef double most_magnification = 1e7
MOST_MAGNIFICATION = most_magnification
cdef enum:
    FEWEST_TO_PIVOT = 6
    TERMS_BETWEEN_TRIES = 2


@cython.final
cdef class Tree:
    """One thread's workspace. `Tableau.triangle` describes `root`, and `widths` cuts it in terms.

    A column whose squared pivot would be no more than `tolerance` is an alias.
    """

    cdef const double[:, ::1] root
    cdef const int64_t[::1] widths
    cdef double tolerance
    cdef Py_ssize_t m, ld
    cdef Task task
    cdef Pivoting pivoting
    cdef void* memory
    cdef void** triangles
    cdef double* row
    cdef int64_t* sources
    cdef int64_t* terms

    def __cinit__(self, const double[:, ::1] root, const int64_t[::1] widths, double tolerance):
        cdef Py_ssize_t p = root.shape[0] - 1, total = 0, term
        for term in range(widths.shape[0]):
            total += widths[term]
        if not 0 < p <= MOST_COLUMNS or root.shape[1] != p + 1 or total != p:
            raise ValueError("root does not match the widths")
        self.root, self.widths, self.tolerance = root, widths, tolerance
        self.ld = padded(p + 1, FR_RUN_STEP)
        self.memory = zeroed(7 * self.ld + 2 * FR_RUN_STEP, sizeof(double))
        self.row = aligned(self.memory)
        self.task = Task()
        self.task.bounds = self.row + 2 * self.ld + FR_RUN_STEP
        self.sources = <int64_t*>(self.task.bounds + self.ld)
        self.terms = self.sources + self.ld
        self.task.status = <uint8_t*>(self.terms + self.ld)
        self.triangles = <void**>(self.terms + 2 * self.ld)
        self.pivoting = Pivoting(self.task, widths, p)

    def __dealloc__(self):
        for depth in range(self.ld if self.triangles else 0):
            release(self.triangles[depth])
        release(self.memory)

    def search(self, Board board, bytes status, bytes bounds, double budget):
        """Search a node for about `budget` nanoseconds, counted in work so that it is repeatable.

        Return an updated copy of the board, and the `(status, bounds)` of the nodes left open.
        """
        if (len(status) != self.widths.shape[0] or board.n_terms != len(status)
                or len(bounds) != 8 * board.n_slots or board.n_slots > self.root.shape[0]):
            raise ValueError("the node does not match the board")
        cdef Task task = self.task
        cdef Node node = Node(0, 0, 0, 0, board.n_slots, -1, 0, 0)
        cdef Py_ssize_t slot
        task.known_bounds = <const double*><const char*>bounds
        for slot in range(board.n_slots):
            if task.known_bounds[slot] < board.limits[slot]:
                node.low, node.high = min(node.low, slot), slot
        if node.high < 0:
            return board, []
        task.board, task.deferred, task.budget = board.copy(), [], budget
        memcpy(task.status, <const char*>status, board.n_terms)
        with nogil:
            self.factor(&node)
            self.descend(node, 0, self.m - node.free_columns, 0)
        return task.board, task.deferred

    cdef double* triangle(self, Py_ssize_t depth) except NULL nogil:
        """The squared pivots, and after them the rows, of the node with this many more terms in."""
        if self.triangles[depth] == NULL:
            with gil:
                self.triangles[depth] = zeroed(self.ld * (self.ld + 1), sizeof(double))
        return aligned(self.triangles[depth])

    cdef int factor(self, Node* node) except -1 nogil:
        """Make the triangle of the terms that are in, then the free ones, and describe the node."""
        cdef Py_ssize_t p = self.root.shape[0] - 1, m = 0, start, term, turn, i, j
        cdef double* pivots = self.triangle(0)
        for turn in range(IN, FREE + 1):
            start = 0
            for term in range(self.widths.shape[0]):
                if self.task.status[term] == turn:
                    for j in range(start, start + self.widths[term]):
                        self.sources[m], self.terms[m] = j, term
                        m += 1
                    node.size += turn == IN
                    node.n_free += turn == FREE
                    node.free_columns += self.widths[term] * (turn == FREE)
                start += self.widths[term]
        self.m, self.sources[m], node.least_rss = m, p, self.root[p, p]
        memset(pivots, 0, self.ld * sizeof(double))
        for i in range(p):
            if self.root[i, i]:
                memset(self.row, 0, self.ld * sizeof(double))
                for j in range(m + 1):
                    self.row[j] = 1 if self.sources[j] == i else self.root[i, self.sources[j]]
                node.least_rss += loops.rotate_in(pivots + self.ld, pivots, self.ld, 0, m, self.row,
                                                  self.root[i, i], self.tolerance)
        for j in range(m - node.free_columns):
            node.df += pivots[j] > 0
        return 0

    cdef int descend(self, Node node, Py_ssize_t depth, Py_ssize_t first,
                     Py_ssize_t next_try) except -1 nogil:
        """Search the node whose free columns start at `first`, in the triangle at this depth."""
        cdef double* pivots = self.triangle(depth)
        cdef double* rows = pivots + self.ld
        cdef Py_ssize_t m = self.m, ld = self.ld, start = first, rank, term, stop, i
        cdef Py_ssize_t fewest = node.df if self.task.board.by_df else node.size
        while self.is_open(&node):
            rank = self.explain(&node, pivots, first)
            if self.task.budget <= 0:
                for i in range(node.low, node.high + 1):
                    self.task.bounds[i] = node.least_rss
                self.task.defer(&node)
                break
            if rank == m - first >= FEWEST_TO_PIVOT and first >= next_try:
                if self.hand_over(&node, pivots, first):
                    break
                self.task.budget = max(self.task.budget, 1)
                next_try = first + TERMS_BETWEEN_TRIES
            if node.n_free == node.free_columns and (
                    node.high == fewest + 1 or node.size + 1 == self.task.board.max_size):
                self.task.budget -= 20 + (m - first) * (3 + rank / 8.0)
                self.offer_additions(&node, pivots, first)
                break
            self.task.budget -= 20 + rank * (8 + (m - first) / 8.0)
            term = self.terms[first]
            stop = first + self.widths[term]
            node.n_free -= 1
            node.free_columns -= stop - first
            self.task.status[term] = IN
            self.keep(node, depth, first, stop, next_try)
            self.task.status[term] = OUT
            for i in range(first, stop):
                if pivots[i]:
                    memcpy(self.row + stop, rows + i * ld + stop, (m + 1 - stop) * sizeof(double))
                    node.least_rss += loops.rotate_in(rows, pivots, ld, stop, m, self.row,
                                                      pivots[i], self.tolerance)
            first = stop
        for i in range(start, first):
            self.task.status[self.terms[i]] = FREE
        return 0

    cdef bint is_open(self, Node* node) noexcept nogil:
        cdef bint by_df = self.task.board.by_df
        cdef Py_ssize_t fewest = node.df if by_df else node.size
        node.low = max(node.low, fewest + 1)
        node.high = min(node.high, fewest + (node.free_columns if by_df else node.n_free))
        return node.size < self.task.board.max_size and narrow(node, self.task.board.limits)

    cdef Py_ssize_t explain(self, Node* node, const double* pivots,
                            Py_ssize_t first) noexcept nogil:
        """Set the residual sum without the columns from `first` on, and return their rank."""
        cdef const double* targets = pivots + self.ld + self.m
        cdef Py_ssize_t rank = 0, i
        cdef double rss = node.least_rss
        for i in range(first, self.m):
            if pivots[i]:
                rss += pivots[i] * targets[i * self.ld] * targets[i * self.ld]
                rank += 1
        node.rss = rss
        return rank

    cdef int keep(self, Node node, Py_ssize_t depth, Py_ssize_t first, Py_ssize_t stop,
                  Py_ssize_t next_try) except -1 nogil:
        """Offer and search the child that keeps columns `first:stop`."""
        cdef const double* pivots = self.triangle(depth)
        cdef Py_ssize_t ld = self.ld, rank = 0, i, at
        cdef Py_ssize_t end = padded(self.m + 1, FR_RUN_STEP)
        for i in range(first, stop):
            rank += pivots[i] > 0
        if self.task.board.by_df and not rank:
            return 0
        node.size += 1
        node.df += rank
        self.explain(&node, pivots, stop)
        self.task.board.offer(node.rss, node.size, node.df, self.task.status, False)
        if not self.is_open(&node):
            return 0
        cdef double* copy = self.triangle(depth + 1)
        for i in range(stop, self.m):
            copy[i] = pivots[i]
            if pivots[i]:
                at = (i + 1) * ld + i // FR_RUN_STEP * FR_RUN_STEP
                memcpy(copy + at, pivots + at, ((i + 1) * ld + end - at) * 8)
        return self.descend(node, depth + 1, stop, next_try)

    cdef int hand_over(self, const Node* node, const double* pivots,
                       Py_ssize_t first) except -1 nogil:
        """Let `Pivoting` search the node, if it would be accurate enough."""
        cdef double finest = INFINITY, inflation
        cdef Py_ssize_t slot
        for slot in range(node.low, node.high + 1):
            if self.task.board.limits[slot] > node.least_rss:
                finest = min(finest, self.task.board.limits[slot])
        inflation = most_magnification * (
            (finest if finest < INFINITY else node.least_rss) / node.rss)
        if not inflation >= 1 or not self.pivoting.load(
                pivots + self.ld * (first + 1) + first, pivots + first, self.ld, self.m - first,
                min(inflation, most_magnification)):
            return False
        self.pivoting.search(node[0], self.terms + first)
        return True

    cdef void offer_additions(self, const Node* node, const double* pivots,
                              Py_ssize_t first) noexcept nogil:
        """Offer each subset with just one of the free columns."""
        cdef double* squares = self.row
        cdef double* products = self.row + self.ld
        cdef Py_ssize_t j
        cdef bint adds
        cdef double rss
        loops.column_sums(pivots + self.ld, pivots, self.ld, first, self.m, squares, products)
        for j in range(first, self.m):
            adds = squares[j] > self.tolerance
            rss = node.rss - (products[j] * products[j] / squares[j] if adds else 0)
            if rss * most_magnification < node.rss:
                rss = self.rss_with(node, pivots, first, j, products[j] / squares[j])
            if rss < self.task.board.limits[node.low] and (adds or not self.task.board.by_df):
                self.task.status[self.terms[j]] = IN
                self.task.board.offer(rss, node.size + 1, node.df + adds, self.task.status, False)
                self.task.status[self.terms[j]] = FREE

    cdef double rss_with(self, const Node* node, const double* pivots, Py_ssize_t first,
                         Py_ssize_t j, double coef) noexcept nogil:
        """The residual sum after adding column j, for a fit too close to find by subtraction."""
        cdef double rss = node.least_rss, residual
        cdef const double* row
        cdef Py_ssize_t i
        for i in range(first, self.m):
            if pivots[i]:
                row = pivots + self.ld * (i + 1)
                residual = row[self.m] - coef * (row[j] if i < j else <double>(i == j))
                rss += pivots[i] * residual * residual
        return rss
