"""Data large enough to be planned from a sample, including data that mislead the sample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import (
    assert_close,
    assert_same_fit,
    assert_solution,
    by_svd,
    centred,
    least_norm,
    problem,
)
from scipy.optimize import lsq_linear

import fastreg as fr

pytestmark = pytest.mark.kernels

N, P = 150_001, 16


@pytest.fixture(scope="module")
def original():
    return problem(N, P)


@pytest.fixture(params=["unweighted", "weighted"])
def data(original, request):
    X, y, weights = (values.copy() for values in original)
    return X, y, weights if request.param == "weighted" else None


def test_drifting_columns(data):
    X, y, weights = data
    X[:, 0] += np.linspace(0, 1e6, N)
    X[N // 2 :, 1] += 1e4
    assert_same_fit(fr.ols(X, y, weights), by_svd(X, y, weights), 1e-8)


def test_constant_duplicate_and_summed_columns(data):
    X, y, weights = data
    X[:, 0], X[:, 1], X[:, 2], X[:, 3] = 0.1, 0, X[:, 4], X[:, 5] - 0.3 * X[:, 6] + 7
    fit = fr.ols(X, y, weights)
    assert fit.aliased == tuple(f"x{j}" for j in range(7))
    assert_solution(fit, least_norm(X, y, weights))
    assert_close(fit.stderr[7:], by_svd(X[:, 4:], y, weights).stderr[3:])


def test_full_set_of_indicators(data):
    X, y, weights = data
    X[:, :5] = np.eye(5)[np.arange(N) * 5 // N]
    fit = fr.ols(X, y, weights)
    assert fit.rank == P - 1
    assert_solution(fit, least_norm(X, y, weights))


@pytest.mark.parametrize("n_rows", [3000, N])
def test_aliases_keep_their_part_in_everything_that_reads_the_factor(data, n_rows):
    X, y, weights = (None if values is None else values[:n_rows] for values in data)
    X[:, 1], X[:, 2], X[:, 3:6] = -2 * X[:, 0], 0.1, np.eye(3)[np.arange(n_rows) % 3]
    A, b, _, _ = centred(X, y, weights)
    singular = fr.LinearRegression().fit(X, y, weights).singular_
    assert_close(singular, np.linalg.svdvals(A))
    path = fr.ridge_path(X, y, [1e3, 1e-6], sample_weight=weights)
    assert_solution(path[0], least_norm(X, y, weights, alpha=1e3))
    for sign in (1, -1):
        positive = fr.ols(X, sign * y, weights, positive=True)
        # Their aliases leave the first three of these free to take either sign.
        columns, lowest = A[:, np.r_[0, 3, 4, 6:P]], [-np.inf] * 3 + [0] * (P - 6)
        best = lsq_linear(columns, sign * b, (lowest, np.inf), "bvls")
        assert positive.rss == pytest.approx(2 * best.cost, rel=1e-9)


def test_more_duplicates_than_are_worth_replacing(data):
    X, y, weights = data
    X[:, 4:] = np.tile(X[:, :4], 3)
    fit = fr.ols(X, y, weights)
    assert fit.rank == 4
    assert_solution(fit, least_norm(X, y, weights))


@pytest.mark.parametrize("gap", [1e-5, 1, 1e5])
@pytest.mark.parametrize("like", ["a duplicate", "a constant"])
def test_column_that_differs_in_one_row(data, like, gap):
    X, y, weights = data
    X[:, 1] = X[:, 0] if like == "a duplicate" else 5
    X[77_777, 1] += gap
    fit, others = fr.ols(X, y, weights), np.arange(N) != 77_777
    assert fit.rank == P
    # That column fits its row exactly, and leaves the other rows to the other columns.
    rest = by_svd(
        np.delete(X[others], 1, 1), y[others], None if weights is None else weights[others]
    )
    assert_allclose(fit.coef[2:], rest.coef[1:], rtol=1e-9)
    assert_allclose(fit.rss, rest.rss, rtol=1e-9)


@pytest.mark.parametrize("noise", [2.0**-10, 2.0**-25])
def test_tight_fit_keeps_its_residuals(data, noise):
    X, y, weights = data
    # Whole numbers and a binary fraction, so that the target is exact.
    X, errors = np.round(10 * X), np.round(y)
    fit, unit = fr.ols(X, X.sum(axis=1) + noise * errors, weights), by_svd(X, errors, weights)
    assert_allclose(fit.coef, 1 + noise * unit.coef, rtol=1e-13)
    assert_allclose(fit.stderr, noise * unit.stderr, rtol=1e-6)


def test_exact_fit_beside_a_noisy_and_a_constant_target(data):
    X, y, weights = data
    fit = fr.ols(X, np.column_stack([2 * X[:, 0] + 1, y, np.full(N, 0.3)]), weights)
    assert_close(fit.coef, [2 * np.eye(P)[0], by_svd(X, y, weights).coef, np.zeros(P)], 1e-12)
    assert fit.sigma[0] < 1e-13


def test_large_means_without_an_intercept(data):
    X, y, weights = data
    X += 1e3
    assert_same_fit(fr.ols(X, y, weights, False), by_svd(X, y, weights, False), 1e-8)


def test_weights_that_the_sample_never_meets(original):
    X, y, _ = original
    X, weights, rows = X + 1e7, np.zeros(N), slice(70_001, 70_041)
    weights[rows] = 1
    assert_same_fit(fr.ols(X, y, weights), by_svd(X[rows], y[rows]), 1e-8)


def test_batches_in_which_a_column_is_constant(original):
    X, y = original[0].copy(), original[1]
    X[:, 0] = 1e6 + (np.arange(N) >= N // 2)
    moments = fr.Moments().update(X[: N // 2], y[: N // 2]).update(X[N // 2 :], y[N // 2 :])
    assert_same_fit(fr.ols(moments), by_svd(X, y), 1e-8)


def test_one_bad_value_is_found(data):
    X, y, weights = data
    X[N - 1, 11] = np.inf
    with pytest.raises(ValueError, match=f"X contains infinity in column 11, row {N - 1}"):
        fr.ols(X, y, weights)
