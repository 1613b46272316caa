"""Evaluates local fits: by running sums along one column, and through a k-d tree in several."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from fastreg.data.passes import map_rows
from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_sweep import Stretches, Sweep
from fastreg.kernels.local.local_tree import CLUSTER_SIZE, Neighbourhood, tree_order
from fastreg.kernels.local.local_window import count_terms
from fastreg.smooth.local.points import Points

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
KERNELS = tuple(SHAPES)
# Under a span, the Gaussian's standard deviation is the radius over this, as in Loader's locfit.
GAUSSIAN_RADIUS = 2.5
SWEEP_WORK = 700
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
        queries: Floats | None = None,
        variance: bool = False,
        leave_out: bool = False,
        radii: Floats | None = None,
    ) -> Floats:
        """At each scaled query, or point: the fit, the leverage of a unit weight, and the variance.

        `leave_out` ignores the point at the query, and `radii` multiply the width. A window with no
        weight in it gives the mean of the nearest points.
        """
        n_dims, n = points.n_dims, points.n if queries is None else len(queries)
        out, arranged, order = np.empty((n, 3)), queries, None
        if not n:
            return out
        if n_dims > 1 and points.tree.is_useful:
            order = points.tree.order if queries is None else tree_order(queries)
        elif queries is not None:
            order = queries[:, 0].argsort()
        if order is not None:
            arranged = (points.coordinates if queries is None else queries).take(order, 0)
            radii = radii if radii is None else radii[order]
        width, mass = self.width, 0.0
        if self.is_span:
            # Past a span of 1, the volume grows on.
            width, mass = width ** (1 / n_dims) if width > 1 else 1, points.mass_of(width)
            width /= GAUSSIAN_RADIUS if self.kernel == "gaussian" else 1
        rule = SHAPES[self.kernel], self.degree, width, mass, leave_out, variance
        window = points, *rule, arranged, radii, order, out
        lanes: list[Sweep] | list[Neighbourhood]
        if n_dims == 1:
            stretches = Stretches(points, mass) if mass else None
            lanes = map_rows(n, SWEEP_WORK, partial(Sweep, stretches, *window), Sweep.fit)
        else:
            new_lane = partial(Neighbourhood, points.tree, *window)
            work = CLUSTER_SIZE * self._work_a_query(points)
            lanes = map_rows(-(-n // CLUSTER_SIZE), work, new_lane, Neighbourhood.fit)
        for lane in lanes:
            if lane.n_empty and radii is None:
                empty = np.isnan(out[:, VALUE])
                stray = (points.coordinates if queries is None else queries)[empty]
                radii = _nearest_distances(points, stray, leave_out)
                out[empty] = NEAREST.estimate(points, stray, variance, leave_out, radii)
        return out

    def _work_a_query(self, points: Points) -> float:
        share = min(self.width, 1) if self.is_span else 0.3
        # In many columns, the tree rules out few points.
        measured = min(points.n, (share * points.n + 30) * 2**points.n_dims)
        n_terms = count_terms(points.n_dims, self.degree)
        return float(2000 + 2 * measured * points.n_dims + share * points.n * (40 + 2 * n_terms**2))


NEAREST = Smoother("uniform", 0, 1.0, False)


def _nearest_distances(points: Points, queries: Floats, leave_out: bool) -> Floats:
    """To the nearest point that has weight; with `leave_out`, the nearest other one."""
    first, second = points.weighty_tree.query(queries, 2)[0].T
    return np.where((first == 0) & leave_out & (second < np.inf), second, first)
