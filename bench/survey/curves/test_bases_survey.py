"""Polynomials and other bases."""

import math

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import interpolate
from scipy.spatial.distance import cdist
from sklearn import linear_model
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from survey.cases import SMALL, Shape, over, within
from survey.curves.curved import FEW, MANY, SOME, alike

import fastreg as fr


def powers(X, degree):
    """With a category's indicators first."""
    if isinstance(X, pd.DataFrame) and "group" in X:
        levels = pd.get_dummies(X["group"], drop_first=True).to_numpy(float)
        return np.hstack([levels, powers(X.drop(columns="group"), degree)])
    return PolynomialFeatures(degree, include_bias=False, order="F").fit_transform(X)


def has_too_few_rows(shape):
    """For the terms of degree 2 to leave any residual."""
    return shape.n <= math.comb(shape.p + 2, 2) + shape.levels


def least_squares(terms, y):
    """The slopes of least norm, by the centred normal equations. `terms` is overwritten."""
    terms -= terms.mean(axis=0)
    if len(terms) <= terms.shape[1]:
        return (terms.T @ np.linalg.solve(terms @ terms.T + 1, y)).T
    return np.linalg.solve(terms.T @ terms, terms.T @ y).T


# Polynomials.


@over(("function", MANY), ("function", SOME), ("function", FEW))
def test_polynomial_of_one_column(survey, interface, case):
    x, y = case.x, case.y
    rivals = {"NumPy `polyfit`": lambda: np.polyfit(x, y, 5)[-2::-1]}
    survey("polynomial", interface, case, lambda: fr.polynomial(x, y, 5).coef, rivals, within(1e-8))


@over(
    ("function", SMALL),
    ("estimator", SMALL),
    ("estimator", Shape(10_007, 13)),
    ("frame", Shape(10_007, 5, levels=101)),
    ("function", Shape(10_007, 5, targets=31)),
    ("function", Shape(401, 23)),
    ("scan", Shape(1_000_003, 5)),
)
def test_polynomial(survey, interface, case):
    def ours():
        if interface == "estimator":
            return fr.PolynomialRegression().fit(*case.ours(interface)).coef_
        return fr.polynomial(*case.ours(interface)).coef

    def by(solve):
        X, y = case.theirs(interface)
        return solve(powers(X, 2), np.asarray(y))

    rival = linear_model.Ridge(1e-12, copy_X=False)
    if has_too_few_rows(case.shape):  # Ridge's system would be singular
        rival = linear_model.LinearRegression(copy_X=False)
    rivals = {"scikit-learn": lambda: by(rival.fit).coef_, "NumPy": lambda: by(least_squares)}
    survey("polynomial", interface, case, ours, rivals, within(1e-6))


@over(
    ("estimator", SMALL),
    ("estimator", Shape(101, 41)),
    ("estimator", Shape(10_007, 37, density=0.05)),
)
def test_polynomial_ridge(survey, interface, case):
    ours = fr.PolynomialRegression(2, fr.Ridge())
    theirs = make_pipeline(PolynomialFeatures(include_bias=False), linear_model.Ridge(tol=1e-8))
    survey(
        "polynomial with ridge",
        interface,
        case,
        lambda: ours.fit(case.X, case.y).coef_,
        {"scikit-learn": lambda: theirs.fit(case.X, case.y)[-1].coef_},
        within(1e-4),
    )


@over(("estimator", Shape(10_007, 7)))
def test_polynomial_lasso(survey, interface, case):
    ours = fr.PolynomialRegression(2, fr.LassoCV(cv=5))
    theirs = make_pipeline(PolynomialFeatures(include_bias=False), linear_model.LassoCV(cv=5))
    survey(
        "polynomial with LassoCV",
        interface,
        case,
        lambda: ours.fit(case.X, case.y).predict(case.X[:200]),
        {"scikit-learn": lambda: theirs.fit(case.X, case.y).predict(case.X[:200])},
        alike(0.3),
    )


@over(("function", FEW), ("function", SOME), ("function", MANY))
def test_degree(survey, interface, case):
    x, y, folds = case.x, case.y, fr.Folds(10)
    tests = [test for _, test in folds.split(case.X)]

    def by_sums():
        terms = np.polynomial.chebyshev.chebvander(x / np.abs(x).max(), 7)
        terms[:, 7] = y
        held = np.array([(part := terms[test]).T @ part for test in tests])
        train, errors = held.sum(axis=0) - held, []
        for size in range(1, 8):
            coef = np.zeros((10, 8))
            coef[:, :size] = np.linalg.solve(train[:, :size, :size], train[:, :size, 7:])[..., 0]
            coef[:, 7] = -1
            errors.append(np.einsum("fi,fij,fj->f", coef, held, coef) / held[:, 0, 0])
        return errors

    def ours():
        return fr.polynomial(x, y, "cv", max_degree=6, cv=folds).degrees.fold_errors

    survey("polynomial degree by CV", interface, case, ours, {"NumPy": by_sums}, within(1e-6))


