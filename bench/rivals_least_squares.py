"""Each adapter returns coefficients."""

import numpy as np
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
