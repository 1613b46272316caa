"""Subset selection."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from rivals_r import require_r, run_r
from scipy import sparse
from sklearn.feature_selection import SelectKBest, SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, OrthogonalMatchingPursuit
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over, within

import fastreg as fr

FOLDS = fr.Folds(10)
# Its exhaustive search doubles in time with every column or two.
WIDEST_FOR_LEAPS = 32
needs_leaps = cache(lambda: require_r("leaps"))


def search(interface, case, **options):
    if interface == "estimator":
        return fr.SubsetRegression(**options).fit(*case.ours(interface)).result_
    return fr.best_subset(*case.ours(interface), **options)


def sums_by_size(found):
    return list(found.rss.values())[1:]


def leaps(case, method):
    needs_leaps()
    X = case.X.toarray() if case.shape.density else case.X
    rows = np.column_stack([X, case.y])
    return {"R `leaps`": lambda: run_r("leaps.R", rows, case.shape.p, method)}


def products(X, y):
    """Of the centred [X, y]."""
    if sparse.issparse(X):
        cross, gram = X.T @ y, (X.T @ X).toarray()
    else:
        X, y = np.asarray(X, float), np.asarray(y)
        cross, gram = y @ X, X.T @ X
    totals = np.append(np.ones(len(y)) @ X, y.sum())
    return np.block([[gram, cross[:, None]], [cross, y @ y]]) - np.outer(totals, totals / len(y))


def enumerate_subsets(X, y):
    """The least residual sum of each size, with all the subsets of a size in one solve."""
    matrix, p, sums = products(X, y), X.shape[1], []
    for size in range(1, p + 1):
        subsets = np.array(list(combinations(range(p), size)))
        cross, grams = matrix[p, subsets], matrix[subsets[:, :, None], subsets[:, None]]
        explained = np.einsum("sj,sj->s", cross, np.linalg.solve(grams, cross[..., None])[..., 0])
        sums.append(matrix[p, p] - explained.max())
    return sums


def step_forward(matrix, size):
    """The residual sum and the coefficients after each step, by Gauss-Jordan elimination."""
    matrix, is_in, path = matrix.copy(), np.zeros(len(matrix) - 1, bool), []
    for _ in range(size):
        j = np.where(is_in, -1, matrix[-1, :-1] ** 2 / matrix.diagonal()[:-1]).argmax()
        row, is_in[j] = matrix[j] / matrix[j, j], True
        matrix -= np.outer(matrix[:, j], row)
        matrix[j] = row
        path.append((matrix[-1, -1], matrix[:-1, -1] * is_in))
    return path


@over(
    ("function", SMALL),
    ("frame", replace(MEDIUM, widest=WIDEST_FOR_LEAPS)),
    ("estimator", LARGE),
    ("scan", LARGE),
    ("function", Shape(10_007, 1)),
    ("function", Shape(29, 23, widest=WIDEST_FOR_LEAPS)),
    ("function", Shape(100_003, 11, density=0.1)),
)
def test_exhaustive(survey, interface, case):
    rivals = {}
    if case.shape.p <= 13:
        rivals["NumPy"] = lambda: enumerate_subsets(*case.theirs(interface))
    if not rivals or (case.shape.p > 1 and case.shape.n < 100_000 and interface != "scan"):
        rivals |= leaps(case, "exhaustive")
    ours = lambda: sums_by_size(search(interface, case))  # noqa: E731
    survey("best subset", interface, case, ours, rivals, within(1e-7))


@over(("frame", Shape(10_007, 5, levels=101)))
def test_exhaustive_with_a_category(survey, interface, case):
    def enumerate_columns():
        matrix, p = products(pd.get_dummies(case.frame, drop_first=True), case.y), case.shape.p
        spans = np.split(np.arange(len(matrix) - 1), range(1, p + 1))

        def rss(subset):
            at = np.concatenate(subset)
            explained = matrix[-1, at] @ np.linalg.solve(matrix[np.ix_(at, at)], matrix[-1, at])
            return matrix[-1, -1] - explained

        return [min(map(rss, combinations(spans, size))) for size in range(1, p + 2)]

    ours = lambda: sums_by_size(search(interface, case))  # noqa: E731
    survey("best subset", interface, case, ours, {"NumPy": enumerate_columns}, within(1e-7))


@pytest.mark.parametrize("method", ["forward", "backward", "stepwise"])
@over(("estimator", SMALL), ("function", Shape(67, 61)))
def test_greedy(survey, interface, case, method):
    def agree(ours, theirs):
        """Two stepwise searches may stop at different subsets."""
        if method == "stepwise":
            assert np.log(ours).mean() <= np.log(theirs).mean() + 1e-6
        else:
            within(1e-7)(ours, theirs)

    survey(
        f"{method} selection",
        interface,
        case,
        lambda: sums_by_size(search(interface, case, method=method)),
        leaps(case, {"stepwise": "seqrep"}.get(method, method)),
        agree,
    )


@over(
    ("function", Shape(101, 1_003)),
    ("frame", Shape(307, 5_003)),
    ("estimator", Shape(5_003, 2_001)),
    ("function", Shape(1_009, 10_007, density=0.01)),
)
def test_forward_against_pursuit(survey, interface, case):
    size = min(20, case.shape.n // 5)

    def pursue():
        X, y = case.theirs(interface)
        X = X.toarray() if case.shape.density else X
        return OrthogonalMatchingPursuit(n_nonzero_coefs=size, precompute=X.shape[1] < 100).fit(
            X, y
        )

    def fits_as_well(found, theirs):
        """Matching pursuit ignores how much of a column the model already explains."""
        residuals = case.y - case.X @ theirs.coef_ - theirs.intercept_
        assert found.rss[size] <= 1.25 * residuals @ residuals

    survey(
        "forward selection",
        interface,
        case,
        lambda: search(interface, case, method="forward", max_size=size),
        {"scikit-learn `OrthogonalMatchingPursuit`": pursue},
        fits_as_well,
    )


@over(("function", SMALL), ("frame", MEDIUM), ("estimator", LARGE))
def test_size_by_cross_validation(survey, interface, case):
    def by_folds():
        X, y = map(np.asarray, case.theirs(interface))
        rows, labels = np.column_stack([X, y, np.ones(len(y))]), FOLDS.labels(len(y))
        parts = [(part := rows[labels == fold]).T @ part for fold in range(FOLDS.n_splits)]
        total, errors = sum(parts), []
        for test in parts:
            train = total - test
            means = train[-1, :-1] / train[-1, -1]
            path = step_forward(train[:-1, :-1] - np.outer(means, train[-1, :-1]), X.shape[1])
            slopes = np.array([[*-coef, 1] for _, coef in path])
            planes = np.column_stack([slopes, -slopes @ means])
            errors.append(np.einsum("sj,sj->s", planes @ test, planes) / test[-1, -1])
        step_forward(total[:-1, :-1] - np.outer(total[-1, :-1], total[-1, :-1] / len(y)), len(path))
        return np.mean(errors, axis=0)

    survey(
        "subset size by CV",
        interface,
        case,
        lambda: search(interface, case, method="forward", cv=FOLDS).held_out.mean[1:],
        {"NumPy": by_folds},
        within(1e-7),
    )


@over(("frame", Shape(10_007, 7)))
def test_selection_by_refits(survey, interface, case):
    options = {"estimator": LinearRegression(), "cv": fr.Folds(3)}
    theirs = SequentialFeatureSelector(n_features_to_select=2, **options)
    ours = fr.SubsetRegression(method="forward", size=2, **options)
    survey(
        "selection by refits",
        interface,
        case,
        lambda: ours.fit(*case.ours(interface)).support_,
        {"scikit-learn": lambda: theirs.fit(*case.theirs(interface)).support_},
        within(0),
    )


@over(
    ("estimator", SMALL),
    ("frame", MEDIUM),
    ("function", LARGE),
    ("estimator", Shape(100_003, 11, density=0.1)),
)
def test_predict(survey, interface, case):
    X, y = case.ours(interface)
    model = fr.SubsetRegression(method="forward", size=min(9, case.shape.p // 2)).fit(X, y)
    ours, columns = model if interface == "estimator" else model.result_, model.get_support(True)
    chosen = (lambda: X.iloc[:, columns]) if interface == "frame" else lambda: X[:, columns]
    theirs = LinearRegression().fit(chosen(), y)
    rivals = {"scikit-learn": lambda: theirs.predict(chosen())}
    survey("subset predict", interface, case, lambda: ours.predict(X), rivals, within(1e-4))


@over(("estimator", LARGE))
def test_transform(survey, interface, case):
    X, y = case.ours(interface)
    ours = fr.SubsetRegression(size=3).fit(X, y)
    theirs = SelectKBest(lambda *_: ours.support_ * 1.0, k=3).fit(X, y)
    rivals = {"scikit-learn": lambda: theirs.transform(X)}
    survey("subset transform", interface, case, lambda: ours.transform(X), rivals, within(0))


@over(("frame", MEDIUM))
def test_summary_of_a_size(survey, interface, case):
    found = search(interface, case)
    X = case.X[:, found.subsets[3]]

    def text_and_errors(fit, stderr):
        return str(fit.summary()), stderr(fit)

    survey(
        "subset summary",
        interface,
        case,
        lambda: text_and_errors(found.model(3), lambda fit: fit.stderr),
        {
            "statsmodels": lambda: text_and_errors(
                sm.OLS(case.y, sm.add_constant(X)).fit(), lambda fit: fit.bse[1:]
            )
        },
        lambda ours, theirs: within(1e-8)(ours[1], theirs[1]),
    )
