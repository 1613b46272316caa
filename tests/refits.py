"""Cross-validation the slow way, as the reference for the fast ones."""

import numpy as np
import pandas as pd
from oracles import centred
from scipy.optimize import nnls


def ridge_by_svd(X, y, weights, alphas, fit_intercept=True, standardize=False, units=None):
    """Coefficients of shape (n_alphas, p), and intercepts."""
    x_mean, y_mean = (np.average(each, axis=0, weights=weights) for each in (X, y))
    if units is None:
        units = np.sqrt(np.average((X - x_mean) ** 2, axis=0, weights=weights))
        units = np.where((units > 1e-13) & standardize, units, 1)
    x_mean, y_mean, roots = x_mean * fit_intercept, y_mean * fit_intercept, np.sqrt(weights)
    left, values, right = np.linalg.svd((X - x_mean) / units * roots[:, None], full_matrices=False)
    kept = values > 1e-13 * values[0]
    along = left[:, kept].T @ ((y - y_mean) * roots)
    coefs = along * values[kept] / (values[kept] ** 2 + np.c_[alphas]) @ right[kept] / units
    return coefs, y_mean - coefs @ x_mean


def lasso_by_dual(
    X, y, weights, alphas, l1_ratio=1.0, fit_intercept=True, standardize=False, positive=False
):
    """As `ridge_by_svd`. The dual is a least-distance problem, which Lawson and Hanson solve."""
    units = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    units = np.where((units > 1e-13) & standardize, units, 1)
    A, b, x_mean, y_mean = centred(X, y, weights / weights.sum(), fit_intercept)
    p, coefs = len(units), []
    signs = np.eye(p) if positive else np.c_[np.eye(p), -np.eye(p)]
    for alpha in alphas:
        ridge = np.sqrt(alpha * (1 - l1_ratio)) * np.eye(p * (l1_ratio < 1), p)
        excess = b @ A / units @ signs - alpha * l1_ratio
        system = np.vstack([np.vstack([A / units, ridge]) @ signs, excess])
        found = nnls(system, np.eye(len(system))[-1], maxiter=100_000)[0]
        coefs.append(signs @ found / (1 - excess @ found) / units)
    return np.array(coefs), y_mean - np.array(coefs) @ x_mean


def held_out_residuals(fit, X, y, weights, splits):
    """`fit(X, y, weights)` on each split's one-hot rows; an absent level gets the mean effect."""
    names = pd.get_dummies(X, dtype=float).columns if isinstance(X, pd.DataFrame) else []
    is_level = np.array([str(name).startswith("g_") for name in names], bool)
    X = pd.get_dummies(X, dtype=float).to_numpy() if len(names) else X
    for train, test in splits:
        coefs, intercepts = fit(X[train], y[train], weights[train])
        if is_level.any():
            shares = np.average(X[train], axis=0, weights=weights[train]) * is_level
            coefs[:, is_level & (shares == 0)] = (coefs @ shares)[:, None]
        yield y[test, None] - intercepts - X[test] @ coefs.T


def fold_errors(fit, X, y, weights, splits):
    splits = list(splits)
    found = zip(held_out_residuals(fit, X, y, weights, splits), splits, strict=True)
    return np.transpose([np.average(r**2, axis=0, weights=weights[test]) for r, (_, test) in found])


def correlated(n, p, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) + 0.7 * random.standard_normal((n, 1)) + 2
    X *= random.uniform(0.5, 3, p)
    return X, X[:, :3] @ [1.5, -2, 1] + 2 * random.standard_normal(n), random.uniform(0.5, 3, n)


def with_rare_levels(X, y):
    levels = np.array(["a", "b", "c"], dtype=object)[np.arange(len(y)) % 3]
    levels[[4, 11]] = "lone", "single"
    return pd.DataFrame(X).add_prefix("x").assign(g=levels), y + 3 * (levels == "a")
