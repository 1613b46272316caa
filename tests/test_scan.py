"""A scan of any source gives the fit that the same rows give in memory."""

import bz2
import gzip
import io
import lzma
import os
import sqlite3
import sys
import threading
import zipfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
from oracles import assert_close, assert_same_fit, assert_solution, by_svd, least_norm, problem
from scan_data import assert_fits, design, in_batches, sales, small_batches  # noqa: F401
from scipy import sparse

import fastreg as fr
from fastreg.data.scan import pipeline

pytestmark = pytest.mark.usefixtures("small_batches")
TABLE = sales()
ARROW = pa.Table.from_pandas(TABLE)
TEXT = TABLE.to_csv(index=False).encode()


def written(path, content):
    path.write_bytes(content)
    return path


def zipped(folder):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", TEXT)
    return folder / "a.zip"


def parquet_in_groups(size):
    def write(folder):
        pq.write_table(ARROW, folder / "a.parquet", row_group_size=size)
        return folder / "a.parquet"

    return write


parquet = parquet_in_groups(70)


def parquet_with_an_index(folder):
    TABLE.set_index(pd.Index(np.arange(400) ** 2, name="id")).to_parquet(folder / "a.pq")
    return str(folder / "a.pq")


def arrow_file(new):
    def write(folder):
        with new(folder / "a.arrow", ARROW.schema) as writer:
            writer.write_table(ARROW, max_chunksize=9)
        return folder / "a.arrow"

    return write


def several_files(folder):
    """Each in its own dialect and order of columns, and one with no rows."""
    TABLE[:100].to_csv(folder / "0.csv", index=False)
    TABLE[100:101].iloc[:, ::-1].to_csv(folder / "1.csv", sep=";", index=False)
    TABLE[:0].to_csv(folder / "2.csv", index=False)
    TABLE[101:].to_parquet(folder / "3.parquet")
    (folder / "_SUCCESS").touch()
    return folder


SOURCES = {
    "csv": lambda folder: written(folder / "a [1].csv", TEXT),
    "gzip": lambda folder: written(folder / "a.csv.GZ", gzip.compress(TEXT)),
    "bzip2": lambda folder: written(folder / "a.csv.bz2", bz2.compress(TEXT)),
    "xz": lambda folder: written(folder / "a.csv.xz", lzma.compress(TEXT)),
    "zstd": lambda folder: written(folder / "a.csv.zst", pa.compress(TEXT, "zstd", asbytes=True)),
    "zip": zipped,
    "binary file": lambda _: io.BytesIO(TEXT),
    "text file": lambda _: io.StringIO(TEXT.decode()),
    "parquet": parquet,
    "small row groups": parquet_in_groups(11),
    "large row groups": parquet_in_groups(350),
    "parquet with an index": parquet_with_an_index,
    "arrow file": arrow_file(pa.ipc.new_file),
    "arrow stream": arrow_file(pa.ipc.new_stream),
    "folder": several_files,
    "glob": lambda folder: f"{several_files(folder)}/[0-9]*",
    "paths": lambda folder: sorted(several_files(folder).glob("*.*")),
    "pandas": lambda _: TABLE,
    "polars": lambda _: pl.from_arrow(ARROW),
    "arrow table": lambda _: ARROW,
    "lazy frame": lambda _: pl.from_arrow(ARROW).lazy(),
    "dataset": lambda folder: ds.dataset(parquet(folder)),
    "query": lambda _: duckdb.connect().from_arrow(ARROW),
    "frames": lambda _: [TABLE[start : start + 7] for start in range(0, 420, 7)],
    "function": lambda _: lambda: ARROW.to_batches(50),
}


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_fits_twice_and_predicts(source, tmp_path):
    rows = fr.scan(SOURCES[source](tmp_path), target="price")
    fit = fr.ols(rows)
    assert_fits(fit, TABLE)
    assert_close(fit.predict(rows), fit.intercept + design(TABLE) @ fit.coef)


