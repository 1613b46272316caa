"""The four classical pictures of a fit's residuals."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.special import ndtri
from sklearn.pipeline import Pipeline

from fastreg.assess.rows import Rows
from fastreg.data.options import check_number
from fastreg.iterative.glm.result import GLMResult
from fastreg.kernels.arrays import Floats, Integers
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.subsets.result import SubsetResult
from fastreg.plot.canvas import BLUE, GREY, RED, axes, few_ticks, label_heights, pointer
from fastreg.selection.polynomial import BasisFit

MOST_POINTS = 5000
CELLS = 120  # along each side, where density stands in for points
FEWEST_SHADED = 3
SHADES = LinearSegmentedColormap.from_list("density", ["#b5d6ea", BLUE, "#00263d"])
# The variance of y at a mean, up to the dispersion.
VARIANCES: dict[str, Callable[[Floats], Floats]] = {
    "binomial": lambda mean: mean * (1 - mean),
    "poisson": lambda mean: mean,
    "gamma": np.square,
}


def residual_diagnostics(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    target: int = 0,
    labels: int = 3,
    figure: Figure | None = None,
) -> Figure:
    """Residuals against the fit, normal quantiles, spread against the fit, and leverage.

    `model` is anything fitted that can `predict`. The last panel needs least squares and its own
    training rows; otherwise it is a histogram. The `labels` most extreme rows are numbered, from
    zero. Beyond 5,000 rows, crowded regions are shaded by density and only lone points are drawn.
    A GLM shows Pearson residuals; if it was fitted with an array as `offset`, pass that again.
    """
    if not hasattr(model, "predict"):
        raise TypeError(f"model must be fitted and have predict, unlike {type(model).__name__}")
    data = Rows.read(X, y, sample_weight)
    target = int(check_number("target", target, 0, data.targets.shape[1] - 1))
    count = int(check_number("labels", labels))

    def column(values: Any) -> Floats:
        return np.asarray(values, np.float64).reshape(data.n_rows, -1)[:, target]

    predictions = model.predict(data.X, **({} if offset is None else {"offset": offset}))
    if np.size(predictions) != data.y.size:
        raise ValueError(
            f"model predicts an array of shape {np.shape(predictions)}, but y has {data.y.shape}"
        )
    fitted = column(predictions)
    weights = data.weights_of(slice(None))
    residuals = (column(data.y) - fitted) * np.sqrt(weights)
    last_step = model.steps[-1][1] if isinstance(model, Pipeline) else model
    result, influence = getattr(last_step, "result_", last_step), None
    if isinstance(result, SubsetResult) and not hasattr(last_step, "estimator_"):
        result = result.best
    fit = result.model if isinstance(result, BasisFit) else result
    name = "residual" if data.weights is None else "weighted residual"
    if isinstance(fit, GLMResult) and fit.family in VARIANCES:
        with np.errstate(divide="ignore", invalid="ignore"):
            residuals, name = residuals / np.sqrt(VARIANCES[fit.family](fitted)), "Pearson residual"
    used = np.flatnonzero(np.isfinite(residuals) & (weights > 0))
    if not len(used):
        raise ValueError("no row has both a finite residual and a positive weight")
    if isinstance(fit, OLSResult) and fit.geometry is not None and fit.sigmas[target] > 0:
        # It refuses rows other than those it was fitted on.
        with suppress(ValueError):
            read = data.X if last_step is model or len(model) == 1 else model[:-1].transform(data.X)
            influence = result.influence(read, data.y, data.weights)
    if influence is not None:
        scores = column(influence.standardized_residuals)
    else:
        scores = residuals / (np.sqrt(np.mean(residuals[used] ** 2)) or 1)
    # A row of leverage 1 has a residual, of zero, but no score.
    scored = used[np.isfinite(scores[used])]
    extreme = _largest(np.abs(scores), scored, count)

    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(9, 7), layout="constrained")
    level, normal, spread, last = map(axes, figure.subplots(2, 2).ravel())
    level.set(title="Residuals against fit", xlabel="fitted value", ylabel=name)
    spread.set(title="Spread against fit", xlabel="fitted value", ylabel="√|standardised residual|")
    for ax, values, rows in ((level, residuals, used), (spread, np.sqrt(np.abs(scores)), scored)):
        _cloud(ax, fitted[rows], values[rows])
        _trend(ax, fitted[rows], values[rows])
        _number(ax, fitted[extreme], values[extreme], extreme)
    level.axhline(0, color=GREY, linewidth=0.8)
    _quantiles(normal, scores[scored], scores[extreme], extreme)
    if influence is None:
        last.set(title="Distribution", xlabel="standardised residual", ylabel="rows")
        last.hist(scores[scored], bins=min(100, round(2 * len(scored) ** (1 / 3))), color=BLUE)
    else:
        leverage = influence.leverage
        swaying = _largest(column(influence.cooks_distance), scored, count)
        _cloud(last, leverage[scored], scores[scored], from_zero=True)
        _cooks_contours(last, fit.df_model + fit.has_intercept)
        _number(last, leverage[swaying], scores[swaying], swaying)
    for ax in (level, normal, spread, last):
        ax.xaxis.set_major_locator(few_ticks(4))
        ax.yaxis.set_major_locator(few_ticks(4))
        # With a height of its own, a title is placed without measuring the axes again.
        ax.set_title(ax.get_title(), y=1)
    return figure


def _largest(values: Floats, rows: Integers, count: int) -> Integers:
    if count >= len(rows):
        return rows
    return rows[np.argpartition(-values[rows], count)[:count]]


def _cells(values: Floats, count: int, low: float) -> Integers:
    """Which of `count` equal intervals, from `low` to the largest, each value lies in."""
    share = (values - low) * (count / (values.max() - low or 1))
    return np.minimum(share.astype(np.int64), count - 1)


def _points(ax: Axes, x: Floats, y: Floats, size: float, colour: str, **style: Any) -> None:
    """Under any lines. The markers of one line are quicker to draw than a scatter."""
    style.setdefault("zorder", 1)
    ax.plot(x, y, "o", markersize=size, color=colour, markeredgewidth=0, **style)


def _cloud(ax: Axes, x: Floats, y: Floats, from_zero: bool = False) -> None:
    if len(x) <= MOST_POINTS:
        size, opacity = (3.7, 0.7) if len(x) < 500 else (2.6, 0.4)
        _points(ax, x, y, size, BLUE, alpha=opacity)
        return
    left = 0 if from_zero else x.min()
    cells = _cells(y, CELLS, y.min()) * CELLS + _cells(x, CELLS, left)
    counts = np.bincount(cells, minlength=CELLS**2)
    # One point stands for each thin cell. Cells as narrow as a constant column would not show.
    is_flat = not (x.max() > left and np.ptp(y))
    drawn = np.flatnonzero(counts if is_flat else (counts > 0) & (counts < FEWEST_SHADED))
    example = np.empty(CELLS**2, np.int64)
    example[cells] = np.arange(len(x))
    _points(ax, x[example[drawn]], y[example[drawn]], 2.2, "#6fb0d6")
    if not is_flat:
        ax.use_sticky_edges = False
        shades = np.ma.masked_less(counts.reshape(CELLS, CELLS), FEWEST_SHADED)
        ax.imshow(
            SHADES(np.ma.log(shades) / np.log(max(counts.max(), 10)), bytes=True),
            aspect="auto",
            interpolation="nearest",
            origin="lower",
            extent=(left, x.max(), y.min(), y.max()),
        )
        ax.autoscale()


def _trend(ax: Axes, x: Floats, y: Floats) -> None:
    """Means over intervals of x, each merged with the next until it has enough rows."""
    if len(x) < 20:
        return
    cells = _cells(x, 60, x.min())
    totals = np.array([np.bincount(cells, values) for values in (None, x, y)]).cumsum(axis=1)
    enough, ends, reached = min(max(len(x) / 10, 7), 2 * np.sqrt(len(x))), [], 0
    for cell, total in enumerate(totals[0]):
        if min(total - reached, len(x) - total) >= enough:
            ends.append(cell)
            reached = total
    counts, across, up = np.diff(totals[:, [*ends, -1]], prepend=0)
    ax.plot(across / counts, up / counts, color=RED, linewidth=1.6)


def _number(ax: Axes, x: Floats, y: Floats, rows: Integers) -> None:
    _points(ax, x, y, 4, "black", zorder=3)
    middle, (low, high) = np.mean(ax.get_xlim()), ax.get_ylim()
    for row, across, up, height in zip(rows, x, y, label_heights(ax, y, 0.055), strict=True):
        is_left = bool(across < middle)
        is_beside = abs(height - (up - low) / (high - low)) < 0.01
        ax.annotate(
            str(row),
            (across, up),
            ((5 if is_beside else 14) * (1 if is_left else -1), 0 if is_beside else height),
            textcoords=("offset points", "offset points" if is_beside else "axes fraction"),
            horizontalalignment="left" if is_left else "right",
            verticalalignment="center",
            fontsize="small",
            arrowprops=None if is_beside else pointer("black", is_left),
        )


def _quantiles(ax: Axes, scores: Floats, extremes: Floats, rows: Integers) -> None:
    n, ordered = len(scores), np.sort(scores)
    ranks = np.arange(n)
    if n > MOST_POINTS:
        # Every point of the far tails, and ever fewer toward the middle.
        half = np.unique(np.geomspace(1, n / 2, 600).astype(np.int64)) - 1
        ranks = np.union1d(half, n - 1 - half)
    ax.set(title="Normal quantiles", xlabel="normal quantile", ylabel="standardised residual")
    _points(ax, ndtri((ranks + 0.5) / n), ordered[ranks], 3.2, BLUE)
    if n:
        lower, upper = np.quantile(ordered, (0.25, 0.75), method="hazen")
        slope = (upper - lower) / (2 * ndtri(0.75))
        ax.axline((0, (lower + upper) / 2), slope=slope, color=GREY, linewidth=0.8)
    _number(ax, ndtri((np.searchsorted(ordered, extremes) + 0.5) / n), extremes, rows)


def _cooks_contours(ax: Axes, n_parameters: int) -> None:
    ax.set(title="Influence", xlabel="leverage", ylabel="standardised residual")
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.ticklabel_format(axis="x", scilimits=(-3, 3))
    right, limits = ax.get_xlim()[1], ax.get_ylim()
    right = max(right, 1.03 * ax.dataLim.x1)
    ax.set(xlim=(0, right), ylim=limits)
    leverage = np.linspace(0, min(right, 1), 200)[1:]
    for distance, style in ((0.5, "--"), (1, ":")):
        contour = np.sqrt(distance * n_parameters * (1 - leverage) / leverage)
        if contour[-1] < np.abs(limits).max():
            ax.plot(leverage, contour, style, color=RED, label=f"Cook's distance {distance}")
            ax.plot(leverage, -contour, style, color=RED)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small")
