"""Ridge, for one penalty and along a path."""

import pickle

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


@pytest.mark.parametrize("shape", [(30, 5), (8, 12), (8, 300)], ids=str)
@pytest.mark.parametrize("spread", [3e13, 1e30])
@pytest.mark.parametrize("copies", [1, 2])
def test_a_timestamp_among_ordinary_columns(shape, spread, copies):
    X, y, _ = problem(*shape)
    X[:, 2 : 2 + copies] = spread * (50 + X[:, 2:3])
    coef, intercept = exact_ridge(X, y, 10)
    for fit in (fr.ridge(X, y, 10), fr.ridge_path(X, y, [100, 10])[1], fr.ridge_cv(X, y, [10])):
        assert_close(fit.predict(X), intercept + X @ coef, 1e-11)
        assert_close(fit.coef, coef, 1e-11)


@pytest.mark.parametrize(("n_long", "alpha"), [(3, 1), (14, 0), (14, 1e-6), (14, 1), (None, 0)])
@pytest.mark.parametrize("seed", range(2))
def test_wide_data_in_very_different_units_predict_new_rows(n_long, alpha, seed):
    rng = np.random.default_rng(seed)
    for spread in (1e8, 1e10, 1e12, 1e16):
        units = spread ** (rng.uniform(size=30) if n_long is None else np.arange(30) < n_long)
        (X, new), y = rng.standard_normal((2, 9, 30)) * rng.permutation(units), rng.normal(size=9)
        coef, intercept = exact_ridge(X, y, alpha or 1e-40)
        sums = fr.Moments()
        sums.update(X, y)
        fits = [fr.ridge(X, y, alpha), fr.ridge(sums, alpha=alpha)]
        for fit in fits + ([] if alpha else [fr.ols(X, y), fr.ols(sums)]):
            assert_close(fit.predict(new), intercept + new @ coef, 1e-9)


@pytest.mark.parametrize("spread", 10 ** np.arange(8, 16, 0.5))
def test_a_long_column_and_its_double_share_an_effect_by_their_lengths(spread):
    X, y, _ = problem(20, 4)
    X = np.c_[X[:, 1:], spread * X[:, :1] * [1, 2]]
    assert_allclose(fr.ridge(X, y).coef, exact_ridge(X, y, 1)[0], rtol=1e-9)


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


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(60, 4), (90, 70), (530, 520), (37, 301), (150, 1700)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("order", "CF")
def test_well_conditioned_path_and_fit(shape, fit_intercept, order):
    X, y, weights = problem(*shape)
    X[:, 1] = 0
    X, alphas = np.asarray(X, order=order), np.array([30, 1e4, 5])
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    A, b, x_mean, y_mean = centred(X, y, weights, fit_intercept)
    left, values, right = np.linalg.svd(A, full_matrices=False)
    coefs = values / (values**2 + alphas[:, None]) * (b @ left) @ right
    path = fr.ridge_path(X, y, alphas, **options)
    assert_close(path.coefs, coefs)
    assert not path.coefs[:, 1].any()
    assert_close(path.intercepts, y_mean - coefs @ x_mean)
    assert_allclose(path.df, (values**2 / (values**2 + alphas[:, None])).sum(axis=1))
    assert_allclose(path.rss, np.square(b - coefs @ A.T).sum(axis=1), rtol=1e-9)
    assert_close(fr.ridge(X, y, 5, solver="cholesky", **options).coef, coefs[2])


def test_path_keeps_the_residuals_of_a_tight_fit():
    X, _, _ = problem()
    y = X.sum(axis=1) + 1e-7 * np.random.default_rng(1).standard_normal(len(X))
    coef, intercept = exact_ridge(X, y, 1e-6)
    expected = np.square(y - intercept - X @ coef).sum()
    assert_allclose(fr.ridge_path(X, y, [1e-6]).rss, expected, rtol=1e-6)


