"""K-fold errors of ridge, of shape (k, n_alphas, n_folds), with one decomposition for each fold.

A fold's matrix is only made tridiagonal. Where rounding in that would show, the fold is fitted as
all rows are.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fastreg.data.interrupts import interruptibly
from fastreg.data.passes import multiply
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.data.splits import Split
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.linear.tridiagonal import RidgeSystem, Tridiagonal
from fastreg.kernels.packer import sample_shift
from fastreg.linear.problem import Problem
from fastreg.linear.scaling import deviations
from fastreg.moments.accumulate import summarise
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations, row_norms
from fastreg.moments.folds import FoldSums, fill_unseen
from fastreg.selection.fit import (
    each_fold,
    kept,
    mean_squares,
    training_sums,
    used_rows,
    weighted_for_training,
    weighted_mean_squares,
)
from fastreg.selection.ridge_iterative import IterativeRidge
from fastreg.selection.ridge_models import RidgeModel, SummedRidge, TallRidge, WideRidge
from fastreg.selection.ridge_shortcuts import Krylov, ReducedRidge

FoldErrors: TypeAlias = Callable[[Floats], Floats]


class _Reduced(NamedTuple):
    system: Tridiagonal | Krylov
    scales: Floats | None
    origins: Floats
    means: Floats | None


def _definite_system(
    equations: Equations, varies: Flags, scales: Floats, aliases: Floats
) -> tuple[Floats, Floats]:
    """X'X and X'y for scaled columns.

    No solution has a part along an alias or a constant column, so their eigenvalue is lifted.
    """
    p = equations.n_features
    matrix = equations.gram * scales
    matrix *= scales[:, None]
    lift = matrix.trace() / p or 1
    if len(aliases):
        aliases = aliases * varies[:p] / np.where(varies[:p], scales, 1)
        lengths = row_norms(aliases)
        aliases = aliases[lengths > 0] / lengths[lengths > 0, None]
        matrix += (lift * aliases.T) @ aliases
    matrix.reshape(-1)[:: p + 1][~varies[:p]] = lift
    return matrix, equations.cross * scales * varies[p:, None]


def _reduction(matrix: Floats, rights: Floats, lanczos_steps: int) -> Tridiagonal | Krylov:
    if lanczos_steps:
        with suppress(np.linalg.LinAlgError):
            return Krylov(matrix, rights[0], lanczos_steps)
    return interruptibly(len(matrix), Tridiagonal, matrix, rights)


def tall_folds(
    whole: SummedRidge, folds: FoldSums, schema: Schema, standardize: bool
) -> FoldErrors:
    p, coding = folds.total.n_features, Coding(schema)
    aliases = whole.aliases if isinstance(whole, TallRidge) else np.empty((0, p))
    n_steps = whole.lanczos_steps if isinstance(whole, ReducedRidge) else 0

    def reduce(index: int) -> _Reduced:
        sums = training_sums(folds, index)
        equations = Equations.from_sums(sums, whole.centre)
        varies = equations.norms > equations.noise
        units = deviations(sums, coding) if standardize else None
        system: Tridiagonal | Krylov
        scales: Floats | None
        if n_steps or len(aliases) or np.count_nonzero(varies) < len(varies):
            scales = varies[:p] / (1.0 if units is None else units)
            system = _reduction(*_definite_system(equations, varies, scales, aliases), n_steps)
        else:
            scales = None if units is None else 1 / units
            system = interruptibly(p, RidgeSystem, equations.system, units)
        return _Reduced(
            system, scales, equations.origins, sums.means if schema.categories else None
        )

    def decompose(index: int) -> TallRidge:
        return TallRidge(training_sums(folds, index), coding, whole.centre, standardize)

    reduced, decomposed = (
        kept(reduce, folds.n_splits, p * p),
        kept(decompose, folds.n_splits, 3 * p * p),
    )

    def score(alphas: Floats, index: int) -> Floats:
        system, scales, origins, means = reduced(index)
        if (coefs := system.solve(alphas)) is None:
            coefs = decomposed(index).coefs(alphas)
        elif scales is not None:
            coefs *= scales
        if means is not None:
            fill_unseen(coefs, schema, means)
        return mean_squares(folds.test(index), coefs, None, origins).T

    return _for_all_folds(score, folds.n_splits, p)


def wide_folds(
    whole: WideRidge | IterativeRidge, splits: Sequence[Split], standardize: bool
) -> FoldErrors:
    design, source = whole.rows, whole.rows.source

    def refit(index: int) -> WideRidge | IterativeRidge:
        training = weighted_for_training(source, design.roots, splits[index].train, index)
        return type(whole)(training, whole.centre, standardize)

    cells = design.n_rows**2 if isinstance(whole, WideRidge) else 0
    refitted = kept(refit, len(splits), 3 * cells + 5 * design.n_features)
    # The folds can share XX' unless each has its own scales or levels.
    shared = None
    if isinstance(whole, WideRidge) and not standardize and not source.schema.categories:
        shared = kept(partial(_KernelFold, whole, splits), len(splits), cells)

    def score(alphas: Floats, index: int) -> Floats:
        test = used_rows(design.roots, splits[index].test)
        found = shared(index).residuals(alphas, test) if shared else None
        if found is None:
            found = residuals_of(refitted(index), source, alphas, test)
        return weighted_mean_squares(found, design.roots[test]).T

    return _for_all_folds(score, len(splits), design.n_rows)


def held_out_residuals(
    problem: Problem, roots: Floats, splits: Sequence[Split], alphas: Floats, standardize: bool
) -> Iterator[tuple[Integers, Floats]]:
    """Each split's test rows that have a weight, and their residuals: (n_alphas, k, rows)."""
    source, centre, route = problem.rows("scoring"), problem.fit_intercept, problem.route()
    for index, (train, test) in enumerate(splits):
        training = weighted_for_training(source, roots, train, index)
        model: RidgeModel
        if route == "primal":
            model = TallRidge(summarise(training).sums, Coding(source.schema), centre, standardize)
        else:
            model = (WideRidge if route == "dual" else IterativeRidge)(
                training, centre, standardize
            )
        rows = used_rows(roots, test)
        yield rows, residuals_of(model, source, alphas, rows)


