"""The training rows as distinct points, each with its total weight and mean target."""

import math
from typing import Any, Self

import numpy as np

from fastreg.basis.rows import row_order
from fastreg.data.lazy import cached_property
from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_rows import scale_rows, set_weights, tabulate
from fastreg.kernels.local.local_tree import flatten
from fastreg.kernels.local.local_window import PADDING

MASSES, WEIGHTS, TARGETS, COORDINATES = range(4)
LEAF_SIZE = 24


def kd_tree(coordinates: Floats) -> Any:
    from scipy.spatial import cKDTree

    return cKDTree(coordinates, LEAF_SIZE)


class Points:
    """`table` has a column for each point, in sorted order, and is padded as the kernels need.

    A point's mass decides the neighbourhoods, and its weight the fits; they differ in robust fits.
    Coordinates are in `units`. Values by row are in the rows' sorted `order`, and `place` gives
    each such row's point.
    """

    def __init__(self, x: Floats, y: Floats, weights: Floats | None, units: Floats) -> None:
        self.units, self.n_dims = units, x.shape[1]
        self.order, ordered = row_order(x)
        self.y = y.take(self.order)
        self.row_masses = np.ones(len(y)) if weights is None else weights.take(self.order)
        self.table, self.place, middle, self.cumulative_mass, self._row_mass = tabulate(
            ordered, self.row_masses, units
        )
        self.n, self.origin = self.table.shape[1] - PADDING, ordered[middle].copy()
        # A median, since subtracting it is exact for far-off data and outliers do not move it.
        some = self.y[:: len(y) // 64 + 1].copy()
        some.sort()
        self.level: float = some.item(len(some) // 2)
        self._set_weights(self.row_masses)

    def _set_weights(self, weights: Floats) -> None:
        self.row_weights = weights
        set_weights(self.table, self.place, self.y, weights, self.level)

    def reweighted(self, factors: Floats) -> Self:
        """With each row's weight, but not its mass, times its factor."""
        points = object.__new__(type(self))
        vars(points).update(vars(self), table=self.table.copy())
        points._set_weights(self.row_masses * factors)
        return points

    def unsorted(self, by_row: Floats) -> Floats:
        values = np.empty(len(by_row))
        values[self.order] = by_row
        return values

    def by_row(self, by_point: Floats) -> Floats:
        return by_point if self.n == len(self.y) else by_point.take(self.place)

    def scaled(self, x: Floats) -> Floats:
        return scale_rows(x, self.origin, self.units)

    @property
    def coordinates(self) -> Floats:
        return self.table[COORDINATES:, : self.n].T

    @property
    def masses(self) -> Floats:
        return self.table[MASSES, : self.n]

    @property
    def weights(self) -> Floats:
        return self.table[WEIGHTS, : self.n]

    @cached_property
    def tree(self) -> Any:
        return kd_tree(self.coordinates)

    @cached_property
    def nodes(self) -> Floats:
        return flatten(self.tree)

    def mass_of(self, span: float) -> float:
        """The mass of `floor(span * n)` rows, a shade less so that rounding cannot miss it."""
        rows = min(span, 1) * self.cumulative_mass.item(-1) / self._row_mass
        whole = math.floor(rows * (1 + 1e-10)) if rows < 1e9 else rows
        return max(whole, 1) * self._row_mass * (1 - 1e-10)
