"""The training rows as distinct points, each with its total weight and mean target."""

import math
from copy import copy
from typing import Any, Self

import numpy as np

from fastreg.data.lazy import cached_property
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.local.local_tree import flatten
from fastreg.kernels.local.local_window import PADDING

MASSES, WEIGHTS, TARGETS, COORDINATES = range(4)
# The fourth power of a scaled coordinate must not overflow.
WIDEST = 1e30
LEAF_SIZE = 24


def kd_tree(coordinates: Floats) -> Any:
    from scipy.spatial import cKDTree

    return cKDTree(coordinates, LEAF_SIZE)


class Points:
    """`table` has a column for each point, in sorted order, and is padded as the kernels need.

    A point's mass decides the neighbourhoods, and its weight the fits; they differ in robust fits.
    Coordinates are in `units`. `place` gives each row's point.
    """

    def __init__(self, x: Floats, y: Floats, weights: Floats, units: Floats) -> None:
        self.y, self.row_masses, self.units = y, weights, units
        self.n_dims = x.shape[1]
        self.order = np.argsort(x[:, 0])
        if self.n_dims > 1 and not np.diff(x[:, 0].take(self.order)).all():
            self.order = np.lexsort(x.T[::-1])
        ordered = x.take(self.order, axis=0)
        self.is_first = np.ones(len(x), bool)
        np.any(ordered[1:] != ordered[:-1], axis=1, out=self.is_first[1:])
        self.n = int(np.count_nonzero(self.is_first))
        distinct = ordered if self.n == len(x) else ordered[self.is_first]
        # Medians, since subtracting them is exact for far-off data and outliers do not move them.
        self.origin = distinct[self.n // 2].copy()
        self.level = float(np.median(y[self.order[:: len(y) // 64 + 1]]))
        self.table = np.empty((COORDINATES + self.n_dims, self.n + PADDING))
        self.table[:, self.n :] = 0
        self.coordinates[:] = self.scaled(distinct)
        self._set_weights(weights)
        self.table[MASSES] = self.table[WEIGHTS]

    def _set_weights(self, weights: Floats) -> None:
        self.row_weights = weights
        totals, means = self.table[WEIGHTS, : self.n], self.table[TARGETS, : self.n]
        if self.n == len(self.y):
            weights.take(self.order, out=totals, mode="clip")
            np.subtract(self.y.take(self.order), self.level, out=means)
        else:
            totals[:] = np.bincount(self.place, weights)
            means[:] = np.bincount(self.place, weights * (self.y - self.level))
            np.divide(means, totals, out=means, where=totals > 0)

    def reweighted(self, factors: Floats) -> Self:
        """With each row's weight, but not its mass, times its factor."""
        points = copy(self)
        points.table = self.table.copy()
        points._set_weights(self.row_masses * factors)
        return points

    def scaled(self, x: Floats) -> Floats:
        scaled = np.subtract(x, self.origin, order="C")
        with np.errstate(over="ignore"):
            scaled /= self.units
        return np.clip(scaled, -WIDEST, WIDEST, out=scaled)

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
    def place(self) -> Integers:
        place = np.empty(len(self.y), np.int64)
        place[self.order] = (
            np.arange(self.n) if self.n == len(place) else self.is_first.cumsum() - 1
        )
        return place

    @cached_property
    def tree(self) -> Any:
        return kd_tree(self.coordinates)

    @cached_property
    def nodes(self) -> Floats:
        return flatten(self.tree)

    @cached_property
    def cumulative_mass(self) -> Floats:
        total = np.zeros(self.n + 1)
        np.cumsum(self.masses, out=total[1:])
        return total

    @cached_property
    def _row_mass(self) -> float:
        masses = self.row_masses
        return 1.0 if (masses == np.rint(masses)).all() else float(masses.min())

    def mass_of(self, span: float) -> float:
        """The mass of `floor(span * n)` rows, a shade less so that rounding cannot miss it."""
        rows = min(span, 1) * self.cumulative_mass[-1] / self._row_mass
        whole = math.floor(rows * (1 + 1e-10)) if rows < 1e9 else rows
        return max(whole, 1) * self._row_mass * (1 - 1e-10)
