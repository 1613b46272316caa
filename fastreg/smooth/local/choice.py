"""Chooses a span or bandwidth by the error in predicting each row from the others."""

from dataclasses import replace

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_window import count_terms
from fastreg.smooth.local.points import Points
from fastreg.smooth.local.smoother import LEVERAGE, VALUE, Smoother

# In several columns a wide window costs n a point, so only this many points are predicted.
MOST_HELD_OUT = 2000
GRID_RATIO = 2.0
REFINEMENTS = 4
# Above this, dividing by one less the leverage magnifies rounding.
LARGEST_LEVERAGE = 0.999
# A point crowds a window if it has this share of its mass, and this many times the usual mass.
CROWDING_SHARE, HEAVY_RATIO = 0.1, 10


class LeaveOneOut:
    """Rows that agree in y with all others at their x are copies, and are left out together."""

    def __init__(self, points: Points) -> None:
        self.points = points
        held = np.arange(points.n)
        if points.n_dims > 1 and points.n > MOST_HELD_OUT:
            held = np.sort(np.random.default_rng(0).choice(held, MOST_HELD_OUT, replace=False))
        self.queries = points.coordinates[held]
        slots = np.full(points.n, -1)
        slots[held] = np.arange(len(held))
        rows = points.order[slots[points.place[points.order]] >= 0]
        rows = rows[points.row_weights[rows] > 0]
        place = points.place[rows]
        self.slots, self.y, self.weights = slots[place], points.y[rows], points.row_weights[rows]
        differs = (np.diff(self.y) != 0) & (np.diff(place) == 0)
        self.whole_point = np.bincount(place[1:], differs, points.n)[place] == 0
        self.left_weights = np.where(self.whole_point, points.weights[place], self.weights)
        self.largest_error = np.ptp(points.y[points.row_weights > 0])

    def error(self, smoother: Smoother) -> float:
        """The weighted mean squared error, with no error counted as more than the range of y.

        Otherwise the extrapolation to one far-off row would decide the width for all the others.
        """
        found = smoother.estimate(self.points, self.queries, ordered=True).take(self.slots, axis=0)
        leverage = found[:, LEVERAGE] * self.left_weights
        errors = (self.y - found[:, VALUE]) / np.maximum(1 - leverage, 1e-12)
        alone = np.flatnonzero((leverage > LARGEST_LEVERAGE) & self.whole_point)
        if len(alone) and self.points.n > 1:
            queries = self.queries[self.slots[alone]]
            others = smoother.estimate(self.points, queries, leave_out=True, ordered=True)
            errors[alone] = self.y[alone] - others[:, VALUE]
        squares = np.minimum(errors**2, self.largest_error**2)
        return float(np.average(squares, weights=self.weights))


def _range_of_widths(smoother: Smoother, points: Points, replicated: bool) -> tuple[float, float]:
    """From a window of a few points to one that takes in them all.

    If the points are `replicated`, one alone may hold rows enough.
    """
    few = min(2 if replicated else 2 * count_terms(points.n_dims, smoother.degree) + 1, points.n)
    if smoother.is_span:
        return (1 if replicated else few) / points.n, 1.0
    if points.n == 1:
        return 1.0, 1.0
    sample = points.coordinates[:: points.n // 256 + 1]
    if points.n_dims == 1:
        x = points.coordinates[:, 0]
        distances = (x[few - 1 :] - x[: len(x) - few + 1]) / 2
    else:
        distances = points.tree.query(sample, [few])[0]
    diameter = float(np.sqrt(np.square(np.ptp(points.coordinates, axis=0)).sum()))
    narrowest = float(np.quantile(distances, 0.25)) / (8 if smoother.kernel == "gaussian" else 1)
    return max(narrowest, 1e-12 * diameter), 4 * diameter


def choose_width(smoother: Smoother, points: Points) -> tuple[Smoother, Floats, Floats]:
    """The best smoother, and the widths tried with their errors. The wider of two equals wins."""
    judge, errors = LeaveOneOut(points), {}
    narrowest, widest = _range_of_widths(smoother, points, not judge.whole_point.all())
    rounding = (1e-12 * np.abs(judge.y - points.level).max()) ** 2

    def best_with(widths: Floats) -> float:
        for width in np.clip(widths, narrowest, widest).tolist():
            if width not in errors:
                errors[width] = judge.error(replace(smoother, width=width))
        enough = min(errors.values()) * (1 + 1e-9) + rounding
        return max(width for width, error in errors.items() if error <= enough)

    # In many columns, a window's share of the points changes steeply with its radius.
    ratio = GRID_RATIO if smoother.is_span or points.n_dims == 1 else GRID_RATIO**0.5
    best = best_with(widest / ratio ** np.arange(np.log(widest / narrowest) / np.log(ratio) + 1))
    for _ in range(REFINEMENTS):
        ratio **= 0.5
        best = best_with(best * np.array([ratio, 1 / ratio]))
    widths, found = np.array(sorted(errors.items())).T
    return replace(smoother, width=best), widths, found


def choose_span_or_bandwidth(smoother: Smoother, points: Points) -> tuple[Smoother, Floats, Floats]:
    """A span, unless ties or weights let one point crowd its window and a bandwidth does better."""
    by_span = choose_width(replace(smoother, is_span=True), points)
    heaviest, window = points.masses.max(), points.mass_of(by_span[0].width)
    if heaviest <= max(CROWDING_SHARE * window, HEAVY_RATIO * np.median(points.masses)):
        return by_span
    by_bandwidth = choose_width(replace(smoother, is_span=False), points)
    return by_bandwidth if by_bandwidth[2].min() < by_span[2].min() * (1 - 1e-6) else by_span
