"""Columns that are combinations of others but for their last few digits."""

import numpy as np
import pytest
from oracles import assert_close, least_norm

import fastreg as fr

pytestmark = pytest.mark.kernels


def spectra(n, p, random):
    """Mixtures of a few smooth peaks."""
    peaks = np.exp(-(((np.linspace(0, 1, p) - random.random((12, 1))) / 0.2) ** 2))
    return random.random((n, 12)) @ peaks


@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_columns_that_differ_in_the_ninth_digit(solver):
    random = np.random.default_rng(0)
    X = spectra(700, 90, random).round(9)
    y = X[:, 3] - X[:, 50] + 0.01 * random.standard_normal(700)
    basis = np.linalg.qr(np.c_[np.ones(700), X - X.mean(axis=0)])[0]
    fit = fr.ols(X, y, solver=solver)
    assert_close(fit.predict(X), basis @ (y @ basis), 1e-5)
    assert_close(fit.influence(X, y).leverage, np.square(basis).sum(axis=1), 1e-4)


def test_aliases_among_nearly_dependent_columns():
    random = np.random.default_rng(0)
    X = (random.standard_normal((100, 8)) @ random.standard_normal((8, 200))).astype(np.float32)
    y = X[:, 0] + random.standard_normal(100)
    assert_close(fr.ols(X, y).predict(X), y, 1e-5)
    path = fr.ridge_path(X, y, [1, 0])
    assert_close(path.coefs[0], least_norm(X.astype(float), y, alpha=1)[0], 1e-6)


def test_a_rounded_multiple_of_one_of_many_similar_columns():
    x = np.linspace(1, 2, 80)
    X = np.c_[x[:, None] ** np.arange(1, 8), 0.1 * x**3]
    fit = fr.ols(X, np.sin(9 * x))
    assert fit.aliased == ("x2", "x7")
    assert_close(fit.predict(X), fr.ols(X[:, :-1], np.sin(9 * x)).predict(X[:, :-1]), 1e-7)


@pytest.mark.parametrize("noise", [0, 1e-13])
@pytest.mark.parametrize("p", [30, 90])
def test_smooth_columns_of_lower_rank_than_their_number(p, noise):
    random = np.random.default_rng(0)
    X = spectra(700, p, random) + noise * random.standard_normal((700, p))
    y = X[:, 3] - X[:, 20] + 0.01 * random.standard_normal(700)
    best = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), 1e-11)[0]
    assert np.var(y - fr.ols(X, y).predict(X)) < 1.001 * np.var(y - X @ best)
    coef, intercept = least_norm(X, y, alpha=1)
    for fit in (fr.ridge_cv(X, y, [1]), fr.ridge_path(X, y, [1, 0])[0]):
        assert_close(fit.predict(X), intercept + X @ coef, 1e-9)


def test_leaving_one_out_of_smooth_columns_and_a_timestamp():
    random = np.random.default_rng(0)
    X = spectra(200, 40, random) + 1e-13 * random.standard_normal((200, 40))
    y = X[:, 3] + 0.1 * random.standard_normal(200)
    X[:, 7] = 3e16 * (50 + random.random(200))
    found = fr.ridge_cv(X, y, [1], store_residuals=True).residuals[0, 0]
    assert found == pytest.approx(y[0] - fr.ridge(X[1:], y[1:], 1).predict(X[:1])[0], abs=1e-8)


def test_wide_and_smooth_but_for_the_eleventh_digit():
    random = np.random.default_rng(0)
    X = spectra(30, 300, random) + 1e-11 * random.standard_normal((30, 300))
    y = X[:, 3] + 0.01 * random.standard_normal(30)
    assert_close(fr.ols(X, y).predict(X), y, 1e-4)
