"""Slow, plain least squares that shares no code with fastreg, and data to try it on."""

from typing import NamedTuple

import mpmath
import numpy as np
from numpy.testing import assert_allclose


class Answer(NamedTuple):
    coef: np.ndarray
    intercept: float
    stderr: np.ndarray
    rss: float


def problem(n=60, p=4, seed=0):
    """X, y and weights of a well-conditioned model with no coefficient near zero."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.uniform(-1, 1, p)
    y = 3 + X @ (rng.uniform(1, 2, p) * (-1) ** np.arange(p)) + rng.standard_normal(n)
    return X, y, rng.uniform(0.2, 3, n)


def centred(X, y, weights=None, fit_intercept=True):
    """The weighted, centred X and y, and their means."""
    both = np.column_stack([X, y]).astype(np.float64)
    weights = np.ones(len(both)) if weights is None else np.asarray(weights, np.float64)
    means = np.zeros(both.shape[1])
    for _ in range(2 * fit_intercept):
        step = weights @ both / weights.sum()
        both -= step
        means += step
    both *= np.sqrt(weights)[:, None]
    return both[:, :-1], both[:, -1], means[:-1], means[-1]


def by_svd(X, y, weights=None, fit_intercept=True):
    """From centred, unit-length columns, which must be independent."""
    A, b, x_mean, y_mean = centred(X, y, weights, fit_intercept)
    norms = np.linalg.norm(A, axis=0)
    left, values, right = np.linalg.svd(A / norms, full_matrices=False)
    whitener = right.T / values / norms[:, None]
    coef = whitener @ (left.T @ b)
    rss = np.sum((b - A @ coef) ** 2)
    df = (len(A) if weights is None else np.count_nonzero(weights)) - len(coef) - fit_intercept
    stderr = np.sqrt(rss / df) * np.linalg.norm(whitener, axis=1)
    return Answer(coef, y_mean - x_mean @ coef, stderr, rss)


def least_norm(X, y, weights=None, fit_intercept=True, alpha=0.0):
    """Coefficients and intercept of ridge, or of its limit, for columns of similar size."""
    A, b, x_mean, y_mean = centred(X, y, weights, fit_intercept)
    left, values, right = np.linalg.svd(A, full_matrices=False)
    kept = values > 1e-10 * values[0]
    coef = right[kept].T @ (values[kept] / (values[kept] ** 2 + alpha) * (left.T @ b)[kept])
    return coef, y_mean - x_mean @ coef


def exact_ridge(X, y, alpha):
    """Coefficients and intercept in 120-digit arithmetic."""
    with mpmath.workdps(120):
        n, p = X.shape
        to_exact = np.frompyfunc(mpmath.mpf, 1, 1)
        A, b = to_exact(X), to_exact(y)
        x_mean, y_mean = A.sum(axis=0) / n, b.sum() / n
        A, b = A - x_mean, b - y_mean
        gram, right = (A.T @ A, A.T @ b) if p < n else (A @ A.T, b)
        matrix = mpmath.matrix(gram.tolist()) + mpmath.mpf(alpha) * mpmath.eye(len(gram))
        solved = np.array(list(mpmath.lu_solve(matrix, right.tolist())))
        coef = solved if p < n else A.T @ solved
        return coef.astype(float), float(y_mean - x_mean @ coef)


def assert_close(found, expected, tolerance=1e-10):
    """Equal in shape, and in value to this share of the largest expected; NaN matches NaN."""
    assert np.shape(found) == np.shape(expected)
    size = np.abs(expected)[np.isfinite(expected)].max(initial=0)
    assert_allclose(found, expected, rtol=0, atol=tolerance * size)


def assert_same_fit(fit, expected, tolerance=1e-10):
    for name in Answer._fields:
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=tolerance, err_msg=name)


def assert_solution(fit, expected, tolerance=1e-10):
    assert_close(np.r_[fit.coef, fit.intercept], np.r_[expected[0], expected[1]], tolerance)
