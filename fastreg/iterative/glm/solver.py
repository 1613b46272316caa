"""Minimises a GLM's penalised deviance, and tells when it has no minimum."""

import math
import operator
from functools import partial

import numpy as np
from scipy.special import expit

from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.newton import Objective, Outcome, Point, newton, quasi_newton
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.setting import FEWEST_SQUARE_FEATURES, MOST_PENALISED_FEATURES
from fastreg.iterative.convex.space import Space
from fastreg.iterative.convex.survey import Survey, sample_of
from fastreg.iterative.glm.families import Family
from fastreg.iterative.losses import Loss
from fastreg.kernels.arrays import Floats
from fastreg.kernels.glm.curvature import add_penalty

# A step is tested for separation once the deviance is this flat along it, and separates if no
# other row moves by more than this share of the fastest escaping one.
FLAT, STILL = 1e-10, 1e-7
UNDERFLOW = 700
SAMPLE_TOLERANCE, SAMPLE_ITERATIONS = 0.02, 30
# In null deviances. Beyond this, the sample has missed some wild row.
WORST_SAMPLE_FIT = 1.5
# L-BFGS on trial gets this many steps. A penalty is trusted from this share of the curvature.
TRIAL_STEPS, WEAKEST_PENALTY = 150, 1e-5
# A fit that has not converged after the first steps may need other coordinates.
FIRST_NEWTON_STEPS, MOST_NEWTON_STEPS = 50, 200


class Deviance(Objective):
    """Half the deviance, plus `sum(penalties * (z - anchor)**2) / 2`.

    `bend` is a typical curvature of the whole: the Hessian's diagonal under the null model.
    """

    needs_last_hessian = may_separate = True

    def __init__(
        self,
        rows: Rows,
        space: Space,
        family: Family,
        bend: float,
        penalties: Floats,
        anchor: Floats | None = None,
    ) -> None:
        super().__init__(rows, space)
        self.family, self.bend, self.penalties, self.anchor = family, bend, penalties, anchor

    def at(self, z: Floats, curved: bool) -> Point:
        value, squares, gradient, products = self.totals(self.family.loss, z, curved, self.bend)
        hessian = None if products is None else products[:-1, :-1]
        moved = z if self.anchor is None else z - self.anchor
        value += add_penalty(self.penalties, moved, gradient, hessian)
        return Point(z, value, gradient, hessian, squares)

    def even_hessian(self) -> Floats:
        """If every unit of weight had the same curvature, and `bend` were their sum."""
        if self.space.first_fit is not None:
            return self.space.even_hessian(self.bend, self.penalties)
        assert self.rows.batch is not None
        products = self.totals(Loss("squared"), np.zeros(self.space.size), True).products
        assert products is not None
        return self.bend / self.rows.batch.total() * products[:-1, :-1] + np.diag(self.penalties)

    def diagonal(self, z: Floats) -> Floats:
        return self.bend + self.penalties

    def is_unbounded(self, point: Point, step: Floats) -> bool:
        """Whether the step proves separation (Albert and Anderson, 1984)."""
        flat = FLAT * self.bend * min(float(step @ step), 1)
        if not self.may_separate or -float(point.gradient @ step) > flat:
            return False
        free = np.where(self.penalties > 0, 0, step)
        work = partial(
            _fastest_moves,
            self.family,
            self.space.shift,
            self.space.expand(point.z),
            self.space.expand(free),
        )
        escaping, others = self.rows.reduce(work, lambda a, b: np.maximum(a, b))
        return bool(escaping > 0.5 and others <= STILL * escaping)


def _fastest_moves(
    family: Family, shift: Floats, coef: Floats, step: Floats, batch: Batch
) -> Floats:
    moves = batch.predict(shift, step)
    if batch.weights is not None:
        moves[batch.weights == 0] = 0
    escapes, sizes = family.escapes(batch.targets, moves), np.abs(moves)
    # A far row moves fast under any step, but did not cause this one if its loss has underflowed.
    drives = escapes & (np.abs(batch.predict(shift, coef) + _predictions(0, batch)) < UNDERFLOW)
    return np.array([sizes.max(where=drives, initial=0), sizes.max(where=~escapes, initial=0)])


