"""Quantile regression under an L2 penalty, on which Huber regression and SGD fall back."""

import math

import numpy as np

from fastreg.data.source import Source
from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.setting import Setting
from fastreg.iterative.convex.space import Space
from fastreg.iterative.quantile.complement import Complement
from fastreg.iterative.quantile.program import Program, Solution, approach
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import LinearFit

# A penalty that changes no dual by more than this hardly bends the fit.
WEAK_PULL = 2e-3
# Duality gaps: the share of the first to aim for; and as shares of the objective, one that is only
# rounding, and the most that rounding leaves where the penalty alone settles some direction.
LAST_GAP, EXACT_GAP, SETTLED_GAP = 1e-13, 1e-9, 1e-6


def _solve(program: Program, z: Floats) -> Solution:
    assert program.ridge is not None
    found = approach(program, z, LAST_GAP)
    residuals = program.residuals(found.z)
    losses = program.weights @ (residuals * ((residuals > 0) - program.start))
    value = float(losses + found.z @ program.ridge @ found.z / 2)
    return found._replace(gap=found.gap / value if value > 0 else math.inf)


def solve_ridged(
    batch: Batch, space: Space, quantile: float, penalties: Floats, z: Floats
) -> tuple[Solution, Batch]:
    """With `penalties @ z**2 / 2`, on the rows that count. The gap is a share of the objective."""
    if batch.weights is not None:
        batch = batch.take(np.flatnonzero(batch.weights))
    ridge = np.diag(penalties)
    if len(space.pins):
        ridge += batch.total() / (space.spread or 1) * space.pins.T @ space.pins
    elif quantile == 0.5 and len(batch) < 2 * space.size:
        quick = Complement(batch, space, ridge)
        is_weak = (np.abs(quick.shortfall(z, quick.start)) < WEAK_PULL * quick.weights).all()
        if is_weak and (found := _solve(quick, z)).gap <= EXACT_GAP:
            return found, batch
    program = Program(batch, space, quantile, np.zeros(space.size))
    program.ridge = ridge
    found = _solve(program, z)
    if found.gap > SETTLED_GAP and program.may_copy and not program.reflects:
        program.reflects = True
        found = _solve(program, z)
    return found, batch


def ridged_quantile(
    source: Source, quantile: float, alpha: float, fit_intercept: bool
) -> LinearFit | None:
    """Minimise the mean loss plus `alpha |coef|² / 2`. None unless the minimum is proven."""
    setting = Setting(alpha, fit_intercept, False, None, "average")
    rows = Rows.read(source, None, None, None, "error")
    found = setting.survey(rows, may_sample=False, needs_newton=True)
    rows.subtract(found.typical * fit_intercept)
    with setting.threads(found):
        space = setting.space(found)
        if space.first_fit is None or rows.batch is None:
            return None
        penalties, start = found.weight * alpha * space.ridge, space.start_about(rows.centre)
        solution, _ = solve_ridged(rows.batch, space, quantile, penalties, start)
    if not solution.gap <= SETTLED_GAP:
        return None
    return LinearFit(**setting.fields(rows, found, space, *space.parameters(solution.z)))
