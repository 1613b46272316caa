"""Ridge with its penalty chosen by K-fold, leave-one-out or generalised cross-validation."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fastreg.data.options import check_choice, check_flag
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.data.splits import is_leave_one_out, listed
from fastreg.kernels.arrays import Floats
from fastreg.kernels.sums import intercepts_about
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import Reader
from fastreg.linear.problem import Problem
from fastreg.linear.ridge_path import RidgePath
from fastreg.moments.moments import Moments
from fastreg.selection.curve import RULES, CVCurve, Method, Rule, search_grid
from fastreg.selection.fit import (
    DEFAULT_FOLDS,
    falling_grid,
    fold_sums,
    splits_of,
    suggest_standardizing,
)
from fastreg.selection.leave_one_out import LeaveOneOut, gcv_curves
from fastreg.selection.result import CVFit
from fastreg.selection.ridge_folds import FoldErrors, tall_folds, wide_folds
from fastreg.selection.ridge_iterative import IterativeRidge
from fastreg.selection.ridge_models import (
    RidgeModel,
    RowRidge,
    SpectralRidge,
    SummedRidge,
    TallRidge,
    WideRidge,
)
from fastreg.selection.ridge_shortcuts import ReducedRidge, TallForOne, WideForOne

# From this many columns a row, forming XX' costs too much to risk doing it twice.
VERY_WIDE = 16


@takes_turns
def ridge_cv(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    *,
    cv: Any = None,
    groups: Any = None,
    rule: Rule = "min",
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    alpha_per_target: bool = False,
    store_residuals: bool = False,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> CVFit:
    """Choose ridge's penalty by held-out squared error, and fit it on all rows.

    Parameters
    ----------
    alphas : int or array
        The penalties to try, where 0 is least squares; or the size of a grid taken from the data,
        which grows while the best value lies on its edge.
    cv : "loo", "gcv", int, splitter or pairs of training and test rows
        By default leave-one-out; but 10 folds with `groups` or `standardize`, from a scan, or if X
        is too large to decompose; and from a `Moments`, its folds or else GCV. With `standardize`,
        "loo" and "gcv" take the scales of all rows.
    groups : array of shape (n,), or the name of a column of X
        Passed to the splitter. A number of folds keeps each group whole.
    rule : "min" or "1se"
        The least error, or the largest penalty within one standard error of it.
    alpha_per_target : bool
        Choose for each target, instead of for their mean error.
    store_residuals : bool
        Keep the leave-one-out residual of every row at every penalty.

    The other arguments are those of `ridge`.
    """
    check_choice("rule", rule, RULES)
    standardize = check_flag("standardize", standardize)
    pooled = not check_flag("alpha_per_target", alpha_per_target)
    given = falling_grid(alphas)
    reading = sample_weight, fit_intercept, categorical, missing, unknown, groups
    problem = Problem(X, y, *reading, folds=DEFAULT_FOLDS if cv is None else cv)
    method = _method(
        problem, cv, groups, standardize, check_flag("store_residuals", store_residuals)
    )
    if store_residuals and method != "loo":
        raise ValueError("residuals can be stored only for leave-one-out")

    model, errors = _prepare(problem, method, standardize, given, cv, X, y, groups)
    reader = problem.reader(model.rows)
    coding = reader.coding
    if not standardize and (given is None or len(given) > 1):
        suggest_standardizing(model.norms, coding)

    growth = model.growth if given is None else None
    search = partial(search_grid, growth=growth, flat=model.flat, upwards=True)
    grid = model.grid(alphas) if given is None else given
    leaving = None
    if errors is not None:
        curves = search(partial(_fold_curves, errors, pooled), grid)
    else:
        assert isinstance(model, SpectralRidge)
        if model.rows.n_obs < 2:
            raise ValueError("cross-validation needs at least 2 rows, but X has 1 sample")
        if method == "gcv" or given is None:
            curves = search(partial(gcv_curves, model, pooled=pooled), grid)
            # GCV is nearly leave-one-out and costs nothing, so it finds the grid's extent first.
            grid = curves[0].alphas
        if method == "loo":
            leaving = LeaveOneOut(
                model, problem.rows("leave-one-out"), coding, pooled, store_residuals
            )
            curves = search(leaving.curves, grid)

    path = _path(model, curves[0].alphas, reader, standardize)
    residuals = leaving.all_residuals() if leaving and store_residuals else None
    chosen = [curve.index(rule) for curve in curves]
    return CVFit.along(path, chosen, rule, curves[0], curves, residuals)


def leaves_one_out(cv: Any, groups: Any, standardize: bool) -> bool:
    """Whether these arguments ask for the formula. Only refits learn scales without the row."""
    if isinstance(cv, str):
        return cv == "loo"
    return (cv is None or is_leave_one_out(cv)) and groups is None and not standardize


def _method(problem: Problem, cv: Any, groups: Any, standardize: bool, by_row: bool) -> Method:
    if isinstance(cv, str):
        check_choice("cv", cv, ("loo", "gcv"))
        if groups is not None:
            raise ValueError(f"cv={cv!r} cannot keep groups whole; pass a number of folds")
        return "loo" if cv == "loo" else "gcv"
    if cv is None and groups is None:
        if by_row:
            return "loo"
        if isinstance(problem.data, Moments):
            return "k-fold" if problem.data.folds else "gcv"
        if problem.scan is not None or problem.route() == "iterative":
            return "k-fold"
    return "loo" if leaves_one_out(cv, groups, standardize) else "k-fold"


def _prepare(
    problem: Problem, method: Method, standardize: bool, given: Floats | None, *splitting: Any
) -> tuple[RidgeModel, FoldErrors | None]:
    """The model of all rows, and with folds, their errors. `splitting` is for `splits_of`."""
    schema, centre = problem.schema, problem.fit_intercept
    smallest_alpha = 0 if given is None else given[-1]
    for_one = method == "loo" and given is not None and len(given) == 1 and not schema.categories
    route = problem.route(direct=method != "k-fold")
    if method == "loo":
        # Where every leverage may be one, the formula must come from XX'.
        table = problem.rows("leave-one-out").table
        route = "dual" if table.n_rows <= table.n_features + centre else "primal"
    if route == "primal":
        folds = fold_sums(problem, *splitting) if method == "k-fold" else None
        sums = folds.total if folds else problem.summary().sums
        job = sums, problem.reader(sums).coding, centre, standardize
        tall: SummedRidge | None = None
        with suppress(np.linalg.LinAlgError):
            if for_one:
                tall = TallForOne(*job, smallest_alpha)
            elif folds and not schema.categories:
                tall = ReducedRidge(*job)
        tall = tall or TallRidge(*job)
        return tall, tall_folds(tall, folds, schema, standardize) if folds else None
    source = problem.rows("this solver")
    table = source.table
    if for_one and table.n_features - table.n_sparse < VERY_WIDE * table.n_rows:
        with suppress(np.linalg.LinAlgError):
            return WideForOne(source, centre, standardize, smallest_alpha), None
    splits = listed(splits_of(problem, *splitting), table.n_rows) if method == "k-fold" else None
    wide = (
        WideRidge(source, centre, standardize, smallest_alpha)
        if route == "dual"
        else IterativeRidge(source, centre, standardize)
    )
    return wide, None if splits is None else wide_folds(wide, splits, standardize)


def _fold_curves(errors: FoldErrors, pooled: bool, alphas: Floats) -> list[CVCurve]:
    by_target = errors(alphas)
    return [
        CVCurve.of_folds(alphas, each) for each in ([by_target.mean(0)] if pooled else by_target)
    ]


def _path(model: RidgeModel, alphas: Floats, reader: Reader, standardize: bool) -> RidgePath:
    coefs, coding = model.coefs(alphas), reader.coding
    df, rss = model.statistics(alphas, coefs)
    coefs, intercepts = coding.select(coefs), intercepts_about(model.origins[0], coefs)
    units = coding.select(model.units) if isinstance(model, RowRidge) else model.units
    target = 0 if coding.schema.single_target else slice(None)
    return RidgePath(
        alphas=alphas,
        coefs=coefs[:, target],
        intercepts=intercepts[:, target],
        df=df,
        rss=rss[:, target],
        reader=reader,
        n_obs=model.rows.n_obs,
        n_dropped=model.rows.n_dropped,
        scales=units if standardize else None,
    )
