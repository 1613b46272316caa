"""Errors name the argument and the cause."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from oracles import problem
from scipy import sparse

import fastreg as fr

X, Y, WEIGHTS = problem(10, 3)


def spoilt(values, place, value):
    copy = values.copy()
    copy[place] = value
    return copy


def broken_sparse():
    matrix = sparse.csr_array(X)
    matrix.indices[4] = 10**6
    return matrix


FITS = {
    "ols": fr.ols,
    "qr": lambda X, y, **options: fr.ols(X, y, solver="qr", **options),
    "ridge": fr.ridge,
    "ridge_path": fr.ridge_path,
}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[:0], "y": Y[:0]}, "X is empty"),
        ({"X": X[:, :0]}, "X is empty"),
        ({"X": None}, "X is None"),
        ({"X": 3.0}, "X must have one or two dimensions"),
        ({"X": X[None]}, "X must have one or two dimensions"),
        ({"X": [[1, 2], [3]]}, "X is not a rectangular array"),
        ({"X": X + 1j}, "Complex data not supported: X"),
        ({"X": sparse.csr_array(X + 1j)}, "Complex data not supported: X"),
        ({"X": np.full((10, 2), "a")}, "X must hold numbers"),
        ({"X": {"a": Y}}, "X is a dict"),
        ({"y": np.zeros(10, "datetime64[D]")}, "y has dtype datetime64.*such as days"),
        ({"X": broken_sparse()}, "X is not a valid sparse matrix"),
        ({"X": X * [1, 1e200, 1]}, "'x1' of X is too large or too small"),
        ({"X": X * [1, 1e-200, 1]}, "'x1' of X is too large or too small"),
        ({"y": Y * 1e200}, "of y is too large"),
        ({"y": None}, "y is None"),
        ({"y": Y[1:]}, "y has 9 rows, but X has 10"),
        ({"y": X[:, :0]}, "y has no columns"),
        ({"y": "price"}, "X is not a data frame"),
        ({"y": sparse.csr_array(X)}, "y must be dense"),
        ({"y": Y * np.nan, "missing": "drop"}, "no rows are left: 10"),
        ({"y": spoilt(Y, 2, np.inf), "missing": "drop"}, "y contains infinity in row 2"),
        ({"sample_weight": WEIGHTS[1:]}, "sample_weight has 9 rows"),
        ({"sample_weight": X}, "sample_weight must have one dimension"),
        ({"sample_weight": 0 * WEIGHTS}, "every sample_weight is zero"),
        (
            {"sample_weight": -WEIGHTS, "missing": "drop"},
            "sample_weight must be finite and not neg",
        ),
        ({"fit_intercept": "no"}, "fit_intercept must be True or False"),
        ({"missing": "skip"}, "missing must be one of 'error', 'drop'"),
        ({"unknown": None}, "unknown must be one of"),
        ({"categorical": [3]}, "categorical: X has no column 3"),
        ({"categorical": [False, True, False]}, "categorical: X has no column False"),
        ({"categorical": [0], "X": sparse.csr_array(X)}, "need a dense X"),
    ],
)
def test_data(changes, message):
    for fit in FITS.values():
        with pytest.raises((ValueError, TypeError), match=message):
            fit(**{"X": X, "y": Y} | changes)


@pytest.mark.kernels
@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("shape", [(10, 3), (10, 300), (9000, 20)], ids=str)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_on_every_route(fit, shape, value, word):
    X, y, weights = problem(*shape)
    model = fit(X, y)
    for store in (np.asarray, sparse.csr_array):
        for call in (lambda bad: fit(bad, y), model.predict):
            with pytest.raises(ValueError, match=f"X contains {word} in column 2, row 7"):
                call(store(spoilt(X, (7, 2), value)))
    with pytest.raises(ValueError, match=f"y contains {word} in row 0"):
        fit(X, spoilt(y, 0, value))
    for weight in (value, -1, np.inf):
        with pytest.raises(ValueError, match=r"sample_weight must be finite.*row 9"):
            fit(X, y, sample_weight=spoilt(weights, 9, weight))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.ols(X, Y, solver="lu"), "solver must be one of"),
        (lambda: fr.ols(X, Y, cov_type="HC4"), "cov_type must be one of"),
        (lambda: fr.ols(X, Y, cov_type="cluster"), "groups and cov_type"),
        (lambda: fr.ols(X, Y, groups=Y), "groups and cov_type"),
        (lambda: fr.ols(X, Y, cov_type="cluster", groups=Y[1:]), "groups has 9 rows"),
        (lambda: fr.ols(X, Y, cov_type="cluster", groups=X), "groups must have one dimension"),
        (lambda: fr.ols(X, Y, cov_type="cluster", groups=[1] * 10), "at least two clusters"),
        (lambda: fr.ols(X, Y, cov_type="cluster", groups=spoilt(Y, 3, np.nan)), "label in row 3"),
        (lambda: fr.ols(X, Y, reference={0: 1}), "'x0' is not categorical"),
        (lambda: fr.ridge(X, Y, -1), "alpha must be finite and not negative"),
        (lambda: fr.ridge(X, Y, np.nan), "alpha must be finite"),
        (lambda: fr.ridge(X, Y, [1, 2]), "alpha has 2 values"),
        (lambda: fr.ridge_path(X, Y, 0), "alphas must be a positive count"),
        (lambda: fr.ridge_path(X, Y, []), "alphas must be"),
        (lambda: fr.ols(X, Y).predict(X[:, :2]), "X has 2 features.*expecting 3"),
        (lambda: fr.ols(X, Y).predict(X, "credible"), "interval must be one of"),
        (lambda: fr.ols(X, Y).predict(X, "prediction", sample_weight=-1), "sample_weight must"),
        (lambda: fr.ols(X, Y).conf_int(95), "level must lie between 0 and 1"),
        (lambda: fr.set_num_threads(0), "count must be a positive integer"),
    ],
)
def test_options(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_results_are_frozen():
    fit = fr.ols(X, Y)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.rank = 0
    for values in (fit.coef, fit.stderr, fit.pvalues, fit.cov()):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0


def test_sums_or_a_scan_where_rows_are_needed():
    X, y = np.eye(4), np.arange(4.0)
    for fit in (fr.polynomial, fr.spline, fr.neural_fit):
        with pytest.raises(TypeError, match="a Moments holds only their sums"):
            fit(fr.Moments.from_data(X, y))
    with pytest.raises(TypeError, match="in memory, not a scan"):
        fr.neural_fit(fr.scan([(X, y)]))


def test_score_takes_the_names_that_fit_does():
    frame = pd.DataFrame({"x": [0, 1, 2, 3], "y": [0, 2, 1, 9], "w": [1, 2, 3, 1]})
    model = fr.LinearRegression().fit(frame, "y", "w")
    assert model.score(frame, "y", "w") == pytest.approx(model.result_.r2)
