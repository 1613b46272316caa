"""Errors against a penalty, a parameter or the number of rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastreg.assess.results import BiasVariance, ComplexityCurve, ErrorCurve, LearningCurve, shown
from fastreg.kernels.arrays import Floats, Numbers
from fastreg.plot.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PLAIN,
    axes,
    horizontal_axis,
    legend,
    mark_choice,
    result_of,
)
from fastreg.selection.curve import CVCurve

MOST_MARKERS = 30
LARGEST_LINEAR_RATIO = 30
WANTED_CV = "a fitted RidgeCV, LassoCV or ElasticNetCV (subset_criterion draws a subset search)"


def _line(
    ax: Axes, places: Floats, values: Floats, label: str, colour: str, stderr: Floats | None = None
) -> None:
    order = np.argsort(places, kind="stable")
    places, values = places[order], values[order]
    marker = "o" if len(places) <= MOST_MARKERS else ""
    ax.plot(places, values, color=colour, marker=marker, markersize=4, label=label)
    if stderr is not None:
        low, high = values - stderr[order], values + stderr[order]
        ax.fill_between(places, low, high, color=colour, alpha=0.2, linewidth=0)
        if len(places) == 1:
            ax.vlines(places, low, high, colour, linewidth=8, alpha=0.2)


def _vertical_axis(ax: Axes, test_error: Floats, label: str) -> None:
    """Logarithmic if a few huge errors would flatten the rest, and then never far below them."""
    ax.set_ylabel(label, **PLAIN)
    finite = test_error[np.isfinite(test_error)]
    if len(finite) and 0 < LARGEST_LINEAR_RATIO * finite.min() < finite.max():
        ax.set_yscale("log")
        lowest = max(ax.get_ylim()[0], finite.min() / 100)
        ax.set_ylim(lowest, 2 * finite.max())


def _train_and_test(ax: Axes, places: Floats, curve: ErrorCurve) -> None:
    _line(ax, places, curve.test_error, "test ± 1 SE", BLUE, curve.stderr)
    _line(ax, places, curve.train_error, "training", ORANGE)
    _vertical_axis(ax, curve.test_error, curve.measure)


def _mark(ax: Axes, places: Floats, values: Numbers, index: int, is_best: bool) -> None:
    label = "least error" if is_best else "simplest within 1 SE"
    # Other values are written under their own places.
    value = f" at {shown(values[index])}" * (values.dtype != object)
    mark_choice(ax, places[index], label + value, is_best)


def _mark_both(ax: Axes, places: Floats, values: Numbers, best: int, simplest: int) -> None:
    _mark(ax, places, values, best, True)
    _mark(ax, places, values, simplest, False)
    legend(ax)


def cv_curve(fit: Any, *, ax: Axes | None = None) -> Axes:
    """The error that a fitted `RidgeCV`, `LassoCV` or `ElasticNetCV` found at each alpha.

    Both the minimum and the one-standard-error choice are marked. The penalty falls rightward.
    """
    curve = result_of(fit, CVCurve, "fit", WANTED_CV, "curve")
    ax = axes(ax)
    mixed = f", at l1_ratio {shown(curve.l1_ratio)}" * (0 < curve.l1_ratio < 1)
    relaxed = f", relaxed by {shown(curve.relax)}" * (curve.relax > 0)
    places = horizontal_axis(ax, curve.alphas, f"alpha{mixed}{relaxed}")
    ax.xaxis.set_inverted(True)
    method = {"loo": "leave-one-out", "gcv": "GCV"}.get(curve.method, "cross-validation")
    _line(ax, places, curve.mean, f"{method} ± 1 SE", BLUE, curve.stderr)
    _vertical_axis(ax, curve.mean, "mean squared error")
    _mark_both(ax, places, curve.alphas, curve.index_min, curve.index_1se)
    return ax


def learning_curve(curve: LearningCurve, *, ax: Axes | None = None) -> Axes:
    """Training and test error against the number of training rows."""
    curve = result_of(curve, LearningCurve, "curve", "the result of fastreg.learning_curve")
    ax = axes(ax)
    _train_and_test(ax, horizontal_axis(ax, curve.sizes, "training rows"), curve)
    legend(ax)
    return ax


def _parameter_axis(ax: Axes, values: Numbers, parameter: str) -> Floats:
    places = horizontal_axis(ax, values, parameter)
    ax.xaxis.set_inverted(parameter.split("__")[-1] == "alpha")
    return places


def complexity_curve(curve: ComplexityCurve, *, ax: Axes | None = None) -> Axes:
    """Training and test error against the parameter. An alpha falls rightward."""
    curve = result_of(curve, ComplexityCurve, "curve", "the result of fastreg.complexity_curve")
    ax = axes(ax)
    places = _parameter_axis(ax, curve.values, curve.parameter)
    _train_and_test(ax, places, curve)
    _mark_both(ax, places, curve.values, curve.best_index, curve.simplest_index)
    return ax


def bias_variance(parts: BiasVariance, *, ax: Axes | None = None) -> Axes:
    """The three parts and their sum against the parameter; bars if there is one model."""
    parts = result_of(parts, BiasVariance, "parts", "the result of fastreg.bias_variance")
    ax = axes(ax)
    noise = np.full(len(parts.variance), parts.noise)
    pieces = {
        "test error": (parts.test_error, "black"),
        "squared bias": (parts.squared_bias, ORANGE),
        "variance": (parts.variance, GREEN),
        "noise" if parts.noise_is_known else "noise (upper estimate)": (noise, GREY),
    }
    if parts.parameter is None or len(noise) == 1:
        heights = [values[0] for values, _ in pieces.values()]
        names = [name.replace(" ", "\n", 1) for name in pieces]
        ax.bar_label(ax.bar(names, heights, color=[each for _, each in pieces.values()]), fmt=shown)
        ax.set_ylabel("mean squared error")
        return ax
    places = _parameter_axis(ax, parts.values, parts.parameter)
    for label, (values, colour) in pieces.items():
        _line(ax, places, values, label, colour)
    _vertical_axis(ax, parts.test_error, "mean squared error")
    _mark(ax, places, parts.values, parts.best_index, True)
    legend(ax)
    return ax
