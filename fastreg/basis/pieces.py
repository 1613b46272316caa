"""Splines as tables of polynomials, one for each interval between knots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastreg.data.faults import check_values
from fastreg.data.passes import multiply
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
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

    def combined(self, weights: Floats) -> "Pieces":
        """The one function that is this combination of these."""
        coefs = np.einsum("ipj,ij->ip", self.coefs, weights[self.functions])[:, :, None]
        return replace(self, coefs=coefs.copy(), first=np.zeros_like(self.first), width=1)

    def squared(self, covariance: Floats) -> "Pieces":
        """The one function that is the variance of a combination with this covariance."""
        functions, order = self.functions, self.coefs.shape[1]
        local = covariance[functions[:, :, None], functions[:, None]]
        products = self.coefs @ local @ self.coefs.transpose(0, 2, 1)
        coefs = np.zeros((len(local), 2 * order - 1, 1))
        for power in range(order):
            coefs[:, power : power + order, 0] += products[:, power]
        return replace(self, coefs=coefs, first=np.zeros_like(self.first), width=1)

    def differentiated(self, times: int) -> "Pieces":
        coefs = self.coefs
        for _ in range(times):
            factors = self.scales[:, None, None] * np.arange(coefs.shape[1])[:, None]
            coefs = np.roll(coefs * factors, -1, axis=1)
        return replace(self, coefs=coefs)

    def moved(self, step: float) -> "Pieces":
        return replace(self, breaks=self.breaks + step, origins=self.origins + step)


def line(origin: float, rest: float = 0) -> Pieces:
    """The one function `x - origin - rest`."""
    coefs = np.array([[[-rest], [1.0]]] * 2)
    return Pieces(np.full(1, origin), np.full(2, origin), np.ones(2), coefs, np.zeros(2, "i8"), 1)


def b_splines(knots: Floats, degree: int = 3, *, natural: bool = False, skip: int = 0) -> Pieces:
    """The B-splines on these rising knots, but for the first `skip`. Together they sum to one.

    There are `len(knots) + degree - 1`. With `natural` there are `len(knots)` cubics, since the
    outermost are merged into their neighbours so that none is curved at either end.
    """
    from scipy.interpolate import BSpline

    span, count = knots[-1] - knots[0], len(knots) + degree - 1
    # Piece 0 lies to the left of the knots, and is expanded about the same point as piece 1.
    at = np.maximum(np.arange(-1, len(knots)), 0)
    lengths = np.diff(knots)[np.minimum(at, len(knots) - 2)]
    unit = (knots - knots[0]) / span
    repeated = unit[np.clip(np.arange(-degree, len(knots) + degree), 0, len(knots) - 1)]
    splines = BSpline.construct_fast(repeated, np.eye(count), degree)
    coefs = np.empty((len(at), degree + 1, count))
    factors = np.ones((len(at), 1))
    for power in range(degree + 1):
        coefs[:, power] = splines(unit[at], power) * factors
        factors *= lengths[:, None] / (span * (power + 1))
    if natural:
        for end, inner in ((0, slice(1, 3)), (-1, slice(-3, -1))):
            coefs[:, :, inner] -= coefs[:, :, end, None] * (
                coefs[end, 2, inner] / coefs[end, 2, end]
            )
        coefs = coefs[:, :, 1:-1]
    coefs[[0, -1], 2:] = 0
    coefs = coefs[:, :, skip:]
    width = coefs.shape[2]
    n_local = min(degree + 1, width)
    first = np.clip(at - natural - skip, 0, width - n_local)
    local = np.take_along_axis(coefs, (first[:, None] + np.arange(n_local))[:, None], axis=2)
    return Pieces(knots, knots[at], 1 / lengths, np.ascontiguousarray(local), first, width)


def add_up(
    source: Source, inputs: Table, functions: Sequence[Pieces], constant: float = 0
) -> Floats:
    """`constant` plus one function of each of the `inputs`, which are columns of `source`."""
    total = Table(inputs.n_rows, [PieceColumns(inputs, source, functions, summed=True)])
    values, finite = multiply(total, np.array([[constant, 1.0]]))
    if not finite:
        check_values(source, fitting=False)
    return values[0]
