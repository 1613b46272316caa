"""One column's part in an additive model."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fastreg.basis.pieces import Pieces
from fastreg.data.decompositions import eigh, product, svd
from fastreg.data.lazy import cached_property
from fastreg.data.schema import Level
from fastreg.kernels.arrays import Floats


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Term:
    """A function of one column that averages zero over the fitted rows.

    `edf` is its effective degrees of freedom, `alpha` its penalty and `limits` the column's range.
    `parameters` has a row for each of the `pieces`' functions, or for each level and then unseen
    ones. Its column 0 holds the estimates, and the others a root of their covariance over sigma².
    """

    name: str
    parameters: Floats
    edf: float
    is_aliased: bool
    pieces: Pieces | None = None
    levels: tuple[Level, ...] | None = None
    limits: tuple[float, float] | None = None
    alpha: float | None = None
    edf_wide: float = 0  # 2 tr(F) - tr(F²), which allows for the bias of smoothing
    spread: Floats | None = None  # the centred cross-products of the functions

    @property
    def kind(self) -> Literal["smooth", "linear", "categorical"]:
        """How the column enters the model."""
        if self.pieces is None:
            return "categorical"
        return "linear" if self.alpha is None else "smooth"

    @property
    def knots(self) -> Floats | None:
        """Those of a smooth term, with the two ends."""
        return self.pieces.breaks.copy() if self.pieces and self.kind == "smooth" else None

    @cached_property
    def curve(self) -> Pieces:
        """The fitted function of a numeric column, as a polynomial on each interval."""
        assert self.pieces is not None
        return self.pieces.combined(self.parameters[:, 0])

    def variance(self, derivative: int = 0) -> Pieces:
        """The variance of the curve or of a derivative, over sigma²."""
        assert self.pieces is not None
        root = self.parameters[:, 1:]
        return self.pieces.differentiated(derivative).squared(product(root, root.T))

    def evidence(self) -> tuple[float, int]:
        """Wald's statistic times sigma² for a smooth being flat, and its degrees of freedom.

        Only the directions that the penalty has left free are counted, after Wood (2013), "On
        p-values for smooth components of an extended generalized additive model".
        """
        assert self.spread is not None
        values, vectors = eigh(self.spread)
        fitted = product((vectors * np.sqrt(np.maximum(values, 0))).T, self.parameters)
        if self.is_aliased or not fitted[:, 1:].any():
            return math.nan, 1
        directions, errors, _ = svd(fitted[:, 1:])
        rank = min(max(1, math.floor(self.edf_wide + 0.95)), int((errors > 1e-7 * errors[0]).sum()))
        return float(np.square(fitted[:, 0] @ directions[:, :rank] / errors[:rank]).sum()), rank

    def __repr__(self) -> str:
        return f"Term({self.name!r}, {self.kind}, edf={self.edf:.3g})"
