"""The lasso in its first form: least squares within a budget for the coefficients."""

from typing import Any

import numpy as np

from fastreg.data.options import check_number
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.kernels.turns import takes_turns
from fastreg.linear.lasso.fitting import Tracers
from fastreg.linear.lasso.penalty import (
    MOST_ITERATIONS,
    TOLERANCE,
    check_penalty,
    warn_if_short,
)
from fastreg.linear.lasso.results import LassoFit, lasso_fit
from fastreg.linear.lasso.tracer import Stretch, Tracer, joined
from fastreg.linear.problem import Problem

# After this many halvings of alpha, each step squares the share that is left of it.
EVEN_STEPS = 24
SMALLEST_SHARE = 1e-100


def _within(tracer: Tracer, budget: float) -> tuple[float, Stretch]:
    """The solution that spends the budget, and its alpha."""
    from scipy.optimize import brentq

    tried: dict[float, tuple[float, Stretch]] = {}

    def excess(alpha: float) -> float:
        if alpha not in tried:
            stretch = tracer.follow(np.array([alpha]))
            spent = (np.abs(stretch.coefs[0]) * tracer.l1_factors[stretch.features]).sum()
            tried[alpha] = spent - budget, stretch
        return 0 if abs(tried[alpha][0]) <= 1e-13 * budget else tried[alpha][0]

    high = low = largest = tracer.largest_alpha()
    if excess(largest) > 0:
        raise ValueError(
            f"budget is {budget:g}, but the bounds alone spend {budget + excess(largest):g}"
        )
    share = 1.0
    while excess(low) < 0 and low > 0:
        share *= 0.5 if len(tried) < EVEN_STEPS else share
        high, low = low, largest * share * (share > SMALLEST_SHARE)
    if excess(low) > 0:
        low = brentq(excess, low, high, xtol=1e-300, rtol=1e-14, maxiter=1000)
    if excess(low) == 0 or (low == 0 and excess(low) < 0):
        return low, tried[low][1]

    # The solver's tolerance hides the root, so mix the nearest solutions on its two sides.
    over = max(alpha for alpha in tried if excess(alpha) > 0)
    under = min(alpha for alpha in tried if excess(alpha) < 0)
    mix = np.array([[-excess(under), excess(over)]]) / (excess(over) - excess(under))
    both = joined([tried[over][1], tried[under][1]])
    coefs = np.einsum("st,tj->sj", mix, both.coefs)
    worse = both.select(np.argsort(both.gaps)[1:])
    return low, worse._replace(coefs=coefs, intercepts=mix @ both.intercepts)


@takes_turns
def constrained_lasso(
    X: Any,
    y: Any = None,
    budget: float = 1.0,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    positive: bool = False,
    bounds: Any = None,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> LassoFit:
    """Least squares subject to `sum(penalty_factor * |coef|) <= budget` (Tibshirani, 1996).

    The sum is piecewise linear in the alpha of `lasso`, so Brent's method finds the alpha that
    spends the budget; that is the result's `alpha`, and is zero if some budget is left. With
    `standardize`, the sum is of coefficients times their columns' standard deviations.
    """
    budget = check_number("budget", budget)
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown)
    penalty = check_penalty(
        problem.schema, 1.0, standardize, penalty_factor, positive, bounds, 0.0, tol, max_iter
    )
    tracers = Tracers(problem, penalty)
    alphas, stretches = zip(*tracers.map(lambda tracer, _: _within(tracer, budget)), strict=True)
    fit = lasso_fit(problem, tracers.rows, stretches, alphas)
    warn_if_short(fit.gaps, penalty)
    return fit
