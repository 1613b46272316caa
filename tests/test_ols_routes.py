"""Sparse, wide, very large and constrained problems."""

import pickle
from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import (
    assert_close,
    assert_same_fit,
    assert_solution,
    by_svd,
    centred,
    exact_ridge,
    least_norm,
    problem,
)
from scipy import sparse
from scipy.optimize import nnls
from sklearn.base import clone

import fastreg as fr
from fastreg.data.arrays import has_canonical_indices
from fastreg.kernels.table import is_canonical

pytestmark = pytest.mark.kernels
with_and_without_intercept = pytest.mark.parametrize("fit_intercept", [True, False])


def thinned(n, p, density):
    X, y, weights = problem(n, p)
    return X * (np.random.default_rng(9).random(X.shape) < density), y, weights


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("container", ["array", "matrix"])
def test_sparse_formats(kind, container):
    X, y, weights = thinned(80, 5, 0.4)
    stored = getattr(sparse, f"{kind}_{container}")(X.astype(np.float32))
    fit = fr.ols(stored, y, weights)
    assert_same_fit(fit, by_svd(stored.toarray(), y, weights))
    assert_close(fit.predict(stored), fit.intercept + stored.toarray() @ fit.coef)


@with_and_without_intercept
@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("density", [0.02, 0.6])
def test_sparse_columns_of_unequal_scale_with_long_indices(density, solver, fit_intercept):
    X, y, weights = thinned(4000, 60, density)
    X *= np.geomspace(1, 1e5, 60)
    stored = sparse.csr_array(X)
    stored.indices, stored.indptr = stored.indices.astype(np.int64), stored.indptr.astype(np.int64)
    fit = fr.ols(stored, y, weights, fit_intercept, solver)
    assert_same_fit(fit, by_svd(X, y, weights, fit_intercept), 1e-8)


