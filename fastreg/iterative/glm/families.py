"""Each family's range, link, null model and likelihood. Its deviance is twice a shared loss."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit, gammaln, xlogy

from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.losses import Loss
from fastreg.kernels.arrays import Flags, Floats

FamilyName: TypeAlias = Literal["gaussian", "binomial", "poisson", "gamma"]

MOST_COUNTS_TABULATED = 1 << 16


def stirling_error(counts: Floats) -> Floats:
    """`log(k!) - k log k + k`, without cancellation for large k."""
    large = np.maximum(counts, 30)
    square = large**-2
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / large
    errors: Floats = np.log(2 * np.pi * large) / 2 + series
    small = counts[counts < 30]
    errors[counts < 30] = gammaln(small + 1) - xlogy(small, small) + small
    return errors


@lru_cache(maxsize=17)
def _stirling_table(size: int) -> Floats:
    return stirling_error(np.arange(size, dtype=float))


class Family:
    """`look` tallies three sums: two whose ratio is the null model's mean, and one for `loglik`."""

    name: str
    link: str
    loss: Loss
    allowed = ""
    has_dispersion = False

    def mean(self, predictions: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(predictions)

    def is_allowed(self, targets: Floats) -> Flags:
        raise NotImplementedError

    def tally(self, batch: Batch, counted: bool) -> tuple[float, float, float]:
        raise NotImplementedError

    def look(self, counted: bool, batch: Batch) -> tuple[Batch, Floats]:
        targets = batch.targets
        if not self.is_allowed(np.array([targets.min(), targets.max()])).all():
            row = int(self.is_allowed(targets).argmin())
            raise ValueError(
                f"y must be {self.allowed} for the {self.name} family, but row "
                f"{batch.source.first_row + row} has {targets[row]:g}"
            )
        with np.errstate(over="ignore"):
            return batch, np.array(self.tally(batch, counted))

    def null_level(self, above: float, below: float) -> float:
        """The best constant prediction, or a finite stand-in if there is none."""
        if not 0 < below < math.inf or above == math.inf:
            raise ValueError("offset is too large to be a logarithm; pass the log of an exposure")
        return math.log(above / below) if above else math.log(1e-3)

    def escapes(self, targets: Floats, moves: Floats) -> Flags:
        """The rows that fit better for ever, as their predictions go on moving this way."""
        return np.zeros(len(targets), bool)


class Gaussian(Family):
    name, link, loss, has_dispersion = "gaussian", "identity", Loss("squared"), True

    def mean(self, predictions: Floats) -> Floats:
        return predictions

    def look(self, counted: bool, batch: Batch) -> tuple[Batch, Floats]:
        if batch.offsets is not None:
            batch = replace(batch, targets=batch.targets - batch.offsets)
        return batch, np.array([batch.total(batch.targets), batch.total(), 0])

    def null_level(self, above: float, below: float) -> float:
        return above / below


class Binomial(Family):
    name, link, loss, allowed = "binomial", "logit", Loss("logistic"), "from 0 to 1"

    def mean(self, predictions: Floats) -> Floats:
        return expit(predictions)

    def is_allowed(self, targets: Floats) -> Flags:
        return (targets >= 0) & (targets <= 1)

    def tally(self, batch: Batch, counted: bool) -> tuple[float, float, float]:
        """Precision weights are numbers of trials."""
        above, constant = batch.total(batch.targets), 0.0
        if len(proportions := np.flatnonzero((batch.targets > 0) & (batch.targets < 1))):
            mixed = batch.take(proportions)
            trials = np.ones(len(mixed)) if counted or mixed.weights is None else mixed.weights
            successes = trials * mixed.targets
            terms = stirling_error(trials) - stirling_error(successes)
            terms -= stirling_error(trials - successes)
            constant = mixed.total(terms) if counted else terms.sum()
        return above, batch.total() - above, constant

    def null_level(self, above: float, below: float) -> float:
        """Without regard to offsets."""
        return super().null_level(above, below) if below > 0 else math.log(1e3)

    def escapes(self, targets: Floats, moves: Floats) -> Flags:
        return targets == (moves > 0)


class Poisson(Family):
    name, link, loss, allowed = "poisson", "log", Loss("poisson"), "at least 0"

    def is_allowed(self, targets: Floats) -> Flags:
        return targets >= 0

    def tally(self, batch: Batch, counted: bool) -> tuple[float, float, float]:
        targets = batch.targets
        exposure = batch.total(None if batch.offsets is None else np.exp(batch.offsets))
        if (
            targets.max() < MOST_COUNTS_TABULATED
            and ((counts := targets.astype(int)) == targets).all()
        ):
            shares = np.bincount(counts, batch.weights)
            errors = _stirling_table(1 << (len(shares) - 1).bit_length())[: len(shares)]
            return (shares * np.arange(len(shares))).sum(), exposure, -(shares * errors).sum()
        return batch.total(targets), exposure, -batch.total(stirling_error(targets))

    def escapes(self, targets: Floats, moves: Floats) -> Flags:
        return (targets == 0) & (moves < 0)


class Gamma(Family):
    name, link, loss, allowed, has_dispersion = "gamma", "log", Loss("gamma"), "positive", True

    def is_allowed(self, targets: Floats) -> Flags:
        return targets > 0

    def tally(self, batch: Batch, counted: bool) -> tuple[float, float, float]:
        logs = np.log(batch.targets)  # zero in a row of no weight
        rates = batch.targets if batch.offsets is None else np.exp(logs - batch.offsets)
        return batch.total(rates), batch.total(), -(batch.total(logs) if counted else logs.sum())


def shape_terms(shapes: Floats) -> float:
    """What gamma distributions of these shapes add to the log-likelihood."""
    shapes = shapes[shapes > 0]
    return float((np.log(shapes) - stirling_error(shapes)).sum())


FAMILIES = {family.name: family for family in (Gaussian(), Binomial(), Poisson(), Gamma())}
