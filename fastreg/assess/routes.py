"""Chooses the cheapest way to try an estimator that gives the answer of plain refits."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.assess.candidates import Candidates
from fastreg.assess.linear import Copied, NestedSummaries, Reweighted, Summaries
from fastreg.assess.losses import Errors, Loss, measure_of
from fastreg.assess.refits import Refits
from fastreg.assess.rows import Rows, holds_only_sums
from fastreg.assess.splits import read_cv
from fastreg.assess.sums import StoredFolds
from fastreg.assess.trials import Trials
from fastreg.data.frames import as_frame
from fastreg.data.inputs import Targets, read_columns
from fastreg.data.leaks import warn_if_leaked
from fastreg.data.source import training_source
from fastreg.data.splits import Folds
from fastreg.estimators.base import two_dimensional
from fastreg.linear.problem import Problem
from fastreg.moments.moments import Moments
from fastreg.selection.fit import DEFAULT_FOLDS
from fastreg.selection.ridge_folds import in_row_space
from fastreg.selection.ridge_models import WideRidge

FEW_COLUMNS, ROWS_A_COLUMN_FOR_SUMS = 100, 4
MOST_SEARCHED_ON_SUMS = 1000


def trials_for(candidates: Candidates, data: Rows, loss: Loss, n_jobs: int | None) -> Trials:
    if candidates.reads_all and (names := data.target_names) and (frame := as_frame(data.X)):
        # The fits get y without its name, and so cannot notice this.
        alike = read_columns(frame, [at for at, name in enumerate(frame.names) if name in names])
        targets = Targets([*data.targets.T], len(names), False, names)
        warn_if_leaked(alike._replace(n_columns=len(frame.names)), targets)
    if not candidates.is_linear:
        return Refits(candidates, data, loss, n_jobs)
    reading = candidates.estimator.categorical, candidates.estimator.missing
    problem = Problem(two_dimensional(data.X), data.y, data.weights, True, *reading, "average")
    source, route = problem.rows("this"), problem.route()
    p = source.table.n_features
    # On so many columns, a search reads the rows instead of forming their cross-products.
    if candidates.searches and (route != "primal" or p > MOST_SEARCHED_ON_SUMS):
        return Refits(candidates, data, loss, n_jobs)
    if route == "primal":
        kind: type[Reweighted] = NestedSummaries if candidates.selects else Summaries
        # The sums of a fold hold two numbers for each pair of columns, and all of them get merged.
        is_squarish = p > FEW_COLUMNS and data.n_rows < ROWS_A_COLUMN_FOR_SUMS * p
        if kind is Summaries and is_squarish and not source.schema.categories:
            kind = Copied
        return kind(candidates, data, loss, source)
    if route == "iterative" and candidates.is_ridge:
        # X is too large to decompose, as a path or leave-one-out would.
        candidates.shares_path = False
        if candidates.selects and candidates.estimator.cv is None and data.groups is None:
            candidates.estimator.cv = DEFAULT_FOLDS
    if route == "dual" and candidates.is_plain_ridge and not source.schema.categories:
        data = _rotated(data, WideRidge(source, candidates.estimator.fit_intercept, False))
        source = training_source(data.X, data.y, data.weights, missing=reading[1])
    return Reweighted(candidates, data, loss, source)


def _rotated(data: Rows, whole: WideRidge) -> Rows:
    """Wide rows in n + 1 columns, from which ridge makes the same predictions."""
    # Still wider than tall, so that each fit works on XX', which has full rank.
    X = np.zeros((data.n_rows, data.n_rows + 1))
    X[:, : len(whole.values)] = np.asarray(in_row_space(whole).features[0])
    return replace(data, X=X, weights=data.weights_of(slice(None)) * (whole.rows.roots > 0))


def stored_folds(
    candidates: Candidates, X: Any, columns: tuple[Any, ...], cv: Any, loss: Loss, seed: int
) -> StoredFolds:
    """The folds of a `Moments`, or of one read of a scan. `columns` are y, weights and groups."""
    y, weights, groups = columns
    estimator, is_scan = candidates.estimator, not isinstance(X, Moments)
    for needs_rows, what in (
        (not candidates.fits_sums, f"this {candidates.name}"),
        (loss != "squared", "this loss"),
        (groups is not None, "groups"),
        (not isinstance(cv, Integral | Folds | None), f"cv={cv!r}"),
        (seed != 0 and not is_scan, "seed"),
    ):
        if needs_rows:
            raise ValueError(f"{what} needs the rows in memory, not a Moments or a scan")
    if is_scan:
        if not isinstance(cv, Folds):
            cv = Folds(DEFAULT_FOLDS if cv is None else cv, seed)
        reading = {"categorical": estimator.categorical, "missing": estimator.missing}
        X = Moments.from_data(X, y, weights, folds=cv, **reading)
    elif y is not None or weights is not None:
        raise ValueError("a Moments already holds y and sample_weight; do not pass them")
    return StoredFolds(candidates, X, cv)


def held_out_errors(
    candidates: Candidates,
    X: Any,
    columns: tuple[Any, ...],
    cv: Any,
    loss: Loss,
    seed: int,
    n_jobs: int | None,
) -> tuple[Errors, dict[str, Any]]:
    """The errors, and the fields of a `Report` on them."""
    about = {"estimator": candidates.name, "measure": measure_of(loss)}
    if holds_only_sums(X):
        folds = stored_folds(candidates, X, columns, cv, loss, seed)
        return folds.errors(), about | {"scheme": folds.scheme, "route": "summaries"}
    data = Rows.read(X, *columns)
    splits, scheme = read_cv(cv, data, seed, columns[2])
    trials = trials_for(candidates, data, loss, n_jobs)
    return trials.errors(splits), about | {"scheme": scheme, "route": trials.route}
