"""Limits on parameters."""

from typing import Any

import numpy as np

from fastreg.kernels.arrays import Flags, Floats


class Box:
    """`low <= x <= high`, from pairs or from SciPy's `Bounds`. Absent limits are infinite."""

    def __init__(self, bounds: Any, size: int | None) -> None:
        try:
            if hasattr(bounds, "lb"):
                limits = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)).astype(float)
            else:
                pairs = [
                    (-np.inf if a is None else a, np.inf if b is None else b) for a, b in bounds
                ]
                limits = np.array(pairs, dtype=float)
            self.low, self.high = np.broadcast_to(limits, (size or len(limits), 2)).T
        except (TypeError, ValueError):
            count = f"each of the {size:,} parameters" if size else "each parameter"
            raise ValueError(f"bounds must hold a pair (low, high) for {count}") from None
        valid = (self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf)
        if not valid.all():
            i = valid.argmin()
            raise ValueError(f"bounds: no number lies from {self.low[i]} to {self.high[i]}")

    @property
    def closed(self) -> Flags:
        """Which parameters have two finite bounds."""
        return np.isfinite(self.low) & np.isfinite(self.high)

    def nearest(self, x: Floats) -> Floats:
        return np.minimum(np.maximum(x, self.low), self.high)

    def holds(self, x: Floats, gradient: Floats) -> Flags:
        """Where the gradient pushes x against a bound."""
        return (x <= self.low) & (gradient > 0) | (x >= self.high) & (gradient < 0)
