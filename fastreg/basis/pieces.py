"""Splines as tables of polynomials, one for each interval between knots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastreg.data.faults import check_values
from fastreg.data.passes import multiply
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.basis.b_splines import spline_tables
from fastreg.kernels.basis.expansions import PieceColumns
from fastreg.kernels.table import Table


@dataclass(frozen=True, eq=False)
class Pieces:
    """`width` functions of x, which are straight beyond the outer breaks.

    A point with i breaks at or below it lies in piece i. There, function `first[i] + j` is the sum
    over p of `coefs[i, p, j] * ((x - origins[i]) * scales[i])**p`, and the others are zero.
    """

    breaks: Floats
    origins: Floats
    scales: Floats
    coefs: Floats
    first: Integers
    width: int

    @property
    def functions(self) -> Integers:
        """The numbers of each piece's functions."""
        return self.first[:, None] + np.arange(self.coefs.shape[2])

    def _single(self, coefs: Floats) -> "Pieces":
        return Pieces(self.breaks, self.origins, self.scales, coefs, 0 * self.first, 1)

    def combined(self, weights: Floats) -> "Pieces":
        """The one function that is this combination of these."""
        return self._single(self.coefs @ weights[self.functions][:, :, None])

    def squared(self, covariance: Floats) -> "Pieces":
        """The one function that is the variance of a combination with this covariance."""
        functions, order = self.functions, self.coefs.shape[1]
        local = covariance[functions[:, :, None], functions[:, None]]
        products = self.coefs @ local @ self.coefs.transpose(0, 2, 1)
        coefs = np.zeros((len(local), 2 * order - 1, 1))
        for power in range(order):
            coefs[:, power : power + order, 0] += products[:, power]
        return self._single(coefs)

    def differentiated(self, times: int) -> "Pieces":
        coefs = self.coefs
        for _ in range(times):
            factors = self.scales[:, None, None] * np.arange(coefs.shape[1])[:, None]
            coefs = np.roll(coefs * factors, -1, axis=1)
        return replace(self, coefs=coefs) if times else self

    def moved(self, step: float) -> "Pieces":
        return Pieces(
            self.breaks + step, self.origins + step, self.scales, self.coefs, self.first, self.width
        )


def line(origin: float, rest: float = 0) -> Pieces:
    """The one function `x - origin - rest`."""
    coefs = np.array([[[-rest], [1.0]]] * 2)
    return Pieces(np.full(1, origin), np.full(2, origin), np.ones(2), coefs, np.zeros(2, "i8"), 1)


def b_splines(knots: Floats, degree: int = 3, *, natural: bool = False, skip: int = 0) -> Pieces:
    """The B-splines on these rising knots, but for the first `skip`. Together they sum to one.

    There are `len(knots) + degree - 1`. With `natural` there are `len(knots)` cubics, since the
    outermost are merged into their neighbours so that none is curved at either end.
    """
    return Pieces(knots, *spline_tables(knots, degree, natural, skip))


def add_up(
    source: Source, inputs: Table, functions: Sequence[Pieces], constant: float = 0
) -> Floats:
    """`constant` plus one function of each of the `inputs`, which are columns of `source`."""
    total = Table(inputs.n_rows, [PieceColumns(inputs, source, functions, summed=True)])
    values, finite = multiply(total, np.array([[constant, 1.0]]))
    if not finite:
        check_values(source, fitting=False)
    return values[0]
