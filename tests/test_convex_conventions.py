"""What GLMs, Huber and quantile regression have in common with least squares."""

import json
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from convex_data import FAMILIES, claims, parameters, problem, sampling  # noqa: F401
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model, metrics
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.cli.main import main
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.losses import Loss

MODELS = {family: partial(fr.glm, family=family) for family in FAMILIES} | {
    "huber": partial(fr.huber, alpha=0),
    "quantile": partial(fr.quantile, quantile=0.37),
}
every_model = pytest.mark.parametrize("name", MODELS)


def assert_same(fit, expected):
    assert_allclose(parameters(fit), parameters(expected), rtol=1e-7, atol=1e-8)


@every_model
def test_storage_and_order_do_not_matter(name):
    X, y = problem(name, 500, 12)
    X = (X * (np.abs(X) > 1.8)).astype(np.float32)
    X.flags.writeable = y.flags.writeable = False
    expected = MODELS[name](X.astype(float), y)
    for stored in (X, np.asfortranarray(X), sparse.csc_array(X), X.tolist()):
        assert_same(MODELS[name](stored, y), expected)
    assert_same(MODELS[name](X[::-1], y[::-1]), expected)


@pytest.mark.kernels
@pytest.mark.parametrize("p", [20, 24, 67])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_gradient_of_rows_that_are_read_in_place(p, dtype):
    random = np.random.default_rng(p)
    X, y = problem("binomial", 203, p + 3)
    X, weights = (X + 1000).astype(dtype)[::-1, 1 : 1 + p], random.uniform(1, 2, 203)
    shift, coef = np.r_[0, X[0].astype(float)], random.normal(0, 0.2, 1 + p)
    design = np.c_[np.ones(203), X] - shift
    X[70], weights[70] = np.nan, 0
    batch = Rows.read(X, y, weights, None, "error").batch
    slopes = weights * (expit(design @ coef) - y)
    for part, rows in ((batch, slice(None)), (batch.take(np.arange(1, 203, 3)), slice(1, None, 3))):
        gradient = part.sweep(Loss("logistic"), shift, coef).gradient
        assert_allclose(gradient, slopes[rows] @ design[rows], atol=1e-10)


@every_model
def test_units_and_offsets_do_not_matter(name):
    X, y = problem(name)
    X, units = np.round(X * 1024) / 1024, np.array([1e9, 1, 1e-9, 1])
    fit = MODELS[name](X * units + [0, 1.7e9, 0, 0], y)
    assert_allclose(fit.coef * units, MODELS[name](X, y).coef, rtol=1e-7)


@pytest.mark.parametrize("name", ["huber", "quantile"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1e12, 0), (1, 1.7e9)])
def test_the_units_of_y_do_not_matter(name, unit, origin):
    X, y = problem(name)
    y = np.round(y * 2**20) / 2**20
    assert_allclose(MODELS[name](X, y * unit + origin).coef / unit, MODELS[name](X, y).coef)