def test_a_filtered_dataset_stays_filtered(tmp_path):
    dataset = ds.dataset(parquet(tmp_path)).filter(ds.field("rooms") > 2)
    assert_fits(fr.ols(dataset, "price"), TABLE[TABLE.rooms > 2])


@pytest.mark.parametrize("source", ["lazy frame", "query"])
def test_lazy_frames_need_no_scan(source, tmp_path):
    lazy = SOURCES[source](tmp_path)
    model = fr.LinearRegression().fit(lazy, "price")
    assert_fits(model.result_, TABLE)
    assert_close(model.predict(lazy), model.intercept_ + design(TABLE) @ model.coef_)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "f2"])
def test_npy_files_and_memory_maps(tmp_path, dtype):
    X, y, weights = (each.astype(dtype) for each in problem(300))
    paths = [tmp_path / f"{name}.npy" for name in "Xywa"]
    for path, array in zip(paths, (X, y, weights, np.column_stack([y, X, weights])), strict=True):
        np.save(path, array)
    for rows in (
        fr.scan(paths[0], paths[1], weights=str(paths[2])),
        fr.scan(paths[0], y, weights=weights),
        fr.scan(paths[3], 0, weights=-1),
        fr.scan(np.load(paths[0], mmap_mode="r"), y, weights=weights),
        fr.scan(np.load(paths[3], mmap_mode="r"), 0, weights=5),
    ):
        fit = fr.ols(rows)
        assert_same_fit(fit, by_svd(X, y, weights))
        assert_close(fit.predict(rows), fit.intercept + X.astype(float) @ fit.coef)


def test_npy_of_records(tmp_path):
    np.save(tmp_path / "a.npy", TABLE.drop(columns="region").to_records(index=False))
    fit = fr.ols(fr.scan(tmp_path / "a.npy", "price", exclude="age"))
    assert fit.names == ("size", "rooms")
    assert_same_fit(fit, by_svd(design(TABLE)[:, :2], TABLE.price))


@pytest.mark.parametrize("size", [1, 7, 100, 1000])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_batch_sizes_change_neither_fit_nor_folds(size, form):
    X, y, weights = problem(230)
    batches = in_batches(size, form(X), y, weights)
    batches.insert(1, (form(X[:0]), y[:0], weights[:0]))
    moments = fr.Moments.from_data(fr.scan(iter(batches)), folds=5)
    assert_same_fit(fr.ols(moments), by_svd(X, y, weights))
    labels, folds = fr.Folds(5).labels(230), moments.fold_sums()
    for fold in range(5):
        held = labels == fold
        assert_close(folds.test(fold).means[-1], np.average(y[held], weights=weights[held]))


def test_updating_with_a_scan_goes_on_numbering_rows():
    X, y, _ = problem(230)
    moments = fr.Moments(3).update(X[:31], y[:31]).update(fr.scan(X[31:200], y[31:200]))
    folds = moments.update(X[200:], y[200:]).fold_sums()
    assert_close(folds.test(1).means[-1], y[fr.Folds(3).labels(230) == 1].mean())


def test_penalised_fits_and_late_levels(tmp_path):
    rows = fr.scan(written(tmp_path / "a.csv", TEXT), "price")
    X = np.insert(design(TABLE), 2, TABLE.region == "east", axis=1)
    assert_solution(fr.ridge(rows, alpha=3), least_norm(X, TABLE.price, alpha=3), 1e-9)
    assert_close(fr.lasso_path(rows).coefs, fr.lasso_path(X, TABLE.price).coefs, 1e-7)
    assert_close(fr.ridge_path(rows, alphas=3).predict(rows).shape, (400, 3))


@pytest.mark.parametrize("size", [5, 100])
def test_a_generator_may_reuse_its_buffers(size):
    X, y, _ = problem(2000)

    def refilled():
        buffers = np.empty((size, 4)), np.empty(size)
        for buffers[0][:], buffers[1][:] in in_batches(size, X, y):
            yield buffers

    assert_same_fit(fr.ols(fr.scan(refilled())), by_svd(X, y))


