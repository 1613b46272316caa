"""A fitted curve with its band, and the terms of an additive model."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline

from fastreg.assess.results import shown
from fastreg.basis.rows import numeric_inputs, numeric_table
from fastreg.data.frames import as_frame
from fastreg.data.inputs import read_targets
from fastreg.data.options import check_choice
from fastreg.data.source import training_source
from fastreg.iterative.pursuit import PursuitFit
from fastreg.kernels.arrays import Floats, Numbers
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import Table
from fastreg.linear.summary import printable
from fastreg.plot.canvas import BLUE, GREY, PLAIN, axes, horizontal_axis, legend, result_of, short
from fastreg.smooth.splines import SplineFit

GRID = 400
MOST_POINTS = 5000
MOST_PANELS, PANELS_A_ROW = 24, 3
MOST_LEVELS = 30


def _points(ax: Axes, x: Floats, y: Floats) -> None:
    """A fair sample, if there are too many to see."""
    if len(x) > MOST_POINTS:
        chosen = np.random.default_rng(0).choice(len(x), MOST_POINTS, replace=False)
        x, y = x[chosen], y[chosen]
    size, alpha = (14, 0.7) if len(x) <= 300 else (5, min(0.5, 1000 / len(x)))
    ax.scatter(x, y, s=size, color=GREY, alpha=alpha, linewidths=0, zorder=1)


def _grid(values: Floats) -> Floats:
    """Even steps, and as many again spread like the values, for a skewed column."""
    steps = np.linspace(0, 1, GRID)
    return np.unique(np.r_[values.min() + steps * np.ptp(values), np.quantile(values, steps)])


def _band(ax: Axes, x: Floats, mean: Floats, limits: Any, label: str | None = None) -> None:
    ax.plot(x, mean, color=BLUE, linewidth=2, zorder=3, label=label and "fit")
    if limits:
        ax.fill_between(x, *limits, color=BLUE, alpha=0.2, linewidth=0, zorder=2, label=label)


def fitted_curve(
    fit: Any,
    x: Any,
    y: Any = None,
    *,
    interval: str | None = "confidence",
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A model of one column over the range of x, with its band, and the points if y is given.

    `fit` is a result or estimator whose `predict` takes `interval`, such as a polynomial, a spline
    or a local regression. For any other model, pass `interval=None`.
    """
    model = fit if isinstance(fit, Pipeline) else getattr(fit, "result_", fit)
    if not hasattr(model, "predict"):
        raise TypeError(f"fit must be a fitted model, not this {type(fit).__name__}")
    if interval is not None:
        check_choice("interval", interval, ("confidence", "prediction"))
    source = training_source(x, np.zeros(len(x)) if y is None else y)
    schema, n_rows = source.schema, source.table.n_rows
    if schema.n_inputs != 1 or schema.categories or schema.n_targets != 1:
        raise ValueError("x must be one numeric column, and y one too; additive_terms shows more")
    given, observed = read_block(source.table, 0, n_rows).T[1:]
    if not (is_finite := np.isfinite(given)).any():
        raise ValueError("x has no finite value")
    given, observed = given[is_finite], observed[is_finite]
    grid = _grid(given)
    options = {} if interval is None else {"interval": interval, "level": level}
    try:
        found = model.predict(grid[:, None], **options)
    except TypeError as error:
        if "interval" not in str(error):
            raise
        raise TypeError(f"this {type(fit).__name__} has no band; pass interval=None") from None
    mean, *limits = np.reshape(found, (-1, len(grid)))
    ax = axes(ax)
    if y is not None:
        _points(ax, given, observed)
    _band(ax, grid, mean, limits, f"{100 * level:.4g}% {interval} band")
    ax.set_xlabel(printable(schema.names[0] if schema.names else "x"), **PLAIN)
    ax.set_ylabel(printable(schema.target_labels[0]), **PLAIN)
    if limits:
        legend(ax)
    return ax


