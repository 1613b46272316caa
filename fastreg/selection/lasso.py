"""The lasso and the elastic net, with their penalty chosen by cross-validation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg.data.options import check_choice
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.data.splits import listed
from fastreg.kernels.arrays import Floats
from fastreg.kernels.turns import takes_turns
from fastreg.linear.lasso import (
    Penalty,
    Tracer,
    alpha_grid,
    check_penalty,
    default_eps,
    path_of,
    uses_gram,
    warn_if_short,
)
from fastreg.linear.lasso.penalty import MOST_ITERATIONS, TOLERANCE
from fastreg.linear.lasso.tracer import SMALLEST_L1_RATIO
from fastreg.linear.problem import Problem
from fastreg.moments.coding import all_levels
from fastreg.selection.curve import RULES, CVCurve, Rule, search_grid
from fastreg.selection.fit import (
    DEFAULT_FOLDS,
    each_fold,
    falling_grid,
    fold_sums,
    kept,
    splits_of,
    suggest_standardizing,
)
from fastreg.selection.lasso_folds import GramFolds, LassoFolds, WideFolds
from fastreg.selection.result import CVFit

GROWTH = 10
MOST_ROUNDS = 4
# A curve has reached its limit once a step gains less than this share of one row's error.
SMALLEST_GAIN = 0.01


@takes_turns
def lasso_cv(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    *,
    l1_ratio: Any = 1.0,
    cv: Any = None,
    groups: Any = None,
    rule: Rule = "min",
    eps: float | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    positive: bool = False,
    bounds: Any = None,
    relax: Any = 0.0,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> CVFit:
    """Choose the penalty of `lasso` by held-out squared error, and fit it on all rows.

    Parameters
    ----------
    alphas : int or array
        The penalties to try, or the size of the grid of `lasso_path`. Unless `eps` fixes its end,
        that grid grows while the best value lies on its edge.
    l1_ratio, relax : float or list
        Every combination gets a curve, and the one with the least error is kept.
    cv : int, "loo", splitter or pairs of training and test rows
        By default 10 folds, or those of a `Moments`.
    groups : array of shape (n,), or the name of a column of X
        Passed to the splitter. A number of folds keeps each group whole.
    rule : "min" or "1se"
        The least error, or the largest penalty within one standard error of it.

    The other arguments are those of `lasso`. Several targets share the penalty that suits their
    mean error.
    """
    check_choice("rule", rule, RULES)
    given = falling_grid(alphas, eps)
    reading = sample_weight, fit_intercept, categorical, missing, unknown, groups
    problem = Problem(X, y, *reading, folds=DEFAULT_FOLDS if cv is None else cv)
    schema = problem.schema
    penalties = [
        check_penalty(
            schema, ratio, standardize, penalty_factor, positive, bounds, share, tol, max_iter
        )
        for ratio in _candidates("l1_ratio", l1_ratio)
        for share in _candidates("relax", relax)
    ]
    folds: LassoFolds
    if uses_gram(problem):
        folds = GramFolds(problem, fold_sums(problem, cv, X, y, groups), standardize)
    else:
        splits = splits_of(problem, cv, X, y, groups)
        folds = WideFolds(problem, listed(splits, problem.rows("this solver").table.n_rows))
    n_obs = folds.rows.n_obs
    if not standardize and penalty_factor is None and (given is None or len(given) > 1):
        coding = all_levels(schema, folds.rows.means)
        suggest_standardizing(coding.select(folds.norms), coding)

    grows = given is None and eps is None
    grid = (
        alpha_grid(1, alphas, eps or default_eps(n_obs, schema.starts[-1]))
        if given is None
        else given
    )
    for _ in range(MOST_ROUNDS):
        search = _Search(folds, penalties, relative=given is None)
        if grows and len(grid) > 1:
            grid = search.spanning_ridge(grid)
        curves = search_grid(
            search.curves,
            grid,
            growth=GROWTH if grows else None,
            flat=SMALLEST_GAIN / n_obs,
            # With any real L1 part, the grid starts where the last coefficient has gone.
            upwards=any(penalty.l1_ratio < SMALLEST_L1_RATIO for penalty in penalties),
        )
        best = int(np.argmin([curve.mean.min() for curve in curves]))
        curve, penalty = curves[best], penalties[best]
        stretches = [tracer.follow(curve.alphas) for tracer in folds.tracers(penalty)]
        lowest = folds.locked_out(stretches, penalty) if grows and len(grid) > 1 else np.inf
        if lowest >= curve.alphas[-1]:
            break
        grid = _down_to(grid, lowest / search.units[best])
    path = path_of(problem, folds.rows, stretches, curve.alphas, penalty)
    warn_if_short(np.concatenate([path.gaps.ravel(), *search.gaps]), penalty)
    return CVFit.along(path, [curve.index(rule)], rule, curve, curves)


def _down_to(grid: Floats, lowest: float) -> Floats:
    """A grid that falls from 1, continued past `lowest`."""
    longer: Floats = grid[1] ** np.arange(2 + int(math.log(lowest, grid[1])))
    return longer


def _candidates(argument: str, values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    found = [values] if isinstance(values, str) or not hasattr(values, "__len__") else list(values)
    if not found:
        raise ValueError(f"{argument} must be a number or a list of them, but is empty")
    return found


class _Search:
    """Follows every penalty's path on every split, and goes on from there if the grid grows.

    A `relative` grid is in units of each penalty's largest alpha.
    """

    def __init__(self, folds: LassoFolds, penalties: Sequence[Penalty], relative: bool) -> None:
        self.folds, self.penalties = folds, penalties
        self.gaps: list[Floats] = []
        count, cells = len(penalties), folds.cells * len(folds.targets)

        def tracers(task: int) -> list[Tracer]:
            index, setting = divmod(task, count)
            return folds.tracers(penalties[setting], index)

        self.tracers = kept(tracers, folds.n_splits * count, cells)
        self.units = [
            (relative and max(tracer.largest_alpha() for tracer in folds.tracers(penalty))) or 1.0
            for penalty in penalties
        ]

    def spanning_ridge(self, grid: Floats) -> Floats:
        """A relative grid that reaches the alphas at which each L2 part matters.

        Far from those a curve is level, so its edge does not show that more is to be had.
        """
        lowest = math.inf
        for setting, penalty in enumerate(self.penalties):
            scale = self.folds.ridge_scale(penalty)
            if penalty.l1_ratio < SMALLEST_L1_RATIO and scale < math.inf:
                self.units[setting] = max(self.units[setting], scale)
            lowest = min(lowest, scale / self.units[setting])
        return _down_to(grid, lowest) if lowest < grid[-1] else grid

    def curves(self, grid: Floats) -> list[CVCurve]:
        folds, count = self.folds, len(self.penalties)
        grids = [unit * grid for unit in self.units]

        def score(task: int) -> Floats:
            index, setting = divmod(task, count)
            stretches = [tracer.follow(grids[setting]) for tracer in self.tracers(task)]
            self.gaps.extend(stretch.gaps for stretch in stretches)
            return folds.errors(index, stretches)

        # A path costs about as much as decomposing a matrix of twice its size.
        errors = each_fold(folds.n_splits * count, score, 2 * len(folds.norms))
        return [
            CVCurve.of_folds(
                grids[setting], np.stack(errors[setting::count], 1), penalty.l1_ratio, penalty.relax
            )
            for setting, penalty in enumerate(self.penalties)
        ]
