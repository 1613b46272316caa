"""Steps on all the rows at once, along the flat directions that sparse steps leave.

Each sparse column has its own step, which knows nothing of its correlations and is kept short by
its largest value. L-BFGS (Liu and Nocedal, 1989) learns both, at two products with X a pass.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastreg.data.design import Design
from fastreg.data.source import Source
from fastreg.data.threads import using_threads
from fastreg.iterative.losses import Loss
from fastreg.iterative.sgd.learner import typical_size
from fastreg.iterative.sgd.settings import Settings
from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.objective import Callables
from fastreg.kernels.sgd.minibatch import gain_for
from fastreg.optimize import local

# Progress is judged over this many passes.
WINDOW = 12
# A kink is rounded over each of these shares of the typical error in turn.
ROUNDINGS = (1, 0.1, 0.01)


class Finish(NamedTuple):
    coef: Floats
    intercept: float
    n_passes: int
    value: float = math.inf
    error_size: float = 0.0  # the weighted median
    last_change: float = 0.0  # of the objective over the last window, as a share of it


class _Stop(Exception):
    """The passes are used up, or no longer gain enough."""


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


def finish(
    source: Source,
    settings: Settings,
    loss: Loss,
    start: Finish,
    slack: Callable[[float], float],
    most_passes: int,
) -> Finish:
    """Go on until a window of passes gains less than `slack(value)`. There is no L1 penalty."""
    # Sums in another order would lead to other steps.
    with using_threads(1):
        design, best = Design(source, settings.fit_intercept), start
        is_smooth = loss.name in ("squared", "huber")
        for rounding in (1,) if is_smooth else ROUNDINGS:
            best = _descend(design, settings, loss, best, slack, most_passes, rounding)
    return best


def _descend(
    design: Design,
    settings: Settings,
    loss: Loss,
    start: Finish,
    slack: Callable[[float], float],
    most_passes: int,
    rounding: float,
) -> Finish:
    weights, l2 = design.roots**2 / design.weight, settings.l2
    per_root = np.divide(1, design.roots, out=np.zeros(design.n_rows), where=design.roots > 0)
    offset = start.intercept - design.intercepts(start.coef[None]).item()

    def errors_of(coef: Floats, shift: float) -> Floats:
        return (design.times(coef[None])[0] - design.targets[0]) * per_root + shift

    def size_at(coef: Floats, shift: float) -> float:
        return typical_size(errors_of(coef, shift) * (weights > 0), weights)

    size = size_at(start.coef, offset) or 1.0
    # The variables are moves from the start, in units that make the curvature near one.
    gain, norms = gain_for(loss, size), design.norms[: design.n_features]
    squares = np.r_[settings.fit_intercept, norms**2 / design.weight + gain * l2 * (norms > 0)]
    scales = np.divide(size, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)
    unit, zeros = size / gain * size, np.zeros(design.n_rows)
    best, best_shift, lowest = start, offset, list[float]()

    def objective(moves: Floats) -> tuple[float, Floats]:
        nonlocal best, best_shift
        has_settled = len(lowest) > WINDOW and lowest[-1 - WINDOW] - lowest[-1] <= slack(best.value)
        if has_settled or start.n_passes + len(lowest) >= most_passes:
            raise _Stop
        coef, shift = start.coef + scales[1:] * moves[1:], offset + scales[0] * moves[0]
        errors, penalty = errors_of(coef, shift), l2 * float(np.einsum("j,j->", coef, coef)) / 2
        if (value := loss.total(errors, zeros, weights) + penalty) < best.value:
            best = Finish(coef, design.intercepts(coef[None]).item() + shift, 0, value)
            best_shift = shift
        total, slopes = _rounded(loss, errors, weights, rounding * size)
        lowest.append(min([total + penalty, *lowest[-1:]]))
        gradient = design.transposed_times((slopes * per_root)[None])[0] + l2 * coef
        return (total + penalty) / unit, np.r_[slopes.sum(), gradient] * (scales / unit)

    with suppress(_Stop):
        local.descend(
            Callables(len(scales), objective, True, None, ()),
            np.zeros(len(scales)),
            local.Settings("lbfgs", tol=0, rescale=False),
        )
    window = lowest[-1 - WINDOW :]
    return best._replace(
        n_passes=start.n_passes + len(lowest),
        error_size=size_at(best.coef, best_shift),
        last_change=(window[0] - window[-1]) / (best.value or 1) if window else start.last_change,
    )
