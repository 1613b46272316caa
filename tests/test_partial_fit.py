"""`partial_fit` equals `fit` on all the rows, however they are cut."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, least_norm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastreg as fr

MODELS = [
    fr.LinearRegression(),
    fr.LinearRegression(fit_intercept=False, positive=True),
    fr.Ridge(3.0, standardize=True),
    fr.Lasso(2.0, warm_start=True),
    fr.ElasticNet(0.5, standardize=True),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def problem(n=400, p=5, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) * np.geomspace(1, 100, p) + np.linspace(0, 5, n)[:, None]
    return X, 7 + X @ random.random(p) + random.standard_normal(n), random.integers(0, 4, n)


def feed(model, sizes, *columns, **options):
    model, start = clone(model), 0
    while start < len(columns[0]):
        for size in sizes:
            model.partial_fit(*(c[start : start + size] for c in columns), **options)
            start += size
    return model


def parameters(model):
    return np.r_[np.ravel(model.intercept_), model.coef_.ravel()]


@each_model
@pytest.mark.parametrize("sizes", [[1], [7, 0], [0, 100], [1, 250, 3]])
@pytest.mark.parametrize("weighted", [False, True])
def test_any_batches_give_the_model_of_fit(model, sizes, weighted):
    data = problem()[: 2 + weighted]
    assert_close(parameters(feed(model, sizes, *data)), parameters(clone(model).fit(*data)), 1e-8)


@pytest.mark.kernels
@pytest.mark.parametrize("p", [1, 11])
@pytest.mark.parametrize("size", [1, 19])
def test_waiting_batches_of_every_layout(p, size):
    X, y, _ = problem(380, p)
    X, Y = X.round(), np.c_[y, y**2]
    stores = [
        np.copy,
        np.asfortranarray,
        lambda X: X.astype(np.int16),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X).astype({0: np.float32}),
    ]
    model = fr.LinearRegression()
    for index, start in enumerate(range(0, 380, size)):
        rows = slice(start, start + size)
        model.partial_fit(
            stores[index // 2 % 5](X[rows]), np.asarray(Y[rows], order="CF"[index % 2])
        )
    assert_close(model.coef_, [least_norm(X, target)[0] for target in Y.T])


def test_robust_errors_are_refused_at_the_first_batch():
    with pytest.raises(ValueError, match="cov_type='HC3' needs the rows"):
        fr.LinearRegression(cov_type="HC3").partial_fit(*problem()[:2])


@pytest.mark.parametrize("sizes", [[32], [5000, 20, 900]])
def test_long_streams_with_several_targets(sizes):
    X, y, _ = problem(12_000, 30)
    model = feed(fr.LinearRegression(), sizes, X.astype(np.float32), np.c_[y, y**2])
    whole = fr.ols(X.astype(np.float32), np.c_[y, y**2])
    assert_close(model.coef_[0], least_norm(X.astype(np.float32).astype(float), y)[0])
    assert_close(model.result_.stderr, whole.stderr)


@each_model
@pytest.mark.parametrize("n", [400, 40_000])
def test_goes_on_from_fit_and_fit_starts_afresh(model, n):
    X, y, _ = problem(n)
    model = clone(model).fit(X[:-100], y[:-100]).partial_fit(X[-100:], y[-100:])
    assert_close(parameters(model), parameters(clone(model).fit(X, y)), 1e-8)
    model.partial_fit(X[:9], -y[:9]).fit(X[:50], y[:50]).partial_fit(X[50:60], y[50:60])
    assert_close(parameters(model), parameters(clone(model).fit(X[:60], y[:60])), 1e-8)


def test_a_fit_that_kept_no_sums_refuses_to_go_on():
    X, y, _ = problem(20, 300)
    model = fr.Ridge().fit(X, y)
    with pytest.raises(ValueError, match="kept no sums"):
        model.partial_fit(X, y)


def test_reading_between_batches():
    X, y, _ = problem()
    model = fr.Ridge(2.0)
    for stop in range(20, 401, 20):
        model.partial_fit(X[stop - 20 : stop], y[stop - 20 : stop])
        coef, intercept = least_norm(X[:stop], y[:stop], alpha=2)
        assert_close(model.predict(X), X @ coef + intercept)


def test_empty_batches_fit_nothing():
    with pytest.raises(NotFittedError):
        fr.Ridge().partial_fit(np.empty((0, 3)), np.empty(0)).predict(np.ones((1, 3)))


@pytest.mark.parametrize("forgetting", [1, 0.99])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y, w: (X * [1, np.nan, 1, 1, 1], y, w), "NaN"),
        (lambda X, y, w: (X * [1, 1e200, 1, 1, 1], y, w), "x1"),
        (lambda X, y, w: (X, y * np.inf, w), "inf"),
        (lambda X, y, w: (X, y, -w), "negative"),
        (lambda X, y, w: (X[:, 1:], y, w), "4 features"),
        (lambda X, y, w: (X, y[1:], w), "rows"),
    ],
)
def test_a_refused_batch_changes_nothing(spoil, message, forgetting):
    X, y, w = problem()
    model = feed(fr.Ridge(), [10], X[:200], y[:200], w[:200], forgetting=forgetting)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*spoil(X[:10], y[:10], w[:10] + 1), forgetting=forgetting)
    model.partial_fit(X[200:], y[200:], w[200:], forgetting=forgetting)
    clean = feed(fr.Ridge(), [400], X, y, w, forgetting=forgetting)
    assert_close(parameters(model), parameters(clean))


def test_batches_are_copied_and_stay_out_of_pickles():
    X, y, _ = problem()
    model, batch = fr.Ridge(), np.empty((10, 5))
    for start in range(0, 400, 10):
        batch[:] = X[start : start + 10]
        model.partial_fit(batch, y[start : start + 10])
    pickled = pickle.dumps(model)
    assert X[123, 2].tobytes() not in pickled
    assert_close(pickle.loads(pickled).coef_, least_norm(X, y, alpha=1)[0])


def test_late_levels_reordered_columns_and_missing_values():
    X, y, _ = problem()
    frame = pd.DataFrame({"a": X[:, 0], "shop": np.repeat([3, 1, 2, 0], 100), "b": X[:, 1]})
    frame.loc[[5, 350], "a"] = np.nan
    model = fr.LinearRegression(categorical="shop", missing="drop")
    model.partial_fit(frame[:150], y[:150]).partial_fit(frame[150:].iloc[:, ::-1], y[150:])
    whole = clone(model).fit(frame, y)
    assert model.result_.names == whole.result_.names
    assert model.result_.n_dropped == 2
    assert list(model.feature_names_in_) == ["a", "shop", "b"]
    assert_close(model.predict(frame), whole.predict(frame))


def test_a_scan_is_taken_whole_or_not_at_all():
    X, y, _ = problem()
    model = fr.Ridge().partial_fit(X[:100], y[:100])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(fr.scan([(X, y), (X * np.nan, y)]))
    model.partial_fit(fr.scan([(X[100:150], y[100:150]), (X[150:], y[150:])]))
    assert_close(model.coef_, least_norm(X, y, alpha=1)[0])


def test_a_moments_is_a_batch():
    X, y, _ = problem()
    model = fr.Ridge().partial_fit(X[:100], y[:100])
    model.partial_fit(fr.Moments.from_data(X[100:], y[100:], folds=3))
    assert_close(model.coef_, least_norm(X, y, alpha=1)[0])


@pytest.mark.parametrize("sizes", [[1], [7, 0, 60], [400]])
@pytest.mark.parametrize("forgetting", [0.6, 0.99])
def test_forgetting_weighs_each_row_by_its_age(sizes, forgetting):
    X, y, weights = problem()
    used = weights > 0
    shares = forgetting ** np.arange(used.sum())[::-1]
    model = feed(fr.Ridge(0.5), sizes, X, y, weights, forgetting=forgetting)
    coef, intercept = least_norm(X[used], y[used], weights[used] * shares, alpha=0.5)
    assert_close(parameters(model), np.r_[intercept, coef], 1e-9)


def test_forgetting_tracks_a_change_and_counts_only_remembered_rows():
    random = np.random.default_rng(1)
    X = random.standard_normal((40_000, 1))
    y = X[:, 0] * np.repeat([1, -2], 20_000) + 0.5 * random.standard_normal(len(X))
    fit = feed(fr.LinearRegression(), [500], X, y, forgetting=0.999).result_
    assert fit.n_obs == pytest.approx(1000)
    assert fit.sigma == pytest.approx(0.5, rel=0.05)
    assert fit.stderr[0] == pytest.approx(0.5 / 1000**0.5, rel=0.1)
    assert abs(fit.coef[0] + 2) < 3 * fit.stderr[0]
    assert "1,000" in str(fit.summary())


def test_a_level_that_stops_occurring_fades_without_harm():
    random = np.random.default_rng(2)
    model = fr.LinearRegression()
    for step in range(60):
        frame = pd.DataFrame(
            {"x": random.random(200), "g": ["old" if step < 1 else "a", "b"] * 100}
        )
        y = 3 * frame.x + (frame.g == "b")
        model.partial_fit(frame, y, forgetting=0.9)
        assert_close(model.predict(frame), y.to_numpy(), 1e-7)


@pytest.mark.parametrize("forgetting", [0, 1.5, np.nan, "0.9"])
def test_bad_forgetting(forgetting):
    with pytest.raises((ValueError, TypeError), match="forgetting"):
        fr.Ridge().partial_fit(*problem()[:2], forgetting=forgetting)


@pytest.mark.parametrize("size", [100, 4000, 13_000])
@pytest.mark.parametrize("n", [2000, 9000, 13_000])
def test_a_column_that_falls_silent_keeps_its_effect_or_loses_it(n, size):
    random = np.random.default_rng(5)
    X = random.standard_normal((n, 3))
    X[200:, 2] = 0
    y = X @ [1, 2, 3] + 0.1 * random.standard_normal(n)
    model = feed(fr.LinearRegression(), [size], X, y, forgetting=0.95)
    assert_close(model.coef_, [1, 2, 3 * (model.rank_ == 3)], 0.03)


def test_an_assigned_attribute_survives_the_delayed_solve():
    X, y, _ = problem()
    model = fr.Ridge().partial_fit(X, y)
    model.intercept_ = 0.0
    assert_close(model.predict(X), X @ fr.ridge(X, y).coef)


def test_new_parameters_wait_for_the_next_batch():
    X, y, _ = problem()
    model = fr.Ridge(1.0).partial_fit(X[:200], y[:200]).set_params(alpha=1e4)
    assert_close(model.coef_, fr.ridge(X[:200], y[:200], 1.0).coef)
    assert_close(model.partial_fit(X[200:], y[200:]).coef_, fr.ridge(X, y, 1e4).coef)


def test_a_bad_parameter_can_be_mended_without_losing_rows():
    X, y, _ = problem()
    model = fr.Ridge(-1.0).partial_fit(X, y).set_params(alpha=2.0)
    assert_close(model.coef_, fr.ridge(X, y, 2.0).coef)
