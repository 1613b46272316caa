"""Scores every degree from the sums of the highest, whose terms come by rising degree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from fastreg.data.interrupts import interruptibly
from fastreg.data.schema import Schema
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.basis.nested import leading_fits
from fastreg.linear.fit import LinearFit, frozen
from fastreg.moments.coding import against_references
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
    """Sums over the categories and then the terms, from which any terms can be taken."""

    schema: Schema
    weighted: bool
    drops_missing: bool

    def moments(self, parts: Sequence[Sums], terms: Sequence[int]) -> Moments:
        """With the terms of these rising numbers."""
        whole, n_coded = self.schema, len(self.schema.categories)
        names, n_levels = whole.input_names, whole.starts[n_coded]
        names = (*names[:n_coded], *[names[n_coded + term] for term in terms])
        columns = [*range(1 + n_levels), *[1 + n_levels + term for term in terms]]
        cut = [_chosen(part, columns) for part in parts]
        schema = replace(whole, n_inputs=len(names), names=names)
        return Moments.of_sums(schema, cut, self.weighted, self.drops_missing)

    def least_squares(
        self, folds: FoldSums, index: int, sizes: list[int], are_parts: bool
    ) -> Floats:
        """One split's errors, of shape (sizes, targets)."""
        schema, total, test = self.schema, folds.total, folds.test(index)
        found = None
        if are_parts and test.shift is total.shift and not schema.categories:
            job = total.products, total.shift, test.products, None, sizes
            found = interruptibly(sizes[-1], leading_fits, *job)
        if found is None:
            train = training_sums(folds, index)
            used = np.arange(train.n_features)
            used = against_references(schema, train.means, True, None).select(used)
            n_levels = len(used) - (schema.n_inputs - len(schema.categories))
            counts = [n_levels + size for size in sizes]
            found = interruptibly(
                counts[-1], leading_fits, train.products, train.shift, None, used, counts
            )
            assert found is not None
            fill_unseen(found[0], schema, train.means)
        return mean_squares(test, found[0], None, found[1])

    def by_estimator(
        self, fit: FitOfMoments, train: Sequence[Sums], test: Sums, size: int
    ) -> float:
        moments = self.moments(train, range(size))
        model, place = fit(moments), {name: at for at, name in enumerate(moments.names)}
        coefs = np.zeros((1, len(model.coefs), test.n_features))
        coefs[0][:, [place[name] for name in model.names]] = model.coefs
        fill_unseen(coefs, moments.schema, moments.sums.means)
        return float(mean_squares(test, coefs, model.intercepts[None]).mean())


def _chosen(sums: Sums, columns: list[int]) -> Sums:
    """`columns` rise from the constant's; the targets are kept."""
    lead, old_lead = len(columns), sums.n_features + 1
    rows = np.array([*columns, *range(old_lead, len(sums.shift))])
    products = sums.products.take(rows, axis=1).take(rows[: lead + 1], axis=2)
    products[:, :lead, lead] = 0
    return Sums(sums.shift.take(rows), products, *sums[2:])


def score_degrees(
    nested: Nested,
    folds: FoldSums,
    sizes: list[int],
    fit: FitOfMoments | None,
    are_parts: bool,
    cross_validates: bool,
) -> DegreeCurve:
    """`sizes[d]` is the number of terms of degree d; `fit` is None for least squares.

    If the test sets `are_parts` of the rows, a `fit` that `cross_validates` gets the others apart.
    """
    count, n_obs = folds.n_splits, folds.total.n_obs
    if fit is None:
        fewest = min(
            n_obs - folds.test(index).n_obs if are_parts else folds.train(index).n_obs
            for index in range(count)
        )
        sizes = [size for size in sizes if size < max(fewest, 1)]

    def score(index: int) -> Floats:
        if fit is None:
            return nested.least_squares(folds, index, sizes, are_parts)
        constant = nested.least_squares(folds, index, [0], are_parts).mean()
        if are_parts and cross_validates:
            parts = [folds.test(other) for other in range(count) if other != index]
        else:
            parts = [folds.train(index)]
        errors = [nested.by_estimator(fit, parts, folds.test(index), size) for size in sizes[1:]]
        return np.array([constant, *errors])[:, None]

    errors = np.array(each_fold(count, score, sizes[-1] if fit is None else 0))
    errors = np.add.reduce(errors, 2).T / errors.shape[2]
    errors = np.maximum(errors, ROUNDING * errors[0])
    return DegreeCurve(np.arange(len(sizes)), *map(frozen, (*mean_and_error(errors), errors)))
