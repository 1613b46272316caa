"""No answer depends on anything but the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import Answer, assert_close, assert_same_fit, by_svd, problem
from scipy import sparse

import fastreg as fr

pytestmark = pytest.mark.kernels


@pytest.fixture(params=range(8))
def case(request):
    """Odd seeds are large enough for the double-precision pass."""
    rng = np.random.default_rng(request.param)
    n = rng.integers(12_000, 16_000) if request.param % 2 else rng.integers(40, 200)
    return rng, *problem(n, rng.integers(13, 18) if n > 200 else rng.integers(1, 9), request.param)


def test_units(case):
    rng, X, y, w = case
    units, unit = 10 ** rng.uniform(-60, 60, X.shape[1]), 10 ** rng.uniform(-60, 60)
    fit, plain = fr.ols(X * units, y * unit, w * 1e-20), fr.ols(X, y, w)
    assert_allclose(fit.coef * units / unit, by_svd(X, y, w).coef, rtol=1e-11)
    for name in ("tvalues", "intercept_tvalue", "r2", "fvalue", "vif", "condition_number"):
        assert_allclose(getattr(fit, name), getattr(plain, name), rtol=1e-10)


@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_offsets(case, cov_type):
    rng, X, y, w = case
    # On this grid the additions are exact.
    X, y = np.round(X * 1024), np.round(y * 1024)
    moved = fr.ols(X + rng.integers(-(10**13), 10**13, X.shape[1]), y + 1e13, w, cov_type=cov_type)
    assert_allclose(moved.coef, by_svd(X, y, w).coef, rtol=1e-11)
    assert_allclose(moved.stderr, fr.ols(X, y, w, cov_type=cov_type).stderr, rtol=1e-9)


def test_row_and_column_order(case):
    rng, X, y, w = case
    rows, columns = np.argsort(y), rng.permutation(X.shape[1])
    coef, intercept, stderr, rss = by_svd(X, y, w)
    expected = Answer(coef[columns], intercept, stderr[columns], rss)
    assert_same_fit(fr.ols(X[rows][:, columns], y[rows], w[rows]), expected)


def test_integer_weights_are_repeats(case):
    rng, X, y, _ = case
    counts = rng.integers(4, size=len(y))
    expected = by_svd(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_fit(fr.ols(X, y, counts, weight_type="frequency"), expected)
    assert_close(fr.ols(X, y, counts).coef, expected.coef)


def test_missing_values_are_dropped_rows(case):
    rng, X, y, w = case
    rows = rng.choice(len(y), 9, replace=False)
    expected = by_svd(*(np.delete(values, rows, axis=0) for values in (X, y, w)))
    X[rows[:3], 0] = y[rows[2:6]] = w[rows[6:]] = np.nan
    for features in (X, sparse.csr_array(X)):
        fit = fr.ols(features, y, w, missing="drop")
        assert_same_fit(fit, expected)
        assert (fit.n_obs, fit.n_dropped) == (len(y) - 9, 9)


def test_batch_sizes(case):
    rng, X, y, w = case
    cuts, moments = np.sort(rng.integers(len(y), size=6)), fr.Moments()
    for batch in zip(*(np.split(values, cuts) for values in (X, y, w)), strict=True):
        moments.update(*batch)
    assert_same_fit(fr.ols(moments), by_svd(X, y, w))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_targets_are_fitted_apart(case, fit_intercept):
    rng, X, y, w = case
    Y = np.column_stack([y, 1e9 * rng.permutation(y), X[:, 0] ** 2])
    apart = [by_svd(X, column, w, fit_intercept) for column in Y.T]
    expected = Answer(*map(np.array, zip(*apart, strict=True)))
    assert_same_fit(fr.ols(X, Y, w, fit_intercept), expected, 1e-8)


def test_level_names(case):
    rng, X, y, w = case
    codes = rng.permutation(len(y)) % 5
    indicators = np.column_stack([X, np.eye(5)[codes, 1:]])
    expected = by_svd(indicators, y, w)
    for labels in (codes, 3 * codes - 7, codes / 2, np.array([7.5, -2, 1e9, 0, 3])[codes]):
        coded = np.column_stack([labels, X])
        fit = fr.ols(coded, y, w, categorical=[0])
        assert_close(fit.predict(coded), expected.intercept + indicators @ expected.coef)
        assert_close(fit.stderr[4:], expected.stderr[:-4])
