"""The lasso on each split's training rows, and its error on the test rows, by either route."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from fastreg.data.passes import multiply_transposed
from fastreg.data.splits import Split
from fastreg.kernels.arrays import Floats
from fastreg.linear.lasso import Gram, GramTracer, Penalty, Stretch, Tracer, Wide
from fastreg.linear.lasso.penalty import L1, L2, LOWER, UPPER
from fastreg.linear.primal import solve
from fastreg.linear.problem import Problem
from fastreg.moments.folds import FoldSums, fill_unseen
from fastreg.moments.sums import Sums
from fastreg.selection.fit import (
    kept,
    mean_squares,
    training_sums,
    used_rows,
    weighted_mean_squares,
)

SMALL_COLUMN_RATIO = 10
SIGNIFICANCE = 1e-3


class LassoFolds(ABC):
    """`norms` are the features' over all rows. A tracer worth keeping holds `cells` numbers."""

    rows: Sums | Wide
    norms: Floats
    target_squares: Floats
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

    @abstractmethod
    def slopes(self, last: Stretch, target: int) -> tuple[Floats, float]:
        """Over all rows, each feature's product with one solution's residual, and its square."""

    def ridge_scale(self, penalty: Penalty) -> float:
        """About the alpha at which the L2 part alone halves the fit; inf if it has no effect.

        It does not depend on the units of y, as the alphas that suit the L1 part do.
        """
        weight, terms = self.rows.weight, self._terms(penalty)
        held = (self.norms > 0) & (terms[:, L2] > 0)
        if penalty.l1_ratio == 1 or not held.any():
            return math.inf
        variances = self.norms[held] ** 2 / weight / terms[held, L2]
        eigenvalue = max(variances.max(), variances.sum() / self.rows.n_obs)
        return float(eigenvalue / (1 - penalty.l1_ratio))

    def locked_out(self, stretches: Sequence[Stretch], penalty: Penalty) -> float:
        """An alpha that frees the columns that the last solutions clearly lack; else inf.

        A curve is level between the alphas that suit columns of very different sizes or penalty
        factors, and a relaxed one between any two entries, so its edge does not show that more is
        to be had.
        """
        norms, weight, terms = self.norms, self.rows.weight, self._terms(penalty)
        held = (norms > 0) & (terms[:, L1] > 0)
        sizes = np.divide(norms, terms[:, L1], out=np.zeros_like(norms), where=held)
        small = held & (sizes < sizes.max() / SMALL_COLUMN_RATIO)
        n_suspects = np.count_nonzero(held if penalty.relax else small)
        if not n_suspects:
            return math.inf
        # The largest squared z-score that noise would give one of these columns, and a margin.
        threshold, lowest = 2 * math.log(n_suspects) + 10, math.inf
        for target, stretch in enumerate(stretches):
            last = stretch.select(np.array([-1]))
            (slopes, rss), coef = self.slopes(last, target), last.dense(len(norms))[0]
            free = np.where(slopes > 0, coef < terms[:, UPPER], coef > terms[:, LOWER])
            noise = norms * math.sqrt(threshold * rss / self.rows.n_obs)
            suspects = small | (held & (coef == 0) & (penalty.relax > 0))
            wanted = suspects & free & (np.abs(slopes) > noise)
            if wanted.any() and rss > penalty.tol * self.target_squares[target]:
                # Where either part of the penalty alone would hold the column back.
                parts = [(np.abs(slopes), L1)] * (penalty.l1_ratio > 0)
                parts += [(norms**2, L2)] * (penalty.l1_ratio < 1)
                lowest = min(lowest, *((p[wanted] / terms[wanted, at]).min() for p, at in parts))
        return lowest / weight / SMALL_COLUMN_RATIO

    def _terms(self, penalty: Penalty) -> Floats:
        if penalty.standardize:
            return penalty.terms_in(self.norms, self.rows.weight)
        return penalty.terms


