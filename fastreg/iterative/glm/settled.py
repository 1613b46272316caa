"""Fits again in new coordinates when some rows end up with next to no curvature.

A row with one wild value sets its column's mean and scale. Once that row is predicted perfectly,
the other rows decide the coefficient, in coordinates that leave them no digits. The steps that
carry the wild row away also look like separation, which the rank of the other rows tells apart.
"""

from functools import partial

import numpy as np

from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.first_fit import FirstFit
from fastreg.iterative.convex.newton import Outcome, newton
from fastreg.iterative.convex.space import newton_space
from fastreg.iterative.convex.survey import Survey, survey_batch
from fastreg.iterative.glm.families import Family
from fastreg.iterative.glm.solver import Deviance
from fastreg.kernels.arrays import Floats

# As a share of the curvature of the whole.
NEGLIGIBLE = 1e-9
# A start may overshoot to this many null deviances.
WORST_START = 10


def _working_rows(
    family: Family, shift: Floats, coef: Floats, least: float, batch: Batch
) -> tuple[Batch, Floats]:
    """The least-squares problem of a Newton step, without the rows that are settled."""
    fitted = batch.predict(shift, coef)
    links = fitted if batch.offsets is None else fitted + batch.offsets
    _, slopes, bends = family.loss.terms(links, batch.targets, batch.weights)
    weights = np.maximum(bends, 1e-6 * np.abs(slopes))
    weights[(weights <= least) & family.escapes(batch.targets, links)] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        targets = np.where(weights > 0, fitted - slopes / weights, 0)
    return Batch(batch.source, batch.table, targets, None, weights), np.empty(0)


def _rebased(objective: Deviance, z: Floats, strength: float) -> Deviance | None:
    """In the coordinates of the rows that are not settled at z, if those span every direction."""
    rows, space, family = objective.rows, objective.space, objective.family
    look = partial(_working_rows, family, space.shift, space.expand(z), NEGLIGIBLE * objective.bend)
    found = rows.reduce(partial(survey_batch, look, False, False), Survey.plus)
    if (fit := space.first_fit) is None or not found.n_obs:
        return None
    refit = FirstFit(found, fit.coding, fit.has_intercept, fit.penalised, fit.units)
    if len(refit.factor.root) < len(fit.factor.root):
        return None
    space = newton_space(found, refit)
    return Deviance(rows, space, family, found.weight, strength * space.ridge)


def go_on(
    objective: Deviance,
    outcome: Outcome,
    strength: float,
    level: float,
    null: float,
    tol: float,
    max_iter: int,
) -> tuple[Deviance, Outcome]:
    """The same two, unless the first steps left doubt.

    `strength` multiplies a space's ridge. `level` and `null` are the null model and its deviance.
    """
    n_left, start = max_iter - outcome.n_iter, outcome.point
    if outcome.factor is None or n_left <= 0:
        return objective, outcome
    if outcome.converged and outcome.factor.least_pivot > NEGLIGIBLE * objective.bend:
        return objective, outcome
    rebased = None if objective.family.has_dispersion else _rebased(objective, start.z, strength)
    if rebased is not None:
        space = rebased.space
        point = rebased.at(space.start, True)
        if not 2 * point.value <= WORST_START * null:
            # The other rows pull a wild one back, so it comes to rest and separates nothing.
            rebased.may_separate = False
            point = rebased.at(space.constant(level), True)
        if 2 * point.value <= WORST_START * null:
            # The lengths of steps now ignore the settled rows, so only rounding may end them.
            objective, start, tol = rebased, point, 0
    if objective is not rebased and (outcome.converged or outcome.unbounded):
        return objective, outcome
    again = newton(objective, start, tol, n_left)
    return objective, again._replace(n_iter=outcome.n_iter + again.n_iter)
