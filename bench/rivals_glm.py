"""scikit-learn's GLMs, and the objective by which both sides are judged."""

import numpy as np
from scipy.special import xlogy
from sklearn import linear_model


def sklearn_glm(family, alpha, n, solver, tol):
    options = {"solver": solver, "tol": tol, "max_iter": 1000}
    if family == "binomial":
        return linear_model.LogisticRegression(C=1 / (alpha * n) if alpha else np.inf, **options)
    kinds = {"poisson": linear_model.PoissonRegressor, "gamma": linear_model.GammaRegressor}
    return kinds[family](alpha=alpha, **options)


def glm_objective(family, alpha, links, y, coef):
    if family == "binomial":
        losses = np.logaddexp(0, links) - y * links
    elif family == "poisson":
        losses = np.exp(links) - y * links + xlogy(y, y) - y
    else:
        losses = y * np.exp(-links) + links - np.log(y) - 1
    return losses.mean() + alpha * np.square(coef).sum() / 2
