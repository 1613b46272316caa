"""Inputs that break regression libraries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_close, assert_same_fit, by_svd, exact_ridge, least_norm, problem

import fastreg as fr

pytestmark = [
    pytest.mark.kernels,
    pytest.mark.parametrize("solver", ["auto", "qr", "svd"]),
    pytest.mark.parametrize("n", [100, 300_000]),
]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_unix_seconds_beside_an_indicator(rng, n, solver):
    X = np.column_stack([np.sort(rng.uniform(1.7e9, 1.73e9, n)), rng.integers(2, size=n)])
    y = X @ [1e-6, 5] + rng.standard_normal(n)
    assert_same_fit(fr.ols(X, y, solver=solver), by_svd(X, y), 1e-9)


def test_cubic_in_years(rng, n, solver):
    years = rng.integers(1990, 2025, n)
    scaled = ((years - 2007) / 17)[:, None] ** [1, 2, 3]
    y = scaled @ [1, -2, 3] + 0.05 * rng.standard_normal(n)
    fit = fr.ols(years[:, None] ** [1, 2, 3], y, solver=solver)
    assert_allclose(fit.rss, by_svd(scaled, y).rss, rtol=1e-8)
    assert_allclose(fit.coef[2], by_svd(scaled, y).coef[2] / 17**3, rtol=1e-8)


def test_small_spread_about_a_huge_mean(rng, n, solver):
    X = 10 * rng.standard_normal((n, 2)) + 1.7e9
    assert_allclose(fr.ols(X, (X - 1.7e9) @ [1, 2], solver=solver).coef, [1, 2], rtol=1e-12)


def test_float32_with_an_offset(rng, n, solver):
    X = (2020 + rng.standard_normal((n, 2))).astype(np.float32)
    y = (X @ [1, 2] + 3000 + rng.standard_normal(n)).astype(np.float32)
    assert_same_fit(fr.ols(X, y, solver=solver), by_svd(X, y), 1e-9)


def test_complementary_indicators(rng, n, solver):
    x, y, _ = problem(n, 1)
    d = rng.integers(2, size=n)
    X, y = np.column_stack([x, d, 1 - d]), y + 4 * d
    fit, reduced = fr.ols(X, y, solver=solver), by_svd(X[:, :2], y)
    assert (fit.rank, fit.aliased) == (2, ("x1", "x2"))
    assert_close(fit.coef, least_norm(X, y)[0])
    assert_close(fit.predict(X), reduced.intercept + X[:, :2] @ reduced.coef)
    assert_close(fit.stderr, [reduced.stderr[0], np.nan, np.nan])
    assert np.isnan([fit.intercept_stderr, *fit.pvalues[1:]]).all()


def test_constant_column_with_weights(n, solver):
    _, y, weights = problem(n, 1)
    fit = fr.ols(np.full((n, 1), 0.1), y, weights, solver=solver)
    assert (fit.coef[0], fit.rank, fit.aliased) == (0, 0, ("x0",))
    assert_allclose(fit.intercept, np.average(y, weights=weights), rtol=1e-12)


def test_constant_target(n, solver):
    X, _, weights = problem(n, 2)
    fit = fr.ols(X, np.full(n, 0.1), weights, solver=solver)
    assert not fit.coef.any()
    assert_allclose(fit.intercept, 0.1, rtol=1e-15)
    assert np.isnan([fit.r2, fit.f_pvalue, *fit.pvalues]).all()


def test_most_weights_zero_on_wild_rows(n, solver):
    X, y, weights = problem(n, 2)
    used = np.arange(n) % 4 == 1
    X[~used], y[~used] = 1e30, np.nan
    fit = fr.ols(X, y, weights * used, solver=solver)
    assert fit.n_obs == n // 4
    assert_same_fit(fit, by_svd(X[used], y[used], weights[used]))


def test_one_huge_outlier_in_the_first_row(n, solver):
    X, y, _ = problem(n, 2)
    X[0, 0], y[0] = 1e9, 1e9
    assert_allclose(fr.ols(X, y, solver=solver).coef, by_svd(X, y).coef, rtol=1e-6)


def test_nearly_collinear_columns(rng, n, solver):
    X, y, _ = problem(100, 3)
    X[:, 2] = X[:, 0] + 1e-9 * rng.standard_normal(100)
    fit = fr.ols(np.tile(X, (n // 100, 1)), np.tile(y, n // 100), solver=solver)
    assert fit.rank == 3
    assert_allclose(fit.coef, exact_ridge(X, y, 0)[0], rtol=1e-9 if solver == "auto" else 1e-4)
