"""Evaluates local fits: by running sums along one column, and through a k-d tree in several."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fastreg.data.passes import map_rows
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.local.local_sweep import Sweep, shortest_runs
from fastreg.kernels.local.local_tree import Neighbourhood, cuts, flatten, one_leaf
from fastreg.kernels.local.local_window import PADDING, Window, count_terms
from fastreg.smooth.local.points import LEAF_SIZE, Points, kd_tree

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
SWEEP_WORK = 700
LARGEST_CLUSTER = 128
# With fewer points than this to each corner of their box, a tree would rule out too few.
FEWEST_A_CORNER = 32
VALUE, LEVERAGE, VARIANCE = range(3)


@dataclass(frozen=True)
class Smoother:
    """`width` is a span, or else a radius in the points' units."""

    kernel: Kernel
    degree: int
    width: float
    is_span: bool

    def at_points(self, points: Points, variance: bool = False) -> Floats:
        return self.estimate(points, points.coordinates, variance=variance, ordered=True)

    def estimate(
        self,
        points: Points,
        queries: Floats,
        *,
        variance: bool = False,
        leave_out: bool = False,
        ordered: bool = False,
        radii: Floats | None = None,
    ) -> Floats:
        """For each scaled query: the fit, the leverage of a unit weight there, and the variance.

        `ordered` promises that the queries are in the order of the points. `leave_out` ignores the
        point at the query, and `radii` multiply the width. A window with no weight in it gives the
        mean of the nearest points.
        """
        out = np.empty((len(queries), 3))
        if not len(queries):
            return out
        order, edges = self._arrange(points, queries, ordered)
        if order is not None:
            queries, radii = queries.take(order, axis=0), radii if radii is None else radii[order]
        shape = SHAPES[self.kernel], points.n_dims, self.degree, points.n

        def new_window() -> Window:
            return Window(*shape, points.level, leave_out, variance)

        if edges is None:
            n_empty = self._along(points, queries, radii, new_window, out)
        else:
            n_empty = self._in_clusters(points, queries, edges, radii, new_window, out)
        if n_empty and radii is None:
            empty = np.isnan(out[:, VALUE])
            distances = _nearest_distances(points, queries[empty], leave_out)
            out[empty] = NEAREST.estimate(
                points, queries[empty], variance=variance, leave_out=leave_out, radii=distances
            )
        if order is None:
            return out
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return out.take(places, axis=0)

    def _arrange(
        self, points: Points, queries: Floats, ordered: bool
    ) -> tuple[Integers | None, Integers | None]:
        """The order to take the queries in; and in several columns, the edges of their clusters."""
        n = len(queries)
        if points.n_dims == 1:
            return None if ordered else queries[:, 0].argsort(), None
        if not _is_worth_a_tree(points):
            return None, np.append(np.arange(0, n, LEAF_SIZE), n)
        is_own = np.array_equal(queries, points.coordinates)
        tree = points.tree if is_own else kd_tree(queries)
        share = min(self.width, 1) if self.is_span else 0
        size = min(max(share * n / 16, LEAF_SIZE), LARGEST_CLUSTER)
        # Equal queries share one leaf, however many they are.
        regular = np.append(np.arange(0, n, 8 * LARGEST_CLUSTER), n)
        return tree.indices, np.union1d(
            cuts(points.nodes if is_own else flatten(tree), size), regular
        )

    def _stretch(self, n_dims: int) -> float:
        """The radius; or under a span, its ratio to the distance that holds the span."""
        if not self.is_span:
            return self.width
        # Past a span of 1, the volume grows on.
        growth: float = max(self.width, 1) ** (1 / n_dims)
        return growth / GAUSSIAN_RADIUS if self.kernel == "gaussian" else growth

    def _along(
        self,
        points: Points,
        queries: Floats,
        radii: Floats | None,
        new_window: Callable[[], Window],
        out: Floats,
    ) -> int:
        """Fill `out`, and count the empty windows."""
        table, stretch, runs = points.table, self._stretch(1), None
        if self.is_span:
            runs = shortest_runs(table, points.cumulative_mass, points.mass_of(self.width))
        sweeps = map_rows(
            len(queries),
            SWEEP_WORK,
            lambda: Sweep(new_window(), table, queries, stretch, runs, radii, out),
            Sweep.fit,
        )
        return sum(sweep.window.n_empty for sweep in sweeps)

    def _in_clusters(
        self,
        points: Points,
        queries: Floats,
        edges: Integers,
        radii: Floats | None,
        new_window: Callable[[], Window],
        out: Floats,
    ) -> int:
        """As `_along`."""
        table, nodes, share = points.table, one_leaf(points.n), 1.0
        if _is_worth_a_tree(points):
            table = table.take(np.append(points.tree.indices, [-1] * PADDING), axis=1)
            nodes, share = points.nodes, min(self.width, 1) if self.is_span else 0.3
        mass = points.mass_of(self.width) if self.is_span else 0
        rest = np.ascontiguousarray(queries), edges, self._stretch(points.n_dims), mass, radii, out
        pair_work = 10 + points.n_dims + count_terms(points.n_dims, self.degree) ** 2
        lanes = map_rows(
            len(edges) - 1,
            len(queries) / (len(edges) - 1) * pair_work * max(points.n * max(share, 0.03), 300),
            lambda: Neighbourhood(new_window(), table, nodes, *rest),
            Neighbourhood.fit,
        )
        return sum(lane.window.n_empty for lane in lanes)


NEAREST = Smoother("uniform", 0, 1.0, False)


def _is_worth_a_tree(points: Points) -> bool:
    return points.n >> points.n_dims >= FEWEST_A_CORNER


def _nearest_distances(points: Points, queries: Floats, leave_out: bool) -> Floats:
    """To the nearest point that has weight; with `leave_out`, the nearest other one."""
    has_weight = points.weights > 0
    tree = points.tree if has_weight.all() else kd_tree(points.coordinates[has_weight])
    first, second = tree.query(queries, 2)[0].T
    return np.where((first == 0) & leave_out & (second < np.inf), second, first)
