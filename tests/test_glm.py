import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from convex_data import FAMILIES, STATSMODELS, by_statsmodels, claims, parameters, problem, sampling  # noqa: F401
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import linear_model

import fastreg as fr


def assert_matches(fit, expected):
    first = int(not fit.has_intercept)
    assert fit.converged
    assert_allclose(parameters(fit)[first:], expected.params, rtol=1e-8, atol=1e-10)
    assert_allclose(fit.parameter_errors[0, first:], expected.bse, rtol=2e-6)
    assert fit.deviance == pytest.approx(expected.deviance, rel=1e-10)
    assert fit.pearson_chi2 == pytest.approx(expected.pearson_chi2, rel=2e-6)
    assert fit.df_resid == pytest.approx(expected.df_resid)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("weighting", [None, "precision", "frequency"])
@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_equals_statsmodels(family, weighting, has_offset, intercept):
    X, y = problem(family)
    random = np.random.default_rng(1)
    weights = random.integers(1, 4, len(y)).astype(float) if weighting else None
    offset = random.uniform(-1, 2, len(y)) if has_offset else None
    fit = fr.glm(
        X,
        y,
        family,
        sample_weight=weights,
        offset=offset,
        fit_intercept=intercept,
        weight_type=weighting or "precision",
    )
    options = {"freq_weights" if weighting == "frequency" else "var_weights": weights}
    expected = by_statsmodels(X, y, family, intercept, offset=offset, **options)
    assert_matches(fit, expected)
    first = int(not intercept)
    assert_allclose(fit.parameter_pvalues[0, first:], expected.pvalues, rtol=2e-3, atol=1e-30)
    assert_allclose(fit.conf_int(0.9, intercept=intercept), expected.conf_int(0.1), atol=1e-6)
    assert_allclose(fit.cov(intercept=intercept), expected.cov_params(), atol=1e-7)
    assert_allclose(fit.predict(X, offset=offset), expected.fittedvalues, rtol=1e-8)
    assert fit.loglik == pytest.approx(expected.llf, rel=1e-6)
    assert fit.aic == pytest.approx(expected.aic, rel=1e-6)
    if intercept:
        null = by_statsmodels(X[:, :0], y, family, offset=offset, **options)
        assert fit.null_deviance == pytest.approx(null.deviance, rel=1e-10)


def test_dobsons_counts():
    """The example of R's `glm`, from Dobson (1990), page 93."""
    table = pd.DataFrame(
        {"outcome": list("123" * 3), "treatment": list("111222333")}
        | {"counts": [18, 17, 15, 20, 10, 20, 25, 13, 12]}
    )
    fit = fr.glm(table, "counts", "poisson")
    assert_allclose(parameters(fit), np.log([21, 40 / 63, 47 / 63, 1, 1]), atol=1e-12)
    assert_allclose(fit.stderr, np.sqrt([1 / 63 + 1 / 40, 1 / 63 + 1 / 47, 0.04, 0.04]), rtol=1e-6)
    assert fit.model_pvalue == pytest.approx(stats.chi2.sf(fit.null_deviance - fit.deviance, 4))
    text = str(fit.summary())
    assert "Poisson GLM, log link, for counts: 9 rows" in text
    assert "on 4 degrees of freedom" in text
    assert "Reference levels: outcome[1], treatment[1]." in text
    assert list(fit.summary().to_frame()) == ["coef", "stderr", "z", "pvalue", "lower", "upper"]


def test_gaussian_family_is_ols():
    X, y = problem("gaussian")
    fit, expected = fr.glm(X, y), fr.ols(X, y)
    pd.testing.assert_frame_equal(fit.summary().to_frame(), expected.summary().to_frame())
    assert (fit.d2, fit.model_pvalue) == pytest.approx((expected.r2, expected.f_pvalue))


def test_proportions_with_trials_as_weights():
    random = np.random.default_rng(2)
    X, trials = random.standard_normal((80, 2)), random.integers(1, 90, 80)
    successes = random.binomial(trials, 1 / (1 + np.exp(-X[:, 0])))
    fit = fr.glm(X, successes / trials, "binomial", sample_weight=trials)
    assert_matches(fit, by_statsmodels(X, np.c_[successes, trials - successes], "binomial"))
    assert fit.loglik == pytest.approx(stats.binom.logpmf(successes, trials, fit.predict(X)).sum())


