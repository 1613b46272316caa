"""Least squares for any model `f(X, theta)`."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.options import check_choice
from fastreg.data.source import Missing
from fastreg.iterative.nonlinear_model import Function, Model, Observations, parameter_names
from fastreg.iterative.nonlinear_result import NonlinearFit
from fastreg.iterative.nonlinear_runs import Runner
from fastreg.kernels.arrays import Floats
from fastreg.kernels.turns import takes_turns
from fastreg.linear.ols import WeightType
from fastreg.optimize.bounds import Box
from fastreg.optimize.local import METHODS, TOLERANCE, BadStartError, Settings
from fastreg.optimize.starts import read_point, run_each, starting_points

MOST_ITERATIONS = 5000
DEFAULTS = Settings("newton", TOLERANCE, MOST_ITERATIONS)


@takes_turns
def nonlinear_fit(
    f: Function,
    X: Any,
    y: Any,
    start: Any,
    *,
    sample_weight: Any = None,
    jac: Function | None = None,
    bounds: Any = None,
    method: Literal["lm", "newton", "bfgs", "lbfgs", "cg", "gd"] = "lm",
    starts: Any = 1,
    seed: Any = 0,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
    weight_type: WeightType = "precision",
    missing: Missing = "error",
) -> NonlinearFit:
    """Minimise `sum(sample_weight * (y - f(X, theta))**2)`, with errors from the linearised model.

    Levenberg-Marquardt (Moré, 1978) stops when a further step could remove no more than `tol` of
    the residuals' length (Bates and Watts, 1981). A run that fails, ends on a plateau or finds its
    start far off in scale is repeated from that start with better powers of ten.

    Parameters
    ----------
    f : callable `f(X, theta)` or `f(X, a, b, ...)`
        Returns one number for each row. Where one is not finite, the step is shortened.
    X : array, data frame or mapping
        Passed on to f; an array as read-only float64.
    y : array of shape (n,), or the name of a column of X
    start : array of shape (p,), or a mapping from names to values
    sample_weight : array of shape (n,), or the name of a column of X
    jac : callable
        Takes the arguments of f, and returns its derivatives, of shape (n, p).
    bounds : a pair `(low, high)` for each parameter, or a mapping from names to pairs
    method : {"lm", "newton", "bfgs", "lbfgs", "cg", "gd"}
        Levenberg-Marquardt, or a method of `minimize`, of which "newton" becomes Gauss-Newton.
    tol, max_iter
        For each run.
    starts, seed
        As in `minimize`.
    weight_type, missing
        As in `ols`.
    """
    if not callable(f) or not (jac is None or callable(jac)):
        raise TypeError("f must be callable, and jac callable or None")
    check_choice("method", method, ("lm", *METHODS))
    check_choice("weight_type", weight_type, ("precision", "frequency"))
    settings = DEFAULTS
    if not (method == "lm" and tol is TOLERANCE and max_iter is MOST_ITERATIONS):
        settings = Settings(method if method in METHODS else "newton", tol, max_iter)
    first, names, unpacks = _read_start(f, start)
    box = _read_bounds(bounds, names)

    rows = Observations(X, y, sample_weight, missing)
    model = Model(f, jac, unpacks, X, len(rows.targets))
    run = Runner(model, rows, method, box, settings)
    # Trial steps often overflow, and are then shortened.
    with np.errstate(all="ignore"):
        first = first if box is None else box.nearest(first)
        rows.screen_inputs(model, first)
        points = starting_points(first, starts, box, seed)
        try:
            best, start_rss = run_each(points, run, lambda found: found.rss)
        except BadStartError:
            raise ValueError(_describe_bad_start(model.values(first), rows)) from None

    fit = NonlinearFit.of(
        rows,
        weight_type,
        triangle=best.triangle.copy(),
        at_bound=best.at_bound,
        model=f,
        unpacks=unpacks,
        is_differenced=jac is None,
        names=names,
        params=best.x,
        rss=best.rss,
        start_rss=start_rss,
        nit=best.nit,
        nfev=run.n_values,
        status=int(best.status),
    )
    if not fit.success:
        warnings.warn(
            f"nonlinear_fit did not converge in {fit.nit:,} iterations, with a residual sum of "
            f"squares of {fit.rss:.6g}: {fit.message}. Try another start, or starts=",
            ConvergenceWarning,
            stacklevel=2,
        )
    return fit


def _read_start(f: Function, start: Any) -> tuple[Floats, tuple[str, ...], bool]:
    """The values and names of the parameters, and whether f takes them one by one."""
    is_named = isinstance(start, Mapping)
    first = read_point(list(start.values()) if is_named else start, "start")
    declared = parameter_names(f, len(first))
    if is_named and declared:
        if set(declared) != set(start):
            raise ValueError(f"start names {list(start)}, but f takes {list(declared)}")
        first = read_point([start[name] for name in declared], "start")
    names = declared or tuple(map(str, start) if is_named else map("b{}".format, range(len(first))))
    return first, names, declared is not None


def _read_bounds(bounds: Any, names: tuple[str, ...]) -> Box | None:
    if bounds is None:
        return None
    if isinstance(bounds, Mapping):
        if unknown := [name for name in bounds if name not in names]:
            raise ValueError(f"bounds names {unknown[0]!r}, but the parameters are {list(names)}")
        bounds = [bounds.get(name, (None, None)) for name in names]
    box = Box(bounds, len(names))
    if (fixed := box.low == box.high).any():
        raise ValueError(f"bounds leave {names[fixed.argmax()]!r} one value; fix it in f instead")
    return box


def _describe_bad_start(values: Floats, rows: Observations) -> str:
    spoilt = ~np.isfinite(values) & (rows.roots is None or rows.roots > 0)
    if spoilt.any():
        return f"f is {values[spoilt.argmax()]} at start, in row {spoilt.argmax()}"
    return "the sum of squares or the derivatives of f are not finite at start"
