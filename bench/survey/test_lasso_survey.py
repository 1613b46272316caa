"""The lasso, the elastic net, their paths, and choosing a penalty by cross-validation.

Rivals keep their default tolerances, which are far looser than ours, and get the same alphas.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rivals_lasso import IN_PROCESS
from scipy import linalg, sparse
from sklearn import linear_model, model_selection
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over, within

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FOLDS = fr.Folds(10)
ALPHA = 0.02
RIDGE_ALPHAS = np.geomspace(1e5, 1e-2, 30)
DEFAULT_TOLERANCES = {"scikit-learn": 1e-4, "celer": 1e-4, "glmstar": 1e-7}

ONE_COLUMN, SQUARE, WIDE = Shape(10_007, 1), Shape(311, 293), Shape(101, 3_001)
TARGETS, LEVELS = Shape(10_007, 23, targets=31), Shape(10_007, 5, levels=301)
SPARSE, WIDE_SPARSE = Shape(10_007, 301, density=0.02), Shape(1_009, 5_003, density=0.01)


def coded(case, interface):
    """What a rival fits: it has to turn a category into columns itself."""
    X, y = case.theirs(interface)
    return (pd.get_dummies(X, dtype=float) if case.shape.levels else X), y


def no_worse(case, alphas, l1_ratio):
    """A check that our objective is the lower at every alpha, and theirs is near it."""

    def objectives(coefs):
        X = pd.get_dummies(case.frame, dtype=float).to_numpy() if case.shape.levels else case.X
        coefs = np.reshape(coefs, (len(alphas), case.shape.targets, -1))
        targets = case.y.reshape(len(case.y), -1)
        # Ten alphas keep the residuals of a million rows small.
        for alpha, coef in list(zip(alphas, coefs, strict=True))[:: -(-len(alphas) // 10)]:
            penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * np.square(coef).sum() / 2
            yield (targets - X @ coef.T).var(axis=0).sum() / 2 + alpha * penalty

    def check(ours, theirs):
        excess = np.subtract(list(objectives(theirs)), list(objectives(ours))) / case.y.var()
        assert -1e-9 < excess.min() <= excess.max() < 1e-2

    return check


@over(
    ("function", SMALL),
    ("estimator", SMALL),
    ("frame", SMALL),
    ("estimator", MEDIUM),
    ("estimator", LARGE),
    ("scan", LARGE),
    ("estimator", ONE_COLUMN),
    ("estimator", SQUARE),
    ("estimator", Shape(1_009, 401)),
    ("estimator", WIDE),
    ("estimator", TARGETS),
    ("frame", LEVELS),
    ("estimator", SPARSE),
    ("estimator", WIDE_SPARSE),
)
def test_lasso(survey, interface, case):
    alpha = ALPHA / (10 if case.shape.density else 1)

    def ours():
        if interface == "function":
            return fr.lasso(*case.ours(interface), alpha).coef
        return fr.Lasso(alpha).fit(*case.ours(interface)).coef_

    def theirs(**options):
        return linear_model.Lasso(alpha, **options).fit(*coded(case, interface)).coef_

    rivals = {"scikit-learn": theirs}
    if case.shape.n > 10 * case.shape.p and not case.shape.density:
        rivals["scikit-learn, precompute"] = lambda: theirs(precompute=True)
    survey("lasso", interface, case, ours, rivals, no_worse(case, [alpha], 1))


@over(("estimator", Shape(1_009, 401)))
def test_lasso_that_keeps_most_columns(survey, interface, case):
    alpha = ALPHA / 5
    survey(
        "lasso that keeps most columns",
        interface,
        case,
        lambda: fr.Lasso(alpha).fit(case.X, case.y).coef_,
        {"scikit-learn": lambda: linear_model.Lasso(alpha).fit(case.X, case.y).coef_},
        no_worse(case, [alpha], 1),
    )


@over(("estimator", SMALL), ("frame", MEDIUM), ("estimator", SQUARE), ("estimator", WIDE))
def test_elastic_net(survey, interface, case):
    survey(
        "elastic net",
        interface,
        case,
        lambda: fr.ElasticNet(2 * ALPHA).fit(*case.ours(interface)).coef_,
        {
            "scikit-learn": lambda: (
                linear_model.ElasticNet(2 * ALPHA).fit(*case.theirs(interface)).coef_
            )
        },
        no_worse(case, [2 * ALPHA], 0.5),
    )


@over(("estimator", SMALL), ("estimator", LARGE), ("estimator", WIDE))
def test_predict(survey, interface, case):
    ours = fr.Lasso(5 * ALPHA).fit(case.X, case.y)
    theirs = linear_model.Lasso(5 * ALPHA, tol=1e-8, max_iter=10**5).fit(case.X, case.y)
    rivals = {"scikit-learn": lambda: theirs.predict(case.X)}
    survey("lasso predict", interface, case, lambda: ours.predict(case.X), rivals, within(1e-4))


def path_rivals(case, alphas, l1_ratio):
    """Those without an intercept get centred data, for free."""
    X, y = case.X, case.y - case.y.mean()
    X = X.tocsc() if sparse.issparse(X) else np.asfortranarray(X - X.mean(axis=0))
    # Only those that can win: the others take seconds.
    if case.shape.density:
        names = {"glmstar"} & IN_PROCESS.keys() or {"scikit-learn"}
    else:
        names = {"scikit-learn"} if case.shape.n > 100 * case.shape.p else IN_PROCESS
    return {
        name: partial(IN_PROCESS[name], X, y, alphas, DEFAULT_TOLERANCES[name], l1_ratio)
        for name in names
    }


def race_paths(survey, feature, interface, case, l1_ratio):
    alphas = fr.lasso_path(case.X, case.y, l1_ratio=l1_ratio).alphas
    survey(
        feature,
        interface,
        case,
        lambda: fr.lasso_path(*case.ours(interface), l1_ratio=l1_ratio).coefs,
        path_rivals(case, alphas, l1_ratio),
        no_worse(case, alphas, l1_ratio),
    )


@over(
    ("function", SMALL),
    ("frame", MEDIUM),
    ("function", LARGE),
    ("function", SQUARE),
    ("function", WIDE),
    ("function", SPARSE),
)
def test_lasso_path(survey, interface, case):
    race_paths(survey, "lasso path", interface, case, 1)


@over(
    ("function", SMALL),
    ("function", Shape(2_003, 503)),
    ("function", SQUARE),
    ("function", WIDE),
    ("function", WIDE_SPARSE),
)
def test_elastic_net_path(survey, interface, case):
    race_paths(survey, "elastic net path", interface, case, 0.5)


@over(("function", SMALL), ("function", MEDIUM))
def test_path_predict(survey, interface, case):
    path = fr.lasso_path(case.X, case.y)
    rivals = {"NumPy": lambda: case.X @ path.coefs.T + path.intercepts}
    survey(
        "lasso path predict", interface, case, lambda: path.predict(case.X), rivals, within(1e-12)
    )


@over(("function", SMALL), ("frame", MEDIUM), ("function", WIDE))
def test_constrained_lasso(survey, interface, case):
    known = fr.lasso(case.X, case.y, 5 * ALPHA)
    budget = np.abs(known.coef).sum()

    def by_least_angles():
        """Told where to stop, which it could not know."""
        X, y = case.X - case.X.mean(axis=0), case.y - case.y.mean()
        coefs = linear_model.lars_path(X, y, Gram="auto", method="lasso", alpha_min=4 * ALPHA)[2]
        spent = np.abs(coefs).sum(axis=0)
        after = np.searchsorted(spent, budget)
        share = (budget - spent[after - 1]) / (spent[after] - spent[after - 1])
        return coefs[:, after - 1 : after + 1] @ [1 - share, share]

    survey(
        "constrained lasso",
        interface,
        case,
        lambda: fr.constrained_lasso(*case.ours(interface), budget).coef,
        {"scikit-learn lars_path": by_least_angles},
        within(1e-6),
    )


def race_cv(survey, feature, interface, case, name, **options):
    options = {"eps": 1e-3 if case.shape.n > 2 * case.shape.p else 1e-2, "cv": FOLDS} | options

    def ours():
        if interface == "function":
            return fr.lasso_cv(*case.ours(interface), **options).curve.mean
        return getattr(fr, name)(**options).fit(*case.ours(interface)).mse_path_.mean(axis=-1)

    def theirs():
        rival = getattr(linear_model, name)(n_jobs=-1 if case.shape.n > 1000 else None, **options)
        return rival.fit(*coded(case, interface)).mse_path_.mean(axis=-1)

    survey(feature, interface, case, ours, {"scikit-learn": theirs}, within(0.02))


@over(
    ("function", SMALL),
    ("frame", MEDIUM),
    ("scan", Shape(1_000_003, 3)),
    ("estimator", ONE_COLUMN),
    ("estimator", SQUARE),
    ("estimator", WIDE),
    ("frame", Shape(10_007, 5, levels=101)),
    ("estimator", SPARSE),
)
def test_lasso_cv(survey, interface, case):
    race_cv(survey, "lasso CV", interface, case, "LassoCV")


@over(("estimator", MEDIUM))
def test_lasso_cv_with_a_splitter(survey, interface, case):
    cv = model_selection.ShuffleSplit(10, random_state=0)
    race_cv(survey, "lasso CV with a splitter", interface, case, "LassoCV", cv=cv)


@over(("estimator", SMALL), ("estimator", SQUARE), ("estimator", WIDE))
def test_elastic_net_cv(survey, interface, case):
    race_cv(survey, "elastic net CV", interface, case, "ElasticNetCV", l1_ratio=0.5)


@over(
    ("estimator", SMALL),
    ("frame", MEDIUM),
    ("estimator", Shape(1_000_003, 3)),
    ("estimator", ONE_COLUMN),
    ("estimator", SQUARE),
    ("estimator", WIDE),
    ("estimator", TARGETS),
    ("frame", LEVELS),
    ("estimator", SPARSE),
    ("estimator", WIDE_SPARSE),
)
def test_ridge_leave_one_out(survey, interface, case):
    survey(
        "ridge leave-one-out",
        interface,
        case,
        lambda: fr.RidgeCV(RIDGE_ALPHAS).fit(*case.ours(interface)).best_score_,
        {
            "scikit-learn": lambda: (
                linear_model.RidgeCV(RIDGE_ALPHAS).fit(*coded(case, interface)).best_score_
            )
        },
        within(1e-6),
    )


def ridge_errors(X, y, alphas):
    """One eigendecomposition a fold. scikit-learn refits for each alpha, which is far slower."""
    X, y, errors = np.asarray(X), np.asarray(y), []
    for train, test in FOLDS.split(X):
        rows, means, mean = X[train], X[train].mean(axis=0), y[train].mean()
        rows -= means
        if len(rows) > rows.shape[1]:
            values, vectors = linalg.eigh(rows.T @ rows, driver="evd")
            along, held = (y[train] - mean) @ rows @ vectors, (X[test] - means) @ vectors
        else:
            values, vectors = linalg.eigh(rows @ rows.T, driver="evd")
            along, held = (y[train] - mean) @ vectors, (X[test] - means) @ rows.T @ vectors
        fitted = mean + along / (values + alphas[:, None]) @ held.T
        errors.append(np.square(y[test] - fitted).mean(axis=1))
    return np.mean(errors, axis=0)


@over(
    ("function", SMALL),
    ("frame", MEDIUM),
    ("scan", Shape(1_000_003, 3)),
    ("function", SQUARE),
    ("function", WIDE),
)
def test_ridge_folds(survey, interface, case):
    survey(
        "ridge K-fold",
        interface,
        case,
        lambda: fr.ridge_cv(*case.ours(interface), alphas=RIDGE_ALPHAS, cv=10).curve.mean,
        {"NumPy": lambda: ridge_errors(*case.theirs(interface), RIDGE_ALPHAS)},
        within(1e-6),
    )


@over(("function", SMALL), ("function", LARGE))
def test_folds(survey, interface, case):
    def sizes(splitter):
        return sorted(len(test) for _, test in splitter.split(case.X))

    rival = model_selection.KFold(10, shuffle=True, random_state=0)
    rivals = {"scikit-learn": lambda: sizes(rival)}
    survey("folds", interface, case, lambda: sizes(FOLDS), rivals, assert_allclose)
