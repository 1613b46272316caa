"""Ridge's leave-one-out formula gives what refits do, on hard data too."""

import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_close
from refits import correlated, held_out_residuals, ridge_by_svd, with_rare_levels
from scipy import sparse
from sklearn import model_selection

import fastreg as fr
from fastreg.linear.dual import Dual
from fastreg.selection import leave_one_out

ALPHAS = np.array([1e4, 30, 1, 1e-3, 0])


def loo_by_refits(X, y, weights, alphas=ALPHAS, **options):
    splits = model_selection.LeaveOneOut().split(y)
    fit = partial(ridge_by_svd, alphas=alphas, **options)
    return np.vstack(list(held_out_residuals(fit, X, y, weights, splits)))


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(70, 6), (21, 20), (22, 20), (20, 300)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", ["dense", "sparse", "levels", "levels by formula", "repeated"])
def test_leave_one_out_equals_refits(shape, fit_intercept, form, monkeypatch):
    X, y, weights = correlated(*shape)
    if form == "repeated":
        X[3], X[:, 2] = X[5], X[:, 1]
    if form == "levels by formula":
        monkeypatch.setattr(leave_one_out, "MOST_REFIT_WORK", 0)
    X, y = with_rare_levels(X, y) if form.startswith("levels") else (X, y)
    given = sparse.csr_array(X) if form == "sparse" else X
    found = fr.ridge_cv(
        given, y, ALPHAS, sample_weight=weights, fit_intercept=fit_intercept, store_residuals=True
    )
    expected = loo_by_refits(X, y, weights, fit_intercept=fit_intercept)
    assert_allclose(found.residuals, expected, rtol=1e-7, atol=1e-7)
    mean = np.average(expected**2, axis=0, weights=weights)
    spread = np.linalg.norm((expected**2 - mean).T * weights, axis=1) / weights.sum()
    assert_allclose(found.curve.mean, mean, rtol=1e-7)
    assert_allclose(found.curve.stderr, spread * np.sqrt(len(y) / (len(y) - 1)), rtol=1e-6)


