"""Chooses a penalty for each term, by REML or GCV.

A search over a grid, one term at a time, finds the right valley. Newton's method in the logs of the
penalties, with exact derivatives, then finishes, as in Wood (2011), "Fast stable restricted maximum
likelihood and marginal likelihood estimation of semiparametric generalized linear models". It stops
when a step promises less than rounding could hide.
"""

import math
import warnings
from typing import Literal, TypeAlias

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.interrupts import interruptibly
from fastreg.kernels.splines.penalties import Ridges, Trial

Method: TypeAlias = Literal["reml", "gcv"]
METHODS = ("reml", "gcv")

MOST_STEPS = 200
MOST_HALVINGS = 12


def caution_for(n_coefs: int, n_terms: int, freedom: float) -> float:
    """The weight of a prior against using up the residual degrees of freedom.

    Where the functions could fit every row, the score stays finite as the noise goes to zero, and
    each penalty is one more chance to get there by luck.
    """
    return 1 + 2 * n_terms * min(n_terms / freedom, 1) if n_coefs >= freedom else 0


def _descend(fit: Trial, size: int, by_gcv: bool) -> Trial:
    score, promise = fit.score(by_gcv), math.inf
    for _ in range(MOST_STEPS):
        promise, length = fit.plan_step(interruptibly(size, fit.derivatives, by_gcv))
        if promise <= fit.rounding:
            last = fit.moved(1)
            return last if 0 < length < 0.1 and interruptibly(size, last.solve) else fit
        for halvings in range(MOST_HALVINGS):
            other = fit.moved(2 / 2**halvings) if halvings else fit.moved(1, leaps=True)
            if interruptibly(size, other.solve) and (lower := other.score(by_gcv)) < score:
                fit, score = other, lower
                break
        else:
            return fit
    warnings.warn(
        f"the search for the smoothness stopped after {MOST_STEPS} steps, with the "
        f"{METHODS[by_gcv].upper()} score still falling by {promise:.2g} a step",
        ConvergenceWarning,
        stacklevel=6,
    )
    return fit


def choose_penalties(ridges: Ridges, method: Method) -> Trial:
    """GCV starts from REML's choice, which keeps it from a false minimum at interpolation."""
    fit, size = ridges.search_grids(), ridges.n_coefs
    while not interruptibly(size, fit.solve):
        fit.stiffen()
    fit = _descend(fit, size, False)
    return _descend(fit, size, True) if method == "gcv" and fit.score(True) < math.inf else fit
