"""`minimize`, the iterative least-squares solvers, nonlinear fits, networks and pursuit."""

import numpy as np
import pytest
from rivals_r import require_r, run_r
from scipy import optimize, stats
from sklearn import linear_model
from sklearn.neural_network import MLPRegressor
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over, within
from threadpoolctl import threadpool_limits

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ONE_COLUMN = [Shape(shape.n, 1) for shape in (SMALL, MEDIUM, LARGE)]
# SciPy's defaults stop some digits short of ours, so it gets the loosest that agree with us.
AS_ACCURATE = {
    "BFGS": {"gtol": 1e-7},
    "CG": {"gtol": 1e-7},
    "L-BFGS-B": {"ftol": 1e-14, "gtol": 1e-8},
    "trust-exact": {"gtol": 1e-7},
}


def robust_loss(case):
    """A smooth absolute error, with its gradient and its Hessian."""
    X, y = case.X, case.signal + (case.y - 3 - case.signal) ** 3

    def fun(w):
        residuals = X @ w - y
        sizes = np.sqrt(1 + residuals * residuals)
        return sizes.sum() / len(y), (residuals / sizes) @ X / len(y)

    def hess(w):
        return X.T * (1 + (X @ w - y) ** 2) ** -1.5 @ X / len(y)

    return fun, hess, np.zeros(case.shape.p)


@pytest.mark.parametrize(
    ("method", "variant", "case"),
    [
        ("BFGS", "", SMALL),
        ("BFGS", "", MEDIUM),
        ("BFGS", "", Shape(401, 201)),
        ("BFGS", " by differences", SMALL),
        ("BFGS", " with a trace", SMALL),
        ("L-BFGS-B", "", SMALL),
        ("L-BFGS-B", "", LARGE),
        ("L-BFGS-B", "", Shape(10_007, 1001, density=0.01)),
        ("L-BFGS-B", " with bounds", SMALL),
        ("L-BFGS-B", " with bounds", Shape(1009, 101)),
        ("CG", "", SMALL),
        ("trust-exact", "", SMALL),
    ],
    indirect=["case"],
    ids=lambda value: str(value).replace(" ", ""),
)
def test_minimize(survey, method, variant, case):
    fun, hess, start = robust_loss(case)
    given = {"jac": True, "hess": hess if method == "trust-exact" else None}
    options = {"return_all": True} if variant == " with a trace" else {}
    if variant == " by differences":
        both, given = fun, {}
        fun = lambda w: both(w)[0]  # noqa: E731
    if variant == " with bounds":
        given["bounds"] = [(0, None)] * len(start)
    name = {"trust-exact": "Newton", "L-BFGS-B": "L-BFGS"}.get(method, method)
    tight = options | AS_ACCURATE[method]
    survey(
        f"minimize, {name}{variant}",
        "function",
        case,
        lambda: fr.minimize(fun, start, method=name, options=options, **given).x,
        {
            f"SciPy {method}": lambda: (
                optimize.minimize(fun, start, method=method, options=tight, **given).x
            )
        },
        within(1e-4),
    )


@over(
    ("function", SMALL),
    ("function", MEDIUM),
    ("function", LARGE),
    ("function", Shape(1009, 901)),
    ("function", Shape(10_007, 101, targets=7)),
    ("frame", Shape(100_003, 51)),
    ("estimator", Shape(100_003, 5001, density=0.002)),
)
@pytest.mark.parametrize(("solver", "theirs"), [("cg", "sparse_cg"), ("lsmr", "lsqr")])
def test_iterative_ridge(survey, interface, case, solver, theirs):
    """The rival gets our tolerance."""

    def ours():
        if interface == "estimator":
            return fr.Ridge(solver=solver).fit(*case.ours(interface)).coef_
        return fr.ridge(*case.ours(interface), solver=solver).coef

    rival = linear_model.Ridge(solver=theirs, tol=1e-13)
    rivals = {
        f"scikit-learn `{theirs}`, `tol=1e-13`": lambda: rival.fit(*case.theirs(interface)).coef_
    }
    survey(f"ridge by {solver}", interface, case, ours, rivals, within(1e-9))


