import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.data.source import training_source
from fastreg.iterative.network_training import Standardised
from fastreg.kernels.networks.hidden_layer import NetworkLoss
from fastreg.kernels.optimize.crew import Crew

ACTIVATIONS = {
    "tanh": np.tanh,
    "logistic": expit,
    "softplus": lambda z: np.logaddexp(0, z),
    "relu": lambda z: np.maximum(z, 0),
}
each_activation = pytest.mark.parametrize("activation", ACTIVATIONS)


def data(n=300, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, 3))
    truth = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2
    return X, truth + 0.05 * random.standard_normal(n), truth


def small(**options):
    """With enough decay that rounding does not choose between minima."""
    return fr.NeuralRegressor(**{"hidden": 3, "alpha": 3, "tol": 0} | options)


@pytest.mark.kernels
@each_activation
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("edges", [[0, 301], [0, 7, 200, 301]])
def test_the_objective_and_its_gradient(activation, form, edges):
    random = np.random.default_rng(1)
    X = (5 + random.standard_normal((301, 4))) * (random.random((301, 4)) < 0.7)
    Y, weights = 3 * random.standard_normal((301, 2)), random.integers(0, 4, 301)
    rows = Standardised(training_source(form(X), Y, weights), "average")
    table, origins = rows.design.table, rows.design.origins
    loss = NetworkLoss(
        table, origins, rows.factors, 9, activation, 2, weights.sum(), edges, Crew(3)
    )

    def expected(theta):
        Z, T = ((A - A.mean(0)) / A.std(0) for A in (X.repeat(weights, 0), Y.repeat(weights, 0)))
        inner, outer = theta[:45].reshape(9, 5), theta[45:].reshape(2, 10)
        fitted = (
            outer[:, 0] + ACTIVATIONS[activation](inner[:, 0] + Z @ inner[:, 1:].T) @ outer[:, 1:].T
        )
        decay = np.sum(inner[:, 1:] ** 2) + np.sum(outer[:, 1:] ** 2)
        return (np.sum((fitted - T) ** 2) + 2 * decay) / (2 * len(Z))

    theta = random.standard_normal(65)
    value, gradient = loss(theta)
    assert value == pytest.approx(expected(theta), rel=1e-12)
    slopes = [(expected(theta + h) - expected(theta - h)) / 2e-7 for h in 1e-7 * np.eye(65)]
    assert_allclose(gradient, slopes, atol=1e-6)


@pytest.mark.kernels
@each_activation
@pytest.mark.parametrize("solver", ["bfgs", "lbfgs"])
def test_it_learns_and_its_attributes_give_its_predictions(activation, solver):
    X, y, _ = data(600)
    model = fr.NeuralRegressor(activation=activation, solver=solver).fit(X, y)
    new, _, truth = data(seed=1)
    assert model.score(new, truth) > 0.93
    (inner, outer), (biases, intercept) = model.coefs_, model.intercepts_
    by_hand = ACTIVATIONS[activation](50 * new @ inner + biases) @ outer + intercept
    assert_allclose(model.predict(50 * new), by_hand[:, 0], rtol=1e-10, atol=1e-12)


def test_units_offsets_and_storage_do_not_matter():
    X, y, _ = data()
    X = X.astype(np.float32).astype(float)
    expected = small().fit(X, y).predict(X)
    moved = X * [1e6, 1, 1e-6] + [1.7e9, 100, 0]
    assert_allclose(
        (small().fit(moved, 1e-8 * y + 1e-5).predict(moved) - 1e-5) * 1e8, expected, atol=1e-5
    )
    padded = np.c_[X, np.full(300, 0.1)]
    for form in (X.astype(np.float32), np.asfortranarray(X), sparse.csc_array(X), padded):
        assert_allclose(small().fit(form, y).predict(form), expected, atol=1e-5)


def test_weights_are_repeats_and_missing_rows_are_dropped():
    X, y, _ = data()
    weights = np.random.default_rng(2).integers(0, 3, 300)
    expected = small().fit(X.repeat(weights, 0), y.repeat(weights)).predict(X)
    X[weights == 0, 1] = np.nan
    model = small(missing="drop").fit(X, y, np.maximum(weights, 1))
    assert_allclose(model.predict(X), np.where(weights, expected, np.nan), atol=1e-5)


