"""Kernel and local regression."""

import numpy as np
import pytest
from rivals_r import require_r, run_r
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsRegressor
from survey.cases import Shape, over, within
from survey.curves.curved import FEW, MANY, SOME, alike

import fastreg as fr

# On fewer rows fastlowess's bands are rough and its five folds noisy, so direct solves judge ours.
FEWEST_APPROXIMATED = 500


def lowess(span, **options):
    """By default it fits a hundred points, and interpolates between them."""
    fastlowess = pytest.importorskip("fastlowess")
    return fastlowess.Lowess(span, **{"iterations": 0, "boundary_policy": "noboundary"} | options)


def smoother_rows(X, queries, span):
    """For each query, the weights on y of its local line, from a solve of its own."""
    for query in queries:
        offsets = X - query
        distances = np.linalg.norm(offsets, axis=1)
        radius = np.sort(distances)[int(span * len(X) + 1e-9) - 1]
        terms = np.c_[np.ones(len(X)), offsets]
        weighted = terms.T * (1 - np.minimum(distances / radius, 1) ** 3) ** 3
        yield np.linalg.pinv(weighted @ terms)[0] @ weighted


def exactly(expected):
    """For a rival that approximates. It is we who must reach the first values of the true fit."""

    def check(ours, theirs):
        within(1e-9)(ours[: len(expected)], expected)
        return alike(1)(ours, theirs)

    return check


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
    scaled = rows[:, :-1]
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
        exactly([row @ y for row in smoother_rows(scaled, scaled[:100], 0.3)]),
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

    check = alike(0.3)
    if len(x) < FEWEST_APPROXIMATED:
        own, new = (np.array([*smoother_rows(case.X, at, 0.3)]) for at in (x, grid))
        freedom = np.square(np.eye(len(x)) - own).sum()
        errors = np.sqrt(np.square(new).sum(axis=1) * np.square(y - own @ y).sum() / freedom)
        check = exactly(new @ y + stats.t.ppf(0.975, freedom) * errors)
    survey("local band", interface, case, ours, {"fastlowess": theirs}, check)


@over(("function", FEW), ("function", SOME))
def test_span(survey, interface, case):
    x, y = case.x, case.y
    spans = np.geomspace(0.05, 1, 8).tolist()
    rival = lowess(0.3, cv={"method": "kfold", "k": 5, "fractions": spans}, seed=0)

    def left_out(span):
        own = np.array([*smoother_rows(case.X, x, span)])
        return own @ y, np.square((y - own @ y) / (1 - own.diagonal())).sum()

    check = alike(0.4)
    if len(x) < FEWEST_APPROXIMATED:
        fitted, error = left_out(fr.local_regression(x, y).span)
        assert error <= 1.01 * left_out(rival.fit(x, y).fraction_used)[1]
        check = exactly(fitted)
    survey(
        "span by CV",
        interface,
        case,
        lambda: fr.local_regression(x, y).fitted,
        {"fastlowess, 8 spans and 5 folds": lambda: rival.fit(x, y).y},
        check,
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
