"""Axes, colours and text that all the plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, NullLocator
from scipy.optimize import isotonic_regression
from sklearn.pipeline import Pipeline

from fastreg.assess.results import shown
from fastreg.kernels.arrays import Floats, Numbers
from fastreg.linear.summary import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#777777"
# For text that holds the user's names, which are neither formulas nor TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
LONGEST_NAME = 28
LONGEST_LEVEL_LABELS = 60  # characters, side by side
MOST_RATIO_WITH_MINOR_TICKS = 1000


class FewTicks(MaxNLocator):
    """None beyond the limits, where matplotlib would make and measure them but not draw them."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks, (low, high) = np.asarray(super().tick_values(vmin, vmax)), sorted((vmin, vmax))
        slack = 1e-10 * (high - low)
        return ticks[(low - slack <= ticks) & (ticks <= high + slack)]


def few_ticks(count: int) -> FewTicks:
    return FewTicks(count, steps=(1, 2, 3, 5, 10), min_n_ticks=3)


def axes(ax: Axes | None) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 4.4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short(name: str) -> str:
    """Cut from the middle, since a level's name comes last."""
    name, half = printable(name), LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def result_of(given: Any, kind: Any, argument: str, wanted: str, part: str | None = None) -> Any:
    """`given`, or the result that a fitted estimator or pipeline keeps, or that `part` of it."""
    last = given.steps[-1][1] if isinstance(given, Pipeline) else given
    result = getattr(last, "result_", last)
    if part is not None and not isinstance(result, kind):
        result = getattr(result, part, None)
    if not isinstance(result, kind):
        raise TypeError(f"{argument} must be {wanted}, not this {type(given).__name__}")
    return result


def horizontal_axis(ax: Axes, values: Numbers, label: str) -> Floats:
    """Choose a scale that spreads the values out, and return their positions on it."""
    ax.set_xlabel(printable(label), **PLAIN)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        places = np.arange(len(values), dtype=np.float64)
        names = [short(shown(value)) for value in values]
        is_crowded = len(names) * max(map(len, names)) > LONGEST_LEVEL_LABELS
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
        ax.set_xticks(places, names, **slant, **PLAIN)
        return places
    positive = np.unique(values[values > 0])
    is_geometric = len(positive) > 2 and np.median(positive) < 0.3 * (positive[0] + positive[-1])
    if is_geometric and values.min() > 0:
        ax.set_xscale("log")
        if values.max() >= MOST_RATIO_WITH_MINOR_TICKS * values.min():
            # Minor ticks and typeset powers would take most of the time to draw the figure.
            ax.xaxis.set_minor_locator(NullLocator())
            ax.xaxis.set_major_formatter("{x:,g}")
        elif values.dtype.kind in "iu":
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.xaxis.set_major_formatter("{x:,.0f}")
            ax.xaxis.set_minor_formatter(NullFormatter())
    elif is_geometric and values.min() == 0:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])))
    elif values.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return values.astype(np.float64)


def label_heights(ax: Axes, values: Floats, gap: float = 0.045) -> Floats:
    """The nearest heights, in the same order, that lie `gap` apart; all are shares of the axes."""
    if not len(values):
        return values
    low, high = ax.get_ylim()
    heights, order = (values - low) / (high - low), np.argsort(values)
    steps = np.arange(len(values)) * min(gap, 1 / len(values))
    heights[order] = isotonic_regression(heights[order] - steps).x.clip(0, 1 - steps[-1]) + steps
    return heights


def pointer(colour: Any, points_left: bool) -> dict[str, Any]:
    """The `arrowprops` of a thin line from one side of a label. Clipping it would be slow."""
    style = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 0}
    return style | {"relpos": (int(not points_left), 0.5), "patchA": None}


def mark_choice(ax: Axes, place: float, label: str, is_best: bool) -> None:
    ax.axvline(place, color=GREY, linestyle="--" if is_best else ":", linewidth=1.2, label=label)


def legend(ax: Axes) -> None:
    """Above the axes, where it hides nothing. No label may begin with a name of the user's."""
    box = ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0.2
    )
    ax.yaxis.get_offset_text().set_horizontalalignment("right")
    for text in box.get_texts():
        text.set(**PLAIN)
