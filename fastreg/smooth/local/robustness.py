"""Cleveland's (1979) robust iterations, which weigh each row down by its residual."""

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.smooth.local.points import Points
from fastreg.smooth.local.smoother import VALUE, Smoother

REJECTED_AT = 6  # median absolute residuals


def residuals_of(smoother: Smoother, points: Points) -> Floats:
    fitted = smoother.estimate(points, points.coordinates, ordered=True)[:, VALUE]
    return points.y - fitted.take(points.place)


def _median(values: Floats, weights: Floats) -> float:
    if weights.min() == weights.max():
        return float(np.median(values))
    order = np.argsort(values)
    shares = weights[order].cumsum() / weights.sum()
    return float(values[order[np.searchsorted(shares, [0.5 - 1e-12, 0.5 + 1e-12])]].mean())


def _shares_of_limit(points: Points, residuals: Floats) -> Floats:
    """Each residual over the size at which it is rejected, up to one."""
    sizes = np.abs(residuals)
    scale, mean = _median(sizes, points.row_masses), np.average(sizes, weights=points.row_masses)
    # Where most rows are fitted exactly, the median is mere rounding.
    if scale <= 1e-10 * mean:
        scale = mean
    rounding = 1e-12 * np.minimum(np.abs(points.y - points.level).max(), 1e3 * np.abs(points.y))
    limit = REJECTED_AT * np.maximum(scale, rounding)
    return np.minimum(np.divide(sizes, limit, out=np.zeros_like(sizes), where=limit > 0), 1)


def robust_weights(smoother: Smoother, points: Points, n_iterations: int) -> Floats:
    factors = np.ones(len(points.y))
    for _ in range(n_iterations):
        residuals = residuals_of(smoother, points.reweighted(factors))
        factors = (1 - _shares_of_limit(points, residuals) ** 2) ** 2
    return factors


def pseudo_residuals(points: Points, residuals: Floats) -> Floats:
    """With these, the formula of least squares gives a robust fit's variance (Huber, 1981)."""
    squares = _shares_of_limit(points, residuals) ** 2
    slope = np.average((1 - squares) * (1 - 5 * squares), weights=points.row_masses)
    return (1 - squares) ** 2 * residuals / slope
