"""Chooses ridge's penalty by one of scikit-learn's scorers, which need the predictions."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from fastreg.data.splits import Folds, listed
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.packer import read_block
from fastreg.kernels.products import row_roots
from fastreg.kernels.table import Table
from fastreg.linear.problem import Problem
from fastreg.selection.curve import choose, mean_and_error
from fastreg.selection.fit import DEFAULT_FOLDS, splits_of
from fastreg.selection.result import CVFit
from fastreg.selection.ridge_folds import held_out_residuals


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer be handed predictions in the place of X."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


def rescore(
    result: CVFit,
    scoring: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    cv: Any,
    groups: Any,
    options: dict[str, Any],
) -> tuple[CVFit, list[float]]:
    """`result` moved along its path to the best score of each curve, and those scores."""
    if result.curve.method == "gcv":
        raise ValueError("with GCV, scoring must be the squared error")
    scorer, alphas = get_scorer(scoring), result.curve.alphas
    reading = {name: value for name, value in options.items() if name != "standardize"}
    problem = Problem(X, y, sample_weight, **reading, exclude=groups)
    source = problem.rows("scoring")
    n_rows, roots = source.table.n_rows, row_roots(source.table)[0]
    targets = read_block(Table(n_rows, source.targets), 0, n_rows)[:, 1:].T

    def losses(rows: Integers, residuals: Floats) -> list[list[float]]:
        """For each curve and penalty."""
        extra = {"sample_weight": roots[rows] ** 2} if problem.weighted else {}
        actual, apart = targets[:, rows], len(result.curves) > 1 or len(targets) == 1
        return [
            [
                -scorer(_Echo(), (actual[part] - each[part]).T, actual[part].T, **extra)
                for each in residuals
            ]
            for part in (range(len(targets)) if apart else [slice(None)])
        ]

    if result.residuals is not None:
        rows = np.flatnonzero(roots)
        left_out = np.atleast_3d(result.residuals[rows]).transpose(1, 2, 0)
        found = parts = [losses(rows, left_out)]
        if result.rule == "1se" and (count := min(DEFAULT_FOLDS, len(rows) // 2)) > 1:
            # One score of all the rows has no spread, but those of parts of them do.
            dealt = Folds(count).of_rows(len(rows))
            parts = [losses(rows[test], left_out[..., test]) for _, test in dealt]
    else:
        splits = listed(splits_of(problem, cv, X, y, groups), n_rows)
        held_out = held_out_residuals(problem, roots, splits, alphas, options["standardize"])
        found = parts = [losses(rows, residuals) for rows, residuals in held_out if len(rows)]
    means = mean_and_error(np.stack(found, axis=-1))[0]
    errors = mean_and_error(np.stack(parts, axis=-1))[1]
    chosen = [choose(*each)[result.rule == "1se"] for each in zip(means, errors, strict=True)]
    curves = result.curve, result.curves
    moved = CVFit.along(result.path, chosen, result.rule, *curves, result.residuals)
    return moved, [-mean[index] for mean, index in zip(means, chosen, strict=True)]
