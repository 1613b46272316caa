"""Cross-validation by a plain loop of refits."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from oracles import problem
from sklearn.base import clone


def by_refits(estimator, X, y, splits, weights=None, loss=np.square):
    """The test and training errors of each split."""
    weights = np.ones(len(y)) if weights is None else weights
    X, errors = getattr(X, "iloc", X), []
    for train, test in splits:
        model = clone(estimator).fit(X[train], y[train], sample_weight=weights[train])
        losses = (loss(y[rows] - model.predict(X[rows])) for rows in (test, train))
        by_row = (each.reshape(len(each), -1).mean(axis=1) for each in losses)
        errors.append(
            [np.average(a, weights=weights[b]) for a, b in zip(by_row, (test, train), strict=True)]
        )
    return np.transpose(errors)


def assert_matches(found, expected, tolerance=1e-8):
    test, train = expected
    assert_allclose(found.fold_errors, test, rtol=tolerance)
    assert_allclose(found.test_error, test.mean(), rtol=tolerance)
    assert_allclose(found.train_error, train.mean(), rtol=tolerance, atol=1e-12)
    assert_allclose(found.stderr, test.std(ddof=1) / np.sqrt(len(test)), rtol=100 * tolerance)


def frame_with_rare_levels(n=60):
    X, y, weights = problem(n, 2)
    levels = np.random.default_rng(1).choice(list("bcd"), n).astype(object)
    levels[[3, 17, 18]] = "a", "z", "z"
    frame = pd.DataFrame({"u": X[:, 0], "kind": levels, "v": X[:, 1]})
    return frame, y + 2 * (levels == "c"), weights
