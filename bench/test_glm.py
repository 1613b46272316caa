import tracemalloc
import warnings
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from rivals_glm import glm_objective, sklearn_glm
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model

import fastreg as fr

# Rivals get the loosest tolerance that brings their objective within this share of ours.
SAME_OBJECTIVE = 1e-9
TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-8)


@lru_cache(maxsize=1)
def features(n, p, correlation=0.0):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p))
    for j in range(1, p if correlation else 0):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X


def targets(kind, X):
    random = np.random.default_rng(1)
    links = X @ random.standard_normal(X.shape[1])
    links /= links.std()
    if kind == "binomial":
        return (random.random(len(links)) < expit(1.5 * links)).astype(float)
    if kind == "poisson":
        return random.poisson(np.exp(0.5 + 0.5 * links)).astype(float)
    if kind == "gamma":
        return random.gamma(2, np.exp(0.5 * links))
    return links + random.standard_t(3, len(links))


def fitted(estimator, X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.fit(X, y)


def linear_predictor(model, X):
    return X @ np.ravel(model.coef_) + np.ravel(model.intercept_)[0]


def no_worse(objective):
    def check(ours, theirs):
        excess = objective(theirs) / objective(ours) - 1
        assert -1e-12 < excess < 1e-4
        return f"its objective is {max(excess, 0):.0e} higher"

    return check


def glum_glm(family, alpha, n, solver, tol):
    from glum import GeneralizedLinearRegressor

    options = {"solver": solver, "gradient_tol": tol, "l1_ratio": 0, "max_iter": 1000}
    return GeneralizedLinearRegressor(family=family, alpha=alpha, **options)


def race_glm(race, job, family, X, y, alpha=0.0, target=None, limit=None, ours=None):
    ours = ours or (lambda: fr.GLM(family, alpha=alpha).fit(X, y))

    def objective(model):
        return glm_objective(family, alpha, linear_predictor(model, X), y, model.coef_)

    makers = [("scikit-learn", sklearn_glm, "lbfgs")]
    if X.shape[1] <= 1000:
        makers.append(("scikit-learn", sklearn_glm, "newton-cholesky"))
        makers += [("glum", glum_glm, "irls-ls")] * (find_spec("glum") is not None)
    goal, rivals = objective(ours()) * (1 + SAME_OBJECTIVE), {}
    for name, make, solver in makers:
        for tol in TOLERANCES:
            rival = make(family, alpha, len(y), solver, tol)
            if objective(fitted(rival, X, y)) <= goal:
                break
        rivals[f"{name} `{solver}`, `tol={tol:.0e}`"] = lambda rival=rival: fitted(rival, X, y)
    race(job, ours, rivals, no_worse(objective), target, limit)


@pytest.mark.parametrize(("family", "target"), [("poisson", 3), ("binomial", 3), ("gamma", None)])
@pytest.mark.parametrize("correlation", [0, 0.7])
def test_glm(race, tiny, limit, family, target, correlation):
    X = features(*((500, 5) if tiny else (1_000_000, 50)), correlation)
    job = f"{family} `GLM` with errors, 1,000,000 x 50, correlation {correlation}"
    race_glm(race, job, family, X, targets(family, X), target=target, limit=limit(X.nbytes))


@pytest.mark.parametrize("shape", [(500, 13), (50_000, 500)])
def test_other_shapes(race, tiny, shape):
    X = features(*((500, 5) if tiny else shape), 0.7)
    job = f"binomial `GLM` with errors, {shape[0]:,} x {shape[1]}"
    race_glm(race, job, "binomial", X, targets("binomial", X))


def test_categories(race, tiny):
    n, n_levels = (2000, 4) if tiny else (1_000_000, 50)
    codes = np.random.default_rng(2).integers(n_levels, size=(4, n))
    table = pd.DataFrame({f"c{j}": pd.Categorical(column) for j, column in enumerate(codes)})
    X = sparse.hstack([sparse.eye_array(n_levels, format="csr")[c][:, 1:] for c in codes], "csr")
    y = targets("poisson", X)
    job = "poisson `GLM` with errors, 1,000,000 x 4 categories of 50"
    race_glm(race, job, "poisson", X, y, ours=lambda: fr.GLM("poisson").fit(table, y))


def test_sparse_and_wide(race, tiny):
    n, p = (300, 1100) if tiny else (200_000, 20_000)
    X = sparse.random_array((n, p), density=20 / p, format="csr", rng=np.random.default_rng(3))
    job = "penalised binomial `GLM`, sparse 200,000 x 20,000"
    race_glm(race, job, "binomial", X, targets("binomial", X), alpha=1 / n)


@pytest.mark.parametrize(("shape", "target"), [((1_000_000, 50), 10), ((500, 13), None)])
def test_huber(race, tiny, limit, shape, target):
    X = features(*((500, 5) if tiny else shape))
    y = targets("heavy tails", X)

    def objective(model):
        sizes = np.abs(y - linear_predictor(model, X))
        inner = np.minimum(sizes, 1.35 * model.scale_)
        losses = model.scale_ + inner**2 / model.scale_ + 2.7 * (sizes - inner)
        return losses.sum() + 1e-4 * np.square(model.coef_).sum()

    race(
        f"`HuberRegressor`, {shape[0]:,} x {shape[1]}",
        lambda: fr.HuberRegressor().fit(X, y),
        {"scikit-learn": lambda: fitted(linear_model.HuberRegressor(), X, y)},
        no_worse(objective),
        target,
        limit(X.nbytes) if target else None,
    )


@pytest.mark.parametrize(
    ("shape", "target"), [((20_000, 20), 10), ((500, 13), None), ((200_000, 50), None)]
)
def test_median(race, tiny, shape, target):
    from statsmodels.api import QuantReg, add_constant

    X = features(*((300, 5) if tiny else shape))
    y, with_constant = targets("heavy tails", X), add_constant(X)

    def by(estimator):
        return lambda: np.r_[estimator.fit(X, y).intercept_, estimator.coef_]

    rivals = {"statsmodels": lambda: QuantReg(y, with_constant).fit(0.5, max_iter=5000).params}
    if len(y) <= 20_000:
        rivals["scikit-learn"] = by(linear_model.QuantileRegressor(alpha=0, solver="highs-ipm"))
    check = no_worse(lambda parameters: np.abs(y - with_constant @ parameters).sum())
    job = f"median regression, {shape[0]:,} x {shape[1]}"
    race(job, by(fr.QuantileRegressor()), rivals, check, target)


MODELS = {
    "poisson": lambda X, y: fr.glm(X, y, "poisson"),
    "binomial": lambda X, y: fr.glm(X, y, "binomial"),
    "huber": fr.huber,
    "quantile": fr.quantile,
}


@pytest.mark.parametrize("kind", MODELS)
def test_memory_is_a_few_vectors(race, tiny, kind):
    X = features(*((500, 5) if tiny else (1_000_000, 50)))
    y = targets(kind, X)

    def check(*_):
        tracemalloc.start()
        MODELS[kind](X, y)
        vectors = tracemalloc.get_traced_memory()[1] / y.nbytes
        tracemalloc.stop()
        assert tiny or vectors < 6
        return f"extra memory {vectors:.1f} vectors of length n"

    against = {"one `ols`": lambda: fr.ols(X, y)}
    race(f"{kind} fit, 1,000,000 x 50", lambda: MODELS[kind](X, y), against, check)
