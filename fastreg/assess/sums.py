"""Fits and scores fastreg's linear estimators from sums of rows, without the rows."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastreg.assess.candidates import Candidates, Fitted
from fastreg.assess.losses import Errors, Score
from fastreg.assess.trials import Answer
from fastreg.data.faults import refuse_no_rows
from fastreg.data.schema import Schema
from fastreg.data.splits import Folds
from fastreg.kernels.arrays import Floats, Integers
from fastreg.moments.folds import FoldSums, fill_unseen
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums, merge_sums
from fastreg.selection.fit import each_fold, mean_squares


class SumsFit(NamedTuple):
    """m models over all the features: `coefs` is (m, k, p) and `intercepts` is (m, k)."""

    coefs: Floats
    intercepts: Floats
    train: Sums
    fitted: Fitted

    def error(self, sums: Sums) -> Floats:
        return mean_squares(sums, self.coefs, self.intercepts).mean(axis=1)


class SumsTrials:
    def __init__(self, candidates: Candidates, schema: Schema) -> None:
        self.candidates, self.schema = candidates, schema

    def moments(self, parts: Sequence[Sums]) -> Moments:
        return Moments.of_sums(self.schema, parts, True, self.candidates.drops_missing)

    def fit(self, *parts: Sums) -> SumsFit | None:
        """An estimator that selects takes the parts as its folds. None if no row is usable."""
        moments = self.moments(parts)
        if not moments.n_obs:
            return None
        changes: dict[str, Any] = {}
        if self.candidates.selects and isinstance(self.candidates.estimator.cv, Integral | Folds):
            changes["cv"] = None
        fitted, train = self.candidates.fit_linear(moments, **changes), moments.sums
        intercepts = np.concatenate([planes.intercepts for planes in fitted.models])
        coefs, start = np.zeros((*intercepts.shape, train.n_features)), 0
        for reader, _, own in fitted.models:
            features = slice(None) if reader.coding.features is None else reader.coding.features
            coefs[start : start + len(own), :, features] = own
            start += len(own)
        return SumsFit(fill_unseen(coefs, self.schema, train.means), intercepts, train, fitted)

    def score(self, fit: SumsFit | None, test: Sums) -> Score:
        if fit is None:
            return Score.absent(len(self.candidates))
        return Score(fit.error(test), fit.error(fit.train), fit.fitted.chosen)

    def map(self, count: int, task: Callable[[int], Answer]) -> list[Answer]:
        return each_fold(count, task, self.schema.starts[-1])

    def scores(self, folds: FoldSums) -> list[Score]:
        if not folds.total.n_obs:
            refuse_no_rows(folds.total.n_dropped, True)
        self.candidates.take_grid_from(self.moments([folds.total]))
        return self.map(
            folds.n_splits, lambda at: self.score(self.fit(folds.train(at)), folds.test(at))
        )


class StoredFolds(SumsTrials):
    """Trials on the folds of a `Moments`: every training or test set is a list of their numbers."""

    def __init__(self, candidates: Candidates, moments: Moments, cv: Any = None) -> None:
        super().__init__(candidates, moments.schema)
        self.folds = moments.fold_sums(cv)
        self.count = self.folds.n_splits
        self.parts = [self.folds.test(index) for index in range(self.count)]
        self.scheme = f"{self.count}-fold cross-validation"
        self.fewest = 2 if candidates.selects else 1
        if self.count <= self.fewest:
            raise ValueError("nested cross-validation needs a Moments with 3 folds or more")
        candidates.take_grid_from(moments)

    def _merged(self, chosen: Integers) -> Sums:
        return merge_sums([self.parts[index] for index in chosen])

    def _fit(self, chosen: Integers) -> SumsFit | None:
        if not self.candidates.selects:
            return self.fit(self._merged(chosen))
        return self.fit(*(self._merged(chosen[chosen == index]) for index in np.unique(chosen)))

    def errors(self, count: int | None = None) -> Errors:
        """Test each fold on a fit to the `count` folds after it, by default all the others."""
        if count is None and not self.candidates.selects:
            return Errors.of_folds(self.scores(self.folds))

        def score(held: int) -> Score:
            fit = self._fit((held + 1 + np.arange(count or self.count - 1)) % self.count)
            return self.score(fit, self.parts[held])

        return Errors.of_folds(self.map(self.count, score))

    def pair_errors(
        self, first: Integers, second: Integers, test: Integers
    ) -> tuple[Floats, float]:
        """See `Trials.pair_errors`."""
        f, g, tested = self._fit(first), self._fit(second), self._merged(test)
        if f is None or g is None or not tested.n_obs:
            return np.zeros((2, len(self.candidates))), 0.0
        middle = f._replace(
            coefs=(f.coefs + g.coefs) / 2, intercepts=(f.intercepts + g.intercepts) / 2
        )
        # Averaging two fits takes half of their variance off the error.
        each = (f.error(tested) + g.error(tested)) / 2
        variance = np.maximum(2 * (each - middle.error(tested)), 0)
        return np.array([each - variance, variance]) * tested.weight, tested.weight
