"""Polynomial regression, against published tables and explicit matrices."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from polynomials import curved, mixed_frame, parameters, powers
from reference_data import correct_digits, nist_linear, real
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr


@parametrize_with_checks(
    [fr.PolynomialRegression(), fr.PolynomialRegression(estimator=fr.Ridge(), missing="drop")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_bishops_table():
    data = real("prml_curvefitting")
    published = {0: [0.19], 1: [0.82, -1.27], 3: [0.31, 7.99, -25.43, 17.37]}
    published[9] = [0.35, 232.37, -5321.83, 48568.31, -231639.30, 640042.26]
    published[9] += [-1061800.52, 1042400.18, -557682.99, 125201.43]
    for degree, expected in published.items():
        found = parameters(fr.polynomial(data.x, data.t, degree))
        assert_allclose(found, expected, rtol=1e-5, atol=0.005)
    assert fr.polynomial(data.x, data.t, "cv").degree == 3


@pytest.mark.parametrize("name", ["Filip", "Pontius"])
def test_nist_to_twelve_digits(name):
    certified = nist_linear(name)
    model = fr.PolynomialRegression(len(certified.parameters) - 1)
    fit = model.fit(certified.X[:, :1], certified.y).result_
    assert correct_digits(np.r_[model.intercept_, model.coef_], certified.parameters) >= 12
    assert correct_digits(np.r_[fit.intercept_stderr, fit.stderr], certified.errors) >= 12
    assert correct_digits(fit.sigma, certified.sigma) >= 12


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("n", "degree", "only"), [(70, 3, False), (9001, 3, False), (300, 3, True)]
)
def test_inference_is_that_of_the_expanded_matrix(n, degree, only):
    X, y, weights = curved(n, 4)
    fit = fr.polynomial(X, y, degree, weights, interaction_only=only)
    matrix = sm.add_constant(powers(X, degree, interaction_only=only))
    expected = sm.WLS(y, matrix, weights).fit()
    assert_allclose(fit.transform(X), matrix[:, 1:], rtol=1e-13)
    assert_allclose(parameters(fit), expected.params, atol=1e-9)
    assert_allclose(fit.cov(intercept=True), expected.cov_params(), rtol=1e-6, atol=1e-12)
    assert_allclose([fit.r2, fit.aic], [expected.rsquared, expected.aic])
    band = expected.get_prediction(matrix[:9], weights=weights[:9]).conf_int(obs=True)
    found = fit.predict(X[:9], "prediction", sample_weight=weights[:9])
    assert_allclose(np.transpose(found[1:]), band)
    higher = np.eye(matrix.shape[1])[5:]
    assert_allclose(fit.f_test(fit.names[4:]).statistic, expected.f_test(higher).fvalue)
    plain = fr.ols(matrix[:, 1:], y, weights)
    assert_allclose(fit.vif, plain.vif, rtol=1e-6)
    assert_allclose(
        fit.influence(X, y, weights).leverage, plain.influence(matrix[:, 1:], y, weights).leverage
    )


def test_names_and_categories():
    frame = mixed_frame()
    fit = fr.polynomial(frame, "y", 2)
    assert fit.names == ("g[q]", "g[r]", "a", "b", "a^2", "a*b", "b^2")
    matrix = np.c_[frame.g == "q", frame.g == "r", powers(frame[["a", "b"]], 2)]
    expected = sm.OLS(frame.y, sm.add_constant(matrix)).fit()
    assert_allclose(parameters(fit), expected.params)
    assert_allclose(fit.predict(frame[["b", "y", "g", "a"]]), expected.fittedvalues)
    assert "a*b" in str(fit.summary())
    with pytest.warns(fr.UnseenLevelWarning):
        fit.predict(frame.assign(g="new"))
    with pytest.raises(ValueError, match="not fitted on"):
        fr.polynomial(frame, "y", unknown="error").predict(frame.assign(g="new"))


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 1990), (3e7, 1.7e9), (1e-9, 0), (1e15, 1.7e18), (1e-60, 0)]
)
def test_units_and_offsets(scale, offset):
    x = np.arange(35.0)
    y = np.sin(x / 5)
    expected = np.polynomial.Legendre.fit(x, y, 8)(x + 0.5)
    fit = fr.polynomial(x * scale + offset, y, 8)
    assert_allclose(fit.predict((x + 0.5) * scale + offset), expected, atol=1e-11)
    assert "R-squared           1.000" in str(fit.summary())


def test_any_storage_and_several_targets():
    X, y, _ = curved()
    X = np.round(4 * X)
    expected = fr.polynomial(X, y).coef
    for stored in np.asfortranarray(X, "f4"), X.astype("i2"), sparse.csr_array(X), pd.DataFrame(X):
        assert_allclose(fr.polynomial(stored, y).coef, expected, atol=1e-12)
    assert_allclose(fr.polynomial(X, np.c_[y, 2 * y]).coef, [expected, 2 * expected], atol=1e-12)


@pytest.mark.parametrize("degree", [0, 3, "cv"])
def test_missing_values(degree):
    frame = mixed_frame()
    frame.loc[399, "b"] = np.nan
    with pytest.raises(ValueError, match="NaN in column 'b', row 399"):
        fr.polynomial(frame, "y", degree)
    fit = fr.polynomial(frame, "y", degree, missing="drop")
    assert_allclose(parameters(fit), parameters(fr.polynomial(frame[:399], "y", degree)))
    assert fit.n_dropped == 1
    assert np.isnan(fit.predict(frame)).sum() == (degree != 0)
    frame.loc[3, "a"] = np.inf
    with pytest.raises(ValueError, match="infinity in column 'a', row 3"):
        fr.polynomial(frame, "y", degree, missing="drop")


@pytest.mark.parametrize(
    "estimator",
    [
        fr.Ridge(3.0),
        fr.RidgeCV(),
        fr.Lasso(0.05),
        fr.LassoCV(),
        fr.LassoCV(cv=KFold(4)),
        fr.LinearRegression(fit_intercept=False, cov_type="HC3"),
        fr.SubsetRegression(),
        fr.SubsetRegression(method="forward", cv=5),
        linear_model.BayesianRidge(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n", [10, 2000])
def test_an_estimator_sees_the_plain_powers(estimator, n):
    frame = mixed_frame(2000)[:n]
    X, y = frame[["a", "b"]], frame.y
    expected = make_pipeline(PolynomialFeatures(3, include_bias=False), clone(estimator)).fit(X, y)
    model = fr.PolynomialRegression(3, estimator).fit(X, y)
    assert_allclose(model.predict(X[::-1]), expected.predict(X[::-1]), atol=1e-6)
    assert not hasattr(estimator, "coef_")

    terms = pd.DataFrame(powers(X, 3)).rename(columns=str)
    is_ours = type(estimator).__module__.startswith("fastreg")
    terms = pd.concat([frame.g if is_ours else pd.get_dummies(frame.g), terms], axis=1)
    model.fit(frame.drop(columns="y"), y)
    assert_allclose(model.predict(frame), clone(estimator).fit(terms, y).predict(terms), atol=1e-6)


def test_selectors_find_the_useful_terms():
    X, y, _ = curved(3000, 5)
    model = fr.PolynomialRegression(2, fr.SubsetRegression()).fit(X, y)
    assert model.term_names_.tolist() == ["x0", "x0*x4", "x4^2"]
    assert_allclose(model.coef_, [1, -2, 1], atol=0.03)
    assert np.isfinite(model.result_.predict(X[:3], "confidence")).all()
    model = fr.PolynomialRegression(2, fr.LassoCV(rule="1se")).fit(X, y)
    assert model.term_names_[np.abs(model.coef_) > 0.2].tolist() == ["x0", "x0*x4", "x4^2"]


@pytest.mark.parametrize(("degree", "estimator"), [(3, None), ("cv", None), (2, fr.LassoCV())])
def test_scans(degree, estimator):
    import dask.dataframe as dd

    frame = mixed_frame(120_000).sort_values(["g", "a"], ignore_index=True)
    model = fr.PolynomialRegression(degree, estimator, max_degree=3)
    expected = clone(model).fit(frame, "y")
    batches = [frame[:50_000], frame[50_000:50_001], frame[50_001:][["b", "y", "a", "g"]]]
    for rows in iter(batches), batches, dd.from_pandas(frame, npartitions=3):
        model.fit(fr.scan(rows, target="y"))
        assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(model.predict(fr.scan(batches)), expected.predict(frame), atol=1e-8)


def test_memory_does_not_grow_with_the_rows():
    X, y, _ = curved(200_000, 6)
    fr.polynomial(X[:999], y[:999]).predict(X[:9])
    tracemalloc.start()
    fr.PolynomialRegression(2, fr.Ridge()).fit(X, y)
    assert fr.polynomial(X, y, "cv", max_degree=2).degree == 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


def test_a_huge_expansion_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"96,560,645 terms.* 149 PB.* 7\.72 GB"):
        fr.polynomial(np.ones((10, 100)), np.ones(10), 5)
    with pytest.raises(ValueError, match=r"over 10\^18 terms"):
        fr.polynomial(np.ones((10, 10_000)), np.ones(10), 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degree": -1}, "degree must be a whole number"),
        ({"degree": 2.5}, "degree must be a whole number"),
        ({"degree": "auto"}, 'or "cv"'),
        ({"degree": "cv", "max_degree": 0}, "max_degree"),
        ({"estimator": fr.Ridge}, "estimator must be None or"),
        ({"estimator": DecisionTreeRegressor()}, "must be linear"),
        ({"estimator": fr.SplineRegression()}, "must be linear"),
        ({"estimator": linear_model.PoissonRegressor()}, "must be linear"),
        ({"estimator": fr.SubsetRegression(estimator=fr.Ridge())}, "estimator of its own"),
        ({"estimator": linear_model.Ridge(), "degree": "cv"}, "GridSearchCV"),
    ],
)
def test_bad_options(options, message):
    X, y, _ = curved()
    with pytest.raises((ValueError, TypeError), match=message):
        fr.PolynomialRegression(**options).fit(X, np.abs(y))


def test_grid_search_and_pickle():
    X, y, _ = curved()
    grid = {"degree": [1, 2], "estimator__alpha": [0.1, 1000]}
    search = GridSearchCV(fr.PolynomialRegression(estimator=fr.Ridge()), grid, cv=3).fit(X, y)
    assert search.best_params_ == {"degree": 2, "estimator__alpha": 0.1}
    fit = fr.polynomial(X, y)
    assert str(fit.summary()) == str(pickle.loads(pickle.dumps(fit)).summary())


@pytest.mark.parametrize(
    "estimator", [fr.GLM("poisson"), fr.HuberRegressor(), fr.QuantileRegressor()]
)
def test_other_losses_fit_the_plain_powers(estimator):
    random = np.random.default_rng(0)
    x, y = random.standard_normal((101, 1)), random.uniform(1, 5, 101)
    predicted = fr.PolynomialRegression(2, estimator).fit(x, y).predict(x)
    assert np.allclose(predicted, estimator.fit(x ** [1, 2], y).predict(x ** [1, 2]))


def test_estimators_that_cannot_serve_are_refused():
    x = np.arange(9.0)[:, None]
    with pytest.raises(ValueError, match="fits the mean"):
        fr.PolynomialRegression(0, fr.QuantileRegressor()).fit(x, x[:, 0])
    with pytest.raises(TypeError, match="must be linear"):
        fr.PolynomialRegression(2, fr.LocalRegression()).fit(x, x[:, 0])


def test_an_infinity_in_a_scan_is_not_dropped():
    X = np.random.default_rng(0).standard_normal((60, 2))
    y, X[50] = X.sum(axis=1), [np.inf, 0]
    with pytest.raises(ValueError, match="infinity"):
        fr.polynomial(fr.scan(iter([(X[:30], y[:30]), (X[30:], y[30:])])), degree=3, missing="drop")


@pytest.mark.kernels
@pytest.mark.parametrize(("p", "degree"), [(1, 1), (1, 6), (3, 2)])
def test_small_arrays_get_the_answers_of_frames(p, degree):
    X, y, _ = curved(90, p)
    fit, expected = fr.polynomial(X, y, degree), fr.polynomial(pd.DataFrame(X), y, degree)
    assert_allclose(fit.predict(X[::-2]), expected.predict(pd.DataFrame(X[::-2])))
    fit = pickle.loads(pickle.dumps(fit))
    assert_allclose(fit.predict(X, "confidence"), expected.predict(X, "confidence"))
    assert_allclose(parameters(fit), parameters(expected))
    assert str(fit.summary()) == str(expected.summary())
    X[3, 0] = np.nan
    for call in fit.predict, lambda X: fr.polynomial(X, y, degree):
        with pytest.raises(ValueError, match="NaN in column 0, row 3"):
            call(X)


def test_two_degrees_are_compared():
    X, y, _ = curved()
    low, high = (sm.OLS(y, sm.add_constant(powers(X, degree))).fit() for degree in (2, 3))
    test = fr.polynomial(X, y, 2).compare(fr.polynomial(X, y, 3))
    assert test.statistic == pytest.approx(high.compare_f_test(low)[0])


def test_groups_reach_only_an_estimator_that_can_use_them():
    X, y, _ = curved()
    groups = np.arange(300) // 10
    model = fr.PolynomialRegression(2, fr.Ridge())
    assert_allclose(clone(model).fit(X, y, groups=groups).coef_, model.fit(X, y).coef_)
    for cv in None, 4, GroupKFold(3):
        model = fr.PolynomialRegression(2, linear_model.LassoCV(cv=cv, tol=0.01))
        for train, test in model.fit(X, y, groups=groups).estimator_.cv:
            assert set(groups[train]).isdisjoint(groups[test])


def test_a_splitter_with_several_named_targets():
    frame, model = mixed_frame(), fr.PolynomialRegression(2, fr.RidgeCV(cv=KFold(3)))
    expected = clone(model).fit(frame[["a", "g"]], frame[["b", "y"]])
    assert_allclose(model.fit(frame, ["b", "y"]).coef_, expected.coef_)
