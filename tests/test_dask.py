"""Dask collections, on two worker processes of a cluster on the loopback interface."""

import io
import os
import signal
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.api as sm
from distributed import Client, LocalCluster
from oracles import assert_close, assert_same_fit, by_svd, problem
from scan_data import assert_fits, design, sales

import fastreg as fr
from fastreg.data.scan import pipeline

X, Y, WEIGHTS = problem(500)
CHUNKS = (0, 130, 1, 0, 69, *[20] * 15, 0)
TABLE = sales()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as started,
        Client(started, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with dask.config.set(scheduler=cluster.get):
        yield cluster


def assert_same_folds(moments, y):
    labels, folds = fr.Folds(4).labels(len(y)), moments.fold_sums()
    means = [folds.test(fold).means[-1] for fold in range(4)]
    assert_close(means, [y[labels == fold].mean() for fold in range(4)])


def test_arrays_with_empty_and_unaligned_chunks(client):
    lazy = da.from_array(X, (CHUNKS, 3))
    rows = fr.scan(lazy, target=da.from_array(Y, 77), weights=WEIGHTS)
    fit = fr.ols(rows)
    assert_same_fit(fit, by_svd(X, Y, WEIGHTS))
    assert_close(fit.predict(lazy), fit.intercept + X @ fit.coef)
    assert_same_folds(fr.Moments.from_data(lazy, Y, folds=4), Y)


def test_frames_with_late_levels_and_empty_partitions(client):
    lazy = dd.from_pandas(TABLE.assign(firm=np.arange(400) % 30), npartitions=10)
    lazy, table = lazy.query("index < 80 or index >= 160"), TABLE.drop(range(80, 160))
    moments = fr.Moments.from_data(fr.scan(lazy, "price", exclude="firm"), folds=4)
    assert_fits(fr.ols(moments), table)
    assert_same_folds(moments, table.price.to_numpy())
    fit = fr.ols(lazy, "price", cov_type="cluster", groups="firm")
    model = sm.OLS(table.price.to_numpy(), sm.add_constant(design(table)))
    assert_close(
        fit.stderr, model.fit(cov_type="cluster", cov_kwds={"groups": table.index % 30}).bse[1:]
    )


def test_work_and_merges_run_on_the_workers(client):
    def merge(first, second):
        return first[0] | second[0] | {os.getpid()}, first[1] + second[1]

    rows = fr.scan(da.from_array(X, (CHUNKS, -1)), Y)
    places, first_rows = rows.reduce(lambda _, first_row: ({os.getpid()}, [first_row]), merge)
    assert places <= set(client.run(os.getpid).values())
    assert first_rows == [0, 130, 131, *range(200, 500, 20)]


@pytest.mark.parametrize("on_cluster", [True, False])
def test_progress(cluster, monkeypatch, on_cluster):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(pipeline, "QUIET_SECONDS", 0)
    with dask.config.set(scheduler=cluster.get if on_cluster else "threads"):
        assert_same_fit(fr.ols(da.from_array(X, (CHUNKS, -1)), Y), by_svd(X, Y))
    assert "%|" in screen.getvalue()


def test_a_fault_on_a_worker_is_named(client):
    spoilt = X.copy()
    spoilt[333, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in column 1, row 333"):
        fr.ols(da.from_array(spoilt, (CHUNKS, -1)), Y)


def test_a_worker_is_killed_mid_fit(client, tmp_path):
    marker = tmp_path / "killed"

    def die_once(block, block_id):
        if block_id[0] == 12 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    workers = client.run(os.getpid).values()
    lazy = da.from_array(X, (25, -1)).map_blocks(die_once, meta=X[:0])
    moments = fr.Moments.from_data(lazy, Y, folds=4)
    assert int(marker.read_text()) in workers
    assert_same_fit(fr.ols(moments), by_svd(X, Y))
    assert_same_folds(moments, Y)


def test_without_a_cluster():
    lazy = dd.from_pandas(TABLE, npartitions=7)
    features = lazy.drop(columns="price")
    for y in (lazy.price, lazy.price.to_dask_array(), TABLE.price):
        assert_fits(fr.LinearRegression().fit(features, y).result_, TABLE)
    unknown_chunks = lazy[["size", "age", "price"]].to_dask_array()
    moments = fr.Moments.from_data(fr.scan(unknown_chunks, -1), folds=4)
    assert_same_folds(moments, TABLE.price.to_numpy())
    with pytest.raises(ValueError, match="y has 2 partitions, but X has 7"):
        fr.ols(features, lazy.price.repartition(npartitions=2))
    with pytest.raises(ValueError, match="there are no rows"):
        fr.ols(lazy[lazy.rooms < 0], "price")
