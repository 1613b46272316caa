"""Cross-validation of estimators that choose a penalty, degree or subset for themselves."""

import numpy as np
import pytest
from assessment_oracles import assert_matches, by_refits, frame_with_rare_levels
from numpy.testing import assert_allclose
from oracles import problem
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.UnseenLevelWarning")


@pytest.mark.parametrize(
    "estimator",
    [
        fr.RidgeCV(),
        fr.RidgeCV(cv=3),
        fr.RidgeCV(cv="gcv", rule="1se"),
        fr.RidgeCV(cv=KFold(3)),
        fr.RidgeCV(standardize=True),
        fr.LassoCV(alphas=10),
        fr.LassoCV(alphas=5, cv=TimeSeriesSplit(2), standardize=True),
        fr.ElasticNetCV(alphas=5, l1_ratio=[0.5, 1], cv=3, tol=1e-14),
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(50, 8), (24, 300)])
def test_nested_equals_refits(estimator, shape):
    X, y, weights = problem(*shape)
    splits = list(fr.Folds(4).split(X))
    found = fr.cross_validate(estimator, X, y, weights, cv=4)
    assert_matches(found, by_refits(estimator, X, y, splits, weights), 1e-6)
    chosen = [clone(estimator).fit(X[t], y[t], weights[t]).alpha_ for t, _ in splits]
    assert_allclose([each["alpha"] for each in found.chosen], chosen, rtol=1e-6)
    assert "nested" in found.scheme


@pytest.mark.parametrize("estimator", [fr.RidgeCV(), fr.LassoCV(alphas=10, cv=3)], ids=str)
def test_nested_keeps_groups_whole_inside(estimator):
    X, y, _ = problem(60, 20)
    groups = np.arange(60) // 3
    found = fr.cross_validate(estimator, X, y, groups=groups, cv=GroupKFold(3))
    for choice, (train, _) in zip(found.chosen, GroupKFold(3).split(X, y, groups), strict=True):
        fit = clone(estimator).fit(X[train], y[train], groups=groups[train])
        assert choice == {"alpha": pytest.approx(fit.alpha_)}


def test_nesting_removes_the_optimism_of_selection():
    """On pure noise, the least error of a curve is lower only because it was selected."""
    random, model, found = np.random.default_rng(0), fr.LassoCV(alphas=20, cv=5), []
    for _ in range(40):
        X, y = random.standard_normal((30, 20)), random.standard_normal(30)
        selected = clone(model).fit(X, y).result_.curve.mean.min()
        found.append(fr.cross_validate(model, X, y, cv=5).test_error - selected)
    assert np.mean(found) > 3 * np.std(found) / np.sqrt(40)


def test_nested_search_with_weights_and_groups():
    X, y, weights = problem()
    groups, grid = np.arange(60) // 4, {"ridge__alpha": [0.1, 10, 1000]}
    model = make_pipeline(StandardScaler(), linear_model.Ridge())
    search = GridSearchCV(model, grid, cv=GroupKFold(2))
    found = fr.cross_validate(search, X, y, weights, groups=groups, cv=GroupKFold(3))
    for index, (train, test) in enumerate(GroupKFold(3).split(X, y, groups)):
        each = {f"{step}__sample_weight": weights[train] for step in model.named_steps}
        fit = clone(search).fit(X[train], y[train], groups=groups[train], **each)
        error = np.average((y - fit.predict(X))[test] ** 2, weights=weights[test])
        assert_allclose(found.fold_errors[index], error)
        assert found.chosen[index] == fit.best_params_


def test_nested_on_moments_selects_on_the_other_folds():
    X, y, _ = problem(60, 20)
    alphas, labels = np.geomspace(0.01, 100, 9), fr.Folds(4).labels(60)
    found = fr.cross_validate(fr.RidgeCV(alphas), fr.Moments.from_data(X, y, folds=4))
    for fold, (train, test) in enumerate(fr.Folds(4).split(X)):
        inner = list(LeaveOneGroupOut().split(train, groups=labels[train]))
        options = {"cv": inner, "scoring": "neg_mean_squared_error"}
        fit = linear_model.RidgeCV(alphas, **options).fit(X[train], y[train])
        assert found.chosen[fold]["alpha"] == pytest.approx(fit.alpha_)
        assert_allclose(found.fold_errors[fold], np.mean((y - fit.predict(X))[test] ** 2))


