"""Choosing the size on held-out rows, and greedy search by refitting."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import least_norm
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from subset_oracles import Enumeration, subset_problem

import fastreg as fr


def held_out_errors(X, y, weights, train, test, method):
    oracle = Enumeration(X[train], y[train], weights[train])
    sizes = range(X.shape[1] + 1)
    path = oracle.forward(sizes[-1]) if method == "forward" else None
    for size in sizes:
        columns = list(path[size] if path else oracle.of_size(size)[0][2])
        predicted = np.average(y[train], weights=weights[train])
        if columns:
            coef, intercept = least_norm(X[train][:, columns], y[train], weights[train])
            predicted = intercept + X[test][:, columns] @ coef
        yield np.average((y[test] - predicted) ** 2, weights=weights[test])


@pytest.mark.parametrize("method", ["exhaustive", "forward"])
@pytest.mark.parametrize("cv", [fr.Folds(4), TimeSeriesSplit(2), GroupKFold(3)], ids=repr)
def test_the_search_is_repeated_in_each_fold(method, cv):
    X, y = subset_problem("correlated", 7, seed=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    groups = np.arange(len(y)) // 4 if isinstance(cv, GroupKFold) else None
    errors = np.array(
        [list(held_out_errors(X, y, weights, *pair, method)) for pair in cv.split(X, y, groups)]
    )
    found = fr.best_subset(X, y, weights, method=method, cv=cv, groups=groups)
    assert_allclose(found.held_out.fold_errors, errors.T, rtol=1e-9)
    mean, stderr = errors.mean(axis=0), errors.std(axis=0, ddof=1) / len(errors) ** 0.5
    assert found.size == mean.argmin()
    assert found.chosen.columns == fr.best_subset(X, y, weights, method=method).subsets[found.size]
    sparing = fr.best_subset(X, y, weights, method=method, cv=cv, groups=groups, rule="1se")
    assert sparing.size == np.argmax(mean <= mean.min() + stderr[mean.argmin()])


@pytest.mark.parametrize(
    ("n", "p", "method"), [(20, 17, "exhaustive"), (60, 57, "stepwise"), (60, 45, "backward")]
)
def test_the_default_takes_little_noise_when_columns_near_the_rows(n, p, method):
    random, extras = np.random.default_rng(0), []
    for _ in range(10):
        X = random.standard_normal((n, p))
        y = X[:, :3] @ [4, -4, 4] + random.standard_normal(n)
        chosen = fr.best_subset(X, y, method=method).chosen.columns
        assert chosen[:3] == (0, 1, 2)
        extras.append(len(chosen) - 3)
    assert np.mean(extras) <= 1.5


@pytest.mark.parametrize("p", [140, 160])
def test_the_default_keeps_many_strong_columns(p):
    random = np.random.default_rng(0)
    X = random.standard_normal((150, p))
    y = X[:, :28].sum(axis=1) + 0.5 * random.standard_normal(150)
    chosen = fr.best_subset(X, y, method="stepwise", max_size=50).chosen.columns
    assert chosen[:28] == tuple(range(28)) and len(chosen) <= 31


def test_validation_set():
    X, y = subset_problem("chain", 7, seed=1, n=80)
    weights, train, test = np.linspace(1, 3, 80), np.arange(50), np.arange(50, 80)
    expected = list(held_out_errors(X, y, weights, train, test, "exhaustive"))
    held = X[test], y[test], weights[test]
    for validation in (held, fr.Moments.from_data(*held)):
        found = fr.best_subset(X[train], y[train], weights[train], validation=validation)
        assert_allclose(list(found.scores().values()), expected, rtol=1e-9)
        assert (found.size, found.criterion) == (np.argmin(expected), "validation")


def frame_with_a_rare_level(n=60):
    X, y = subset_problem("independent", 4, seed=2, n=n)
    frame = pd.DataFrame(X + 1e6, columns=list("abcd"))
    frame["kind"] = ["aa" if row == n - 1 else "uvw"[row % 3] for row in range(n)]
    return frame.assign(y=y + 4 * (frame["kind"] == "v"))


@pytest.mark.filterwarnings("ignore::fastreg.UnseenLevelWarning")
def test_held_out_rows_are_scored_as_predict_would():
    frame = frame_with_a_rare_level()
    train, test = frame[:40], frame[40:]
    by_validation = fr.best_subset(train, "y", exclude="b", validation=test[test.columns[::-1]])
    by_split = fr.best_subset(frame, "y", exclude="b", cv=[(np.arange(40), np.arange(40, 60))])
    for size in range(5):
        error = np.mean((by_validation.model(size).predict(test) - test["y"]) ** 2)
        assert by_validation.scores()[size] == pytest.approx(error, rel=1e-8)
        assert by_split.scores()[size] == pytest.approx(error, rel=1e-8)


def test_moments_and_scans_stand_in_for_the_rows(tmp_path):
    frame = frame_with_a_rare_level()
    frame.to_parquet(path := tmp_path / "rows.parquet")
    options = {"cv": 5, "exclude": ["a"], "force": ["d"]}
    expected = fr.best_subset(frame, "y", **options)
    for rows in (fr.Moments.from_data(frame, "y", folds=5), fr.scan(path, target="y")):
        found = fr.best_subset(rows, **options)
        assert found.names == expected.names
        assert_allclose(found.held_out.fold_errors, expected.held_out.fold_errors, rtol=1e-8)
        assert_allclose(found.predict(fr.scan(path, target="y")), expected.predict(frame))


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_refits_agree_with_scikit_learn(method):
    X, y = subset_problem("independent", 5, seed=5)
    options = {"estimator": KNeighborsRegressor(3), "scoring": "neg_mean_absolute_error"}
    found = fr.best_subset(X, y, method=method, size=2, cv=KFold(3), **options)
    theirs = SequentialFeatureSelector(n_features_to_select=2, direction=method, cv=3, **options)
    assert list(found.chosen.columns) == list(theirs.fit(X, y).get_support(indices=True))
    scores = cross_val_score(X=X[:, found.chosen.columns], y=y, cv=3, **options)
    assert_allclose(found.held_out.fold_errors[-1], -scores)


def test_scoring_alone_refits_least_squares_on_a_frame():
    frame = frame_with_a_rare_level()[:-1].assign(w=np.arange(59) % 4)
    found = fr.best_subset(
        frame[:40],
        "y",
        "w",
        method="stepwise",
        scoring="neg_mean_squared_error",
        validation=(frame[40:], "y", "w"),
    )
    residuals = found.predict(frame[40:]) - frame["y"][40:]
    error = np.average(residuals**2, weights=frame["w"][40:])
    assert min(found.scores().values()) == pytest.approx(error)
    assert "kind" in found.chosen.names


@pytest.mark.parametrize(("method", "size"), [("forward", 1), ("stepwise", 1), ("backward", 6)])
def test_refits_stop_at_the_time_limit(method, size):
    X, y = subset_problem("independent", 6, seed=0)
    with pytest.warns(fr.ConvergenceWarning, match="incomplete"):
        found = fr.best_subset(
            X, y, method=method, estimator=LinearRegression(), cv=2, max_size=3, time_limit=0
        )
    assert (list(found.subsets), found.optimal) == ([size], False)


@pytest.fixture
def records():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.standard_normal((90, 3)), columns=["a", "b", "c"])
    frame.insert(0, "y", frame.a - frame.c + rng.standard_normal(90))
    frame.insert(1, "id", [f"row {index}" for index in range(90)])
    return frame.assign(day=pd.date_range("2020", periods=90), w=rng.uniform(0.1, 3, 90))


@pytest.mark.parametrize("exclude", [["id", "day"], [0, 4]])
@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"method": "forward", "scoring": "r2"}])
def test_excluded_columns_may_hold_anything(records, exclude, options):
    found = fr.best_subset(records, "y", "w", exclude=exclude, **options)
    expected = fr.best_subset(records[["a", "b", "c"]], records.y, records.w, **options)
    assert found.names == expected.names
    assert found.subsets[2] == (1, 3)
    assert_allclose(found.predict(records), expected.predict(records))


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_a_validation_frame_is_read_as_the_training_frame(records, scoring):
    train, test = records[:60].drop(columns=["id", "day"]), records[60:].copy()
    test.loc[60, "a"] = test.loc[61, "y"] = np.nan
    options = {"method": "forward", "scoring": scoring, "missing": "drop"}
    found = fr.best_subset(train, "y", "w", validation=test, **options)
    columns, test = ["a", "b", "c"], test[2:]
    model = LinearRegression().fit(train[columns], train.y, train.w)
    errors = (test.y - model.predict(test[columns])) ** 2
    assert_allclose(found.held_out.mean[-1], np.average(errors, weights=test.w))


def test_a_validation_set_takes_its_categories_from_the_training_rows(records):
    frame = records[["y", "a"]].assign(code=np.arange(90) % 3)
    train, test = frame[:60], frame[60:]
    expected = fr.best_subset(train, "y", categorical="code", validation=test).held_out.mean
    scanned = fr.scan(train, target="y", categorical=["code"])
    for validation in ((test, "y"), fr.scan(test, target="y")):
        assert_allclose(fr.best_subset(scanned, validation=validation).held_out.mean, expected)


@pytest.mark.parametrize("columns", [[0], [0, 1, 2, 0], None])
def test_refits_check_the_validation_set(records, columns):
    X, y = records[["a", "b", "c"]].to_numpy(), records.y
    validation = (X[:, columns], y) if columns else fr.Moments.from_data(X, y)
    with pytest.raises(ValueError, match=r"validation: .*(columns|needs the rows)"):
        fr.best_subset(X, y, method="forward", scoring="r2", validation=validation)


def test_choices_that_the_search_cannot_make_are_refused(records):
    X, y = records[["a", "b", "c"]], records.y
    with pytest.raises(ValueError, match="needs cv"):
        fr.best_subset(X, y, rule="1se")
    with pytest.raises(ValueError, match="kept only the best by bic"):
        fr.best_subset(X, y, criterion="bic").model("aic")


def test_a_listed_target_and_row_labels_have_no_position():
    columns = ["y", "__index_level_0__", "a", "b", "c"]
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 5)), columns=columns)
    options = {"exclude": [1], "validation": frame[30:]}
    found, expected = (fr.best_subset(frame[:30], y, **options) for y in (["y"], "y"))
    assert found.names[2] == ("a", "c") and found.rss == expected.rss
    assert_allclose(found.rss[2], fr.ols(frame[["a", "c"]][:30], frame.y[:30]).rss)
    assert_allclose(found.held_out.mean, expected.held_out.mean)
