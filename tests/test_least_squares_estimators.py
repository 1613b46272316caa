"""`LinearRegression` and `Ridge` as scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, by_svd, problem
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr


@parametrize_with_checks(
    [fr.LinearRegression(), fr.Ridge(), fr.Ridge(standardize=True, missing="drop")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_targets", [None, 2])
def test_a_change_of_import(name, fit_intercept, n_targets):
    X, y, weights = problem()
    y = y if n_targets is None else np.c_[y, y**2]
    theirs = getattr(linear_model, name)(fit_intercept=fit_intercept).fit(X, y, weights)
    ours = getattr(fr, name)(**theirs.get_params()).fit(X, y, weights)
    assert_close(ours.coef_, theirs.coef_)
    assert_close(ours.predict(X), theirs.predict(X))
    assert_close(ours.score(X, y), theirs.score(X, y))
    if name == "LinearRegression":
        assert_close(np.r_[ours.rank_, ours.singular_], np.r_[theirs.rank_, theirs.singular_])


def test_grid_search_over_a_pipeline():
    X, y, _ = problem()

    def scores(ridge):
        steps = make_pipeline(PolynomialFeatures(), StandardScaler(), ridge)
        search = GridSearchCV(steps, {"ridge__alpha": [0.1, 10]}, cv=3, error_score="raise")
        return search.fit(X, y).cv_results_["mean_test_score"]

    assert_close(scores(fr.Ridge()), scores(linear_model.Ridge()))


def test_cross_validation_on_a_frame_with_text():
    X, y, _ = problem()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(g=list("uvw") * 20)
    expected = cross_val_predict(
        linear_model.LinearRegression(), pd.get_dummies(frame, drop_first=True), y
    )
    assert_close(cross_val_predict(fr.LinearRegression(), frame, y), expected)


def test_attributes_follow_the_last_fit():
    X, y, _ = problem()
    model = fr.LinearRegression()
    with pytest.raises(NotFittedError):
        model.summary()
    assert list(model.fit(pd.DataFrame(X, columns=list("abcd")), y).feature_names_in_) == list(
        "abcd"
    )
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    assert_close(model.result_.stderr, by_svd(X, y).stderr)
    model.coef_[:], model.intercept_ = 1, 2
    assert_close(model.predict(X), 2 + X.sum(axis=1))


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(
    "name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV"]
)
def test_one_column_of_y_gives_the_shapes_of_scikit_learn(name):
    X = np.random.default_rng(0).standard_normal((30, 3))
    y = X[:, :1] + np.sin(np.arange(30))[:, None]
    ours, theirs = (getattr(library, name)().fit(X, y) for library in (fr, linear_model))
    assert ours.coef_.shape == theirs.coef_.shape
    assert ours.predict(X).shape == theirs.predict(X).shape


@pytest.mark.parametrize("kind", [fr.LinearRegression, fr.Ridge, fr.Lasso, fr.RidgeCV])
def test_coefficients_set_by_hand_predict(kind):
    model, X = kind(), np.arange(6.0).reshape(3, 2)
    model.coef_, model.intercept_ = np.array([2.0, -1.0]), 0.5
    assert model.predict(X).tolist() == [-0.5, 1.5, 3.5]
    assert make_pipeline(model).score(X, [-0.5, 1.5, 3.5]) == 1
    with pytest.raises(ValueError, match=r"has 1 features, but .* is expecting 2"):
        model.predict(X[:, :1])


@pytest.mark.parametrize("k", [1, 3])
def test_score_of_a_scan_is_that_of_its_rows(k):
    random = np.random.default_rng(0)
    X, weights = random.standard_normal((300, 4)), random.integers(0, 3, 300)
    y = np.squeeze(1e8 + X @ random.standard_normal((4, k)) + random.standard_normal((300, k)))
    model = fr.Ridge().fit(X, y)
    expected = pytest.approx(r2_score(y, model.predict(X), sample_weight=weights), rel=1e-7)
    assert model.score(X, y, weights) == expected
    batches = [
        (X[at : at + 70], y[at : at + 70], weights[at : at + 70]) for at in range(0, 300, 70)
    ]
    assert model.score(fr.scan(batches)) == expected


def test_score_treats_missing_values_as_fit_does():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((50, 2)), random.standard_normal(50)
    strict = fr.LinearRegression().fit(X, y)
    assert strict.score(X, np.full(50, 0.1)) == 0
    y[7] = np.nan
    with pytest.raises(ValueError, match="y contains NaN in row 7"):
        strict.score(X, y)
    X[3, 1] = np.nan
    model = fr.LinearRegression(missing="drop").fit(X, y)
    assert model.score(X, y) == pytest.approx(model.result_.r2)


def test_any_linear_model_has_a_summary():
    X = np.arange(8.0)[:, None]
    summary = fr.Ridge(alpha=42).fit(X, 2 * X[:, 0]).summary()
    assert summary.to_frame()["coef"].to_dict() == pytest.approx({"(intercept)": 3.5, "x0": 1})
    assert "3.5000" in str(summary)
    assert "3.5000" in summary._repr_html_()


@pytest.mark.parametrize("form", ["frames", "names", "scan"])
def test_score_refuses_targets_in_another_order(form):
    X, y, _ = problem()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(u=y, v=-y)
    model = fr.Ridge().fit(frame, ["u", "v"])
    swapped = {
        "frames": (frame, frame[["v", "u"]]),
        "names": (frame, ["v", "u"]),
        "scan": (fr.scan(frame, ["v", "u"]),),
    }
    with pytest.raises(ValueError, match=r"y has the columns \['v', 'u'\]"):
        model.score(*swapped[form])
