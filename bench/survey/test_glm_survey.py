"""GLMs, Huber and quantile regression.

A GLM's rivals give no standard errors, and get the loosest tolerance, from their default down, that
brings their objective within 1e-6 of ours (1e-5 for Newton's method). The other rivals run at their
defaults.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from rivals_glm import glm_objective, sklearn_glm
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over, within

import fastreg as fr

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::statsmodels.tools.sm_exceptions.IterationLimitWarning",
)

ONE_COLUMN, LEVELS = Shape(10_007, 1), Shape(30_011, 3, levels=301)
SPARSE, SPARSE_AND_WIDE = Shape(10_007, 301, density=0.02), Shape(10_007, 5003, density=0.002)
NEARLY_SQUARE, WIDE = Shape(503, 449), Shape(101, 1009)
TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8)


def targets(kind, case):
    random, signal = np.random.default_rng(4), case.signal
    if kind == "binomial":
        return (random.random(len(signal)) < expit(signal)).astype(float)
    if kind == "poisson":
        return random.poisson(np.exp(1 + 0.3 * signal)).astype(float)
    if kind == "gamma":
        return random.gamma(3, np.exp(0.3 * signal))
    return case.y if kind == "gaussian" else 3 + signal + random.standard_t(3, len(signal))


def inputs(kind, interface, case, alpha=0):
    """Calls that give our X and y, and a rival's. A rival's categories are coded in advance."""
    y = targets(kind, case)
    if interface == "scan":
        path = case.folder / f"{kind}.parquet"
        case.frame.assign(y=y).to_parquet(path)

        def read():
            frame = pd.read_parquet(path)
            return frame, frame.pop("y").to_numpy()

        return lambda: (fr.scan(path, target="y"), None), read
    ours = theirs = case.frame if interface == "frame" else case.X
    if case.shape.levels:
        indicators = sparse.eye_array(case.shape.levels, format="csr")[case.codes]
        theirs = sparse.hstack([case.X, indicators[:, 0 if alpha else 1 :]], format="csr")
    return lambda: (ours, y), lambda: (theirs, y)


def parameters(model):
    if hasattr(model, "coef_"):
        return np.append(model.intercept_, model.coef_)
    return np.append(model.intercept, model.coef) if hasattr(model, "coef") else model.params


def excess_of(objective, X, y):
    """A function of our model and a rival's: the share by which its objective is higher."""

    def value(model):
        intercept, coef = np.split(parameters(model), [1])
        return objective(X @ coef + intercept, y, coef, model)

    return lambda ours, theirs: value(theirs) / value(ours) - 1


def no_worse(excess, slack):
    def check(ours, theirs):
        share = excess(ours, theirs)
        assert -1e-9 < share < slack
        return f"its objective is {max(share, 0):.0e} higher"

    return check


def race_glm(survey, family, interface, case, alpha=0):
    ours, theirs = inputs(family, interface, case, alpha)

    def fit():
        if interface == "estimator":
            return fr.GLM(family, alpha=alpha).fit(*ours())
        return fr.glm(*ours(), family, alpha=alpha)

    def objective(links, y, coef, _):
        return glm_objective(family, alpha, links, y, coef)

    def by(solver, tol):
        return lambda: sklearn_glm(family, alpha, case.shape.n, solver, tol).fit(*theirs())

    excess, model, rivals = excess_of(objective, *theirs()), fit(), {}
    # On the longest, L-BFGS is slower than Newton's method even at its default tolerance.
    for solver in ["newton-cholesky"] * (case.shape.p < 1000) + ["lbfgs"] * (case.shape.n < 30_000):
        slack = 1e-6 if solver == "lbfgs" else 1e-5
        tol = next(tol for tol in TOLERANCES if excess(model, by(solver, tol)()) < slack)
        rivals[f"scikit-learn `{solver}`, `tol={tol:.0e}`"] = by(solver, tol)
    feature = "penalised " * bool(alpha) + f"{family} GLM"
    survey(feature, interface, case, fit, rivals, no_worse(excess, 1e-5))


@over(("function", SMALL), ("estimator", ONE_COLUMN), ("frame", MEDIUM), ("estimator", LARGE))
def test_binomial(survey, interface, case):
    race_glm(survey, "binomial", interface, case)


@over(("estimator", SMALL), ("frame", LEVELS), ("function", SPARSE), ("scan", LARGE))
def test_poisson(survey, interface, case):
    race_glm(survey, "poisson", interface, case)


@over(("frame", SMALL), ("function", MEDIUM))
def test_gamma(survey, interface, case):
    race_glm(survey, "gamma", interface, case)


@over(
    ("estimator", SMALL),
    ("estimator", NEARLY_SQUARE),
    ("function", WIDE),
    ("estimator", SPARSE_AND_WIDE),
)
def test_penalised(survey, interface, case):
    race_glm(survey, "binomial", interface, case, alpha=1 / case.shape.n)


