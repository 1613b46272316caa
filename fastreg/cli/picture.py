"""The picture of `fastreg fit --plot`."""

from pathlib import Path
from typing import Any

import numpy as np

from fastreg import plot
from fastreg.data.frames import Frame
from fastreg.data.inputs import whole
from fastreg.data.scan import Scan
from fastreg.data.scan.gathering import join, take
from fastreg.storage.atomic import replacing

FORMATS = ("png", "svg", "pdf")
MOST_CELLS, FEWEST_ROWS = 5_000_000, 2000


def _format(path: str) -> str:
    return Path(path).suffix.lower().removeprefix(".") or "png"


def check(path: str, rows: Scan, is_tuned: bool) -> None:
    if _format(path) not in FORMATS:
        raise ValueError(f"--plot: {path!r} must end in .png, .svg or .pdf")
    if not is_tuned:
        rows.check_rereadable("--plot")


def draw(path: str, rows: Scan, fit: Any, is_tuned: bool) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4.8) if is_tuned else (9, 7), layout="constrained")
    if is_tuned:
        left, right = figure.subplots(1, 2)
        plot.cv_curve(fit, ax=left)
        plot.coefficient_path(fit, ax=right)
    else:
        _residuals(figure, rows, fit)
    with replacing(path) as file:
        figure.savefig(file, format=_format(path), dpi=120)


def _residuals(figure: Any, rows: Scan, fit: Any) -> None:
    """Of all rows; or of a random sample, if they would not fit in a little memory."""
    schema, random = fit.reader.coding.schema, np.random.default_rng(0)
    share = max(MOST_CELLS / (schema.n_inputs + 10), FEWEST_ROWS) / (fit.n_obs + fit.n_dropped)
    sample = join(
        [
            take(batch, random.random(batch.table.n_rows) < share)
            for batch in rows.batches(schema, spare=True)
        ]
    )
    weights = None if sample.weights is None else whole(sample.weights)
    X = Frame("numpy", list(schema.input_names), sample.table.n_rows, sample.features.__getitem__)
    labels = 3 if share >= 1 else 0
    plot.residual_diagnostics(
        fit, X, whole(sample.targets[0]), weights, labels=labels, figure=figure
    )
    if share < 1:
        figure.suptitle(f"A random {sample.table.n_rows:,} of the rows")
