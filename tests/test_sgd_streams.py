import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import problem
from scipy import sparse
from sgd_problems import awkward, elastic_net, least_pinball, pinball, scattered, squared_excess
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.iterative.sgd import DivergenceError


def batches(X, y, size):
    return [(X[start : start + size], y[start : start + size]) for start in range(0, len(y), size)]


def fed(model, parts):
    for X, y in parts:
        model.partial_fit(X, y)
    return model


def random_fits(estimator):
    if estimator.loss == "squared_error":
        return {}
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, "the order of the rows is random")


@parametrize_with_checks(
    [fr.SGDRegressor(), fr.SGDRegressor("huber", penalty="elasticnet")],
    expected_failed_checks=random_fits,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.1},
        {"penalty": "l1", "alpha": 0.3},
        {"penalty": "elasticnet", "alpha": 0.2, "l1_ratio": 0.4, "fit_intercept": False},
        {"loss": "huber", "epsilon": 0.5, "alpha": 0.05},
    ],
    ids=str,
)
def test_a_change_of_import(options):
    X, y, _ = problem(500)
    ours = fr.SGDRegressor(**options).fit(X, y)
    theirs = linear_model.SGDRegressor(
        **options, learning_rate="adaptive", tol=1e-6, random_state=0
    ).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=0.02)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=0.02, strict=True)


def test_in_a_grid_search():
    X, y, _ = problem(200)
    pipeline = make_pipeline(PolynomialFeatures(), fr.SGDRegressor())
    search = GridSearchCV(pipeline, {"sgdregressor__alpha": [1e-3, 100]}, cv=3).fit(X, y)
    assert search.best_params_ == {"sgdregressor__alpha": 1e-3}


@pytest.mark.parametrize("is_sparse", [False, True])
def test_warm_start(is_sparse):
    X, y = scattered(3000, 300, 3) if is_sparse else awkward(3000, 4)
    model = fr.SGDRegressor(penalty=None, warm_start=True).fit(X, y)
    before = model.predict(X)
    model.set_params(max_iter=1, eta0=1e-12, learning_rate="constant").fit(X, y)
    assert_allclose(model.predict(X), before, atol=1e-5)


@pytest.mark.parametrize("size", [1, 7, 100])
def test_partial_fit_of_squared_loss_ignores_order_and_batch_sizes(size):
    X, y = awkward(600, 5)
    X, y = X[np.argsort(y)], np.sort(y)
    model = fed(fr.SGDRegressor(alpha=0.01), [(X[:0], y[:0]), *batches(X, y, size)])
    assert_allclose(model.predict(X), fr.ridge(X, y, 6).predict(X), rtol=1e-8)


def test_partial_fit_finds_the_lasso():
    X, y, _ = problem(3000, 8)
    X = np.c_[X, np.random.default_rng(1).standard_normal((3000, 8))]
    model = fed(fr.SGDRegressor(penalty="l1", alpha=0.1), batches(X, y, 50))
    assert_allclose(model.coef_, elastic_net(X, y, 0.1, 1)[0], rtol=1e-4)


@pytest.mark.parametrize("sizes", [(10_000, 10_000, 10_000), (10, 29_990), (29_990, 10)])
def test_partial_fit_of_large_batches(sizes):
    X, y = awkward(30_000, 8)
    edges = np.cumsum(sizes)[:-1]
    model = fed(fr.SGDRegressor(alpha=0), zip(np.split(X, edges), np.split(y, edges), strict=True))
    assert squared_excess(model.predict(X), X, y) < 1e-3


@pytest.mark.parametrize("size", [3, 500])
def test_partial_fit_of_a_quantile(size):
    X, y = awkward(5000, 4)
    model = fed(fr.SGDRegressor("quantile", quantile=0.8), batches(X, y * 1e4, size))
    assert pinball(y - model.predict(X) / 1e4, 0.8) < 1.01 * least_pinball(X, y, 0.8)


def test_partial_fit_of_sparse_rows():
    X, y = scattered(40_000, 300, 4)
    model = fed(fr.SGDRegressor(alpha=0), batches(X, y, 200))
    assert squared_excess(model.predict(X), X, y) < 0.02


def test_a_constant_step_follows_a_change():
    X, y, _ = problem(4000)
    model = fr.SGDRegressor(learning_rate="constant", eta0=0.01)
    fed(model, batches(X, y, 20) + batches(X, -y, 20))
    assert_allclose(model.coef_, -fr.ols(X, y).coef, atol=0.25)


@pytest.mark.parametrize("p", [10, 300])
def test_dense_and_sparse_batches_mix(p):
    X, y = scattered(900, p, 3)
    for store in (sparse.csr_array, sparse.csr_array.toarray):
        first = (store(X[:300]), y[:300])
        models = [
            fed(fr.SGDRegressor(), [first, (later(X[300:]), y[300:])])
            for later in (sparse.csr_array, sparse.csr_array.toarray)
        ]
        assert_array_equal(models[0].coef_, models[1].coef_)


