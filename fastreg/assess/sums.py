"""Fits and scores fastreg's linear estimators from sums of rows, without the rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastreg.assess.candidates import Candidates, Fitted
from fastreg.assess.losses import Errors, Score
from fastreg.assess.trials import Answer
from fastreg.data.faults import refuse_no_rows
from fastreg.data.lazy import cached_property
from fastreg.data.schema import Schema
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.selection.resampling import add_chosen
from fastreg.kernels.sums import add_shifted
from fastreg.moments.folds import FoldSums, fill_unseen
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums, merge_sums
from fastreg.selection.fit import each_fold, mean_squares

# The folds of two training sets and a test set.
Draw: TypeAlias = tuple[Integers, Integers, Integers]

MOST_COEFFICIENTS, FEWEST_DRAWS_AT_ONCE = 1 << 18, 16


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
        changes = self.candidates.on_stored_folds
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
        if self.candidates.needs_grid:
            self.candidates.take_grid_from(self.moments([*map(folds.test, range(folds.n_splits))]))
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

    @cached_property
    def _stacked(self) -> Floats:
        """The folds' products, about one shift."""
        products = np.zeros((self.count, *self.folds.total.products.shape))
        for total, part in zip(products, self.parts, strict=True):
            add_shifted(total, self.folds.total.shift, part.products, part.shift)
        return products

    def _total(self, chosen: Integers) -> Sums:
        """Quicker than `_merged`, but without the counts of rows."""
        return Sums(self.folds.total.shift, add_chosen(self._stacked, chosen), 0, 0, 0.0)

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

    def _fill_planes(self, planes: Floats, chosen: Integers) -> bool:
        """With each candidate's `[intercept, coef]` for each target. False if no row is usable."""
        is_plain = self.candidates.few_alphas and not self.schema.categories
        if is_plain and self.candidates.fill_plainly(planes, self._total(chosen)):
            return True
        if (general := self._fit(chosen)) is not None:
            planes[..., 0], planes[..., 1:] = general.intercepts, general.coefs
        return general is not None

    def _pair_squares(self, draws: Sequence[Draw]) -> tuple[Floats, float]:
        """The test sets' total squared errors, of the two fits and of their average; and weight."""
        p, k = self.schema.starts[-1], self.schema.n_targets
        planes = np.zeros((len(draws), 3, len(self.candidates), k, 1 + p))

        def fit(at: int) -> bool:
            (first, second, _), own = draws[at], planes[at]
            return self._fill_planes(own[0], first) and self._fill_planes(own[1], second)

        fitted = np.flatnonzero(self.map(len(draws), fit))
        planes[:, 2] = (planes[:, 0] + planes[:, 1]) / 2
        flat = planes.reshape(len(draws), -1, k, 1 + p)
        coefs, intercepts = flat[..., 1:].copy(), flat[..., 0].copy()
        means, weights = np.zeros(intercepts.shape), np.zeros(len(draws))
        for at in fitted.tolist():
            tested = self._total(draws[at][2])
            if weight := tested.weight:
                means[at], weights[at] = mean_squares(tested, coefs[at], intercepts[at]), weight
        return np.einsum("d,dmk->m", weights, means).reshape(3, -1) / k, weights.sum()

    def pair_errors(self, draws: Sequence[Draw]) -> tuple[Floats, float]:
        """The totals of `Trials.pair_errors` over draws of folds."""
        size = len(self.candidates) * self.schema.n_targets * (1 + self.schema.starts[-1])
        step = max(FEWEST_DRAWS_AT_ONCE, MOST_COEFFICIENTS // size)
        found = [self._pair_squares(draws[at : at + step]) for at in range(0, len(draws), step)]
        f, g, middle = np.sum([squares for squares, _ in found], axis=0)
        # Averaging two fits takes half of their variance off the error.
        variance = np.maximum(f + g - 2 * middle, 0)
        return np.array([(f + g) / 2 - variance, variance]), sum(weight for _, weight in found)