@over(("function", FEW), ("function", MANY), ("frame", Shape(10_007, 7)))
def test_polynomial_predict(survey, interface, case):
    X, y = case.ours(interface)
    if case.shape.p == 1:
        X, fit, coef = case.x, fr.polynomial(X, y, 5), np.polyfit(case.x, y, 5)
        rivals = {"NumPy `polyval`": lambda: np.polyval(coef, X)}
    else:
        fit = fr.polynomial(X, y)
        theirs = make_pipeline(PolynomialFeatures(order="F"), linear_model.Ridge(1e-9)).fit(X, y)
        rivals = {"scikit-learn": lambda: theirs.predict(X)}
    survey("polynomial predict", interface, case, lambda: fit.predict(X), rivals, within(1e-8))


@over(("function", FEW), ("function", SOME))
def test_polynomial_intervals(survey, interface, case):
    x, fit = case.x, fr.polynomial(case.x, case.y, 5)
    theirs = sm.OLS(case.y, np.vander(x, 6)).fit()
    survey(
        "polynomial intervals",
        interface,
        case,
        lambda: fit.predict(x, "confidence").upper,
        {"statsmodels": lambda: theirs.get_prediction(np.vander(x, 6)).conf_int()[:, 1]},
        within(1e-7),
    )


@over(("frame", SMALL))
def test_polynomial_summary(survey, interface, case):
    def summarised(fit):
        return str(fit.summary()) and fit.pvalues[-min(5, case.shape.p) :]

    X, y, degree = case.frame, case.y, 1 if has_too_few_rows(case.shape) else 2

    def theirs():
        return summarised(sm.OLS(y, PolynomialFeatures(degree).fit_transform(X)).fit())

    survey(
        "polynomial summary",
        interface,
        case,
        lambda: summarised(fr.polynomial(X, y, degree)),
        {"statsmodels": theirs},
        within(1e-6),
    )


# Other bases.


@over(("estimator", FEW), ("estimator", SOME), ("estimator", MANY), ("frame", Shape(10_007, 7)))
def test_b_splines(survey, interface, case):
    X, y = case.ours(interface)
    ours = fr.BasisRegression(fr.basis.BSpline(8, knots="uniform"))
    theirs = make_pipeline(
        SplineTransformer(6, include_bias=False), linear_model.Ridge(1e-14, copy_X=False)
    )

    def by_scipy():
        order = np.argsort(case.x)
        x = case.x[order]
        knots = np.pad(np.linspace(x[0], x[-1], 6), 3, mode="edge")
        return interpolate.make_lsq_spline(x, y[order], knots, method="norm-eq")(case.x[:50])

    rivals = {"scikit-learn": lambda: theirs.fit(X, y).predict(X[:50])}
    if case.shape.p == 1:
        rivals = {"SciPy `make_lsq_spline`": by_scipy}
    survey(
        "B-spline basis",
        interface,
        case,
        lambda: ours.fit(X, y).predict(X[:50]),
        rivals,
        within(1e-6),
    )


@over(("estimator", Shape(101, 3)), ("estimator", Shape(10_007, 3)))
def test_radial(survey, interface, case):
    X, y = case.X, case.y

    def by_k_means():
        scaled = X / X.std(axis=0)
        centres = KMeans(20, init="random", n_init=1, max_iter=10, random_state=0).fit(scaled)
        centres = centres.cluster_centers_
        widths = 1.25 * np.sort(cdist(centres, centres))[:, 2]
        terms = np.exp(cdist(scaled, centres, "sqeuclidean") / (-2 * widths**2))
        return y.mean() + terms @ least_squares(terms, y)

    def ours():
        return fr.BasisRegression(fr.basis.Radial()).fit(X, y).predict(X)

    rivals = {"scikit-learn `KMeans` and NumPy": by_k_means}
    survey("radial basis", interface, case, ours, rivals, alike(1.2))


@over(("estimator", SMALL), ("estimator", Shape(1_000_003, 3)))
def test_own_basis(survey, interface, case):
    def basis(block):
        return np.hstack([block, np.abs(block)])

    X, y, rival = case.X, case.y, linear_model.Ridge(1e-12, copy_X=False)
    survey(
        "own basis",
        interface,
        case,
        lambda: fr.BasisRegression(basis).fit(X, y).coef_,
        {"scikit-learn": lambda: rival.fit(basis(X), y).coef_},
        within(1e-6),
    )
