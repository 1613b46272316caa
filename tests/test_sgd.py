"""SGD reaches the optimum at its defaults."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import problem
from scipy import sparse
from scipy.optimize import linprog
from sgd_problems import (
    awkward,
    elastic_net,
    huber,
    least_huber,
    least_pinball,
    penalised,
    pinball,
    scattered,
    squared_excess,
)
from sklearn.linear_model import QuantileRegressor

import fastreg as fr


def excess(X, y, **options):
    return squared_excess(fr.sgd(X, y, **options).predict(X), X, y)


def test_unscaled_column():
    rng = np.random.default_rng(0)
    x = rng.uniform(500, 4000, (1000, 1))
    y = 100 * x[:, 0] + 1000 * rng.standard_normal(1000)
    for loss in ("squared_error", "absolute_error", "huber", "quantile"):
        assert_allclose(fr.SGDRegressor(loss).fit(x, y).coef_, 100, rtol=2e-3)


@pytest.mark.parametrize("p", [20, 600])
def test_sparse_intercept(p):
    X, y = scattered(8000, p, 4)
    assert abs(fr.SGDRegressor().fit(X, y).intercept_[0] - 100) < 0.1
    assert abs(fr.SGDRegressor(max_iter=1).fit(X, y).intercept_[0] - 100) < 0.3


@pytest.mark.kernels
@pytest.mark.parametrize(("n", "p"), [(12, 3), (300, 17), (40_000, 9), (6000, 130)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_defaults_reach_least_squares(n, p, is_sorted):
    X, y = awkward(n, p, correlation=0.999)
    order = np.argsort(y) if is_sorted else np.arange(n)
    assert excess(X[order], y[order]) < 1e-4


@pytest.mark.parametrize("key", ["none", "target", "column", "period"])
@pytest.mark.parametrize("batch_size", [None, 32])
def test_one_epoch_copes_with_any_order(key, batch_size):
    X, y = awkward(2**17, 5)
    order = np.argsort({"none": np.arange(len(y)), "column": X[:, 0]}.get(key, y))
    if key == "period":
        order = order.reshape(2048, -1).T.ravel()
    assert excess(X[order], y[order], max_iter=1, batch_size=batch_size) < 2e-3


@pytest.mark.parametrize("fault", ["rare", "outlier", "nearly equal", "heavy tails"])
@pytest.mark.parametrize(("max_iter", "bound"), [(1, 0.05), (None, 1e-4)])
def test_rows_that_a_sample_misses(fault, max_iter, bound):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((60_000, 4))
    if fault == "heavy tails":
        X = np.exp(2 * X)
    else:
        X[:, 0] = {"rare": 0, "outlier": X[:, 0], "nearly equal": X[:, 1]}[fault]
        X[[7, 30_001, 59_990], 0] = 1e5, -3e4, 2e3
    y = X @ [1, 2, 3, 4] + rng.standard_normal(len(X))
    assert excess(X, y, max_iter=max_iter) < bound


def test_constant_and_repeated_columns():
    X, y, _ = problem(20_000, 3)
    fit = fr.sgd(np.c_[X, X[:, 0], np.full(len(X), 0.1)], y)
    exact = np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0]
    assert_allclose(fit.coef, [exact[0] / 2, exact[1], exact[2], exact[0] / 2, 0], atol=5e-3)
    assert fit.coef[-1] == 0


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_constant_target(loss):
    fit = fr.sgd(problem()[0], np.full(60, 0.1), loss=loss)
    assert_array_equal(fit.coef, 0)
    assert fit.intercept == 0.1


@pytest.mark.kernels
@pytest.mark.parametrize("n", [40, 3000])
@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.8])
def test_quantile_loss(n, quantile):
    X, y = awkward(n, 4)
    fit = fr.sgd(X, y, loss="quantile", quantile=quantile)
    assert pinball(y - fit.predict(X), quantile) < 1.002 * least_pinball(X, y, quantile)


@pytest.mark.kernels
@pytest.mark.parametrize("n", [50, 20_000])
@pytest.mark.parametrize("epsilon", [None, 0.01, 5])
def test_huber_loss(n, epsilon):
    X, y = awkward(n, 4)
    fit = fr.sgd(X, y, loss="huber", epsilon=epsilon)
    assert huber(y - fit.predict(X), fit.epsilon) < 1.002 * least_huber(X, y, fit.epsilon)
    assert_allclose(fit.epsilon, epsilon or 1.345, rtol=0.4 if n == 50 else 0.1)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_gross_outliers(loss):
    X, y, _ = problem(5000)
    clean = fr.ols(X, y).coef
    y[::8] += 1e7
    assert_allclose(fr.sgd(X, y, loss=loss).coef, clean, atol=0.06)


def test_median_of_mostly_zeros():
    rng = np.random.default_rng(0)
    group = (rng.random(4000) < 0.1).astype(float)
    y = group * rng.normal(1000, 50, 4000)
    fit = fr.sgd(group, y, loss="absolute")
    assert_allclose([fit.intercept, *fit.coef], [0, np.median(y[group > 0])], atol=2)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_units_do_not_matter(loss):
    X, y, _ = problem(500)
    scales = 2.0 ** np.array([-30, 0, 20, 40])
    fit = fr.sgd(X * scales, y * 2.0**-25, loss=loss)
    assert_allclose(fit.coef * scales * 2.0**25, fr.sgd(X, y, loss=loss).coef, rtol=1e-6)


@pytest.mark.parametrize(("n", "p"), [(100, 10), (20_000, 10), (50, 100)])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("batch_size", [None, 32])
def test_penalties_keep_their_objective_and_their_zeros(n, p, l1_ratio, batch_size):
    rng = np.random.default_rng(2)
    X = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) + 5) * rng.uniform(0.3, 3, p)
    y = X[:, :3] @ [2, -1, 1] + rng.standard_normal(n)
    weights = rng.uniform(0, 3, n)
    coef, least = elastic_net(X, y, 0.3, l1_ratio, weights)
    fit = fr.sgd(X, y, weights, alpha=0.3, l1_ratio=l1_ratio, batch_size=batch_size)
    assert penalised(fit.coef, fit.intercept, X, y, 0.3, l1_ratio, weights) < 1.003 * least
    if l1_ratio:
        assert np.sum((fit.coef == 0) != (coef == 0)) <= (p // 10 if batch_size else 0)


@pytest.mark.kernels
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("batch_size", [None, 8])
def test_sparse_penalties(l1_ratio, batch_size):
    X, y = scattered(4000, 400, 11)
    weights = np.random.default_rng(0).integers(3, size=len(y))
    coef, least = elastic_net(X, y, 3e-3, l1_ratio, weights)
    fit = fr.sgd(X, y, weights, alpha=3e-3, l1_ratio=l1_ratio, batch_size=batch_size)
    assert penalised(fit.coef, fit.intercept, X, y, 3e-3, l1_ratio, weights) < 1.002 * least
    if l1_ratio:
        assert np.sum((fit.coef == 0) != (coef == 0)) <= 8 < np.sum(coef == 0)


def test_sparse_columns_of_any_scale_beside_offset_ones():
    X, y = scattered(6000, 300, 3)
    rng = np.random.default_rng(1)
    years = 2020 + rng.standard_normal((6000, 2))
    X = sparse.hstack([X * 10 ** rng.uniform(-2, 5, 300), years], format="csr")
    assert excess(X, y + years @ [1, 2]) < 2e-3


def test_sparse_median():
    X, y = scattered(3000, 200, 3)
    fit = fr.sgd(X, y, loss="absolute")
    assert pinball(y - fit.predict(X), 0.5) < 1.005 * least_pinball(X, y, 0.5)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_too_wide_for_a_whole_covariance(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 1100)) + 3 * rng.standard_normal((1500, 1)) + 10
    y = X[:, :20].sum(axis=1) + rng.standard_normal(1500)
    fit = fr.sgd(X, y, alpha=0.3, l1_ratio=l1_ratio)
    exact = fr.lasso(X, y, 0.3, l1_ratio=l1_ratio) if l1_ratio else fr.ridge(X, y, 0.3 * 1500)
    ours, least = (penalised(f.coef, f.intercept, X, y, 0.3, l1_ratio) for f in (fit, exact))
    assert ours < 1.003 * least


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_without_an_intercept(loss):
    X, y, _ = problem(3000)
    fit = fr.sgd(X + 10, y, fit_intercept=False, loss=loss, epsilon=1e3)
    assert fit.intercept == 0
    assert_allclose(fit.coef, np.linalg.lstsq(X + 10, y)[0], atol=5e-3)


@pytest.mark.parametrize("n", [200, 30_000])
def test_weights_repeat_and_drop_rows(n):
    X, y, _ = problem(n)
    weights = np.random.default_rng(0).integers(4, size=n) * (np.arange(n) > n // 2)
    exact = fr.ols(X.repeat(weights, axis=0), y.repeat(weights))
    X[weights == 0, 0] = np.nan
    fit = fr.sgd(X, y, weights)
    assert_allclose(fit.coef, exact.coef, atol=2e-3)
    assert fit.n_obs == np.count_nonzero(weights)


def test_few_rows_with_weight_among_many():
    X, y, _ = problem(50_000)
    weights = np.zeros(len(y))
    weights[1001:1013] = 1
    assert_allclose(fr.sgd(X, y, weights).coef, fr.ols(X[1001:1013], y[1001:1013]).coef, rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_storage_and_threads_do_not_matter(loss):
    X, y, _ = problem(150_000, 7)
    X = X.astype(np.float32).astype(np.float64)
    X.flags.writeable = False
    options = {"loss": loss, "max_iter": 2, "tol": None}
    expected = fr.sgd(X, y, **options).coef
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for stored in (X.astype(np.float32), np.asfortranarray(X), pd.DataFrame(X)):
        assert_allclose(fr.sgd(stored, y, **options).coef, expected, rtol=1e-9)
    assert_allclose(fr.sgd(wide, y, **options).coef, expected, rtol=5e-3)
    for count in (1, 3):
        fr.set_num_threads(count)
        try:
            assert_allclose(fr.sgd(X, y, **options).coef, expected, rtol=1e-9)
        finally:
            fr.set_num_threads(None)


@pytest.mark.kernels
def test_sparse_indices_of_either_size():
    X, y = scattered(2000, 500, 13)
    wide = X.copy()
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_array_equal(fr.sgd(wide, y, max_iter=1).coef, fr.sgd(X, y, max_iter=1).coef)


@pytest.mark.parametrize("n_levels", [5, 400])
def test_frames_with_categories_and_gaps(n_levels):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(n_levels, size=12_000), rng.normal(1e4, 3, 12_000)
    y = 2 * x + rng.standard_normal(n_levels)[codes] + rng.standard_normal(12_000)
    x[::50] = np.nan
    shops = pd.Categorical(codes, categories=range(n_levels + 1))
    frame = pd.DataFrame({"shop": shops, "x": x, "y": y})
    fit = fr.sgd(frame, "y", missing="drop", alpha=1e-4)
    exact = fr.ridge(frame, "y", 1e-4 * fit.n_obs, missing="drop")
    assert (fit.names, fit.n_obs, fit.n_dropped) == (exact.names, 11_760, 240)
    assert_allclose(fit.predict(frame[["x", "shop"]]), exact.predict(frame), atol=0.06, rtol=0)
    unseen = pd.DataFrame({"shop": [-1], "x": [1e4]})
    with pytest.warns(fr.UnseenLevelWarning):
        assert_allclose(fit.predict(unseen), exact.predict(unseen), atol=0.1, rtol=0)


@pytest.mark.parametrize("alpha", [1e-3, 1e30])
@pytest.mark.parametrize("shape", [(40, 50), (50, 200)])
def test_a_wide_median_with_an_l1_penalty_and_uneven_weights(shape, alpha):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal(shape), np.exp(5 * rng.standard_normal(shape[0]))
    y = X[:, 0] + rng.standard_normal(len(X))
    fit = fr.sgd(X, y, weights, loss="absolute", alpha=alpha, l1_ratio=1)
    rival = QuantileRegressor(alpha=min(alpha, 1e3) / 2).fit(X, y, weights)
    ours, least = (
        np.average(abs(model.predict(X) - y), weights=weights) + alpha * abs(coef).sum()
        for model, coef in ((fit, fit.coef), (rival, rival.coef_))
    )
    assert fit.converged
    assert ours < 1.001 * least


def test_a_lasso_on_offset_columns_without_an_intercept():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 10))
    X, y = X + 1e5, X[:, 0] - X[:, 1] + 0.1 * rng.standard_normal(500)
    fit = fr.sgd(X, y, alpha=0.01, l1_ratio=1, fit_intercept=False)
    assert_allclose(fit.coef, np.r_[1, -1, np.zeros(8)], atol=0.03)


def test_an_unpenalised_median_of_very_many_columns():
    X, y = scattered(40, 20_000, 30)[0], np.random.default_rng(0).standard_normal(40)
    assert_allclose(fr.sgd(X, y, loss="absolute", alpha=0, l1_ratio=1).predict(X), y, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("alpha", [1e-9, 1e-12])
def test_a_barely_penalised_median_of_very_many_columns_has_the_least_l1_norm(alpha, seed):
    X, y = scattered(40, 20_000, 30, seed)[0], np.random.default_rng(seed).standard_normal(40)
    fit = fr.sgd(X, y, loss="absolute", alpha=alpha, l1_ratio=1)
    ones = np.ones((40, 1))
    least = linprog(np.r_[np.ones(40_000), 0, 0], A_eq=sparse.hstack([X, -X, ones, -ones]), b_eq=y)
    assert_allclose(fit.predict(X), y, atol=1e-10)
    assert_allclose(np.abs(fit.coef).sum(), least.fun, rtol=1e-8)


@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
def test_a_barely_penalised_median_keeps_a_tiny_column_that_it_needs():
    X, y = scattered(40, 2000, 30)[0], np.random.default_rng(0).standard_normal(41)
    # Only the last column tells the first row from the last.
    X = sparse.hstack([sparse.vstack([X, X[[0]]]), 1e-8 * np.eye(41)[:, -1:]], format="csr")
    fit = fr.sgd(X, y, loss="absolute", alpha=1e-14, l1_ratio=1)
    assert_allclose(fit.predict(X), y, atol=1e-3)


@pytest.mark.parametrize("max_iter", [None, 1000])
@pytest.mark.parametrize(("loss", "l1_ratio"), [("squared", 0.3), ("squared", 1), ("quantile", 1)])
def test_partial_fit_goes_on_from_a_finished_sparse_l1_fit(loss, l1_ratio, max_iter):
    rng = np.random.default_rng(0)
    X = scattered(400, 220, 6)[0]
    y = X @ rng.standard_normal(220) + rng.standard_normal(400)
    options = {"alpha": 0.003, "l1_ratio": l1_ratio, "max_iter": max_iter}
    model = fr.SGDRegressor(loss=loss, penalty="elasticnet", **options).fit(X, y)
    coef = model.coef_.copy()
    assert coef.any()
    model.partial_fit(X[:5], y[:5], sample_weight=np.full(5, 1e-12))
    assert_allclose(model.coef_, coef, atol=1e-5)
