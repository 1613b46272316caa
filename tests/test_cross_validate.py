import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from assessment_oracles import assert_matches, by_refits, frame_with_rare_levels
from numpy.testing import assert_allclose, assert_array_equal
from oracles import problem
from reference_data import real
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.UnseenLevelWarning")

# Each of ours beside scikit-learn's.
PAIRS = [
    (fr.LinearRegression(), linear_model.LinearRegression()),
    (fr.LinearRegression(positive=True), linear_model.LinearRegression(positive=True)),
    (fr.Ridge(3.0), linear_model.Ridge(3.0)),
    (fr.Ridge(3.0, fit_intercept=False), linear_model.Ridge(3.0, fit_intercept=False)),
    (fr.Lasso(0.3), linear_model.Lasso(0.3, tol=1e-13, max_iter=10**6)),
    (fr.ElasticNet(0.3, tol=1e-14), linear_model.ElasticNet(0.3, tol=1e-13, max_iter=10**6)),
    (linear_model.Ridge(3.0), linear_model.Ridge(3.0)),
]
SPLITTERS = [fr.Folds(5, 2), KFold(4), TimeSeriesSplit(3), ShuffleSplit(6, random_state=0)]


@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=str)
@pytest.mark.parametrize("splitter", SPLITTERS, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("weighted", [False, True])
def test_equals_a_loop_of_refits(ours, theirs, splitter, weighted):
    X, y, weights = problem()
    weights = weights * (np.arange(60) % 7 > 0) if weighted else None
    found = fr.cross_validate(ours, X, y, weights, cv=splitter)
    assert_matches(found, by_refits(theirs, X, y, splitter.split(X), weights))
    assert found.route == ("summaries" if "fastreg" in str(type(ours)) else "refits")


@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=str)
@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("shape", [(25, 3), (12, 300)])
def test_leave_one_out_equals_refits(ours, theirs, loss, shape):
    if shape[1] > 3 and ours.positive:
        X, y, weights = problem(12, 3)
    else:
        X, y, weights = problem(*shape)
    found = fr.cross_validate(ours, X, y, weights, cv="loo", loss=loss)
    function = np.square if loss == "squared" else np.abs
    losses = by_refits(theirs, X, y, LeaveOneOut().split(X), weights, function)[0]
    # An iterative solver's predictions are good to about the root of its gap.
    tolerance = 1e-5 if hasattr(ours, "l1_ratio") else 1e-7
    assert_allclose(found.fold_errors, losses, rtol=tolerance)
    assert_allclose(found.test_error, np.average(losses, weights=weights), rtol=tolerance)
    everything = [(np.arange(len(y)),) * 2]
    train = by_refits(theirs, X, y, everything, weights, function)[1, 0]
    assert_allclose(found.train_error, train, rtol=tolerance, atol=1e-9)


def test_leave_one_out_has_a_formula_only_where_it_is_exact():
    X, y, _ = problem(30)
    for estimator, route in [
        (fr.LinearRegression(), "formula"),
        (fr.Ridge(5.0), "formula"),
        (fr.Ridge(5.0, standardize=True), "summaries"),
    ]:
        found = fr.cross_validate(estimator, X, y, cv="loo")
        losses = by_refits(estimator, X, y, LeaveOneOut().split(X))[0]
        assert found.route == route
        assert_allclose(found.fold_errors, losses, rtol=1e-8)
        assert_allclose(found.stderr, losses.std(ddof=1) / np.sqrt(30))


@pytest.mark.parametrize("estimator", [fr.Ridge(2.0), linear_model.Ridge(2.0)], ids=type)
def test_hold_out_is_the_test_rows_of_the_split(estimator):
    X, y, _ = problem(100)
    seen = []
    found = fr.cross_validate(estimator, X, y, cv=0.25, loss=lambda y, f: seen.append(y) or y - f)
    test = np.isin(y, seen[0])
    assert test.sum() == 25
    squares = (y - linear_model.Ridge(2.0).fit(X[~test], y[~test]).predict(X)) ** 2
    found = fr.cross_validate(estimator, X, y, cv=0.25)
    assert_allclose(found.test_error, squares[test].mean())
    assert_allclose(found.train_error, squares[~test].mean())
    assert_allclose(found.stderr, squares[test].std(ddof=1) / 5)
    assert fr.cross_validate(estimator, X, y, cv=0.25, seed=1).test_error != found.test_error


