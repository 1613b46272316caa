"""The loss and its gradient over all the rows, added up a batch at a time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fastreg.data.design import Design
from fastreg.data.source import Source
from fastreg.data.threads import get_num_threads, using_threads
from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.rows import read_batch
from fastreg.iterative.losses import Loss
from fastreg.iterative.sgd.layout import spread_rows
from fastreg.iterative.sgd.learner import Learner, typical_size
from fastreg.iterative.sgd.orthants import dot
from fastreg.kernels.arrays import Floats
from fastreg.kernels.sgd.minibatch import ERROR_CLIP
from fastreg.kernels.sums import SPREAD_NOISE

Batches = Callable[[], Iterable[Source]]

MEDIAN_ROWS = 16_384


class Totals:
    """Each method reads the rows once, and keeps none of a scan.

    A model is a vector: its prediction at the features' means, less the target's origin, and then
    its coefficients. Without an intercept, the means and the origin are zero.
    """

    def __init__(self, batches: Batches, learner: Learner, is_in_memory: bool) -> None:
        layout = learner.layout
        self._batches, self._n_threads, self._n_obs = batches, get_num_threads(), learner.n_obs
        self._n_features, self._origin = layout.n_features, float(layout.origins[-1])
        self._kept: list[Batch] = []
        if is_in_memory:
            self._kept = list(self._read())
        self._survey(learner.has_intercept)
        # The kernels shift dense columns only; the constant column takes care of the others.
        numeric = layout.dense[: len(layout.dense) - layout.n_promoted]
        self._shift = np.zeros(1 + layout.n_features)
        self._shift[1 + numeric] = self._centre[numeric]
        self._unshifted = self._centre - self._shift[1:]

    def _read(self) -> Iterator[Batch]:
        """The batches that have weight. Reading may use all the threads."""
        if self._kept:
            yield from self._kept
            return
        batches = iter(self._batches())
        while True:
            with using_threads(self._n_threads):
                source = next(batches, None)
            if source is None:
                return
            if source.table.n_rows and (batch := read_batch(source)).total():
                yield batch.centred(self._origin)

    def _survey(self, centre: bool) -> None:
        weight, (means, squares) = 0.0, np.zeros((2, self._n_features))
        for batch in self._read():
            with using_threads(1):
                design = Design(batch.source, centre)
                squares += design.norms[:-1] ** 2
            gaps, share = design.means[:-1] - means, design.weight / (weight + design.weight)
            # Rounding must not give a constant column a spread.
            squares += centre * weight * share * gaps**2 * (abs(gaps) > SPREAD_NOISE * abs(means))
            weight, means = weight + design.weight, means + share * gaps
        self._weight, self._centre, self.variances = weight, means * centre, squares / weight
        self._mean_row = np.append(1, means - self._centre)

    def model(self, coef: Floats, intercept: float) -> Floats:
        return np.append(intercept + dot(self._centre, coef) - self._origin, coef)

    def intercept(self, model: Floats) -> float:
        return float(model[0] + self._origin - dot(self._centre, model[1:]))

    def _factors(self, model: Floats) -> Floats:
        factors = model.copy()
        factors[0] -= dot(self._unshifted, model[1:])
        return factors

    def error_size(self, model: Floats) -> float:
        """The weighted median, in a sample."""
        return typical_size(*self._sampled_errors(model))

    def clipped_error(self, model: Floats) -> float:
        """The weighted mean size in a sample, with outliers cut down to a few plain medians."""
        errors, weights = self._sampled_errors(model)
        largest = ERROR_CLIP * typical_size(errors, np.ones(len(errors)))
        return float(np.average(np.minimum(abs(errors), largest), weights=weights))

    def _sampled_errors(self, model: Floats) -> Floats:
        """A row of errors, and one of their weights."""
        samples, factors = [], self._factors(model)
        for batch in self._read():
            weights = np.ones(len(batch)) if batch.weights is None else batch.weights
            used = np.flatnonzero(weights)
            rows = used[spread_rows(len(used), max(MEDIAN_ROWS * len(used) // self._n_obs, 1))]
            errors = np.empty(len(rows))
            batch.take(rows).sweep(Loss("squared"), self._shift, factors, residuals=errors)
            samples.append(np.stack([errors, weights[rows]]))
        return np.concatenate(samples, axis=1)

    def mean_loss(self, model: Floats, loss: Loss, width: float) -> tuple[float, float, Floats]:
        """The mean loss; then, with any kink rounded over `width`, that and its gradient."""
        is_smooth, factors = loss.name in ("squared", "huber"), self._factors(model)
        smooth = loss if is_smooth else Loss("huber", width)
        exact, rounded, mean_error, gradient = 0.0, 0.0, 0.0, np.zeros(len(model))
        for batch in self._read():
            residuals = None if is_smooth else np.empty(len(batch))
            totals = batch.sweep(smooth, self._shift, factors, residuals=residuals)
            rounded += totals.value / self._weight
            gradient += totals.gradient
            if residuals is not None:
                exact += loss.total(np.zeros(len(batch)), residuals, batch.weights) / self._weight
                mean_error -= batch.total(residuals) / self._weight
        gradient /= self._weight
        gradient[1:] -= gradient[0] * self._unshifted
        if is_smooth:
            return rounded, rounded, gradient
        size, tilt = (1.0, 0.0) if loss.name == "absolute" else (0.5, 0.5 - loss.parameter)
        rounded = size / width * rounded + tilt * mean_error
        return exact, rounded, size / width * gradient + tilt * self._mean_row