class GramFolds(LassoFolds):
    rows: Sums

    def __init__(self, problem: Problem, folds: FoldSums, standardize: bool) -> None:
        super().__init__(problem)
        self.folds, self.rows, self.n_splits = folds, folds.total, folds.n_splits
        self.whole, p = Gram.of(self.rows, problem, standardize), self.rows.n_features
        whole = self.equations = self.whole.equations
        self.norms, self.cells = (whole.norms * (whole.norms > whole.noise))[:p], 2 * p * p
        self.target_squares = whole.target_squares

        def training(index: int) -> Gram:
            return Gram.of(training_sums(folds, index), problem, standardize)

        self.training = kept(training, self.n_splits, self.cells)

    def tracers(self, penalty: Penalty, index: int | None = None) -> list[Tracer]:
        gram = self.whole if index is None else self.training(index)
        return [GramTracer(gram, penalty, target) for target in self.targets]

    def errors(self, index: int, stretches: Sequence[Stretch]) -> Floats:
        gram = self.training(index)
        coefs = np.array([stretch.coefs for stretch in stretches]).swapaxes(0, 1)
        if gram.means is not None:
            fill_unseen(coefs, self.schema, gram.means)
        errors = mean_squares(self.folds.test(index), coefs, origins=gram.equations.origins)
        pooled: Floats = errors.sum(axis=1) / len(stretches)
        return pooled

    def slopes(self, last: Stretch, target: int) -> tuple[Floats, float]:
        whole, coef = self.equations, last.dense(self.rows.n_features)[0]
        slopes = whole.cross[target] - np.einsum("ij,j->i", whole.gram, coef)
        return slopes, max(0, self.target_squares[target] - coef @ (whole.cross[target] + slopes))

    def locked_out(self, stretches: Sequence[Stretch], penalty: Penalty) -> float:
        """Also where least squares is clearly better, as through a difference of alike columns."""
        lowest, whole = super().locked_out(stretches, penalty), self.equations
        if self.rows.n_obs <= whole.n_features + self.centre:
            return lowest
        from scipy.special import fdtrc

        best, rank = solve(whole, whole.factor), len(whole.factor.root)
        spare, terms = self.rows.n_obs - self.centre - rank, self._terms(penalty)
        costs = penalty.l1_ratio * np.einsum("tj,j->t", np.abs(best.coefs), terms[:, L1])
        costs += (1 - penalty.l1_ratio) * np.einsum("tj,j->t", best.coefs**2, terms[:, L2]) / 2
        for target, stretch in enumerate(stretches):
            floor = best.rss[target] + penalty.tol * self.target_squares[target]
            excess = self.slopes(stretch.select(np.array([-1])), target)[1] - floor
            if (
                min(excess, costs[target]) > 0
                and fdtrc(rank, spare, excess / rank / (floor / spare)) < SIGNIFICANCE
            ):
                # The objective there is no more than at `best`, so at most half the excess is left.
                lowest = min(lowest, excess / 4 / self.rows.weight / costs[target])
        return lowest


class WideFolds(LassoFolds):
    rows: Wide

    def __init__(self, problem: Problem, splits: Sequence[Split]) -> None:
        super().__init__(problem)
        self.rows, self.splits = Wide(problem.rows("this solver"), self.centre), splits
        wide, self.n_splits = self.rows, len(splits)
        self.norms = np.hypot(wide.norms, math.sqrt(wide.weight) * wide.means * (not self.centre))
        targets, weights = wide.targets, wide.roots**2
        origins = np.average(targets, axis=1, weights=weights)[:, None] * self.centre
        self.target_squares = (np.square(targets - origins) * weights).sum(axis=1)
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

    def slopes(self, last: Stretch, target: int) -> tuple[Floats, float]:
        wide, p, used = self.rows, len(self.norms), np.flatnonzero(self.rows.roots)
        weighted = np.zeros((1, len(wide.roots)))
        weighted[:, used] = wide.residuals(last, used, target) * wide.roots[used]
        shift = np.r_[0, wide.means * self.centre, np.zeros(len(self.targets))]
        slopes = multiply_transposed(wide.source.table, weighted, shift, weigh=True)[0, 1 : 1 + p]
        return slopes, np.square(weighted).sum()

    def _with_unseen(self, stretch: Stretch, means: Floats) -> Stretch:
        coefs = fill_unseen(stretch.dense(self.schema.starts[-1]), self.schema, means)
        features = np.flatnonzero(coefs.any(axis=0))
        return stretch._replace(features=features, coefs=coefs[:, features])