@pytest.mark.parametrize("p", [3, 80])
def test_sparse_column_with_a_huge_mean(p):
    X, y, _ = thinned(3000, p, 0.02)
    X[:, 1] = 1.7e9 + np.arange(3000) % 17
    fit = fr.ols(sparse.csr_array(X), y)
    assert_same_fit(fit, by_svd(X, y), 1e-8)
    robust = fr.ols(sparse.csr_array(X), y, cov_type="HC1")
    assert_allclose(robust.stderr, fr.ols(X, y, cov_type="HC1").stderr, rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("shape", [(30, 6), (100, 2), (5, 300), (3000, 15)], ids=str)
@pytest.mark.parametrize("store", [sparse.csr_array, np.asarray])
def test_constant_column_that_cannot_be_shifted(store, shape, solver):
    """Sparse columns never are, and a dense one is not if the sampled rows have no weight."""
    for seed in range(12):
        X, y, weights = problem(*shape, seed)
        X[:, 1] = 0.1 * (1 + seed)
        if len(X) >= 100:
            weights[np.arange(32) * len(X) // 32] = 0
        fit = fr.ols(store(X), y, weights, solver=solver)
        assert_solution(fit, least_norm(X, y, weights))


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_only_valid_sorted_indices_are_read_unchecked(kind):
    for columns, starts in product(product(range(-1, 3), repeat=3), product(range(5), repeat=2)):
        starts = [0, *starts, 3]
        rows = [list(columns[a:b]) for a, b in pairwise(starts)]
        expected = starts == sorted(starts) and all(r in ([], [0], [1], [0, 1]) for r in rows)
        indices = np.array(columns, kind), np.array(starts, kind), 2
        assert has_canonical_indices(*indices) == expected
        for cut in (1, 2):
            assert (is_canonical(*indices, 0, cut) and is_canonical(*indices, cut, 3)) == expected


def test_one_wrong_index_is_found_wherever_threads_cut_the_rows():
    columns, starts = np.tile(np.arange(4), 200_000), np.arange(0, 800_001, 4)
    assert has_canonical_indices(columns, starts, 4)
    for at in [0, 399_999, 400_000, 799_999, *np.random.default_rng(0).integers(800_000, size=20)]:
        for wrong in (-1, 4, (columns[at] + 1) % 4):
            damaged = columns.copy()
            damaged[at] = wrong
            assert not has_canonical_indices(damaged, starts, 4)


def test_unsorted_and_repeated_sparse_entries_are_summed_in_a_copy():
    X, y, _ = problem(20, 2)
    values = np.column_stack([X[:, 1] / 2, X[:, 0], X[:, 1] / 2]).ravel()
    stored = sparse.csr_array((values, np.tile([1, 0, 1], 20), 3 * np.arange(21)))
    assert_same_fit(fr.ols(stored, y), by_svd(X, y))
    assert stored.indices.tolist() == [1, 0, 1] * 20


@pytest.mark.parametrize("p", [3, 300])
def test_sparse_matrix_without_entries(p):
    fit = fr.ols(sparse.csr_array((10, p)), np.arange(10))
    assert_solution(fit, (np.zeros(p), 4.5))


@with_and_without_intercept
@pytest.mark.parametrize("n_levels", [3, 150])
def test_categories_equal_their_indicators(n_levels, fit_intercept):
    X, y, weights = problem(6000, 2)
    first, second = np.arange(6000) % n_levels, np.arange(6000) // 1500
    coded = np.column_stack([X[:, 0], first, X[:, 1], second])
    parts = [X[:, 0], np.eye(n_levels)[first, fit_intercept:], X[:, 1], np.eye(4)[second, 1:]]
    fit = fr.ols(coded, y, weights, fit_intercept, categorical=[1, 3])
    assert_same_fit(fit, by_svd(np.column_stack(parts), y, weights, fit_intercept), 1e-8)


@with_and_without_intercept
@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
@pytest.mark.parametrize("p", [40, 400])
@pytest.mark.parametrize("density", [0.04, 1])
def test_more_columns_than_rows(density, p, solver, fit_intercept):
    X, y, weights = thinned(25, p, density)
    weights[3] = 0
    fit = fr.ols(X if density == 1 else sparse.csr_array(X), y, weights, fit_intercept, solver)
    assert_solution(fit, least_norm(X, y, weights, fit_intercept))
    assert fit.rank == np.linalg.matrix_rank(centred(X, y, weights, fit_intercept)[0])
    assert "Weighted least squares" in str(fit.summary())


@pytest.mark.parametrize("p", [30, 300, 5000])
def test_wide_with_repeated_rows(p):
    X, y, _ = problem(12, p)
    X[5] = X[4]
    fit = fr.ols(X, y)
    assert_solution(fit, least_norm(X, y))
    assert (fit.rank, fit.df_resid) == (10, 1)
    assert_allclose(fit.rss, (y[5] - y[4]) ** 2 / 2)


@pytest.mark.parametrize("p", [30, 300])
@pytest.mark.parametrize("scale", [1e4, 1e9, 1e15])
def test_wide_with_one_huge_column(p, scale):
    X, y, _ = problem(8, p)
    X[:, 2] *= scale
    fit = fr.ols(X, y)
    assert fit.rank == 7
    assert_close(fit.predict(X), y, 1e-8)
    assert_close(fit.coef, exact_ridge(X, y, 1e-40)[0], 1e-7)


def test_wide_with_categories_gaps_and_two_targets():
    X, y, _ = problem(21, 300)
    X[:, 7], X[20, 0] = np.arange(21) % 3, np.nan
    plain = np.column_stack([X[:20, :7], np.eye(3)[np.arange(20) % 3, 1:], X[:20, 8:]])
    fit = fr.ols(X, np.column_stack([y, -2 * y]), categorical=[7], missing="drop")
    assert_close(fit.coef, np.outer([1, -2], least_norm(plain, y[:20])[0]))
    assert_close(fit.predict(X)[:, 0], np.r_[y[:20], np.nan])


@with_and_without_intercept
@pytest.mark.parametrize("alpha", [0, 2])
def test_sparse_and_too_large_to_factor(alpha, fit_intercept):
    n, p, rng = 20_000, 4200, np.random.default_rng(0)
    scales = np.geomspace(1, 1e5, p)
    columns = np.r_[np.arange(n) % p, rng.integers(p, size=2 * n)]
    values = rng.uniform(-1, 2, 3 * n) * scales[columns]
    X = sparse.csr_array((values, (np.tile(np.arange(n), 3), columns)))
    y, weights = 100 + X @ (1 / scales) + rng.standard_normal(n), rng.uniform(1, 2, n)
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    fit = fr.ridge(X, y, alpha, **options) if alpha else fr.ols(X, y, **options)
    residuals = weights * (y - fit.intercept - X @ fit.coef)
    assert np.abs((X.T @ residuals - alpha * fit.coef) / scales).max() < 1e-6
    assert abs(residuals.mean()) < 1e-9 if fit_intercept else fit.intercept == 0
    if not alpha:
        assert_allclose(fit.rss, np.sum(residuals**2 / weights))
        assert "No standard errors" in str(fit.summary())


@with_and_without_intercept
@pytest.mark.parametrize("alpha", [0, 30])
@pytest.mark.parametrize("seed", range(4))
def test_positive_is_the_best_feasible_support(seed, alpha, fit_intercept):
    X, y, weights = problem(30, 5, seed)
    X[:, 1:] += X[:, :1] * (seed - 1.5)
    A, b, x_mean, y_mean = centred(X, y, weights, fit_intercept)
    A, b = np.vstack([A, np.sqrt(alpha) * np.eye(5)]), np.r_[b, np.zeros(5)]
    tried = [np.linalg.lstsq(A * used, b)[0] * used for used in product([0, 1], repeat=5)]
    best = min((c for c in tried if (c >= 0).all()), key=lambda c: np.sum((b - A @ c) ** 2))
    options = {"sample_weight": weights, "fit_intercept": fit_intercept, "positive": True}
    fit = fr.ridge(X, y, alpha, **options) if alpha else fr.ols(X, y, **options)
    assert_solution(fit, (best, y_mean - x_mean @ best))


@pytest.mark.parametrize("p", [30, 300])
def test_positive_with_more_columns_than_rows(p):
    X, y, _ = problem(20, p)
    fit = fr.ols(X, y, positive=True)
    gradient = X.T @ (y - fit.predict(X))
    assert fit.coef.min() == 0
    assert gradient.max() < 1e-9
    assert np.abs(gradient[fit.coef > 0]).max() < 1e-9


@pytest.mark.kernels
@pytest.mark.parametrize("p", [1, 8, 9, 24, 49, 107])
def test_factors_of_every_size_of_tile(p):
    X, y, _ = problem(2 * p + 9, p)
    assert_same_fit(fr.ols(X, y), by_svd(X, y))
    assert_solution(fr.ols(np.c_[X[:, :1], X], y), least_norm(np.c_[X[:, :1], X], y))
    X[:, 1:] += X[:, :1]
    Y = np.c_[y, -y, X.sum(axis=1) + y / 1e3]
    expected = [nnls(X - X.mean(axis=0), target - target.mean())[0] for target in Y.T]
    assert_close(fr.ols(X, Y, positive=True).coef, expected)


def test_positive_has_inference_only_away_from_the_bounds():
    X, y, _ = problem()
    assert_same_fit(fr.ols(X * [1, -1, 1, -1], y, positive=True), by_svd(X * [1, -1, 1, -1], y))
    bound = fr.ols(X, y, positive=True)
    assert np.isnan(bound.stderr).all()
    with pytest.raises(ValueError, match="holds some coefficients at zero"):
        bound.cov()
    nothing = fr.ols(X[:, 1], y, positive=True)
    assert_solution(nothing, ([0], y.mean()))
    assert "No standard errors" in str(nothing.summary())


@pytest.mark.parametrize("shape", [(101, 97), (260, 256), (523, 520)], ids=str)
def test_nearly_as_many_columns_as_rows(shape):
    X, y, _ = problem(*shape)
    fit, expected = fr.ols(X, y), by_svd(X, y)
    assert_solution(fit, expected, 1e-9)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-7)


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(7, 19), (45, 23)], ids=str)
@pytest.mark.parametrize("model", [fr.LinearRegression(), fr.Ridge(2.0)], ids=str)
def test_a_fit_of_few_rows_goes_on_and_is_stored_without_them(shape, model, tmp_path):
    X, y, weights = problem(2 * shape[0], shape[1])
    first, rest = slice(shape[0]), slice(shape[0], None)
    model = clone(model).fit(X[first], y[first], weights[first])
    model.save(tmp_path / "model")
    expected = least_norm(X, y, weights, alpha=getattr(model, "alpha", 0))[0]
    pickled = pickle.dumps(model)
    assert b"FewRows" not in pickled
    for each in (pickle.loads(pickled), fr.load(tmp_path / "model"), model):
        assert_close(each.partial_fit(X[rest], y[rest], weights[rest]).coef_, expected)


def test_an_interpolation_has_inference_under_frequency_weights():
    X, y, _ = problem(6, 9)
    fit = fr.ols(X, y, np.full(6, 3), weight_type="frequency")
    assert (fit.rank, fit.df_resid) == (5, 12)
    assert_close(fit.predict(X, "confidence").upper, y)
    assert np.isnan(fit.stderr).all()
