"""Local fits in several dimensions, from a k-d tree whose leaves are runs of points.

A cluster of queries shares one search for the runs that any of them could need. Each query then
sorts those by their boxes, so under a span it measures only the runs that its edge may cross.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, hypot, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport FR_ROW_STEP
from fastreg.kernels.local.local_points cimport COORDINATES, MASSES, PointTable, split_at
from fastreg.kernels.local.local_window cimport (
    FR_EDGE, FR_GAUSSIAN_END, FR_RUN, Window, fr_boxes, fr_bracket, fr_runs, fr_sieve, loops,
)
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed

# The rows of a table of boxes. The lows of each dimension are followed by the highs.
cdef enum:
    STARTS  # as integers
    HELD
    LOWS

cdef enum:
    CLUSTER = 16
    AXIS_SAMPLE = 32
    FEWEST_SIFTED = 64
    # With fewer points than this to each corner of their box, a tree would rule out too few.
    FEWEST_A_CORNER = 8
    FEWEST_INTERRUPTED = 100_000

CLUSTER_SIZE = CLUSTER
cdef double HUGE = 1e308


def tree_order(const double[:, :] points not None):
    """An order in which each aligned block of a power of two is a node of a k-d tree.

    Of two children, the nearer to the last point comes first, which keeps the steps short.
    """
    cdef int64_t[::1] order = np.arange(points.shape[0])
    cdef double[::1] keys = np.empty(points.shape[0])
    with nogil:
        arrange(points, &order[0], &keys[0], points.shape[0], 0)
    return order.base


cdef int arrange(const double[:, :] points, int64_t* order, double* keys, Py_ssize_t n,
                 Py_ssize_t last) except -1 nogil:
    cdef Py_ssize_t half = 1, axis = 0, step = n // AXIS_SAMPLE + 1, i, j
    cdef double widest = -1, sign = 1, low, high
    if n <= 2:
        return 0
    if n >= FEWEST_INTERRUPTED:
        with gil:
            PyErr_CheckSignals()
    for j in range(points.shape[1]):
        low, high, i = INFINITY, -INFINITY, 0
        while i < n:
            low, high = min(points[order[i], j], low), max(points[order[i], j], high)
            i += step
        if high - low > widest:
            axis, widest, sign = j, high - low, 1 - 2 * (2 * points[last, j] > low + high)
    while 2 * half < n:
        half *= 2
    for i in range(n):
        keys[i] = sign * points[order[i], axis]
    split_at(keys, order, n, half)
    arrange(points, order, keys, half, last)
    return arrange(points, order + half, keys, n - half, order[half - 1])


cdef class Tree:
    """The points in `order`, with a table for each run of them, and the box of each run.

    Node i has the children 2i and 2i + 1, and holds its lows and then its highs. Each leaf is a run
    of boxes. Unless it `is_useful`, the points keep their order, and no box is ever measured.
    """

    cdef readonly object order
    cdef readonly bint is_useful
    cdef Py_ssize_t n_dims, n_boxes, n_leaves, box_ld
    cdef void* memory
    cdef double* cells
    cdef double* boxes
    cdef double* nodes

    def __init__(self, PointTable points not None):
        cdef Py_ssize_t p = points.n_dims, n = points.n, size = (COORDINATES + p) * FR_RUN, box
        self.is_useful = p < 32 and n >> p >= FEWEST_A_CORNER
        self.order = tree_order(points.coordinates) if self.is_useful else np.arange(n)
        cdef const int64_t[::1] order = self.order
        self.n_dims, self.n_boxes, self.n_leaves = p, padded(n, FR_RUN) // FR_RUN, 1
        while self.n_leaves * FR_RUN < self.n_boxes:
            self.n_leaves *= 2
        self.box_ld = padded(self.n_boxes, FR_ROW_STEP) + FR_ROW_STEP + FR_RUN
        self.memory = zeroed(size * self.n_boxes + (LOWS + 2 * p) * self.box_ld
                             + 4 * p * self.n_leaves + 8, sizeof(double))
        self.cells = aligned(self.memory)
        self.boxes = self.cells + size * self.n_boxes
        self.nodes = self.boxes + (LOWS + 2 * p) * self.box_ld
        cdef Py_ssize_t i, j, point
        with nogil:
            for i in range(self.n_boxes * FR_RUN):
                box, point = i // FR_RUN, order[i] if i < n else order[n - 1]
                for j in range(COORDINATES * (i >= n), COORDINATES + p):
                    self.cells[box * size + j * FR_RUN + i % FR_RUN] = points.cells[
                        j * points.ld + point]
                (<int64_t*>self.boxes)[STARTS * self.box_ld + box] = box * size
                self.boxes[HELD * self.box_ld + box] += self.cells[
                    box * size + MASSES * FR_RUN + i % FR_RUN]
            for j in range(p * self.is_useful):
                self.bound(j)

    def __dealloc__(self):
        release(self.memory)

    cdef void bound(self, Py_ssize_t j) noexcept nogil:
        """Set the lows and highs of one dimension."""
        cdef Py_ssize_t p = self.n_dims, box, node, i
        cdef double* lows = self.nodes + j
        cdef double* highs = lows + p
        cdef const double* run
        cdef double low, high
        for node in range(2 * self.n_leaves):
            lows[2 * p * node], highs[2 * p * node] = INFINITY, -INFINITY
        for box in range(self.n_boxes):
            run = self.cells + (box * (COORDINATES + p) + COORDINATES + j) * FR_RUN
            low = high = run[0]
            for i in range(FR_RUN):
                low, high = min(run[i], low), max(run[i], high)
            self.boxes[(LOWS + j) * self.box_ld + box] = low
            self.boxes[(LOWS + p + j) * self.box_ld + box] = high
            node = self.n_leaves + box // FR_RUN
            while node:
                i, node = 2 * p * node, node // 2
                lows[i], highs[i] = min(low, lows[i]), max(high, highs[i])

    cdef Py_ssize_t gather(self, Py_ssize_t node, const double* centre, double limit, double* to,
                           Py_ssize_t count) noexcept nogil:
        """Append the boxes of the leaves within this squared distance; returns the new count."""
        cdef const double* lows = self.nodes + 2 * self.n_dims * node
        cdef Py_ssize_t first = (node - self.n_leaves) * FR_RUN, j
        cdef double square = 0
        for j in range(self.n_dims):
            square += max(lows[j] - centre[j], centre[j] - lows[self.n_dims + j], 0) ** 2
        if square > limit:
            return count
        if first < 0:
            count = self.gather(2 * node, centre, limit, to, count)
            return self.gather(2 * node + 1, centre, limit, to, count)
        for j in range(LOWS + 2 * self.n_dims):
            memcpy(to + j * self.box_ld + count, self.boxes + j * self.box_ld + first,
                   FR_RUN * sizeof(double))
        return count + min(<Py_ssize_t>FR_RUN, self.n_boxes - first)


cdef class Neighbourhood(Window):
    """At queries in their `tree_order`. `gathered` is the table behind `boxes`."""

    cdef Tree tree
    cdef fr_boxes boxes
    cdef double held, bound  # the distances that held the mass, of the last query and cluster
    cdef double gap  # within it, each of the cluster's queries has a point that is not itself
    cdef void* own_memory
    cdef double* gathered
    cdef double* query

    def __init__(self, Tree tree not None, *window):
        Window.__init__(self, *window)
        cdef Py_ssize_t ld = tree.box_ld, near = (LOWS + 2 * self.n_dims) * ld
        if tree.n_dims != self.n_dims or len(tree.order) != self.points.n:
            raise ValueError("the tree does not match the points")
        self.tree = tree
        self.read_from(tree.cells, FR_RUN)
        self.own_memory = zeroed(near + 3 * ld + self.n_dims + 8, sizeof(double))
        cdef double* table = aligned(self.own_memory)
        self.gathered, self.query = table, table + near + 3 * ld
        self.boxes = fr_boxes(
            <int64_t*>table + STARTS * ld, table + HELD * ld, table + LOWS * ld, ld, self.n_dims, 0,
            table + near, table + near + ld, self.runs.starts, <int64_t*>table + near + 2 * ld, 0,
            0, 0)
        if not tree.is_useful:
            self.boxes.shell, self.boxes.n_shell = <int64_t*>tree.boxes + STARTS * ld, tree.n_boxes

    def __dealloc__(self):
        release(self.own_memory)

    def fit(self, Py_ssize_t start, Py_ssize_t stop):
        """The clusters `start:stop`."""
        cdef Py_ssize_t n = self.n_queries, q
        if not 0 <= start <= stop <= padded(n, CLUSTER) // CLUSTER:
            raise IndexError("clusters out of range")
        self.held, self.bound = INFINITY, 0  # so that rounding does not depend on earlier calls
        with nogil:
            for q in range(start * CLUSTER, min(stop * CLUSTER, n)):
                if q % CLUSTER == 0 and self.tree.is_useful:
                    self.surround(q, min(q + CLUSTER, n))
                self.fit_one(q)

    cdef inline void sort_boxes(self, double low, double high) noexcept nogil:
        if self.tree.is_useful:
            loops.sort_boxes(&self.boxes, self.query, low, high)

    cdef double gather(self, double reach) noexcept nogil:
        """Keep and measure the boxes within reach of `centre`; returns their mass."""
        cdef fr_boxes* boxes = &self.boxes
        cdef double limit = min(reach * reach * (1 + 8 * FR_EDGE), HUGE)
        boxes.count = self.tree.gather(1, self.centre, limit, self.gathered, 0)
        loops.sort_boxes(boxes, self.centre, -1, -1)
        boxes.count = loops.sift(
            fr_sieve(boxes.near, boxes.count, -1, limit), self.gathered, boxes.ld, NULL,
            LOWS + 2 * self.n_dims + 2, self.gathered, boxes.ld)
        return loops.bracket(boxes.far, boxes.masses, boxes.count, HUGE).mass

    cdef double second_farthest(self) noexcept nogil:
        """A squared distance within which two boxes lie whole, and so a point that is no query."""
        cdef const double* far = self.boxes.far
        cdef Py_ssize_t n = self.boxes.count
        return loops.bracket(far, far, n, loops.bracket(far, far, n, -1).next).next

    cdef void surround(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Gather every box that these queries' windows could touch."""
        cdef double spread = 0, radius = 0, low, high, reach
        cdef Py_ssize_t q, j
        for j in range(self.n_dims):
            low = high = self.coordinate(start, j)
            for q in range(start, stop):
                low, high = min(low, self.coordinate(q, j)), max(high, self.coordinate(q, j))
            self.centre[j] = (low + high) / 2
        for q in range(start, stop):
            spread = max(spread, self.distance(q, self.centre))
            radius = max(radius, self.radii[q] if self.has_radii else 1)
        # The distance that holds the mass changes by no more than the query moves.
        cdef double step = self.distance(start, self.query) + self.distance(start, self.centre)
        if self.mass > 0 and self.shape.inner and 4 * step < self.held < INFINITY:
            self.bound = self.held + step
        elif self.mass > 0 or not self.shape.inner:
            reach = max(self.bound, spread, 1e-150)
            while (self.gather(reach) < self.mass or self.boxes.count < 2) and (
                    self.boxes.count < self.tree.n_boxes):
                reach *= 2 if self.boxes.count else 8
            if self.mass > 0:
                self.bound = self.radius_holding(self.boxes.far, self.boxes.masses,
                                                 self.boxes.count, 0, self.bound)
        if self.mass > 0:
            radius = self.bound + spread
        reach = radius * self.width
        if not self.shape.inner:
            self.gap = sqrt(self.second_farthest()) + spread
            reach = hypot(self.gap, sqrt(FR_GAUSSIAN_END) * reach)
        self.gather(reach + spread)

    cdef inline double distance(self, Py_ssize_t q, const double* place) noexcept nogil:
        cdef double square = 0
        cdef Py_ssize_t j
        for j in range(self.n_dims):
            square += (self.coordinate(q, j) - place[j]) ** 2
        return sqrt(square)

    cdef void fit_one(self, Py_ssize_t q) noexcept nogil:
        cdef double radius = self.radii[q] if self.has_radii else 1, high = -1, limit
        cdef double step = self.distance(q, self.query)
        cdef double* masses = self.squares + self.ld
        cdef fr_boxes* boxes = &self.boxes
        cdef fr_runs shell = self.runs
        cdef Py_ssize_t j
        for j in range(self.n_dims):
            self.query[j] = self.coordinate(q, j)
        if self.mass > 0:
            # The distance that holds the mass changes by no more than the query moves.
            step += 8 * FR_EDGE * (step + self.held)
            high = (self.held + step) ** 2 if self.tree.is_useful else INFINITY
            self.sort_boxes((self.held - step) ** 2 if self.held > step else -1, high)
            shell.starts, shell.count = boxes.shell, boxes.n_shell
            loops.distances(&shell, self.query, self.squares, masses)
            radius = self.held = self.radius_holding(self.squares, masses, shell.count * FR_RUN,
                                                     boxes.inner_mass, self.held)
        radius *= self.width
        limit = radius * radius
        if not self.shape.inner:
            # A Gaussian reaches on from the nearest point.
            high, limit = -1, FR_GAUSSIAN_END * limit
            if self.gap * self.gap <= limit / 2:
                limit += self.gap * self.gap
            else:
                self.sort_boxes(-1, -1)
                limit += self.second_farthest()
        limit *= 1 + 4 * FR_EDGE
        if limit <= high:
            self.runs.count = boxes.n_inner + loops.runs_within(
                &shell, self.squares, limit, self.runs.starts + boxes.n_inner)
        else:
            self.sort_boxes(-1, limit)
            self.runs.count = boxes.n_shell
            memcpy(self.runs.starts, boxes.shell, boxes.n_shell * sizeof(int64_t))
        self.keep(q, self.estimate(self.query, radius))

    cdef double radius_holding(self, const double* squares, const double* masses, Py_ssize_t n,
                               double inner, double guess) noexcept nogil:
        """The least of these distances that holds the mass, with `inner`; else the greatest.

        The bounds close in by interpolation, and always rest on a point, so the answer is exact.
        """
        cdef double low = 0, high = INFINITY, below = -1, above = 0, limit = guess * guess, share
        cdef double* kept = self.squares + 2 * self.ld
        cdef fr_bracket found
        cdef double passed = -1, usual_mass = self.points.mass_before[self.points.n] / self.points.n
        cdef int attempt = 0
        # Where the mass is a small part of these points, a guess that is too far costs least.
        if not inner and 32 * self.mass < n * usual_mass:
            limit *= 1 + 5.0 / self.n_dims
        while True:
            found = loops.bracket(squares, masses, n, min(limit, HUGE))
            found.mass += inner
            if found.next == INFINITY or found.mass >= self.mass:
                high, above = found.largest, found.mass
            else:
                low, below, passed = found.next, found.mass, limit
            if low >= high or (above < self.mass and high < INFINITY):
                return sqrt(high)
            attempt += 1
            if n >= FEWEST_SIFTED and high < INFINITY and (
                    5 * (above - max(below, inner)) < n * usual_mass):
                n = loops.sift(fr_sieve(squares, n, passed, high), squares,
                               masses - squares, NULL, 2, kept, self.ld)
                squares, masses, inner = kept, kept + self.ld, max(below, inner)
            if below < 0 or high == INFINITY:
                # A little more than the step that would suit an even density.
                share = 1 + 5.0 * attempt / self.n_dims * (
                    fabs(found.mass - self.mass) / (found.mass + self.mass))
                share *= share if attempt > 3 else 1
                limit = low * share if high == INFINITY else high / share * (1 - 1e-15)
                continue
            share = 0.5 if attempt % 4 == 0 else (self.mass - below) / (above - below)
            limit = low + share * (high - low)
            if not low <= limit < high:
                limit = (low + high) / 2 if (low + high) / 2 < high else low
