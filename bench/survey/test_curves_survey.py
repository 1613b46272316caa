"""Polynomials, bases, penalised splines, and kernel and local regression."""

from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from rivals_r import require_r, run_r
from scipy import interpolate, special
from scipy.spatial.distance import cdist
from sklearn import linear_model
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from survey.cases import SMALL, Case, Shape, over, within

import fastreg as fr

FEW, SOME, MANY = Shape(101, 1), Shape(10_007, 1), Shape(1_000_003, 1)
NOISE = 0.5


class Curved(Case):
    @cached_property
    def signal(self):
        first = self.X[:, [0]].toarray() if self.shape.density else self.X[:, :1]
        return (Case.signal.func(self).T + np.sin(2 * first[:, 0])).T

    @cached_property
    def x(self):
        return self.X[:, 0].copy()

    @cached_property
    def grid(self):
        """What a plot asks for."""
        return np.linspace(*np.quantile(self.x, [0.02, 0.98]), 400)


@pytest.fixture(scope="module")
def make_case(tiny, tmp_path_factory):
    @lru_cache(maxsize=12)
    def make(shape):
        return Curved(shape.shrunk() if tiny else shape, tmp_path_factory.mktemp("case"))

    return make


def alike(share):
    """For smoothers that differ in method: the fits differ by at most this share of the noise."""

    def check(ours, theirs):
        gap = np.sqrt(np.mean((ours[: len(theirs)] - theirs[: len(ours)]) ** 2)) / NOISE
        assert gap < share
        return f"fits differ by {gap:.1%} of the noise"

    return check


def powers(X, degree):
    """With a category's indicators first."""
    if isinstance(X, pd.DataFrame) and "group" in X:
        levels = pd.get_dummies(X["group"], drop_first=True).to_numpy(float)
        return np.hstack([levels, powers(X.drop(columns="group"), degree)])
    return PolynomialFeatures(degree, include_bias=False, order="F").fit_transform(X)