@over(("estimator", Shape(1_000_003, 20_011, density=0.0005)))
@pytest.mark.parametrize("name", ["Ridge", "LinearRegression"])
def test_too_wide_to_factor(survey, interface, case, name):
    """Both sides at their defaults, of which ours is tighter by five digits or more."""
    survey(
        "ridge" if name == "Ridge" else "ols",
        interface,
        case,
        lambda: getattr(fr, name)().fit(case.X, case.y).coef_,
        {"scikit-learn": lambda: getattr(linear_model, name)().fit(case.X, case.y).coef_},
        within(1e-3),
    )


def logistic(x, top, rate, middle, floor):
    return top / (1 + np.exp(rate * (middle - x))) + floor


def logistic_slopes(x, top, rate, middle, floor):
    share = 1 / (1 + np.exp(rate * (middle - x)))
    bend = top * share * (1 - share)
    return np.column_stack([share, bend * (x - middle), -bend * rate, np.ones_like(x)])


def dose_response(case):
    x = case.X[:, 0] - case.X.mean()
    return x, logistic(x, 5, 3, 0.3, 1) + 0.3 * (case.y - 3 - case.signal), [4, 2, 0.1, 0.5]


def estimates(fit):
    return np.array([fit.params, fit.stderr])


def curve_fit(*arguments, **options):
    params, covariance = optimize.curve_fit(*arguments, **options)
    return np.array([params, np.sqrt(np.diag(covariance))])


def assert_same_estimates(ours, theirs):
    np.testing.assert_allclose(ours[0], theirs[0], atol=0.01 * theirs[1].min())
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-3)


@over(*(("function", shape) for shape in ONE_COLUMN))
@pytest.mark.parametrize("variant", ["", " with jac", " with bounds"], ids=str.strip)
def test_nonlinear_fit(survey, interface, case, variant):
    x, y, start = dose_response(case)
    ours = theirs = {"jac": logistic_slopes} if variant == " with jac" else {}
    if variant == " with bounds":
        ours, theirs = {"bounds": [(0, 10)] * 4}, {"bounds": (0, 10)}
    survey(
        f"nonlinear_fit{variant}",
        interface,
        case,
        lambda: estimates(fr.nonlinear_fit(logistic, x, y, start, **ours)),
        {"SciPy `curve_fit`": lambda: curve_fit(logistic, x, y, start, **theirs)},
        assert_same_estimates,
    )


@over(("function", MEDIUM), ("function", Shape(151, 51)), ("frame", SMALL))
def test_nonlinear_fit_of_many_columns(survey, interface, case):
    def growth(X, *theta):
        return np.exp(np.asarray(X) @ theta[1:] + theta[0])

    X, start = case.ours(interface)[0], np.zeros(1 + case.shape.p)
    y = np.exp(case.signal / 3) + 0.1 * (case.y - 3 - case.signal)
    survey(
        "nonlinear_fit",
        interface,
        case,
        lambda: estimates(fr.nonlinear_fit(growth, X, y, start)),
        {"SciPy `curve_fit`": lambda: curve_fit(growth, X, y, start)},
        assert_same_estimates,
    )


@over(*(("function", shape) for shape in ONE_COLUMN))
def test_nonlinear_intervals(survey, interface, case):
    x, y, start = dose_response(case)
    fit = fr.nonlinear_fit(logistic, x, y, start)
    covariance = fit.cov()

    def delta_method():
        mean, steps = logistic(x, *fit.params), 1e-7 * np.eye(4)
        slopes = np.array([logistic(x, *(fit.params + step)) - mean for step in steps]) / 1e-7
        variance = np.einsum("ji,ji->i", covariance @ slopes, slopes) + fit.sigma**2
        margin = stats.t.ppf(0.975, fit.df_resid) * np.sqrt(variance)
        return mean, mean - margin, mean + margin

    ours = lambda: fit.predict(x, "prediction")  # noqa: E731
    survey("nonlinear_fit intervals", interface, case, ours, {"NumPy": delta_method}, within(1e-6))


