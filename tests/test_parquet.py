"""Parquet files and folders as their writers leave them."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracles import assert_close
from scan_data import assert_fits, sales, small_batches  # noqa: F401

import fastreg as fr

TABLE = sales()
ARROW = pa.Table.from_pandas(TABLE)


@pytest.fixture(autouse=True, params=["joined", "in batches"])
def route(request):
    if request.param == "in batches":
        request.getfixturevalue("small_batches")


def test_a_partitioned_folder_has_its_keys_as_columns(tmp_path):
    pq.write_to_dataset(ARROW, tmp_path, partition_cols=["region"])
    columns = ["size", "rooms", "region", "age"]
    assert_fits(fr.ols(fr.scan(tmp_path, "price", columns=columns)), TABLE)


def test_dates_in_parquet(tmp_path):
    offsets, path = np.arange(400) % 9, tmp_path / "a.parquet"
    days = np.datetime64("2024-01-01") + offsets.astype("m8[D]")
    pq.write_table(pa.table({"day": days, "text": days.astype(str), "y": 3.0 * offsets}), path)
    assert_close(fr.ols(fr.scan(path, "y", columns="day")).coef, [3])
    with pytest.raises(ValueError, match="'text' holds dates"):
        fr.ols(fr.scan(path, "y", columns="text"))
    for name in ("day", "text"):
        fit = fr.ols(fr.scan(path, "y", columns=name, categorical=name))
        assert fit.names[0] == f"{name}[2024-01-02]"
        assert_close(fit.predict(fr.scan(path)), 3.0 * offsets)


def test_partition_keys_may_be_in_the_files_too(tmp_path):
    pl.from_arrow(ARROW).write_parquet(tmp_path, partition_by=["region", "rooms"])
    assert_fits(fr.ols(fr.scan(tmp_path, "price")), TABLE)


def test_the_first_partition_does_not_settle_the_columns(tmp_path):
    table = TABLE.assign(size=TABLE["size"].where(TABLE.index >= 200, TABLE["size"] // 1))
    parts = table[:9].drop(columns="age"), table[9:200].astype({"size": int}), table[200:]
    for key, part in enumerate(parts):
        (tmp_path / f"part={key}").mkdir()
        part.to_parquet(tmp_path / f"part={key}" / "0.parquet")
    rows = fr.scan(tmp_path, "price", columns=list(TABLE))
    assert_fits(fr.ols(rows), table[9:])
    assert rows.missing_counts() == {"age": 9}


def test_many_small_files_of_several_forms_keep_their_order(tmp_path):
    for index, start in enumerate(range(0, 420, 20)):  # the last is empty
        part = TABLE[start : start + 20]
        part = part.astype({"rooms": float}) if index in (4, 5) else part
        part = part.iloc[:, ::-1] if index in (5, 6, 7) else part
        part.to_parquet(tmp_path / f"{index:02}.parquet", row_group_size=7 + index)
    (tmp_path / "_SUCCESS").touch()
    assert_fits(fit := fr.ols(fr.scan(tmp_path, "price")), TABLE)
    assert_close(fit.predict(fr.scan(tmp_path)), fit.predict(TABLE))


def test_dates_as_levels_in_files_that_order_their_columns_differently(tmp_path):
    frame = pd.DataFrame({"day": pd.to_datetime([0, 1] * 4, unit="D"), "x": [0, 0, 1, 1] * 2})
    frame["y"] = 5 * frame.x + [0, 3] * 4
    frame.to_parquet(tmp_path / "a")
    frame.iloc[:, ::-1].to_parquet(tmp_path / "b")
    assert_close(fr.ols(fr.scan(tmp_path, "y", categorical="day")).coef, [3, 5])


def test_numbers_that_pandas_called_a_category_stay_one(tmp_path):
    frame = pd.DataFrame({"code": pd.Categorical([1, 2, 3] * 9), "y": [0.0, 7.0, 2.0] * 9})
    frame.to_parquet(tmp_path / "a")
    assert_close(fr.ols(fr.scan(tmp_path, "y")).coef, [7, 2])


def test_dictionaries_that_together_outgrow_their_codes(tmp_path):
    levels = [[f"{group}-{level}" for level in range(100)] * 2 for group in "ab"]
    tables = [pa.table(pd.DataFrame({"g": pd.Categorical(each)})) for each in levels]
    table = pa.concat_tables(tables).append_column("y", [y := np.repeat([1.0, 4.0], 200)])
    pq.write_table(table, tmp_path / "a", row_group_size=200)
    for rows in (table, fr.scan(tmp_path)):
        assert_close(fr.ols(rows, "y").predict(rows), y)


@pytest.mark.parametrize("folder", ["plain", "key=1"])
def test_far_dates_as_spark_writes_them(tmp_path, folder):
    days = [datetime(2020, 1, 1), datetime(2021, 1, 1), datetime(9999, 12, 31)]
    table = pa.table({"day": days, "y": [2 * day.toordinal() for day in days]})
    (tmp_path / folder).mkdir()
    pq.write_table(table, tmp_path / folder / "a", flavor="spark", store_schema=False)
    assert_close(fr.ols(fr.scan(tmp_path, "y", columns="day")).coef, [2])


DAYS = pd.to_datetime(["2024-03-01", "2024-03-02", "2024-03-05"])


def parts_with_days(folder, columns):
    for at, column in enumerate(columns):
        pq.write_table(pa.table({"day": column, "y": [10, 12, 18]}), folder / f"{at}.parquet")
    return fr.scan(folder, target="y")


@pytest.mark.parametrize("other", [[20240301, 20240302, 20240305], [None, 1.7e9, 2e9], DAYS - DAYS])
@pytest.mark.parametrize("order", [1, -1])
def test_dates_in_one_file_and_something_else_in_another(tmp_path, other, order):
    rows = parts_with_days(tmp_path, [DAYS, [np.nan] * 3, other][::order])
    with pytest.raises(ValueError, match=r"'day' holds .* in one part of the data and .* another"):
        fr.ols(rows)


@pytest.mark.parametrize("order", [1, -1])
def test_dates_may_differ_in_unit_or_be_all_missing_in_a_file(tmp_path, order):
    columns = [[np.nan] * 3, DAYS, DAYS.date, pa.nulls(3), DAYS.as_unit("ms").tz_localize("UTC")]
    fit = fr.ols(parts_with_days(tmp_path, columns[::order]))
    assert fit.n_obs == 9
    assert fit.coef[0] == pytest.approx(2)
