"""A model fitted by SGD."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastreg.data.source import Unknown
from fastreg.iterative.sgd.learner import SQUARES, Learner
from fastreg.iterative.sgd.settings import Settings
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import LinearFit, Reader, frozen
from fastreg.linear.summary import number
from fastreg.moments.coding import Coding, all_levels


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SGDResult(LinearFit):
    """The result of `sgd`: a linear model, and how the descent went.

    `n_iter` counts the epochs, and `learner` holds what `partial_fit` needs to go on.
    `losses` holds the objective at each check, or with early stopping the validation loss.
    `converged` tells whether the stopping rule was met, and `epsilon` is Huber's threshold.
    """

    n_iter: int
    converged: bool
    losses: Floats
    epsilon: float | None
    learner: Learner

    _method: ClassVar[str] = "Stochastic gradient descent"

    def _facts(self, target: int) -> Iterator[tuple[str, str]]:
        yield "Epochs", f"{self.n_iter:,}"
        if self.epsilon is not None:
            yield "Epsilon", number(self.epsilon)


def _coding(learner: Learner) -> Coding:
    layout = learner.layout
    if not layout.schema.categories:
        return Coding(layout.schema)
    shares = np.zeros(layout.n_features)
    if layout.has_sparse:
        shares = learner.records[:, SQUARES] / learner.weight
    shares[layout.dense] = learner.curvature.means + layout.origins[1:-1]
    return all_levels(layout.schema, shares)


def result_of(
    learner: Learner,
    settings: Settings,
    drops_missing: bool,
    unknown: Unknown,
    model: tuple[Floats, float] | None = None,
    n_iter: int = 1,
    converged: bool = False,
    losses: tuple[float, ...] = (),
) -> SGDResult:
    """It takes `learner` over. The `model` is by default the learner's answer."""
    coef, intercept = model or learner.coefficients(settings, learner.answer(settings))
    coding = _coding(learner)
    return SGDResult(
        coefs=coding.select(coef[None]),
        intercepts=np.array([intercept]),
        reader=Reader(coding, drops_missing, unknown),
        n_obs=learner.n_obs,
        n_dropped=learner.n_dropped,
        n_iter=n_iter,
        converged=converged,
        losses=frozen(np.array(losses)),
        epsilon=learner.loss(settings).parameter if settings.loss == "huber" else None,
        learner=learner,
    )