@over(("function", ONE_COLUMN[0]))
def test_nonlinear_summary(survey, interface, case):
    x, y, start = dose_response(case)

    def by_hand():
        params, errors = curve_fit(logistic, x, y, start)
        pvalues = 2 * stats.t.sf(np.abs(params / errors), len(x) - 4)
        margins = stats.t.ppf(0.975, len(x) - 4) * errors
        rows = zip(
            params,
            errors,
            params / errors,
            pvalues,
            params - margins,
            params + margins,
            strict=True,
        )
        return "\n".join(" ".join(f"{value:.4g}" for value in row) for row in rows)

    def check(ours, theirs):
        assert theirs[:4] in ours

    ours = lambda: str(fr.nonlinear_fit(logistic, x, y, start).summary())  # noqa: E731
    survey("nonlinear_fit summary", interface, case, ours, {"SciPy `curve_fit`": by_hand}, check)


def curved(case):
    """A function of two projections, and that with noise."""
    other = case.X @ np.cos(np.arange(case.shape.p))
    bowl = ((other - other.mean()) / other.std()) ** 2
    truth = (2 * np.sin(1.5 * case.signal).T + bowl / 2).T
    return truth, truth + case.y - 3 - case.signal


def no_further_from(truth):
    def check(ours, theirs):
        errors = [np.sqrt(np.mean((fitted - truth) ** 2)) for fitted in (ours, theirs)]
        assert errors[0] <= 1.1 * errors[1] + 3 / np.sqrt(len(truth))
        return f"error {errors[0]:.3f} against {errors[1]:.3f}"

    return check


def mlp(X, y, max_iter=200):
    model = MLPRegressor(
        hidden_layer_sizes=10, activation="tanh", solver="lbfgs", max_iter=max_iter, random_state=0
    )
    with threadpool_limits(1):  # which is its faster setting
        return model.fit(X, y)


@over(
    ("estimator", SMALL),
    ("estimator", MEDIUM),
    ("function", Shape(100_003, 13)),
    ("estimator", Shape(10_007, 1)),
    ("estimator", Shape(10_007, 7, targets=5)),
    ("frame", Shape(10_007, 7, levels=51)),
    ("estimator", Shape(10_007, 101, density=0.1)),
)
def test_network(survey, interface, case):
    truth, y = curved(case)
    X = numbers = case.ours(interface)[0]
    if case.shape.levels:
        numbers = np.c_[case.X, np.eye(case.shape.levels)[case.codes]]

    def ours():
        return fr.neural_fit(X, y) if interface == "function" else fr.NeuralRegressor().fit(X, y)

    def check(ours, theirs):
        return no_further_from(truth)(ours.predict(X), theirs.predict(numbers))

    survey(
        "network", interface, case, ours, {"`MLPRegressor`, L-BFGS": lambda: mlp(numbers, y)}, check
    )


@over(("estimator", SMALL), ("frame", MEDIUM), ("estimator", LARGE), ("scan", LARGE))
def test_network_predict(survey, interface, case):
    X, y = case.ours("estimator" if interface == "estimator" else "frame")
    ours, theirs = fr.NeuralRegressor().fit(X[:300], y[:300]), mlp(X[:300], y[:300], 1)
    theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
    survey(
        "network predict",
        interface,
        case,
        lambda: ours.predict(case.ours(interface)[0]),
        {"`MLPRegressor`": lambda: theirs.predict(case.theirs(interface)[0])},
        within(1e-10),
    )


@pytest.mark.parametrize(
    ("step", "interface", "case"),
    [
        ("fit", "estimator", SMALL),
        ("fit", "frame", MEDIUM),
        ("fit", "function", Shape(100_003, 13)),
        ("predict", "estimator", SMALL),
        ("predict", "function", MEDIUM),
    ],
    indirect=["case"],
    ids=lambda value: str(value).replace(" ", ""),
)
def test_pursuit(survey, step, interface, case):
    require_r("stats")
    truth, y = curved(case)
    X = case.ours(interface)[0]

    def fit():
        if interface == "function":
            return fr.projection_pursuit(X, y, 2)
        return fr.ProjectionPursuit(2).fit(X, y)

    def check(ours, theirs):
        return no_further_from(truth)(ours.predict(X) if step == "fit" else ours, theirs)

    model = fit()
    survey(
        "projection pursuit" + " predict" * (step == "predict"),
        interface,
        case,
        fit if step == "fit" else lambda: model.predict(X),
        {"R `ppr`": lambda: run_r("ppr.R", np.c_[case.X, y], case.shape.p, 2, step)},
        check,
    )
