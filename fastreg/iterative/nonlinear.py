"""Least squares for any model `f(X, theta)`."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.options import check_choice
from fastreg.data.source import Missing
from fastreg.iterative.nonlinear_model import Function, Model, Observations, parameter_names
from fastreg.iterative.nonlinear_result import NonlinearFit
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.optimize.marquardt import Marquardt
from fastreg.kernels.optimize.model_residuals import Residuals
from fastreg.linear.ols import WeightType
from fastreg.optimize.bounds import Box
from fastreg.optimize.local import METHODS, TOLERANCE, BadStartError, Settings, descend
from fastreg.optimize.result import Status
from fastreg.optimize.starts import read_point, run_each, starting_points


class Run(NamedTuple):
    x: Floats
    rss: float
    nit: int
    status: int
    triangle: Floats
    at_bound: Flags | bool = False


def nonlinear_fit(
    f: Function,
    X: Any,
    y: Any,
    start: Any,
    *,
    sample_weight: Any = None,
    jac: Function | None = None,
    bounds: Any = None,
    method: Literal["auto", "lm", "trf", "newton", "bfgs", "lbfgs", "cg", "gd"] = "auto",
    starts: Any = 1,
    seed: Any = 0,
    tol: float = TOLERANCE,
    max_iter: int = 5000,
    weight_type: WeightType = "precision",
    missing: Missing = "error",
) -> NonlinearFit:
    """Minimise `sum(sample_weight * (y - f(X, theta))**2)`, with errors from the linearised model.

    Levenberg-Marquardt (Moré, 1978) stops when a further step could remove no more than `tol` of
    the residuals' length (Bates and Watts, 1981).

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
    method : {"auto", "lm", "trf", "newton", "bfgs", "lbfgs", "cg", "gd"}
        "auto" is "lm", or with `bounds` "trf", from SciPy's `least_squares`. The others are those
        of `minimize`, where "newton" becomes Gauss-Newton.
    starts, seed
        As in `minimize`.
    weight_type, missing
        As in `ols`.
    """
    if not callable(f) or not (jac is None or callable(jac)):
        raise TypeError("f must be callable, and jac callable or None")
    check_choice("method", method, ("auto", "lm", "trf", *METHODS))
    check_choice("weight_type", weight_type, ("precision", "frequency"))
    settings = Settings(method if method in METHODS else "newton", tol, max_iter)
    first, names, unpacks = _read_start(f, start)
    box = _read_bounds(bounds, names)
    if method == "auto":
        method = "lm" if box is None else "trf"
    if box is not None and method != "trf":
        raise ValueError(f'bounds need method="trf" or "auto", not {method!r}')

    rows = Observations(X, y, sample_weight, missing)
    model = Model(f, jac, unpacks, X, len(rows.targets))
    evaluations = 0

    def run(point: Floats) -> Run:
        nonlocal evaluations
        point = point if box is None else point.clip(box.low, box.high)
        jacobian = None if jac is None else model.jacobian
        residuals = Residuals(model.values, jacobian, rows.targets, rows.roots, point)
        try:
            if method == "trf":
                return _reflective(residuals, point, box, settings)
            if method == "lm":
                return _marquardt(residuals, point, settings)
            found = descend(residuals, point, settings)
            return Run(found.x, 2 * found.fun, found.nit, found.status, residuals.triangle(found.x))
        finally:
            evaluations += residuals.n_values

    # Trial steps often overflow, and are then shortened.
    with np.errstate(all="ignore"):
        rows.screen_inputs(model, first)
        points = starting_points(first, starts, box, seed)
        try:
            best, start_rss = run_each(points, run, lambda found: found.rss)
        except BadStartError:
            raise ValueError(_describe_bad_start(model.values(first), rows)) from None

    is_idle = ~best.triangle.any(axis=0) & ~np.asarray(best.at_bound)
    if best.status <= Status.AT_ROUNDING and best.rss and is_idle.any():
        best = best._replace(status=Status.FLAT)
    fit = NonlinearFit.of(
        rows,
        weight_type,
        best.triangle,
        np.broadcast_to(best.at_bound, len(first)),
        model=f,
        unpacks=unpacks,
        is_differenced=jac is None,
        names=names,
        params=best.x,
        rss=best.rss,
        start_rss=start_rss,
        nit=best.nit,
        nfev=evaluations,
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


def _marquardt(residuals: Residuals, start: Floats, settings: Settings) -> Run:
    solver = Marquardt(residuals, start)
    if solver.value == math.inf:
        raise BadStartError
    status = solver.run(settings.tol, settings.max_iter)
    return Run(solver.x, 2 * solver.value, solver.n_steps, status, residuals.triangle(solver.x))


def _reflective(residuals: Residuals, start: Floats, box: Box | None, settings: Settings) -> Run:
    """SciPy's trust-region reflective method, in units of the start's residuals and columns."""
    from scipy.optimize import least_squares

    value, gradient = residuals(start)
    if not (value < math.inf and np.isfinite(gradient).all()):
        raise BadStartError
    length = math.sqrt(2 * value) or 1
    widths = length / np.linalg.norm(residuals.triangle(start), axis=0)
    units = np.where(start != 0, np.abs(start), np.where(np.isfinite(widths), widths, 1))
    units = np.exp2(np.round(np.log2(units)))
    low, high = (-np.inf, np.inf) if box is None else (box.low, box.high)

    compressed = _Compressed(residuals, units, length)
    found = least_squares(
        compressed.residuals,
        start / units,
        compressed.jacobian,
        (low / units, high / units),
        x_scale="jac",
        ftol=1e-15,
        xtol=max(1e-4 * settings.tol, 1e-15),
        gtol=1e-15,
        max_nfev=settings.max_iter + 1,
    )
    x = (found.x * units).clip(low, high)
    value, gradient = residuals(x)
    triangle = residuals.triangle(x)
    norms = np.linalg.norm(triangle, axis=0)
    limit = 1e-6 * (math.sqrt(2 * value) + 1e-6 * float(np.linalg.norm(norms * x)))
    room = np.where(gradient > 0, x - low, high - x) * norms
    pulled = np.abs(gradient) > limit * norms
    at_bound = pulled & (room <= limit)
    if (pulled == at_bound).all():
        status = Status.CONVERGED
    else:
        status = Status.STALLED if found.status else Status.ITERATION_LIMIT
    return Run(x, 2 * value, found.njev or 0, status, triangle, at_bound)


class _Compressed:
    """The problem rotated so that its residuals are `[|r|, 0, ...]`, with p + 1 rows in all."""

    def __init__(self, residuals: Residuals, units: Floats, length: float) -> None:
        self.full, self.units, self.length = residuals, units, length

    def residuals(self, u: Floats) -> Floats:
        rotated = np.zeros(len(u) + 1)
        rotated[0] = math.sqrt(2 * self.full.half_squares(u * self.units)) / self.length
        return rotated

    def jacobian(self, u: Floats) -> Floats:
        factor = self.full.triangle(u * self.units, with_residuals=True)
        rotated: Any = np.linalg.qr(np.roll(factor, 1, axis=1), mode="r")
        return math.copysign(1 / self.length, rotated[0, 0]) * rotated[:, 1:] * self.units