@pytest.mark.parametrize("kind", ["squared", "huber", "sparse", "wide"])
@pytest.mark.parametrize("route", ["pickle", "save"])
def test_partial_fit_goes_on_after_a_round_trip(kind, route, tmp_path):
    X, y = (
        scattered(600, 300, 3) if kind == "sparse" else awkward(600, 200 if kind == "wide" else 4)
    )
    parts = batches(X, y, 100)
    options = {"loss": "huber", "momentum": 0.5} if kind == "huber" else {}
    model = fed(fr.SGDRegressor(**options), parts[:3])
    if route == "save":
        model.save(tmp_path / "model")
    restored = fr.load(tmp_path / "model") if route == "save" else pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.predict(X), model.predict(X))
    assert_allclose(fed(restored, parts[3:]).coef_, fed(fr.SGDRegressor(**options), parts).coef_)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_partial_fit_goes_on_from_fit_and_leaves_its_result_alone(loss):
    X, y, _ = problem(4000)
    model = fr.SGDRegressor(loss).fit(X[:2000], y[:2000])
    result, state = model.result_, model.result_.learner.state.copy()
    fed(model, batches(X[2000:], y[2000:], 10))
    assert model.result_.n_obs == 4000
    assert squared_excess(model.predict(X), X, y) < 2e-3
    assert_array_equal(result.learner.state, state)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_refused_batch_changes_nothing(is_sparse):
    X, y = scattered(400, 300, 3) if is_sparse else awkward(400, 4)
    parts = batches(X, y, 200)
    model = fed(fr.SGDRegressor(), parts[:1])
    with pytest.raises(ValueError, match="y contains NaN"):
        model.partial_fit(X, np.r_[y[1:], np.nan])
    with pytest.raises(ValueError, match="SGDRegressor is expecting"):
        model.partial_fit(X[:, :2], y)
    assert_allclose(fed(model, parts[1:]).coef_, fed(fr.SGDRegressor(), parts).coef_)


def test_parameters_may_change_between_batches():
    X, y, _ = problem(6000)
    model = fr.SGDRegressor().partial_fit(X[:100], y[:100])
    fed(model.set_params(loss="quantile", quantile=0.9), batches(X, y, 100))
    assert abs(np.mean(y < model.predict(X)) - 0.9) < 0.015
    with pytest.raises(ValueError, match="fit_intercept cannot change"):
        model.set_params(fit_intercept=False).partial_fit(X, y)


def test_divergence_leaves_no_model():
    X, y, _ = problem(200)
    model = fr.SGDRegressor(learning_rate="constant", eta0=0.01).partial_fit(X, y)
    with pytest.raises(DivergenceError):
        model.set_params(eta0=50).partial_fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(("n_levels", "tolerance"), [(6, 1e-6), (300, 0.25)])
def test_levels_that_come_late(n_levels, tolerance):
    rng = np.random.default_rng(0)
    codes = rng.integers(1 + np.minimum(np.arange(30_000) * n_levels // 9000, n_levels - 1))
    frame = pd.DataFrame({"shop": [f"s{n_levels - c}" for c in codes], "x": rng.random(30_000)})
    y = 3 * frame["x"] + rng.standard_normal(n_levels)[codes] + 0.2 * rng.standard_normal(30_000)
    parts = batches(frame, y, 1000)
    parts[5] = parts[5][0][["x", "shop"]], parts[5][1]
    model, exact = fed(fr.SGDRegressor(alpha=1e-5), parts), fr.ridge(frame, y, 0.3)
    assert model.result_.names == exact.names
    assert_allclose(model.predict(frame), exact.predict(frame), atol=tolerance)


@pytest.mark.parametrize("kind", ["squared", "absolute", "sparse"])
def test_a_sorted_scan_that_can_be_read_again(kind):
    X, y = scattered(30_000, 250, 3) if kind == "sparse" else awkward(400_000, 9)
    X, y = X[np.argsort(y)], np.sort(y)
    loss = "absolute" if kind == "absolute" else "squared"
    fit = fr.sgd(fr.scan(batches(X, y, 5000)), loss=loss)
    assert fit.n_obs == len(y)
    assert squared_excess(fit.predict(X), X, y) < 3e-3


def test_a_scan_that_can_be_read_once():
    X, y = awkward(20_000, 5)
    fit = fr.sgd(fr.scan(iter(batches(X, y, 100))), loss="huber")
    assert fit.n_iter == 1
    assert squared_excess(fit.predict(X), X, y) < 2e-3
    with pytest.raises(ValueError, match="max_iter=5 needs a second pass"):
        fr.sgd(fr.scan(iter(batches(X, y, 100))), max_iter=5)


def test_a_file(tmp_path):
    X, y, _ = problem(2000, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "up", "down"), "y": y})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    rows = fr.scan(tmp_path / "rows.csv", target="y")
    for model in (fr.SGDRegressor().fit(rows), fr.SGDRegressor().partial_fit(rows)):
        assert_allclose(model.coef_, fr.ridge(frame, "y", 0.2).coef, rtol=1e-6)
    assert fr.sgd(rows, early_stopping=True).converged
