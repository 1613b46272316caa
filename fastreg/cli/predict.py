"""`fastreg predict`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from inspect import signature
from typing import Any

import numpy as np

from fastreg.cli.reading import add_files, check_output, open_scan
from fastreg.storage import load
from fastreg.storage.atomic import replacing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from `fastreg fit --save`, or `save`")
    parser.add_argument("--output", metavar="CSV", help="write here instead of standard output")
    parser.add_argument("--interval", choices=("confidence", "prediction"), help="add its limits")
    parser.add_argument("--level", type=float, default=0.95, help="of the interval (default: 0.95)")
    parser.add_argument(
        "--unknown",
        choices=("average", "error"),
        help="a level that the fit never saw (default: the average effect, with a warning)",
    )
    add_files(parser)


def _columns(fit: Any, rows: Any, options: Namespace) -> dict[str, Any]:
    """The headings hold none of the user's text, which a spreadsheet might run as a formula."""
    has_levels = options.unknown is not None and fit.reader.coding.schema.categories
    keywords = {"unknown": options.unknown} if has_levels else {}
    if options.interval is None:
        parts = [fit.predict(rows, **keywords)]
    else:
        parts = fit.predict(rows, options.interval, level=options.level, **keywords)
    columns = {}
    for name, values in zip(("prediction", "lower", "upper"), parts, strict=False):
        if values.ndim == 1:
            columns[name] = values
        else:
            by_column = values.reshape(len(values), np.prod(values.shape[1:])).T
            columns |= {f"{name}_{index}": each for index, each in enumerate(by_column)}
    return columns


def run(options: Namespace) -> None:
    import polars as pl

    check_output("--output", options.output, [options.model, *options.files])
    try:
        model = load(options.model)
    except ValueError as error:
        advice = "; the model comes first, then the files" * ("not saved by fastreg" in str(error))
        raise ValueError(f"{error}{advice}") from None
    fit = getattr(model, "result_", model)
    fit = getattr(fit, "best", fit)  # of a search for subsets
    if not hasattr(fit, "reader"):
        raise ValueError(
            f"{options.model} holds a {type(model).__name__}; this command cannot predict from it"
        )
    if options.interval is not None and "interval" not in signature(fit.predict).parameters:
        raise ValueError("--interval needs a least-squares model, a GLM, a spline or a local fit")
    scan = open_scan(options, missing="drop")
    # A GLM reads its offsets too.
    batches = (
        fit.batches(scan) if hasattr(fit, "batches") else scan.new_rows(fit.reader.coding.schema)
    )
    with replacing(options.output) if options.output else nullcontext(sys.stdout.buffer) as file:
        for index, rows in enumerate(batches):
            table = pl.DataFrame(_columns(fit, rows, options))
            file.write(table.write_csv(include_header=not index).encode())
