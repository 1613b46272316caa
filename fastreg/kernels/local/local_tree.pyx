"""Local fits in several dimensions, for clusters of queries that share one search of a k-d tree."""

import numpy as np

from libc.math cimport INFINITY, hypot, pow, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport FR_ROW_STEP
from fastreg.kernels.local.local_window cimport (
    COORDINATES, FR_EDGE, FR_GAUSSIAN_END, MASSES, Estimate, Window, fr_bracket, loops,
)
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed

# The columns of a table of nodes. The lesser child follows its parent, and a leaf has axis -1.
cdef enum:
    AXIS
    SPLIT
    GREATER
    START
    STOP


def flatten(tree):
    """The nodes of one of SciPy's trees, in the order of a walk."""
    nodes = []

    def visit(node):
        row = [node.split_dim, node.split, 0, node.start_idx, node.end_idx]
        nodes.append(row)
        if node.split_dim >= 0:
            visit(node.lesser)
            row[GREATER] = len(nodes)
            visit(node.greater)

    visit(tree.tree)
    return np.array(nodes, dtype=np.float64)


def one_leaf(n_points):
    """The nodes of a tree with no splits."""
    return np.array([[-1.0, 0, 0, 0, n_points]])


def cuts(nodes, size):
    """Where the nodes of more than `size` points are split."""
    large = (nodes[:, AXIS] >= 0) & (nodes[:, STOP] - nodes[:, START] > size)
    return nodes[nodes[large, GREATER].astype(np.int64), START].astype(np.int64)


cdef double radius_holding(const double* squares, const double* masses, Py_ssize_t n, double mass,
                           double guess) noexcept nogil:
    """The least of these distances within which lies this mass; or the greatest, if none has it.

    The bounds close in by interpolation, and always rest on a point, so the answer is exact.
    """
    cdef double low = 0, high = INFINITY, below = 0, above = 0, limit = guess * guess, share
    cdef fr_bracket found
    cdef int attempt = 0
    while True:
        found = loops.bracket(squares, masses, n, min(limit, 1e308))
        if found.mass >= mass or found.next == INFINITY:
            high, above = found.largest, found.mass
        else:
            low, below = found.next, found.mass
        if low >= high or (above < mass and high < INFINITY):
            return sqrt(high)
        attempt += 1
        if high == INFINITY:
            limit = low * (1 + attempt * (mass - below) / below) if below else 2 * low
        else:
            share = 0.5 if attempt % 4 == 0 else (mass - below) / (above - below)
            limit = low + share * (high - low)
            if not low <= limit < high:
                limit = (low + high) / 2 if (low + high) / 2 < high else low