@pytest.mark.parametrize("estimator", [fr.LinearRegression(), fr.Ridge(0.5)], ids=str)
@pytest.mark.parametrize("splitter", [fr.Folds(5), LeaveOneOut()], ids=["folds", "loo"])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_rare_levels(estimator, splitter, loss):
    X, y, weights = frame_with_rare_levels(40)
    cv = "loo" if isinstance(splitter, LeaveOneOut) else splitter
    found = fr.cross_validate(estimator, X, y, weights, cv=cv, loss=loss)
    function = np.square if loss == "squared" else np.abs
    expected = by_refits(estimator, X, y, splitter.split(X), weights, function)
    assert_allclose(found.fold_errors, expected[0], rtol=1e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "pipeline"])
def test_columns_by_name_in_any_frame(wrap):
    X, y, weights = frame_with_rare_levels()
    shops = np.arange(60) // 5
    expected = fr.cross_validate(fr.Ridge(), X, y, weights, groups=shops, cv=4)
    data = X.assign(price=y, w=weights, shop=[f"s{shop}" for shop in shops])
    data.index = data.index[::-1]
    for frame in (data, pl.from_pandas(data), pa.Table.from_pandas(data, preserve_index=False)):
        found = fr.cross_validate(wrap(fr.Ridge()), frame, "price", "w", groups="shop", cv=4)
        assert_allclose(found.fold_errors, expected.fold_errors)


@pytest.mark.parametrize("names", [["u"], ("v", "u")], ids=str)
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "pipeline"])
def test_a_list_of_targets_leaves_the_features(wrap, names):
    frame, y, _ = frame_with_rare_levels()
    X, Y = frame.drop(columns=["kind", *names]).assign(x=y), frame[list(names)]
    found = fr.cross_validate(wrap(fr.Ridge()), X.join(Y), names, cv=KFold(3))
    assert_matches(found, by_refits(fr.Ridge(), X, Y.to_numpy().squeeze(), KFold(3).split(X)))


def test_a_target_that_is_still_a_column_is_noticed_as_in_a_fit():
    X = frame_with_rare_levels()[0]
    with pytest.warns(UserWarning, match="given its answer") as caught:
        fr.cross_validate(fr.Ridge(), X, np.exp(X.u))
    assert [each.filename for each in caught] == [__file__]
    fr.cross_validate(fr.SubsetRegression(exclude=["u"]), X, X.u, cv=2)


@pytest.mark.parametrize(
    "options", [{}, {"monotonic_cst": {"u": -1}}, {"categorical_features": ["k"]}], ids=str
)
@pytest.mark.parametrize("kind", [int, "category"])
def test_another_estimator_gets_what_it_needs_of_a_frame(options, kind):
    X, y, _ = problem(60, 1)
    frame = pd.DataFrame({"u": X[:, 0], "k": np.arange(60) % 5}).astype({"k": kind})
    y = y + 3 * (np.arange(60) % 5 % 2)
    model = HistGradientBoostingRegressor(max_iter=2, max_depth=2, min_samples_leaf=3, **options)
    with threadpool_limits(1):
        expected = cross_val_score(model, frame, y, cv=KFold(2), scoring="neg_mean_squared_error")
        assert_allclose(fr.cross_validate(model, frame, y, cv=KFold(2)).fold_errors, -expected)


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "pipeline"])
@pytest.mark.parametrize("cv", [4, "loo", 0.3])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_dropped_rows_equal_rows_without_weight(wrap, cv, loss):
    X, y, weights = problem(30)
    kept = weights * ~np.isin(np.arange(30), [2, 9, 20])
    expected = fr.cross_validate(fr.Ridge(), X, y, kept, cv=cv, loss=loss)
    X[2, 1] = y[9] = weights[20] = np.nan
    for model, used in ((fr.Ridge(missing="drop"), weights), (fr.Ridge(), kept)):
        found = fr.cross_validate(wrap(model), X, y, used, cv=cv, loss=loss)
        assert_allclose(found.fold_errors, expected.fold_errors)
        assert_allclose([found.stderr, found.train_error], [expected.stderr, expected.train_error])


