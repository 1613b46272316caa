"""Ridge, for one penalty and along a path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_close, assert_solution, centred, exact_ridge, least_norm, problem
from scipy import sparse

import fastreg as fr

each_shape = pytest.mark.parametrize("shape", [(60, 4), (20, 35), (20, 300), (9000, 20)], ids=str)
ALPHAS = [3, 1e4, 0, 1e-3]


@pytest.mark.kernels
@each_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_every_solver_and_the_path(shape, fit_intercept, store):
    X, y, weights = problem(*shape)
    weights[1] = 0
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    path = fr.ridge_path(store(X), y, ALPHAS, **options)
    values = np.linalg.svd(centred(X, y, weights, fit_intercept)[0], compute_uv=False) ** 2
    values = values[values > 1e-15]
    for index, alpha in enumerate(ALPHAS):
        coef, intercept = expected = least_norm(X, y, weights, fit_intercept, alpha)
        solver = ["auto", "cholesky", "qr", "svd"][index]
        assert_solution(fr.ridge(store(X), y, alpha, solver=solver, **options), expected)
        assert_solution(path[index], expected)
        assert_close(path.predict(X)[:, index], intercept + X @ coef)
        assert_allclose(path.df[index], np.sum(values / (values + alpha)))
        assert_allclose(path.rss[index], weights @ (y - intercept - X @ coef) ** 2, atol=1e-15)


@pytest.mark.parametrize("shape", [(30, 5), (8, 12), (8, 300)], ids=str)
@pytest.mark.parametrize("scales", [(1e3, 1), (1e8, 1), (1e12, 1e-9)], ids=str)
def test_badly_scaled_columns(shape, scales):
    X, y, _ = problem(*shape)
    X[:, 1:3] *= scales
    path = fr.ridge_path(X, y, [1e-3, 1, 1e6])
    for index, alpha in enumerate(path.alphas):
        coef, intercept = exact_ridge(X, y, alpha)
        for fit in (fr.ridge(X, y, alpha), path[index]):
            assert_allclose(fit.coef, coef, rtol=1e-6)
            assert_close(fit.predict(X), intercept + X @ coef, 1e-8)


@pytest.mark.parametrize("alpha", [1e-30, 1e-18, 1e-8, 1e40])
def test_extreme_penalties_on_duplicate_and_constant_columns(alpha):
    X, y, _ = problem()
    X = np.c_[X, X[:, 0], np.full(60, 0.1)]
    fits = [fr.ridge(X, y, alpha, solver=solver) for solver in ("auto", "svd")]
    for fit in (*fits, fr.ridge_path(X, y, [alpha])[0]):
        assert_close(fit.coef, least_norm(X, y, alpha=alpha)[0], 1e-8)


@each_shape
def test_standardize_penalises_unit_variance_columns(shape):
    X, y, weights = problem(*shape)
    X *= np.geomspace(1e-8, 1e8, shape[1])
    spread = np.linalg.norm(centred(X, y, weights)[0], axis=0) / np.sqrt(weights.sum())
    coef, intercept = least_norm(X / spread, y, weights, alpha=5)
    options = {"sample_weight": weights, "standardize": True}
    for fit in (fr.ridge(X, y, 5, **options), fr.ridge_path(X, y, [5], **options)[0]):
        assert_close(np.r_[fit.coef * spread, fit.intercept], np.r_[coef, intercept])


@each_shape
def test_one_penalty_for_each_target(shape):
    X, y, _ = problem(*shape)
    Y, alphas = np.c_[y, y**2, -y], [2, 50, 2]
    expected = [least_norm(X, t, alpha=a)[0] for t, a in zip(Y.T, alphas, strict=True)]
    assert_close(fr.ridge(X, Y, alphas).coef, expected)
    path = fr.ridge_path(X, Y, alphas)
    assert_close(path.coefs[range(3), range(3)], expected)
    assert path.predict(X).shape == (len(X), 3, 3)


@each_shape
def test_every_level_is_penalised(shape):
    X, y, _ = problem(*shape)
    codes = np.arange(len(X)) % 3
    expected = least_norm(np.c_[X, np.eye(3)[codes]], y, alpha=2)
    assert_solution(fr.ridge(np.c_[X, codes], y, 2, categorical=[shape[1]]), expected)
    assert_solution(fr.ridge_path(np.c_[X, codes], y, [2], categorical=[shape[1]])[0], expected)


@pytest.mark.parametrize("shape", [(60, 40), (20, 300)], ids=str)
def test_default_grid_spans_every_model_in_any_units(shape):
    X, y, _ = problem(*shape)
    path = fr.ridge_path(100 * X, y)
    assert_allclose(path.alphas, 1e4 * fr.ridge_path(X, y).alphas)
    assert len(path) == 100
    assert path.df[0] < 0.05
    assert path.df[-1] > min(shape[0] - 1, shape[1]) - 0.05


@pytest.mark.parametrize("shape", [(10, 2), (10, 300), (1, 2), (1, 300)], ids=str)
def test_nothing_varies(shape):
    X, y = np.full(shape, 0.1), np.arange(shape[0]) + 1.0
    for fit in (fr.ridge(X, y), fr.ridge_path(X, y)[-1], fr.ols(X, y)):
        assert_solution(fit, (np.zeros(shape[1]), y.mean()))


def test_moments_stand_in_for_rows():
    X, y, weights = problem()
    moments = fr.Moments.from_data(X, y, weights)
    for fit in (fr.ridge(moments, alpha=7), fr.ridge_path(moments, alphas=[7])[0]):
        assert_solution(fit, least_norm(X, y, weights, alpha=7))
