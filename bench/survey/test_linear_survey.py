"""Least squares with its inference, ridge, `Moments`, `partial_fit` and `predict`."""

import numpy as np
import pandas as pd
import pytest
import rivals_least_squares as rivals
from scipy import sparse
from scipy.optimize import nnls
from sklearn import linear_model
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over, within

import fastreg as fr

WIDE = Shape(101, 10_007)
EXACT = within(1e-7)


def arrays(case, interface):
    """What a NumPy user would make of the input: a category becomes dummies."""
    X, y = case.theirs(interface)
    if isinstance(X, pd.DataFrame):
        X = (pd.get_dummies(X, drop_first=True) if case.shape.levels else X).to_numpy(float)
    return X, np.asarray(y)


@over(
    ("function", SMALL),
    ("function", Shape(101, 37)),
    ("function", Shape(101, 97)),
    ("function", Shape(101, 7, targets=5)),
    ("frame", SMALL),
    ("frame", Shape(101, 7, levels=5)),
    ("function", MEDIUM),
    ("function", Shape(10_007, 1)),
    ("function", Shape(10_007, 7, targets=101)),
    ("function", Shape(1_009, 907)),
    ("function", Shape(1_009, 1_003)),
    ("frame", Shape(10_007, 7, levels=301)),
    ("function", Shape(1_000_003, 1)),
    ("frame", LARGE),
    ("scan", LARGE),
)
def test_ols(survey, interface, case):
    survey(
        "ols with errors",
        interface,
        case,
        lambda: fr.ols(*case.ours(interface)).stderr,
        {"NumPy": lambda: rivals.NumpyOLS(*arrays(case, interface)).stderr()},
        within(1e-6),
    )


@over(("estimator", SMALL), ("estimator", Shape(10_007, 301, density=0.02)), ("estimator", WIDE))
def test_weighted_linear_regression(survey, interface, case):
    weights = np.random.default_rng(4).uniform(0.5, 2, case.shape.n)
    survey(
        "weighted LinearRegression",
        interface,
        case,
        lambda: fr.LinearRegression().fit(case.X, case.y, weights).coef_,
        {
            "scikit-learn": lambda: (
                linear_model.LinearRegression().fit(case.X, case.y, weights).coef_
            )
        },
        within(1e-4),
    )


@over(("function", SMALL), ("function", MEDIUM))
def test_positive(survey, interface, case):
    survey(
        "positive ols",
        interface,
        case,
        lambda: fr.ols(case.X, case.y, positive=True).coef,
        {"SciPy `nnls`": lambda: nnls(*rivals.centred(case.X, case.y))[0]},
        EXACT,
    )


@over(("function", SMALL), ("frame", MEDIUM))
def test_summary(survey, interface, case):
    api = pytest.importorskip("statsmodels.api")

    def ours():
        fit = fr.ols(*case.ours(interface))
        return fit.tvalues, str(fit.summary())

    def theirs():
        X, y = case.theirs(interface)
        fit = api.OLS(y, api.add_constant(X)).fit()
        return np.asarray(fit.tvalues)[1:], str(fit.summary(slim=True))

    against = {"statsmodels": theirs}
    survey("ols summary", interface, case, ours, against, lambda a, b: EXACT(a[0], b[0]))


@over(("function", SMALL), ("function", MEDIUM), ("function", LARGE), ("scan", MEDIUM))
def test_hc3(survey, interface, case):
    survey(
        "HC3 errors",
        interface,
        case,
        lambda: fr.ols(*case.ours(interface), cov_type="HC3").stderr,
        {"NumPy": lambda: rivals.NumpyOLS(*arrays(case, interface)).hc3()},
        EXACT,
    )


@over(("function", SMALL), ("function", LARGE))
def test_clusters(survey, interface, case):
    groups = np.random.default_rng(4).permutation(case.shape.n) % int(case.shape.n**0.5)
    survey(
        "clustered errors",
        interface,
        case,
        lambda: fr.ols(case.X, case.y, cov_type="cluster", groups=groups).stderr,
        {"NumPy": lambda: rivals.NumpyOLS(case.X, case.y).clustered(groups)},
        EXACT,
    )


@over(("function", SMALL), ("frame", MEDIUM), ("function", LARGE))
def test_influence(survey, interface, case):
    survey(
        "ols influence",
        interface,
        case,
        lambda: fr.ols(*case.ours(interface)).influence(*case.ours(interface)).cooks_distance,
        {"NumPy": lambda: rivals.NumpyOLS(*arrays(case, interface)).cooks_distance()},
        EXACT,
    )


@over(("function", SMALL), ("function", MEDIUM), ("function", LARGE))
def test_intervals(survey, interface, case):
    fit, theirs = fr.ols(case.X, case.y), rivals.NumpyOLS(case.X, case.y)
    survey(
        "ols intervals",
        interface,
        case,
        lambda: fit.predict(case.X, "prediction").upper,
        {"NumPy": lambda: theirs.upper_limits(case.X)},
        EXACT,
    )


