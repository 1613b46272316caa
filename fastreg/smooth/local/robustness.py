"""Cleveland's (1979) robust iterations, which weigh each row down by its residual."""

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.smooth.local.points import Points
from fastreg.smooth.local.smoother import VALUE, Smoother

REJECTED_AT = 6  # median absolute residuals


class Limits:
    """Measures residuals, in the sorted order of the rows, against the size that is rejected."""

    def __init__(self, points: Points) -> None:
        self.masses, self.total = points.row_masses, points.cumulative_mass.item(-1)
        self.are_equal = self.masses.min() == self.masses.max()
        # The least scale that a row is measured on, since less could be its rounding.
        spread = np.abs(points.y - points.level).max()
        self.rounding = np.clip(1e-9 * np.abs(points.y), 1e-300, max(1e-12 * spread, 1e-300))

    def _median(self, sizes: Floats) -> float:
        if self.are_equal:
            half = len(sizes) // 2
            parted = sizes.copy()
            parted.partition(half)
            return float(
                parted[half] if len(sizes) % 2 else (parted[:half].max() + parted[half]) / 2
            )
        order = np.argsort(sizes)
        shares = self.masses[order].cumsum() / self.total
        return float(sizes[order[np.searchsorted(shares, [0.5 - 1e-12, 0.5 + 1e-12])]].mean())

    def squared_shares(self, residuals: Floats) -> Floats:
        """Up to one."""
        sizes = np.abs(residuals)
        scale, mean = self._median(sizes), np.einsum("n,n", sizes, self.masses) / self.total
        # Where most rows are fitted exactly, the median is mere rounding.
        limits = np.maximum(self.rounding, mean if scale <= 1e-10 * mean else scale)
        limits *= REJECTED_AT
        np.divide(np.minimum(sizes, limits, out=sizes), limits, out=sizes)
        return np.square(sizes, out=sizes)


def robust_weights(smoother: Smoother, points: Points, n_iterations: int) -> Floats:
    limits, current = Limits(points), points
    for remaining in reversed(range(n_iterations)):
        residuals = points.y - points.by_row(smoother.at_points(current)[:, VALUE])
        factors = np.square(1 - limits.squared_shares(residuals))
        current = points.reweighted(factors) if remaining else current
    return factors


def pseudo_residuals(points: Points, residuals: Floats) -> Floats:
    """With these, the formula of least squares gives a robust fit's variance (Huber, 1981)."""
    squares = Limits(points).squared_shares(residuals)
    slope = np.average((1 - squares) * (1 - 5 * squares), weights=points.row_masses)
    return (1 - squares) ** 2 * residuals / slope
