"""Chooses ridge's penalty by one of scikit-learn's scorers, which need the predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from fastreg.data.splits import listed
from fastreg.kernels.arrays import Floats
from fastreg.kernels.packer import read_block
from fastreg.kernels.products import row_roots
from fastreg.kernels.table import Table
from fastreg.linear.problem import Problem
from fastreg.linear.ridge import ridge_path
from fastreg.selection.curve import choose, mean_and_error
from fastreg.selection.fit import CVFit, splits_of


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
    """`result` moved along its path to the best score, and that score. `curve` stays as it is."""
    from sklearn.metrics import get_scorer

    if result.curve.method == "gcv" or len(result.curves) > 1:
        raise ValueError("with GCV or alpha_per_target, scoring must be the squared error")
    scorer, alphas = get_scorer(scoring), result.curve.alphas
    reading = {name: value for name, value in options.items() if name != "standardize"}
    problem = Problem(X, y, sample_weight, **reading, exclude=groups)
    source = problem.rows("scoring")
    n_rows, weights = source.table.n_rows, row_roots(source.table)[0] ** 2
    targets = read_block(Table(n_rows, source.targets), 0, n_rows)[:, 1:]
    targets = source.schema.per_target(targets.T).T

    def losses(predictions: Floats, rows: Any) -> list[float]:
        rows = rows[weights[rows] > 0]
        extra = {"sample_weight": weights[rows]} if problem.weighted else {}
        by_alpha = np.moveaxis(predictions[rows], 1, 0)
        return [-scorer(_Echo(), each, targets[rows], **extra) for each in by_alpha]

    if result.residuals is not None:
        found = [losses(targets[:, None] - result.residuals, np.arange(n_rows))]
    else:
        if any(isinstance(name, str) for name in (y, sample_weight, groups)):
            raise ValueError("with scoring, pass y, sample_weight and groups as arrays")
        found = []
        for train, test in listed(splits_of(problem, cv, X, y, groups), n_rows):
            used = weights * np.bincount(train, minlength=n_rows)
            path = ridge_path(X, targets, alphas, sample_weight=used, **options)
            found.append(losses(path.predict(X), test))
    mean, stderr = mean_and_error(np.transpose(found))
    index = choose(mean, stderr)[result.rule == "1se"]
    model = result.path[index]
    moved = replace(
        result, coefs=model.coefs, intercepts=model.intercepts, alpha=float(alphas[index])
    )
    return moved, [-mean[index]]