@over(("function", SMALL), ("function", Shape(10_007, 101)))
def test_f_test(survey, interface, case):
    survey(
        "ols F test",
        interface,
        case,
        lambda: fr.ols(case.X, case.y).f_test([0, 2, 3])[:2],
        {"NumPy": lambda: rivals.NumpyOLS(case.X, case.y).f_test([0, 2, 3])},
        EXACT,
    )


@over(
    ("estimator", SMALL),
    ("estimator", Shape(101, 97)),
    ("estimator", Shape(101, 301)),
    ("estimator", WIDE),
    ("frame", MEDIUM),
    ("estimator", Shape(10_007, 1, targets=31)),
    ("estimator", Shape(1_009, 1_003)),
    ("scan", LARGE),
)
def test_ridge(survey, interface, case):
    survey(
        "ridge",
        interface,
        case,
        lambda: fr.Ridge().fit(*case.ours(interface)).coef_,
        {
            "scikit-learn": lambda: rivals.sklearn_ridge(*case.theirs(interface)),
            "NumPy": lambda: rivals.numpy_ridge(*arrays(case, interface), 1.0),
        },
        EXACT,
    )


@over(
    ("estimator", Shape(10_007, 301, density=0.02)),
    ("estimator", Shape(1_009, 10_007, density=0.01)),
    ("frame", Shape(100_003, 3, levels=2_003)),
)
def test_sparse_ridge(survey, interface, case):
    def theirs():
        X = case.X
        if case.shape.levels:
            rows = np.arange(len(X) + 1)
            X = sparse.hstack([X, sparse.csr_array((np.ones(len(X)), case.codes, rows))], "csr")
        return rivals.sklearn_ridge(X, case.y, tol=1e-10)

    survey(
        "ridge",
        interface,
        case,
        lambda: fr.Ridge().fit(*case.ours(interface)).coef_,
        {"scikit-learn, `tol=1e-10`": theirs},
        within(1e-5),
    )


@over(
    ("function", SMALL),
    ("frame", MEDIUM),
    ("function", LARGE),
    ("function", Shape(601, 499)),
    ("function", WIDE),
)
def test_ridge_path(survey, interface, case):
    alphas = np.geomspace(1e5, 0.1, 100)
    survey(
        "ridge path",
        interface,
        case,
        lambda: fr.ridge_path(*case.ours(interface), alphas).coefs,
        {"NumPy `eigh`": lambda: rivals.numpy_ridge_path(*arrays(case, interface), alphas)},
        EXACT,
    )


@over(("function", SMALL), ("function", LARGE))
def test_moments(survey, interface, case):
    def theirs():
        X, y = rivals.centred(case.X, case.y)
        return X.T @ X, X.T @ y, y @ y

    survey(
        "Moments",
        interface,
        case,
        lambda: fr.Moments.from_data(case.X, case.y).xtx,
        {"NumPy": lambda: theirs()[0]},
        EXACT,
    )


@over(("estimator", MEDIUM), ("frame", MEDIUM), ("estimator", Shape(300_007, 17)))
def test_partial_fit(survey, interface, case):
    X, y = case.ours(interface)
    size = -(-len(y) // 100)
    batches = [(X[at : at + size], y[at : at + size]) for at in range(0, len(y), size)]

    def ours():
        model = fr.LinearRegression(fit_intercept=False)
        for batch in batches:
            model.partial_fit(*batch)
        return model.coef_

    survey(
        "partial_fit in 100 batches",
        interface,
        case,
        ours,
        {"NumPy": lambda: rivals.numpy_sums((np.asarray(X), y) for X, y in batches)},
        EXACT,
    )


@over(
    ("estimator", SMALL),
    ("frame", SMALL),
    ("estimator", Shape(10_007, 7, targets=101)),
    ("estimator", Shape(10_007, 301, density=0.02)),
    ("estimator", Shape(1_000_003, 1)),
    ("frame", LARGE),
    ("scan", LARGE),
)
def test_predict(survey, interface, case):
    model = fr.Ridge().fit(*case.ours(interface))
    rival = linear_model.Ridge(tol=1e-12).fit(*case.theirs(interface))
    survey(
        "linear predict",
        interface,
        case,
        lambda: model.predict(case.ours(interface)[0]),
        {"scikit-learn": lambda: rival.predict(case.theirs(interface)[0])},
        EXACT,
    )


@over(("estimator", SMALL), ("scan", LARGE))
def test_score(survey, interface, case):
    model = fr.Ridge().fit(*case.ours(interface))
    rival = linear_model.Ridge().fit(*case.theirs(interface))
    survey(
        "linear score",
        interface,
        case,
        lambda: model.score(*case.ours(interface)),
        {"scikit-learn": lambda: rival.score(*case.theirs(interface))},
        EXACT,
    )
