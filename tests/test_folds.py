from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection

import fastreg as fr
from fastreg.data.source import training_source
from fastreg.data.splits import listed, read_splits
from fastreg.linear.primal import solve
from fastreg.moments.equations import Equations
from fastreg.moments.folds import summarise_splits
from fastreg.selection.fit import mean_squares


def problem(n, p, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) + 3
    return X, X @ random.standard_normal(p) + random.standard_normal(n)


def assert_sums_of(sums, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    assert sums.n_obs == np.count_nonzero(weights)
    centred = X - np.average(X, axis=0, weights=weights)
    equations = Equations.from_sums(sums, centre=True)
    assert_allclose(equations.gram, centred.T * weights @ centred, atol=1e-11 * len(y))
    assert_allclose(equations.cross[0], weights * y @ centred, atol=1e-10 * len(y))


@pytest.mark.parametrize("count", [2, 3, 10, 97, 5000])
def test_folds_are_balanced_and_depend_on_the_row_number_alone(count):
    labels = fr.Folds(count).labels(12_345)
    for n in (count, count + 1, 7777, 12_345):
        assert np.ptp(np.bincount(labels[:n], minlength=count)) <= 1
    for first, n in [(0, 1), (1, 1), (13, 5), (999, 4001), (5, 0)]:
        assert_array_equal(fr.Folds(count).labels(n, first), labels[first : first + n])
    assert (fr.Folds(count, seed=1).labels(12_345) != labels).mean() > 0.4


@pytest.mark.parametrize("period", [2, 5, 10, 20, 64])
def test_folds_do_not_follow_a_periodic_pattern(period):
    labels = fr.Folds(10).labels(640_000)
    counts = np.bincount(labels * period + np.arange(len(labels)) % period)
    assert np.abs(counts - counts.mean()).max() < 5 * np.sqrt(counts.mean())


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(37, 3), (60_001, 6), (9000, 70), (1500, 410)])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, pd.DataFrame, sparse.csr_array])
def test_each_fold_holds_its_own_rows(shape, layout):
    X, y = problem(*shape)
    weights = np.random.default_rng(1).integers(0, 4, len(y)).astype(float)
    folds = fr.Moments.from_data(layout(X), y, weights, folds=3).fold_sums()
    for index, (train, test) in enumerate(fr.Folds(3).split(X)):
        assert_sums_of(folds.train(index), X[train], y[train], weights[train])
        assert_sums_of(folds.test(index), X[test], y[test], weights[test])


@pytest.mark.kernels
@pytest.mark.parametrize("p", [5, 45])
@pytest.mark.parametrize("n_levels", [3, 150])
def test_folds_of_a_mixed_frame_in_pieces(p, n_levels):
    X, y = problem(7000, p)
    X[:, 1], X[:, 3], X[::97, 4] = X[:, 1].round(), X[:, 3].astype(np.float32), np.nan
    levels = np.random.default_rng(1).integers(0, n_levels, len(y))
    columns = {f"x{j}": X[:, j] for j in range(p)}
    columns |= {"x1": X[:, 1].astype(np.int8), "x2": levels, "x3": X[:, 3].astype(np.float32)}
    frame = pa.Table.from_batches(pa.table(columns).to_batches(max_chunksize=1111))
    moments = fr.Moments.from_data(frame, y, folds=4, categorical="x2", missing="drop")
    coded = np.c_[X[:, :2], np.eye(n_levels)[levels], X[:, 3:]]
    for index, (_, test) in enumerate(fr.Folds(4).split(X)):
        test = test[test % 97 > 0]
        assert_sums_of(moments.fold_sums().test(index), coded[test], y[test])


@pytest.mark.parametrize("size", [1, 7, 100])
def test_a_stream_gets_the_same_folds(size):
    X, y = problem(230, 4)
    moments = fr.Moments(folds=5)
    for start in range(0, 300, size):
        moments.update(X[start : start + size], y[start : start + size])
    for index, (_, test) in enumerate(fr.Folds(5).split(X)):
        assert_sums_of(moments.fold_sums().test(index), X[test], y[test])
    assert_sums_of(moments.sums, X, y)