@over(("function", SMALL), ("scan", MEDIUM))
def test_summary(survey, interface, case):
    """From the rows to the text and the intervals."""
    ours, theirs = inputs("poisson", interface, case)

    def by_statsmodels():
        X, y = theirs()
        return sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit()

    def report(fit, **options):
        return str(fit.summary()) and fit.conf_int(**options)

    survey(
        "GLM summary",
        interface,
        case,
        lambda: report(fr.glm(*ours(), "poisson"), intercept=True),
        {"statsmodels": lambda: report(by_statsmodels())},
        within(1e-6),
    )


@over(("estimator", SMALL), ("frame", MEDIUM), ("estimator", LARGE))
@pytest.mark.parametrize("method", ["predict", "score"])
def test_using_a_glm(survey, interface, case, method):
    X, y = inputs("poisson", interface, case)[0]()
    arguments = (X,) if method == "predict" else (X, y)
    ours = fr.GLM("poisson").fit(X, y)
    theirs = linear_model.PoissonRegressor().fit(X[:50], y[:50])
    theirs.coef_, theirs.intercept_ = ours.coef_, ours.intercept_
    survey(
        f"GLM {method}",
        interface,
        case,
        lambda: getattr(ours, method)(*arguments),
        {"scikit-learn": lambda: getattr(theirs, method)(*arguments)},
        within(1e-9),
    )


@over(
    ("estimator", SMALL),
    ("function", ONE_COLUMN),
    ("frame", MEDIUM),
    ("scan", LARGE),
    ("frame", LEVELS),
    ("estimator", SPARSE),
    ("estimator", WIDE),
    ("function", NEARLY_SQUARE),
)
def test_huber(survey, interface, case):
    ours, theirs = inputs("heavy tails", interface, case, 1e-4)

    def objective(fitted, y, coef, model):
        scale, sizes = getattr(model, "scale_", None) or model.scale, np.abs(y - fitted)
        inner = np.minimum(sizes, 1.35 * scale)
        return (scale + inner**2 / scale + 2.7 * (sizes - inner)).sum() + 1e-4 * coef @ coef

    survey(
        "Huber regression",
        interface,
        case,
        lambda: fr.HuberRegressor().fit(*ours()) if interface == "estimator" else fr.huber(*ours()),
        {"scikit-learn": lambda: linear_model.HuberRegressor().fit(*theirs())},
        no_worse(
            excess_of(objective, *theirs()), np.inf if case.shape.n < 2 * case.shape.p else 1e-2
        ),
    )


def race_quantile(survey, interface, case, alpha=0):
    ours, theirs = inputs("heavy tails", interface, case, alpha)
    options = {"quantile": 0.7, "alpha": alpha}

    def fit():
        if interface == "estimator":
            return fr.QuantileRegressor(**options).fit(*ours())
        return fr.quantile(*ours(), **options)

    def objective(fitted, y, coef, _):
        return np.maximum(0.7 * (y - fitted), 0.3 * (fitted - y)).mean() + alpha * abs(coef).sum()

    def by_statsmodels():
        X, y = theirs()
        return sm.QuantReg(y, sm.add_constant(np.asarray(X))).fit(0.7)

    def by(solver):
        return lambda: linear_model.QuantileRegressor(solver=solver, **options).fit(*theirs())

    rivals = {"statsmodels": by_statsmodels}
    if alpha or sparse.issparse(theirs()[0]):
        solvers = ["highs-ipm"] if case.shape.n > 1000 else ["highs", "highs-ipm"]
        rivals = {f"scikit-learn `{solver}`": by(solver) for solver in solvers}
    elif case.shape.n < 2 * case.shape.p:
        rivals = {"scikit-learn": by("highs")}  # statsmodels takes over a second
    elif case.shape.n < 1000:
        rivals["scikit-learn"] = by("highs")
    feature = "L1 " * bool(alpha) + "quantile regression"
    survey(feature, interface, case, fit, rivals, no_worse(excess_of(objective, *theirs()), 1e-3))


@over(
    ("estimator", SMALL),
    ("function", Shape(300_007, 1)),
    ("frame", MEDIUM),
    ("scan", MEDIUM),
    ("frame", Shape(3001, 3, levels=101)),
    ("function", Shape(211, 191)),
)
def test_quantile(survey, interface, case):
    race_quantile(survey, interface, case)


@over(
    ("function", SMALL),
    ("estimator", WIDE),
    ("function", Shape(1009, 2003, density=0.01)),
)
def test_l1_quantile(survey, interface, case):
    race_quantile(survey, interface, case, alpha=0.05 * (case.shape.density or 1))
