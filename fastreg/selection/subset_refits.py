"""Greedy search for any estimator and score, by refitting. Imported only when one is passed."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from fastreg.data.arrays import is_sparse
from fastreg.data.categories import Coded
from fastreg.data.frames import as_frame
from fastreg.data.inputs import whole
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.data.splits import listed
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.subsets.walk import Measure, Walk
from fastreg.linear.ols import ols
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.columns import is_matched_by_name
from fastreg.linear.subsets.exact import Terms
from fastreg.linear.subsets.search import Findings, Plan
from fastreg.selection.fit import check_training, splits_of
from fastreg.selection.subset_runs import Candidates, Holdout, Searched, fit_subsets


class Rows(NamedTuple):
    """X as the caller holds it, with y and the weights as arrays."""

    X: Any
    y: Any
    weights: Floats | None

    @classmethod
    def of(cls, X: Any, source: Source) -> "Rows":
        """`source` is X as it was read, with its y and weights."""
        weights = None if source.weights is None else whole(source.weights)
        return cls(indexable(X), np.ravel(whole(source.targets[0])), weights)

    def take(self, rows: Integers) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(_safe_indexing(self.X, rows), self.y[rows], weights)

    def arguments(
        self, schema: Schema, columns: Integers
    ) -> tuple[tuple[Any, Any], dict[str, Any]]:
        weighted = {} if self.weights is None else {"sample_weight": self.weights}
        return (take_columns(self.X, schema, columns), self.y), weighted


def indexable(X: Any) -> Any:
    if isinstance(X, Source):  # the terms of a basis
        panels: Any = X.features
        return np.column_stack([_labels(p) if isinstance(p, Coded) else p for p in panels])
    return X.tocsr() if is_sparse(X) else np.asarray(X) if as_frame(X) is None else X


def _labels(column: Coded) -> Any:
    return np.array([*column.values, None], object)[np.maximum(column.codes, -1)]


def take_columns(X: Any, schema: Schema, columns: Integers) -> Any:
    """In X's own kind of container; by name if both have names."""
    frame = as_frame(X)
    if schema.names and frame is not None and is_matched_by_name(schema, frame):
        if absent := [schema.names[j] for j in columns if schema.names[j] not in frame.names]:
            raise ValueError(f"X lacks columns that the model was fitted on: {absent}")
        columns = np.array([frame.names.index(schema.names[j]) for j in columns], np.int64)
    if type(X) is np.ndarray and X.flags.c_contiguous:
        return X.take(columns, axis=1)
    return _safe_indexing(indexable(X), columns.tolist(), axis=1)