def _predictions(level: float, batch: Batch) -> Floats:
    return np.full(len(batch), level) if batch.offsets is None else level + batch.offsets


def balance_log_odds(rows: Rows, successes: float, failures: float) -> float:
    """The binomial null model's intercept, which has no closed form if there are offsets."""

    def expected(level: float, batch: Batch) -> Floats:
        predictions = _predictions(level, batch)
        chances, rest = expit(predictions), expit(-predictions)
        return np.array([batch.total(chances), batch.total(rest), batch.total(chances * rest)])

    goal = level = math.log(successes / failures)
    low, high, reach = -math.inf, math.inf, 4.0
    for _ in range(200):
        above, below, bend = rows.reduce(partial(expected, level), operator.add)
        with np.errstate(all="ignore"):
            excess = np.log(above / below) - goal
            step = -excess / (bend / above + bend / below)
        if abs(step) < 1e-6:
            return float(level + step)
        low, high = (low, level) if excess > 0 else (level, high)
        if not abs(step) <= reach:
            step, reach = -math.copysign(reach, excess), 2 * reach
        level = float(level + step) if low < level + step < high else (low + high) / 2
    return level


def minimise(
    objective: Deviance,
    found: Survey,
    level: float,
    tol: float,
    max_iter: int | None,
    may_sample: bool,
) -> tuple[Outcome, float] | None:
    """From the null model, or from the fit of a sample; also returns the null deviance.

    None if a short cut fails: the survey's sample proves unlike the other rows, a penalty is too
    weak to trust, or L-BFGS is slow.
    """
    space, batch = objective.space, objective.rows.batch
    z, most = space.constant(level), min(max_iter or MOST_NEWTON_STEPS, FIRST_NEWTON_STEPS)
    if space.first_fit is None:
        assert batch is not None
        n_features = batch.table.n_features
        start = objective.first(z, n_features <= FEWEST_SQUARE_FEATURES)
        if n_features > MOST_PENALISED_FEATURES:
            return quasi_newton(objective, start, tol / 100, max_iter or 20_000), 2 * start.value
        if not (objective.penalties[space.first :] > WEAKEST_PENALTY * objective.bend).all():
            return None
        if start.hessian is not None:
            return newton(objective, start, tol, most), 2 * start.value
        near = quasi_newton(objective, start, tol, min(max_iter or TRIAL_STEPS, TRIAL_STEPS))
        if not near.converged:
            return None
        objective.needs_last_hessian = False  # since the first is as good
        outcome = newton(objective, objective.at(near.z, True), tol, most)
        return outcome._replace(n_iter=near.n_iter + outcome.n_iter), 2 * start.value
    if may_sample and batch is not None and (numbers := sample_of(batch)) is not None:
        sample = batch.take(numbers)
        share = sample.total() / found.weight
        if share and (rough := _fit_sample(objective, sample, share, z)) is not None:
            links = _predictions(level, batch)
            null = objective.family.loss.total(links, batch.targets, batch.weights)
            del links
            if (start := objective.at(rough[0], False)).value < WORST_SAMPLE_FIT * null:
                return newton(objective, start, tol, most, rough[1]), 2 * null
            if found.is_sample:
                return None
    hessian = objective.even_hessian() if objective.patience else None
    start = objective.first(z, hessian is None)
    return newton(objective, start, tol, most, hessian), 2 * start.value


def _fit_sample(
    whole: Deviance, sample: Batch, share: float, start: Floats
) -> tuple[Floats, Floats] | None:
    """The point, and the Hessian of the whole."""
    # A prior worth a tenth of a row keeps a sample from separating, or lacking a level.
    prior = 0.1 * whole.bend * share / len(sample)
    penalties = share * whole.penalties + prior
    anchor = start * prior / penalties
    part = Deviance(Rows(sample), whole.space, whole.family, share * whole.bend, penalties, anchor)
    outcome = newton(part, part.first(start, True), SAMPLE_TOLERANCE, SAMPLE_ITERATIONS)
    if not outcome.converged or outcome.point.hessian is None:
        return None
    return outcome.z, outcome.point.hessian / share
