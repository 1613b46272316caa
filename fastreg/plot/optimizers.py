"""How an optimiser got to its answer."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastreg.data.options import check_choice, check_number
from fastreg.kernels.arrays import Floats
from fastreg.optimize.result import Minimum, Trace
from fastreg.plot.canvas import BLUE, GREEN, GREY, ORANGE, PLAIN, RED, axes, result_of, short

Runs = Minimum | Mapping[str, Minimum] | list[Minimum]

COLOURS = (BLUE, RED, GREEN, ORANGE, "#cc79a7", "#56b4e9", "black")
GRID_SIDE, N_CONTOURS = 101, 16
MOST_MARKED_STEPS = 80


def convergence(
    results: Runs,
    *,
    show: Literal["value", "gradient"] = "value",
    minimum: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The progress of runs of `minimize(..., trace=True)`, on a logarithmic scale.

    `results` is one result, a list, or a mapping from labels to results. "value" is the height
    above `minimum`, which by default is the least value that any of them reached.
    """
    traces = _traces(results)
    check_choice("show", show, ("value", "gradient"))
    floor = min(trace.fun.min() for _, trace in traces)
    if minimum is not None:
        floor = check_number("minimum", minimum, -np.inf)

    ax = axes(ax)
    for index, (_, trace) in enumerate(traces):
        heights = trace.fun - floor if show == "value" else trace.gradient_norm
        ax.plot(np.where(heights > 0, heights, np.nan), **_style(index, trace))
    if any(np.isfinite(line.get_ydata()).any() for line in ax.lines):
        ax.set_yscale("log")
    lengths = [len(trace.fun) for _, trace in traces]
    if max(lengths) > max(20 * min(lengths), 200):
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlim(left=0)
    ax.set_xlabel("iteration")
    above = "value above the " + ("least found" if minimum is None else "minimum")
    ax.set_ylabel(above if show == "value" else "norm of the gradient")
    _name_lines(ax, traces)
    return ax


def optimizer_path(
    fun: Callable[..., Any], results: Runs, *, args: tuple[Any, ...] = (), ax: Axes | None = None
) -> Axes:
    """The iterates of runs with two parameters, over the contours of `fun(x, *args)`.

    `fun` may return the value, or the value and the gradient. `results` is as for `convergence`.
    """
    traces = _traces(results)
    if others := [trace.x.shape[1] for _, trace in traces if trace.x.shape[1] != 2]:
        raise ValueError(f"results must have two parameters, not {others[0]}")
    points = np.concatenate([trace.x for _, trace in traces])
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.2 * np.where(high > low, high - low, np.where(low != 0, np.abs(low), 1))
    across, up = np.linspace(low - margin, high + margin, GRID_SIDE).T

    def value(point: Floats) -> float:
        answer = fun(point, *args)
        return float(np.asarray(answer[0] if isinstance(answer, tuple) else answer).item())

    with np.errstate(all="ignore"):
        grid = np.ma.masked_invalid([[value(np.array([a, b])) for a in across] for b in up])

    ax = axes(ax)
    if grid.count():
        # Quantiles space the contours evenly on the page, however fast the function grows.
        levels = np.unique(np.quantile(grid.compressed(), np.linspace(0.06, 0.99, N_CONTOURS) ** 2))
        if len(levels) > 1:
            ax.contour(across, up, grid, levels, colors="#c4c4c4", linewidths=0.7, linestyles="-")
    for index, (_, trace) in enumerate(traces):
        ax.plot(*trace.x.T, **_style(index, trace))
    _name_lines(ax, traces)
    for index, (_, trace) in enumerate(traces):
        first, last, colour = trace.x[:1].T, trace.x[-1:].T, _style(index, trace)["color"]
        ax.scatter(first[0], first[1], s=45, facecolors="white", edgecolors=GREY, zorder=3)
        ax.scatter(last[0], last[1], s=130, marker="*", color=colour, edgecolors="white", zorder=4)
    ax.set_xlabel("x[0]")
    ax.set_ylabel("x[1]")
    return ax


def _traces(results: Runs) -> list[tuple[str, Trace]]:
    named: list[tuple[Any, Any]]
    if isinstance(results, Mapping):
        named = list(results.items())
    else:
        named = [(None, r) for r in (results if isinstance(results, list | tuple) else [results])]
    if not named:
        raise ValueError("results is empty")
    traces = []
    for label, given in named:
        result = result_of(given, Minimum, "results", "results of minimize")
        if result.trace is None:
            raise ValueError("results must be recorded with minimize(..., trace=True)")
        traces.append((str(result.method if label is None else label), result.trace))
    return traces


def _style(index: int, trace: Trace) -> dict[str, Any]:
    marker = "o" if len(trace.fun) <= MOST_MARKED_STEPS else ""
    colour = COLOURS[index % len(COLOURS)]
    return {"color": colour, "marker": marker, "markersize": 2.5, "linewidth": 1.2}


def _name_lines(ax: Axes, traces: list[tuple[str, Trace]]) -> None:
    """Above the axes, with the labels as plain text whatever they begin with."""
    labels = [f"{short(label)}: {len(trace.fun) - 1:,} steps" for label, trace in traces]
    box = ax.legend(
        list(ax.lines)[-len(traces) :],
        ["run"] * len(traces),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        borderaxespad=0.2,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
