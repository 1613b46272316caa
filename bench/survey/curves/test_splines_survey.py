"""Penalised splines."""

import numpy as np
from rivals_r import require_r, run_r
from scipy import interpolate, special
from survey.cases import Shape, over, within
from survey.curves.curved import FEW, MANY, SOME, alike

import fastreg as fr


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
