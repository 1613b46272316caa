"""pandas, polars and Arrow: names, types, gaps and categories."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import assert_close, assert_same_fit, by_svd, problem

import fastreg as fr
from fastreg.data import columns

OFFSETS = np.arange(60) * 7 % 31
DAYS = [date(2024, 1, 1) + timedelta(int(offset)) for offset in OFFSETS]
NEW_YEAR = (date(2024, 1, 1) - date(1970, 1, 1)).days


def in_chunks(columns):
    """Each column is cut at its own rows."""
    arrays = [pa.array(values) for values in columns.values()]
    cut = [
        pa.chunked_array([a[: j + 1], a[:0], a[j + 1 : 37], a[37:]]) for j, a in enumerate(arrays)
    ]
    return pa.table(cut, names=list(columns))


MAKERS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: in_chunks(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars chunks": lambda columns: pl.from_arrow(in_chunks(columns), rechunk=False),
    "Arrow batch": pa.record_batch,
    "Arrow chunks": in_chunks,
}


@pytest.fixture(params=MAKERS)
def make(request, monkeypatch):
    """Text in chunks takes the route of a long column."""
    if "chunks" in request.param:
        monkeypatch.setattr(columns, "FEW_ROWS", 0)
    return MAKERS[request.param]


@pytest.fixture
def data():
    X, y, weights = problem(p=2)
    return {
        "size": X[:, 0].tolist(),
        "town": ["york", "bath", "bath", "hull"] * 15,
        "rooms": np.round(3 * X[:, 1]).astype(int).tolist(),
        "new": (weights > 1).tolist(),
        "price": y.tolist(),
    }


def encoded(data, levels=("hull", "york")):
    towns = [[town == level for town in data["town"]] for level in levels]
    return np.column_stack([data["size"], *towns, data["rooms"], data["new"]]).astype(float)


@pytest.mark.kernels
def test_names_and_types(make, data):
    frame = make(data)
    fit = fr.ols(frame, "price")
    assert fit.names == ("size", "town[hull]", "town[york]", "rooms", "new")
    assert_same_fit(fit, by_svd(encoded(data), data["price"]))
    shuffled = make({"when": [date(2020, 1, 1)] * 60, **dict(reversed(data.items()))})
    assert_close(fit.predict(shuffled), fit.intercept + encoded(data) @ fit.coef)
    assert fit.predict(frame[:0]).shape == (0,)


def test_target_and_weights_as_series_or_names(make, data):
    weights = problem()[2]
    frame = make(data | {"w": weights.tolist()})
    expected = by_svd(encoded(data), data.pop("price"), weights)
    assert_same_fit(fr.ols(frame, "price", "w"), expected)
    assert_same_fit(fr.ols(make(data), frame["price"], frame["w"]), expected)
    assert_close(
        fr.ols(make(data), make({"a": frame["price"].to_numpy()}), weights).coef, [expected.coef]
    )


@pytest.mark.kernels
def test_nulls(make, data):
    data["town"][10:13] = [None] * 3
    X, y = encoded(data, ("hull", "york", None)), np.array(data["price"])
    data["size"][0] = data["rooms"][1] = data["new"][2] = data["price"][3] = None
    with pytest.raises(ValueError, match=r"NaN in column 'size', row 0.*missing=.drop"):
        fr.ols(make(data), "price")
    fit = fr.ols(make(data), "price", missing="drop")
    assert (fit.n_dropped, fit.names[3]) == (4, "town[<missing>]")
    assert_same_fit(fit, by_svd(X[4:], y[4:]))
    assert_close(fit.predict(make(data)), np.r_[[np.nan] * 3, fit.intercept + X[3:] @ fit.coef])
    assert np.isnan(fit.predict(make(data), "prediction").upper).sum() == 3


def test_one_row_of_nulls_at_predict(make, data):
    data["town"][0] = None
    fit = fr.ols(make(data), "price", missing="drop")
    row = {name: values[:1] for name, values in data.items()}
    assert_close(fit.predict(make(row)), fit.predict(make(data))[:1])
    assert np.isnan(fit.predict(make(row | {"size": [None]}))).all()


def test_unseen_level_gets_the_average_effect(make, data):
    fit = fr.ols(make(data), "price")
    X = encoded(data)
    X[0, 1:3], data["town"][0] = X[:, 1:3].mean(axis=0), "ely"
    with pytest.warns(fr.UnseenLevelWarning, match="'town'.*'ely'"):
        assert_close(fit.predict(make(data)), fit.intercept + X @ fit.coef)
    with pytest.raises(ValueError, match=r"'town'.*'ely'"):
        fit.predict(make(data), unknown="error")


def test_reference_level(make, data):
    fit = fr.ols(make(data), "price", reference={"town": "york"})
    assert_same_fit(fit, by_svd(encoded(data, ("bath", "hull")), data["price"]))
    with pytest.raises(ValueError, match="no rows with level 'ely'"):
        fr.ols(make(data), "price", reference={"town": "ely"})


def test_declared_order_sets_the_reference_and_unused_levels_vanish(data):
    order = ["ely", "york", "hull", "bath"]
    declared = pd.DataFrame(data).astype({"town": pd.CategoricalDtype(order, ordered=True)})
    for frame in (declared, pa.table(declared), pl.DataFrame(data).cast({"town": pl.Enum(order)})):
        fit = fr.ols(frame, "price", cov_type="HC0")
        assert fit.names[1:3] == ("town[hull]", "town[bath]")
        assert_close(fit.coef, by_svd(encoded(data, order[2:]), data["price"]).coef)


def test_dictionaries_without_an_order_are_sorted(data):
    pieces = [pa.array(data["town"][:1]), pa.array(data["town"][1:])]
    coded = pa.chunked_array([piece.dictionary_encode() for piece in pieces])
    for frame in (
        pa.table(data | {"town": coded}),
        pl.DataFrame(data).cast({"town": pl.Categorical}),
    ):
        assert_same_fit(fr.ols(frame, "price"), by_svd(encoded(data), data["price"]))


def test_one_library_predicts_for_another(make, data):
    fit = fr.ols(pd.DataFrame(data), "price", categorical="new")
    assert_close(fit.predict(make(data)), fit.intercept + encoded(data) @ fit.coef)


def test_object_array_with_text(data):
    X = pd.DataFrame(data).drop(columns="price").to_numpy()
    fit = fr.ols(X, data["price"], categorical=[1])
    assert_same_fit(fit, by_svd(encoded(data), data["price"]))
    assert_close(fit.predict(X), fit.intercept + encoded(data) @ fit.coef)


NOONS = [datetime.combine(day, time(12)) for day in DAYS]
TIMES = {
    "dates": (DAYS, NEW_YEAR),
    "times": (NOONS, NEW_YEAR + 0.5),
    "zoned": ([noon.replace(tzinfo=UTC) for noon in NOONS], NEW_YEAR + 0.5),
    "durations": ([timedelta(int(offset), hours=6) for offset in OFFSETS], 0.25),
}


@pytest.mark.parametrize("kind", TIMES)
def test_dates_are_days_since_1970(make, kind):
    (times, origin), y = TIMES[kind], problem()[1]
    frame = make({"day": [None, *times[1:]]})
    fit = fr.ols(frame, y, missing="drop")
    assert_same_fit(fit, by_svd((origin + OFFSETS)[1:, None], y[1:]))
    assert_close(fit.predict(frame), np.r_[np.nan, fit.predict(origin + OFFSETS[1:])])


def test_the_unit_and_zone_of_a_date_do_not_matter():
    days = np.array(DAYS, "datetime64[D]")
    fit = fr.ols(days, 2.0 * OFFSETS)
    index = pd.DatetimeIndex(days)
    zoned = index.tz_localize(UTC).tz_convert(timezone(timedelta(hours=5)))
    for same in (days.astype("M8[ns]"), index, zoned, index.to_period("D"), pl.Series(days)):
        assert fit.predict(same) == pytest.approx(2 * OFFSETS, abs=1e-8)
    assert fit.predict(np.array(["2024-02"], "M8[M]")) == pytest.approx([62])


def test_dates_as_levels_match_their_text(make):
    y = problem()[1]
    fit = fr.ols(make({"day": DAYS}), y, categorical="day")
    assert fit.names[:2] == ("day[2024-01-02]", "day[2024-01-03]")
    means = pd.Series(y).groupby(OFFSETS).transform("mean").to_numpy()
    assert_close(fit.predict(make({"day": DAYS})), means)
    assert_close(fit.predict(make({"day": list(map(str, DAYS))})), means)


def test_decimals(make):
    X, y, _ = problem(p=1)
    frame = make({"cost": [Decimal(f"{value:.2f}") for value in X[:, 0]]})
    assert_same_fit(fr.ols(frame, y), by_svd(X.round(2), y))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [3, 2, 1, 0], [0, 2, 3]])
def test_views_of_one_matrix(order, columns):
    X, y, _ = problem()
    X = np.asarray(X, order=order)
    frame = pd.DataFrame({j: X[:, j] for j in columns}, copy=False)
    assert_same_fit(fr.ols(frame, y), by_svd(X[:, columns], y))


def test_numbered_columns_are_matched_by_label():
    X, y, _ = problem()
    frame = pd.DataFrame(X, columns=[2019, 2020, 2021, 2022])
    fit = fr.ols(frame, y)
    assert fit.names == ("2019", "2020", "2021", "2022")
    assert_close(fit.predict(frame.iloc[:, ::-1]), fit.predict(X))
    assert_close(fit.predict(pd.DataFrame(X)), fit.predict(X))


def test_odd_pandas_labels_and_types():
    X, y, _ = problem()
    expected = by_svd(X, y)
    levels = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["a", "b"], ["c", "d"]]))
    for frame in (
        levels,
        pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        pd.DataFrame(X.astype(">f8")),
    ):
        assert_same_fit(fr.ols(frame, pd.Series(y, name=("a", 1))), expected)
    assert fr.ols(pd.Series(X[:, 0], name="age"), y).names == ("age",)


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "int64[pyarrow]"])
def test_lone_nullable_column(dtype):
    frame = pd.DataFrame({"a": pd.array([0, 1, None, 1], dtype)})
    assert_close(fr.ols(frame, [1, 2, 9, 4], missing="drop").coef, [2])


def test_bad_frames(make, data):
    fit = fr.ols(make(data), "price")
    for call, message in [
        (lambda: fr.ols(make(data), "prices"), "did you mean 'price'"),
        (lambda: fr.ols(make(data), "town"), "y must hold numbers.*'town'"),
        (lambda: fr.ols(make(data | {"id": list(map(str, range(60)))}), "price"), "'id' is text"),
        (lambda: fr.ols(make(data | {"at": [time(10)] * 60}), "price"), "'at' of X has type"),
        (lambda: fr.ols(make(data | {"day": DAYS}), "day"), "'day' of y .* such as days"),
        (lambda: fr.ols(make(data | {"q": ["2024Q1", "2024Q2"] * 30}), "price"), "'q' holds dates"),
        (lambda: fr.ols(make(data)[:0], "price"), "X is empty"),
        (lambda: fr.ols(make({"price": data["price"]}), "price"), "X is empty"),
        (lambda: fit.predict(make({"size": data["size"]})), "lacks columns.*'town'"),
        (lambda: fit.predict(make(data | {"size": data["town"]})), "'size' of X holds text"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_ambiguous_frames():
    X, y, _ = problem(p=2)
    for labels in (["a", "a"], [1, "1"]):
        with pytest.raises(ValueError, match="several columns named"):
            fr.ols(pd.DataFrame(X, columns=labels), y)
    with pytest.raises(TypeError, match="'a' of X mixes types"):
        fr.ols(pd.DataFrame({"a": [1, "x"] * 30}), y)
    with pytest.raises(TypeError, match="must name columns of this LazyFrame"):
        fr.ols(pl.LazyFrame(X), y)


def test_numbered_columns_are_not_matched_out_of_order():
    X = np.random.default_rng(0).standard_normal((20, 3))
    frame, y = pd.DataFrame(X), X @ [1, 2, 3]
    assert fr.ols(frame[[2, 1, 0]], y).predict(frame) == pytest.approx(y)
    assert fr.ols(frame[[2, 0]], X[:, 2]).predict(frame) == pytest.approx(X[:, 2])
    with pytest.raises(ValueError, match="numbered out of order"):
        fr.ols(frame, y).predict(frame[[2, 1, 0]])
    kept = fr.lasso(frame[[2, 1, 0]], y, 100, penalty_factor={2: 0}).coef != 0
    assert kept.tolist() == [True, False, False]


def test_numbered_columns_of_batches_are_not_mixed_up():
    X, y, _ = problem(p=3)
    frames = [pd.DataFrame(X), pd.DataFrame(X)[[2, 0, 1]]]
    for first, second in (frames, frames[::-1]):
        with pytest.raises(ValueError, match="out of order"):
            fr.Moments().update(first, y).update(second, y)
        fit = fr.ols(fr.scan([(first, y), (second, y)]), cov_type="HC0")
        assert_close(fit.coef, by_svd(first.to_numpy(), y).coef)


def test_a_list_of_names_is_several_targets():
    x = np.arange(9.0)
    frame = pd.DataFrame({"up": 2 * x, "x": x, "down": -x})
    for fit in (fr.ols(frame, ["down", "up"]), fr.Ridge(0).fit(frame, ["down", "up"]).result_):
        assert fit.names == ("x",) and fit.coef == pytest.approx(np.array([[-1], [2]]))
    with pytest.raises(ValueError, match="did you mean 'down'"):
        fr.ols(frame, ["dawn", "up"])
    with pytest.raises(TypeError, match="y must hold numbers, but it holds text"):
        fr.ols(frame, pd.Series([*"abcabcabc"], dtype="category"))


@pytest.mark.parametrize(
    "levels",
    [
        ["Decile 10", "Decile 20"],
        ["Market 12", "Marketing 101"],
        ["2019 Octavia", "2020 Octavia"],
        ["1:10", "1:20", "1:40"],
        ["08:00 - 10:00", "10:00 - 12:00"],
        ["20-20-20", "15-15-15"],
        ["8471.30.01", "8517.12.00"],
    ],
)
def test_categories_that_resemble_dates(levels):
    fit = fr.ols(pd.DataFrame({"g": np.resize(levels, 60)}), problem()[1])
    assert len(fit.coef) == len(levels) - 1


@pytest.mark.parametrize(
    "text",
    ["2024-03-01T09:30Z", "13/3/24", "3/13/2024 9:30", "Sept. 2024", "1 März 2024", "9:30 PM"],
)
def test_text_that_spells_a_date(text):
    with pytest.raises(ValueError, match="holds dates or times"):
        fr.ols(pd.DataFrame({"g": [text] * 60}), problem()[1])


def test_a_target_that_is_still_a_feature():
    X, noise, _ = problem(p=2)
    frame = pd.DataFrame({"a": np.exp(X[:, 0]), "b": X[:, 1], "g": list("uvw") * 20})
    for y in (frame.a, -np.log(frame.a), frame.a > frame.a.median(), frame.g == "v"):
        with pytest.warns(UserWarning, match=f"computed from column '{y.name}'"):
            fr.ols(frame, y)
    for y in (frame.b + noise, frame.a.shift(1, fill_value=0), frame.a.rename("other")):
        assert fr.ols(frame, y).n_obs == 60


def test_advice_for_the_habits_of_other_libraries():
    X, y, _ = problem(p=2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": ["u", "v"] * 30, "y": y})
    fit = fr.ols(frame, "y")
    for attempt, advice in [
        (lambda: fit.predict(frame.iloc[5]), "one row needs two dimensions"),
        (lambda: fr.ols(X, y).predict(X[0]), "one row needs two dimensions"),
        (lambda: fit.predict(frame.iloc[0].to_dict()), "X is a dict"),
        (lambda: fr.ols("y ~ a", frame), "no formulas"),
        (lambda: fr.glm(frame, "g", "binomial"), "y == 'u'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=advice):
            attempt()


@pytest.mark.parametrize("labels", [["a", "b", "c", "d"], [3, 2, 1, 0], None])
def test_a_frame_over_one_matrix_equals_one_of_separate_columns(labels):
    X, y, _ = problem()
    whole, y = pd.DataFrame(X, columns=labels), pd.Series(y, name="price")
    apart = pd.concat([whole[name].copy() for name in whole], axis=1)
    fit, expected = fr.ols(whole, y), fr.ols(apart, y)
    assert str(fit.summary()) == str(expected.summary())
    if labels:
        assert_close(fit.predict(whole[labels[::-1]].copy()), expected.predict(X))
    assert_close(fit.influence(whole, y).leverage, expected.influence(apart, y).leverage)


@pytest.mark.parametrize("kind", [int, Decimal])
def test_long_identifiers_beside_a_null_stay_apart(make, kind):
    ids = [kind(2**60), kind(2**60 + 1), None, kind(2**60 + 2)] * 15
    if make is pd.DataFrame or make is MAKERS["pandas nullable"]:  # they would round the list
        ids = pd.array(ids, "Int64" if kind is int else object)
    frame = make({"id": ids, "y": [1.0, 3.0, 9.0, 7.0] * 15})
    fit = fr.ols(frame, "y", categorical="id")
    assert fit.names == (f"id[{2**60 + 1}]", f"id[{2**60 + 2}]", "id[<missing>]")
    assert_close(fit.predict(frame)[:4], [1, 3, 9, 7])


def test_objects_of_one_type_are_refused_by_its_name_or_taken_as_levels(make):
    with pytest.raises(TypeError, match="'at' of X has type tuple"):
        fr.ols(pd.DataFrame({"at": [(1, 2), None, (3, 4)]}), [1, 2, 3])
    frame = make({"at": [time(1), time(2), None] * 20, "y": [1.0, 3.0, 9.0] * 20})
    assert_close(fr.ols(frame, "y", categorical="at").coef, [2, 8])


@pytest.mark.parametrize("convert", [pa.table, lambda frame: pl.from_arrow(pa.table(frame))])
def test_the_row_labels_of_pandas_are_no_feature(convert, data):
    frame = convert(pd.DataFrame(data, index=np.arange(60) ** 2))
    for rows in (frame, fr.scan(frame)):
        assert_close(fr.ols(rows, "price").coef, by_svd(encoded(data), data["price"]).coef)
