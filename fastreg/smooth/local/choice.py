"""Chooses a span or bandwidth by the error in predicting each row from the others."""

import math
from dataclasses import replace

import numpy as np

from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.local.local_rows import HeldOut
from fastreg.kernels.local.local_window import count_terms
from fastreg.smooth.local.points import Points, scipy_tree
from fastreg.smooth.local.smoother import Smoother

# In several columns a wide window costs n a point, so only this many points are predicted.
MOST_HELD_OUT = 2000
GRID_RATIO = 2.0
REFINEMENTS = 4
# A point crowds a window if it has this share of its mass, and this many times the usual mass.
CROWDING_SHARE, HEAVY_RATIO = 0.1, 10
# With no more points than this for each row that most of them hold, x is a set of levels.
LEVELS_A_REPLICATE = 3


def _copies(points: Points) -> Flags:
    """For each point, whether its rows are one observation, repeated.

    They are if they agree in y, unless x takes so few values that they are exact replicates.
    """
    if points.n == points.n_rows:
        return np.ones(points.n, bool)
    is_used = points.row_weights > 0
    place, y = points.place[is_used], points.y[is_used]
    counts = np.bincount(place, minlength=points.n)
    usual = np.sort(counts)[points.n // 4]
    if usual > 1 and points.n_dims <= points.n <= LEVELS_A_REPLICATE * usual:
        return counts == 1
    differs = (y[1:] != y[:-1]) & (place[1:] == place[:-1])
    return np.bincount(place[1:], differs, points.n) == 0


class LeaveOneOut:
    """A row is left out together with its `_copies`.

    No error counts for more than the range of y. Otherwise the extrapolation to one far-off row
    would decide the width for all the others.
    """

    def __init__(self, points: Points) -> None:
        self.points, self.queries, slots = points, points.coordinates, points.place
        is_held = points.row_weights > 0
        y = points.y[is_held]
        cap, self.is_sampled = y.max() - y.min(), points.n_dims > 1 and points.n > MOST_HELD_OUT
        if self.is_sampled:
            held = np.sort(np.random.default_rng(0).choice(points.n, MOST_HELD_OUT, replace=False))
            self.queries, slots = self.queries[held], np.searchsorted(held, points.place)
            is_held &= held.take(slots, mode="clip") == points.place
        place, weights = points.place[is_held], points.row_weights[is_held]
        self.y = points.y[is_held]
        self.slots, self.weight = slots[is_held], float(weights.sum())
        self.whole_point = _copies(points)[place]
        left_out = np.where(self.whole_point, points.weights[place], weights)
        self.rows = HeldOut(self.slots, self.y, weights, left_out, self.whole_point, cap)

    def error(self, smoother: Smoother) -> float:
        """The weighted mean squared error."""
        points, queries = self.points, self.queries
        total, alone = self.rows.squares(
            smoother.estimate(points, queries if self.is_sampled else None)
        )
        if alone is not None and points.n > 1:
            others = smoother.estimate(points, queries[self.slots[alone]], leave_out=True)
            total += self.rows.refitted(alone, others)
        return total / self.weight


def _range_of_widths(smoother: Smoother, points: Points, replicated: bool) -> tuple[float, float]:
    """From a window of a few points to one that takes in them all.

    If the points are `replicated`, one alone may hold rows enough.
    """
    few = min(2 if replicated else 2 * count_terms(points.n_dims, smoother.degree) + 1, points.n)
    if smoother.is_span:
        return (1 if replicated else few) / points.n, 1.0
    if points.n == 1:
        return 1.0, 1.0
    if points.n_dims == 1:
        x = points.coordinates[:, 0]
        distances = (x[few - 1 :] - x[: len(x) - few + 1]) / 2
    else:
        some = points.coordinates[:: points.n // 256 + 1]
        distances = scipy_tree(points.coordinates).query(some, [few])[0][:, 0]
    diameter = float(np.sqrt(np.square(np.ptp(points.coordinates, axis=0)).sum()))
    narrowest = np.sort(distances).item(len(distances) // 4) / (
        8 if smoother.kernel == "gaussian" else 1
    )
    return max(narrowest, 1e-12 * diameter), 4 * diameter


def choose_width(smoother: Smoother, points: Points) -> tuple[Smoother, Floats, Floats]:
    """The best smoother, and the widths tried with their errors. The wider of two equals wins."""
    judge, errors = LeaveOneOut(points), dict[float, float]()
    narrowest, widest = _range_of_widths(smoother, points, not judge.whole_point.all())
    rounding = (1e-12 * np.abs(judge.y - points.level).max()) ** 2

    def best_with(*widths: float) -> float:
        for width in {min(max(width, narrowest), widest) for width in widths} - errors.keys():
            tried = Smoother(smoother.kernel, smoother.degree, width, smoother.is_span)
            errors[width] = judge.error(tried)
        enough = min(errors.values()) * (1 + 1e-9) + rounding
        return max(width for width, error in errors.items() if error <= enough)

    # In many columns, a window's share of the points changes steeply with its radius.
    ratio = GRID_RATIO if smoother.is_span or points.n_dims == 1 else GRID_RATIO**0.5
    steps = range(math.ceil(math.log(widest / narrowest, ratio)) + 1)
    best = best_with(*(widest / ratio**step for step in steps))
    for _ in range(REFINEMENTS):
        ratio **= 0.5
        best = best_with(best * ratio, best / ratio)
    widths, found = np.array(sorted(errors.items())).T
    return replace(smoother, width=best), widths, found


def choose_span_or_bandwidth(smoother: Smoother, points: Points) -> tuple[Smoother, Floats, Floats]:
    """A span, unless ties or weights let one point crowd its window and a bandwidth does better."""
    by_span = choose_width(replace(smoother, is_span=True), points)
    heaviest, window = points.masses.max(), points.mass_of(by_span[0].width)
    is_light = heaviest <= max(CROWDING_SHARE * window, HEAVY_RATIO * points.masses.min())
    if is_light or heaviest <= HEAVY_RATIO * np.median(points.masses):
        return by_span
    by_bandwidth = choose_width(replace(smoother, is_span=False), points)
    return by_bandwidth if by_bandwidth[2].min() < by_span[2].min() * (1 - 1e-6) else by_span
