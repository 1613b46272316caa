"""Training and test error against the number of rows, or against a parameter."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.assess.candidates import Candidates
from fastreg.assess.faults import advising_the_estimator
from fastreg.assess.losses import Loss, measure_of
from fastreg.assess.results import ComplexityCurve, LearningCurve, Route
from fastreg.assess.routes import held_out_errors, stored_folds, trials_for
from fastreg.assess.rows import Rows, holds_only_sums
from fastreg.assess.splits import read_cv, seeded
from fastreg.data.arrays import as_numbers
from fastreg.data.splits import EachRow, Split, listed
from fastreg.kernels.arrays import Integers

FEWEST_ROWS = 10
ROWS_A_COLUMN = 3


@advising_the_estimator()
def complexity_curve(
    estimator: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    parameter: str = "alpha",
    values: Any = None,
    cv: Any = None,
    groups: Any = None,
    loss: Loss = "squared",
    seed: int = 0,
    n_jobs: int | None = None,
) -> ComplexityCurve:
    """Errors at each of the `values` of a penalty, degree, size or any other `parameter`.

    Name it as `set_params` does. For the alpha of `Ridge`, `Lasso` and `ElasticNet`, `values` may
    be a count, 50 by default. The grid then comes from the data, and is extended if need be to
    contain the least error. The size of a `SubsetRegression` takes every value by default.
    The other arguments are those of `cross_validate`.
    """
    if not isinstance(parameter, str):
        raise TypeError(f"parameter must be the name of a parameter, not {parameter!r}")
    candidates = Candidates(estimator, parameter, values)
    columns = y, sample_weight, groups
    errors, about = held_out_errors(candidates, X, columns, cv, loss, seed, n_jobs)
    return ComplexityCurve(
        parameter=parameter,
        values=candidates.values,
        train_error=errors.train,
        test_error=errors.test,
        stderr=errors.stderr,
        **about,
    )


def _read_sizes(sizes: Any, most: int, n_columns: int) -> Integers:
    if isinstance(sizes, Integral) and int(sizes) > 0:
        fewest = min(max(min(ROWS_A_COLUMN * n_columns, most / 10), FEWEST_ROWS), most)
        return np.unique(np.geomspace(most, fewest, int(sizes)).round().astype(np.int64))
    given = as_numbers(sizes, "sizes")
    are_shares = given.dtype.kind == "f" and bool((given <= 1).all())
    counts = np.ceil(given * most - 1e-9) if are_shares else given
    if given.ndim != 1 or not len(given) or not ((counts > 0) & (counts <= most)).all():
        raise ValueError(
            f"sizes must be a count, or list shares up to 1.0 or numbers of rows up to {most:,}, "
            f"not {sizes!r}"
        )
    return np.unique(np.ceil(counts).astype(np.int64))


@advising_the_estimator()
def learning_curve(
    estimator: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    sizes: Any = 10,
    cv: Any = None,
    groups: Any = None,
    loss: Loss = "squared",
    seed: int = 0,
    n_jobs: int | None = None,
) -> LearningCurve:
    """Errors of fits to ever larger random parts of each training set.

    `sizes` is a count, spaced geometrically; or lists numbers of rows, or shares of the smallest
    training set. A Moments or a scan offers only whole folds, and rounds the sizes to them. The
    other arguments are those of `cross_validate`.
    """
    candidates, measure = Candidates(estimator), measure_of(loss)
    route: Route
    if holds_only_sums(X):
        folds = stored_folds(candidates, X, (y, sample_weight, groups), cv, loss, seed)
        each, most = folds.folds.total.n_obs / folds.count, folds.count - 1
        if isinstance(sizes, Integral) and int(sizes) > 0:
            wanted = np.linspace(most, folds.fewest, int(sizes))
        else:
            wanted = _read_sizes(sizes, math.ceil(each * most), 1) / each
        taken = np.unique(wanted.round().clip(folds.fewest, most)).astype(np.int64)
        points = [folds.errors(count) for count in taken.tolist()]
        counts, scheme, route = (taken * each).round().astype(np.int64), folds.scheme, "summaries"
    else:
        data = Rows.read(X, y, sample_weight, groups)
        found, scheme = read_cv(cv, data, seed, groups)
        if isinstance(found, EachRow):
            raise ValueError('a learning curve needs folds or a hold-out, not cv="loo"')
        trials = trials_for(candidates, data, loss, n_jobs)
        used, random = trials.used_rows(), seeded(seed)
        splits = [
            Split(random.permutation(train[used[train]]), test)
            for train, test in listed(found, data.n_rows)
        ]
        most = min(len(train) for train, _ in splits)
        if not most:
            raise ValueError("cv leaves no usable rows to train on")
        counts = _read_sizes(sizes, most, [*getattr(data.X, "shape", ())[1:], 1][0])
        points, route = trials.growing_errors(splits, counts), trials.route
    return LearningCurve(
        sizes=counts,
        train_error=np.concatenate([point.train for point in points]),
        test_error=np.concatenate([point.test for point in points]),
        stderr=np.concatenate([point.stderr for point in points]),
        estimator=candidates.name,
        measure=measure,
        scheme=scheme,
        route=route,
    )
