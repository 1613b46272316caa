"""Scores every degree from the sums of the highest, whose terms come by rising degree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from fastreg.data.schema import Schema
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.basis.nested import leading_fits
from fastreg.linear.fit import LinearFit, frozen
from fastreg.linear.primal import solve
from fastreg.moments.coding import against_references
from fastreg.moments.equations import Equations
from fastreg.moments.folds import FoldSums, fill_unseen
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums
from fastreg.selection.curve import RULES, Rule, choose, mean_and_error
from fastreg.selection.fit import each_fold, kept, mean_squares, training_sums

FitOfMoments: TypeAlias = Callable[[Moments], LinearFit]

# Degrees whose errors differ by less than this share of y's variance tie, so the lower one wins.
ROUNDING = 1e-22
# As do those that differ by this share of the error.
TIE = 1e-9
# Up to this, a solution without refinement errs by far less than either.
LARGEST_SHARED_INFLATION = 1e5


@dataclass(frozen=True, eq=False, repr=False)
class DegreeCurve:
    """The held-out mean squared error of each of the `degrees`.

    `mean` and `stderr` are over the folds, and `fold_errors` has shape (degrees, folds).
    """

    degrees: Integers
    mean: Floats
    stderr: Floats
    fold_errors: Floats

    def degree(self, rule: Rule = "min") -> int:
        """The degree with the least error; or with "1se", the lowest within its standard error."""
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
        schema, used = self.schema, np.arange(train.n_features)
        if schema.categories:
            used = against_references(schema, train.means, True, None).select(used)
        n_levels = len(used) - (schema.n_inputs - len(schema.categories))
        counts = [n_levels + size for size in sizes]
        used = used[: counts[-1]]
        equations = Equations.from_sums(train, True)
        if len(used) == train.n_features:
            coefs = _solve_nested(equations, counts)
        else:
            coefs = np.zeros((len(sizes), schema.n_targets, train.n_features))
            coefs[..., used] = _solve_nested(equations.select(used), counts)
            fill_unseen(coefs, schema, train.means)
        return mean_squares(test, coefs, None, equations.origins).sum(axis=1) / schema.n_targets

    def by_estimator(
        self, fit: FitOfMoments, train: Sequence[Sums], test: Sums, size: int
    ) -> float:
        moments = self.moments(train, size)
        model, place = fit(moments), {name: at for at, name in enumerate(moments.names)}
        coefs = np.zeros((1, len(model.coefs), test.n_features))
        coefs[0][:, [place[name] for name in model.names]] = model.coefs
        fill_unseen(coefs, moments.schema, moments.sums.means)
        return float(mean_squares(test, coefs, model.intercepts[None]).mean())


def _solve_nested(equations: Equations, counts: Sequence[int]) -> Floats:
    """The least-squares coefficients of the first so many features, padded with zeros."""
    if equations.n_features:
        _, _, whitener, inflation = equations.rough_factor
        is_accurate = inflation <= LARGEST_SHARED_INFLATION
        if is_accurate and (coefs := leading_fits(equations.cross, whitener, counts)) is not None:
            return coefs
    coefs = np.zeros((len(counts), *equations.cross.shape))
    for of_count, count in zip(coefs, counts, strict=True):
        if count:
            leading = equations.select(np.arange(count))
            of_count[:, :count] = solve(leading, leading.factor).coefs
    return coefs


def _leading(sums: Sums, n_features: int) -> Sums:
    lead, old_lead = n_features + 1, sums.n_features + 1
    rows = [*range(lead), *range(old_lead, len(sums.shift))]
    products = sums.products.take(rows, axis=1).take([*range(lead), old_lead], axis=2)
    products[:, :lead, lead] = 0
    return sums._replace(shift=sums.shift.take(rows), products=products)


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
    trains = kept(partial(training_sums, folds), count, folds.total.products.size)
    if fit is None:
        fewest = min(trains(index).n_obs for index in range(count))
        sizes = [size for size in sizes if size < fewest]

    def score(index: int) -> Floats:
        train, test = trains(index), folds.test(index)
        if fit is None:
            return nested.least_squares(train, test, sizes)
        parts = [folds.test(i) for i in range(count) if i != index] if in_parts else [train]
        errors = [nested.by_estimator(fit, parts, test, size) for size in sizes[1:]]
        return np.r_[nested.least_squares(train, test, [0]), errors]

    errors = np.transpose(each_fold(count, score, sizes[-1] if fit is None else 0))
    errors = np.maximum(errors, ROUNDING * errors[0])
    return DegreeCurve(np.arange(len(sizes)), *map(frozen, (*mean_and_error(errors), errors)))