@every_model
@pytest.mark.parametrize("alpha", [0, 0.02])
def test_weights_are_repeats(name, alpha):
    X, y = problem(name)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    model = partial(MODELS[name], alpha=alpha, standardize=True)
    expected = model(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    X[weights == 0], y[weights == 0] = np.nan, -np.inf
    assert_same(model(X, y, sample_weight=weights), expected)


@every_model
def test_threads_do_not_matter(name):
    X, y = problem(name, 60_000, 24)
    try:
        fits = [fr.set_num_threads(count) or MODELS[name](X, y) for count in (1, 3)]
    finally:
        fr.set_num_threads(None)
    assert_same(*fits)


@every_model
@pytest.mark.parametrize("alpha", [0, 0.001])
def test_categories_are_indicators(name, alpha):
    random = np.random.default_rng(0)
    X, y = problem(name, 3000, 1)
    levels, weights = random.integers(60, size=len(y)), random.uniform(1, 2, len(y))
    model = partial(MODELS[name], y=y, alpha=alpha, sample_weight=weights)
    indicators = np.eye(60)[levels, 0 if alpha else 1 :]
    fit = model(np.column_stack([X, levels]), categorical=[1])
    assert_same(fit, model(np.column_stack([X, indicators])))


@every_model
def test_duplicate_columns_share_a_coefficient(name):
    X, y = problem(name)
    expected = MODELS[name](X, y)
    fit = MODELS[name](np.column_stack([X, X[:, 0] + 5]), y)
    assert_allclose(fit.coef, np.r_[expected.coef[0] / 2, expected.coef[1:], expected.coef[0] / 2])
    assert fit.intercept == pytest.approx(expected.intercept - 2.5 * expected.coef[0])


@every_model
@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.usefixtures("tiny_batches")
def test_scans_and_dask_equal_memory(name, alpha, tmp_path):
    table, _ = claims(name)
    table.loc[:59, "age"] = np.nan
    offset = {"offset": "exposure"} if name in FAMILIES else {}
    model = partial(MODELS[name], alpha=alpha, sample_weight="w", missing="drop", **offset)
    expected = model(table, "y")
    table.to_csv(tmp_path / "claims.csv", index=False)
    pieces = [table[start : start + 50] for start in range(0, len(table), 50)]
    for source in (tmp_path / "claims.csv", pieces, dd.from_pandas(table, npartitions=3)):
        fit = model(fr.scan(source, target="y"))
        assert_same(fit, expected)
        assert (fit.names, fit.n_obs, fit.n_dropped) == (expected.names, 340, 60)
        assert_allclose(fit.predict(fr.scan(source)), expected.predict(table), atol=1e-7)
        if name in FAMILIES:
            assert_allclose(fit.stderr, expected.stderr, rtol=1e-6)
            for statistic in ("deviance", "null_deviance", "loglik"):
                assert getattr(fit, statistic) == pytest.approx(getattr(expected, statistic))


@pytest.mark.parametrize("name", [*MODELS, "partial_fit"])
@pytest.mark.parametrize("has_category", [False, True])
@pytest.mark.usefixtures("tiny_batches")
def test_batches_may_order_their_columns_differently(name, has_category):
    X, y = problem(name, p=3)

    def batch(start, order):
        rows = slice(start, start + 100)
        frame = pd.DataFrame(X[rows][:, order].copy(), columns=["abc"[j] for j in order])
        if has_category:
            frame.insert(order[0], "group", ["u", "v", "u", f"w{start}", "v"] * 20)
        return frame, y[rows]

    def fit(*orders):
        batches = [batch(100 * at, order) for at, order in enumerate(orders)]
        if name in MODELS:
            return MODELS[name](fr.scan(batches))
        model = fr.SGDRegressor()
        return [model.partial_fit(*each) for each in batches][-1].result_

    assert_same(fit([0, 1, 2], [2, 0, 1], [1, 2, 0]), fit(*[[0, 1, 2]] * 3))


def test_command_line_fits_and_predicts_with_an_offset(tmp_path, capfd):
    table, _ = claims()
    data, saved = str(tmp_path / "claims.csv"), str(tmp_path / "model")
    table.to_csv(data, index=False)
    expected = fr.glm(table, "y", "poisson", offset="exposure")
    model = ["--model", "glm", "--family", "poisson", "--offset", "exposure"]
    main(["fit", data, "--target", "y", *model, "--json", "--save", saved])
    assert json.loads(capfd.readouterr().out)["deviance"] == pytest.approx(expected.deviance)
    table.drop(columns="y").to_csv(data, index=False)
    main(["predict", saved, data])
    assert_allclose(np.array(capfd.readouterr().out.split()[1:], float), expected.predict(table))


def test_dask_arrays_with_an_offset():
    X, y = problem("poisson")
    offset = np.linspace(-1, 1, len(y))
    lazy = [da.from_array(array, chunks=100) for array in (X, y, offset)]
    assert_same(
        fr.glm(*lazy[:2], "poisson", offset=lazy[2]), fr.glm(X, y, "poisson", offset=offset)
    )


def test_a_scan_is_read_once_for_each_newton_step():
    X, y = problem("binomial")
    reads = []
    fit = fr.glm(fr.scan(lambda: reads.append(1) or iter([(X, y)])), family="binomial")
    assert len(reads) == 1 + fit.n_iter <= 7
    assert_same(fr.glm(fr.scan(iter([(X, y)]))), fr.ols(X, y))
    with pytest.raises(ValueError, match="binomial family needs a second pass"):
        fr.glm(fr.scan(iter([(X, y)])), family="binomial")


@every_model
@pytest.mark.parametrize("n", [100, 8000])
@pytest.mark.usefixtures("sampling")
def test_bad_values_are_named(name, n):
    X, y = problem(name, n)
    model, spoilt = MODELS[name], np.arange(n) == 77
    with pytest.raises(ValueError, match="y contains NaN in row 77"):
        model(X, np.where(spoilt, np.nan, y))
    with pytest.raises(ValueError, match="not negative, but row 77"):
        model(X, y, sample_weight=1 - 2 * spoilt)
    with pytest.raises(ValueError, match="every sample_weight is zero"):
        model(X, y, sample_weight=0 * y)
    with pytest.raises(ValueError, match="y must be one column"):
        model(X, np.c_[y, y])
    with pytest.raises(ValueError, match="needs the rows"):
        model(fr.Moments.from_data(X[:100], y[:100]))
    for value, word in ((np.nan, "NaN"), (np.inf, "infinity")):
        X[77, 2] = value
        with pytest.raises(ValueError, match=f"X contains {word} in column 2, row 77"):
            model(X, y)


@pytest.mark.parametrize("name", list(MODELS)[1:])
def test_stopping_short_warns(name):
    with pytest.warns(fr.ConvergenceWarning, match="stopped after 2 iterations"):
        MODELS[name](*problem(name), max_iter=2)


ESTIMATORS = [fr.GLM(), fr.GLM("gamma"), fr.HuberRegressor(), fr.QuantileRegressor()]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_search_and_save(estimator, tmp_path):
    X, y = problem("gamma")
    step = type(estimator).__name__.lower()
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), {f"{step}__alpha": [0, 1e4]})
    best = search.fit(X, y).best_estimator_[-1]
    assert best.alpha == 0
    for model in (best, best.result_):
        model.save(tmp_path / "model")
        assert_allclose(fr.load(tmp_path / "model").predict(X), best.predict(X), rtol=1e-14)


def test_attributes_are_scikit_learns():
    X, y = problem()
    ours, theirs = fr.HuberRegressor().fit(X, y), linear_model.HuberRegressor().fit(X, y)
    for name in ("coef_", "intercept_", "scale_", "outliers_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4)


def test_glm_scores_the_deviance():
    table, _ = claims()
    X, y, weights = table[["age", "region", "exposure"]], table.y, table.w
    named = fr.GLM("poisson", offset="exposure").fit(X, y)
    given = fr.GLM("poisson").fit(X[["age", "region"]], y, offset=X.exposure)
    assert_allclose(given.predict(X, X.exposure), named.predict(X))
    assert_allclose(given.predict(X) * np.exp(X.exposure), named.predict(X))
    expected = metrics.d2_tweedie_score(y, named.predict(X), sample_weight=weights, power=1)
    assert named.score(X, y, weights) == pytest.approx(expected)
    assert named.score(fr.scan(table, target="y", weights="w")) == pytest.approx(expected)
