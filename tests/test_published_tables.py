"""Least-squares tables from R and from The Elements of Statistical Learning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference_data import real

import fastreg as fr

# summary(lm(medv ~ ., MASS::Boston)): estimate, standard error, t and p.
BOSTON = {
    "(intercept)": "36.46 5.103 7.144 3.28e-12",
    "crim": "-0.1080 0.03286 -3.287 0.001087",
    "chas": "2.687 0.8616 3.118 0.001925",
    "nox": "-17.77 3.820 -4.651 4.25e-06",
    "age": "0.0006922 0.01321 0.052 0.958229",
    "lstat": "-0.5248 0.05072 -10.347",
}


def printed(text):
    """The number, to one unit in its last digit."""
    mantissa, _, exponent = text.partition("e")
    unit = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    return pytest.approx(float(text), abs=unit)


def test_boston():
    fit = fr.ols(real("boston"), "medv")
    table = fit.summary().to_frame()
    for term, row in BOSTON.items():
        expected = [printed(text) for text in row.split()]
        assert list(table.loc[term])[: len(expected)] == expected
    assert table.loc["lstat", "pvalue"] < 2e-16
    assert fit.df_resid == 492
    found = [fit.sigma, fit.r2, fit.r2_adj, fit.fvalue]
    assert found == [printed(text) for text in ("4.745", "0.7406", "0.7338", "108.1")]


def test_prostate():
    data = real("prostate")
    X = data[["lcavol", "lweight", "age", "lbph", "svi", "lcp", "gleason", "pgg45"]]
    X, train = (X - X.mean()) / X.std(), data.train.isin(["T", True, 1])
    fit = fr.ols(X[train], data.lpsa[train])
    coef = [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267]
    scores = [27.60, 5.37, 2.75, -1.40, 2.06, 2.47, -1.87, -0.15, 1.74]
    assert_allclose(np.r_[fit.intercept, fit.coef], coef, atol=1e-3)
    assert_allclose(np.r_[fit.intercept_tvalue, fit.tvalues], scores, atol=1e-2)
    assert np.mean((fit.predict(X[~train]) - data.lpsa[~train]) ** 2) == printed("0.521")


def test_hitters_with_categories_and_missing_salaries():
    """James, Witten, Hastie and Tibshirani, An Introduction to Statistical Learning, chapter 6."""
    columns = ["AtBat", "Hits", "Walks", "CRBI", "Division", "PutOuts", "Salary"]
    fit = fr.ols(real("hitters")[columns], "Salary", missing="drop")
    assert (fit.n_obs, fit.n_dropped, fit.names[4]) == (263, 59, "Division[W]")
    coef = [91.5117981, -1.8685892, 7.6043976, 3.6976468, 0.6430169, -122.9515338, 0.2643076]
    assert_allclose(np.r_[fit.intercept, fit.coef], coef, atol=1e-7, rtol=0)
    assert fit.r2 == printed("0.5087146")
