"""Coefficients against the penalty."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fastreg.assess.results import shown
from fastreg.data.arrays import as_numbers
from fastreg.data.options import check_choice, check_number
from fastreg.linear.fit import Path
from fastreg.plot.canvas import (
    PLAIN,
    axes,
    few_ticks,
    horizontal_axis,
    label_heights,
    legend,
    mark_choice,
    pointer,
    result_of,
    short,
)

MOST_GREY_LINES = 2000


def coefficient_path(
    path: Any,
    *,
    against: Literal["alpha", "norm"] = "alpha",
    labels: int = 10,
    scale: Any = None,
    target: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """One line for each coefficient of a `ridge_path` or `lasso_path`; the penalty falls rightward.

    A fitted `LassoCV` or the like shows its path, and marks the alpha that it chose.
    The `labels` largest are named and coloured. `scale` multiplies the coefficients; after
    `standardize=True` it defaults to the columns' standard deviations, and 1 gives the user's
    units. "norm" is the sum of the absolute values.
    """
    chosen = getattr(result_of(path, object, "path", ""), "alpha", None)
    path = result_of(path, Path, "path", "a path, or a fit that chose from one", "path")
    check_choice("against", against, ("alpha", "norm"))
    order = np.argsort(-path.alphas, kind="stable")
    by_target = path.coefs.reshape(len(path), -1, len(path.names))
    target = int(check_number("target", target, 0, by_target.shape[1] - 1))
    coefs = by_target[order, target]
    quantity = "coefficient"
    if scale is not None:
        factors = as_numbers(np.atleast_1d(scale), "scale")
        if factors.shape not in ((1,), coefs.shape[1:]):
            raise ValueError(f"scale must hold {coefs.shape[1]} numbers, not shape {factors.shape}")
        coefs, quantity = coefs * factors, "scaled " * bool((factors != 1).any()) + quantity
    elif path.scales is not None:
        coefs, quantity = coefs * path.scales, "standardised coefficient"
    sizes = np.abs(coefs).max(axis=0)
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    named, others = np.split(ranked, [int(check_number("labels", labels))])

    ax = axes(ax)
    if against == "alpha":
        places = horizontal_axis(ax, path.alphas[order], "alpha")
        ax.xaxis.set_inverted(True)
    else:
        places = np.abs(coefs).sum(axis=1)
        ax.set_xlabel(f"sum of absolute {quantity}s")
    if isinstance(chosen, float) and chosen in path.alphas:
        place = places[np.argmax(path.alphas[order] == chosen)]
        mark_choice(ax, place, f"chosen alpha: {shown(chosen)}", True)
        legend(ax)
    ax.set_ylabel(quantity)
    ax.yaxis.set_major_locator(few_ticks(7))
    ax.axhline(0, color="black", linewidth=0.6)
    # Of very many, the largest and an even sample of the rest fill the same area.
    largest, rest = np.split(others, [MOST_GREY_LINES // 2])
    drawn = np.r_[largest, rest[:: 1 + 2 * len(rest) // MOST_GREY_LINES]]
    grey = [np.column_stack([places, coefs[:, j]]) for j in drawn]
    ax.add_collection(LineCollection(grey, colors="#c4c4c4", linewidths=0.6, zorder=1))
    marker = "o" if len(places) == 1 else ""
    lines = [ax.plot(places, coefs[:, j], marker=marker)[0] for j in named]
    ax.margins(x=0)
    ax.autoscale_view()

    heights = label_heights(ax, coefs[-1, named])
    for j, line, height in zip(named, lines, heights, strict=True):
        colour = line.get_color()
        ax.annotate(
            short(path.names[j]),
            (places[-1], coefs[-1, j]),
            (1.04, height),
            textcoords="axes fraction",
            verticalalignment="center",
            color=colour,
            arrowprops=pointer(colour, True),
            **PLAIN,
        )
    return ax