@pytest.mark.parametrize("shape", [(50, 4), (130, 110), (30, 300)])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_storage_and_several_targets(shape, loss):
    X, y, weights = problem(*shape)
    X, Y = np.round(X * 4) * (X > 0), np.c_[y, y[::-1]]
    function = np.square if loss == "squared" else np.abs
    expected = by_refits(linear_model.Ridge(), X, Y, fr.Folds(3).split(X), weights, function)
    for stored in (X, np.asfortranarray(X, np.float32), sparse.coo_array(X), X.tolist()):
        assert_matches(fr.cross_validate(fr.Ridge(), stored, Y, weights, cv=3, loss=loss), expected)


@pytest.mark.parametrize("estimator", [fr.LinearRegression(), fr.Ridge(missing="drop")], ids=str)
def test_wide_rows_that_repeat_with_unequal_units(estimator):
    X, y, weights = problem(30, 300)
    X[:, 0] *= 1e5
    X[20:] = X[:10]
    if estimator.missing == "drop":
        X[3, 7] = np.nan
    found = fr.cross_validate(estimator, X + 1000, y, weights, cv=3)
    weights[3] *= estimator.missing != "drop"
    assert_matches(
        found, by_refits(estimator, np.nan_to_num(X), y, fr.Folds(3).split(X), weights), 1e-6
    )


@pytest.mark.parametrize(
    ("estimator", "p"), [(fr.Ridge(), 3), (fr.Ridge(), 110), (fr.SplineRegression(), 1)], ids=str
)
@pytest.mark.parametrize("assess", [fr.cross_validate, fr.learning_curve, fr.bias_variance])
@pytest.mark.parametrize("row", [57, 58, 59])
def test_a_nan_is_reported_in_the_callers_terms(estimator, p, assess, row):
    X, y, _ = problem(60, p)
    X[row, 0] = np.nan
    with pytest.raises(ValueError, match=f'row {row}; .* pass missing="drop" to the estimator$'):
        assess(estimator, X, y)


def test_offsets_change_nothing():
    X, y, _ = problem(200)
    X = np.round(X * 1024) / 1024
    expected = fr.cross_validate(fr.LinearRegression(), X, y).fold_errors
    assert_allclose(
        fr.cross_validate(fr.LinearRegression(), X + 1.7e9, y).fold_errors, expected, 1e-5
    )


@pytest.mark.parametrize("cv", [5, "loo", 0.3])
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_errors_scale_with_the_square_of_the_unit(cv, unit):
    X, y, _ = problem()
    plain, scaled = (fr.cross_validate(fr.Ridge(), X, each, cv=cv) for each in (y, y * unit))
    for name in ("test_error", "stderr", "train_error"):
        assert_allclose(getattr(scaled, name) / unit**2, getattr(plain, name))


def test_groups_stay_whole():
    """Rows of a group are near copies, so a neighbour model is perfect if they leak."""
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 4)
    X, y = random.normal(size=(30, 2))[groups], random.normal(size=30)[groups]
    model = KNeighborsRegressor(1)
    assert fr.cross_validate(model, X, y, cv="loo").test_error == 0
    for cv in (None, 0.3, GroupKFold(3)):
        assert fr.cross_validate(model, X, y, groups=groups, cv=cv).test_error > 0.5
    names = pd.Series(random.permutation(30)[groups]).astype(str)
    options = {"cv": GroupKFold(4), "groups": names}
    expected = cross_val_score(model, X, y, scoring="neg_mean_squared_error", **options)
    assert_allclose(fr.cross_validate(model, X, y, **options).fold_errors, -expected)
    for each in (model, fr.Ridge()):
        found = fr.cross_validate(each, X, y, groups=groups, cv="loo")
        options = {"cv": LeaveOneGroupOut(), "scoring": "neg_mean_squared_error"}
        assert_allclose(found.fold_errors, -cross_val_score(each, X, y, groups=groups, **options))


