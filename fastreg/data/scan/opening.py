"""Decides how a source is read."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastreg.data.arrays import is_sparse
from fastreg.data.frames import as_frame, is_instance
from fastreg.data.options import check_choice, check_flag
from fastreg.data.scan import feeds
from fastreg.data.scan.cluster import Partitions, is_dask
from fastreg.data.scan.roles import Roles, as_names, is_name
from fastreg.data.scan.rows import Scan
from fastreg.data.scan.text_options import TextOptions
from fastreg.data.source import ColumnNames, Missing, Source, training_source


def scan(
    source: Any,
    target: Any = None,
    *,
    columns: ColumnNames = None,
    exclude: ColumnNames = None,
    categorical: ColumnNames = None,
    weights: Any = None,
    missing: Missing | None = None,
    progress: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    na_values: Iterable[str] | str = (),
    skip_footer: int | None = None,
) -> Scan:
    """Describe rows to be read a batch at a time, in place of X and y. Nothing is read yet.

    Parameters
    ----------
    source
        A path, glob, folder or list of paths (CSV, also compressed; Parquet; Arrow; .npy); an open
        CSV file; an array, memory map or frame; a lazy frame, Arrow reader or dataset; a Dask array
        or frame; an iterable of `(X, y)`, `(X, y, weights)` or frames; or a function that returns
        such an iterable, which allows several passes.
    target : name or position of a column, a list of names, or an array beside an array or frame
    columns, exclude : names or positions of columns
        The features are `columns`, or else all that have no other role, less `exclude`.
    categorical : names or positions of columns
        Columns of numbers or dates to treat as categories. Text is one anyway.
    weights : name or position of a column, or an array
    missing : {"drop", "error"}
        What to do with a row that lacks a number: by default "drop" for CSV, Parquet and Arrow
        files, and "error" for the rest.
    progress : bool
        Show a bar during long passes, if standard error is a terminal.
    separator, decimal : str
        Of a CSV file. They are detected unless given.
    thousands, encoding : str
        Of a CSV file. By default digits are not grouped, and text is UTF-8.
    header : bool
        Without one, the columns of a CSV file are called x0, x1 and so on.
    na_values : strings
        More ways in which a CSV file marks a missing value.
    skip_footer : int
        The lines to leave out at the end of each CSV file. Unless it is given, a last row that
        seems to hold totals is an error.
    """
    if missing is not None:
        check_choice("missing", missing, ("error", "drop"))
    text = TextOptions(separator, decimal, thousands, encoding, header, na_values, skip_footer)
    names_y = _names_columns(target) and not _is_npy(target)
    names_weights = is_name(weights) and not _is_npy(weights)
    for argument, value in (("target", target), ("weights", weights)):
        if not (value is None or is_name(value) or _is_path(value) or hasattr(value, "__len__")):
            raise TypeError(f"{argument} must name a column or be an array, not {value!r}")
    roles = Roles(
        targets=as_names("target", target) if names_y else (),
        single_target=not names_y or is_name(target),
        weights=as_names("weights", weights)[0] if names_weights else None,
        columns=None if columns is None else as_names("columns", columns),
        exclude=as_names("exclude", exclude),
        categorical=as_names("categorical", categorical),
    )
    feed = _feed(source, None if names_y else target, None if names_weights else weights, text)
    drops_missing = feed.drops_missing if missing is None else missing == "drop"
    rows = Scan(feed, roles, drops_missing, check_flag("progress", progress))
    rows.weighted = weights is not None
    return rows


def _names_columns(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, str) for each in value)
    return is_name(value)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_npy(value: Any) -> bool:
    return _is_path(value) and os.fspath(value).lower().endswith(".npy")


def _lazy_feed(source: Any) -> feeds.Feed | None:
    if is_instance(source, "polars", "LazyFrame"):
        return feeds.PolarsQuery(source)
    if is_instance(source, "pyarrow.dataset", "Dataset"):
        return feeds.ArrowDataset(source)
    if is_instance(source, "pyarrow.dataset", "Scanner"):
        return feeds.ArrowStream(source.to_reader())
    if is_instance(source, "pyarrow", "RecordBatchReader") or is_instance(
        source, "duckdb", "DuckDBPyRelation"
    ):
        return feeds.ArrowStream(source)
    return None


def _feed(source: Any, y: Any, weights: Any, text: TextOptions) -> feeds.Feed:
    if is_instance(source, "narwhals", "LazyFrame"):
        source = source.to_native()
    is_paths = isinstance(source, list | tuple) and bool(source) and all(map(_is_path, source))
    is_open_file = hasattr(source, "read") and hasattr(source, "seekable")
    if is_paths or is_open_file or _is_path(source):
        from fastreg.data.scan.files import open_files

        return open_files(source, y, weights, text)
    text.check_unused(type(source).__name__)
    if is_dask(source):
        return Partitions(source, y, weights)
    feed = _lazy_feed(source)
    if feed is None:
        is_array = hasattr(source, "shape") and hasattr(source, "dtype")
        if is_array or is_sparse(source) or is_instance(source, "pyarrow", "Table"):
            return feeds.Arrays(source, y, weights)
        if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "shape"):
            feed = feeds.ArrowStream(source)
        elif not isinstance(source, Iterator) and as_frame(source) is not None:
            return feeds.Arrays(source, y, weights)
        elif callable(source) or (
            isinstance(source, Iterable) and not isinstance(source, bytes | dict)
        ):
            feed = feeds.Batches(source)
        else:
            raise TypeError(
                "source must be a path, an array, a frame, an Arrow reader, a Dask collection or "
                f"an iterable of batches, not {type(source).__name__}"
            )
    if y is not None or weights is not None:
        raise TypeError(f"target and weights must name columns of this {feed.name}")
    return feed


def is_streamed(X: Any) -> bool:
    """Whether X is a scan, or is read as one: a lazy frame, Arrow reader or Dask collection."""
    if type(X) is np.ndarray:
        return False
    return isinstance(X, Scan) or is_dask(X) or _lazy_feed(X) is not None


def as_scan(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    groups: Any = None,
) -> Scan:
    """A streamed X, with what the arguments of a fit add to it."""
    check_choice("missing", missing, ("error", "drop"))
    if not isinstance(X, Scan):
        X, y, sample_weight = scan(X, y, weights=sample_weight), None, None
    roles: dict[str, Any] = {}
    if y is not None:
        if X.roles.targets or not _names_columns(y):
            raise ValueError("a scan already holds y; pass it as target= to scan, and not again")
        roles |= {"targets": as_names("y", y), "single_target": is_name(y)}
    if sample_weight is not None:
        if X.weighted or not isinstance(sample_weight, str):
            raise ValueError("a scan holds its own weights; pass them as weights= to scan")
        roles["weights"] = sample_weight
    if categorical is not None:
        named = (*X.roles.categorical, *as_names("categorical", categorical))
        roles["categorical"] = as_names("categorical", named)
    if groups is not None:
        if not isinstance(groups, str):
            raise ValueError("with a scan, groups must be the name of one of its columns")
        roles["groups"] = groups
    rows: Scan = X.changed(missing == "drop", **roles)
    return rows


def training_rows(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    *,
    exclude: object = None,
) -> Source | Scan:
    """`training_source`, or a scan if X is streamed. Both offer `batches` and `reduce`."""
    if is_streamed(X):
        return as_scan(X, y, sample_weight, categorical, missing, exclude)
    return training_source(X, y, sample_weight, categorical, missing, exclude=exclude)
