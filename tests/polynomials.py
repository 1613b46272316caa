"""Data and references for the tests of polynomials."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import PolynomialFeatures


def curved(n=300, p=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) + 1
    y = 1 + X[:, 0] - 2 * X[:, 0] * X[:, -1] + X[:, -1] ** 2 + 0.3 * random.standard_normal(n)
    return X, y, random.uniform(0.5, 2, n)


def powers(X, degree, **options):
    return PolynomialFeatures(degree, include_bias=False, **options).fit_transform(X)


def parameters(fit):
    return np.r_[fit.intercept, fit.coef]


def mixed_frame(n=400):
    X, y, _ = curved(n, 2)
    group = np.random.default_rng(1).choice(["p", "q", "r"], n)
    return pd.DataFrame({"a": X[:, 0], "g": group, "b": X[:, 1], "y": y + 3 * (group == "q")})
