import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import problem
from reference_data import real
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import (
    GridSearchCV,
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
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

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


def by_refits(estimator, X, y, splits, weights=None, loss=np.square):
    """The test and training errors of each split."""
    weights = np.ones(len(y)) if weights is None else weights
    X, errors = getattr(X, "iloc", X), []
    for train, test in splits:
        model = clone(estimator).fit(X[train], y[train], sample_weight=weights[train])
        losses = (loss(y[rows] - model.predict(X[rows])) for rows in (test, train))
        by_row = (each.reshape(len(each), -1).mean(axis=1) for each in losses)
        errors.append(
            [np.average(a, weights=weights[b]) for a, b in zip(by_row, (test, train), strict=True)]
        )
    return np.transpose(errors)


def assert_matches(found, expected, tolerance=1e-8):
    test, train = expected
    assert_allclose(found.fold_errors, test, rtol=tolerance)
    assert_allclose(found.test_error, test.mean(), rtol=tolerance)
    assert_allclose(found.train_error, train.mean(), rtol=tolerance, atol=1e-12)
    assert_allclose(found.stderr, test.std(ddof=1) / np.sqrt(len(test)), rtol=100 * tolerance)


def frame_with_rare_levels(n=60):
    X, y, weights = problem(n, 2)
    levels = np.random.default_rng(1).choice(list("bcd"), n).astype(object)
    levels[[3, 17, 18]] = "a", "z", "z"
    frame = pd.DataFrame({"u": X[:, 0], "kind": levels, "v": X[:, 1]})
    return frame, y + 2 * (levels == "c"), weights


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


@pytest.mark.parametrize(
    "estimator",
    [
        fr.RidgeCV(),
        fr.RidgeCV(cv=3),
        fr.RidgeCV(cv="gcv", rule="1se"),
        fr.RidgeCV(cv=KFold(3)),
        fr.RidgeCV(standardize=True),
        fr.LassoCV(alphas=10),
        fr.LassoCV(alphas=5, cv=TimeSeriesSplit(2), standardize=True),
        fr.ElasticNetCV(alphas=5, l1_ratio=[0.5, 1], cv=3, tol=1e-14),
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(50, 8), (24, 300)])
def test_nested_equals_refits(estimator, shape):
    X, y, weights = problem(*shape)
    splits = list(fr.Folds(4).split(X))
    found = fr.cross_validate(estimator, X, y, weights, cv=4)
    assert_matches(found, by_refits(estimator, X, y, splits, weights), 1e-6)
    chosen = [clone(estimator).fit(X[t], y[t], weights[t]).alpha_ for t, _ in splits]
    assert_allclose([each["alpha"] for each in found.chosen], chosen, rtol=1e-6)
    assert "nested" in found.scheme


@pytest.mark.parametrize("estimator", [fr.RidgeCV(), fr.LassoCV(alphas=10, cv=3)], ids=str)
def test_nested_keeps_groups_whole_inside(estimator):
    X, y, _ = problem(60, 20)
    groups = np.arange(60) // 3
    found = fr.cross_validate(estimator, X, y, groups=groups, cv=GroupKFold(3))
    for choice, (train, _) in zip(found.chosen, GroupKFold(3).split(X, y, groups), strict=True):
        fit = clone(estimator).fit(X[train], y[train], groups=groups[train])
        assert choice == {"alpha": pytest.approx(fit.alpha_)}


def test_nesting_removes_the_optimism_of_selection():
    """On pure noise, the least error of a curve is lower only because it was selected."""
    random, model, found = np.random.default_rng(0), fr.LassoCV(alphas=20, cv=5), []
    for _ in range(40):
        X, y = random.standard_normal((30, 20)), random.standard_normal(30)
        selected = clone(model).fit(X, y).result_.curve.mean.min()
        found.append(fr.cross_validate(model, X, y, cv=5).test_error - selected)
    assert np.mean(found) > 3 * np.std(found) / np.sqrt(40)


def test_nested_search_with_weights_and_groups():
    X, y, weights = problem()
    groups, grid = np.arange(60) // 4, {"ridge__alpha": [0.1, 10, 1000]}
    model = make_pipeline(StandardScaler(), linear_model.Ridge())
    search = GridSearchCV(model, grid, cv=GroupKFold(2))
    found = fr.cross_validate(search, X, y, weights, groups=groups, cv=GroupKFold(3))
    for index, (train, test) in enumerate(GroupKFold(3).split(X, y, groups)):
        each = {f"{step}__sample_weight": weights[train] for step in model.named_steps}
        fit = clone(search).fit(X[train], y[train], groups=groups[train], **each)
        error = np.average((y - fit.predict(X))[test] ** 2, weights=weights[test])
        assert_allclose(found.fold_errors[index], error)
        assert found.chosen[index] == fit.best_params_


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


def test_nested_on_moments_selects_on_the_other_folds():
    X, y, _ = problem(60, 20)
    alphas, labels = np.geomspace(0.01, 100, 9), fr.Folds(4).labels(60)
    found = fr.cross_validate(fr.RidgeCV(alphas), fr.Moments.from_data(X, y, folds=4))
    for fold, (train, test) in enumerate(fr.Folds(4).split(X)):
        inner = list(LeaveOneGroupOut().split(train, groups=labels[train]))
        options = {"cv": inner, "scoring": "neg_mean_squared_error"}
        fit = linear_model.RidgeCV(alphas, **options).fit(X[train], y[train])
        assert found.chosen[fold]["alpha"] == pytest.approx(fit.alpha_)
        assert_allclose(found.fold_errors[fold], np.mean((y - fit.predict(X))[test] ** 2))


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


def test_a_chosen_degree_or_size_is_reported():
    random = np.random.default_rng(0)
    X = random.standard_normal((90, 2))
    y = X[:, 0] ** 2 + 5 * X[:, 0] + 0.01 * random.standard_normal(90)
    by_degree = fr.cross_validate(fr.PolynomialRegression("cv", rule="1se"), X, y, cv=2)
    assert by_degree.chosen == ({"degree": 2},) * 2
    assert "nested" in by_degree.scheme
    assert fr.cross_validate(fr.SubsetRegression(criterion="bic"), X, y, cv=2).chosen[0]["size"] < 3
    assert not fr.cross_validate(fr.PolynomialRegression(2), X, y, cv=2).chosen


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": 2, "force": "v"},
        {"method": "forward", "cv": 3, "rule": "1se"},
        {"criterion": "cv", "max_size": 2},
        {"exclude": "u", "fit_intercept": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_search_for_subsets_equals_refits(options, loss):
    X, y, weights = frame_with_rare_levels()
    model, function = fr.SubsetRegression(**options), np.square if loss == "squared" else np.abs
    expected = by_refits(model, X, y, fr.Folds(4).split(X), weights, function)
    found = fr.cross_validate(model, X, y, weights, cv=4, loss=loss)
    assert_matches(found, expected)
    assert found.route == ("refits" if model.exclude else "summaries")
    if loss == "squared":
        summarised = fr.cross_validate(model, fr.Moments.from_data(X, y, weights, folds=4))
        assert len(summarised.chosen) == (0 if model.size else 4)
        if model.cv is model.criterion is None:
            assert_matches(summarised, expected)


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "pipeline"])
def test_groups_do_not_change_how_a_subset_is_chosen(wrap):
    X, y, _ = problem()
    model, groups = fr.SubsetRegression(criterion="aic"), np.arange(60) // 4
    found = fr.cross_validate(wrap(model), X, y, groups=groups, cv=GroupKFold(3))
    assert_matches(found, by_refits(model, X, y, GroupKFold(3).split(X, y, groups)))