cdef class Neighbourhood:
    """One thread's fits. Row q of `out` is set for query q; `points` are in the leaves' order.

    A radius is `width`; or that times the query's entry of `radii`; or, with a positive `mass`,
    that times the distance which holds it. The queries between two `edges` lie close, so the points
    of a ball around them all are copied once, to `ball`. A window that is a small part of that is
    copied again, to `close`. Like `points`, both begin with the masses.
    """

    cdef readonly Window window
    cdef const double[:, ::1] points, nodes, queries
    cdef const int64_t[::1] edges
    cdef const double[::1] radii
    cdef double[:, ::1] out
    cdef double width, mass, held, growth
    cdef bint has_radii, narrows
    cdef Py_ssize_t n_rows, ld, n_inside, room
    cdef void* memory
    cdef double* ball
    cdef double* close
    cdef double* centre
    cdef Py_ssize_t* places

    def __init__(self, Window window not None, const double[:, ::1] points not None,
                 const double[:, ::1] nodes not None, const double[:, ::1] queries not None,
                 const int64_t[::1] edges not None, double width, double mass,
                 const double[::1] radii, double[:, ::1] out not None):
        self.window, self.points, self.nodes, self.queries = window, points, nodes, queries
        self.edges, self.width, self.mass, self.radii, self.out = edges, width, mass, radii, out
        self.n_rows, self.has_radii = points.shape[0], radii is not None
        if (self.n_rows != COORDINATES + window.n_dims or queries.shape[1] != window.n_dims
                or not nodes[0, STOP] == window.capacity == points.shape[1] - FR_ROW_STEP
                or not out.shape[0] == queries.shape[0] == edges[edges.shape[0] - 1]):
            raise ValueError("the points do not match the window or the tree")
        self.ld = padded(window.capacity, FR_ROW_STEP) + 8
        self.room = padded(window.capacity // 4 + 1, FR_ROW_STEP)
        self.memory = zeroed(self.n_rows * (self.ld + self.room + 1) + 8, sizeof(double))
        self.ball = aligned(self.memory)
        self.close = self.ball + self.n_rows * self.ld
        self.centre = self.close + self.n_rows * self.room
        self.places = <Py_ssize_t*>zeroed(self.ld, sizeof(Py_ssize_t))
        self.held, self.growth = INFINITY, pow(2.5, 1.0 / window.n_dims)

    def __dealloc__(self):
        release(self.memory)
        release(self.places)

    def fit(self, Py_ssize_t start, Py_ssize_t stop):
        """The clusters `start:stop`."""
        cdef Py_ssize_t cluster, q
        if not 0 <= start <= stop < self.edges.shape[0]:
            raise IndexError("clusters out of range")
        with nogil:
            for cluster in range(start, stop):
                self.surround(self.edges[cluster], self.edges[cluster + 1])
                self.narrows = True
                for q in range(self.edges[cluster], self.edges[cluster + 1]):
                    (<Estimate*>&self.out[q, 0])[0] = self.fit_one(q)

    cdef void gather(self, Py_ssize_t node, double reach) noexcept nogil:
        """Add the node's points within reach of `centre` to the ball."""
        cdef Py_ssize_t axis = <Py_ssize_t>self.nodes[node, AXIS], start, count, i, row
        if axis >= 0:
            if self.centre[axis] - reach <= self.nodes[node, SPLIT]:
                self.gather(node + 1, reach)
            if self.centre[axis] + reach >= self.nodes[node, SPLIT]:
                self.gather(<Py_ssize_t>self.nodes[node, GREATER], reach)
            return
        start = <Py_ssize_t>self.nodes[node, START]
        count = <Py_ssize_t>self.nodes[node, STOP] - start
        self.window.measure(&self.points[0, start], self.points.shape[1], count, self.centre)
        cdef Py_ssize_t n_near = loops.select(self.window.squares, count, min(reach * reach, 1e308),
                                              count, self.places)
        cdef const double* leaf
        cdef double* to
        for row in range(self.n_rows if n_near else 0):
            leaf, to = &self.points[row, start], self.ball + row * self.ld + self.n_inside
            if n_near == count:
                memcpy(to, leaf, count * sizeof(double))
            else:
                for i in range(n_near):
                    to[i] = leaf[self.places[i]]
        self.n_inside += n_near

    cdef fr_bracket fill_ball(self, double reach) noexcept nogil:
        """And measure it from its centre."""
        self.n_inside = 0
        self.gather(0, reach)
        self.window.measure(self.ball, self.ld, self.n_inside, self.centre)
        return loops.bracket(self.window.squares, self.ball, self.n_inside, 1e308)

    cdef void surround(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Fill the ball with every point that these queries' windows could hold."""
        cdef bint is_gaussian = not self.window.shape.inner
        cdef double spread = 0, radius = 0, low, high, square, reach
        cdef Py_ssize_t q, j
        if self.nodes.shape[0] == 1:
            if not self.n_inside:
                self.gather(0, INFINITY)
            return
        for j in range(self.window.n_dims):
            low = high = self.queries[start, j]
            for q in range(start, stop):
                low, high = min(low, self.queries[q, j]), max(high, self.queries[q, j])
            self.centre[j] = (low + high) / 2
        for q in range(start, stop):
            square = 0
            for j in range(self.window.n_dims):
                square += (self.queries[q, j] - self.centre[j]) ** 2
            spread = max(spread, sqrt(square))
            radius = max(radius, self.radii[q] if self.has_radii else 1)
        if self.mass > 0 or is_gaussian:
            # A Gaussian reaches on from the nearest point that is not the query.
            reach = max(self.held, spread, 1e-150) * self.growth
            while (self.fill_ball(reach).mass < self.mass or self.n_inside < 2) and (
                    self.n_inside < self.window.capacity):
                reach *= 2 if self.n_inside else 8
            self.held = radius_holding(self.window.squares, self.ball, self.n_inside, self.mass,
                                       self.held)
            if self.mass > 0:
                radius = self.held + spread
        radius *= self.width
        if is_gaussian:
            radius = hypot(self.second_nearest() + spread, sqrt(FR_GAUSSIAN_END) * radius)
        self.n_inside = 0
        self.gather(0, (radius + spread) * (1 + 4 * FR_EDGE))

    cdef double second_nearest(self) noexcept nogil:
        cdef const double* squares = self.window.squares
        cdef double nearest = loops.bracket(squares, self.ball, self.n_inside, -1).next
        return sqrt(loops.bracket(squares, self.ball, self.n_inside, nearest).next)

    cdef Py_ssize_t narrow(self, double radius, Py_ssize_t n_rows) noexcept nogil:
        """Copy the first rows of the points within the radius to `close`; -1 if they are many."""
        cdef Py_ssize_t row, i, count = -1
        if self.narrows:
            count = loops.select(self.window.squares, self.n_inside, min(radius * radius, 1e308),
                                 self.n_inside // 4, self.places)
        for row in range(n_rows):
            for i in range(count):
                self.close[row * self.room + i] = self.ball[row * self.ld + self.places[i]]
        return count

    cdef double span_radius(self) noexcept nogil:
        """Of the query last measured, sought among the points not much beyond the last one's."""
        cdef double* squares = self.window.weighted
        cdef double reach = self.held * self.growth
        cdef Py_ssize_t count, i, _
        for _ in range(6):
            count = self.narrow(reach, MASSES + 1)
            if count < 0:
                break
            for i in range(padded(count, FR_ROW_STEP)):
                squares[i] = self.window.squares[self.places[i]] if i < count else INFINITY
            if loops.bracket(squares, self.close, count, 1e308).mass >= self.mass:
                return radius_holding(squares, self.close, count, self.mass, self.held)
            reach *= self.growth
        return radius_holding(self.window.squares, self.ball, self.n_inside, self.mass, self.held)

    cdef Estimate fit_one(self, Py_ssize_t q) noexcept nogil:
        cdef const double* query = &self.queries[q, 0]
        cdef double radius = self.radii[q] if self.has_radii else 1
        cdef Py_ssize_t count = -1
        self.window.measure(self.ball, self.ld, self.n_inside, query)
        if self.mass > 0:
            radius = self.held = self.span_radius()
        radius *= self.width
        if self.window.shape.inner:
            count = self.narrow(radius * (1 + 4 * FR_EDGE), self.n_rows)
        self.narrows = count >= 0
        if count < 0:
            return self.window.fit(self.ball, self.ld, self.n_inside, query, radius)
        self.window.measure(self.close, self.room, count, query)
        return self.window.fit(self.close, self.room, count, query, radius)