def _for_all_folds(score: Callable[[Floats, int], Floats], count: int, size: int) -> FoldErrors:
    return lambda alphas: np.array(each_fold(count, partial(score, alphas), size)).transpose(
        1, 2, 0
    )


class _KernelFold:
    """Ridge on some of the rows, from their block of the XX' of all rows."""

    def __init__(self, whole: WideRidge, splits: Sequence[Split], index: int) -> None:
        self.dual, self.centre = whole.dual, whole.centre
        self.roots = whole.rows.roots[self.dual.used]
        rows = used_rows(whole.rows.roots, splits[index].train, training_split=index)
        self.train = train = np.searchsorted(self.dual.used, rows)
        matrix = np.ascontiguousarray(self.dual.kernel[train[:, None], train])
        targets = np.ascontiguousarray(self.dual.targets[:, train])
        lift = matrix.trace() / len(train)

        # The fold's means, as the products of XX' and y with the weights' shares.
        roots = self.roots[train]
        shares = roots / np.dot(roots, roots) * self.centre
        self.kernel_means, self.target_means = matrix @ shares, targets @ shares
        # Centre both sides, and lift the eigenvalue of the constant out of the way.
        middle = np.dot(shares, self.kernel_means) + lift * np.dot(shares, shares)
        half = np.outer(self.kernel_means - middle / 2 * roots, roots)
        matrix -= half
        matrix -= half.T
        centred = targets - np.outer(self.target_means, roots)
        self.system = interruptibly(len(train), Tridiagonal, matrix, centred)

    def residuals(self, alphas: Floats, rows: Integers) -> Floats | None:
        if (duals := self.system.solve(alphas)) is None:
            return None
        test = np.searchsorted(self.dual.used, rows)
        crossed = self.dual.kernel[self.train[:, None], test] / self.roots[test]
        crossed -= self.kernel_means[:, None]
        fitted = duals.reshape(-1, len(self.train)) @ crossed
        centred = self.dual.targets[:, test] / self.roots[test] - self.target_means[:, None]
        residuals: Floats = centred - fitted.reshape(*duals.shape[:2], len(test))
        return residuals


def residuals_of(model: RidgeModel, source: Source, alphas: Floats, rows: Integers) -> Floats:
    coefs = fill_unseen(model.coefs(alphas), source.schema, model.rows.means)
    table, (n_alphas, k, p) = source.table, coefs.shape
    if not len(rows):
        return np.empty((n_alphas, k, 0))
    full = np.zeros((n_alphas, k, 1 + p + k))
    np.negative(coefs, out=full[:, :, 1 : 1 + p])
    full[:, :, 1 + p :] = np.eye(k)
    # Only dense columns are shifted by the kernel, and this shift is zero for the others.
    shift = sample_shift(table, False, rows)
    offsets = shift[1:] - model.origins[0] - model.origins[1]
    full[:, :, 0] = np.einsum("atj,j->at", full[:, :, 1:], offsets)
    values = multiply(table, full.reshape(n_alphas * k, -1), shift, rows=rows)[0]
    return values.reshape(n_alphas, k, -1)


def in_row_space(whole: WideRidge) -> Source:
    """The rows in a basis of their own span: at most n columns, and the same ridge predictions."""
    design, source = whole.rows, whole.rows.source
    used, rank = whole.dual.used, len(whole.values)
    reduced = np.zeros((design.n_rows, rank))
    reduced[used] = whole.directions * np.sqrt(whole.values) / design.roots[used, None]
    schema = Schema(rank, n_targets=source.schema.n_targets)
    return Source(schema, design.n_rows, [reduced], source.targets)
