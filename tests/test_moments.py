"""Building, merging and pickling the summary."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, assert_same_fit, by_svd, centred, problem

import fastreg as fr


def test_contents():
    X, y, weights = problem()
    moments = fr.Moments.from_data(X, y, weights)
    A, b, x_mean, y_mean = centred(X, y, weights)
    assert (moments.n_obs, repr(moments)) == (60, "Moments(60 rows, 4 columns)")
    assert_close(moments.total_weight, weights.sum())
    assert_close(np.r_[moments.x_mean, moments.y_mean], np.r_[x_mean, y_mean])
    assert_close(moments.xtx, A.T @ A)
    assert_close(moments.xty, A.T @ b)


@pytest.mark.kernels
@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_batches_some_empty_or_weightless(size, fit_intercept):
    X, y, weights = problem(250)
    X[:, 0], weights[:100] = 1.7e9 + 1e3 * np.arange(250), 0
    moments = fr.Moments()
    for start in range(0, 250, size):
        rows = slice(start, start + size)
        moments.update(X[:0], y[:0]).update(X[rows], y[rows], weights[rows])
    fit = fr.ols(moments, fit_intercept=fit_intercept)
    assert_same_fit(fit, by_svd(X, y, weights, fit_intercept), 1e-9)
    assert_close(fit.loglik, fr.ols(X, y, weights, fit_intercept).loglik)


def test_merge_changes_neither_side():
    X, y, _ = problem()
    first, second = fr.Moments.from_data(X[:20], y[:20]), fr.Moments.from_data(X[20:], y[20:])
    assert_same_fit(fr.ols(first.merge(second)), by_svd(X, y))
    fr.Moments().merge(first).update(X, -y)
    assert_same_fit(fr.ols(first), by_svd(X[:20], y[:20]))
    assert_same_fit(fr.ols(second), by_svd(X[20:], y[20:]))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_levels_arrive_late_and_columns_move(dtype):
    X, y, _ = problem(p=2)
    codes = np.repeat([2, 0, 1, 2], 15)
    frame = pd.DataFrame(
        {"a": X[:, 0] + 1e3, "g": np.array(list("uvw"))[codes], "b": X[:, 1], "y": y}
    )
    moments = fr.Moments()
    for turn, start in enumerate(range(0, 60, 12)):
        moments.update(frame.iloc[start : start + 12, :: (-1) ** turn].astype({"g": dtype}), "y")
    assert moments.names == ("a", "g[u]", "g[v]", "g[w]", "b")
    assert_same_fit(fr.ols(moments), by_svd(np.c_[frame.a, np.eye(3)[codes, 1:], frame.b], y))


def test_refused_batch_changes_nothing():
    X, y, _ = problem()
    frame, Y = pd.DataFrame(X, columns=list("abcd")), pd.DataFrame({"s": y, "t": -y})
    moments = fr.Moments.from_data(frame, Y)
    for batch, message in [
        ((X[:, :3], Y), "X has 3 columns, but 4"),
        ((X, y), "y has 1 columns, but 2"),
        ((X * np.nan, Y), "X contains NaN"),
        ((frame.rename(columns={"a": "e"}), Y), r"\['a', 'e'\]"),
        ((frame.assign(a="text"), Y), "'a' is categorical in one part"),
        ((frame, Y[["t", "s"]]), "y has the columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            moments.update(*batch)
    assert_close(fr.ols(moments).stderr[0], by_svd(X, y).stderr)


def test_what_a_summary_cannot_do():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="no rows"):
        fr.ols(fr.Moments())
    with pytest.raises(ValueError, match="'HC3' needs the rows"):
        fr.ols(fr.Moments.from_data(X, y), cov_type="HC3")
    with pytest.raises(ValueError, match="already holds y"):
        fr.ols(fr.Moments.from_data(X, y), y)


def test_pickles_are_small_and_complete():
    X, y, _ = problem(5000)
    X[:, 0] = np.arange(5000) % 3

    def restored(value):
        assert len(pickle.dumps(value)) < 8000
        return pickle.loads(pickle.dumps(value))

    moments = fr.Moments.from_data(X, y, categorical=[0])
    assert_same_fit(fr.ols(restored(moments)), fr.ols(moments), 0)
    fit = fr.ols(X, y, categorical=[0], cov_type="HC3")
    assert str(restored(fit).summary()) == str(fit.summary())
    for model in (
        fit,
        fr.ridge(moments),
        fr.ridge_path(moments, alphas=3),
        fr.Ridge().fit(moments),
    ):
        assert_close(restored(model).predict(X), model.predict(X), 0)
