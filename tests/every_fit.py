"""One call of every public way to fit, for the checks that all of them must pass.

Each takes a dense X and one y, and returns something with `predict`.
"""

import numpy as np
from oracles import problem

import fastreg as fr


def _plane_and_wave(X, theta):
    return theta[0] + theta[1] * X[:, 0] + np.sin(theta[2] * X[:, 0])


def _in_batches(model, X, y):
    for part in (slice(len(y) // 2), slice(len(y) // 2, None)):
        model.partial_fit(X[part], y[part])
    return model


def _by_estimator(name, **options):
    return lambda X, y: getattr(fr, name)(**options).fit(X, y)


FITS = {
    "ols": fr.ols,
    "ols HC3": lambda X, y: fr.ols(X, y, cov_type="HC3"),
    "ols qr": lambda X, y: fr.ols(X, y, solver="qr"),
    "ols scan": lambda X, y: fr.ols(fr.scan(X, target=y)),
    "ridge cg": lambda X, y: fr.ridge(X, y, solver="cg"),
    "ridge_path": lambda X, y: fr.ridge_path(X, y)[50],
    "lasso_path": lambda X, y: fr.lasso_path(X, y)[50],
    "constrained_lasso": lambda X, y: fr.constrained_lasso(X, y, budget=1),
    "partial_fit": lambda X, y: _in_batches(fr.Ridge(), X, y),
    "nonlinear_fit": lambda X, y: fr.nonlinear_fit(_plane_and_wave, X, y, [3, 1, 0.5]),
    "GLM": lambda X, y: fr.GLM("poisson").fit(X, np.abs(y)),
    "Lasso": _by_estimator("Lasso", alpha=0.1),
    "ElasticNet": _by_estimator("ElasticNet", alpha=0.1),
    "NeuralRegressor": _by_estimator("NeuralRegressor", hidden=3),
}
_AT_DEFAULTS = """
    LinearRegression Ridge RidgeCV LassoCV ElasticNetCV SGDRegressor HuberRegressor
    QuantileRegressor ProjectionPursuit SubsetRegression PolynomialRegression BasisRegression
    SplineRegression KernelRegression LocalRegression
"""
FITS |= {name: _by_estimator(name) for name in _AT_DEFAULTS.split()}


def rows_for(name, seed=0):
    """Enough of them that the fit uses threads, unless that would take long."""
    if name in ("KernelRegression", "LocalRegression", "ProjectionPursuit"):
        return problem(800, 2, seed)[:2]
    if name in ("NeuralRegressor", "SplineRegression", "BasisRegression"):
        return problem(6000, 3, seed)[:2]
    return problem(40_000, 9, seed)[:2]


def predictions(name, seed=0):
    X, y = rows_for(name, seed)
    return FITS[name](X, y).predict(X[:50])
