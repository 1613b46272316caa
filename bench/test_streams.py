import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import stream_jobs
from numpy.testing import assert_allclose
from racing import Row
from sklearn import linear_model

import fastreg as fr

MOST_MEGABYTES = 600
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")


def sample(n_rows):
    random = np.random.default_rng(0)
    X = random.standard_normal((20, n_rows))
    y = np.einsum("j,jr->r", stream_jobs.COEF, X) + random.standard_normal(n_rows)
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(X)} | {"y": y})


def write(path, table, kind, copies=1):
    """Parquet as polars saves it is zstd; as pandas and pyarrow save it, snappy."""
    if kind == "CSV":
        with path.open("wb") as file:
            table.head(0).write_csv(file)
            text = table.write_csv(include_header=False, float_precision=7).encode()
            for _ in range(copies):
                file.write(text)
    elif kind == "zstd Parquet":
        pl.concat([table] * copies).write_parquet(path)
    else:
        pq.write_table(pl.concat([table] * copies).to_arrow(), path)
    with path.open("rb+") as file:
        os.fsync(file.fileno())  # or the first contestant shares its cores with the writing back
    return path


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "rows"
    (tmp_path / "rows").unlink(missing_ok=True)


@pytest.fixture
def table(tiny):
    return sample(500 if tiny else 4_000_000)


def test_csv_to_a_summary(race, path, table):
    write(path, table, "CSV")

    def ours():
        fit = fr.ols(fr.scan(path, "y"))
        assert "R-squared" in str(fit.summary())
        return fit.coef

    def theirs():
        frame = pd.read_csv(path)
        y = frame.pop("y")
        return linear_model.Ridge(1e-9).fit(frame, y).coef_

    rivals = {"pandas `read_csv`, scikit-learn `Ridge`": theirs}
    job = "CSV to an OLS summary, 4,000,000 x 20"
    race(job, ours, rivals, lambda a, b: assert_allclose(a, b, atol=1e-9), 2)


@pytest.mark.parametrize("kind", ["CSV", "zstd Parquet", "snappy Parquet"])
def test_file_to_lasso_cv(race, path, table, kind):
    write(path, table, kind)
    readers = {"polars": pl.read_parquet, "pyarrow": pq.read_table}
    if kind == "CSV":
        readers = {"polars": pl.read_csv, "pyarrow": pyarrow.csv.read_csv}
    rivals = {
        f"{name}, only reading": lambda read=read: len(read(path)) for name, read in readers.items()
    }
    in_memory = fr.LassoCV(cv=10).fit(table, "y")

    def check(model, n_rows):
        assert model.result_.n_obs == n_rows
        assert_allclose(model.coef_, in_memory.coef_, atol=1e-6)

    job = f"{kind} to a 10-fold `LassoCV`, 4,000,000 x 20"
    race(job, lambda: fr.LassoCV(cv=10).fit(fr.scan(path, "y")), rivals, check, 1 / 1.25)


def in_a_new_process(job, argument):
    command = [sys.executable, "-P", stream_jobs.__file__, job, str(argument)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def growth(race, job, small_argument, large_argument):
    """Each size is run once."""
    small = in_a_new_process(job, small_argument)
    large = race.benchmark.pedantic(in_a_new_process, (job, large_argument()), rounds=1)
    assert large["megabytes"] < min(MOST_MEGABYTES, 1.25 * small["megabytes"])
    return small, large


def add_row(race, job, small, large, note=""):
    factor = large["n_obs"] // small["n_obs"]
    note = f"peak memory {small['megabytes']} MB, then {large['megabytes']} MB{note}"
    rival = f"{factor} times the time for 1/{factor} of the rows"
    race.rows.append(Row(job, large["seconds"], rival, factor * small["seconds"], None, None, note))


@on_linux
@pytest.mark.parametrize(("kind", "n_rows"), [("CSV", 1_820_000), ("snappy Parquet", 2_320_000)])
def test_memory_is_flat(race, path, tiny, kind, n_rows):
    table = sample(500 if tiny else n_rows)
    write(path, table, kind)
    small, large = growth(race, "fit_file", path, lambda: write(path, table, kind, 10))
    assert large["n_obs"] == 10 * len(table)
    assert_allclose(large["coef"], stream_jobs.COEF, atol=10 / len(table) ** 0.5)
    add_row(race, f"{kind} to `lasso_cv`, {path.stat().st_size / 1e9:.1f} GB", small, large)


@on_linux
def test_a_billion_rows(race, tiny):
    n_rows = 200_000 if tiny else 1_000_000_000
    small, large = growth(race, "fit_generated", n_rows // (2 if tiny else 100), lambda: n_rows)
    assert (large["n_obs"], large["covered_jointly"]) == (n_rows, 21)
    note = (
        f"; all 21 true values in their joint 95% intervals, {large['covered']} in their own; "
        f"largest error {large['error']:.0e}"
    )
    add_row(race, f"`ols`, {n_rows:,} generated rows x 20", small, large, note)
