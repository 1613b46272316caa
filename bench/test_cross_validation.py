import tracemalloc
import warnings
from functools import lru_cache

import numpy as np
import pandas as pd
import pytest
from lasso_oracle import correlated, scattered
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr

FOLDS = fr.Folds(10)
RIDGE_ALPHAS = np.geomspace(1e6, 1e-2, 100)
dense = lru_cache(maxsize=1)(correlated)


def described(n, p):
    return f"{n:,} x {p:,}"


def sklearn_lasso_cv(X, y, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return linear_model.LassoCV(cv=FOLDS, **options).fit(X, y)


def same_curve(ours, theirs):
    """The rival stops at a gap of 1e-4, which moves its errors."""
    assert_allclose(ours.alphas_, theirs.alphas_, rtol=1e-9)
    difference = np.abs(ours.mse_path_.mean(axis=1) / theirs.mse_path_.mean(axis=1) - 1).max()
    assert difference < 0.05
    return f"curves within {difference:.0e}"


@pytest.mark.parametrize(
    ("shape", "eps", "jobs", "target"),
    [((200_000, 100), 1e-3, -1, 50), ((500, 20_000), 1e-2, -1, 20), ((442, 10), 1e-3, None, 2)],
)
def test_lasso_cv(race, tiny, shape, eps, jobs, target):
    X, y = dense(*((min(shape[0] // 10, 400), min(shape[1], 260)) if tiny else shape))
    options = {"eps": 0.3, "alphas": 5} if tiny else {"eps": eps}
    race(
        f"10-fold `LassoCV`, {described(*shape)}",
        lambda: fr.LassoCV(**options).fit(X, y),
        {"scikit-learn": lambda: sklearn_lasso_cv(X, y, n_jobs=jobs, **options)},
        same_curve,
        target,
    )


def test_sparse_lasso_cv(race, tiny):
    X, y = scattered(*((100, 300, 0.1) if tiny else (5_000, 20_000, 0.002)))
    options = {"eps": 0.3, "alphas": 5} if tiny else {"eps": 1e-2}
    race(
        "10-fold `LassoCV`, sparse 5,000 x 20,000 at 0.2%",
        lambda: fr.LassoCV(**options).fit(X, y),
        {"scikit-learn": lambda: sklearn_lasso_cv(X, y, n_jobs=-1, **options)},
        same_curve,
        2,
    )


def same_choice(ours, theirs):
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-8)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6 * np.abs(theirs.coef_).max())


@pytest.mark.parametrize(
    ("shape", "target"), [((200_000, 50), 50), ((500, 20_000), 2), ((442, 10), 2)]
)
def test_leave_one_out(race, tiny, shape, target):
    X, y = dense(*((min(shape[0] // 10, 400), min(shape[1], 260)) if tiny else shape))
    race(
        f"leave-one-out `RidgeCV`, 100 alphas, {described(*shape)}",
        lambda: fr.RidgeCV(RIDGE_ALPHAS).fit(X, y),
        {"scikit-learn": lambda: linear_model.RidgeCV(RIDGE_ALPHAS).fit(X, y)},
        same_choice,
        target,
    )


def test_leave_one_out_on_square_data(race, tiny):
    X, y = dense(*[60 if tiny else 2000] * 2)
    alphas = fr.RidgeCV().fit(X, y).alphas_
    race(
        f"leave-one-out `RidgeCV`, its default grid, {described(2000, 2000)}",
        lambda: fr.RidgeCV().fit(X, y),
        {"scikit-learn": lambda: linear_model.RidgeCV(alphas).fit(X, y)},
        same_choice,
        2,
    )


def test_k_fold_ridge(race, tiny):
    X, y = dense(*((100, 5) if tiny else (20_000, 50)))
    alphas = RIDGE_ALPHAS[::40] if tiny else RIDGE_ALPHAS
    options = {"cv": FOLDS, "scoring": "neg_mean_squared_error"}
    race(
        "10-fold `RidgeCV`, 100 alphas, 20,000 x 50",
        lambda: fr.RidgeCV(alphas, **options).fit(X, y),
        {"scikit-learn": lambda: linear_model.RidgeCV(alphas, **options).fit(X, y)},
        same_choice,
        2,
    )


@pytest.mark.parametrize("function", ["lasso_cv", "ridge_cv"])
@pytest.mark.parametrize(
    ("shape", "form"),
    [
        ((200_000, 100), "array"),
        ((200_000, 100), "frame"),
        ((5_000_000, 10), "array"),
        ((2_000_000, 20), "frame"),
        ((200_000, 10), "array"),
        ((40_000, 500), "array"),
    ],
)
def test_ten_folds_cost_at_most_two_fits(race, tiny, limit, shape, form, function):
    array, y = dense(*((2000, 10) if tiny else shape))
    X = pd.DataFrame(np.asfortranarray(array), copy=False) if form == "frame" else array

    def check(ours, theirs):
        """So many rows leave little for a penalty to do."""
        assert_allclose(ours.coef, theirs.coef, atol=0.1)
        assert_allclose(ours.curve.mean.min(), theirs.sigma**2, rtol=0.02)

    race(
        f"10-fold `{function}`, {described(*shape)} {form}",
        lambda: getattr(fr, function)(X, y, cv=10),
        {"one `fr.ols`": lambda: fr.ols(X, y)},
        check,
        0.5,
        limit(array.nbytes, len(y) * (shape[1] + 2) * (shape[1] + 3)),
    )


@pytest.mark.parametrize("shape", [(200_000, 100), (800, 60_000)])
@pytest.mark.parametrize(("name", "cv"), [("LassoCV", 10), ("RidgeCV", 10), ("RidgeCV", "loo")])
def test_x_is_not_copied(tiny, shape, name, cv):
    X, y = dense(*((50, 20) if tiny else shape))
    tracemalloc.start()
    getattr(fr, name)(cv=cv).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tiny or peak < X.nbytes / 2, f"{peak / X.nbytes:.2f} of X"
