"""A GLM's intervals for the mean, and its tests of several coefficients, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
from convex_data import FAMILIES, by_statsmodels, problem
from numpy.testing import assert_allclose
from scipy import sparse, stats

import fastreg as fr


def with_category(family):
    X, y = problem(family)
    random = np.random.default_rng(2)
    levels, offset = random.integers(0, 3, len(y)), random.uniform(-1, 1, len(y))
    frame = pd.DataFrame(X).add_prefix("x").assign(g=np.array(list("abc"))[levels], o=offset, y=y)
    return frame, np.c_[X, levels == 1, levels == 2]


@pytest.mark.parametrize("family", FAMILIES)
def test_confidence_intervals(family):
    frame, design = with_category(family)
    fit = fr.glm(frame, "y", family, offset="o")
    oracle = by_statsmodels(design, frame.y, family, offset=frame.o.to_numpy())
    links = oracle.get_prediction(which="linear")
    half = links.se * stats.t.ppf(0.95, oracle.df_resid if oracle.use_t else np.inf)
    expected = oracle.predict(which="linear") + np.outer([0, -1, 1], half)
    assert_allclose(fit.predict(frame, "confidence", level=0.9, link=True), expected, atol=1e-5)
    means = oracle.family.link.inverse(expected)
    for rows in (frame, fr.scan(frame)):
        assert_allclose(fit.predict(rows, "confidence", level=0.9), means, rtol=1e-5, atol=1e-5)
    model = fr.GLM(family, offset="o").fit(frame, "y")
    assert_allclose(model.predict(frame, interval="confidence", level=0.9), means, 1e-5, 1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_intervals_of_arrays(store, intercept):
    X, y = problem("poisson")
    expected = by_statsmodels(X, y, "poisson", intercept).get_prediction().conf_int()
    fit = fr.glm(store(X), y, "poisson", fit_intercept=intercept)
    assert_allclose(np.transpose(fit.predict(store(X), "confidence")[1:]), expected, rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_whole_category(family):
    frame, design = with_category(family)
    fit, reduced = (
        fr.glm(rows, "y", family)
        for rows in (frame.drop(columns="o"), frame.drop(columns=["o", "g"]))
    )
    oracle, smaller = (by_statsmodels(X, frame.y, family) for X in (design, design[:, :-2]))
    wald = oracle.wald_test(np.eye(1 + design.shape[1])[-2:], scalar=True)
    found = fit.f_test("g")
    assert found.pvalue == pytest.approx(wald.pvalue, rel=1e-5)
    assert found.statistic * (1 if oracle.use_t else 2) == pytest.approx(wald.statistic, rel=1e-5)
    fall = (smaller.deviance - oracle.deviance) / oracle.scale
    pvalue = stats.f.sf(fall / 2, 2, oracle.df_resid) if oracle.use_t else stats.chi2.sf(fall, 2)
    assert fit.compare(reduced) == reduced.compare(fit)
    assert fit.compare(reduced)[:3] == pytest.approx((fall / 2, pvalue, 2), rel=1e-5)


def test_terms_without_an_estimate():
    X, y = problem("poisson")
    rare = np.arange(len(y)) < 20
    twice = fr.glm(np.c_[X, rare, rare], y, "poisson")
    with pytest.warns(UserWarning, match="separation"):
        separated = fr.glm(np.c_[X, rare], y * ~rare, "poisson")
    for fit, oracle in [
        (twice, by_statsmodels(np.c_[X, rare], y, "poisson").get_prediction().conf_int()[20:]),
        (separated, by_statsmodels(X[20:], y[20:], "poisson").get_prediction().conf_int()),
    ]:
        limits = np.transpose(
            fit.predict(np.c_[X, rare, rare][:, : len(fit.coef)], "confidence")[1:]
        )
        assert np.isnan(limits[:20]).all() and np.isnan(fit.f_test([0, X.shape[1]]).pvalue)
        assert_allclose(limits[20:], oracle, rtol=1e-5)


def test_refusals():
    X, y = problem("poisson")
    fit, penalised = fr.glm(X, y, "poisson"), fr.glm(X, y, "poisson", alpha=1)
    for attempt, message in [
        (lambda: fit.predict(X, "prediction"), "interval must be"),
        (lambda: penalised.predict(X, "confidence"), "no inference"),
        (lambda: penalised.f_test(0), "no inference"),
        (lambda: fit.compare(penalised), "no inference"),
        (lambda: fit.compare(fr.glm(X, y + 1, "poisson")), "same family, rows, y"),
        (lambda: fit.compare(fr.glm(X[::-1], y, "poisson")), "not nested"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()
