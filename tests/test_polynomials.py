"""Polynomial regression, against published tables and explicit matrices."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from reference_data import correct_digits, nist_linear, real
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr


def curved(n=300, p=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) + 1
    y = 1 + X[:, 0] - 2 * X[:, 0] * X[:, -1] + X[:, -1] ** 2 + 0.3 * random.standard_normal(n)
    return X, y, random.uniform(0.5, 2, n)


def powers(X, degree, **options):
    return PolynomialFeatures(degree, include_bias=False, **options).fit_transform(X)


def parameters(fit):
    return np.r_[fit.intercept, fit.coef]


def mixed_frame(n=400):
    X, y, _ = curved(n, 2)
    group = np.random.default_rng(1).choice(["p", "q", "r"], n)
    return pd.DataFrame({"a": X[:, 0], "g": group, "b": X[:, 1], "y": y + 3 * (group == "q")})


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


@pytest.mark.parametrize(
    ("degree", "wild"),
    [(5, [300]), (5, [999]), (4, [999, 999]), (3, [99999, 0.5]), (2, [9999999, 9999999])],
)
def test_a_wild_row_leaves_the_fit_exact(degree, wild):
    import mpmath

    X = np.r_[np.random.default_rng(0).random((60, len(wild))), [wild]]
    y, exponents = np.cos(3 * X).sum(axis=1), PolynomialFeatures(degree).fit(X).powers_.tolist()
    y += np.random.default_rng(1).normal(0, 0.3, len(y))
    with mpmath.workdps(150):
        matrix = mpmath.matrix(
            [[mpmath.fprod(map(mpmath.power, row, each)) for each in exponents] for row in X]
        )
        exact = mpmath.lu_solve(matrix.T * matrix, matrix.T * mpmath.matrix(y))
        expected = np.array((matrix * exact).tolist(), float)[:, 0]
    fit = fr.polynomial(X, y, degree)
    assert_allclose(fit.predict(X[:-1]), expected[:-1], atol=1e-6)
    assert fit.r2 == pytest.approx(1 - np.mean((y - expected) ** 2) / y.var())
    assert np.square(fit.predict(X) - y).sum() == pytest.approx(fit.rss, rel=1e-4)


@pytest.mark.parametrize(
    ("degree", "wild"), [(8, [1e4]), (4, [99999, 0.5]), (3, [9999999, 9999999])]
)
def test_a_row_at_which_the_terms_would_cancel_is_named(degree, wild):
    random = np.random.default_rng(0)
    X, Y, weights = random.random((60, len(wild))), random.random((60, 2)), np.ones(60)
    X[41], X[7], X[8], weights[7:9] = wild, 1e9, np.nan, 0
    batches = [(X[part], Y[part], weights[part]) for part in np.split(np.arange(60), 2)]
    for rows in (X, Y, degree, weights), (fr.scan(lambda: iter(batches)), None, degree):
        with pytest.raises(ValueError, match=f"in row 41, so far .* degree {degree} "):
            fr.polynomial(*rows)


@pytest.mark.parametrize("kind", ["lognormal", "pareto", "cluster", "three values"])
def test_long_tails_beside_dummies_get_the_least_squares_fit(kind):
    random, n = np.random.default_rng(0), 4000
    x = {
        "lognormal": random.lognormal(0, 3, n),
        "pareto": random.pareto(1, n),
        "cluster": random.random(n) * np.where(random.random(n) < 0.1, 1e4, 1),
        "three values": random.choice([0, 1, 9999.0], n, p=[0.5, 0.4, 0.1]),
    }[kind]
    X = np.c_[x, np.eye(3)[random.integers(0, 3, n), 1:]]
    y = np.log1p(X).sum(axis=1) + random.normal(0, 0.3, n)
    terms = PolynomialFeatures(3).fit_transform(X / X.max(axis=0))
    least = np.square(terms @ np.linalg.lstsq(terms, y, 1e-13)[0] - y).sum()
    stream = fr.scan(zip(np.split(X, 2), np.split(y, 2), strict=True))
    for rows in [(X, y)] if kind == "three values" else [(X, y), (stream,)]:
        fit = fr.polynomial(*rows, degree=3)
        assert fit.rss == pytest.approx(least)
        assert np.square(fit.predict(X) - y).sum() == pytest.approx(least)


def test_a_wild_row_beside_a_flag_a_category_and_a_gap(tmp_path):
    frame = mixed_frame().assign(flag=np.arange(400) % 2, w=1.0 + np.arange(400) % 3)
    frame.loc[0, ["a", "b"]], frame.loc[1, "b"] = 1e5, np.nan
    fr.polynomial(frame, "y", 3, "w", missing="drop").save(tmp_path / "fit")
    fit, rest = fr.load(tmp_path / "fit"), frame[2:]
    assert (fit.n_obs, fit.n_dropped, "flag^2" in fit.names) == (399, 1, False)
    assert np.isfinite(fit.stderr).all()
    with pytest.raises(ValueError, match="no measures of influence"):
        fit.influence(frame, "y", "w")
    assert fit.rss == pytest.approx(rest.w @ (rest.y - fit.predict(rest)) ** 2)
    assert fit.rss < 1.05 * fr.polynomial(rest, "y", 3, "w").rss
    assert fit.predict(frame[:1]) == pytest.approx(frame.y[0], abs=0.2)
    assert "weighed down" in str(fit.summary())


def test_a_wild_row_in_a_one_shot_stream_is_refused():
    X, y, _ = curved(200_000, 2)
    X[-1] = 1e6
    batches = zip(np.split(X, 4), np.split(y, 4), strict=True)
    with pytest.raises(ValueError, match="far from the others"):
        fr.polynomial(fr.scan(batches), degree=4)


@pytest.mark.parametrize("values", [(0, 1), (0.1, 0.7), (-1, 1)])
def test_a_two_valued_column_is_not_squared(values):
    X, y, _ = curved(5000, 2)
    X[:, 1] = np.where(X[:, 1] > 1, *values)
    expected = sm.OLS(y, sm.add_constant(powers(X, 2)[:, :-1])).fit()
    stream = fr.scan(iter([(X[:9], y[:9]), (X[9:], y[9:])]))
    for rows in (X, y), (X, y, "cv"), (sparse.csr_array(X), y), (stream,):
        fit = fr.polynomial(*rows, max_degree=2)
        assert fit.names == ("x0", "x1", "x0^2", "x0*x1")
        assert_allclose(parameters(fit), expected.params, atol=1e-9)
        assert_allclose(fit.stderr, expected.bse[1:])
        assert_allclose(fit.predict(X), expected.fittedvalues)
        assert "explain them: x1^2." in str(fit.summary())


@pytest.mark.parametrize("n_others", [0, 12])
def test_k_values_support_a_degree_less(n_others):
    random = np.random.default_rng(0)
    few = random.integers(0, [1, 2, 3], (900, 3))
    X, y = np.c_[few, random.random((900, 1 + n_others))], random.random(900)
    expansion = PolynomialFeatures(3).fit(X)
    matrix = expansion.transform(X)[:, (expansion.powers_[:, :3] < [1, 2, 3]).all(axis=1)]
    fit, expected = fr.polynomial(X, y, 3), sm.OLS(y, matrix).fit()
    assert_allclose(parameters(fit), expected.params, atol=1e-7)
    assert_allclose(fit.stderr, expected.bse[1:], rtol=1e-6)


def test_more_terms_than_rows():
    for n, p in (8, 3), (20, 25):
        X, y, _ = curved(n, p)
        matrix = powers(X, 2)
        expected = np.linalg.lstsq(matrix - matrix.mean(axis=0), y - y.mean())[0]
        assert_allclose(fr.polynomial(X, y).coef, expected, atol=1e-9)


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
