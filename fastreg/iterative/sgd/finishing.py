"""Steps on all the rows at once, along the flat directions that minibatches leave.

Each sparse column has its own step, which knows nothing of its correlations and is kept short by
its largest value; and a sketch of many dense columns misses their smallest variances. L-BFGS (Liu
and Nocedal, 1989) learns these, at one read of X a pass. It is slow where the objective has
many kinks, so a small problem of that kind goes to its exact solver.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastreg.data.source import Source
from fastreg.data.threads import using_threads
from fastreg.iterative.convex.rows import read_batch
from fastreg.iterative.losses import Loss
from fastreg.iterative.quantile.fitting import quantile
from fastreg.iterative.quantile.ridged import ridged_quantile
from fastreg.iterative.sgd.learner import Learner, typical_size
from fastreg.iterative.sgd.orthants import descend_in_orthants
from fastreg.iterative.sgd.settings import Settings
from fastreg.iterative.sgd.totals import Totals
from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.objective import Callables
from fastreg.kernels.sgd.minibatch import gain_for
from fastreg.linear.fit import LinearFit
from fastreg.linear.lasso.fitting import lasso
from fastreg.optimize import local

# Progress is judged over this many passes.
WINDOW = 12
# A kink is rounded over each of these shares of the typical error in turn.
ROUNDINGS = (1, 0.1, 0.01)
# If a few rows hold the weight, the objective is a narrow valley, and progress comes in bursts.
PATIENT_WINDOW, FINE_ROUNDINGS = 40, (2, 0.2, 0.02, 0.002)
# The gain that the slopes promise, which overstates the real one, may be this many times the slack.
PROMISED_SLACKS = 100
# A problem is small if the products of its columns, or of its rows, take so many multiplications.
MOST_EXACT_WORK = 2e9
# Under a penalty below this share of the usual column's spread, `quantile` keeps most columns.
WEAK_PENALTY = 1e-6
# A mean loss below this share of the mean size of y is only rounding.
ROUNDED_LOSS = 1e-12


class Finish(NamedTuple):
    coef: Floats
    intercept: float
    n_passes: int
    value: float = math.inf
    error_size: float = 0.0  # the weighted median
    last_change: float = 0.0  # of the objective over the last window, as a share of it


class _Stop(Exception):
    """The passes are used up, or no longer gain enough."""


def _promise(coef: Floats, gradient: Floats, settings: Settings) -> float:
    """What could be gained from the L1 penalty, if each coefficient moved by its own size.

    Along nearly equal columns the objective is almost linear: progress is slow, but goes far.
    """
    slopes = abs(gradient + settings.l1 * np.sign(coef))
    gains = abs(coef) * np.minimum(slopes, settings.l1)
    if settings.l2:
        gains = np.minimum(gains, slopes**2 / (2 * settings.l2))
    return float(gains.sum())


def _usual_spread(source: Source, learner: Learner) -> float:
    variances = Totals([source].copy, learner, True).variances
    return math.sqrt(typical_size(variances, np.ones(len(variances))))


def solve_exactly(
    source: Source, learner: Learner, settings: Settings, rests_on_few_rows: bool
) -> Finish | None:
    """None unless the problem is small, and is a lasso or a quantile regression.

    Under an L2 penalty L-BFGS is quicker, and fails only if the fit `rests_on_few_rows`.
    """
    n, p, has_intercept = source.table.n_rows, source.table.n_features, settings.fit_intercept
    if n * p * min(n, p) > MOST_EXACT_WORK:
        return None
    alpha, loss = settings.alpha, settings.given_loss
    level, share = (0.5, 0.5) if loss.name == "absolute" else (loss.parameter, 1)
    fit: LinearFit | None = None
    if loss.name == "squared" and settings.l1:
        fit = lasso(source, None, alpha, l1_ratio=settings.l1_ratio, fit_intercept=has_intercept)
    elif loss.name in ("absolute", "quantile") and not settings.l2:
        if p**3 > MOST_EXACT_WORK:
            if not alpha:
                return None
            alpha = max(alpha, WEAK_PENALTY * _usual_spread(source, learner))
        fit = quantile(source, None, level, alpha=share * alpha, fit_intercept=has_intercept)
    elif rests_on_few_rows and not settings.l1:
        fit = ridged_quantile(source, level, share * alpha, has_intercept)
    if fit is None:
        return None
    coef, intercept, batch = np.zeros(p), float(fit.intercept), read_batch(source)
    coef[fit.reader.coding.select(np.arange(p))] = fit.coef
    mean_loss = batch.sweep(loss, np.zeros(1 + p), np.r_[intercept, coef]).value / batch.total()
    # Only a fit through every row is sure to be the minimum under a weaker penalty too.
    if alpha > settings.alpha and mean_loss > ROUNDED_LOSS * np.abs(batch.targets).mean():
        return None
    return Finish(coef, intercept, 0, mean_loss + settings.penalty(coef))


def finish(
    totals: Totals,
    settings: Settings,
    loss: Loss,
    start: Finish,
    slack: Callable[[float], float],
    most_passes: int,
    rests_on_few_rows: bool,
) -> Finish:
    """Go on until a window of passes gains less than `slack(value)`."""
    roundings: tuple[float, ...] = (1,) if loss.name in ("squared", "huber") else ROUNDINGS
    window, measure = WINDOW, totals.error_size
    if rests_on_few_rows:
        # The fit passes through the heavy rows, so the weighted median error is near zero.
        roundings, window, measure = FINE_ROUNDINGS, PATIENT_WINDOW, totals.clipped_error
    best = start
    # Sums in another order would lead to other steps.
    with using_threads(1):
        for rounding in roundings:
            if best.n_passes < most_passes:
                best = best._replace(error_size=measure(totals.model(*best[:2])))
                best = _descend(totals, settings, loss, best, slack, most_passes, rounding, window)
        return best._replace(error_size=totals.error_size(totals.model(*best[:2])))


def _descend(
    totals: Totals,
    settings: Settings,
    loss: Loss,
    start: Finish,
    slack: Callable[[float], float],
    most_passes: int,
    rounding: float,
    window: int,
) -> Finish:
    size, variances = start.error_size or 1.0, totals.variances
    # The variables are in units that make the curvature near one.
    gain = gain_for(loss, size)
    squares = np.r_[settings.fit_intercept, variances + gain * settings.l2 * (variances > 0)]
    scales = np.divide(size, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)
    unit = size / gain * size
    # They are moves from the start, except where an L1 penalty needs zero to stay zero.
    origin, first = totals.model(start.coef, start.intercept), np.zeros(len(scales))
    if settings.l1:
        np.divide(origin[1:], scales[1:], out=first[1:], where=scales[1:] > 0)
        origin[1:] = 0
    best, best_model, lowest = start, origin + scales * first, list[float]()
    promise, per_unit = 0.0, scales / unit

    def objective(point: Floats) -> tuple[float, Floats]:
        nonlocal best, best_model, promise
        has_settled = len(lowest) > window and (
            max(lowest[-1 - window] - lowest[-1], promise / PROMISED_SLACKS) <= slack(best.value)
        )
        if has_settled or start.n_passes + len(lowest) >= most_passes:
            raise _Stop
        model = origin + scales * point
        exact, rounded, gradient = totals.mean_loss(model, loss, rounding * size)
        penalty = settings.penalty(model[1:])
        if exact + penalty < best.value:
            best, best_model = Finish(model[1:], math.nan, 0, exact + penalty), model
        lowest.append(min([rounded + penalty, *lowest[-1:]]))
        gradient[1:] += settings.l2 * model[1:]
        if settings.l1 and rounded + penalty == lowest[-1]:
            promise = _promise(model[1:], gradient[1:], settings)
        return (rounded + penalty) / unit, gradient * per_unit

    with suppress(_Stop):
        if settings.l1:
            descend_in_orthants(objective, first, np.r_[0, settings.l1 / unit * scales[1:]])
        else:
            local.descend(
                Callables(len(scales), objective, True, None, ()),
                first,
                local.Settings("lbfgs", tol=0, rescale=False),
            )
    last = lowest[-1 - window :]
    return best._replace(
        intercept=start.intercept if best is start else totals.intercept(best_model),
        n_passes=start.n_passes + len(lowest),
        last_change=(last[0] - last[-1]) / (best.value or 1),
    )
