"""Stochastic gradient descent. Each side runs at its defaults, and we must get at least as far."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NEARLY_SQUARE, WIDE = Shape(1009, 907), Shape(211, 2003)
SPARSE = Shape(50_021, 10_007, density=0.002)
LOSSES = {
    "squared_error": lambda sizes: sizes**2 / 2,
    "huber": lambda sizes: np.minimum(sizes, 0.5) * (sizes - np.minimum(sizes, 0.5) / 2),
    "absolute_error": lambda sizes: sizes,
}


def rival_rows(interface, case):
    """A call that gives them. Categories are coded in advance."""
    if not case.shape.levels:
        return lambda: case.theirs(interface)
    indicators = sparse.eye_array(case.shape.levels, format="csr")[case.codes]
    X = sparse.hstack([case.X, indicators], format="csr")
    return lambda: (X, case.y)


def no_worse(X, y, loss="squared_error", penalty="l2", alpha=1e-4, slack=0.001):
    def objective(model):
        is_result = hasattr(model, "coef")
        coef = model.coef if is_result else model.coef_
        intercept = model.intercept if is_result else model.intercept_
        size = abs(coef).sum() if penalty == "l1" else coef @ coef / 2
        return LOSSES[loss](abs(X @ coef + intercept - y)).mean() + alpha * size

    def check(*models):
        ours, theirs = map(objective, models)
        assert ours <= theirs * (1 + slack)
        return f"objective {ours:.3g} against {theirs:.3g}"

    return check


def race_fit(survey, feature, interface, case, **options):
    theirs = rival_rows(interface, case)
    matching = options | {"epsilon": 0.5, "random_state": 0}
    if options.get("loss") == "absolute_error":
        matching |= {"loss": "epsilon_insensitive", "epsilon": 0}
    if case.shape.p > case.shape.n:
        matching["eta0"] = 1 / np.square(case.X).sum(axis=1).mean()  # its default diverges

    def fit():
        if interface == "function":
            return fr.sgd(*case.ours(interface), alpha=1e-4)
        return (
            fr.SGDRegressor(alpha=1e-4, epsilon=0.5)
            .set_params(**options)
            .fit(*case.ours(interface))
        )

    survey(
        feature,
        interface,
        case,
        fit,
        {"scikit-learn": lambda: linear_model.SGDRegressor(**matching).fit(*theirs())},
        no_worse(*theirs(), **options),
    )


@over(
    ("estimator", SMALL),
    ("function", Shape(10_007, 1)),
    ("frame", MEDIUM),
    ("scan", LARGE),
    ("function", NEARLY_SQUARE),
    ("estimator", WIDE),
    ("estimator", SPARSE),
    ("frame", Shape(30_011, 3, levels=1009)),
)
def test_squared(survey, interface, case):
    race_fit(survey, "SGD", interface, case)


@over(("estimator", SMALL), ("frame", MEDIUM), ("estimator", SPARSE))
def test_l1(survey, interface, case):
    race_fit(survey, "SGD with an L1 penalty", interface, case, penalty="l1", alpha=1e-3)


@over(("estimator", SMALL), ("estimator", MEDIUM))
@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_robust(survey, interface, case, loss):
    race_fit(survey, f"SGD with {loss.removesuffix('_error')} loss", interface, case, loss=loss)


@over(("estimator", SMALL), ("frame", MEDIUM), ("estimator", SPARSE))
def test_partial_fit(survey, interface, case):
    """In ten batches."""
    X, y = case.ours(interface)
    size = -(-len(y) // 10)
    batches = [(X[at : at + size], y[at : at + size]) for at in range(0, len(y), size)]

    def feed(model):
        for batch in batches:
            model.partial_fit(*batch)
        assert len(model.coef_) == case.shape.p
        return model

    survey(
        "SGD partial_fit",
        interface,
        case,
        lambda: feed(fr.SGDRegressor()),
        {"scikit-learn": lambda: feed(linear_model.SGDRegressor(random_state=0))},
        no_worse(X, y),
    )