def test_frames_with_categories():
    X, y, _ = data()
    frame = pd.DataFrame(X, columns=list("abc")).assign(shop=np.resize(["n", "s", "e"], 300))
    y = y + frame["shop"].map({"n": 0, "s": 3, "e": -2})
    model = fr.NeuralRegressor().fit(frame, y)
    assert model.score(frame[["shop", "c", "b", "a"]], y) > 0.99
    with pytest.warns(fr.UnseenLevelWarning):
        assert np.isfinite(model.predict(frame.assign(shop="w"))).all()


def test_more_starts_keep_the_best_and_threads_change_nothing():
    fits = []
    try:
        for count in (1, 3):
            fr.set_num_threads(count)
            fits.append(fr.NeuralRegressor(4, starts=5).fit(*data()[:2]).result_)
            fits.append(fr.NeuralRegressor(8, tol=0.1).fit(*data(12_000)[:2]).result_)
    finally:
        fr.set_num_threads(None)
    assert len(fits[0].start_losses) == 5 and len(set(fits[0].start_losses)) > 1
    assert fits[0].loss == fits[0].start_losses.min()
    for one, several in zip(fits[:2], fits[2:], strict=True):
        assert_array_equal(one.directions, several.directions)


def test_decay_shrinks_to_the_mean_and_a_constant_is_exact():
    X, y, _ = data()
    assert_allclose(fr.NeuralRegressor(alpha=1e5, tol=0).fit(X, y).predict(X), y.mean(), atol=1e-6)
    assert_allclose(fr.NeuralRegressor().fit(X, np.full(300, 0.1)).predict(X), 0.1, rtol=1e-14)


def test_the_default_decay_suits_both_noisy_and_exact_data():
    random = np.random.default_rng(3)
    X = random.standard_normal((1100, 8))
    y = X[:, 0] + random.standard_normal(1100)
    assert fr.NeuralRegressor().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.2
    assert fr.NeuralRegressor(alpha=0.01).fit(X[:100], y[:100]).score(X[100:], y[100:]) < 0
    x = np.linspace(0, 1, 200)[:, None]
    assert fr.NeuralRegressor().fit(x, np.sin(20 * x[:, 0])).score(x, np.sin(20 * x[:, 0])) > 0.99


def test_training_on_samples_ends_at_the_objective_of_all_rows():
    X, y, truth = data(9000)
    weights = np.random.default_rng(1).integers(0, 20, 9000)
    fit = fr.neural_fit(X, y, 6, sample_weight=weights)
    size = np.sqrt(np.cov(y, fweights=weights, ddof=0))
    units = np.sqrt(np.cov(X.T, fweights=weights, ddof=0).diagonal())
    decay = np.sum((fit.directions * units) ** 2) + np.sum((fit.outputs / size) ** 2)
    squares = weights @ ((fit.predict(X) - y) / size) ** 2
    assert fit.loss == pytest.approx((squares + fit.alpha * decay) / (2 * weights.sum()), rel=1e-9)
    assert np.std(fit.predict(X) - truth) < 0.1


def test_stopping_short_warns():
    with pytest.warns(fr.ConvergenceWarning, match="falling by"):
        assert fr.NeuralRegressor(alpha=0.1, max_iter=60).fit(*data()[:2]).n_iter_ == 60


def test_grid_search_over_a_pipeline():
    grid = {"neuralregressor__hidden": [1, 8]}
    search = GridSearchCV(make_pipeline(fr.NeuralRegressor()), grid, cv=2).fit(*data()[:2])
    assert search.best_params_ == {"neuralregressor__hidden": 8}


@pytest.mark.parametrize(
    "options",
    [{"hidden": 0}, {"hidden": (5, 5)}, {"hidden": 10**9}, {"activation": "sine"}, {"alpha": -1}],
    ids=str,
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fr.NeuralRegressor(**options).fit(*data()[:2])


@parametrize_with_checks([fr.NeuralRegressor(3, alpha=1, tol=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_predicting_from_a_scan():
    X = np.random.default_rng(0).standard_normal((40, 2))
    fit = fr.neural_fit(X, X[:, 0], 2, alpha=1.0)
    assert np.allclose(fit.predict(fr.scan(X)), fit.predict(X))


def test_the_summary_lists_the_units():
    X, y, _ = data()
    model = small().fit(X, np.c_[y, -y])
    table = model.summary().to_frame().to_numpy()
    units = np.tanh(table[1:, 0] + X @ model.coefs_[0])
    assert_allclose(table[0, 1:] + units @ table[1:, 1:], model.predict(X), atol=1e-10)
    assert ": 300 rows" in repr(model.summary())
