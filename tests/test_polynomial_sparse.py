"""Polynomials of a sparse matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from polynomials import curved, powers
from scipy import sparse
from sklearn.base import clone

import fastreg as fr


@pytest.mark.parametrize(("degree", "only"), [(2, False), (3, False), (3, True)])
@pytest.mark.parametrize("estimator", [fr.LinearRegression(), fr.Ridge()], ids=repr)
def test_a_very_sparse_matrix_gets_the_fit_of_its_powers(degree, only, estimator):
    X, y, weights = curved(20_000, 4)
    X *= np.random.default_rng(1).random(X.shape) < 0.12
    terms = powers(X, degree, interaction_only=only)
    expected = clone(estimator).fit(terms, y, weights).predict(terms)
    given = None if isinstance(estimator, fr.LinearRegression) else estimator
    model = fr.PolynomialRegression(degree, given, interaction_only=only)
    assert_allclose(model.fit(sparse.csr_array(X), y, weights).predict(X), expected, atol=1e-9)


@pytest.mark.parametrize(("n", "p", "degree"), [(400, 200, 2), (3000, 9, 4), (900, 30, 1)])
def test_sparse_terms_are_those_of_scikit_learn_whole_or_in_parts(n, p, degree, monkeypatch):
    random = np.random.default_rng(0)
    X = sparse.csr_array(random.standard_normal((n, p)) * (random.random((n, p)) < 2 / p))
    terms, y = powers(X.toarray() if degree > 3 else X, degree), random.standard_normal(n)
    expected = fr.Ridge().fit(terms, y)
    for most_bytes in (2 << 30, 0)[: 1 + (p < 200)]:
        monkeypatch.setattr("fastreg.selection.polynomial.fitting.STORED_BYTES", most_bytes)
        monkeypatch.setattr("fastreg.basis.polynomial.NONZEROS_A_PART", 1000)
        model = fr.PolynomialRegression(degree, fr.Ridge()).fit(X, y)
        assert_allclose(model.coef_, expected.coef_, atol=1e-7)
        assert_allclose(model.predict(X), expected.predict(terms), atol=1e-7)


def test_sparse_terms_may_be_too_many_to_store_densely():
    X = sparse.csr_array(sparse.eye(20_000, 200))
    model = fr.PolynomialRegression(2, fr.Ridge(fit_intercept=False)).fit(X, np.ones(20_000))
    assert_allclose(model.predict(X), np.r_[np.full(200, 2 / 3), np.zeros(19_800)], atol=1e-9)


@pytest.mark.parametrize("kind", ["flags", "dates", "wild"])
@pytest.mark.parametrize("degree", [3, "cv"])
def test_sparse_storage_does_not_change_least_squares(kind, degree):
    X, y, _ = curved(2000, 5)
    X *= np.random.default_rng(1).random(X.shape) < 0.1
    if kind == "flags":
        X[:, 1], X[:, 4] = X[:, 1] > 0, 0
    elif kind == "dates":
        X[:, 0] = 1.7e9 + np.arange(2000)
    else:
        X[0, :2] = 99999
    fit, dense = (fr.polynomial(each, y, degree, max_degree=3) for each in (sparse.csr_array(X), X))
    assert fit.names == dense.names
    assert_allclose(fit.predict(sparse.csr_array(X[6:])), dense.predict(X[6:]), atol=1e-6)
