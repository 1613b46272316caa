"""Trials of fastreg's linear estimators, which copy no large X.

Tall data is read once for all the splits. In wide data, a training set is a vector of weights.
"""

import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.assess.candidates import Candidates, Fitted, Planes
from fastreg.assess.faults import numbering_rows_as
from fastreg.assess.losses import Errors, Loss, Score
from fastreg.assess.rows import Rows, take
from fastreg.assess.sums import SumsTrials
from fastreg.assess.trials import Answer, Task, Trials
from fastreg.data.faults import check_values
from fastreg.data.lazy import cached_property
from fastreg.data.source import Source
from fastreg.data.splits import Folds, Split, Splits, listed, read_splits
from fastreg.estimators.least_squares import LinearRegression
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.products import row_roots
from fastreg.linear.ridge_path import RidgePath
from fastreg.moments.accumulate import summarise
from fastreg.moments.folds import labelled_sums, summarise_splits
from fastreg.moments.sums import Sums, merge_sums
from fastreg.selection.fit import DEFAULT_FOLDS, UnequalScalesWarning, each_fold
from fastreg.selection.ridge import leaves_one_out, ridge_cv

SPLITS_A_PASS = 64


def _distinct(rows: Integers) -> Integers:
    """In order of first appearance."""
    if (rows[1:] > rows[:-1]).all():
        return rows
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


class Reweighted(Trials):
    """Each fit reads all the rows, and gives those outside its training set no weight."""

    def __init__(self, candidates: Candidates, data: Rows, loss: Loss, source: Source) -> None:
        super().__init__(candidates, data, loss)
        self.source = source

    def take_grid(self, splits: Splits | None) -> None:
        self.candidates.take_grid_from(self.data.X, self.data.y, self.data.weights, splits)

    def used_rows(self) -> Flags:
        return row_roots(self.source.table)[0] > 0

    def fit(self, train: Integers) -> Fitted | None:
        data = self.data
        weights = np.bincount(train, minlength=data.n_rows) * data.weights_of(slice(None))
        if not weights.any():
            return None
        changes = {"cv": self._inner_splits(train)} if self.candidates.selects else {}
        return self.candidates.fit_linear(data.X, data.y, weights, **changes)

    def _inner_cv(self, train: Integers) -> Any:
        """What the estimator's `cv` means on these rows. The repeats of a row stay in one fold."""
        estimator, groups = self.candidates.estimator, self.data.groups
        cv = estimator.cv
        if self.candidates.is_ridge and leaves_one_out(cv, groups, estimator.standardize):
            return "loo"
        if cv is None:
            labels = train if groups is None else groups[train]
            cv = max(2, min(DEFAULT_FOLDS, int(np.count_nonzero(np.bincount(labels)))))
        return Folds(int(cv)) if isinstance(cv, Integral) else cv

    def _inner_splits(self, train: Integers) -> object:
        """The estimator's own splits of the training rows, as numbered among all the rows."""
        if isinstance(cv := self._inner_cv(train), str):
            return cv
        train, groups = _distinct(train), self.data.groups
        stand_in = np.empty((len(train), 0))
        splits = read_splits(cv, len(train), stand_in, self.data.y[train], take(groups, train))
        return [(train[inner], train[held]) for inner, held in listed(splits, len(train))]

    def _as_read_by(self, planes: Planes) -> Source:
        schema, drops = planes.reader.coding.schema, self.candidates.drops_missing
        return Source(schema, self.data.n_rows, self.source.features, [], None, drops, spare=True)

    def predict(self, fitted: Fitted, rows: Integers) -> Floats:
        each = [planes.predict(self._as_read_by(planes), rows) for planes in fitted.models]
        predictions = each[0] if len(each) == 1 else np.concatenate(each)
        if not self.candidates.drops_missing and not np.isfinite(predictions[0].sum()):
            check_values(self.source)
        return predictions

    def map(self, function: Callable[[Task], Answer], tasks: Sequence[Task]) -> list[Answer]:
        return each_fold(len(tasks), lambda at: function(tasks[at]), self.source.table.n_features)

    def leave_one_out(self) -> Errors:
        """By the closed form of least squares and ridge, where that equals the refits."""
        candidates, data, table = self.candidates, self.data, self.source.table
        alphas, estimator = candidates.ridge_alphas(), candidates.estimator
        # Which least-squares solution is the shortest depends on the reference levels.
        ties = self.source.schema.categories and table.n_rows <= table.n_features + 1
        if alphas is None or (ties and isinstance(estimator, LinearRegression)):
            return super().leave_one_out()
        self.route = "formula"
        by_row = self.loss != "squared" or len(alphas) == 1
        with warnings.catch_warnings(action="ignore", category=UnequalScalesWarning):
            fit = ridge_cv(
                data.X,
                data.y,
                alphas,
                cv="loo",
                sample_weight=data.weights,
                store_residuals=by_row,
                fit_intercept=estimator.fit_intercept,
                categorical=estimator.categorical,
                missing=estimator.missing,
            )
        places = np.searchsorted(-fit.curve.alphas, -alphas)
        assert isinstance(fit.path, RidgePath)
        weight = (row_roots(table)[0] ** 2).sum()
        train = fit.path.rss.reshape(len(alphas), -1).mean(axis=1)[places] / weight
        if fit.residuals is None:
            mean, stderr = fit.curve.mean[places], fit.curve.stderr[places]
            return Errors(mean, stderr, train, mean[:, None])
        residuals = fit.residuals.reshape(data.n_rows, len(alphas), -1).swapaxes(0, 1)[places]
        losses, weights = self.losses(np.arange(data.n_rows), data.targets - residuals)
        losses[:, weights == 0] = np.nan
        return self.left_out_errors(losses, train if self.loss == "squared" else None)


