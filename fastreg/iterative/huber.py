"""Huber regression, with the scale estimated alongside the coefficients."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastreg.data.options import check_count, check_number
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.newton import (
    Objective,
    Outcome,
    Point,
    factorise,
    newton,
    quasi_newton,
    warn_if_short,
)
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.setting import Setting
from fastreg.iterative.convex.space import Space
from fastreg.iterative.convex.survey import Survey, sample_of
from fastreg.iterative.losses import Loss
from fastreg.iterative.quantile.ridged import SETTLED_GAP, solve_ridged
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.glm.curvature import Cholesky, add_penalty
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import LinearFit
from fastreg.linear.summary import number
from fastreg.moments.coding import References

# As shares of the size of the predictions: the least scale, which leaves the inliers' residuals
# five digits, and the change that rounding could explain.
LEAST_SCALE, ROUNDING = 1e-11, 1e-14
# At the least scale, a row within this many of them counts as fitted exactly.
EXACT_SCALES = 100
# The share of a full Hessian that is added, since the inliers may not span every direction.
DAMPING = 1e-10
LARGEST_SCALE_CHANGE = 10
# The scale shrinks only once the fit is within this many scales of its best.
FAR_FROM_PATH = 0.3
SAMPLE_TOLERANCE, SAMPLE_ITERATIONS = 0.02, 50
FEW_COORDINATES, NEARLY_EXACT = 8, 1e-7


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class HuberFit(LinearFit):
    """The result of `huber`.

    `scale` is the fitted spread of the residuals, and `objective` the value that was minimised.
    `outliers` flags the rows whose residual exceeds `epsilon * scale`; a scan leaves None.
    `n_iter` counts the steps, and `converged` tells whether the last was within `tol`.
    """

    epsilon: float
    alpha: float
    scale: float
    objective: float
    outliers: Flags | None
    n_iter: int
    converged: bool

    _method: ClassVar[str] = "Huber regression"

    def _facts(self, target: int) -> Iterator[tuple[str, str]]:
        yield "Scale", f"{number(self.scale)} (epsilon {number(self.epsilon)})"
        if self.outliers is not None:
            yield "Downweighted rows", f"{np.count_nonzero(self.outliers):,}"
        yield "Alpha", number(self.alpha)


class Concomitant(Objective):
    """Half the objective of `huber`. The scale is the last coordinate."""

    def __init__(
        self, rows: Rows, space: Space, epsilon: float, weight: float, penalties: Floats, tol: float
    ) -> None:
        super().__init__(rows, space)
        self.epsilon, self.weight, self.penalties, self.tol = epsilon, weight, penalties, tol
        self.least_size = 0.0

    def at(self, z: Floats, curved: bool) -> Point:
        fit, scale = z[:-1], float(z[-1])
        if not 0 < self.epsilon * scale < math.inf:
            return Point(z, math.inf, np.zeros(len(z)), None, 0)
        loss = Loss("huber", self.epsilon * scale)
        value, squares, slopes, hessian = self.totals(loss, fit, curved, self.weight)
        gradient = np.empty(len(z))
        gradient[:-1], gradient[-1] = slopes / scale, (self.weight - squares / scale**2) / 2
        if hessian is not None:
            hessian /= scale
            hessian[-1] /= scale
            hessian[:, -1] /= scale
        value = self.weight * scale / 2 + value / scale
        value += add_penalty(self.penalties, z, gradient, hessian)
        return Point(z, value, gradient, hessian, squares)

    def size(self, z: Floats) -> float:
        return max(math.sqrt(z[:-1] @ z[:-1]), self.least_size)

    def diagonal(self, z: Floats) -> Floats:
        return self.weight / z[-1] + np.append(self.penalties, 0)

    def factorise(self, point: Point, hessian: Floats) -> Cholesky:
        return factorise(hessian, DAMPING * self.weight / point.z[-1])

    def direction(self, point: Point, factor: Cholesky) -> Floats:
        """Newton's, with the change of scale limited.

        While the inliers stay the same, the best fit is linear in the scale. So where the minimum
        is at scale zero, this follows the path to least absolute deviations (Madsen and Nielsen,
        1993).
        """
        scale, gradient, border = point.z.item(-1), point.gradient, factor.last_column
        own, along = factor.solve(gradient[:-1]), factor.solve(border[:-1], half=True)
        change = (float(along @ gradient[:-1]) - gradient.item(-1)) / border.item(-1) ** 2
        lowest = max(scale / LARGEST_SCALE_CHANGE, min(LEAST_SCALE * self.size(point.z), scale))
        change = min(max(change, lowest - scale), LARGEST_SCALE_CHANGE * scale)
        if own @ own > (FAR_FROM_PATH * scale) ** 2:
            change = max(change, 0)
        step = np.empty(len(gradient))
        step[:-1], step[-1] = -change * along - own, change
        return step

    def length(self, point: Point, step: Floats) -> float:
        unit = point.z[-1] + ROUNDING * self.size(point.z) / max(self.tol, ROUNDING)
        return float(math.sqrt(step @ step) / unit)


@takes_turns
def huber(
    X: Any,
    y: Any = None,
    epsilon: float = 1.35,
    *,
    alpha: float = 0.0001,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    tol: float = 1e-8,
    max_iter: int | None = None,
    categorical: ColumnNames = None,
    reference: References = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> HuberFit:
    """Minimise `sum(sample_weight * (scale + scale * H(residual / scale))) + alpha |coef|²`.

    `H(z)` is `z²` up to `|z| = epsilon`, and `2 epsilon |z| - epsilon²` beyond. This is jointly
    convex in the coefficients and the scale (Owen, 2007), and is scikit-learn's objective. Newton's
    method runs until a step changes the fitted values by at most `tol` times the scale.

    Parameters
    ----------
    X : array, sparse matrix, data frame, scan or Dask collection
    y : array of shape (n,), or the name of a column of X
    epsilon : float, at least 1
        Residuals beyond this many scales count linearly. Smaller is more robust.
    alpha : float
        The L2 penalty. At zero, the fit does not depend on units.
    standardize : bool
        Penalise the coefficients of unit-variance columns.
    max_iter : int
        By default 2,000 Newton steps, or 20,000 of L-BFGS, which takes wide penalised problems.

    `fastreg.ols` describes the other parameters.
    """
    epsilon, tol = check_number("epsilon", epsilon, 1), check_number("tol", tol, 0, 1)
    max_iter = None if max_iter is None else check_count("max_iter", max_iter, 1)
    setting = Setting(alpha, fit_intercept, standardize, reference, unknown)
    rows = Rows.read(X, y, sample_weight, categorical, missing)
    rows.check_rereadable("Huber regression")
    # With few rows the scale may go to zero, which L-BFGS cannot follow.
    is_short = rows.batch is not None and rows.batch.n_obs < 3 * rows.batch.table.n_features
    found = setting.survey(rows, needs_newton=is_short)
    rows.subtract(found.typical * setting.fit_intercept)
    with setting.threads(found):
        space = setting.space(found)
        objective = Concomitant(
            rows, space, epsilon, found.weight, setting.alpha * space.ridge, tol
        )
        outcome = _minimise(objective, found, tol, max_iter)
        fit, scale = outcome.z[:-1], float(outcome.z[-1])
        fields = setting.fields(rows, found, space, *space.parameters(fit))
        outliers = None
        if (batch := rows.batch) is not None:
            residuals = batch.predict(space.shift, space.expand(fit))
            residuals -= batch.targets
            is_zero = scale < 2 * LEAST_SCALE * objective.size(outcome.z)
            limit = epsilon * scale * (EXACT_SCALES if is_zero else 1)
            outliers = np.abs(residuals, out=residuals) > limit
            if batch.weights is not None:
                outliers &= batch.weights > 0
    warn_if_short(outcome, "Huber regression", tol)
    return HuberFit(
        **fields,
        epsilon=epsilon,
        alpha=setting.alpha,
        scale=scale,
        objective=2 * outcome.point.value,
        outliers=outliers,
        n_iter=outcome.n_iter,
        converged=outcome.converged,
    )


def _tends_to_scale_zero(objective: Concomitant, batch: Batch, z: Floats) -> bool:
    """It usually does if the heaviest rows, one for each column, hold most of the weight."""
    space, weight = objective.space, objective.weight
    # If least squares already fits every row, the path would start in rounding error.
    is_exact = space.spread <= NEARLY_EXACT * math.sqrt(z @ z)
    if is_exact or not FEW_COORDINATES < space.size < batch.n_obs:
        return False
    heaviest = space.size
    if batch.weights is not None:
        heaviest = np.partition(batch.weights, -space.size)[-space.size :].sum()
    # The rows that are fitted exactly have slopes that spread evenly up to epsilon.
    return objective.epsilon**2 * (weight - 0.75 * heaviest) <= weight


def _at_scale_zero(objective: Concomitant, batch: Batch, z: Floats) -> Outcome | None:
    """The fit of least absolute deviations, which Newton's method would reach row by row.

    None unless it is the minimum, that is, unless the mean square of its rows' slopes is below one.
    """
    epsilon = objective.epsilon
    penalties = objective.penalties / (2 * epsilon)
    (z, _, gap, duals), batch = solve_ridged(batch, objective.space, 0.5, penalties, z)
    if not (batch.total((epsilon * (2 * duals - 1)) ** 2) < objective.weight and z.any()):
        return None
    z = np.append(z, 0)
    z[-1] = LEAST_SCALE * objective.size(z)
    is_settled = gap <= SETTLED_GAP
    return Outcome(objective.first(z, not is_settled), 0 * z, 1, 0, is_settled)


def _minimise(objective: Concomitant, found: Survey, tol: float, max_iter: int | None) -> Outcome:
    space, batch = objective.space, objective.rows.batch
    fit = space.start_about(objective.rows.centre)
    scale = max(space.spread, 1e-3 * math.sqrt(fit @ fit))
    if not scale:
        z = np.append(fit * 0, 0)
        return Outcome(Point(z, 0, z, None, 0), z, 1, 0, True)
    # Where most of y is one value, the predictions vanish with the scale.
    objective.least_size = 1e-10 * min(scale, found.deviation or scale)
    z, hessian, most = np.append(fit, scale), None, max_iter or 2000
    if space.first_fit is None:
        assert batch is not None
        objective.tol = 1  # a scale lost in rounding is then no excuse for a gradient
        z[-1] = np.median(np.abs(batch.targets)) or scale
        return quasi_newton(objective, objective.first(z, False), tol, max_iter or 20_000)
    tries_zero = batch is not None and _tends_to_scale_zero(objective, batch, fit)
    if batch is not None and tries_zero and (lowest := _at_scale_zero(objective, batch, fit)):
        return lowest if lowest.converged else newton(objective, lowest.point, tol, most)
    if batch is not None and (numbers := sample_of(batch)) is not None:
        sample = batch.take(numbers)
        if share := sample.total() / found.weight:
            weight, penalties = share * found.weight, share * objective.penalties
            part = Concomitant(Rows(sample), space, objective.epsilon, weight, penalties, tol)
            # Without patience it ends on an exact Hessian, which then serves all the rows.
            part.least_size, part.patience = objective.least_size, 0
            start = newton(part, part.first(z, True), SAMPLE_TOLERANCE, SAMPLE_ITERATIONS)
            if start.converged and start.point.hessian is not None:
                z, hessian = start.z, start.point.hessian / share
    outcome = newton(objective, objective.first(z, hessian is None), tol, most, hessian)
    if outcome.converged or tries_zero or max_iter or batch is None:
        return outcome
    lowest = _at_scale_zero(objective, batch, 0 * fit)
    return lowest if lowest and lowest.converged else outcome
