"""Cleveland's (1979) robust iterations, which weigh each row down by its residual."""

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_rows import residual_sizes, taper
from fastreg.smooth.local.points import Points
from fastreg.smooth.local.smoother import VALUE, Smoother


def _median(sizes: Floats, masses: Floats) -> float:
    order = np.argsort(sizes)
    shares = masses[order].cumsum() / masses.sum()
    return float(sizes[order[np.searchsorted(shares, [0.5 - 1e-12, 0.5 + 1e-12])]].mean())


def _tapers(points: Points, found: Floats) -> Floats:
    """One less the square of each residual's share of the size at which it is rejected."""
    sizes, mean, scale = residual_sizes(points, found)
    scale = _median(sizes, points.row_masses) if scale is None else scale
    # Where most rows are fitted exactly, the median is mere rounding.
    taper(points, sizes, mean if scale <= 1e-10 * mean else scale)
    return sizes


def robust_weights(smoother: Smoother, points: Points, n_iterations: int) -> Floats:
    """In the sorted order of the rows."""
    factors = np.square(_tapers(points, smoother.estimate(points)))
    for _ in range(n_iterations - 1):
        factors = np.square(_tapers(points, smoother.estimate(points.reweighted(factors))))
    return factors


def pseudo_residuals(smoother: Smoother, points: Points) -> Floats:
    """With these, the formula of least squares gives a robust fit's variance (Huber, 1981)."""
    found = smoother.estimate(points)
    tapers, residuals = _tapers(points, found), points.y - found[points.place, VALUE]
    slope = np.average(tapers * (5 * tapers - 4), weights=points.row_masses)
    return tapers**2 * residuals / slope
