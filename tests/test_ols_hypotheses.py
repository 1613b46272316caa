"""F and Wald tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import by_svd, problem
from scipy import stats
from statsmodels.regression.linear_model import OLS

import fastreg as fr


def nested(small_rss, large_rss, df_num, df_denom):
    statistic = (small_rss - large_rss) / df_num / (large_rss / df_denom)
    return statistic, stats.f.sf(statistic, df_num, df_denom), df_num, df_denom


@pytest.mark.parametrize("columns", [[2], [0, 3], [0, 1, 3]])
def test_nested_models(columns):
    X, y, weights = problem()
    rest = np.delete(X, columns, axis=1)
    expected = nested(by_svd(rest, y, weights).rss, by_svd(X, y, weights).rss, len(columns), 55)
    large, small = fr.ols(X, y, weights), fr.ols(rest, y, weights)
    named = large.f_test([f"x{j}" for j in columns])
    for found in (large.f_test(columns), named, large.compare(small), small.compare(large)):
        assert_allclose(found, expected, rtol=1e-9)


def test_intercept_as_a_nested_model():
    X, y, _ = problem()
    fit = fr.ols(X, y)
    found = fit.compare(fr.ols(X, y, fit_intercept=False))
    assert_allclose(found.pvalue, fit.intercept_pvalue, rtol=1e-9)


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_whole_category_in_any_coding(cov_type):
    X, y, _ = problem()
    codes = np.arange(60) % 4
    design = np.c_[np.ones(60), X, np.eye(4)[codes, 1:]]
    other = OLS(y, design).fit(cov_type=cov_type.replace("classical", "nonrobust"))
    test = other.f_test(np.eye(8)[5:])
    coded = fr.ols(np.c_[X, codes], y, categorical=[4], reference={4: 2}, cov_type=cov_type)
    full_set = fr.ols(np.c_[X, np.eye(4)[codes]], y, cov_type=cov_type)
    for found in (coded.f_test("x4"), full_set.f_test(range(4, 8))):
        assert_allclose(found, (test.fvalue, test.pvalue, 3, 52), rtol=1e-9)
    assert_allclose(full_set.fvalue, other.fvalue)
    assert_allclose(coded.f_test("x4[3]").pvalue, coded.pvalues[-1])


@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_wald(cov_type):
    X, y, _ = problem()
    contrasts, values = np.array([[0, 1, 1, 0, 0], [1, 0, 0, 2, -1]]), [0.5, 7]
    other = OLS(y, np.c_[np.ones(60), X]).fit(cov_type=cov_type.replace("classical", "nonrobust"))
    fit, test = fr.ols(X, y, cov_type=cov_type), other.f_test((contrasts, values))
    assert_allclose(fit.wald_test(contrasts, values), (test.fvalue, test.pvalue, 2, 55))
    assert_allclose(fit.wald_test(contrasts[0, 1:]).pvalue, other.f_test(contrasts[0]).pvalue)


def test_wald_needs_an_identified_contrast():
    X, y, _ = problem(p=2)
    fit = fr.ols(np.c_[X, X[:, 0]], y)
    assert np.isnan(fit.wald_test([1, 0, 0]).statistic)
    assert np.isnan(fit.f_test(0).statistic)
    assert_allclose(fit.wald_test([1, 0, 1]).statistic, fr.ols(X, y).tvalues[0] ** 2)


def test_tiny_statistic_keeps_its_digits():
    X, y, _ = problem()
    y -= (by_svd(X, y).coef[1] - 1e-8) * X[:, 1]
    fit = fr.ols(X, y)
    assert_allclose(fit.f_test(1).statistic, fit.tvalues[1] ** 2, rtol=1e-6)


def test_more_restrictions_than_clusters():
    X, y, _ = problem()
    assert np.isnan(fr.ols(X, y, cov_type="cluster", groups=np.arange(60) % 3).fvalue)


def test_one_statistic_for_each_target():
    X, y, _ = problem()
    found = fr.ols(X, np.c_[y, y**2]).f_test([0, 1]).statistic
    expected = [nested(by_svd(X[:, 2:], t).rss, by_svd(X, t).rss, 2, 55)[0] for t in (y, y**2)]
    assert_allclose(found, expected)


def test_bad_hypotheses():
    X, y, weights = problem()
    fit = fr.ols(X[:, :2], y)
    for call, message in [
        (lambda: fit.f_test("x11"), "did you mean 'x1'"),
        (lambda: fit.f_test(2), "no column 2"),
        (lambda: fit.f_test([]), "columns is empty"),
        (lambda: fit.f_test([True, False]), "no column True"),
        (lambda: fit.wald_test([1, 2, 3, 4]), "contrasts must have 2 or 3 columns"),
        (lambda: fit.wald_test([[1, 2], [2, 4]]), "not independent"),
        (lambda: fit.wald_test([0, 0]), "involves no parameter"),
        (lambda: fit.wald_test([1, np.nan]), "must be finite"),
        (lambda: fit.wald_test("x0 = x1"), "contrasts must hold numbers"),
        (lambda: fit.compare(fr.ols(X[1:], y[1:])), "same rows"),
        (lambda: fit.compare(fr.ols(X, y, weights)), "same rows"),
        (lambda: fit.compare(fr.ols(X[::-1, :3], y)), "not nested"),
        (lambda: fit.compare(fr.ols(X[:, 2:], y)), "not nested"),
        (lambda: fit.compare(fr.ols(X, y, cov_type="HC0")), "equal variances"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="other must be"):
        fit.compare(fr.ridge(X, y))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_groups", [2, 15])
def test_effects_of_the_clusters_themselves_have_no_clustered_variance(n_groups, fit_intercept):
    # Each cluster's residuals sum to zero, so its score is only rounding.
    X, y, _ = problem(120, 1)
    groups = np.arange(120) % n_groups
    dummies = np.eye(n_groups)[groups, int(fit_intercept) :]
    options = {"fit_intercept": fit_intercept, "cov_type": "cluster", "groups": groups}
    fit = fr.ols(dummies, y, **options)
    assert np.isnan(np.r_[fit.stderr, fit.pvalues, fit.cov().ravel(), fit.fvalue]).all()
    assert np.isnan(fit.f_test([0]).pvalue)
    assert np.isfinite(fr.ols(np.c_[X, dummies], y, **options).stderr[0])