class _LeastSquares(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """What `scoring` scores if there is no `estimator`."""

    def __init__(self, fit_intercept: bool = True, categorical: Any = None) -> None:
        self.fit_intercept, self.categorical = fit_intercept, categorical

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.result_ = ols(X, y, sample_weight, self.fit_intercept, categorical=self.categorical)
        return self

    def predict(self, X: Any) -> Floats:
        return self.result_.predict(X)


class _OutOfTime(Exception):
    pass


class Refits(Measure):
    """Minus the mean held-out score. The empty subset has none."""

    def __init__(
        self,
        candidates: Candidates,
        pairs: list[tuple[Rows, Rows]],
        estimator: Any,
        scoring: Any,
        clock: Clock,
    ) -> None:
        super().__init__(len(candidates.columns))
        self.candidates, self.pairs, self.clock = candidates, pairs, clock
        self.estimator = estimator
        self.scorer = check_scoring(_LeastSquares() if estimator is None else estimator, scoring)
        self.errors: dict[Terms, Floats] = {}
        self.settled: list[Terms] = []

    def _unfitted(self, columns: Integers) -> Any:
        if self.estimator is not None:
            return clone(self.estimator)
        categories = self.candidates.whole.categories
        categorical = [at for at, j in enumerate(columns.tolist()) if j in categories]
        return _LeastSquares(self.candidates.problem.fit_intercept, categorical or None)

    def _error(self, columns: Integers, train: Rows, test: Rows) -> float:
        if any(self.settled) and self.clock.is_up():
            raise _OutOfTime
        self.clock.report(f"{len(self.errors):,} subsets scored, now of {len(columns)} columns")
        data, weighted = train.arguments(self.candidates.whole, columns)
        model = self._unfitted(columns).fit(*data, **weighted)
        data, weighted = test.arguments(self.candidates.whole, columns)
        return -float(self.scorer(model, *data, **weighted))

    def value(self, terms: Terms) -> float:
        if not terms:
            return np.inf
        if terms not in self.errors:
            columns = self.candidates.columns[list(terms)]
            # Every clone has the parameters that the first subset's fits have checked.
            with config_context(skip_parameter_validation=bool(self.errors) or None):
                errors = np.array([self._error(columns, *pair) for pair in self.pairs])
            if not np.isfinite(errors).all():
                names = [self.candidates.whole.input_names[j] for j in columns]
                raise ValueError(f"scoring gave {(-errors).tolist()} for the columns {names}")
            self.errors[terms] = errors
        return float(self.errors[terms].mean())


def _pairs(candidates: Candidates, holdout: Holdout, estimator: Any) -> list[tuple[Rows, Rows]]:
    """The training and test rows of each split, without those that are dropped."""
    source, weights = candidates.problem.rows("estimator or scoring"), candidates.row_weights
    rows = Rows.of(holdout.X, source)
    if holdout.criterion == "validation":
        with holdout.validation_rows(candidates, np.arange(len(candidates.columns))) as held:
            tested = held.problem.rows("estimator or scoring")
            held_rows = Rows.of(holdout.validation_arguments()[0], tested)
            return [
                (
                    rows.take(np.flatnonzero(weights)),
                    held_rows.take(np.flatnonzero(held.row_weights)),
                )
            ]
    # Picking and checking a frame's columns can take longer than the fit. A pipeline may need them.
    schema, settings = candidates.whole, {} if estimator is None else estimator.get_params()
    is_simple = not any("__" in name for name in settings)
    is_frame = as_frame(holdout.X) is not None
    if is_simple and is_frame and not schema.categories and candidates.schema is schema:
        panels: Any = source.features
        matrix = np.column_stack([whole(panel) for panel in panels])
        rows = rows._replace(X=np.asfortranarray(matrix, np.float64))
    splits = splits_of(candidates.problem, holdout.cv, holdout.X, holdout.y, holdout.groups)
    pairs = []
    for index, split in enumerate(listed(splits, len(weights))):
        train, test = (part[weights[part] > 0] for part in split)
        check_training(len(train), index)
        if len(test):
            pairs.append((rows.take(train), rows.take(test)))
    if not pairs:
        raise ValueError("cv holds out no row that can be scored")
    return pairs


def run_refits(
    candidates: Candidates, plan: Plan, holdout: Holdout, clock: Clock, estimator: Any, scoring: Any
) -> Searched:
    if not plan.sizes[-1]:
        raise ValueError("an estimator needs a column, so size and max_size must be 1 or more")
    measure = Refits(candidates, _pairs(candidates, holdout, estimator), estimator, scoring, clock)
    walk = Walk(measure, plan.forced, plan.sizes[-1], plan.n_best, clock)
    measure.settled = walk.subsets
    with suppress(_OutOfTime):
        walk.run(plan.method)
    by_size = measure.by_size([terms for terms in walk.subsets if terms], plan.n_best)
    # A backward search that ran out of time may not have come down to the sizes wanted.
    lists = [by_size[size] for size in by_size if size in plan.sizes] or [by_size[min(by_size)]]
    searched, subsets = fit_subsets(candidates, plan, [terms for kept in lists for terms in kept])
    restated = iter(subsets)
    ranked = {len(kept[0]): [next(restated) for _ in kept] for kept in lists}
    errors = np.array([measure.errors[kept[0]] for kept in lists])
    return searched._replace(findings=Findings(ranked), fold_errors=errors)
