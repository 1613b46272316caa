"""Frames, files, streams and the command line.

A rival reads with the fastest library that can, then fits with scikit-learn's quickest least
squares, `Ridge` by Cholesky. On the command line, both sides start a new process.
"""

import gzip
import json
import os
import pickle
import subprocess
import sys
from functools import lru_cache

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from pyarrow import feather
from racing import SelfTimed, timed
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder
from survey.cases import LARGE, MEDIUM, SMALL, Shape, over, within

import fastreg as fr

NARROW, WIDE = Shape(1_000_003, 1), Shape(1009, 901)
MIDDLING, LEVELS = Shape(100_003, 13), Shape(100_003, 7, levels=301)
FEW_LEVELS = Shape(101, 7, levels=5)


@lru_cache(maxsize=3)
def table(case):
    """In polars, with the category as text, and few enough digits to be the same in CSV."""
    frame = pl.from_pandas(case.frame.assign(y=case.y))
    return frame.with_columns(pl.col(pl.Float64).round(6), pl.col(pl.Categorical).cast(pl.String))


def with_gaps(rows):
    return rows.with_columns(pl.when(pl.int_range(len(rows)) % 97 > 0).then("x0"))


def in_parts(rows, path):
    path.mkdir()
    for index, part in enumerate(rows.iter_slices(len(rows) // 20)):
        part.write_parquet(path / f"{index:02}.parquet")


def with_thousands(rows, path):
    grouped = [f"{1e4 * value:,.2f}" for value in rows["x0"]]
    rows.with_columns(x0=pl.Series(grouped)).write_csv(path)


CSV = {"polars": pl.read_csv, "pandas": pd.read_csv}
PARQUET = {"polars": pl.read_parquet, "pyarrow": lambda path: pl.from_arrow(pq.read_table(path))}
# How to write each format, our options, and the rivals' readers.
FORMATS = {
    "CSV": (pl.DataFrame.write_csv, {}, CSV),
    "CSV with gaps": (
        lambda rows, path: with_gaps(rows).write_csv(path, null_value="NA"),
        {},
        {"polars": lambda path: pl.read_csv(path, null_values="NA").drop_nulls()},
    ),
    "CSV with decimal commas": (
        lambda rows, path: rows.write_csv(path, separator=";", decimal_comma=True),
        {},
        {"polars": lambda path: pl.read_csv(path, separator=";", decimal_comma=True)},
    ),
    "CSV with thousands": (
        with_thousands,
        {"thousands": ","},
        {"pandas": lambda path: pd.read_csv(path, thousands=",")},
    ),
    "gzip CSV": (
        lambda rows, path: path.write_bytes(gzip.compress(rows.write_csv().encode(), 1)),
        {},
        {"polars": pl.read_csv},
    ),
    "zstd Parquet": (pl.DataFrame.write_parquet, {}, PARQUET),
    "snappy Parquet": (lambda rows, path: pq.write_table(rows.to_arrow(), path), {}, PARQUET),
    "folder of Parquet": (in_parts, {}, {"polars": pl.read_parquet}),
    "Arrow file": (
        lambda rows, path: feather.write_feather(rows.to_arrow(), path),
        {},
        {"polars": pl.read_ipc},
    ),
}


def saved(case, form):
    path = case.folder / form.replace(" ", "_")
    if not path.exists():
        FORMATS[form][0](table(case), path)
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())  # or the first contestant shares its cores with the writing
    return path


class Rival:
    """Least squares on a frame, whose last feature may be a category."""

    def __init__(self, frame):
        self.names = [name for name in frame.columns if name not in ("y", "group")]
        self.encoder = None
        if "group" in frame.columns:
            self.encoder = OneHotEncoder(drop="first").fit(frame[["group"]])
        self.model = Ridge(1e-9, tol=1e-6).fit(self.features(frame), frame["y"].to_numpy())
        self.coef = self.model.coef_[: len(self.names)]

    def features(self, frame):
        X = frame[self.names].to_numpy()
        if self.encoder is None:
            return X
        dummies = self.encoder.transform(frame[["group"]])
        return sparse.hstack([X, dummies], "csr") if len(X) > 1000 else np.c_[X, dummies.toarray()]

    def predict(self, frame):
        return self.model.predict(self.features(frame))


def each(*rows):
    """Runs a test for each `(form, shape)`."""
    names = [f"{form}-{shape}".replace(" ", "") for form, shape in rows]
    return pytest.mark.parametrize(("form", "case"), rows, indirect=["case"], ids=names)


@each(
    *(("CSV", shape) for shape in (SMALL, MEDIUM, LARGE, NARROW, WIDE, LEVELS)),
    *((form, MIDDLING) for form in FORMATS if "CSV" in form and form != "CSV"),
    *(("zstd Parquet", shape) for shape in (SMALL, MEDIUM, WIDE, LEVELS, LARGE)),
    ("snappy Parquet", LARGE),
    ("folder of Parquet", MIDDLING),
    *(("Arrow file", shape) for shape in (SMALL, LARGE)),
)
def test_fit_a_file(survey, form, case):
    path, (_, options, readers) = saved(case, form), FORMATS[form]
    if case.shape.n > MIDDLING.n and form == "CSV":
        readers = {"polars": readers["polars"]}  # pandas takes half as long again
    survey(
        f"ols from {form}",
        "scan",
        case,
        lambda: fr.ols(fr.scan(path, "y", **options)).coef[: case.shape.p],
        {
            f"{name}, scikit-learn": lambda read=read: Rival(read(path)).coef
            for name, read in readers.items()
        },
        within(1e-4),
    )


@each(("CSV", SMALL), ("CSV", LEVELS), ("zstd Parquet", LARGE))
def test_predict_a_file(survey, form, case):
    path, rows = saved(case, form), table(case)
    fit, rival, read = fr.ols(rows, "y"), Rival(rows), FORMATS[form][2]["polars"]
    survey(
        f"predict from {form}",
        "scan",
        case,
        lambda: fit.predict(fr.scan(path)),
        {"polars, scikit-learn": lambda: rival.predict(read(path))},
        within(1e-3),
    )


@over(("scan", SMALL), ("scan", LARGE))
def test_npy(survey, interface, case):
    X, y = case.folder / "X.npy", case.folder / "y.npy"
    np.save(X, case.X)
    np.save(y, case.y)
    survey(
        "ols from .npy",
        interface,
        case,
        lambda: fr.ols(fr.scan(X, y)).coef,
        {"NumPy, scikit-learn": lambda: Ridge(1e-9).fit(np.load(X), np.load(y)).coef_},
        within(1e-8),
    )


@over(("scan", MEDIUM), ("scan", LARGE))
def test_batches(survey, interface, case):
    size = min(len(case.y) // 20, 10_000)
    batches = [
        (case.X[at : at + size], case.y[at : at + size]) for at in range(0, len(case.y), size)
    ]

    def normal_equations():
        products = sum(rows.T @ rows for rows in (np.c_[np.ones(len(y)), X, y] for X, y in batches))
        return np.linalg.solve(products[:-1, :-1], products[:-1, -1])[1:]

    survey(
        "ols from a generator",
        interface,
        case,
        lambda: fr.ols(fr.scan(iter(batches))).coef,
        {"NumPy, summing X'X": normal_equations},
        within(1e-8),
    )


@over(("scan", MEDIUM), ("scan", LARGE))
def test_lazy_frame(survey, interface, case):
    query = table(case).lazy().filter(pl.col("x0") > -1)
    survey(
        "ols from a LazyFrame",
        interface,
        case,
        lambda: fr.ols(query, "y").coef,
        {"polars, scikit-learn": lambda: Rival(query.collect()).coef},
        within(1e-8),
    )


@over(("scan", MEDIUM), ("scan", LARGE))
def test_dask(survey, interface, case):
    X, y = (da.from_array(each, {0: len(each) // 8}, name=False) for each in (case.X, case.y))

    def by_blocks():
        xx, xy, x_mean, y_mean = da.compute(X.T @ X, X.T @ y, X.mean(axis=0), y.mean())
        n = len(y)
        return np.linalg.solve(xx - n * np.outer(x_mean, x_mean), xy - n * x_mean * y_mean)

    survey(
        "ols from Dask",
        interface,
        case,
        lambda: fr.ols(X, y).coef,
        {"Dask, normal equations": by_blocks},
        within(1e-8),
    )


LIBRARIES = {
    "pandas": pl.DataFrame.to_pandas,
    "polars": lambda rows: rows,
    "Arrow": pl.DataFrame.to_arrow,
}


@each(*((form, shape) for shape in (FEW_LEVELS, LEVELS) for form in LIBRARIES))
def test_frames_with_text(survey, form, case):
    frame = LIBRARIES[form](table(case))

    def theirs():
        rows = pl.from_arrow(frame) if form == "Arrow" else frame
        return Rival(rows).predict(rows)

    survey(
        f"ols and predict from {form}",
        "frame",
        case,
        lambda: fr.ols(frame, "y").predict(frame),
        {"scikit-learn": theirs},
        within(1e-3),
    )


def python(script, *arguments):
    """The output of a new process, which may cache its bytecode as an installed package does."""
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True).stdout


def fastreg(*arguments):
    return python("from fastreg.cli.main import main; raise SystemExit(main())", *arguments)


READ = """
import sys, polars as pl
rows = (pl.read_csv if "CSV" in sys.argv[1] else pl.read_parquet)(sys.argv[1])
X, y = rows.drop("y").to_numpy(), rows["y"].to_numpy()
"""
STANDARDISED = """
from sklearn.linear_model import LassoCV, RidgeCV
scale = X.std(axis=0)
print((MODEL.fit(X / scale, y).coef_ / scale).tolist())
"""
# The rival's library, and the script that prints its coefficients; the tolerance.
MODELS = {
    "ols": (
        "scikit-learn",
        "from sklearn.linear_model import Ridge; print(Ridge(1e-9).fit(X, y).coef_.tolist())",
        1e-8,
    ),
    "lasso": ("scikit-learn", STANDARDISED.replace("MODEL", "LassoCV(cv=10)"), 0.1),
    "ridge": ("scikit-learn", STANDARDISED.replace("MODEL", "RidgeCV()"), 0.1),
    "quantile": (
        "statsmodels",
        """
import numpy as np
from statsmodels.regression.quantile_regression import QuantReg
print(QuantReg(y, np.c_[np.ones(len(y)), X]).fit().params[1:].tolist())
""",
        0.01,
    ),
}


@pytest.mark.parametrize(
    ("model", "form", "case"),
    [
        ("ols", "CSV", SMALL),
        ("ols", "CSV", LARGE),
        ("lasso", "snappy Parquet", LARGE),
        ("ridge", "zstd Parquet", SMALL),
        ("quantile", "CSV", MEDIUM),
    ],
    indirect=["case"],
    ids=lambda value: str(value).replace(" ", ""),
)
def test_fit_command(survey, model, form, case):
    path, (library, script, tolerance) = saved(case, form), MODELS[model]
    survey(
        f"fastreg fit --model {model}, {form}",
        "command line",
        case,
        lambda: fastreg("fit", path, "--target", "y", "--model", model, "--json"),
        {f"polars, {library}": lambda: SelfTimed(*timed(lambda: python(READ + script, path)))},
        lambda a, b: within(tolerance)([*json.loads(a)["coef"].values()], json.loads(b)),
    )


@each(("CSV", SMALL), ("zstd Parquet", LARGE))
def test_predict_command(survey, form, case):
    path, rows = saved(case, form), table(case)
    ours, theirs = case.folder / "model.fastreg", case.folder / "model.pickle"
    fr.ols(rows, "y").save(ours)
    theirs.write_bytes(pickle.dumps(Rival(rows).model))
    script = """
import pickle
model = pickle.loads(open(sys.argv[2], "rb").read())
pl.DataFrame({"prediction": model.predict(X)}).write_csv(sys.stdout.buffer)
"""
    survey(
        f"fastreg predict, {form}",
        "command line",
        case,
        lambda: fastreg("predict", ours, path),
        {
            "polars, scikit-learn": lambda: SelfTimed(
                *timed(lambda: python(READ + script, path, theirs))
            )
        },
        lambda a, b: within(1e-8)(pl.read_csv(a).to_numpy(), pl.read_csv(b).to_numpy()),
    )
