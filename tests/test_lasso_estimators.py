import re

import numpy as np
import pytest
from lasso_oracle import correlated, violation
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr


@parametrize_with_checks([fr.Lasso(), fr.ElasticNet()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_same_model_as_scikit_learn(name, options, n_targets):
    X, y = correlated(60, 10)
    y, weights = np.c_[y + 2, y[::-1]][:, :n_targets].squeeze(), 1 + np.arange(60) % 3
    ours = getattr(fr, name)(0.1, **options).fit(X, y, weights)
    theirs = getattr(linear_model, name)(0.1, tol=1e-14, **options).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.sparse_coef_.toarray(), theirs.sparse_coef_.toarray(), atol=1e-6)
    assert np.shape(ours.n_iter_) == np.shape(ours.dual_gap_) == np.shape(theirs.dual_gap_)
    assert set(theirs.get_params()) <= set(ours.get_params())


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_target_in_one_column_has_the_shapes_of_scikit_learn(method):
    X, y = correlated(60, 10)
    ours = getattr(fr.Lasso(0.1, warm_start=True), method)(X, y[:, None])
    theirs = linear_model.Lasso(0.1, tol=1e-14).fit(X, y[:, None])
    for name in ("coef_", "intercept_", "n_iter_", "dual_gap_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert_allclose(ours.fit(X, y[:, None]).predict(X), theirs.predict(X), atol=1e-6, strict=True)


def test_warm_start_saves_work_and_survives_other_columns():
    X, y = correlated(200, 90)
    model = fr.Lasso(0.01, warm_start=True).fit(X, y)
    cold = model.n_iter_
    assert model.set_params(alpha=0.0099).fit(X, y).n_iter_ < cold
    assert violation(X, y, 0.0099, model.coef_, model.intercept_) < 1e-12
    model.fit(X[:, :7], y)
    assert violation(X[:, :7], y, 0.0099, model.coef_, model.intercept_) < 1e-12


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
@pytest.mark.parametrize("options", [{"eps": 0.01}, {"alphas": [0.1, 1, 0.3]}])
def test_path_methods_are_those_of_scikit_learn(name, options):
    X, y = correlated(60, 10)
    ours = getattr(fr, name)().path(X + 1, y, return_n_iter=True, precompute=False, **options)
    theirs = getattr(linear_model, name).path(X + 1, y, tol=1e-14, max_iter=10**5, **options)
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=1e-6)
    assert ours[2].shape == np.shape(ours[3]) == theirs[2].shape


def test_path_methods_refuse_what_they_would_get_wrong():
    X, y = correlated(20, 3)
    with pytest.raises(ValueError, match="multi-task"):
        fr.Lasso.path(X, np.c_[y, y])
    with pytest.raises(TypeError, match="'X_offset'"):
        fr.Lasso.path(X, y, X_offset=X.mean(axis=0))


def test_summaries_state_the_penalty():
    X, y = correlated(60, 10)
    assert re.search(r"Alpha\W+0\.2500", str(fr.Lasso(0.25).fit(X, y).summary()))
    chosen = fr.ridge_cv(X, np.c_[y, y[::-1]], [1e-3, 1e6], alpha_per_target=True)
    assert re.findall(r"Alpha\W+(\S+)", str(chosen.summary())) == ["0.0010000", "1000000"]


@pytest.mark.parametrize("p", [8, 70])
def test_partial_fit_goes_on_from_fit(p):
    X, y = correlated(90, p)
    model = fr.ElasticNet(0.1).fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert violation(X, y, 0.1, model.coef_, model.intercept_, l1_ratio=0.5) < 1e-12


@pytest.mark.parametrize("alpha", [1, 1e-4])
def test_many_columns_are_updated_from_partial_fit_but_never_from_fit(alpha):
    X, y = correlated(700, 260)
    with pytest.raises(ValueError, match="kept no sums"):
        fr.Lasso(alpha).fit(X, y).partial_fit(X, y)
    model = fr.Lasso(alpha).partial_fit(X[:300], y[:300]).partial_fit(X[300:], y[300:])
    assert violation(X, y, alpha, model.coef_, model.intercept_) < 2e-9


def test_grid_search_in_a_pipeline():
    X, y = correlated(60, 30, n_true=3)
    scores = [
        GridSearchCV(make_pipeline(StandardScaler(), model), {"lasso__alpha": [0.03, 0.3, 3]})
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for model in (fr.Lasso(), linear_model.Lasso(tol=1e-12, max_iter=10**5))
    ]
    assert_allclose(*scores, atol=1e-6)


def test_models_and_paths_can_be_saved(tmp_path):
    X, y = correlated(60, 10)
    for fitted in (fr.Lasso(0.1).fit(X, y), fr.lasso(X, y, 0.1), fr.lasso_path(X, y, 5)):
        fitted.save(tmp_path / "model")
        assert_array_equal(fr.load(tmp_path / "model").predict(X), fitted.predict(X))