def least_squares(terms, y):
    """The slopes, by the centred normal equations. `terms` is overwritten."""
    terms -= terms.mean(axis=0)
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
        return str(fit.summary()) and fit.pvalues[-5:]

    X, y = case.frame, case.y
    survey(
        "polynomial summary",
        interface,
        case,
        lambda: summarised(fr.polynomial(X, y)),
        {"statsmodels": lambda: summarised(sm.OLS(y, PolynomialFeatures().fit_transform(X)).fit())},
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


# Penalised splines.


@over(("function", FEW), ("function", SOME), ("function", MANY))
def test_smoothing_spline(survey, interface, case):
    require_r("stats")
    survey(
        "spline",
        interface,
        case,
        lambda: fr.spline(case.x, case.y, n_basis=20).predict(case.x[:200]),
        {"R `smooth.spline`": lambda: run_r("smoothers.R", np.c_[case.x, case.y], "spline", 20)},
        alike(0.2),
    )


@over(("estimator", Shape(101, 7)), ("frame", Shape(10_007, 13)), ("scan", Shape(200_003, 3)))
def test_additive(survey, interface, case):
    require_r("mgcv")
    rows = np.c_[case.X, case.y]
    options = case.shape.p, 9, fr.get_num_threads(), "bam"
    survey(
        "additive splines",
        interface,
        case,
        lambda: fr.SplineRegression(9).fit(*case.ours(interface)).predict(case.frame[:200]),
        {"R mgcv `bam(discrete=TRUE)`": lambda: run_r("mgcv.R", rows, *options)},
        alike(0.3),
    )


def scipys(fit, index=0):
    """A term as a `PPoly`; its cardinal splines; and its parameters in that basis."""
    term = fit.terms[index]
    values = np.zeros((len(term.knots), term.pieces.width))
    np.put_along_axis(values, term.pieces.functions[1:], term.pieces.coefs[1:, 0], axis=1)
    values = values @ term.parameters
    curve, cardinals = (
        interpolate.CubicSpline(term.knots, heights, bc_type="natural")
        for heights in (values[:, 0], np.eye(len(values)))
    )
    return curve, cardinals, values


@over(("function", FEW), ("function", MANY), ("frame", Shape(10_007, 13)))
def test_spline_predict(survey, interface, case):
    X, y = case.ours(interface)
    fit = fr.spline(X, y)
    curves = [scipys(fit, j)[0] for j in range(case.shape.p)]

    def by_scipy():
        return sum(map(interpolate.PPoly.__call__, curves, np.asarray(X).T), fit.mean)

    rivals = {"SciPy `PPoly`": by_scipy}
    survey("spline predict", interface, case, lambda: fit.predict(X), rivals, within(1e-8))


@over(("function", FEW), ("function", SOME))
def test_spline_derivative(survey, interface, case):
    fit, x = fr.spline(case.x, case.y), case.x
    curve = scipys(fit)[0]
    rivals = {"SciPy `PPoly`": lambda: curve(x, 1)}
    survey("spline derivative", interface, case, lambda: fit.derivative(x), rivals, within(1e-8))


@over(("function", FEW), ("frame", Shape(10_007, 5)))
def test_spline_bands(survey, interface, case):
    X, y = case.ours(interface)
    fit = fr.spline(X, y)
    _, cardinals, roots = zip(*(scipys(fit, j) for j in range(case.shape.p)), strict=True)
    root = np.vstack(roots)

    def by_scipy():
        terms = np.hstack(list(map(interpolate.PPoly.__call__, cardinals, np.asarray(X).T)))
        found = terms @ root
        errors = fit.sigma * np.sqrt(1 / len(y) + np.square(found[:, 1:]).sum(axis=1))
        return fit.mean + found[:, 0] + special.stdtrit(fit.df_resid, 0.975) * errors

    def ours():
        return fit.predict(X, "confidence").upper

    survey("spline bands", interface, case, ours, {"SciPy and NumPy": by_scipy}, within(1e-8))


@over(("function", Shape(10_007, 5)))
def test_spline_effect(survey, interface, case):
    """The data behind a plot of one term."""
    fit, grid = fr.spline(case.X, case.y), case.grid
    _, cardinals, root = scipys(fit)

    def by_scipy():
        found = cardinals(grid) @ root
        errors = fit.sigma * np.sqrt(1 / fit.n_obs + np.square(found[:, 1:]).sum(axis=1))
        return found[:, 0] + special.stdtrit(fit.df_resid, 0.975) * errors

    def ours():
        return fit.effect(grid, 0, "confidence").upper

    survey("spline effect", interface, case, ours, {"SciPy and NumPy": by_scipy}, within(1e-8))


# Kernel and local regression.


def lowess(span, **options):
    """By default it fits a hundred points, and interpolates between them."""
    fastlowess = pytest.importorskip("fastlowess")
    return fastlowess.Lowess(span, **{"iterations": 0, "boundary_policy": "noboundary"} | options)


@pytest.mark.parametrize(
    ("case", "robust"),
    [(FEW, 0), (SOME, 0), (MANY, 0), (FEW, 3), (SOME, 3)],
    indirect=["case"],
    ids=str,
)
def test_local(survey, case, robust):
    require_r("stats")
    x, y, rival = case.x, case.y, lowess(0.3, iterations=robust, scaling_method="mar")
    survey(
        "robust local regression" if robust else "local regression",
        "function",
        case,
        lambda: fr.local_regression(x, y, 0.3, robust=robust).fitted,
        {
            "fastlowess, interpolating": lambda: rival.fit(x, y).y,
            "R `lowess`, interpolating": lambda: run_r(
                "smoothers.R", np.c_[x, y], "lowess", 0.3, robust
            ),
        },
        alike(0.05),
    )


@over(("estimator", Shape(101, 3)), ("frame", Shape(10_007, 2)))
def test_local_surface(survey, interface, case):
    require_r("stats")
    X, y = case.ours(interface)
    rows = np.c_[case.X / case.X.std(axis=0), y]
    surface = "direct" if len(y) < 200 else "interpolate"  # whichever is faster
    survey(
        "local regression",
        interface,
        case,
        lambda: fr.LocalRegression(0.3).fit(X, y).predict(X),
        {
            f'R `loess(surface="{surface}")`': lambda: run_r(
                "loess.R", rows, X.shape[1], 0.3, surface
            )
        },
        alike(0.5),
    )


@over(("function", FEW), ("function", SOME))
def test_local_band(survey, interface, case):
    """The data behind a plot."""
    x, y, grid, rival = case.x, case.y, case.grid, lowess(0.3, retain_model=True)

    def theirs():
        band = rival.fit(x, y).predict(grid, intervals={"confidence": 0.95})
        return band.confidence_upper

    def ours():
        return fr.local_regression(x, y, 0.3).predict(grid, "confidence").upper

    survey("local band", interface, case, ours, {"fastlowess": theirs}, alike(0.3))


@over(("function", FEW), ("function", SOME))
def test_span(survey, interface, case):
    x, y = case.x, case.y
    spans = np.geomspace(0.05, 1, 8).tolist()
    rival = lowess(0.3, cv={"method": "kfold", "k": 5, "fractions": spans}, seed=0)
    survey(
        "span by CV",
        interface,
        case,
        lambda: fr.local_regression(x, y).fitted,
        {"fastlowess, 8 spans and 5 folds": lambda: rival.fit(x, y).y},
        alike(0.4),
    )


@over(("estimator", FEW), ("estimator", SOME), ("frame", Shape(2003, 7)))
def test_kernel(survey, interface, case):
    X, y = case.ours(interface)
    new, width = X[:400], 0.3 * case.shape.p**0.5

    def by_numpy():
        kernel = cdist(new, X, "sqeuclidean")
        np.exp(np.multiply(kernel, -0.5 / width**2, out=kernel), out=kernel)
        return kernel @ y / kernel.sum(axis=1)

    def ours():
        return fr.KernelRegression(width).fit(X, y).predict(new)

    survey("kernel regression", interface, case, ours, {"NumPy": by_numpy}, within(1e-8))


@over(("function", FEW), ("function", Shape(1009, 3)))
def test_bandwidth(survey, interface, case):
    X, y = case.X, case.y

    def by_numpy():
        scaled = X / X.std(axis=0)
        squares, fits = cdist(scaled, scaled, "sqeuclidean"), []
        for width in np.geomspace(0.05, 2, 16):
            kernel = np.exp(squares * (-0.5 / width**2))
            total, mass = kernel @ y, kernel.sum(axis=1)
            fits.append((np.mean((y - (total - y) / (mass - 1 + 1e-9)) ** 2), total / mass))
        return min(fits, key=lambda fit: fit[0])[1]

    def ours():
        return fr.kernel_regression(X, y).fitted

    survey("bandwidth by CV", interface, case, ours, {"NumPy, 16 widths": by_numpy}, alike(0.4))


@over(("estimator", Shape(101, 3)), ("estimator", Shape(10_007, 3)), ("estimator", Shape(5003, 13)))
def test_neighbours(survey, interface, case):
    X, y = case.X / case.X.std(axis=0), case.y
    ours = fr.KernelRegression(span=10 / len(y), kernel="uniform")
    survey(
        "nearest neighbours",
        interface,
        case,
        lambda: ours.fit(X, y).predict(X),
        {
            f"scikit-learn, {way}": lambda way=way: (
                KNeighborsRegressor(10, algorithm=way).fit(X, y).predict(X)
            )
            for way in ("auto", "brute")
        },
        within(1e-9),
    )
