"""Absolute and quantile loss, where a few rows hold most of the weight."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sgd_problems import least_pinball, pinball

import fastreg as fr


def weighted(n, p, spread, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.standard_normal((n, p)), np.exp(spread * rng.standard_normal(n))
    return X, X.sum(axis=1) + rng.standard_t(2, n), weights


def excess(fit, X, y, weights):
    shares = weights / weights.mean()
    return pinball(shares * (y - fit.predict(X)), 0.5) / least_pinball(X, y, 0.5, shares) - 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n", "p", "spread"), [(600, 12, 5), (300, 60, 1.5), (300, 60, 2)])
def test_a_small_median_is_exact(n, p, spread, seed):
    problem = weighted(n, p, spread, seed)
    assert excess(fr.sgd(*problem, loss="absolute"), *problem) < 1e-4


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("n", "p", "spread"), [(600, 12, 5), (3000, 30, 2), (2000, 20, 4)])
def test_a_scanned_median_is_near_its_minimum(n, p, spread, seed):
    problem = weighted(n, p, spread, seed)
    fit = fr.sgd(fr.scan([problem]), loss="absolute")
    assert fit.converged
    assert excess(fit, *problem) < 1e-3


def test_ample_effective_rows_need_no_finish():
    problem = weighted(8000, 2, 1.3, 0)
    fit = fr.sgd(fr.scan([problem]), loss="absolute")
    assert fit.n_iter < 50
    assert excess(fit, *problem) < 1e-3


@pytest.mark.parametrize(("level", "alpha"), [(0.5, 1e-2), (0.85, 1e-2), (0.85, 3)])
def test_a_ridged_quantile_whose_weight_rests_on_a_few_rows(level, alpha):
    X, y, weights = weighted(60, 5, 3, 0)
    weights[:2] = 0, 10 * weights.max()
    # As a quadratic programme in the coefficients, the intercept and each row's loss.
    shares, slopes = weights / weights.sum(), np.repeat([level, level - 1], 60)
    sides = np.c_[
        slopes[:, None] * np.tile(np.c_[X, np.ones(60)], (2, 1)), np.tile(np.eye(60), 2).T
    ]
    least = minimize(
        lambda v: (shares @ v[6:] + alpha / 2 * v[:5] @ v[:5], np.r_[alpha * v[:5], 0, shares]),
        np.r_[np.zeros(6), abs(y)],
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda v: sides @ v - slopes * np.tile(y, 2)},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    fit = fr.sgd(X, y, weights, loss="quantile", quantile=level, alpha=alpha, l1_ratio=0)
    errors = y - fit.predict(X)
    loss = shares @ np.maximum(level * errors, (level - 1) * errors)
    assert loss + alpha / 2 * fit.coef @ fit.coef == pytest.approx(least.fun, rel=1e-6)
