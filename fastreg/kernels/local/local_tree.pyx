"""Local fits in several dimensions, for clusters of queries that share one search of a k-d tree."""

import numpy as np

from libc.stdint cimport int64_t

from fastreg.kernels.dispatch cimport FR_ROW_STEP
from fastreg.kernels.local.local_window cimport COORDINATES, MASSES, Estimate, Window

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


def cuts(nodes, size):
    """Where the nodes of more than `size` points are split."""
    large = (nodes[:, AXIS] >= 0) & (nodes[:, STOP] - nodes[:, START] > size)
    return nodes[nodes[large, GREATER].astype(np.int64), START].astype(np.int64)


cdef class Neighbourhood:
    """One thread's copy of the points in a ball. `points` are in the order of the tree's leaves."""

    cdef Window window
    cdef const double[:, ::1] points, nodes
    cdef double[:, ::1] inside
    cdef Py_ssize_t n_inside

    def __init__(self, Window window, const double[:, ::1] points, const double[:, ::1] nodes):
        if (points.shape[0] != COORDINATES + window.n_dims
                or not nodes[0, STOP] == window.capacity == points.shape[1] - FR_ROW_STEP):
            raise ValueError("the points do not match the window or the tree")
        self.window, self.points, self.nodes = window, points, nodes
        self.inside = np.zeros_like(points)

    cdef void gather(self, Py_ssize_t node, const double* centre, double reach) noexcept nogil:
        cdef Py_ssize_t axis = <Py_ssize_t>self.nodes[node, AXIS], start, count, i, row
        if axis >= 0:
            if centre[axis] - reach <= self.nodes[node, SPLIT]:
                self.gather(node + 1, centre, reach)
            if centre[axis] + reach >= self.nodes[node, SPLIT]:
                self.gather(<Py_ssize_t>self.nodes[node, GREATER], centre, reach)
            return
        start = <Py_ssize_t>self.nodes[node, START]
        count = <Py_ssize_t>self.nodes[node, STOP] - start
        self.window.measure(&self.points[0, start], self.points.shape[1], count, centre)
        for i in range(count):
            if self.window.squares[i] <= reach * reach:
                for row in range(self.points.shape[0]):
                    self.inside[row, self.n_inside] = self.points[row, start + i]
                self.n_inside += 1

    def fit(self, const double[:, ::1] queries, const int64_t[::1] edges,
            const double[:, ::1] centres, const double[::1] reaches, double mass, double stretch,
            const double[::1] radii, double[:, ::1] out):
        """Set rows of `out` for the queries between each two edges, whose windows lie in a ball.

        A positive `mass` overrides `radii`: a window is `stretch` times the radius that holds it.
        """
        cdef Window window = self.window
        cdef Py_ssize_t ld = self.inside.shape[1], cluster, q
        cdef const double* inside = &self.inside[0, 0]
        cdef double radius = 0
        with nogil:
            for cluster in range(edges.shape[0] - 1):
                self.n_inside = 0
                self.gather(0, &centres[cluster, 0], reaches[cluster])
                for q in range(edges[cluster], edges[cluster + 1]):
                    window.measure(inside, ld, self.n_inside, &queries[q, 0])
                    if mass > 0:
                        radius = window.radius_holding(inside + MASSES * ld, self.n_inside, mass,
                                                       radius)
                    (<Estimate*>&out[q, 0])[0] = window.fit(
                        inside, ld, self.n_inside, &queries[q, 0],
                        radius * stretch if mass > 0 else radii[q])
