"""Evaluates local fits: by running sums along one column, and through a k-d tree in several."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.data.passes import map_rows
from fastreg.data.threads import run_tasks
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.local.local_sweep import fit_along, shortest_runs, span_radii
from fastreg.kernels.local.local_window import EDGE, GAUSSIAN_END, PADDING, Window, count_terms
from fastreg.smooth.local.points import COORDINATES, MASSES, WEIGHTS, Points, kd_tree

Kernel: TypeAlias = Literal[
    "tricube", "biweight", "epanechnikov", "triangular", "uniform", "gaussian"
]
# (a, b) stands for (1 - |u|^a)^b.
SHAPES = {
    "tricube": (3, 3),
    "biweight": (2, 2),
    "epanechnikov": (2, 1),
    "triangular": (1, 1),
    "uniform": (2, 0),
    "gaussian": (0, 0),
}
# Under a span, the Gaussian's standard deviation is the radius over this, as in Loader's locfit.
GAUSSIAN_RADIUS = 2.5
SWEEP_WORK = 2000
PAIR_TERMS_A_CALL = 2e8
VALUE, LEVERAGE, VARIANCE = range(3)


@dataclass(frozen=True)
class Smoother:
    """`width` is a span, or else a radius in the points' units."""

    kernel: Kernel
    degree: int
    width: float
    is_span: bool

    def estimate(
        self,
        points: Points,
        queries: Floats,
        *,
        variance: bool = False,
        leave_out: bool = False,
        ordered: bool = False,
    ) -> Floats:
        """For each scaled query: the fit, the leverage of a unit weight there, and the variance.

        `ordered` promises that the queries are in the order of the points. `leave_out` ignores
        the point at the query. A window with no weight in it gives the mean of the nearest points.
        """
        radii = np.full(len(queries), self.width)
        out = self._fit(points, queries, radii, variance, leave_out, ordered)
        empty = np.flatnonzero(np.isnan(out[:, VALUE]))
        if len(empty):
            nearest = replace(self, kernel="uniform", degree=0, is_span=False)
            radii = _nearest_distances(points, queries[empty], leave_out)
            out[empty] = nearest._fit(points, queries[empty], radii, variance, leave_out, ordered)
        out[:, VALUE] += points.level
        return out

    def _stretch(self, n_dims: int) -> float:
        """From the distance that holds a span to the kernel's unit. Past 1, volume grows on."""
        return max(self.width, 1) ** (1 / n_dims) / (
            GAUSSIAN_RADIUS if self.kernel == "gaussian" else 1
        )

    def _fit(
        self,
        points: Points,
        queries: Floats,
        radii: Floats,
        variance: bool,
        leave_out: bool,
        ordered: bool,
    ) -> Floats:
        options = (SHAPES[self.kernel], points.n_dims, self.degree, points.n, leave_out, variance)
        if not len(queries):
            return np.empty((0, 3))
        if points.n_dims > 1:
            order, edges = _clusters(queries, self._cluster_size(points))
            found = self._in_clusters(points, queries[order], radii[order], edges, options)
        elif ordered:
            return self._along(points, np.ascontiguousarray(queries[:, 0]), radii, options)
        else:
            order = np.argsort(queries[:, 0])
            found = self._along(points, queries[:, 0].take(order), radii.take(order), options)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return found.take(places, axis=0)

    def _along(self, points: Points, queries: Floats, radii: Floats, options: "Options") -> Floats:
        out, x = np.empty((len(queries), 3)), points.table[COORDINATES, : points.n]
        if self.is_span:
            runs = shortest_runs(x, points.cumulative_mass, points.mass_of(self.width))

        def step(window: Window, start: int, stop: int) -> None:
            if self.is_span:
                span_radii(x, *runs, queries[start:stop], self._stretch(1), radii[start:stop])
            while start < stop:
                part = slice(start, stop)
                start += fit_along(window, points.table, queries[part], radii[part], out[part])

        map_rows(len(queries), SWEEP_WORK, lambda: Window(*options), step)
        return out

    def _n_neighbours(self, points: Points) -> int:
        """So many points surely hold the span."""
        lightest_first = np.sort(points.masses).cumsum()
        return min(int(np.searchsorted(lightest_first, points.mass_of(self.width))) + 1, points.n)

    def _cluster_size(self, points: Points) -> int:
        return 64 if self.is_span and self.width * points.n > 400 else 32

    def _in_clusters(
        self, points: Points, queries: Floats, radii: Floats, edges: list[int], options: "Options"
    ) -> Floats:
        """Queries that lie close share one search, for a ball that covers all their windows."""
        out, stretch = np.empty((len(queries), 3)), self._stretch(points.n_dims)
        mass = points.mass_of(self.width) if self.is_span else 0
        n_neighbours = self._n_neighbours(points) if self.is_span else 0
        tree = points.tree if 4 * n_neighbours < points.n > 256 else None
        pair_work = points.n_dims + count_terms(points.n_dims, self.degree) ** 2

        def candidates(cluster: slice) -> Floats:
            if tree is None:
                return points.table
            centre = (queries[cluster].min(axis=0) + queries[cluster].max(axis=0)) / 2
            spread = np.sqrt(np.square(queries[cluster] - centre).sum(axis=1).max())
            if self.is_span:
                reach = (tree.query(centre, [n_neighbours])[0][0] + spread) * max(stretch, 1)
            else:
                reach = radii[cluster].max()
            if self.kernel == "gaussian":
                deviation = reach / GAUSSIAN_RADIUS if self.is_span else reach
                gap = tree.query(centre, [2])[0][0] + spread
                reach = np.hypot(gap, GAUSSIAN_END**0.5 * deviation)
            reach = (reach + spread) * (1 + 4 * EDGE)
            if np.square(np.maximum(centre - tree.mins, tree.maxes - centre)).sum() < 2 * reach**2:
                return points.table
            inside = tree.query_ball_point(centre, reach, return_sorted=False)
            return points.table.take(np.array(inside + [-1] * PADDING), axis=1)

        def step(window: Window, index: int) -> None:
            table = candidates(slice(*edges[index : index + 2]))
            size = int(PAIR_TERMS_A_CALL / (table.shape[1] * pair_work)) + 1
            for start in range(edges[index], edges[index + 1], size):
                part = slice(start, min(start + size, edges[index + 1]))
                window.fit_each(table, queries[part], mass, radii[part], stretch, out[part])

        run_tasks(len(edges) - 1, lambda: Window(*options), step)
        return out


Options: TypeAlias = tuple[tuple[int, int], int, int, int, bool, bool]


def _clusters(queries: Floats, size: int) -> tuple[Integers, list[int]]:
    """An order of the queries, and the edges of its runs of close ones."""
    tree = kd_tree(queries, size)

    def leaf_ends(node: Any) -> Iterator[int]:
        if node.split_dim < 0:
            yield node.end_idx
        else:
            yield from leaf_ends(node.lesser)
            yield from leaf_ends(node.greater)

    return tree.indices, [0, *leaf_ends(tree.tree)]


def _nearest_distances(points: Points, queries: Floats, leave_out: bool) -> Floats:
    """To the nearest point that has weight; with `leave_out`, the nearest other one."""
    is_whole = np.array_equal(points.table[WEIGHTS] > 0, points.table[MASSES] > 0)
    tree = points.tree if is_whole else kd_tree(points.coordinates[points.weights > 0])
    first, second = tree.query(queries, 2)[0].T
    return np.where((first == 0) & leave_out & (second < np.inf), second, first)
