"""Standard errors, intervals and influence, against statsmodels and explicit refits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from oracles import assert_close, by_svd, centred, problem
from scipy import sparse, stats
from statsmodels.regression.linear_model import OLS, WLS

import fastreg as fr

COV_TYPES = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
each_cov_type = pytest.mark.parametrize("cov_type", COV_TYPES)


def ours(X, y, weights, cov_type, groups, **options):
    groups = groups if cov_type == "cluster" else None
    return fr.ols(X, y, weights, cov_type=cov_type, groups=groups, **options)


def theirs(X, y, weights, cov_type, groups, fit_intercept=True):
    design = np.column_stack([np.ones(len(X)), X]) if fit_intercept else X
    return WLS(y, design, 1.0 if weights is None else weights).fit(
        cov_type=cov_type.replace("classical", "nonrobust"),
        cov_kwds={"groups": groups} if cov_type == "cluster" else None,
        use_t=True,
    )


@each_cov_type
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_every_statistic(cov_type, fit_intercept, weighted):
    X, y, weights = problem()
    arguments = X, y, weights if weighted else None, cov_type, np.arange(60) % 11
    fit, other = (f(*arguments, fit_intercept=fit_intercept) for f in (ours, theirs))
    first = int(not fit_intercept)
    pairs = [
        (np.r_[fit.intercept_stderr, fit.stderr][first:], other.bse),
        (np.r_[fit.intercept_tvalue, fit.tvalues][first:], other.tvalues),
        (np.r_[fit.intercept_pvalue, fit.pvalues][first:], other.pvalues),
        (fit.conf_int(0.9, intercept=fit_intercept), other.conf_int(0.1)),
        (fit.cov(intercept=fit_intercept), other.cov_params()),
        ([fit.r2, fit.r2_adj, fit.sigma**2], [other.rsquared, other.rsquared_adj, other.scale]),
        ([fit.fvalue, fit.f_pvalue], [other.fvalue, other.f_pvalue]),
        ([fit.loglik, fit.aic, fit.bic], [other.llf, other.aic, other.bic]),
        ([fit.df_model, fit.df_resid], [other.df_model, other.df_resid]),
    ]
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-8)

    new, precisions = 3 * X[:6], weights[:6]
    bands = other.get_prediction(np.c_[np.ones(6), new][:, first:], weights=precisions)
    quantile = stats.t.ppf(0.9, 10 if cov_type == "cluster" else other.df_resid)
    for interval, error in (("confidence", bands.se_mean), ("prediction", bands.se_obs)):
        found = fit.predict(new, interval, level=0.8, sample_weight=precisions)
        assert_close(found, bands.predicted_mean + np.outer([0, -quantile, quantile], error))


@pytest.mark.kernels
@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
def test_second_pass_on_threads(cov_type):
    arguments = *problem(40_001, 9), cov_type, np.arange(40_001) // 77
    assert_close(ours(*arguments).cov(intercept=True), theirs(*arguments).cov_params())


@each_cov_type
def test_frequency_weights_are_repeated_rows(cov_type):
    X, y, _ = problem()
    counts, groups = np.arange(60) % 4, np.arange(60) % 12
    fit = ours(X, y, counts, cov_type, groups, weight_type="frequency")
    other = theirs(X.repeat(counts, 0), y.repeat(counts), None, cov_type, groups.repeat(counts))
    assert_close(fit.cov(intercept=True), other.cov_params())
    assert_allclose(fit.pvalues, other.pvalues[1:], rtol=1e-8)
    assert_allclose([fit.n_obs, fit.bic, fit.r2_adj], [other.nobs, other.bic, other.rsquared_adj])


@each_cov_type
@pytest.mark.parametrize("storage", ["categories", "sparse", "two targets", "alias"])
def test_errors_with_dropped_rows(cov_type, storage):
    X, y, weights = problem()
    codes, groups = np.arange(60) % 3, np.arange(60) // 5
    plain = np.column_stack([X, np.eye(3)[codes, 1:]])
    expected = theirs(plain[7:], y[7:], weights[7:], cov_type, groups[7:]).bse[1:]
    weights[:3], y[3:7] = 0, np.nan
    features, options = plain, {}
    if storage == "categories":
        features, options = np.column_stack([X, codes]), {"categorical": [4]}
    elif storage == "sparse":
        features = sparse.csr_array(plain)
    elif storage == "two targets":
        y, expected = np.column_stack([y, 3 * y]), [expected, 3 * expected]
    else:
        features, expected = np.c_[plain, 2 * X[:, 0] + 1], np.r_[np.nan, expected[1:], np.nan]
    fit = ours(features, y, weights, cov_type, groups, missing="drop", **options)
    assert_close(fit.stderr, expected)


@pytest.mark.parametrize(
    "label",
    [
        lambda codes: [f"firm {code}" for code in codes],
        lambda codes: codes * -0.5,
        lambda codes: codes + 2**62,
        lambda codes: codes.astype("datetime64[D]"),
        lambda codes: pd.Series(codes.astype("datetime64[D]")),
        lambda codes: pd.Series(codes + 2**62, dtype="Int64"),
        lambda codes: pd.Categorical(codes, categories=range(20)),
        lambda codes: pd.Series(codes).astype(str),
        lambda codes: pl.Series(codes.astype("datetime64[D]")),
        lambda codes: pl.Series(codes.astype(str), dtype=pl.Categorical),
        lambda codes: pa.chunked_array([codes[:3], codes[3:]]),
        lambda codes: pa.array(codes.astype(str)).dictionary_encode(),
    ],
)
def test_cluster_labels_of_any_type(label):
    X, y, _ = problem()
    codes = np.arange(60) % 7
    fit = ours(X, y, None, "cluster", label(codes))
    assert_close(fit.pvalues, theirs(X, y, None, "cluster", codes).pvalues[1:])


@pytest.mark.parametrize("hold", [np.array, pd.Series, pl.Series, pa.array])
def test_a_row_without_a_cluster_is_refused(hold):
    X, y, _ = problem()
    with pytest.raises(ValueError, match="groups has no label in row 59"):
        ours(X, y, None, "cluster", hold(np.r_[np.arange(59) % 7, np.nan]))


def test_vif_and_condition_number():
    X, y, weights = problem()
    X[:, 1] += 5 * X[:, 0]
    A = centred(X, y, weights)[0]
    A /= np.linalg.norm(A, axis=0)
    fit = fr.ols(X, y, weights)
    assert_close(fit.vif, np.diag(np.linalg.inv(A.T @ A)))
    assert_close(fit.condition_number, np.linalg.cond(A))
    aliased = fr.ols(np.c_[X, X[:, 0]], y, weights)
    assert_close(aliased.vif, np.r_[np.inf, fit.vif[1:], np.inf])
    assert aliased.condition_number == np.inf


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_influence(fit_intercept):
    X, y, weights = problem(30)
    found = fr.ols(X, y, weights, fit_intercept).influence(X, y, weights)
    roots, design = np.sqrt(weights), np.c_[np.ones(30), X][:, not fit_intercept :]
    expected = OLS(roots * y, roots[:, None] * design).fit().get_influence()
    assert_close(found.leverage, expected.hat_matrix_diag)
    assert_close(found.residuals, expected.resid / roots)
    assert_close(found.standardized_residuals, expected.resid_studentized_internal)
    assert_close(found.studentized_residuals, expected.resid_studentized_external)
    assert_close(found.cooks_distance, expected.cooks_distance[0])
    refits = [by_svd(X, y, weights * keep, fit_intercept) for keep in 1 - np.eye(30)]
    left_out = [fit.intercept + row @ fit.coef for fit, row in zip(refits, X, strict=True)]
    assert_close(found.loo_residuals, y - left_out)


def test_influence_of_one_repeat_for_each_target():
    X, y, _ = problem(30)
    Y, counts = np.column_stack([y, y**2]), 1 + np.arange(30) % 3
    found = fr.ols(X, Y, counts, weight_type="frequency").influence(X, Y, counts)
    expected = OLS(Y[:, 1].repeat(counts), np.c_[np.ones(30), X].repeat(counts, 0)).fit()
    assert_close(
        found.cooks_distance[:, 1].repeat(counts), expected.get_influence().cooks_distance[0]
    )


def test_dropped_rows_have_no_influence():
    X, y, weights = problem()
    X[0, 0], weights[1] = np.nan, 0
    found = fr.ols(X, y, weights, missing="drop").influence(X, y, weights)
    rest = fr.ols(X[2:], y[2:], weights[2:]).influence(X[2:], y[2:], weights[2:])
    assert_close(found.leverage, np.r_[0, 0, rest.leverage])
    assert_close(found.cooks_distance, np.r_[np.nan, np.nan, rest.cooks_distance])


def test_influence_refuses_other_data():
    X, y, weights = problem()
    fit = fr.ols(X, y, weights)
    for arguments in [(X, y), (X[1:], y[1:], weights[1:]), (X, y[::-1], weights)]:
        with pytest.raises(ValueError, match="that the model was fitted on"):
            fit.influence(*arguments)


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
def test_row_of_leverage_one(cov_type):
    X, y, _ = problem()
    wider = np.c_[X, np.arange(60) == 0]
    fit = fr.ols(wider, y, cov_type=cov_type)
    assert_close(fit.stderr, np.r_[theirs(X[1:], y[1:], None, cov_type, None).bse[1:], np.nan])
    assert np.isnan(fit.predict(wider[:2], "confidence").lower).tolist() == [True, False]
    found = fit.influence(wider, y)
    assert (found.leverage[0], found.residuals[0]) == (1, 0)
    for values in (found.cooks_distance, found.studentized_residuals, found.loo_residuals):
        assert np.flatnonzero(np.isnan(values)).tolist() == [0]


def test_intervals_only_where_the_mean_is_identified():
    X, y, _ = problem()
    wider = np.c_[X, X[:, 0] - X[:, 1] + 2]
    new = wider[:3].copy()
    new[1, 4] += 1e-3
    expected = fr.ols(X, y).predict(X[:3], "prediction").upper
    assert_close(fr.ols(wider, y).predict(new, "prediction").upper, expected * [1, np.nan, 1])


@each_cov_type
@pytest.mark.parametrize("n", [2, 5])
def test_no_degrees_of_freedom(n, cov_type):
    X, y, _ = problem(n)
    fit = ours(X, y, None, cov_type, np.arange(n))
    undefined = [fit.sigma, fit.r2_adj, fit.fvalue, *fit.stderr, *fit.pvalues, *fit.cov().ravel()]
    assert np.isnan([*undefined, *fit.predict(X, "prediction").lower]).all()
    assert_close(fit.influence(X, y).leverage, np.ones(n))
    assert "No degrees of freedom" in str(fit.summary())


@each_cov_type
def test_exact_fit_finds_no_effect_in_rounding(cov_type):
    X, _, _ = problem()
    y = 0.1 * X[:, 0] + 0.7
    fit = ours(X, y, None, cov_type, np.arange(60) % 9)
    assert fit.pvalues[0] < 1e-100
    assert np.isnan(fit.pvalues[1:]).all()
    assert np.isnan([fit.f_test([1]).pvalue, fit.f_test([1, 2, 3]).pvalue]).all()
    assert fit.f_pvalue < 1e-50
    assert np.isnan(fit.influence(X, y).cooks_distance).all()


@pytest.mark.kernels
@pytest.mark.parametrize("p", [1, 6, 7, 14, 37, 110])
@pytest.mark.parametrize("order", "CF")
def test_second_pass_at_any_width(p, order):
    X, y, weights = problem(333, p)
    X, Y = np.asarray(X, order=order), np.c_[y, y**2]
    fit, roots = fr.ols(X, Y, weights, cov_type="HC3"), np.sqrt(weights)[:, None]
    A = np.c_[np.ones(333), X]
    inverse = np.linalg.pinv(A * roots)
    leverage = (A * roots * inverse.T).sum(axis=1)
    means = A @ inverse @ (Y * roots)
    left_out = (Y - means) / (1 - leverage)[:, None]
    squares = (left_out * roots) ** 2
    assert_allclose(fit.stderr, np.sqrt(inverse**2 @ squares)[1:].T, rtol=1e-9)
    influence = fit.influence(X, Y, weights)
    assert_allclose(influence.leverage, leverage, rtol=1e-9)
    assert_allclose(influence.loo_residuals, left_out, atol=1e-8)
    margins = stats.t.ppf(0.975, 332 - p) * np.sqrt((A @ inverse) ** 2 @ squares)
    assert_allclose(fit.predict(X, "confidence").upper, means + margins, rtol=1e-8)


def test_an_alpha_given_as_the_level_is_pointed_out():
    with pytest.warns(UserWarning, match="for a 95% interval, pass 0.95"):
        fr.ols(*problem()[:2]).conf_int(0.05)


def test_the_estimator_gives_intervals():
    X, y, _ = problem()
    expected = OLS(y, np.c_[np.ones(len(X)), X]).fit().get_prediction().conf_int(alpha=0.2)
    found = fr.LinearRegression().fit(X, y).predict(X, interval="confidence", level=0.8)
    assert_close(np.c_[found.lower, found.upper], expected)
