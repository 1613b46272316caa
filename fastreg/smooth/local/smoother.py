"""Evaluates local fits: by running sums along one column, and through a k-d tree in several."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fastreg.data.passes import map_rows
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.local.local_sweep import fit_along, shortest_runs, span_radii
from fastreg.kernels.local.local_tree import Neighbourhood, cuts, flatten
from fastreg.kernels.local.local_window import EDGE, GAUSSIAN_END, PADDING, Window, count_terms
from fastreg.smooth.local.points import COORDINATES, LEAF_SIZE, MASSES, WEIGHTS, Points, kd_tree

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
LARGEST_CLUSTER = 128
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
            is_own = np.array_equal(queries, points.coordinates)
            tree = points.tree if is_own else kd_tree(queries)
            share = min(self.width, 1) if self.is_span else 0
            size = np.clip(share * tree.n / 8, LEAF_SIZE, LARGEST_CLUSTER)
            # Equal queries share one leaf, however many they are.
            regular = np.r_[0 : tree.n : 8 * LARGEST_CLUSTER, tree.n]
            edges = np.union1d(cuts(points.nodes if is_own else flatten(tree), size), regular)
            order = tree.indices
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

    def _reaches(
        self, points: Points, centres: Floats, spreads: Floats, radii: Floats, k: int
    ) -> Floats:
        """The radii of balls that cover every window within `spreads` of the centres."""
        if 4 * k > points.n:
            return np.full(len(centres), np.inf)
        if self.is_span:
            radii = (points.tree.query(centres, [k])[0][:, 0] + spreads) * self._stretch(1)
        if self.kernel == "gaussian":
            gaps = points.tree.query(centres, [2])[0][:, 0] + spreads
            radii = np.hypot(gaps, GAUSSIAN_END**0.5 * radii)
        return (radii + spreads) * (1 + 4 * EDGE)

    def _in_clusters(
        self, points: Points, queries: Floats, radii: Floats, edges: Integers, options: "Options"
    ) -> Floats:
        """The queries between two edges lie close, and share one search."""
        out, stretch = np.empty((len(queries), 3)), self._stretch(points.n_dims)
        mass = points.mass_of(self.width) if self.is_span else 0
        k = self._n_neighbours(points) if self.is_span else 0
        table = points.table.take(np.r_[points.tree.indices, [-1] * PADDING], axis=1)
        starts, nodes = edges[:-1], points.nodes
        low, high = np.minimum.reduceat(queries, starts), np.maximum.reduceat(queries, starts)
        centres = (low + high) / 2
        squares = np.square(queries - centres.repeat(np.diff(edges), axis=0)).sum(axis=1)
        spreads = np.sqrt(np.maximum.reduceat(squares, starts))
        widest = np.maximum.reduceat(radii, starts)

        def step(near: Neighbourhood, start: int, stop: int) -> None:
            part = slice(start, stop)
            reaches = self._reaches(points, centres[part], spreads[part], widest[part], k)
            near.fit(
                queries, edges[start : stop + 1], centres[part], reaches, mass, stretch, radii, out
            )

        # The most that a cluster can cost, so that Ctrl-C is never long in coming.
        pair_work = 10 + points.n_dims + count_terms(points.n_dims, self.degree) ** 2
        work = len(queries) / len(starts) * pair_work * max(k, points.n / 30, 100)
        map_rows(len(starts), work, lambda: Neighbourhood(Window(*options), table, nodes), step)
        return out


Options: TypeAlias = tuple[tuple[int, int], int, int, int, bool, bool]


def _nearest_distances(points: Points, queries: Floats, leave_out: bool) -> Floats:
    """To the nearest point that has weight; with `leave_out`, the nearest other one."""
    is_whole = np.array_equal(points.table[WEIGHTS] > 0, points.table[MASSES] > 0)
    tree = points.tree if is_whole else kd_tree(points.coordinates[points.weights > 0])
    first, second = tree.query(queries, 2)[0].T
    return np.where((first == 0) & leave_out & (second < np.inf), second, first)