@pytest.mark.parametrize("seed", range(5))
def test_batches_of_mixed_sizes_and_forms_keep_their_order(seed):
    rng, (X, y, _) = np.random.default_rng(seed), problem(900)
    forms = [np.array, np.asfortranarray, np.float32, np.int16, np.ma.array]
    cuts = np.sort(rng.integers(0, 900, 50))
    parts = [forms[rng.integers(5)](part) for part in np.split(9 * X, cuts)]
    batches, X = list(zip(parts, np.split(y, cuts), strict=True)), np.asarray(np.vstack(parts))
    fit = fr.ols(fr.scan(iter(batches)))
    assert_same_fit(fit, by_svd(X, y))
    assert_close(fit.predict(fr.scan(batches)), fit.intercept + X @ fit.coef)


def test_a_cursor_stays_on_its_thread():
    connection = sqlite3.connect(":memory:")
    TABLE.to_sql("sales", connection, index=False)
    frames = pd.read_sql("select * from sales", connection, chunksize=64)
    assert_fits(fr.ols(fr.scan(frames, "price")), TABLE)
    connection.close()


def test_reading_overlaps_work():
    X, y, _ = problem(200)
    second_is_read = threading.Event()

    def batches():
        yield X[:60], y[:60]
        second_is_read.set()
        yield X[60:], y[60:]

    assert fr.scan(batches()).reduce(lambda *_: second_is_read.wait(10), min)


def test_ill_conditioned_drifting_stream():
    rng = np.random.default_rng(0)
    years = np.sort(rng.uniform(1990, 2024, 3000))
    y = ((years - 2007) / 10) ** 3 + 0.01 * rng.standard_normal(3000)
    X = years[:, None] ** [1, 2, 3]
    assert_same_fit(fr.ols(fr.scan(iter(in_batches(90, X, y)))), by_svd(X, y), 1e-7)


def test_several_targets_and_numbered_levels(tmp_path):
    rows = fr.scan(parquet(tmp_path), ["price", "age"], columns=["rooms"], categorical="rooms")
    fit = fr.ols(rows)
    means = TABLE.groupby("rooms")[["price", "age"]].mean().to_numpy()
    assert fit.names == tuple(f"rooms[{count}]" for count in range(2, 7))
    assert_close(fit.coef, (means[1:] - means[0]).T)


def test_declared_levels_keep_their_order():
    table = TABLE.astype({"region": pd.CategoricalDtype(["west", "north", "east"])})
    fit = fr.ols(fr.scan([table[start : start + 9] for start in range(0, 400, 9)], "price"))
    assert fit.names[2:4] == ("region[north]", "region[east]")


def test_more_columns_than_rows(monkeypatch):
    X, y, _ = problem(20, 17_000)
    fit = fr.ridge(fr.scan(iter(in_batches(3, X, y))), alpha=2)
    assert_solution(fit, least_norm(X, y, alpha=2))


@pytest.mark.parametrize("cov_type", ["HC1", "HC3", "cluster"])
@pytest.mark.parametrize("source", ["csv", "parquet"])
def test_robust_errors(tmp_path, cov_type, source):
    rng = np.random.default_rng(1)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, 400), "D")
    table, path = TABLE.assign(w=rng.uniform(1, 2, 400), day=days), tmp_path / "a"
    getattr(table, f"to_{source}")(path, index=False)
    groups = "day" if cov_type == "cluster" else None
    rows = fr.scan(path, "price", weights="w", exclude=None if groups else "day")
    fit = fr.ols(rows, cov_type=cov_type, groups=groups)
    model = sm.WLS(table.price, sm.add_constant(design(table)), table.w)
    expected = model.fit(cov_type=cov_type, cov_kwds=groups and {"groups": days.factorize()[0]})
    assert_close(fit.stderr, expected.bse.to_numpy()[1:], 1e-8)


