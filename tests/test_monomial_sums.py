"""Large polynomials, whose sums come from their distinct monomials."""

import numpy as np
import pytest
from oracles import assert_close, least_norm
from sklearn.preprocessing import PolynomialFeatures

import fastreg as fr
from fastreg.basis.polynomial import Polynomial
from fastreg.data.source import training_source
from fastreg.selection.polynomial.monomials import summarise_monomials

pytestmark = pytest.mark.kernels


def problem(n_inputs, offset=0):
    random = np.random.default_rng(0)
    X = random.standard_normal((40_000, n_inputs))
    y = X[:, 0] * X[:, 1] + X[:, -1] ** 2 + random.standard_normal(len(X))
    return (X + offset) * np.geomspace(0.1, 10, n_inputs), y, random.integers(0, 3, len(X))


def summary(X, y, degree, weights=None, missing="error"):
    source = training_source(X, y, weights, None, missing)
    return summarise_monomials(Polynomial(degree).learn(source, source), source)


@pytest.mark.parametrize(("n_inputs", "degree"), [(9, 2), (5, 3)])
@pytest.mark.parametrize("offset", [0, 20])
def test_equal_to_those_of_the_expanded_matrix(n_inputs, degree, offset):
    X, y, weights = problem(n_inputs, offset)
    Y, terms = np.c_[y, 5 + y**2], PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    X[weights == 0] = np.nan
    found, expected = summary(X, Y, degree, weights), fr.Moments.from_data(terms, Y, weights)
    assert found.n_obs == np.count_nonzero(weights)
    assert_close(fr.ols(found).stderr / fr.ols(expected).stderr, np.ones((2, terms.shape[1])), 1e-9)
    assert_close(fr.ols(found).loglik, fr.ols(expected).loglik)
    ridge = fr.PolynomialRegression(degree, fr.Ridge(2.0)).fit(X, y, weights)
    plain = fr.ridge(terms, y, 2.0, sample_weight=weights)
    assert_close(ridge.predict(X[weights > 0]), plain.predict(terms[weights > 0]), 1e-9)
    if not offset:
        assert_close(ridge.coef_, least_norm(terms, y, weights, alpha=2)[0], 1e-9)
    fit = fr.polynomial(X, y, degree, weights)
    assert_close(fit.coef / fr.ols(terms, y, weights).coef, np.ones(terms.shape[1]), 1e-6)


def test_what_it_cannot_vouch_for_takes_the_general_pass():
    X, y, _ = problem(9)
    for column in (X[:, 0], X[:, 1] > 0, X[:, 1] + 1e-5 * y):
        assert summary(np.c_[X, column], y, 2) is None
    assert summary(X, X[:, 0] * X[:, 1], 2) is None
    X[30_000, 2] = np.nan
    assert summary(X, y, 2, missing="drop").n_dropped == 1
    with pytest.raises(ValueError, match="column 2"):
        fr.polynomial(X, y)
    robust = fr.PolynomialRegression(2, fr.LinearRegression(cov_type="HC1"), missing="drop")
    assert robust.fit(X, y).result_.model.cov_type == "HC1"
