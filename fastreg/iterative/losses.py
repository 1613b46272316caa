"""The losses that SGD, GLMs and robust regression share.

With prediction f, target y and error r = f - y:

    squared    r² / 2
    absolute   |r|
    quantile   q max(-r, 0) + (1 - q) max(r, 0)
    huber      r² / 2 where |r| <= d, else d (|r| - d / 2)
    logistic   log(1 + exp f) - y f + y log y + (1 - y) log(1 - y)    f is the log-odds
    poisson    exp f - y - y (f - log y)                              f is the log of the mean
    gamma      y exp(-f) - 1 + f - log y                              f is the log of the mean

Each is zero at a perfect prediction, so the squared loss and the last three are half the deviance.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastreg.kernels.arrays import Floats
from fastreg.kernels.losses.pointwise import LOSS_NAMES, total_loss


class LossTerms(NamedTuple):
    """Each row's weighted loss, and its first and second derivatives in the prediction."""

    values: Floats
    derivatives: Floats
    curvatures: Floats


@dataclass(frozen=True)
class Loss:
    """A loss by name. `parameter` is the quantile q, or Huber's threshold d."""

    name: str
    parameter: float = 0.0

    def __post_init__(self) -> None:
        if self.name not in LOSS_NAMES:
            raise ValueError(f"loss must be one of {', '.join(LOSS_NAMES)}; got {self.name!r}")
        if self.name == "quantile" and not 0 < self.parameter < 1:
            raise ValueError(f"quantile must lie strictly between 0 and 1; got {self.parameter!r}")
        if self.name == "huber" and not 0 < self.parameter < math.inf:
            raise ValueError(
                f"Huber's threshold must be positive and finite; got {self.parameter!r}"
            )

    def total(
        self, predictions: ArrayLike, targets: ArrayLike, weights: ArrayLike | None = None
    ) -> float:
        """The weighted sum of the losses. A row of weight zero is ignored, whatever it holds."""
        return total_loss(self, *_runs(predictions, targets, weights))

    def terms(
        self, predictions: ArrayLike, targets: ArrayLike, weights: ArrayLike | None = None
    ) -> LossTerms:
        """The losses and their derivatives, row by row. At a kink the derivative is zero."""
        runs = _runs(predictions, targets, weights)
        terms = np.empty((3, len(runs[0])))
        total_loss(self, *runs, terms)
        return LossTerms(*terms)


def _runs(
    predictions: ArrayLike, targets: ArrayLike, weights: ArrayLike | None
) -> tuple[Floats, Floats, Floats | None]:
    return (
        np.ascontiguousarray(predictions, dtype=np.float64),
        np.ascontiguousarray(targets, dtype=np.float64),
        None if weights is None else np.ascontiguousarray(weights, dtype=np.float64),
    )