def test_summaries_merge_fold_by_fold():
    X, y = problem(230, 4)
    late = fr.Moments(5, first_row=103).update(X[103:200], y[103:200])
    early = fr.Moments.from_data(X[:103], y[:103], folds=5)
    merged = fr.Moments().merge(late).merge(early).update(X[200:], y[200:])
    for index, (_, test) in enumerate(fr.Folds(5).split(X)):
        assert_sums_of(merged.fold_sums().test(index), X[test], y[test])
    with pytest.raises(ValueError, match="cannot merge"):
        merged.merge(fr.Moments.from_data(X, y))
    with pytest.raises(ValueError, match="offers its 5 folds"):
        merged.fold_sums(10)


@pytest.mark.parametrize(
    "cv",
    [
        4,
        model_selection.KFold(60),
        model_selection.GroupKFold(3),
        model_selection.TimeSeriesSplit(4, gap=7, max_train_size=2000),
        model_selection.GroupShuffleSplit(8, random_state=0),
        [([0, 0, 1, 2, 5, 9, 9], [3, -1]), (np.arange(6000) < 50, np.arange(40, 90))],
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_any_splitter(cv):
    X, y = problem(6000, 20)
    groups = np.random.default_rng(0).integers(0, 40, len(y))
    splits = read_splits(cv, len(y), X, y, groups)
    folds = summarise_splits(training_source(X, y), splits)
    assert_sums_of(folds.total, X, y)
    for index, (train, test) in enumerate(listed(splits, len(y))):
        assert_sums_of(folds.train(index), X[train], y[train])
        assert_sums_of(folds.test(index), X[test], y[test])
        assert cv != 4 or not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("fault", ["collinear", "outliers", "alias but for one row", "duplicate"])
def test_training_folds_are_as_accurate_as_a_refit(fault):
    X, y = problem(30_000, 10)
    if fault == "collinear":
        X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    elif fault == "outliers":
        X[np.flatnonzero(fr.Folds(5).labels(99) == 0)[0], :2] = 1e8
        X[np.flatnonzero(fr.Folds(5).labels(99) == 2)[0], 0] = 1e8
    elif fault == "duplicate":
        X[:, 2] = X[:, 0]
    else:
        X[:, 2] = X[:, 0] + X[:, 1]
        X[17, 2] += 300
    folds = fr.Moments.from_data(X, y, folds=5).fold_sums()
    for index, (train, _) in enumerate(fr.Folds(5).split(X)):
        equations = Equations.from_sums(folds.train(index), centre=True)
        expected = fr.ols(X[train], y[train]).coef
        assert_allclose(solve(equations, equations.factor).coefs[0], expected, rtol=1e-8)


@pytest.mark.kernels
@pytest.mark.parametrize("noise", [1, 1e-9])
def test_held_out_errors_do_not_cancel(noise):
    random = np.random.default_rng(0)
    X, coef = random.standard_normal((40, 3)) + np.array([0, 1e6, 5]), np.array([2, -3.1, 0])
    y = X @ coef + 7 + noise * random.standard_normal(40)
    exact = np.vectorize(Fraction)
    expected = float(((exact(y) - exact(X) @ exact(coef) - 7) ** 2).sum())
    sums = fr.Moments.from_data(X, y).sums
    found = mean_squares(sums, coef[None, None], np.full((1, 1), 7.0))
    assert_allclose(found * sums.weight, expected, 1e-7)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "2 or more"),
        (11, "only 10 sample"),
        (2.5, "cv must be"),
        ("five", "cv must be"),
        ([], "no splits"),
        ([1, 2], "pairs"),
        ([([0, 1], [10])], "row 10"),
        ([([0.5], [1])], "row numbers"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        read_splits(cv, 10)