def test_weights_follow_metadata_routing():
    X, y, weights = problem()
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(linear_model.Ridge().set_fit_request(sample_weight=True))
        found = fr.cross_validate(model, X, y, weights, cv=3)
    assert_matches(found, by_refits(linear_model.Ridge(), X, y, fr.Folds(3).split(X), weights))


@pytest.mark.parametrize("estimator", [fr.LinearRegression(), fr.Ridge(standardize=True)], ids=str)
def test_moments_give_the_errors_of_their_rows(estimator):
    X, y, weights = frame_with_rare_levels()
    moments = fr.Moments(5).update(X[:13], y[:13], weights[:13])
    moments.update(X[13:], y[13:], weights[13:])
    expected = by_refits(estimator, X, y, fr.Folds(5).split(X), weights)
    assert_matches(fr.cross_validate(estimator, moments), expected)


def test_a_scan_gives_the_errors_of_its_rows(tmp_path):
    X, y, weights = frame_with_rare_levels()
    data, model = X.assign(price=y, w=weights), fr.Ridge(missing="drop")
    data.loc[5, "u"] = np.nan
    data.to_parquet(tmp_path / "rows.parquet")
    expected = fr.cross_validate(model, data, "price", "w", cv=4, seed=3).fold_errors
    batches = ((data[rows].drop(columns="price"), y[rows]) for rows in (slice(9), slice(9, 60)))
    for given in (
        [fr.scan(tmp_path / "rows.parquet", target="price", weights="w")],
        [fr.scan(batches, weights="w")],
        [pl.from_pandas(data).lazy(), "price", "w"],
    ):
        assert_allclose(fr.cross_validate(model, *given, cv=4, seed=3).fold_errors, expected)
    rows = fr.scan(tmp_path / "rows.parquet", target="price")
    assert fr.learning_curve(model, rows, sizes=2).sizes.tolist() == [6, 53]
    assert fr.bias_variance(model, rows, repeats=5).n_train in (23, 24)
    with pytest.raises(ValueError, match="SVR needs the rows"):
        fr.cross_validate(SVR(), rows)


def test_prostate_test_error_of_esl():
    data = real("prostate")
    train = data.pop("train").astype(str).str.startswith("T").to_numpy()
    found = fr.cross_validate(fr.LinearRegression(), data, "lpsa", cv=[(train, ~train)])
    assert found.test_error == pytest.approx(0.521, abs=5e-4)
    assert found.stderr == pytest.approx(0.179, abs=5e-4)


@pytest.mark.parametrize("estimator", [fr.Ridge(1e-3), fr.RidgeCV(), fr.Lasso(1e-3)], ids=str)
def test_gasoline_which_is_wide_and_correlated(estimator):
    X = real("gasoline")
    y = X.pop("octane").to_numpy()
    expected = by_refits(estimator, X, y, fr.Folds(3).split(X))
    assert_matches(fr.cross_validate(estimator, X, y, cv=3), expected, 1e-6)


def test_a_fold_without_weight_does_not_count():
    X, y, weights = problem()
    weights[fr.Folds(4).labels(60) == 1] = 0
    for estimator in (fr.Ridge(), linear_model.Ridge()):
        found = fr.cross_validate(estimator, X, y, weights, cv=4)
        assert_array_equal(np.isnan(found.fold_errors), [False, True, False, False])
        assert found.test_error == pytest.approx(np.nanmean(found.fold_errors))


