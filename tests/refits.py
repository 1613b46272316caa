"""Cross-validation the slow way, as the reference for the fast ones."""

import numpy as np
import pandas as pd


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
