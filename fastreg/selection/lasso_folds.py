"""The lasso on each split's training rows, and its error on the test rows, by either route."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from fastreg.data.passes import multiply_transposed
from fastreg.data.splits import Split
from fastreg.kernels.arrays import Floats
from fastreg.linear.lasso import GramTracer, Penalty, Stretch, Tracer, Wide
from fastreg.linear.problem import Problem
from fastreg.moments.equations import Equations
from fastreg.moments.folds import FoldSums, fill_unseen
from fastreg.moments.sums import Sums
from fastreg.selection.fit import (
    kept,
    mean_squares,
    training_sums,
    used_rows,
    weighted_mean_squares,
)


class LassoFolds(ABC):
    """`norms` are the features' over all rows. A tracer worth keeping holds `cells` numbers."""

    rows: Sums | Wide
    norms: Floats
    n_splits: int
    cells: float

    def __init__(self, problem: Problem) -> None:
        self.schema, self.centre = problem.schema, problem.fit_intercept
        self.targets = range(self.schema.n_targets)

    @abstractmethod
    def tracers(self, penalty: Penalty, index: int | None = None) -> list[Tracer]:
        """One for each target, on a split's training rows, or on all rows."""

    @abstractmethod
    def errors(self, index: int, stretches: Sequence[Stretch]) -> Floats:
        """The mean squared error over a split's test rows and the targets, for each alpha."""


class GramFolds(LassoFolds):
    rows: Sums

    def __init__(self, problem: Problem, folds: FoldSums) -> None:
        super().__init__(problem)
        self.folds, self.rows, self.n_splits = folds, folds.total, folds.n_splits
        p, centre = self.rows.n_features, self.centre
        whole = self.equations = Equations.from_sums(self.rows, centre)
        self.norms, self.cells = (whole.norms * (whole.norms > whole.noise))[:p], 2 * p * p

        def training(index: int) -> tuple[Sums, Equations]:
            sums = training_sums(folds, index)
            return sums, Equations.from_sums(sums, centre)

        self.training = kept(training, self.n_splits, 2 * self.cells)

    def tracers(self, penalty: Penalty, index: int | None = None) -> list[Tracer]:
        sums, equations = (self.rows, self.equations) if index is None else self.training(index)
        return [GramTracer(sums, self.centre, penalty, t, equations) for t in self.targets]

    def errors(self, index: int, stretches: Sequence[Stretch]) -> Floats:
        sums, equations = self.training(index)
        coefs = np.stack([stretch.dense(sums.n_features) for stretch in stretches], axis=1)
        fill_unseen(coefs, self.schema, sums.means)
        errors = mean_squares(self.folds.test(index), coefs, origins=equations.origins)
        pooled: Floats = errors.sum(axis=1) / len(stretches)
        return pooled


class WideFolds(LassoFolds):
    rows: Wide

    def __init__(self, problem: Problem, splits: Sequence[Split]) -> None:
        super().__init__(problem)
        self.rows, self.splits = Wide(problem.rows("this solver"), self.centre), splits
        self.norms, self.n_splits = self.rows.norms, len(splits)
        # Every fold's working set together would outgrow X, and a new tracer soon catches up.
        self.cells = math.inf

    def tracers(self, penalty: Penalty, index: int | None = None) -> list[Tracer]:
        rows = None if index is None else used_rows(self.rows.roots, self.splits[index][0], index)
        return [self.rows.tracer(penalty, t, rows, threads=index is None) for t in self.targets]

    def errors(self, index: int, stretches: Sequence[Stretch]) -> Floats:
        wide, (train, test) = self.rows, self.splits[index]
        test = used_rows(wide.roots, test)
        if not len(test):
            return np.full(len(stretches[0].coefs), np.nan)
        if self.schema.categories:
            roots = wide.roots * np.bincount(train, minlength=len(wide.roots))
            totals = multiply_transposed(wide.source.table, roots[None], weigh=True)[0]
            stretches = [self._with_unseen(each, totals[1:] / totals[0]) for each in stretches]
        residuals = np.array([wide.residuals(stretches[t], test, t) for t in self.targets])
        pooled: Floats = weighted_mean_squares(residuals, wide.roots[test]).mean(axis=0)
        return pooled

    def _with_unseen(self, stretch: Stretch, means: Floats) -> Stretch:
        coefs = fill_unseen(stretch.dense(self.schema.starts[-1]), self.schema, means)
        features = np.flatnonzero(coefs.any(axis=0))
        return stretch._replace(features=features, coefs=coefs[:, features])