@pytest.mark.parametrize("estimator", [fr.Ridge(), fr.RidgeCV(cv=3)], ids=str)
@pytest.mark.parametrize("shape", [(20_000, 100), (500, 20_000)])
def test_x_is_not_copied(estimator, shape, monkeypatch):
    # Each thread holds matrices of its own.
    monkeypatch.setenv("FASTREG_NUM_THREADS", "2")
    X = np.random.default_rng(0).standard_normal(shape)
    y = X[:, 0].copy()
    estimator = clone(estimator).set_params(**{"alphas": 3} if hasattr(estimator, "cv") else {})
    tracemalloc.start()
    fr.cross_validate(estimator, X, y, cv=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 0.6
    assert not hasattr(estimator, "result_")


def test_result_prints_and_converts():
    X, y, _ = problem()
    found = fr.cross_validate(fr.RidgeCV(), X, y, cv=3)
    assert "RidgeCV: mean squared error by 3-fold cross-validation, nested" in repr(found)
    assert "Test error" in found._repr_html_()
    assert list(found.to_frame()) == ["fold", "test_error", "alpha"]
    assert_array_equal(found.to_frame("polars")["test_error"], found.fold_errors)
    assert not found.fold_errors.flags.writeable


@pytest.mark.parametrize("estimator", [fr.Ridge(), DummyRegressor()], ids=str)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cv": 1}, "number of folds"),
        ({"cv": 61}, "61 folds"),
        ({"cv": 1.0}, "cv must be a share"),
        ({"cv": "gcv"}, "cv must be"),
        ({"cv": [([], [1]), ([], [2])]}, "no row that can be scored"),
        ({"cv": [([1, 2], [])]}, "no rows to test"),
        ({"loss": "mse"}, "loss must be one of"),
        ({"loss": lambda y, f: 1.0}, "one value for each row"),
        ({"seed": -1}, "seed"),
        ({"y": None}, "y is None"),
        ({"y": np.ones(3)}, "y has 3 rows"),
        ({"y": np.r_[np.nan, np.ones(59)]}, "NaN"),
        ({"sample_weight": -np.ones(60)}, "sample_weight"),
        ({"sample_weight": np.r_[np.nan, np.ones(59)]}, "sample_weight"),
        ({"sample_weight": np.zeros(60)}, "no row|zero"),
        ({"groups": np.zeros(60)}, "2 groups"),
        ({"X": np.empty((0, 2))}, "X is empty"),
    ],
)
def test_bad_arguments(estimator, change, message):
    X, y, _ = problem()
    with pytest.raises(ValueError, match=message):
        fr.cross_validate(estimator, **({"X": X, "y": y} | change))


def test_refusals():
    X, y, weights = problem()
    moments = fr.Moments.from_data(X, y, folds=2)
    for error, message, arguments, options in [
        (TypeError, "estimator must be", (fr.Ridge, X, y), {}),
        (TypeError, "KNeighborsRegressor takes none", (KNeighborsRegressor(), X, y, weights), {}),
        (ValueError, "precomputed", (SVR(kernel="precomputed"), X @ X.T, y), {}),
        (ValueError, "SVR needs the rows", (SVR(), moments), {}),
        (ValueError, "needs the rows", (fr.Ridge(), moments), {"cv": "loo"}),
        (ValueError, "its 2 folds", (fr.Ridge(), moments), {"cv": 5}),
        (ValueError, "loss needs the rows", (fr.Ridge(), moments), {"loss": "absolute"}),
        (ValueError, "3 folds or more", (fr.RidgeCV(), moments), {}),
        (ValueError, "no folds", (fr.Ridge(), fr.Moments.from_data(X, y)), {}),
    ]:
        with pytest.raises(error, match=message):
            fr.cross_validate(*arguments, **options)
    X[59, 2] = np.inf
    with pytest.raises(ValueError, match=r"column ('x2'|2)"):
        fr.cross_validate(fr.Ridge(), X, y, cv=[(np.arange(50), np.arange(50, 60))])
