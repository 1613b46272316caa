"""Each function returns coefficients, unless it says otherwise."""

import numpy as np
from scipy import sparse
from scipy.special import fdtrc, stdtrit
from sklearn import linear_model


def normal_equations(X, y):
    return np.linalg.solve(X.T @ X, X.T @ y)


def lstsq(X, y):
    return np.linalg.lstsq(X, y)[0]


def sklearn_ols(X, y):
    return linear_model.LinearRegression().fit(X, y).coef_


def sklearn_ridge(X, y, **options):
    return linear_model.Ridge(**options).fit(X, y).coef_


def numpy_ridge_path(X, y, alphas):
    X, y = X - X.mean(axis=0), y - y.mean()
    if len(X) < X.shape[1]:
        values, vectors = np.linalg.eigh(X @ X.T)
        return (y @ vectors) / (values + alphas[:, None]) @ vectors.T @ X
    values, vectors = np.linalg.eigh(X.T @ X)
    return (y @ X @ vectors) / (values + alphas[:, None]) @ vectors.T


def numpy_hc3(X, y):
    """Returns standard errors."""
    bread = np.linalg.inv(X.T @ X)
    leverage = np.einsum("ij,ij->i", X @ bread, X)
    scores = X * ((y - X @ (bread @ (y @ X))) / (1 - leverage))[:, None]
    return np.sqrt(np.diag(bread @ (scores.T @ scores) @ bread))


def numpy_sums(stream):
    gram = cross = 0
    for X, y in stream:
        gram += X.T @ X
        cross += X.T @ y
    return np.linalg.solve(gram, cross)


def centred(X, y):
    return X - X.mean(axis=0), y - y.mean(axis=0)


def numpy_ridge(X, y, alpha=0.0):
    """With an intercept, by the smaller of the two cross-products."""
    X, y = centred(X, y)
    is_wide = len(X) < X.shape[1]
    gram = X @ X.T if is_wide else X.T @ X
    gram.flat[:: len(gram) + 1] += alpha
    return (X.T @ np.linalg.solve(gram, y) if is_wide else np.linalg.solve(gram, X.T @ y)).T


class NumpyOLS:
    """Textbook inference from the normal equations of centred columns, with no checks."""

    def __init__(self, X, y):
        self.means, self.y_mean = X.mean(axis=0), y.mean(axis=0)
        self.X, y = X - self.means, y - self.y_mean
        self.bread = np.linalg.inv(self.X.T @ self.X)
        cross = self.X.T @ y
        self.coef, self.y, self.df = self.bread @ cross, y, len(X) - X.shape[1] - 1
        squares = np.einsum("i...,i...->...", y, y) - (self.coef * cross).sum(axis=0)
        self.variance = squares / self.df

    def stderr(self):
        return np.sqrt(np.multiply.outer(self.variance, np.diag(self.bread)))

    def leverage(self, centred):
        return 1 / len(self.X) + np.einsum("ij,ij->i", centred @ self.bread, centred)

    def residuals(self):
        return self.y - self.X @ self.coef

    def _sandwich(self, scores):
        return np.sqrt(np.diag(self.bread @ (scores.T @ scores) @ self.bread))

    def hc3(self):
        return self._sandwich(self.X * (self.residuals() / (1 - self.leverage(self.X)))[:, None])

    def clustered(self, groups):
        n, count = len(groups), groups.max() + 1
        totals = sparse.csc_array((self.residuals(), groups, np.arange(n + 1))) @ self.X
        return self._sandwich(totals) * np.sqrt((n - 1) / self.df * count / (count - 1))

    def cooks_distance(self):
        leverage, size = self.leverage(self.X), len(self.bread) + 1
        return self.residuals() ** 2 * leverage / (size * self.variance * (1 - leverage) ** 2)

    def upper_limits(self, X):
        X = X - self.means
        spread = np.sqrt(self.variance * (1 + self.leverage(X)))
        return self.y_mean + X @ self.coef + stdtrit(self.df, 0.975) * spread

    def f_test(self, columns):
        coef, block = self.coef[columns], self.bread[np.ix_(columns, columns)]
        statistic = coef @ np.linalg.solve(block, coef) / len(columns) / self.variance
        return statistic, fdtrc(len(columns), self.df, statistic)
