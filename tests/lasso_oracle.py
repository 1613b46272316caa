"""Elastic-net problems, and checks of their solutions that share no code with the solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

# One for each route, and for a single alpha on a tall X with many columns.
SHAPES = {"gram": (80, 12), "gram, p > n": (20, 60), "wide": (45, 330), "tall": (700, 520)}
ROUTES = [*SHAPES, "sparse", "wide, held whole", "sparse, held whole"]


def correlated(n, p, correlation=0.5, seed=0, n_true=20):
    """Neighbouring columns are correlated; the signal's variance is 3 times the noise's."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X, response(X, random, n_true)


def scattered(n, p, density, seed=0, n_true=20):
    random = np.random.default_rng(seed)
    X = sparse.random_array(
        (n, p),
        density=density,
        format="csc",
        random_state=random,
        data_sampler=random.standard_normal,
    )
    return X, response(X, random, n_true)


def response(X, random, n_true):
    n, p = X.shape
    coef = np.zeros(p)
    chosen = random.choice(p, min(n_true, p), replace=False)
    coef[chosen] = random.choice([-1, 1], len(chosen))
    signal = X @ coef
    return signal + signal.std() / np.sqrt(3) * random.standard_normal(n)


def duality_gaps(X, y, alphas, coefs):
    """Of the plain lasso with an intercept, as shares of the centred y'y."""
    y = y - y.mean()
    residuals = y[:, None] - X @ coefs.T
    residuals -= residuals.mean(axis=0)
    penalties = len(y) * np.asarray(alphas)
    duals = residuals * np.minimum(1, penalties / np.abs(X.T @ residuals).max(axis=0))
    primal = np.square(residuals).sum(axis=0) / 2 + penalties * np.abs(coefs).sum(axis=1)
    return (primal - y @ duals + np.square(duals).sum(axis=0) / 2) / (y @ y)


def violation(
    X,
    y,
    alpha,
    coef,
    intercept,
    l1_ratio=1.0,
    sample_weight=None,
    fit_intercept=True,
    standardize=False,
    penalty_factor=1.0,
    positive=False,
    bounds=(-np.inf, np.inf),
):
    """The worst breach of the optimality conditions, in units of the norms of its column and y."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    weights = weights / weights.sum()
    centred, target = X - weights @ X, y - weights @ y
    deviations = np.sqrt(weights @ centred**2)
    varies = deviations > 1e-14 * np.abs(X).max(axis=0)
    units = np.where(varies, deviations, 1) if standardize else 1
    if fit_intercept:
        size = np.abs(y).max() + np.abs(X).max(axis=0) @ np.abs(coef)
        assert abs(weights @ (y - X @ coef) - intercept) <= 1e-12 * size
        X, y = centred * varies, target
    else:
        assert intercept == 0
    lower, upper = np.maximum(bounds[0], 0 if positive else -np.inf), bounds[1]
    assert ((lower <= coef) & (coef <= upper)).all()

    l1 = alpha * l1_ratio * penalty_factor * units
    l2 = alpha * (1 - l1_ratio) * penalty_factor * units**2
    pull = X.T @ (weights * (y - X @ coef)) - l2 * coef
    upward = np.where(coef < upper, pull - np.where(coef >= 0, l1, -l1), 0)
    downward = np.where(coef > lower, -pull - np.where(coef <= 0, l1, -l1), 0)
    norms = np.sqrt(weights @ X**2 * (weights @ y**2))
    return (np.maximum(upward, downward) / np.where(norms > 0, norms, np.inf)).max()


def path_violation(X, y, path, **options):
    return max(
        violation(X, y, *solution, **options)
        for solution in zip(path.alphas, path.coefs, path.intercepts, strict=True)
    )


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def agree(ours, expected, tolerance=1e-7):
    assert_allclose(ours, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def screen_however_small(monkeypatch):
    monkeypatch.setattr("fastreg.linear.lasso.wide.CELLS_HELD_WHOLE", 0)


def problem_for(route, monkeypatch):
    kind = route.removesuffix(", held whole")
    if kind == route:
        screen_however_small(monkeypatch)
    if kind == "sparse":
        return scattered(70, 400, 0.1, n_true=5)
    X, y = correlated(*SHAPES[kind], n_true=5)
    return X + 3, y + 10


@pytest.fixture(name="data", params=ROUTES)
def data_by_route(request, monkeypatch):
    return problem_for(request.param, monkeypatch)
