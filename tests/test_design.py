"""Products with the centred, weighted X, however it is stored."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, centred, problem

from fastreg.data.design import Design
from fastreg.data.source import Source, training_source

pytestmark = pytest.mark.kernels

STORES = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32 rows": lambda X: X.astype(np.float32),
    "float32 columns": lambda X: X.astype(np.float32, order="F"),
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "frame": pd.DataFrame,
}


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(("n", "p", "k"), [(8, 257, 1), (37, 301, 6), (530, 1031, 130)])
@pytest.mark.parametrize("centre", [True, False])
def test_products_ignore_rows_that_do_not_count(store, n, p, k, centre):
    X, y, weights = problem(n, p)
    X = (X + 1000).astype(np.float32).astype(float)
    weights[[1, -1]] = 0
    A, b, x_mean, y_mean = centred(X, y, weights, centre)
    X[1, 3], X[-1], y[-1] = np.inf, np.nan, np.nan
    design = Design(training_source(STORES[store](X), y, weights, missing="drop"), centre)
    assert (design.matrix is None) == (store == "strided")
    random = np.random.default_rng(1)
    coefs, vectors = random.standard_normal((k, p)), random.standard_normal((k, n))
    assert_close(design.origins[1:], np.r_[x_mean, y_mean])
    assert_close(design.norms, np.linalg.norm(np.c_[A, b], axis=0))
    assert_close(design.targets[0], b)
    assert_close(design.times(coefs), coefs @ A.T)
    assert_close(design.transposed_times(vectors), vectors @ A)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_named(order, value, message):
    X, y, _ = problem(21, 300)
    X[20, 299] = value
    with pytest.raises(ValueError, match=f"X contains {message} in column 299, row 20"):
        Design(training_source(np.asarray(X, order=order), y), True)


def test_rows_without_a_target():
    X, y, _ = problem(9, 300)
    source = Source(training_source(X, y).schema, 9, [X], [])
    assert_close(Design(source, True).norms, 3 * X.std(axis=0))