class Copied(Reweighted):
    """For an X that is smaller than the sums of its folds: each fit gets a copy of its rows."""

    @cached_property
    def _used(self) -> Flags:
        return self.used_rows()

    def fit(self, train: Integers) -> Fitted | None:
        if not len(train := train[self._used[train]]):
            return None
        data = self.data.take(train)
        with numbering_rows_as(train):
            return self.candidates.fit_linear(data.X, data.y, data.weights)


class _FromSums(Reweighted):
    def __init__(self, candidates: Candidates, data: Rows, loss: Loss, source: Source) -> None:
        super().__init__(candidates, data, loss, source)
        self.on_sums = SumsTrials(candidates, source.schema)

    def _fit_parts(self, *parts: Sums) -> Fitted | None:
        if (fit := self.on_sums.fit(*parts)) is None:
            return None
        known = fit.error(fit.train) if self.loss == "squared" else None
        return fit.fitted._replace(train_error=known)


class NestedSummaries(_FromSums):
    """An estimator that selects by dealt folds gets their sums, from one pass a training set."""

    def fit(self, train: Integers) -> Fitted | None:
        cv, scoring = self._inner_cv(train), getattr(self.candidates.estimator, "scoring", None)
        needs_rows = self.data.groups is not None or scoring is not None
        if needs_rows or not isinstance(cv, Folds) or len(_distinct(train)) < len(train):
            return super().fit(train)
        self.route = "summaries"
        cv.check_rows(len(train))
        labels = np.full(self.data.n_rows, -1)
        labels[train] = cv.labels(len(train))
        training = ~np.eye(cv.n_splits, dtype=bool)
        return self._fit_parts(*labelled_sums(self.source, labels, training))


class Summaries(_FromSums):
    """Each fit reads the sums of its training rows, and squared errors come from sums too."""

    route = "summaries"

    def _sums(self, rows: Integers) -> Sums:
        return summarise(self.source, rows).sums

    def fit(self, train: Integers) -> Fitted | None:
        return self._fit_parts(self._sums(train)) if len(train) else None

    def errors(self, splits: Splits) -> Errors:
        if isinstance(splits, Folds) and self.loss == "squared":
            # The one pass serves a default grid as well.
            return Errors.of_folds(self.on_sums.scores(summarise_splits(self.source, splits)))
        return super().errors(splits)

    def scores(self, splits: Sequence[Split], with_training: bool = True) -> list[Score]:
        if self.loss != "squared":
            return super().scores(splits, with_training)
        scores = []
        for start in range(0, len(splits), SPLITS_A_PASS):
            batch = [splits[at] for at in range(start, min(start + SPLITS_A_PASS, len(splits)))]
            scores += self.on_sums.scores(summarise_splits(self.source, batch))
        return scores

    def growing_errors(self, splits: list[Split], sizes: Integers) -> list[Errors]:
        """Each larger training set adds its new rows to the sums of the one before."""
        if self.loss != "squared" or len(splits) == 1:
            return super().growing_errors(splits, sizes)

        def grow(split: Split) -> list[Score]:
            if not len(split.test):
                return [Score.absent(1)] * len(sizes)
            test = self._sums(split.test)
            scores, train = [], list[Sums]()
            for added in np.split(split.train, sizes)[:-1]:
                train = [merge_sums([*train, self._sums(np.sort(added))])]
                scores.append(self.on_sums.score(self.on_sums.fit(*train), test))
            return scores

        return [Errors.of_folds(scores) for scores in zip(*self.map(grow, splits), strict=True)]
