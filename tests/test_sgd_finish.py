"""The L-BFGS finish of sparse and wide fits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sgd_problems import (
    huber,
    least_huber,
    least_pinball,
    penalised,
    pinball,
    scattered,
    squared_excess,
)

import fastreg as fr
from fastreg.data.scan import gathering


@pytest.fixture(autouse=True)
def _keep_small_batches_apart(monkeypatch):
    monkeypatch.setattr(gathering, "FEWEST_CELLS", 1)
    monkeypatch.setattr(gathering, "ROWS_TO_JUDGE_TEXT", 1)


@pytest.fixture(autouse=True)
def _leave_out_the_exact_solvers(monkeypatch):
    monkeypatch.setattr("fastreg.iterative.sgd.finishing.MOST_EXACT_WORK", 0)


def flat(kind, n=1500, gap=0.05):
    """200 sparse columns: pairs that differ by the share `gap`, or heavy-tailed ones."""
    rng = np.random.default_rng(2)
    X = scattered(n, 100 if kind == "twins" else 200, 4)[0]
    other = X.copy()
    other.data *= np.exp((gap if kind == "twins" else 2) * rng.standard_normal(X.nnz))
    X = sparse.hstack([X, other], format="csr") if kind == "twins" else other
    return X, 5 + X @ (30 * rng.standard_normal(200)) + rng.standard_normal(n)


def scan_of(*columns, size=500):
    starts = range(0, len(columns[1]), size)
    return fr.scan([tuple(each[start : start + size] for each in columns) for start in starts])


def excess(fit, exact, *problem):
    ours, least = (penalised(each.coef, each.intercept, *problem) for each in (fit, exact))
    return ours / least - 1


@pytest.mark.parametrize("kind", ["twins", "heavy tails"])
@pytest.mark.parametrize("quantile", [0.5, 0.8])
def test_quantiles(kind, quantile):
    X, y = flat(kind)
    fit = fr.sgd(X, y, loss="quantile", quantile=quantile)
    assert pinball(y - fit.predict(X), quantile) < 1.01 * least_pinball(X, y, quantile)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 32},
        {"eta0": 0.01},
        {"average": True},
        {"average": False},
        {"learning_rate": "constant"},
        {"learning_rate": "invscaling"},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["twins", "heavy tails"])
def test_any_steps_reach_least_squares(kind, options):
    X, y = flat(kind)
    fit = fr.sgd(X, y, **options)
    assert fit.converged
    assert squared_excess(fit.predict(X), X, y) < 5e-3


def test_nearly_equal_columns_among_too_many_for_a_covariance():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 1030))
    X[:, :5] = X[:, 5:10] + 0.01 * X[:, :5]
    y = 100 * (X[:, :5] - X[:, 5:10]).sum(axis=1) + rng.standard_normal(3000)
    assert excess(fr.sgd(X, y), fr.ols(X, y), X, y, 0, 0) < 0.01


def test_hubers_threshold_follows_the_finish():
    X, y = flat("heavy tails")
    fit = fr.sgd(X, y, loss="huber")
    assert 1 < fit.epsilon < 1.5
    assert huber(y - fit.predict(X), fit.epsilon) < 1.005 * least_huber(X, y, fit.epsilon)


@pytest.mark.parametrize("average", [None, True])
def test_partial_fit_goes_on_from_the_finished_median(average):
    X, y = flat("heavy tails")
    model = fr.SGDRegressor("absolute_error", average=average).fit(X, y).partial_fit(X[:5], y[:5])
    assert pinball(y - model.predict(X), 0.5) < 1.05 * least_pinball(X, y, 0.5)


@pytest.mark.parametrize("kind", ["twins", "heavy tails"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_scan_reaches_ridge(kind, fit_intercept):
    X, y = flat(kind)
    fit = fr.sgd(scan_of(X, y), alpha=1e-7, fit_intercept=fit_intercept)
    exact = fr.ridge(X.toarray(), y, 1e-7 * len(y), fit_intercept=fit_intercept)
    assert fit.converged
    assert excess(fit, exact, X, y, 1e-7, 0) < 2e-3


def test_a_scan_with_robust_losses():
    X, y = flat("heavy tails")
    fit = fr.sgd(scan_of(X, y), loss="quantile", quantile=0.8)
    assert pinball(y - fit.predict(X), 0.8) < 1.01 * least_pinball(X, y, 0.8)
    fit = fr.sgd(scan_of(X, y), loss="huber")
    assert 1 < fit.epsilon < 1.5
    assert huber(y - fit.predict(X), fit.epsilon) < 1.005 * least_huber(X, y, fit.epsilon)


def test_a_scan_with_a_weightless_batch_and_offset_and_constant_columns():
    (X, y), rng = flat("twins", 2000), np.random.default_rng(0)
    years, weights = 2020 + np.sort(rng.standard_normal(2000)), rng.uniform(0, 3, 2000)
    X, y = sparse.hstack([X, np.c_[years, np.full(2000, 0.1)]], format="csr"), y + 3 * years
    weights[500:1000] = 0
    exact = fr.ridge(X.toarray(), y, 1e-9, sample_weight=weights)
    fit = fr.sgd(scan_of(X, np.where(weights > 0, y, np.nan), weights))
    assert excess(fit, exact, X, y, 0, 0, weights) < 2e-3
    assert fit.coef[-1] == 0


@pytest.mark.parametrize(("is_file", "l1_ratio"), [(True, 0), (False, 1)])
def test_a_scan_whose_categories_nearly_agree(tmp_path, is_file, l1_ratio):
    rng = np.random.default_rng(0)
    home = np.sort(rng.integers(150, size=3000))
    work = np.where(rng.random(3000) < 0.03, rng.integers(150, size=3000), home)
    x, effects = rng.normal(1e6, 1, 3000), 30 * rng.standard_normal((2, 150))
    y = x + effects[0, home] + effects[1, work] + rng.standard_normal(3000)
    x[::70] = np.nan
    frame = pd.DataFrame({"home": [f"h{i}" for i in home], "work": [f"w{i}" for i in work]})
    frame = frame.assign(x=x, y=y)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    kept, alpha = frame.dropna(), 1e-4 if l1_ratio else 1e-5
    exact = fr.lasso(kept, "y", alpha) if l1_ratio else fr.ridge(kept, "y", alpha * len(kept))

    def objective(fit):
        penalty = abs(fit.coef).sum() if l1_ratio else fit.coef @ fit.coef / 2
        return np.mean((fit.predict(kept) - kept.y) ** 2) / 2 + alpha * penalty

    parts = [frame[start : start + 1000] for start in range(0, 3000, 1000)]
    rows = fr.scan(tmp_path / "rows.csv" if is_file else parts, target="y")
    fit = fr.sgd(rows, alpha=alpha, l1_ratio=l1_ratio, missing="drop")
    assert objective(fit) < 1.003 * objective(exact)


@pytest.mark.parametrize("kind", ["twins", "heavy tails"])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(1e-5, 1), (1e-4, 0.9), (1e-3, 1), (0.1, 1)])
@pytest.mark.parametrize("is_scan", [False, True])
def test_l1_penalties_reach_the_lasso(kind, alpha, l1_ratio, is_scan):
    X, y = flat(kind)
    fit = fr.sgd(*([scan_of(X, y)] if is_scan else [X, y]), alpha=alpha, l1_ratio=l1_ratio)
    exact = fr.lasso(X, y, alpha, l1_ratio=l1_ratio)
    assert fit.converged
    assert excess(fit, exact, X, y, alpha, l1_ratio) < 1e-3
    if kind == "heavy tails":
        assert_array_equal(fit.coef == 0, exact.coef == 0)
    elif alpha >= 1e-3:
        assert np.mean(fit.coef[exact.coef == 0] == 0) > 0.7


def test_a_median_with_an_l1_penalty():
    X, y = flat("heavy tails", 600)
    signed = sparse.hstack([X, np.ones((600, 1)), sparse.eye_array(600)])
    costs = np.tile(np.r_[np.full(200, 3e-3), 0, np.full(600, 1 / 600)], 2)
    least = linprog(costs, A_eq=sparse.hstack([signed, -signed]), b_eq=y).fun
    fit = fr.sgd(X, y, loss="absolute", alpha=3e-3, l1_ratio=1)
    assert abs(fit.predict(X) - y).mean() + 3e-3 * abs(fit.coef).sum() < 1.002 * least


def test_a_median_with_an_l1_penalty_on_correlated_dense_columns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 120)) + rng.standard_normal((600, 1))
    y = X[:, :5].sum(axis=1) / 5 + 0.003 * rng.standard_normal(600)
    fit = fr.sgd(X, y, loss="absolute", alpha=1e-3, l1_ratio=1)
    least = 2 * fr.quantile(X, y, alpha=5e-4).objective
    assert abs(fit.predict(X) - y).mean() + 1e-3 * abs(fit.coef).sum() < 1.002 * least


def test_a_penalty_that_leaves_nothing():
    X, y = flat("twins")
    fit = fr.sgd(X, y, alpha=1e3, l1_ratio=1, coef_init=np.ones(200))
    assert fit.converged
    assert_array_equal(fit.coef, 0)
    assert_allclose(fit.intercept, y.mean())


def test_slow_progress_far_from_the_lasso_is_not_convergence():
    X, y = flat("twins", gap=0.005)
    with pytest.warns(fr.ConvergenceWarning, match="after 200 epochs"):
        fit = fr.sgd(X, y, alpha=1e-5, l1_ratio=1, max_iter=200)
    assert not fit.converged
    assert excess(fit, fr.lasso(X, y, 1e-5), X, y, 1e-5, 1) > 1e-3


def test_no_limit_on_epochs_passes_for_convergence_without_the_finish():
    X, y = scattered(3000, 200, 3)
    for max_iter in range(2, fr.sgd(X, y).n_iter + 1):
        with pytest.warns(fr.ConvergenceWarning):
            assert not fr.sgd(X, y, max_iter=max_iter).converged


def test_partial_fit_goes_on_from_the_finished_lasso():
    X, y = flat("twins")
    model = fr.SGDRegressor(penalty="l1", alpha=1e-3).fit(X, y)
    least = model.result_.losses[-1]
    model.partial_fit(X[:5], y[:5])
    assert penalised(model.coef_, model.intercept_[0], X, y, 1e-3, 1) < 1.01 * least


def test_memory_does_not_grow_with_the_rows():
    X, y = scattered(8000, 200, 2)

    def peak(n_batches):
        rows = fr.scan(lambda: ((X.copy(), y.copy()) for _ in range(n_batches)))
        tracemalloc.start()
        try:
            assert fr.sgd(rows, alpha=1e-4, l1_ratio=0.5, tol=0.01).converged
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(16) < 1.2 * peak(4)
