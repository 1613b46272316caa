"""Ridge with its penalty chosen by K-fold, leave-one-out or generalised cross-validation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastreg.data.design import intercepts_about
from fastreg.data.options import check_choice, check_flag
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.data.splits import listed
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import Reader
from fastreg.linear.problem import Problem
from fastreg.linear.ridge import RidgePath, default_alphas
from fastreg.moments.coding import Coding, all_levels
from fastreg.moments.moments import Moments
from fastreg.selection.curve import RULES, CVCurve, Method, Rule, search_grid
from fastreg.selection.fit import CVFit, fold_sums, read_grid, splits_of, suggest_standardizing
from fastreg.selection.leave_one_out import LeaveOneOut, gcv_curves
from fastreg.selection.ridge_folds import FoldErrors, tall_folds, wide_folds
from fastreg.selection.ridge_models import RidgeModel, TallRidge, WideRidge

GROWTH = 100
FLAT = 1e-12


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
        By default leave-one-out; with `groups`, 10 folds; from a `Moments`, its folds or else GCV.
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
    given = read_grid(alphas)
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown, groups)
    method = _method(problem, cv, groups)
    if check_flag("store_residuals", store_residuals) and method != "loo":
        raise ValueError("residuals can be stored only for leave-one-out")

    model: RidgeModel
    evaluate: Callable[[Floats], Sequence[CVCurve]]
    if _is_wide(problem, method):
        model = WideRidge(problem.rows("this solver"), problem.fit_intercept, standardize)
        coding = all_levels(problem.schema, model.rows.means)
        if method == "k-fold":
            splits = listed(splits_of(problem, cv, X, y, groups), model.rows.n_rows)
            evaluate = partial(_fold_curves, wide_folds(model, splits, standardize), pooled)
    elif method == "k-fold":
        folds = fold_sums(problem, cv, X, y, groups)
        coding = all_levels(problem.schema, folds.total.means)
        model, errors = tall_folds(
            folds, problem.schema, coding, problem.fit_intercept, standardize
        )
        evaluate = partial(_fold_curves, errors, pooled)
    else:
        sums = problem.summary().sums
        coding = all_levels(problem.schema, sums.means)
        model = TallRidge(sums, coding, problem.fit_intercept, standardize)
    if not standardize:
        suggest_standardizing(model.norms, coding)

    search = partial(search_grid, growth=GROWTH if given is None else None, flat=FLAT, upwards=True)
    grid = default_alphas(model.values, alphas) if given is None else given
    leaving = None
    if method != "k-fold":
        if model.rows.n_obs < 2:
            raise ValueError("cross-validation needs at least 2 rows, but X has 1 sample")
        evaluate = partial(gcv_curves, model, pooled=pooled)
    if method == "loo":
        # GCV is nearly the same curve and costs nothing, so it finds the grid's extent first.
        grid = search(evaluate, grid)[0].alphas
        leaving = LeaveOneOut(model, problem.rows("leave-one-out"), coding, pooled, store_residuals)
        evaluate = leaving.curves
    curves = search(evaluate, grid)

    path, (coefs, intercepts) = _path(model, curves[0].alphas, problem, coding)
    targets = np.arange(problem.schema.n_targets)
    chosen = np.resize([curve.index(rule) for curve in curves], len(targets))
    return CVFit(
        coefs=coefs[chosen, targets],
        intercepts=intercepts[chosen, targets],
        reader=path.reader,
        n_obs=path.n_obs,
        n_dropped=path.n_dropped,
        alpha=path.alphas[chosen] if len(curves) > 1 else float(path.alphas[chosen[0]]),
        rule=rule,
        curve=curves[0],
        curves=tuple(curves),
        path=path,
        residuals=leaving.all_residuals() if leaving and store_residuals else None,
    )


def _method(problem: Problem, cv: Any, groups: Any) -> Method:
    if cv is None and groups is None:
        if isinstance(problem.data, Moments):
            return "k-fold" if problem.data.folds else "gcv"
        return "loo"
    if not isinstance(cv, str):
        return "k-fold"
    check_choice("cv", cv, ("loo", "gcv"))
    if groups is not None:
        raise ValueError(f"cv={cv!r} cannot keep groups whole; pass a number of folds")
    return "loo" if cv == "loo" else "gcv"


def _is_wide(problem: Problem, method: Method) -> bool:
    if method == "loo":
        table = problem.rows("leave-one-out").table
        return table.n_rows <= table.n_features + problem.fit_intercept
    return problem.route(direct=True) == "dual"


def _fold_curves(errors: FoldErrors, pooled: bool, alphas: Floats) -> list[CVCurve]:
    by_target = errors(alphas)
    return [
        CVCurve.of_folds(alphas, each) for each in ([by_target.mean(0)] if pooled else by_target)
    ]


def _path(
    model: RidgeModel, alphas: Floats, problem: Problem, coding: Coding
) -> tuple[RidgePath, tuple[Floats, Floats]]:
    """Also its coefficients and intercepts with an axis for the targets."""
    coefs = model.coefs(alphas)
    coefs, intercepts = coding.select(coefs), intercepts_about(model.origins[0], coefs)
    target = 0 if problem.schema.single_target else slice(None)
    path = RidgePath(
        alphas=alphas,
        coefs=coefs[:, target],
        intercepts=intercepts[:, target],
        df=(model.values / (model.values + alphas[:, None])).sum(axis=1),
        rss=model.rss(alphas)[:, target],
        reader=Reader(coding, problem.drops_missing, problem.unknown),
        n_obs=model.rows.n_obs,
        n_dropped=model.rows.n_dropped,
    )
    return path, (coefs, intercepts)
