"""The steps that every choice by cross-validation shares."""

import warnings
from collections.abc import Callable
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from fastreg.data.blas_threads import serial_blas
from fastreg.data.faults import refuse_no_rows
from fastreg.data.frames import as_frame
from fastreg.data.inputs import named_targets
from fastreg.data.interrupts import interruptibly
from fastreg.data.source import Source
from fastreg.data.splits import Folds, Splits, read_splits
from fastreg.data.threads import each_on_threads
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.selection.held_out import mean_residual_squares
from fastreg.linear.lasso.fitting import read_grid
from fastreg.linear.problem import Problem
from fastreg.linear.sandwich import read_groups
from fastreg.moments.coding import Coding
from fastreg.moments.folds import FoldSums, summarise_splits
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums

Result = TypeVar("Result")

DEFAULT_FOLDS = 10
SMALLEST_THREADED_SIZE = 32
LARGEST_SCALE_RATIO = 1e3
KEPT_BYTES = 1 << 30


class UnequalScalesWarning(UserWarning):
    """One penalty is being chosen for columns in very different units."""


def falling_grid(alphas: Any, eps: Any = None) -> Floats | None:
    """The given penalties, sorted; or None if `alphas` is the size of a default grid."""
    given = read_grid(alphas, eps)
    return None if given is None else -np.sort(-given)


def splits_of(problem: Problem, cv: Any, X: Any, y: Any, groups: Any) -> Splits:
    n_rows = problem.rows("this way of splitting").table.n_rows
    if groups is not None:
        codes = read_groups(groups, X, n_rows)
        if codes.min() < 0:
            raise ValueError(f"groups has no label in row {codes.argmin()}")
        # A splitter's folds may depend on how the labels sort.
        if isinstance(groups, str) or isinstance(cv, Integral | Folds | None):
            groups = codes
    if cv is None:
        n_units = n_rows if groups is None else int(np.count_nonzero(np.bincount(groups)))
        cv = max(2, min(DEFAULT_FOLDS, n_units))
    may_name = isinstance(y, str | list | tuple) and problem.scan is None
    if may_name and (names := named_targets(y, as_frame(X))):
        y = X[y] if isinstance(y, str) else np.column_stack([X[name] for name in names])
    return read_splits(cv, n_rows, X, y, groups)


def fold_sums(problem: Problem, cv: Any, X: Any, y: Any, groups: Any) -> FoldSums:
    if isinstance(problem.data, Moments) and groups is None:
        return problem.data.fold_sums(cv)
    folds = summarise_splits(problem.rows("groups"), splits_of(problem, cv, X, y, groups))
    if not folds.total.n_obs:
        refuse_no_rows(folds.total.n_dropped, problem.weighted)
    return folds


def check_training(n_obs: int, index: int) -> None:
    if not n_obs:
        raise ValueError(f"split {index} of cv has no training row with a positive weight")


def training_sums(folds: FoldSums, index: int) -> Sums:
    sums = folds.train(index)
    check_training(sums.n_obs, index)
    return sums


def used_rows(roots: Floats, rows: Integers, training_split: int | None = None) -> Integers:
    """Those of `rows` that have a weight, rising. A training set must have one."""
    used = np.sort(rows[roots[rows] > 0])
    if training_split is not None:
        check_training(len(used), training_split)
    return used


def weighted_for_training(source: Source, roots: Floats, rows: Integers, index: int) -> Source:
    """`source` with no weight outside split `index`'s training rows, which may repeat."""
    counts = np.bincount(used_rows(roots, rows, index), minlength=len(roots))
    return Source(source.schema, len(roots), source.features, source.targets, counts * roots**2)


def weighted_mean_squares(residuals: Floats, roots: Floats) -> Floats:
    """Over the last axis; NaN if it is empty."""
    if not len(roots):
        return np.full(residuals.shape[:-1], np.nan)
    shares = roots**2 / np.square(roots).sum()
    means: Floats = np.einsum("...n,...n,n->...", residuals, residuals, shares)
    return means


def mean_squares(
    test: Sums, coefs: Floats, intercepts: Floats | None = None, origins: Floats | None = None
) -> Floats:
    """The weighted mean squared residual over these rows, of shape (m, k); NaN if there is none.

    `coefs` is (m, k, all features) and `intercepts` is (m, k). The `origins` of the `Equations`
    that were solved can stand in for the intercepts, and lose nothing to large offsets.
    """
    arrays = [
        each if each is None else np.ascontiguousarray(each)
        for each in (coefs, origins, intercepts)
    ]
    return interruptibly(
        coefs.shape[2] // 4, mean_residual_squares, test.products, test.shift, *arrays
    )


def each_fold(count: int, task: Callable[[int], Result], size: int) -> list[Result]:
    """`task` of each index, on threads if its matrices, of this size, make that worthwhile."""
    if size < SMALLEST_THREADED_SIZE:
        return [task(index) for index in range(count)]
    with serial_blas():
        return each_on_threads(count, task)


def kept(make: Callable[[int], Result], count: int, cells: float) -> Callable[[int], Result]:
    """`make`, remembered for a grid's extensions if `count` results of this size fit in memory."""
    return cache(make) if 8 * count * cells <= KEPT_BYTES else make


def suggest_standardizing(norms: Floats, coding: Coding) -> None:
    """`norms` has one value for each coefficient, and zero for a constant column."""
    numeric = np.flatnonzero(norms * (coding.is_level == 0) if coding.shares else norms)
    if not len(numeric):
        return
    least, most = numeric[norms[numeric].argmin()], numeric[norms[numeric].argmax()]
    if norms[most] > LARGEST_SCALE_RATIO * norms[least]:
        warnings.warn(
            f"column {coding.names[most]!r} varies {norms[most] / norms[least]:.2g} times as much "
            f"as {coding.names[least]!r}, so one penalty hardly touches the first or all but "
            "removes the second; consider standardize=True",
            UnequalScalesWarning,
            stacklevel=3,
        )