def test_a_chosen_degree_or_size_is_reported():
    random = np.random.default_rng(0)
    X = random.standard_normal((90, 2))
    y = X[:, 0] ** 2 + 5 * X[:, 0] + 0.01 * random.standard_normal(90)
    by_degree = fr.cross_validate(fr.PolynomialRegression("cv", rule="1se"), X, y, cv=2)
    assert by_degree.chosen == ({"degree": 2},) * 2
    assert "nested" in by_degree.scheme
    assert fr.cross_validate(fr.SubsetRegression(criterion="bic"), X, y, cv=2).chosen[0]["size"] < 3
    assert not fr.cross_validate(fr.PolynomialRegression(2), X, y, cv=2).chosen


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": 2, "force": "v"},
        {"method": "forward", "cv": 3, "rule": "1se"},
        {"criterion": "cv", "max_size": 2},
        {"exclude": "u", "fit_intercept": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_search_for_subsets_equals_refits(options, loss):
    X, y, weights = frame_with_rare_levels()
    model, function = fr.SubsetRegression(**options), np.square if loss == "squared" else np.abs
    expected = by_refits(model, X, y, fr.Folds(4).split(X), weights, function)
    found = fr.cross_validate(model, X, y, weights, cv=4, loss=loss)
    assert_matches(found, expected)
    assert found.route == ("refits" if model.exclude else "summaries")
    if loss == "squared":
        summarised = fr.cross_validate(model, fr.Moments.from_data(X, y, weights, folds=4))
        assert len(summarised.chosen) == (0 if model.size else 4)
        if model.cv is model.criterion is None:
            assert_matches(summarised, expected)


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "pipeline"])
def test_groups_do_not_change_how_a_subset_is_chosen(wrap):
    X, y, _ = problem()
    model, groups = fr.SubsetRegression(criterion="aic"), np.arange(60) // 4
    found = fr.cross_validate(wrap(model), X, y, groups=groups, cv=GroupKFold(3))
    assert_matches(found, by_refits(model, X, y, GroupKFold(3).split(X, y, groups)))


@pytest.mark.parametrize("scoring", ["neg_max_error", "neg_median_absolute_error"])
def test_a_scorer_sees_only_its_own_rows(scoring):
    X, y, _ = problem(40, 8)
    model, cv = fr.RidgeCV([0.1, 3, 100], scoring=scoring), KFold(3)
    expected = [clone(model).fit(X[train], y[train]).alpha_ for train, _ in cv.split(X)]
    assert [each["alpha"] for each in fr.cross_validate(model, X, y, cv=cv).chosen] == expected


def test_one_standard_error_of_a_leave_one_out_score():
    X, y, _ = problem(60, 8)
    alphas, labels = np.geomspace(30, 0.1, 6), fr.Folds(10).labels(60)
    refits = (cross_val_predict(linear_model.Ridge(a), X, y, cv=60) for a in alphas)
    errors = np.abs(np.array(list(refits)) - y)
    means = errors.mean(axis=1)
    by_part = np.bincount(labels, errors[means.argmin()]) / 6
    first = np.argmax(means <= means.min() + by_part.std(ddof=1) / np.sqrt(10))
    model = fr.RidgeCV(alphas, scoring="neg_mean_absolute_error", rule="1se").fit(X, y)
    assert first < means.argmin() and model.alpha_ == alphas[first]


@pytest.mark.parametrize(
    "estimator",
    [
        fr.BasisRegression(estimator=fr.RidgeCV(cv=GroupKFold(3))),
        fr.PolynomialRegression(2, fr.RidgeCV(cv=3)),
        fr.PolynomialRegression(2, fr.LinearRegression(cov_type="cluster")),
        TransformedTargetRegressor(fr.RidgeCV(cv=3)),
    ],
    ids=str,
)
def test_groups_reach_a_wrapped_estimator(estimator):
    X, y, _ = problem(90, 2)
    groups, cv = np.arange(90) // 6, GroupKFold(2)
    expected = [
        np.mean((clone(estimator).fit(X[a], y[a], groups=groups[a]).predict(X[b]) - y[b]) ** 2)
        for a, b in cv.split(X, y, groups)
    ]
    assert_allclose(fr.cross_validate(estimator, X, y, cv=cv, groups=groups).fold_errors, expected)


def test_a_pipeline_does_not_select_on_the_repeats_of_a_row():
    X, y, _ = problem(40, 30)
    train, test = np.arange(30), np.arange(30, 40)
    cv = [(train.repeat(3), test)]
    found = fr.cross_validate(make_pipeline(fr.RidgeCV()), X, y, cv=cv)
    expected = fr.RidgeCV().fit(X[train], y[train], np.full(30, 3.0))
    assert_allclose(found.chosen[0]["alpha"], expected.alpha_)


def test_options_that_need_rows_or_no_groups():
    X, y, _ = problem(60, 3)
    groups = np.arange(60) // 3
    expected = fr.cross_validate(linear_model.Ridge(), X, y, groups=groups).fold_errors
    for estimator in fr.Ridge(solver="cg"), fr.PolynomialRegression(1, fr.Ridge()):
        assert_allclose(fr.cross_validate(estimator, X, y, groups=groups).fold_errors, expected)
