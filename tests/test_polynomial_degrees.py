"""The choice of a degree by cross-validation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from polynomials import curved, mixed_frame
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import PolynomialFeatures

import fastreg as fr


@pytest.mark.parametrize("estimator", [None, fr.Ridge(0.1)])
@pytest.mark.parametrize("cv", [None, KFold(3)])
def test_degrees_are_scored_as_by_refits(estimator, cv):
    frame = mixed_frame()
    X, y = frame.drop(columns="y"), frame.y
    model = fr.PolynomialRegression("cv", estimator, max_degree=4, cv=cv).fit(X, y)
    for degree, errors in enumerate(model.result_.degrees.fold_errors):
        refit = fr.PolynomialRegression(degree, estimator)
        scores = cross_val_score(
            refit, X, y, cv=cv or fr.Folds(10), scoring="neg_mean_squared_error"
        )
        assert_allclose(errors, -scores, rtol=1e-7)
    best = fr.PolynomialRegression(model.degree_, estimator).fit(X, y)
    assert model.degree_ == np.argmin(model.result_.degrees.mean)
    assert_allclose(model.coef_, best.coef_)


@pytest.mark.kernels
@pytest.mark.parametrize(("p", "highest", "n_values"), [(1, 10, 999), (5, 3, 999), (5, 3, 3)])
def test_many_or_dependent_terms_are_scored_as_by_numpy(p, highest, n_values):
    X, y, _ = curved(600, p)
    X[:, 0], Y = np.round(100 * X[:, 0]) % n_values / n_values, np.c_[y, np.sin(y)]
    X = (X - X.mean(axis=0)) / np.ptp(X, axis=0) * 2
    found = fr.polynomial(X, Y, "cv", max_degree=highest, cv=3).degrees.fold_errors
    for fold, (train, test) in enumerate(fr.Folds(3).split(X)):
        for degree in range(highest + 1):
            terms = PolynomialFeatures(degree).fit_transform(X)
            errors = Y[test] - terms[test] @ np.linalg.lstsq(terms[train], Y[train], 1e-11)[0]
            assert found[degree, fold] == pytest.approx(np.mean(errors**2), rel=1e-6)


def test_degree_with_an_estimator_that_cross_validates_too():
    X, y, _ = curved()
    for estimator in fr.LassoCV(alphas=10), fr.SubsetRegression():
        model = fr.PolynomialRegression("cv", estimator, max_degree=3, cv=4, rule="1se").fit(X, y)
        assert model.degree_ == 2
        assert model.score(X, y) > 0.98


def test_a_constant_column_gets_degree_zero():
    fit = fr.polynomial(np.ones(9), np.arange(9.0), "cv")
    assert (fit.degree, fit.intercept) == (0, 4)
    assert "(intercept)" in str(fit.summary())


def test_exact_data_get_their_own_degree():
    x = np.linspace(-3, 5, 60)
    assert [fr.polynomial(x, 1 + x**degree, "cv").degree for degree in range(5)] == list(range(5))


@pytest.mark.parametrize("seed", range(4))
def test_of_degrees_that_tie_the_lowest_is_chosen(seed):
    random = np.random.default_rng(seed)
    x = random.integers(0, 3, 300)
    assert fr.polynomial(x, (x == 1) + 0.1 * random.standard_normal(300), "cv").degree == 2


@pytest.mark.parametrize("options", [{}, {"size": 1}, {"criterion": "bic"}])
def test_choosing_the_degree_leaves_a_selector_its_criterion(options):
    x, noise = np.random.default_rng(0).standard_normal((2, 200))
    model = fr.PolynomialRegression("cv", fr.SubsetRegression(**options), max_degree=3)
    assert list(model.fit(x[:, None], x**2 + 0.1 * noise).term_names_) == ["x0^2"]
    assert model.estimator_.result_.held_out is None
