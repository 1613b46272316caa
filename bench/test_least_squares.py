import tracemalloc
from functools import lru_cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rivals_least_squares as rivals
from scipy import sparse
from sklearn import linear_model
from survey.cases import within

import fastreg as fr

CELLS = 50_000_000  # 400 MB


@lru_cache(maxsize=1)
def centred_problem(n, p):
    """Centred, so that rivals without an intercept solve the same problem."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p))
    X -= X.mean(axis=0)
    y = X @ random.standard_normal(p) + random.standard_normal(n)
    return X, y - y.mean()


@pytest.fixture
def large(tiny):
    return lambda p: centred_problem(4 * p + 100 if tiny else CELLS // p, p)


@pytest.fixture
def pass_limit(limit):
    return lambda X: limit(X.nbytes, len(X) * (X.shape[1] + 2) * (X.shape[1] + 3))


agree = within(1e-8)


def ols_with_errors(*data, **options):
    fit = fr.ols(*data, **options)
    assert fit.stderr.shape == fit.coef.shape
    return fit.coef


@pytest.mark.parametrize(("p", "target"), [(10, 3), (20, 3), (50, 3), (100, 2.5), (500, 1.4)])
def test_ols(race, large, pass_limit, p, target):
    X, y = large(p)
    against = {"NumPy normal equations": lambda: rivals.normal_equations(X, y)}
    job = f"`ols` with errors, 400 MB, p = {p}"
    race(job, lambda: ols_with_errors(X, y), against, agree, target, pass_limit(X))


@pytest.mark.parametrize(
    ("name", "rival", "target"),
    [("LinearRegression", rivals.sklearn_ols, 40), ("Ridge", rivals.sklearn_ridge, 5)],
)
@pytest.mark.parametrize("p", [10, 20, 50, 100])
def test_estimator(race, large, pass_limit, p, name, rival, target):
    X, y = large(p)
    race(
        f"`{name}.fit`, 400 MB, p = {p}",
        lambda: getattr(fr, name)().fit(X, y).coef_,
        {"scikit-learn": lambda: rival(X, y)},
        agree,
        target,
        pass_limit(X),
    )


def test_small_ols(race):
    X, y = centred_problem(500, 13)
    against = {"`np.linalg.lstsq`": lambda: rivals.lstsq(X, y)}
    race("`ols`, 500 x 13", lambda: fr.ols(X, y).coef, against, agree, 2)


def test_small_estimator(race):
    X, y = centred_problem(500, 13)
    against = {"scikit-learn": lambda: rivals.sklearn_ols(X, y)}
    job = "`LinearRegression.fit`, 500 x 13"
    race(job, lambda: fr.LinearRegression().fit(X, y).coef_, against, agree, 10)


@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_ill_conditioned(race, large, solver):
    X, y = large(50)
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((50, 50)))[0]
    X = X @ (np.geomspace(1, 1e-8, 50)[:, None] * rotation)
    race(
        f"condition 1e8, 1,000,000 x 50, `{solver}`",
        lambda: ols_with_errors(X, y, solver=solver),
        {"`np.linalg.lstsq`": lambda: rivals.lstsq(X, y)},
        within(1e-5),
        4,
    )


@pytest.mark.parametrize("p", [10, 50, 500])
def test_predict(race, large, limit, p):
    X, y = large(p)
    ours, theirs = fr.Ridge().fit(X, y), linear_model.Ridge().fit(X, y)
    against = {"scikit-learn": lambda: theirs.predict(X)}
    race(f"`predict`, 400 MB, p = {p}", lambda: ours.predict(X), against, agree, 2, limit(X.nbytes))


def with_dummies(X):
    X = X.copy()
    X[:, -5:] = np.eye(5)[np.random.default_rng(2).integers(5, size=len(X))]
    return X


def columns_of(X):
    return {f"x{j}": np.ascontiguousarray(X[:, j]) for j in range(X.shape[1])}


FORMS = {
    "Fortran order": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "weights": lambda X: X,
    "pandas": lambda X: pd.DataFrame(columns_of(X)),
    "polars": lambda X: pl.DataFrame(columns_of(X)),
    "Arrow": lambda X: pa.table(columns_of(X)),
    "a full set of dummies": with_dummies,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("p", [10, 50])
def test_other_forms(race, large, p, form):
    X, y = large(p)
    other = FORMS[form](X)
    weights = np.random.default_rng(3).uniform(0.5, 2, len(y)) if form == "weights" else None

    def check(ours, _):
        values = other if isinstance(other, np.ndarray) else X
        expected = linear_model.Ridge(1e-9).fit(values.astype(float), y, weights).coef_
        agree(ours[:5], expected[:5])

    against = {"the plain case": lambda: ols_with_errors(X, y)}
    race(f"{form}, p = {p}", lambda: ols_with_errors(other, y, weights), against, check, 1 / 1.5)


def test_robust_errors(race, large):
    X, y = large(50)
    race(
        "HC3 errors, 1,000,000 x 50",
        lambda: fr.ols(X, y, fit_intercept=False, cov_type="HC3").stderr,
        {"NumPy": lambda: rivals.numpy_hc3(X, y)},
        agree,
    )


@pytest.mark.parametrize("shape", [(200_000, 100), (500, 20_000)])
def test_ridge_path(race, tiny, shape):
    X, y = centred_problem(
        *(min(size, 400) // (1 + (size < 1000)) if tiny else size for size in shape)
    )
    alphas = np.geomspace(1e6, 1, 100)
    race(
        f"`ridge_path`, 100 alphas, {shape[0]:,} x {shape[1]:,}",
        lambda: fr.ridge_path(X, y, alphas).coefs,
        {"NumPy `eigh`": lambda: rivals.numpy_ridge_path(X, y, alphas)},
        agree,
    )


def test_wide_ridge(race, tiny):
    X, y = centred_problem(*((20, 400) if tiny else (500, 20_000)))
    against = {"scikit-learn": lambda: rivals.sklearn_ridge(X, y)}
    race("`Ridge.fit`, 500 x 20,000", lambda: fr.Ridge().fit(X, y).coef_, against, agree)


@pytest.mark.parametrize(("p", "density"), [(500, 0.01), (20_000, 0.0005)])
def test_sparse_ridge(race, tiny, p, density):
    n, random = 300 if tiny else 1_000_000, np.random.default_rng(4)
    X = sparse.random_array((n, p), density=density, format="csr", rng=random)
    y = X @ random.standard_normal(p) + random.standard_normal(n)
    race(
        f"`Ridge.fit`, sparse 1,000,000 x {p:,} at {100 * density:g}%",
        lambda: fr.Ridge().fit(X, y).coef_,
        {"scikit-learn, `tol=1e-10`": lambda: rivals.sklearn_ridge(X, y, tol=1e-10)},
        within(1e-6),
    )


def test_memory_does_not_grow_with_rows(race, large):
    X, y = large(50)

    def peak(n_rows):
        tracemalloc.start()
        fr.ols(X[:n_rows], y[:n_rows])
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    def check(*_):
        assert race.tiny or peak(len(X)) < 1.5 * peak(len(X) // 4)
        return f"extra memory {peak(len(X) // 4) >> 10} kB, then {peak(len(X)) >> 10} kB"

    quarter = {
        "4 fits of a quarter": lambda: [
            fr.ols(X[: len(X) // 4], y[: len(y) // 4]) for _ in range(4)
        ]
    }
    race("`ols`, 1,000,000 x 50", lambda: fr.ols(X, y), quarter, check)
