"""Problems for SGD, and their optima by other methods."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog, minimize
from sklearn.linear_model import ElasticNet, Ridge


def awkward(n, p, seed=0, correlation=0.9):
    """Correlated columns with unequal units and large offsets."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.standard_normal((n, p))
    X += np.sqrt(correlation) * rng.standard_normal((n, 1))
    y = 50 + X @ rng.standard_normal(p) + rng.standard_normal(n)
    return (X + 100) * 10 ** rng.uniform(-3, 5, p), y


def scattered(n, p, per_row, seed=0):
    """A sparse X of positive values, with an intercept of 100."""
    rng = np.random.default_rng(seed)
    rows, columns = np.repeat(np.arange(n), per_row), rng.integers(p, size=n * per_row)
    X = sparse.csr_array((rng.uniform(0.1, 1, len(rows)), (rows, columns)), shape=(n, p))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, 100 + X @ rng.standard_normal(p) + 0.5 * rng.standard_normal(n)


def basis_of(X):
    X = X.toarray() if sparse.issparse(X) else X
    return np.linalg.qr(np.c_[np.ones(len(X)), X - X.mean(axis=0)])[0]


def squared_excess(predictions, X, y):
    """The share by which the squared loss exceeds its minimum."""
    basis = basis_of(X)
    return np.sum((predictions - y) ** 2) / np.sum((y - basis @ (basis.T @ y)) ** 2) - 1


def pinball(residuals, quantile):
    return np.maximum(quantile * residuals, (quantile - 1) * residuals).sum()


def least_pinball(X, y, quantile, weights=1):
    """By the dual linear programme."""
    basis = basis_of(X)
    bounds = np.outer(weights, [quantile - 1, quantile])
    return -linprog(-y, A_eq=basis.T, b_eq=np.zeros(basis.shape[1]), bounds=bounds).fun


def huber(residuals, threshold):
    slopes = np.clip(residuals, -threshold, threshold)
    return np.sum(slopes * (residuals - slopes / 2))


def least_huber(X, y, threshold):
    basis = basis_of(X)

    def objective(coef):
        residuals = y - basis @ coef
        return huber(residuals, threshold), -basis.T @ np.clip(residuals, -threshold, threshold)

    return minimize(objective, basis.T @ y, jac=True, method="BFGS", tol=1e-9).fun


def penalised(coef, intercept, X, y, alpha, l1_ratio, weights=None):
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2
    return np.average((X @ coef + intercept - y) ** 2, weights=weights) / 2 + alpha * penalty


def elastic_net(X, y, alpha, l1_ratio, weights=None):
    """The coefficients and the objective."""
    if l1_ratio:
        model = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-8, max_iter=100_000)
    else:
        model = Ridge(alpha * (len(y) if weights is None else weights.sum()), tol=1e-10)
    model.fit(X, y, weights)
    return model.coef_, penalised(model.coef_, model.intercept_, X, y, alpha, l1_ratio, weights)
