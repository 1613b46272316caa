"""Scores every degree from the sums of the highest, whose terms come by rising degree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from fastreg.data.schema import Schema
from fastreg.kernels.arrays import Floats, Integers
from fastreg.linear.fit import LinearFit, frozen
from fastreg.linear.primal import solve
from fastreg.moments.coding import against_references
from fastreg.moments.equations import Equations
from fastreg.moments.folds import FoldSums, fill_unseen
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums
from fastreg.selection.curve import RULES, Rule, choose, mean_and_error
from fastreg.selection.fit import each_fold, mean_squares, training_sums

FitOfMoments: TypeAlias = Callable[[Moments], LinearFit]

# Degrees whose errors differ by less than this share of y's variance tie, so the lower one wins.
ROUNDING = 1e-22
# As do those that differ by this share of the error.
TIE = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class DegreeCurve:
    """The held-out mean squared error of each degree. `fold_errors` is (degrees, folds)."""

    degrees: Integers
    mean: Floats
    stderr: Floats
    fold_errors: Floats

    def degree(self, rule: Rule = "min") -> int:
        chosen = self.mean[choose(self.mean, self.stderr)[RULES.index(rule)]]
        return int(self.degrees[(self.mean <= chosen * (1 + TIE)).argmax()])

    def __repr__(self) -> str:
        return f"DegreeCurve(degrees 0 to {self.degrees[-1]}, least error at {self.degree()})"


@dataclass(frozen=True)
class Nested:
    """Sums over the categories and then the terms, which can be cut after any number of terms."""

    schema: Schema
    weighted: bool
    drops_missing: bool

    def moments(self, parts: Sequence[Sums], n_terms: int) -> Moments:
        n_inputs = len(self.schema.categories) + n_terms
        schema = replace(self.schema, n_inputs=n_inputs, names=self.schema.input_names[:n_inputs])
        cut = [_leading(part, schema.starts[-1]) for part in parts]
        return Moments.of_sums(schema, cut, self.weighted, self.drops_missing)

    def least_squares(self, train: Sums, test: Sums, sizes: Sequence[int]) -> Floats:
        schema, means = self.schema, train.means
        kept = against_references(schema, means, True, None).select(np.arange(train.n_features))
        n_levels = len(kept) - (schema.n_inputs - len(schema.categories))
        coefs = np.zeros((len(sizes), schema.n_targets, train.n_features))
        for of_size, n_terms in zip(coefs, sizes, strict=True):
            if len(features := kept[: n_levels + n_terms]):
                equations = Equations.from_sums(train, True, features)
                of_size[:, features] = solve(equations, equations.factor).coefs
        origins = Equations.from_sums(train, True).origins
        return mean_squares(test, fill_unseen(coefs, schema, means), None, origins).mean(axis=1)

    def by_estimator(
        self, fit: FitOfMoments, train: Sequence[Sums], test: Sums, size: int
    ) -> float:
        moments = self.moments(train, size)
        model, place = fit(moments), {name: at for at, name in enumerate(moments.names)}
        coefs = np.zeros((1, len(model.coefs), test.n_features))
        coefs[0][:, [place[name] for name in model.names]] = model.coefs
        fill_unseen(coefs, moments.schema, moments.sums.means)
        return float(mean_squares(test, coefs, model.intercepts[None]).mean())


def _leading(sums: Sums, n_features: int) -> Sums:
    lead, old_lead = n_features + 1, sums.n_features + 1
    rows = np.r_[:lead, old_lead : len(sums.shift)]
    products = np.ascontiguousarray(sums.products[:, rows[:, None], np.r_[:lead, old_lead]])
    products[:, :lead, lead] = 0
    return sums._replace(shift=sums.shift[rows], products=products)


def score_degrees(
    nested: Nested,
    folds: FoldSums,
    sizes: Sequence[int],
    fit: FitOfMoments | None,
    in_parts: bool,
) -> DegreeCurve:
    """`sizes[d]` is the number of terms of degree d; `fit` is None for least squares.

    With `in_parts`, `fit` gets the other folds apart, so that it can cross-validate in turn.
    """
    count = folds.n_splits
    if fit is None:
        fewest = min(training_sums(folds, index).n_obs for index in range(count))
        sizes = [size for size in sizes if size < fewest]

    def score(index: int) -> Floats:
        train, test = training_sums(folds, index), folds.test(index)
        if fit is None:
            return nested.least_squares(train, test, sizes)
        parts = [folds.test(i) for i in range(count) if i != index] if in_parts else [train]
        errors = [nested.by_estimator(fit, parts, test, size) for size in sizes[1:]]
        return np.r_[nested.least_squares(train, test, [0]), errors]

    errors = np.transpose(each_fold(count, score, sizes[-1] if fit is None else 0))
    errors = np.maximum(errors, ROUNDING * errors[0])
    return DegreeCurve(np.arange(len(sizes)), *map(frozen, (*mean_and_error(errors), errors)))