def test_influence_and_intervals(tmp_path):
    rows = fr.scan(parquet(tmp_path), "price")
    fit, expected = fr.ols(rows), sm.OLS(TABLE.price, sm.add_constant(design(TABLE))).fit()
    assert_close(fit.influence(rows).cooks_distance, expected.get_influence().cooks_distance[0])
    limits = np.column_stack(fit.predict(rows, "prediction")[1:])
    assert_close(limits, expected.get_prediction().conf_int(obs=True))


def test_what_needs_a_second_pass_says_so_before_the_first():
    rows = fr.scan(ARROW.to_reader(50), "price")
    with pytest.raises(ValueError, match=r"cov_type='HC3' needs a second pass.*only once"):
        fr.ols(rows, cov_type="HC3")
    fit = fr.ols(rows)
    assert_fits(fit, TABLE)
    for again in (fit.influence, fit.predict, fr.ols):
        with pytest.raises(ValueError, match="can be read only once"):
            again(rows)


def test_a_source_that_changes_between_passes():
    X, y, _ = problem(200)
    spent = iter(in_batches(50, X, y))
    with pytest.raises(ValueError, match="had 200 rows and now has none"):
        fr.ols(fr.scan(lambda: spent), cov_type="HC0")
    sizes = iter([200, 150])
    with pytest.raises(ValueError, match="first pass used 200 rows and the second 150"):
        fr.ols(fr.scan(lambda: in_batches(50, X, y)[: next(sizes) // 50]), cov_type="HC0")


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=written, args=(tmp_path / "pipe", TEXT), daemon=True)
    writer.start()
    rows = fr.scan(tmp_path / "pipe", "price")
    assert not rows.rereadable
    assert_fits(fr.ols(rows), TABLE)


def test_missing_values_are_counted_by_column(tmp_path):
    table = TABLE.copy()
    table.loc[[3, 250, 399], "age"] = table.loc[[3, 7], "price"] = np.nan
    table.to_parquet(tmp_path / "a.parquet")
    rows = fr.scan(tmp_path / "a.parquet", "price")
    assert rows.missing_counts() == {"age": 3, "price": 2}
    fit = fr.ols(fr.scan(tmp_path / "a.parquet", "price"))
    assert_fits(fit, table.dropna())
    assert fit.n_dropped == 4
    assert "by column: age 3, price 2" in str(fit.summary())
    assert np.flatnonzero(np.isnan(fit.predict(rows))).tolist() == [3, 250, 399]
    assert fit.influence(rows).leverage[7] == 0


def test_a_fault_is_named_by_its_row_in_the_whole_stream():
    X, y, _ = problem(500)
    X[432, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in column 2, row 432"):
        fr.ols(fr.scan(in_batches(60, X, y)))
    assert fr.ols(fr.scan(in_batches(60, X, y)), missing="drop").n_obs == 499


def test_batches_against_a_fixed_schema(tmp_path):
    rows = fr.scan(several_files(tmp_path), "price")
    schema = rows.full_schema()
    assert schema.categories[2].levels == ("east", "north", "west")
    batches = list(rows.batches(schema))
    assert {batch.table.n_features for batch in batches} == {6}
    sizes = [batch.table.n_rows for batch in batches]
    assert [batch.first_row for batch in batches] == np.cumsum([0, *sizes[:-1]]).tolist()
    assert sum(sizes) == 400
    with pytest.raises(ValueError, match=r"not fitted on, such as 'west'"):
        list(rows.batches(fr.Moments.from_data(TABLE[:300], "price").schema))


def test_unseen_levels_in_new_rows(tmp_path):
    fit, rows = fr.ols(TABLE[:300], "price"), fr.scan(parquet(tmp_path))
    with pytest.warns(fr.UnseenLevelWarning):
        assert_close(fit.predict(rows), fit.predict(TABLE))
    with pytest.raises(ValueError, match="'west'"):
        fit.predict(rows, unknown="error")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, tmp_path, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(pipeline, "QUIET_SECONDS", 0)
    fr.ols(fr.scan(parquet(tmp_path), "price", progress=False))
    assert screen.getvalue() == ""
    fr.ols(fr.scan(parquet(tmp_path), "price"))
    fr.ols(fr.scan([TABLE], "price"))
    assert ("%|" in screen.getvalue(), "rows/s" in screen.getvalue()) == (is_terminal,) * 2


X, Y, _ = problem()
IDS = TABLE.assign(id=[f"id{row}" for row in range(400)])
MANY_LEVELS = pd.DataFrame({"zip": np.arange(6000), "y": 1.0})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.scan("no/such/*.csv", "y"), "found no file at 'no/such"),
        (lambda: fr.scan(3, "y"), "source must be a path"),
        (lambda: fr.ols("a.csv", "y"), "read it with fastreg.scan"),
        (lambda: fr.ols(fr.scan(TABLE)), "no target"),
        (lambda: fr.ols(fr.scan(TABLE, "prise")), r"'prise' \(did you mean 'price'\?\)"),
        (lambda: fr.ols(fr.scan(TABLE, "price", exclude="q")), "exclude: .* 'q' among 'size'"),
        (lambda: fr.ols(fr.scan(TABLE, "price", columns=[])), "0 columns are left"),
        (lambda: fr.ols(fr.scan(TABLE, "region")), "'region' holds text"),
        (lambda: fr.ols(fr.scan(TABLE, "price"), Y), "already holds y"),
        (lambda: fr.ols(fr.scan(TABLE, "price"), sample_weight=Y), "weights= to scan"),
        (lambda: fr.scan(TABLE, "price", separator=";"), "separator= applies to CSV"),
        (lambda: fr.scan(ARROW.to_reader(), Y), "must name columns"),
        (lambda: fr.ols(fr.scan([])), "no rows"),
        (lambda: fr.ols(fr.scan((X, Y))), r"each batch must be \(X, y\)"),
        (lambda: fr.ols(fr.scan([(X, Y), (X[:, :3], Y)])), "3 columns, but 4 came before"),
        (lambda: fr.ols(fr.scan([(X[:5], Y[:5]), (X[:5], Y[:1])])), "y has 1 row"),
        (lambda: fr.ols(fr.scan(np.ones((900, 2)), np.ones(901))), "y has 901 rows"),
        (lambda: fr.ols(fr.scan([IDS[:200], IDS[200:]], "price")), "'id' is text with 400"),
        (lambda: fr.ols(fr.scan(TABLE.assign(age=np.nan), "price"), missing="drop"), "age 400"),
        (
            lambda: fr.Moments.from_data(fr.scan(MANY_LEVELS, "y", categorical="zip"), folds=10),
            "'zip' has at least 6,000 distinct.*10 folds are limited to 5,059",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        call()


def test_damaged_gzip_is_named(tmp_path):
    packed = gzip.compress(TEXT)
    with pytest.raises(ValueError, match=r"a\.gz: the compressed data is damaged"):
        fr.ols(fr.scan(written(tmp_path / "a.gz", packed[:10] + b"\xff" + packed[11:]), "price"))


@pytest.mark.parametrize("source", ["gzip", "xz", "zip", "zstd", "parquet", "arrow file"])
def test_a_truncated_file_is_named(source, tmp_path):
    path = SOURCES[source](tmp_path)
    written(path, path.read_bytes()[:-500])
    with pytest.raises(ValueError, match=path.name):
        fr.ols(fr.scan(path, "price"))


def test_moments_of_a_scan_can_be_saved_and_continued(tmp_path):
    fr.Moments.from_data(fr.scan(TABLE[:333], "price"), folds=4).save(tmp_path / "sums")
    moments = fr.load(tmp_path / "sums").update(TABLE[333:], "price")
    assert_fits(fr.ols(moments), TABLE)
    held = TABLE.price[fr.Folds(4).labels(400) == 2]
    assert_close(moments.fold_sums().test(2).means[-1], held.mean())
