"""The loss and its gradient over all the rows, added up a batch at a time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fastreg.data.design import Design
from fastreg.data.passes import multiply, multiply_transposed
from fastreg.data.source import Source
from fastreg.data.threads import get_num_threads, using_threads
from fastreg.iterative.losses import Loss
from fastreg.iterative.sgd.layout import spread_rows
from fastreg.iterative.sgd.learner import Learner, typical_size
from fastreg.iterative.sgd.orthants import dot
from fastreg.kernels.arrays import Floats
from fastreg.kernels.products import row_roots
from fastreg.kernels.sums import SPREAD_NOISE

Batches = Callable[[], Iterable[Source]]

MEDIAN_ROWS = 16_384


def _rounded(loss: Loss, errors: Floats, weights: Floats, width: float) -> tuple[float, Floats]:
    """The total loss and each row's derivative, with any kink made quadratic within `width`."""
    zeros = np.zeros(len(errors))
    if loss.name in ("squared", "huber"):
        values, slopes, _ = loss.terms(errors, zeros, weights)
        return float(values.sum()), slopes
    values, slopes, _ = Loss("huber", width).terms(errors, zeros, weights)
    size, tilt = (1.0, 0.0) if loss.name == "absolute" else (0.5, 0.5 - loss.parameter)
    total = size / width * values.sum() + tilt * (weights * errors).sum()
    return float(total), size / width * slopes + tilt * weights


class Totals:
    """Each method reads the rows once, and keeps none.

    A model is a vector: its prediction at the features' means, less the target's origin, and then
    its coefficients. Without an intercept, the means and the origin are zero.
    """

    def __init__(self, batches: Batches, learner: Learner) -> None:
        layout = learner.layout
        self._batches, self._n_threads, self._n_obs = batches, get_num_threads(), learner.n_obs
        self._n_features = layout.n_features
        self._weight, self._means, self.variances = self._survey(learner.has_intercept)
        # The kernels shift dense columns only; the constant column takes care of the others.
        numeric = layout.dense[: len(layout.dense) - layout.n_promoted]
        self._shift = np.zeros(layout.n_features + 2)
        self._shift[1 + numeric], self._shift[-1] = self._means[numeric], layout.origins[-1]
        self._unshifted = self._means - self._shift[1:-1]

    def _weighted(self) -> Iterator[tuple[Source, Floats]]:
        """The batches that have weight, and its roots. Reading may use all the threads."""
        batches = iter(self._batches())
        while True:
            with using_threads(self._n_threads):
                source = next(batches, None)
            if source is None:
                return
            if source.table.n_features != self._n_features:
                raise ValueError("the scan gave other levels when it was read again")
            roots, n_used = row_roots(source.table)[:2]
            if n_used:
                yield source, roots

    def _survey(self, centre: bool) -> tuple[float, Floats, Floats]:
        weight, means, squares = 0.0, np.zeros(self._n_features), np.zeros(self._n_features)
        for source, _ in self._weighted():
            with using_threads(1):
                design = Design(source, centre)
                squares += design.norms[:-1] ** 2
            gaps, share = design.origins[1:-1] - means, design.weight / (weight + design.weight)
            # Rounding must not give a constant column a spread.
            squares += weight * share * gaps**2 * (abs(gaps) > SPREAD_NOISE * abs(means))
            weight, means = weight + design.weight, means + share * gaps
        return weight, means, squares / weight

    def model(self, coef: Floats, intercept: float) -> Floats:
        model: Floats = np.r_[intercept + dot(self._means, coef) - self._shift[-1], coef]
        return model

    def intercept(self, model: Floats) -> float:
        return float(model[0] + self._shift[-1] - dot(self._means, model[1:]))

    def _errors(self, model: Floats) -> Iterator[tuple[Source, Floats, Floats, Floats]]:
        """Each batch, its errors, its rows' shares of all the weight, and their inverse roots."""
        factors = np.r_[model[0] - dot(self._unshifted, model[1:]), model[1:], -1][None]
        for source, roots in self._weighted():
            per_root = np.divide(1, roots, out=np.zeros(len(roots)), where=roots > 0)
            errors = multiply(source.table, factors, self._shift, weigh=True)[0][0] * per_root
            yield source, errors, roots**2 / self._weight, per_root

    def error_size(self, model: Floats) -> float:
        """The weighted median, in a sample."""
        samples = []
        for _, errors, weights, _ in self._errors(model):
            used = np.flatnonzero(weights)
            rows = used[spread_rows(len(used), max(MEDIAN_ROWS * len(used) // self._n_obs, 1))]
            samples.append(np.stack([errors[rows], weights[rows]]))
        return typical_size(*np.concatenate(samples, axis=1))

    def mean_loss(self, model: Floats, loss: Loss, width: float) -> tuple[float, float, Floats]:
        """The mean loss; then, with any kink rounded over `width`, that and its gradient."""
        exact, rounded, sums = 0.0, 0.0, np.zeros(len(self._shift))
        for source, errors, weights, per_root in self._errors(model):
            exact += loss.total(errors, np.zeros(len(errors)), weights)
            total, slopes = _rounded(loss, errors, weights, width)
            rounded += total
            vectors = (slopes * per_root)[None]
            sums += multiply_transposed(source.table, vectors, self._shift, weigh=True)[0]
        sums[1:-1] -= sums[0] * self._unshifted
        return exact, rounded, sums[:-1]
