"""Projection pursuit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr


def ridges(n, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, 6))
    truth = 2 * np.sin(X[:, 0] + X[:, 1]) + (X[:, 2] - X[:, 3]) ** 2 / 4
    return X, truth + 0.2 * random.standard_normal(n), truth


def not_convex(estimator):
    reason = "the starts are random, and there are local minima"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [fr.ProjectionPursuit(1, n_basis=5, n_starts=1)], expected_failed_checks=not_convex
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n", "error"), [(500, 0.1), (20_000, 0.03)])
def test_finds_the_directions_and_their_number(n, error):
    X, y, _ = ridges(n)
    model = fr.ProjectionPursuit().fit(X, y)
    expected = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0]]) / np.sqrt(2)
    assert_allclose(np.abs(model.directions_), expected, atol=error / 2)
    new, _, truth = ridges(1000, seed=1)
    is_inside = np.abs(new).max(axis=1) < 2
    assert np.std((model.predict(new) - truth)[is_inside]) < error
    projections = model.result_.transform(X)
    assert_allclose(
        [projections.mean(axis=0), projections.std(axis=0)], [[0, 0], [1, 1]], atol=1e-9
    )


def test_a_product_takes_two_terms():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 4))
    model = fr.ProjectionPursuit().fit(X, X[:, 0] * X[:, 1])
    assert model.score(X / 2, X[:, 0] * X[:, 1] / 4) > 0.999


def test_one_column_is_the_spline():
    X, y, _ = ridges(300)
    found = fr.ProjectionPursuit().fit(X[:, :1], y).predict(X[:, :1])
    assert_allclose(found, fr.spline(X[:, 0], y).predict(X[:, 0]), atol=1e-7)


def test_units_categories_and_dropped_rows():
    X, y, truth = ridges(600)
    frame = pd.DataFrame(
        X * [1e6, 1, 1e-6, 1, 1, 0] + [1.7e9, 0, 0, 0, 0, 1], columns=list("abcdef")
    )
    frame["g"] = np.where(X[:, 5] > 0, "high", "low")
    frame.loc[0, "b"], y[1] = np.nan, 1e9
    model = fr.ProjectionPursuit(3, missing="drop")
    found = model.fit(frame, 1e3 * (y + (X[:, 5] > 0)), np.arange(600) != 1).predict(frame) / 1e3
    assert np.isnan(found[0])
    assert np.std((found - truth - (X[:, 5] > 0))[1:]) < 0.1


def test_few_noisy_rows_in_many_columns_do_little_worse_than_the_true_linear_model():
    errors = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        X = random.standard_normal((1200, 20))
        y = X.mean(axis=1) * 4 + random.standard_t(4, 1200)
        fits = fr.projection_pursuit(X[:200], y[:200]), fr.ols(X[:200], y[:200])
        errors.append([np.mean((fit.predict(X[200:]) - y[200:]) ** 2) for fit in fits])
    ours, linear = np.mean(errors, axis=0)
    assert ours < 1.25 * linear


def test_constant_data():
    X, y, _ = ridges(40)
    assert_allclose(fr.ProjectionPursuit().fit(X, np.full(40, 0.1)).predict(X), 0.1)
    assert_allclose(fr.ProjectionPursuit(2).fit(0 * X, y).predict(X), y.mean())


@pytest.mark.parametrize("options", [{"n_terms": 0}, {"n_basis": 2}, {"max_terms": 1000}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=r"must be a whole number|the limit is 4,000"):
        fr.ProjectionPursuit(**options).fit(*ridges(20)[:2])


def test_the_summary_lists_the_directions():
    X, y, _ = ridges(200)
    model = fr.ProjectionPursuit(2).fit(pd.DataFrame(X, columns=list("abcdef")), y)
    table = model.summary().to_frame()
    assert list(table.index) == ["(offset)", *"abcdef"]
    assert_allclose(np.c_[np.ones(200), X] @ table.to_numpy(), model.result_.transform(X))
    assert f"{model.score(X, y):.4f}" in repr(model.summary())
