"""What the lasso makes of each kind of input and option."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lasso_oracle import (
    agree,
    correlated,
    data_by_route,  # noqa: F401
    dense,
    path_violation,
    screen_however_small,
    violation,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr


@pytest.mark.parametrize("scale", [1e-3, 1e-60, 1e60])
def test_units_do_not_matter(data, scale):
    X, y = data
    agree(fr.lasso(X * scale, y * scale, 0.05 * scale**2).coef, fr.lasso(X, y, 0.05).coef)


def test_offsets_do_not_matter(data):
    X, y = np.round(dense(data[0]) * 64) / 64, np.round(data[1] * 64) / 64
    expected = fr.lasso(X, y, 0.05).coef
    for store in (np.ascontiguousarray, np.asfortranarray, sparse.csc_array):
        agree(fr.lasso(store(X + 1.7e9), y - 3e8, 0.05).coef, expected)


def chunked(X):
    table = pa.table({f"x{j}": column for j, column in enumerate(X.T.copy())})
    return pa.concat_tables([table[:7], table[7:]])


def with_wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(60, 20), (37, 301)])
@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        partial(np.array, dtype=np.float32),
        partial(np.array, dtype=np.float32, order="F"),
        partial(np.array, dtype=np.int16),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        sparse.csc_matrix,
        with_wide_indices,
        pd.DataFrame,
        pl.DataFrame,
        chunked,
    ],
)
def test_storage_does_not_matter(shape, store, monkeypatch):
    screen_however_small(monkeypatch)
    X, y = correlated(*shape)
    X = np.round(20 * X)
    weights = np.arange(len(y)) % 4
    path = fr.lasso_path(store(X), y, 15, sample_weight=weights)
    assert path_violation(X, y, path, sample_weight=weights) < 1e-9


def test_weights_are_repeated_rows(data):
    X, y = data
    counts = np.arange(len(y)) % 3
    rows = np.repeat(np.arange(len(y)), counts)
    options = {"l1_ratio": 0.7, "standardize": True}
    weighted = fr.lasso(X, y, 0.05, sample_weight=counts, **options)
    repeated = fr.lasso(X[rows], y[rows], 0.05, **options)
    agree(weighted.coef, repeated.coef)
    assert_allclose(weighted.intercept, repeated.intercept)


def test_incomplete_rows_are_refused_or_dropped(data):
    X, y = data
    spoilt, target = dense(X).copy(), y.copy()
    spoilt[0, 3] = target[1] = np.nan
    spoilt = sparse.csr_array(spoilt) if sparse.issparse(X) else spoilt
    with pytest.raises(ValueError, match="NaN in column 3, row 0"):
        fr.lasso(spoilt, y, 0.1)
    with pytest.raises(ValueError, match="y contains NaN"):
        fr.lasso(X, target, 0.1)
    fit = fr.lasso(spoilt, target, 0.1, missing="drop")
    assert fit.n_dropped == 2
    agree(fit.coef, fr.lasso(X[2:], y[2:], 0.1).coef)


def test_grid_starts_after_the_unpenalised_fit(data):
    X, y = data
    path = fr.lasso_path(X, y, 2, eps=0.999999, penalty_factor={0: 0, 1: 0, 2: np.inf})
    assert_array_equal(path.df, [2, 3])
    agree(path.coefs[0, :2], np.linalg.lstsq(np.c_[dense(X)[:, :2], y * 0 + 1], y)[0][:2])
    agree(fr.lasso(X, y, 1e308, penalty_factor={0: 0, 1: 0}).coef, path.coefs[0])
    assert fr.lasso(X, y, 1e-3, penalty_factor={2: np.inf}).coef[2] == 0


def test_relaxed_lasso_refits_its_support(data):
    X, y = data
    plain, half, full = (fr.lasso_path(X, y, 12, eps=0.05, relax=share) for share in (0, 0.5, 1))
    for support, coef, intercept in zip(plain.coefs != 0, full.coefs, full.intercepts, strict=True):
        expected = np.linalg.lstsq(np.c_[y * 0 + 1, dense(X)[:, support]], y)[0]
        agree(np.r_[intercept, coef[support]], expected)
        assert not coef[~support].any()
    agree(half.coefs, (plain.coefs + full.coefs) / 2)


def test_any_start_reaches_the_answer(data):
    X, y = data
    expected = fr.lasso(X, y, 0.05)
    start = np.random.default_rng(0).standard_normal(X.shape[1])
    agree(fr.lasso(X, y, 0.05, coef_init=start).coef, expected.coef)
    assert fr.lasso(X, y, 0.05, coef_init=expected.coef).n_iter <= 2


def test_alphas_keep_their_order(data):
    X, y = data
    alphas = [0.05, 50, 0.3, 0.05]
    path = fr.lasso_path(X, y, alphas)
    assert_array_equal(path.alphas, alphas)
    assert path_violation(X, y, path) < 1e-9


def test_several_targets_are_separate_fits(data):
    X, y = data
    Y = np.c_[y, 3 * y[::-1]]
    fit, path = fr.lasso(X, Y, [0.1, 0.4]), fr.lasso_path(X, Y, 5, eps=0.1)
    assert path.gaps.shape == path.intercepts.shape == (5, 2)
    assert not path.coefs[0].any()
    for t in range(2):
        assert violation(X, Y[:, t], fit.alpha[t], fit.coef[t], fit.intercept[t]) < 1e-9
        agree(path.coefs[:, t], fr.lasso_path(X, Y[:, t], path.alphas).coefs)


@pytest.mark.parametrize(("n_numeric", "n_levels"), [(3, 4), (300, 4), (3, 300)])
def test_categories_are_indicators_of_every_level(n_numeric, n_levels, monkeypatch):
    screen_however_small(monkeypatch)
    X, y = correlated(150, n_numeric)
    codes = np.random.default_rng(0).integers(0, n_levels, 150)
    frame = pd.DataFrame(X).add_prefix("x")
    frame["kind"] = pd.Categorical(codes, categories=range(n_levels + 1))
    y = y + 4 * (codes % 2)
    given = {"l1_ratio": 0.9, "penalty_factor": {"kind": 0.5}, "categorical": "kind"}
    fit = fr.lasso(frame, y, 0.01, **given)
    indicators = codes[:, None] == np.unique(codes)
    assert fit.names[n_numeric] == f"kind[{codes.min()}]"
    options = {"penalty_factor": np.r_[np.ones(n_numeric), np.full(indicators.shape[1], 0.5)]}
    expanded = np.c_[X, indicators]
    assert violation(expanded, y, 0.01, fit.coef, fit.intercept, 0.9, **options) < 2e-8
    agree(fit.predict(frame), expanded @ fit.coef + fit.intercept)
    again = fr.lasso(frame, y, 0.01, coef_init=fit.coef, **given)
    agree(again.coef, fit.coef, 1e-6)


def test_moments_stand_in_for_rows():
    X, y = correlated(90, 15)
    moments = fr.Moments().update(X[:40], y[:40]).update(X[40:], y[40:])
    assert path_violation(X, y, fr.lasso_path(moments, standardize=True), standardize=True) < 1e-12


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (fr.lasso, {"alpha": -1}, "alpha must be finite"),
        (fr.lasso, {"alpha": np.nan}, "alpha must be finite"),
        (fr.lasso, {"alpha": [1, 2]}, "alpha has 2 values"),
        (fr.lasso, {"l1_ratio": 2}, "l1_ratio must be"),
        (fr.lasso, {"relax": -1}, "relax must be"),
        (fr.lasso, {"tol": -1}, "tol must be"),
        (fr.lasso, {"max_iter": 0}, "max_iter must be"),
        (fr.lasso, {"positive": "yes"}, "positive must be"),
        (fr.lasso, {"penalty_factor": [1, 2]}, "one for each of the 3 columns"),
        (fr.lasso, {"penalty_factor": [1, -1, 1]}, "negative, but is for column 'x1'"),
        (fr.lasso, {"penalty_factor": {"z": 1}}, "no column 'z'"),
        (fr.lasso, {"bounds": 1}, "must be a pair"),
        (fr.lasso, {"bounds": (np.nan, 1)}, "is NaN"),
        (fr.lasso, {"bounds": (None, -1), "positive": True}, "leave no value"),
        (fr.lasso, {"coef_init": [1]}, "coef_init has shape"),
        (fr.lasso, {"coef_init": [1, np.inf, 0]}, "coef_init contains"),
        (fr.lasso_path, {"alphas": 0}, "positive count"),
        (fr.lasso_path, {"eps": 0}, "eps must be"),
    ],
)
def test_bad_options_are_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(*correlated(20, 3), **options)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_values_that_cannot_be_squared_are_refused(data, scale):
    with pytest.raises(ValueError, match="too large or too small"):
        fr.lasso(data[0] * scale, data[1])