@pytest.mark.parametrize("size", [1e-3, 1e5, 1e9])
def test_counts_of_any_size(size):
    random = np.random.default_rng(3)
    X = random.standard_normal((20_000 if size < 1 else 200, 2))
    y = random.poisson(size * np.exp(2 * X[:, 0]))
    fit = fr.glm(X, y, "poisson")
    assert_allclose(parameters(fit), by_statsmodels(X, y, "poisson").params, atol=1e-9)
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(y, fit.predict(X)).sum(), rel=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.usefixtures("sampling")
def test_many_rows(family, order):
    """These start from a sample, which here misses a rare indicator."""
    X, y = problem(family, 8000, 6)
    if order == "sorted":
        X[:, 0] = np.isin(np.arange(len(y)), np.arange(40, 60))
        X[60:], y[60:] = X[60:][np.argsort(y[60:])], np.sort(y[60:])
    fit = fr.glm(X, y, family)
    model = sm.GLM(y, np.column_stack([np.ones(len(y)), X]), STATSMODELS[family]())
    # Its step from our estimate goes nowhere only if that is the maximum.
    assert_matches(fit, model.fit(parameters(fit), maxiter=1, wls_method="qr"))


@pytest.mark.parametrize("family", FAMILIES)
def test_ill_conditioned_columns(family):
    X, y = problem(family, 2000, 2)
    years = np.round(2007 + 5 * X[:, 0])
    powers = np.column_stack([years, years**2, years**3, X[:, 1]])
    scaled = (years - 2007) / 5
    well = by_statsmodels(np.column_stack([scaled, scaled**2, scaled**3, X[:, 1]]), y, family)
    fit = fr.glm(powers, y, family)
    assert fit.converged
    assert fit.deviance == pytest.approx(well.deviance, rel=1e-8)
    assert_allclose(fit.tvalues[2:], well.tvalues[3:], rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_collinear_columns(family):
    X, y = problem(family)
    wide = np.column_stack([X, 2 * X[:, 0], np.full(len(y), 0.1)])
    fit, expected = fr.glm(wide, y, family), by_statsmodels(X, y, family)
    assert fit.aliased == ("x0", "x4", "x5")
    assert_allclose(fit.coef[[0, 4, 5]], expected.params[1] * np.array([0.2, 0.4, 0]))
    assert_allclose(fit.predict(wide), expected.fittedvalues)
    assert_allclose(fit.stderr, np.r_[np.nan, expected.bse[2:], np.nan, np.nan], rtol=2e-6)
    assert fit.df_resid == expected.df_resid
    assert "not identified: x0, x4, x5" in str(fit.summary())


@pytest.mark.parametrize("family", FAMILIES)
def test_frame_with_named_roles_and_missing_values(family):
    table, design = claims(family)
    table.loc[3, "age"] = table.loc[5, "exposure"] = table.loc[7, "y"] = table.loc[9, "w"] = np.nan
    fit = fr.glm(table, "y", family, sample_weight="w", offset="exposure", missing="drop")
    used = table.notna().all(axis=1).to_numpy()
    roles = {"offset": table.exposure[used].to_numpy(), "var_weights": table.w[used].to_numpy()}
    expected = by_statsmodels(design[used], table.y[used], family, **roles)
    assert_matches(fit, expected)
    assert (fit.names, fit.n_dropped) == (("age", "region[north]", "region[west]"), 4)
    predicted = fit.predict(table[table.columns[::-1]])
    assert_allclose(predicted[used], expected.fittedvalues)
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [3, 5]


def penalised_reference(family, alpha, n):
    tight = {"tol": 1e-12, "solver": "newton-cholesky", "max_iter": 1000}
    return {
        "gaussian": linear_model.Ridge(alpha * n),
        "binomial": linear_model.LogisticRegression(C=1 / (alpha * n), **tight),
        "poisson": linear_model.PoissonRegressor(alpha=alpha, **tight),
        "gamma": linear_model.GammaRegressor(alpha=alpha, **tight),
    }[family]


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # from scikit-learn 1.10
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(300, 4), (30, 60), (100, 1100)])
@pytest.mark.parametrize("standardize", [False, True])
def test_penalty_equals_scikit_learns(family, shape, standardize):
    X, y = problem(family, *shape)
    X = (X * np.linspace(0.5, 2, shape[1]) + 1) * (np.abs(X) > 0.5)
    units = X.std(axis=0) if standardize else 1
    # In the row space of X, a wide problem is a small one.
    axes = np.linalg.svd(X / units, full_matrices=False)[2]
    expected = penalised_reference(family, 0.3, len(y)).fit(X / units @ axes.T, y)
    for stored in (X, sparse.csr_array(X)):
        fit = fr.glm(stored, y, family, alpha=0.3, standardize=standardize)
        assert_allclose(fit.coef * units, np.ravel(expected.coef_) @ axes, atol=1e-7)
        assert fit.intercept == pytest.approx(np.ravel(expected.intercept_)[0], abs=1e-6)
    assert np.isnan(fit.stderr).all()
    assert "No standard errors" in str(fit.summary())


