"""`SubsetRegression`, saving, and the plots."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from subset_oracles import with_categories

import fastreg as fr
from fastreg.plot.subsets import subset_criterion, subset_membership


@parametrize_with_checks(
    [
        fr.SubsetRegression(max_size=3, weight_type="frequency"),
        fr.SubsetRegression(method="stepwise", max_size=3, cv=2),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((150, 5)), columns=["a", "$b^", "c", "d", "e"])
    return X, 3 + 2 * X["$b^"] - X["e"] + 0.3 * rng.standard_normal(150)


def test_attributes_cover_every_column():
    X, y, dummies, _ = with_categories(0)
    model = fr.SubsetRegression(size=3, force=[4], categorical=[1, 4, 7]).fit(X, y)
    assert_allclose(model.intercept_ + dummies @ model.coef_, model.predict(X))
    assert_array_equal(np.flatnonzero(model.support_), model.result_.chosen.columns)
    assert_array_equal(model.transform(X), X[:, model.support_])


def test_as_a_selector_in_a_grid_search(data):
    pipeline = make_pipeline(fr.SubsetRegression(), KNeighborsRegressor())
    search = GridSearchCV(pipeline, {"subsetregression__size": [1, 2, 5]}, cv=3).fit(*data)
    assert list(search.best_estimator_[0].get_feature_names_out()) == ["$b^", "e"]


def test_another_estimator_makes_the_predictions(data):
    X, y = data
    y = y.mask(y.index == 0)
    options = {"method": "forward", "max_size": 3, "cv": 2, "missing": "drop"}
    model = fr.SubsetRegression(estimator=KNeighborsRegressor(), **options).fit(X, y)
    expected = KNeighborsRegressor().fit(X[["$b^", "e"]][1:], y[1:]).predict(X[["$b^", "e"]])
    assert_allclose(model.predict(X[X.columns[::-1]]), expected)


def test_one_weight_for_all_rows_reaches_the_estimator(data):
    model = fr.SubsetRegression(method="forward", size=1, cv=2, estimator=fr.Ridge(50.0))
    expected = fr.Ridge(25.0).fit(data[0][["$b^"]], data[1])
    assert_allclose(model.fit(*data, sample_weight=2).estimator_.coef_, expected.coef_)


def test_saving(data, tmp_path):
    model = fr.SubsetRegression(cv=3, n_best=2).fit(*data)
    for saved in (model, model.result_, model.result_.best):
        saved.save(tmp_path / "saved")
        assert_array_equal(fr.load(tmp_path / "saved").predict(data[0]), model.predict(data[0]))
    model.result_.save(tmp_path / "saved")
    assert fr.load(tmp_path / "saved").ranked == model.result_.ranked


@pytest.mark.parametrize(
    ("options", "criterion"), [({}, "cp"), ({"cv": 3}, None), ({"size": 0}, None)]
)
def test_plots_show_the_result(data, options, criterion):
    found = fr.best_subset(*data, **options)
    left, right = (figure := Figure()).subplots(1, 2)
    curve = subset_criterion(found, criterion, ax=left).lines[0]
    assert dict(curve.get_xydata()) == found.scores(criterion)
    cells = subset_membership(found, ax=right).collections[0].get_array()
    names = np.array([label.get_text() for label in right.get_yticklabels()])
    assert [set(names[column > 0]) for column in cells.T] == list(map(set, found.names.values()))
    figure.draw_without_rendering()


def test_another_estimator_predicts_nan_for_incomplete_rows(data):
    X, y = data
    options = {"method": "forward", "size": 2, "cv": 2, "missing": "drop"}
    model = fr.SubsetRegression(estimator=KNeighborsRegressor(), **options).fit(X, y)
    expected = model.predict(X)
    X.loc[0, "e"] = X.loc[1, "a"] = expected[0] = np.nan
    assert_allclose(model.predict(X), expected)
    assert_allclose(model.predict(X[:1]), [np.nan])


@pytest.mark.parametrize("options", [{"scoring": "r2"}, {"estimator": fr.LinearRegression()}])
def test_refits_choose_among_the_terms_of_a_polynomial(data, options):
    X = data[0][["a", "c"]]
    if "scoring" in options:
        X = X.assign(site=np.tile(["north", "south", None], 50))
    y = X.a * X.c + 0.01 * data[1]
    selector = fr.SubsetRegression(method="forward", size=1, cv=2, **options)
    assert list(fr.PolynomialRegression(2, selector).fit(X, y).term_names_) == ["a*c"]


@pytest.mark.parametrize("size", [0, 2])
@pytest.mark.parametrize("has_category", [False, True])
def test_many_rows_and_a_scan_are_predicted_from_the_chosen_columns(size, has_category):
    random = np.random.default_rng(0)
    X = random.standard_normal((1500, 5))
    X[:, 3] = np.arange(1500) % 3
    y = X[:, 1] + X[:, 3] + random.standard_normal(1500)
    categorical = [3] if has_category else None
    model = fr.SubsetRegression(size=size, categorical=categorical).fit(X, y)
    last = np.eye(3)[np.arange(1500) % 3] if has_category else X[:, 3]
    columns = np.c_[np.ones(1500), X[:, 1], last][:, : 5 if size else 1]
    expected = columns @ np.linalg.lstsq(columns, y)[0]
    for predicted in (model.predict(X), model.result_.predict(X)):
        assert_allclose(predicted, expected, atol=1e-10)
    rows = fr.scan([(X[:99], y[:99]), (X[99:], y[99:])], categorical=categorical)
    assert model.score(rows) == pytest.approx(1 - np.var(y - expected) / np.var(y), abs=1e-10)


@pytest.mark.parametrize("missing", ["error", "drop"])
def test_numbered_columns_are_matched_as_by_other_models(missing):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 3)))
    moved, y = frame[[2, 0, 1]], 2 * frame[0].to_numpy()
    model = fr.SubsetRegression(size=1, missing=missing).fit(moved, y)
    assert_allclose(model.predict(frame), y)
    assert_allclose(model.result_.predict(frame), y)
    assert list(model.transform(frame)) == [0]
    for use in model.fit(frame, y).predict, model.transform, model.result_.predict:
        with pytest.raises(ValueError, match="numbered out of order"):
            use(moved)