def test_many_columns_that_are_nearly_alike():
    X, y, _ = problem(600, 520)
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    expected = least_norm(X, y, alpha=1e-9)
    assert_solution(fr.ridge(X, y, 1e-9), expected, 1e-8)
    assert_solution(fr.ridge_path(X, y, [1e-9])[0], expected, 1e-8)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_and_sparse_with_an_unused_row(fit_intercept):
    X, y, weights = problem(40, 500)
    X *= np.random.default_rng(1).random(X.shape) < 0.05
    weights[7] = 0
    fit = fr.ridge(sparse.csr_array(X), y, 2, sample_weight=weights, fit_intercept=fit_intercept)
    assert_solution(fit, least_norm(X, y, weights, fit_intercept, 2))


def test_path_too_large_for_either_cross_product():
    n, random = 16_001, np.random.default_rng(0)
    places = np.tile(np.arange(n), 3), random.integers(n, size=3 * n)
    X, y = sparse.csr_array((random.standard_normal(3 * n), places)), random.standard_normal(n)
    X.resize(n, n)
    path = fr.ridge_path(X, y, [10, 100])
    residuals = y - path.predict(X).T
    assert_close(residuals @ X, path.alphas[:, None] * path.coefs, 1e-7)
    assert_allclose(path.rss, np.square(residuals).sum(axis=1))
    assert np.isnan(path.df).all()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_nearly_square_and_too_hard_for_conjugate_gradients(fit_intercept):
    X, y, weights = problem(710, 700)
    X[:, 5] = 0.1 * fit_intercept
    fit = fr.ridge(X, y, 3, sample_weight=weights, fit_intercept=fit_intercept)
    assert_solution(fit, least_norm(X, y, weights, fit_intercept, 3))
    assert fit.coef[5] == 0


def test_wide_path_under_a_vast_penalty_leaves_all_of_y():
    X, y, _ = problem(9, 300)
    assert_allclose(fr.ridge_path(X, y, [1e200]).rss, 9 * y.var())


@pytest.mark.parametrize("spread", [1, 1e4])
def test_wide_and_sparse_enough_to_iterate(spread):
    random = np.random.default_rng(0)
    X = random.standard_normal((650, 2000)) * (random.random((650, 2000)) < 0.01)
    X, y = X * np.geomspace(1, spread, 2000), random.standard_normal(650)
    assert_solution(fr.ridge(sparse.csr_array(X), y, 2), least_norm(X, y, alpha=2), 1e-8)


@pytest.mark.kernels
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_long_wide_path_with_a_dropped_row(order, kind):
    X, y, weights = problem(21, 301)
    X, weights[3] = X.astype(kind), 0
    spoilt = X.copy(order)
    spoilt[3] = np.inf
    path = fr.ridge_path(spoilt, y, 70, sample_weight=weights)
    for index in (0, 33, 69):
        expected = least_norm(X.astype(float), y, weights, alpha=path.alphas[index])
        assert_solution(path[index], expected)


@pytest.mark.parametrize("n", [5, 40])
def test_standardized_ties_without_a_penalty_agree_on_every_route(n):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(n, 8)) * np.arange(1, 9), random.normal(size=n)
    X[:, -1] = 3 * X[:, 0]
    units = X.std(axis=0)
    expected = np.linalg.pinv((X - X.mean(axis=0)) / units, 1e-10) @ y / units
    fit = fr.ridge(X, y, 0.0, standardize=True)
    assert_allclose(fit.coef, expected, rtol=1e-9)
    from_sums = fr.ridge(fit.training.moments(), alpha=0.0, standardize=True)
    assert_allclose(from_sums.coef, expected, rtol=1e-9)


def test_a_square_fit_of_many_columns_pickles_no_sums():
    X = np.random.default_rng(0).normal(size=(530, 520))
    assert len(pickle.dumps(fr.ridge(X, X[:, 0], 10.0))) < 100_000


def test_offset_of_y_costs_no_digits_with_a_column_of_ones():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 24)), 2.0**30 + random.normal(size=60)
    X[:, 0] = 1
    expected = np.linalg.lstsq(X, y - 2.0**30)[0]
    fit = fr.ridge(X, y, 0.0, fit_intercept=False)
    assert_allclose(fit.coef[1:], expected[1:], rtol=0, atol=1e-10)