@pytest.mark.parametrize("shape", [(70, 6), (22, 20), (21, 20), (20, 300)])
@pytest.mark.parametrize("alpha", [1e9, 3, 1e-9, 0])
@pytest.mark.parametrize("form", ["plain", "through zero", "standardized", "repeated", "rare"])
def test_leave_one_out_at_one_penalty_is_that_of_a_grid(shape, alpha, form):
    X, y, weights = correlated(*shape)
    if form == "repeated":
        X[3], X[:, 2] = X[5], X[:, 1]
    if form == "rare":
        X[:, 4], X[:, 5] = 1e3 * (np.arange(len(y)) == 8), 7
    options = {"fit_intercept": form != "through zero", "standardize": form == "standardized"}
    options |= {"cv": "loo", "sample_weight": weights, "store_residuals": True}
    with warnings.catch_warnings(action="ignore", category=fr.UnequalScalesWarning):
        grid = fr.ridge_cv(X, np.c_[y, y[::-1]], [1e12, alpha], **options)
    one = fr.ridge_cv(X, np.c_[y, y[::-1]], [alpha], **options)
    assert_allclose(one.residuals[:, 0], grid.residuals[:, 1], rtol=1e-7, atol=1e-8)
    assert_allclose(one.curve.stderr[0], grid.curve.stderr[1], rtol=1e-7)
    for name in ("coefs", "intercepts", "df", "rss"):
        expected = getattr(grid.path, name)[1]
        assert_allclose(getattr(one.path, name)[0], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.kernels
def test_leave_one_out_on_many_rows_and_targets():
    X, y, _ = correlated(12_001, 40)
    targets, alphas = np.c_[y, 5 * y[::-1]], np.geomspace(1e8, 1e-2, 70)
    found = fr.ridge_cv(X, targets, alphas, store_residuals=True)
    left, values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    kept = values**2 / (values**2 + alphas[:, None])
    centred, slack = targets - targets.mean(axis=0), 1 - 1 / len(y) - left**2 @ kept.T
    expected = np.stack([(c[:, None] - left * (c @ left) @ kept.T) / slack for c in centred.T], 2)
    assert_allclose(found.residuals, expected, atol=1e-10)
    assert_allclose(found.curve.mean, np.mean(expected**2, axis=(0, 2)), rtol=1e-12)
    stderr = np.mean(expected**2, axis=2).std(axis=0, ddof=1) / np.sqrt(len(y))
    assert_allclose(found.curve.stderr, stderr, rtol=1e-10)
    separate = fr.ridge_cv(X, targets, alphas, alpha_per_target=True)
    assert_allclose(separate.alpha, alphas[np.mean(expected**2, axis=0).argmin(axis=0)])


@pytest.mark.parametrize("shape", [(60, 5), (30, 50)])
def test_leave_one_out_with_one_huge_column(shape):
    X, y, _ = correlated(*shape)
    X[:, 0] *= 1e8
    with pytest.warns(fr.UnequalScalesWarning, match="standardize=True"):
        found = fr.ridge_cv(X, y, ALPHAS[:-1], store_residuals=True)
    assert_allclose(found.residuals, loo_by_refits(X, y, np.ones(len(y)), ALPHAS[:-1]), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_leave_one_out_with_an_extreme_row_among_nearly_dependent_ones(seed):
    random = np.random.default_rng(seed)
    X = (random.standard_normal((17, 8)) @ random.standard_normal((8, 50))).astype(np.float32)
    X, y = X.astype(float), random.standard_normal(17)
    X[9, 1] = 9999999
    with pytest.warns(fr.UnequalScalesWarning):
        found = fr.ridge_cv(X, y, ALPHAS[:3], store_residuals=True)
    assert_allclose(found.residuals, loo_by_refits(X, y, np.ones(17), ALPHAS[:3]), rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_leave_one_out_is_not_moved_by_directions_near_rounding(seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((40, 4)) @ random.standard_normal((4, 9))
    X += 1e-12 * random.standard_normal(X.shape)
    y, weights = X[:, 0] + random.standard_normal(40), np.exp(3 * random.standard_normal(40))
    found = fr.ridge_cv(X, y, ALPHAS[:3], sample_weight=weights, store_residuals=True)
    assert_allclose(found.residuals, loo_by_refits(X, y, weights, ALPHAS[:3]), atol=1e-8)


def test_leave_one_out_on_wide_rows_far_out_with_a_direction_near_rounding():
    random = np.random.default_rng(0)
    X = random.standard_normal((15, 3)) @ random.standard_normal((3, 70))
    X, y = X + 1e-10 * random.standard_normal(X.shape) + 1e5, random.standard_normal(15)
    alphas = np.array([1, 1e-5])
    found = fr.ridge_cv(X, y, alphas, store_residuals=True)
    assert_allclose(found.residuals, loo_by_refits(X - 1e5, y, np.ones(15), alphas), rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_leave_one_out_finds_the_lone_rows_of_sparse_columns_far_out(seed):
    random = np.random.default_rng(seed)
    X = np.c_[1e-6 * np.eye(40, 6), random.standard_normal((40, 2))] + 1e5
    y, alphas = random.standard_normal(40), np.array([1, 1e-3])
    found = fr.ridge_cv(
        sparse.csr_array(X), y, alphas, cv="loo", standardize=True, store_residuals=True
    )
    expected = loo_by_refits(X - 1e5, y, np.ones(40), alphas, units=(X - 1e5).std(axis=0))
    assert_allclose(found.residuals[:6], expected[:6], rtol=1e-4)


def test_leave_one_out_with_an_extreme_row():
    X, y, _ = correlated(50, 4)
    X[9, 1] = 1e9
    with pytest.warns(fr.UnequalScalesWarning):
        found = fr.ridge_cv(X, y, ALPHAS, store_residuals=True)
    assert_allclose(found.residuals, loo_by_refits(X, y, np.ones(50)), rtol=1e-5, atol=1e-6)


def test_standardizing_learns_the_scales_without_the_held_out_rows():
    X, y, weights = correlated(30, 4)
    assert fr.ridge_cv(X, y, standardize=True).curve.fold_errors.shape[1] == 10
    cv = model_selection.LeaveOneOut()
    found = fr.ridge_cv(X, y, ALPHAS, cv=cv, sample_weight=weights, standardize=True)
    expected = loo_by_refits(X, y, weights, standardize=True)
    assert_allclose(found.curve.fold_errors, expected.T**2, rtol=1e-7)
    formula = fr.ridge_cv(X, y, ALPHAS, cv="loo", standardize=True, store_residuals=True)
    assert_allclose(formula.residuals, loo_by_refits(X, y, np.ones(30), units=X.std(axis=0)))


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-7, 0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_nearly_singular_wide_rows_need_no_full_svd(gap, fit_intercept, monkeypatch):
    monkeypatch.delattr(Dual, "singular")
    random = np.random.default_rng(0)
    X, weights = random.standard_normal((24, 300)), random.uniform(0.5, 2, 24)
    X[1], X[2] = X[0] + gap * X[1], X[5] + gap * X[2]
    y = X[:, 0] + random.standard_normal(24)
    options = {"fit_intercept": fit_intercept}
    found = fr.ridge_cv(X, y, ALPHAS, sample_weight=weights, store_residuals=True, **options)
    # No method does better than 1e-16 of the condition number.
    tolerance = max(1e-9, 1e-13 / (gap or 1))
    residuals = loo_by_refits(X, y, weights, **options)
    coefs = ridge_by_svd(X, y, weights, ALPHAS, **options)[0]
    for index in range(len(ALPHAS)):
        assert_close(found.residuals[:, index], residuals[:, index], tolerance)
        assert_close(found.path.coefs[index], coefs[index], tolerance)


@pytest.mark.parametrize("n", [3, 7, 40])
def test_identical_wide_rows_give_the_mean(n):
    X, y = np.tile(np.sin(np.arange(300)), (n, 1)), np.cos(np.arange(n))
    for path in (fr.ridge_cv(X, y).path, fr.ridge_path(X, y)):
        assert not path.coefs.any()
        assert_allclose(path.intercepts, y.mean())


@pytest.mark.parametrize("alphas", [[1.0], [10.0, 1.0]])
def test_identical_wide_rows_are_each_scored_by_the_mean_of_the_others(alphas):
    y = np.array([1.0, 2, 4, 9])
    found = fr.ridge_cv(np.zeros((4, 11)), y, alphas, store_residuals=True)
    assert_allclose(found.residuals[:, -1], y - (y.sum() - y) / 3, atol=1e-12)
