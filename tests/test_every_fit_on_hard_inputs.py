"""Kinds of input that break one model in other libraries, tried on every model here."""

import numpy as np
import pandas as pd
import pytest
from every_fit import FITS
from oracles import assert_close, problem
from scipy import sparse

import fastreg as fr

X, Y, WEIGHTS = problem(150, 3)
Y = Y + 20
# These have local minima, or stop on slow progress, so rounding can change where they end.
ROUGH = {"NeuralRegressor": 0.05, "ProjectionPursuit": 0.05, "SGDRegressor": 1e-2}
ESTIMATORS = [name for name in FITS if isinstance(getattr(fr, name, None), type)]
OWN_FORMULA = "nonlinear_fit"
TUNED_ON_THE_ROWS = (
    *("RidgeCV", "LassoCV", "ElasticNetCV", "SubsetRegression", "SplineRegression"),
    *("NeuralRegressor", "ProjectionPursuit", "KernelRegression", "LocalRegression"),
)
IN_MEMORY_ONLY = ("NeuralRegressor", "ProjectionPursuit", "KernelRegression", "LocalRegression")
DENSE_ONLY = (OWN_FORMULA, "KernelRegression", "LocalRegression")


def each_fit(but=()):
    return pytest.mark.parametrize("name", [name for name in FITS if name not in but])


def assert_same_predictions(name, found, expected):
    assert_close(found - 20, expected - 20, ROUGH.get(name, 1e-5))


@each_fit(but=["partial_fit"])
@pytest.mark.parametrize("shape", [(0, 3), (0, 0)])
def test_empty_input(name, shape):
    with pytest.raises(ValueError, match=r"no rows|0 sample|0 feature|no columns"):
        FITS[name](np.empty(shape), np.empty(0))


@each_fit()
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_named(name, bad):
    spoiled = X.copy()
    spoiled[140, 0] = bad
    with pytest.raises(ValueError, match=r"x0|column 0"):
        FITS[name](spoiled, Y)


@each_fit(but=[OWN_FORMULA])
def test_a_huge_offset(name):
    moved = 10 * X + 1.7e9
    found, expected = (FITS[name](rows, Y).predict(rows) for rows in (moved, moved - 1.7e9))
    assert_same_predictions(name, found, expected)


@each_fit()
def test_read_only_float32_in_column_order(name):
    narrow = np.asfortranarray(X, np.float32)
    narrow.flags.writeable = False
    found, expected = (FITS[name](rows, Y).predict(X) for rows in (narrow, narrow.astype(float)))
    assert_same_predictions(name, found, expected)


@each_fit(but=[OWN_FORMULA])
def test_constant_target(name):
    assert_close(FITS[name](X, np.full(len(X), 0.1)).predict(X), np.full(len(X), 0.1), 1e-9)


@each_fit(but=[OWN_FORMULA])
def test_a_constant_column_changes_nothing(name):
    wider = np.c_[X, np.full(len(X), 0.1)]
    assert_same_predictions(name, FITS[name](wider, Y).predict(wider), FITS[name](X, Y).predict(X))


@each_fit(but=DENSE_ONLY)
def test_sparse_with_int64_indices_and_unequal_scales(name):
    dense = np.where(X > 0, X, 0) * [1, 20, 400]
    stored = sparse.csr_array(dense)
    stored.indices, stored.indptr = stored.indices.astype(np.int64), stored.indptr.astype(np.int64)
    found, expected = (FITS[name](rows, Y).predict(rows) for rows in (stored, dense))
    assert_same_predictions(name, found, expected)


FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
# pandas may hold columns apart, or as one matrix.
REORDERED = {
    "apart": FRAME.astype({"a": np.float32}).assign(a=X[:, 0])[["c", "a", "b"]],
    "together": pd.DataFrame(X[:, [2, 0, 1]], columns=["c", "a", "b"]),
}


@each_fit(but=[OWN_FORMULA])
def test_columns_are_matched_by_name(name):
    model = FITS[name](FRAME, Y)
    for frame in (*REORDERED.values(), FRAME.assign(z=1)[["z", "c", "a", "b"]]):
        assert_close(model.predict(frame), model.predict(FRAME))


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name not in IN_MEMORY_ONLY])
@pytest.mark.parametrize("held", REORDERED)
@pytest.mark.usefixtures("tiny_batches")
def test_columns_of_batches_are_matched_by_name(name, held):
    found, expected = (
        getattr(fr, name)().fit(fr.scan([(FRAME[:70], Y[:70]), (frame[70:], Y[70:])]))
        for frame in (REORDERED[held], FRAME)
    )
    assert_same_predictions(name, found.predict(FRAME), expected.predict(FRAME))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_wild_rows_of_no_weight(name):
    """They come last, so the other rows keep their numbers, and so their folds."""
    model = FITS[name](X, Y)
    expected = model.fit(X, Y, sample_weight=WEIGHTS).predict(X)
    wild = np.r_[X, 1e9 * X[:50]], np.r_[Y, 1e9 * Y[:50]]
    found = model.fit(*wild, sample_weight=np.r_[WEIGHTS, np.zeros(50)]).predict(X)
    assert_same_predictions(name, found, expected)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name not in TUNED_ON_THE_ROWS])
def test_collinear_columns_in_many_rows(name):
    """Many rows take other routes than few, where integer weights stand for the repeats."""
    rows = np.c_[X, X[:, 0] > 0, X[:, 0] <= 0, X[:, 1]]
    model = FITS[name](np.tile(rows, (200, 1)), np.tile(Y, 200))
    found = model.predict(rows)
    expected = model.fit(rows, Y, sample_weight=np.full(len(Y), 200)).predict(rows)
    assert_same_predictions(name, found, expected)