@pytest.mark.parametrize("family", ["binomial", "gamma"])
@pytest.mark.parametrize("p", [90, 1100])
@pytest.mark.parametrize("fault", [None, "repeated row", "zero row", "huge column"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_fits_meet_their_optimality_conditions(family, p, fault, fit_intercept):
    X, y = problem(family, 40, p)
    weights = np.random.default_rng(0).lognormal(0, 2, 40) * (np.arange(40) != 9)
    X[0] = {"repeated row": X[1], "zero row": 0}.get(fault, X[0])
    X[:, 3] *= 1e7 if fault == "huge column" else 1
    fit = fr.glm(X, y, family, alpha=0.01, sample_weight=weights, fit_intercept=fit_intercept)
    means = fit.predict(X)
    slopes = (y - means) / (means if family == "gamma" else 1) * weights / weights.sum()
    assert_allclose((slopes @ X - 0.01 * fit.coef) / X.std(axis=0), 0, atol=1e-7)
    assert abs(slopes.sum() if fit_intercept else fit.intercept) < 1e-7


@pytest.mark.parametrize(("shape", "n_levels"), [((300, 4), 6), ((30, 60), 0), ((260, 210), 0)])
@pytest.mark.parametrize("alpha", [1e-7, 0.01])
def test_effective_degrees_of_freedom(shape, n_levels, alpha):
    X, y = problem("poisson", *shape)
    levels, y = np.arange(len(y)) % (n_levels or 1), y + 1
    fit = fr.glm(np.c_[X, levels], y, "poisson", alpha=alpha, categorical=[shape[1]])
    design = np.c_[np.ones(len(y)), X, np.eye(n_levels or 1)[levels]]
    means, penalties = np.exp(design @ parameters(fit)), np.r_[0, [alpha * len(y)] * len(fit.coef)]
    assert_allclose((y - means) @ design, penalties * parameters(fit), atol=1e-7)
    curvature = design.T * means @ design
    trace = np.trace(np.linalg.solve(curvature + np.diag(penalties), curvature))
    assert fit.df_model == pytest.approx(trace - 1, rel=1e-5)


@pytest.mark.parametrize("n", [12, 300, 8000])
@pytest.mark.usefixtures("sampling")
def test_complete_separation_is_reported(n):
    X, _ = problem("binomial", n, 3)
    y = X[:, 0] + X[:, 1] > 0.2
    with pytest.warns(fr.SeparationWarning, match="x0, x1"):
        fit = fr.glm(X, y, "binomial")
    assert not fit.converged
    assert np.isnan(fit.stderr).all()
    assert_allclose(fit.predict(X), y, atol=1e-5)
    assert fr.glm(X, y, "binomial", alpha=1e-6).converged


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize(("n", "p"), [(300, 3), (8000, 5)])
@pytest.mark.usefixtures("sampling")
@pytest.mark.parametrize("n_apart", [1, 40])
def test_one_separating_column_leaves_the_others_right(family, n, p, n_apart):
    X, y = problem(family, n, p)
    y[:n_apart] = 0
    with pytest.warns(fr.SeparationWarning, match=f"x{p} "):
        fit = fr.glm(np.column_stack([X, np.arange(n) < n_apart]), y, family)
    rest = fr.glm(X[n_apart:], y[n_apart:], family)
    assert fit.separated == (f"x{p}",)
    assert_allclose(fit.coef[:p], rest.coef, atol=1e-7)
    assert_allclose(fit.stderr, np.r_[rest.stderr, np.nan], rtol=1e-5)
    assert "Perfect separation" in str(fit.summary())


def test_a_separated_reference_level():
    table, _ = claims()
    table.loc[table.region == "east", "y"] = 0
    with pytest.warns(fr.SeparationWarning):
        fit = fr.glm(table[["age", "region", "y"]], "y", "poisson")
    assert fit.separated == ("(intercept)", "region[north]", "region[west]")


@pytest.mark.parametrize(("family", "value"), [("binomial", 0), ("binomial", 1), ("poisson", 0)])
@pytest.mark.parametrize("alpha", [0, 1])
def test_one_outcome_only(family, value, alpha):
    X, _ = problem()
    with pytest.warns(fr.SeparationWarning, match="intercept"):
        fit = fr.glm(X, np.full(len(X), value), family, alpha=alpha)
    assert_allclose(fit.predict(X), value, atol=1e-8)


def test_extreme_but_finite_estimates_are_not_separation():
    x = np.linspace(-1, 1, 2001)
    y = x > 0
    y[[999, 1002]] = True, False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = by_statsmodels(x, y.astype(float), "binomial")
    assert_allclose(parameters(fr.glm(x, y, "binomial")), expected.params, rtol=1e-7)
    groups = np.repeat([0.0, 1], 4)
    fit = fr.glm(groups, np.r_[0, 0, 1, 0, [1e10] * 4], "poisson")
    assert_allclose(parameters(fit), np.log([0.25, 4e10]), rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_constant_target(family):
    X, _ = problem()
    fit = fr.glm(X, np.full(len(X), 0.7), family)
    assert_allclose(fit.predict(X), 0.7)
    assert np.isnan(fit.pvalues).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "normal"}, "family must be one of"),
        ({"family": "binomial"}, "y must be from 0 to 1 for the binomial family, but row 2 has 2"),
        ({"family": "gamma"}, "y must be positive .* row 0 has 0"),
        ({"y": [0, -1, 2, 3]}, "y must be at least 0 .* row 1 has -1"),
        ({"offset": [0, 1]}, "offset has 2 rows"),
        ({"offset": [0, -np.inf, 0, 0]}, "offset must be finite, but row 1"),
        ({"offset": [0, 900, 0, 0]}, "offset is too large"),
        ({"alpha": 1, "reference": {}}, "reference needs alpha=0"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fr.glm(**{"X": np.arange(4.0), "y": [0, 1, 2, 1], "family": "poisson"} | options)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("far", [1e5, 1e9, 1e13, 9.97e36])
@pytest.mark.parametrize("n", [200, 8000])
@pytest.mark.usefixtures("sampling")
def test_one_far_row_that_is_predicted_perfectly_changes_nothing(family, far, n):
    X, y = problem(family, n, 2, seed=1)
    y[77] = 0
    expected = by_statsmodels(np.delete(X, 77, 0), np.delete(y, 77), family)
    for columns in ([0], [0, 1]):
        X[77, columns] = -far * np.sign(expected.params[1:][columns])
        for fit in (fr.glm(X, y, family), fr.glm(fr.scan(X, target=y), family=family)):
            assert_allclose(parameters(fit), expected.params, rtol=1e-7)
            assert_allclose(fit.parameter_errors[0], expected.bse, rtol=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("far", [1e9, 1e13, 9.97e36])
@pytest.mark.parametrize("n", [200, 8000])
@pytest.mark.usefixtures("sampling")
def test_one_far_row_that_contradicts_the_rest_holds_its_slope_at_zero(family, far, n):
    X, y = problem(family, n, 2, seed=1)
    X[77, 0], y[77] = far * np.sign(fr.glm(X, y, family).coef[0]), 0
    expected = by_statsmodels(np.delete(X[:, 1], 77), np.delete(y, 77), family)
    fit = fr.glm(X, y, family)
    assert fit.converged
    assert_allclose(parameters(fit), np.insert(expected.params, 1, 0), atol=1e-6)