def _levels(ax: Axes, fit: SplineFit, index: int, level: float) -> None:
    term = fit.terms[index]
    assert term.levels is not None
    effects = np.array(fit.effect(np.array(term.levels, object), index, "confidence", level=level))
    kept = np.sort(np.argsort(-np.abs(effects[0]))[:MOST_LEVELS])
    names = np.array(["<missing>" if v is None else shown(v) for v in term.levels], object)
    part = f" ({len(kept)} largest of {len(names):,})" * (len(kept) < len(names))
    places = horizontal_axis(ax, names[kept], short(term.name) + part)
    ax.vlines(places, effects[1, kept], effects[2, kept], BLUE, linewidth=2, alpha=0.5)
    ax.plot(places, effects[0, kept], "o", color=BLUE)
    ax.set_xlim(-0.5, len(kept) - 0.5)


def _panels(count: int) -> Numbers:
    from matplotlib import pyplot

    if count > MOST_PANELS:
        raise ValueError(f"the model has {count:,} terms; choose up to {MOST_PANELS} with columns=")
    across = 2 if count == 4 else min(count, PANELS_A_ROW)
    down = -(-count // across)
    size = 1 + 3.4 * across, 0.4 + 2.8 * down
    grid = pyplot.subplots(
        down, across, sharey=True, squeeze=False, figsize=size, layout="constrained"
    )[1]
    for spare in grid.flat[count:]:
        spare.remove()
    panels: Numbers = grid.ravel()[:count]
    return panels


def additive_terms(
    fit: Any,
    X: Any = None,
    y: Any = None,
    *,
    columns: Iterable[str | int] | str | int | None = None,
    level: float = 0.95,
    ax: Any = None,
) -> Numbers:
    """Each term of a spline or projection-pursuit model with its band, on one vertical scale.

    With X and y, the points are partial residuals: the term, plus what the whole model missed.
    `ax` holds axes for each term, and such an array is returned.
    """
    wanted = "a fitted SplineRegression or ProjectionPursuit"
    model = result_of(fit, SplineFit | PursuitFit, "fit", wanted)
    if (X is None) != (y is None):
        raise ValueError("partial residuals need both X and y")
    if X is not None:
        n_rows = model.reader.source(X).table.n_rows
        targets = read_targets(y, as_frame(X), n_rows).panels
        residuals = read_block(Table(n_rows, targets), 0, n_rows)[:, 1] - model.predict(X)
    if isinstance(model, PursuitFit):
        X = None if X is None else model.transform(X)
        model = model.smoother
    schema = model.reader.coding.schema
    if X is not None:
        inputs = read_block(numeric_table(model.reader.source(X), schema), 0, n_rows).T[1:]
        by_index = dict(zip(numeric_inputs(schema), inputs, strict=True))
    named = [columns] if isinstance(columns, str | int) else columns
    chosen = range(schema.n_inputs) if named is None else [schema.find(c, "columns") for c in named]
    panels = _panels(len(chosen)) if ax is None and chosen else np.ravel(ax)
    if len(panels) != len(chosen):
        raise ValueError(f"ax holds {len(panels)} axes, but there are {len(chosen)} terms to show")
    for index, panel in zip(chosen, map(axes, panels), strict=True):
        term = model.terms[index]
        panel.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        if term.limits is None:
            _levels(panel, model, index, level)
        else:
            grid = _grid(np.array(term.limits) if term.knots is None else term.knots)
            mean, *limits = model.effect(grid, index, "confidence", level=level)
            _band(panel, grid, mean, limits)
            panel.set_xlabel(short(term.name), **PLAIN)
            if X is not None:
                values = by_index[index]
                _points(panel, values, model.effect(values, index) + residuals)
        panel.set_title(f"{term.kind}, {term.edf:.1f} degrees of freedom", fontsize="medium")
        if (place := panel.get_subplotspec()) is None or place.is_first_col():
            panel.set_ylabel(f"effect on {short(schema.target_labels[0])}", **PLAIN)
    return panels
