"""What a search for subsets found at each size."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from fastreg.linear.subsets.result import SubsetResult
from fastreg.plot.canvas import BLUE, ORANGE, PLAIN, axes, legend, mark_choice, result_of, short

LABELS = {
    "aic": "AIC",
    "bic": "BIC",
    "ebic": "extended BIC",
    "cp": "Mallows's Cp",
    "adjr2": "adjusted R²",
    "r2": "R²",
    "rss": "residual sum of squares",
    "cv": "cross-validated error",
    "validation": "validation error",
}
WANTED = "a result of best_subset, or a fitted SubsetRegression"
MOST_NAMES = 40


def subset_criterion(found: Any, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A criterion of the best subset of each size; by default, the one that chose.

    Cross-validated errors come with a band of one standard error.
    """
    result: SubsetResult = result_of(found, SubsetResult, "found", WANTED)
    scores, name = result.scores(criterion), criterion or result.criterion
    ax = axes(ax)
    ax.plot(list(scores), list(scores.values()), color=BLUE, marker="o", markersize=3.5)
    if name == "cv" and (held := result.held_out) is not None:
        low, high = held.mean - held.stderr, held.mean + held.stderr
        ax.fill_between(held.sizes, low, high, color=BLUE, alpha=0.15, linewidth=0)
    mark_choice(ax, result.size, _choice(result), True)
    if name not in (result.criterion, "rss", "r2"):
        size = result.best_by(name).size
        mark_choice(ax, size, f"{size} by {LABELS[name]}", False)
    _size_axis(ax)
    ax.set_ylabel(LABELS[name])
    legend(ax)
    return ax


def subset_membership(found: Any, *, ax: Axes | None = None) -> Axes:
    """Which columns are in the best subset of each size: the 40 that enter first, at most."""
    result: SubsetResult = result_of(found, SubsetResult, "found", WANTED)
    subsets = {**result.names, result.size: result.chosen.names}
    entering = list(dict.fromkeys(name for size in sorted(subsets) for name in subsets[size]))
    names, sizes = entering[:MOST_NAMES], range(min(subsets), max(subsets) + 1)
    cells = np.array([[name in subsets.get(size, ()) for size in sizes] for name in names], float)
    cells = cells.reshape(len(names), len(sizes))
    cells[:, sizes.index(result.size)] *= 2
    is_own_figure, ax = ax is None, axes(ax)
    if is_own_figure:
        ax.figure.set_size_inches(7, max(3, 1.2 + 0.19 * len(names)))  # type: ignore[union-attr]
    ax.pcolormesh(
        np.arange(sizes.start, sizes.stop + 1) - 0.5,
        np.arange(len(names) + 1) - 0.5,
        cells,
        cmap=ListedColormap(["#f2f2f2", BLUE, ORANGE]),
        vmin=0,
        vmax=2,
        edgecolors="white",
        linewidth=1 if len(sizes) <= 60 else 0,
    )
    ax.set_yticks(range(len(names)), [short(name) for name in names], **PLAIN)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    if len(entering) > len(names):
        ax.set_ylabel(f"the first {len(names)} of {len(entering):,} columns to enter")
    ax.fill([], [], color=BLUE, label="in the subset")
    ax.fill([], [], color=ORANGE, label=_choice(result))
    _size_axis(ax)
    legend(ax)
    return ax


def _choice(result: SubsetResult) -> str:
    return f"chosen: {result.size} by {LABELS[result.criterion]}"


def _size_axis(ax: Axes) -> None:
    ax.set_xlabel("columns in the subset")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
