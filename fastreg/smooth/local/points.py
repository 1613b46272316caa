"""The distinct training points, with the trees that search them."""

from typing import Any

from fastreg.basis.rows import row_order
from fastreg.data.lazy import cached_property
from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_points import PointTable
from fastreg.kernels.local.local_tree import Tree


def scipy_tree(coordinates: Floats) -> Any:
    from scipy.spatial import cKDTree

    return cKDTree(coordinates)


class Points(PointTable):
    @cached_property
    def tree(self) -> Tree:
        return Tree(self)

    @cached_property
    def weighty_tree(self) -> Any:
        """SciPy's, of the points that have weight."""
        return scipy_tree(self.coordinates[self.weights > 0])


def points_of(x: Floats, y: Floats, weights: Floats | None, units: Floats) -> Points:
    return Points(x, y, weights, units, x[:, 0].argsort() if len(units) == 1 else row_order(x)[0])
