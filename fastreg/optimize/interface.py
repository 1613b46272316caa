"""`minimize`: SciPy's arguments, checked and turned into runs of the compiled optimisers."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.data.options import check_choice, check_count, check_flag, check_number
from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.differences import Differenced
from fastreg.kernels.optimize.objective import Callables, Objective
from fastreg.optimize.bounds import Box
from fastreg.optimize.local import METHODS, MOST_ITERATIONS, TOLERANCE, Search, Settings, descend
from fastreg.optimize.result import Iterate, Minimum, Status
from fastreg.optimize.starts import generator, read_point, run_each, starting_points

GLOBAL_METHODS = ("annealing", "evolution")
SCIPY_METHODS = {"l-bfgs": "lbfgs", "l-bfgs-b": "lbfgs", "newton-cg": "newton"}
SCIPY_COUNTS = {"maxiter": "max_iter", "maxcor": "memory", "maxfun": "max_fun", "maxfev": "max_fun"}
# The power of each that makes it a `tol`.
SCIPY_TOLERANCES = {"gtol": 1, "xtol": 1, "xrtol": 1, "ftol": 0.5}
# These print, or tune what adapts by itself here.
SCIPY_UNUSED = ("disp", "iprint", "eps", "finite_diff_rel_step", "maxls", "norm")
# Beyond this, an iteration of BFGS costs far more than one of L-BFGS.
LARGEST_DEFAULT_BFGS = 300
# Tenfold steps to take from the first that changes the value.
STAIRS_TRIED = 4


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str | None = None,
    jac: Callable[..., Any] | bool | str | None = None,
    hess: Callable[..., Any] | None = None,
    *,
    bounds: Any = None,
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
    max_iter: int = MOST_ITERATIONS,
    line_search: Search | None = None,
    step: float | None = None,
    memory: int = 10,
    starts: Any = 1,
    seed: Any = 0,
    trace: bool = False,
) -> Minimum:
    """Find a local minimum of a smooth function, or search among many.

    A run converges when no parameter, moved alone, could lower the value by `tol²` of its size or
    change by `tol / 100` of its own. The test uses measured curvature, so units do not matter.
    The methods follow Nocedal and Wright, Numerical Optimization (2006).

    Parameters
    ----------
    fun : callable `fun(x, *args)`
        Where its value is not finite, the step is shortened.
    x0 : array of shape (n,)
        May be None for "annealing" and "evolution".
    args : tuple
    method : {"bfgs", "lbfgs", "newton", "cg", "gd", "annealing", "evolution"}
        By default "newton" if there is a `hess`, else "bfgs" up to 300 parameters, else "lbfgs".
        The last two search within `bounds` by SciPy's dual annealing or differential evolution,
        and L-BFGS then polishes their best point.
    jac : callable, True or None
        The gradient; True if `fun` returns `(value, gradient)`; None for finite differences.
    hess : callable
        The Hessian, for "newton", which otherwise takes differences of the gradient.
    bounds : pairs `(low, high)`, with None for no limit, or `scipy.optimize.Bounds`
        No function is called outside them.
    tol : float, default 1e-8
    callback : callable
        Gets x after each iteration, or an object with `x`, `fun`, `jac` and `nit` if its parameter
        is named `intermediate_result`. It may raise `StopIteration`.
    options : mapping
        SciPy's. "maxiter", "maxcor" and "return_all" stand for `max_iter`, `memory` and `trace`.
        The least of "gtol", "xtol", "xrtol" and the root of "ftol" is `tol`. A run takes no further
        step after "maxfun" or "maxfev" values. "disp", "iprint", "eps", "finite_diff_rel_step",
        "maxls" and "norm" are accepted, and have no effect.
    max_iter : int
    line_search : {"wolfe", "backtracking", "fixed", "adaptive"}
        By default "backtracking" for "newton", "fixed" for "gd" with a `step`, else "wolfe".
        The last two are for "gd" only.
    step : float
        The multiple of the gradient for "fixed"; the first length for "adaptive".
    memory : int
        The steps that L-BFGS remembers.
    starts : int, or array of shape (k, n)
        How many starts to try, of which `x0` is the first; or the further starts themselves.
    seed : int, Generator or None
    trace : bool
        Record every iterate in the result's `trace`.
    """
    if not callable(fun):
        raise TypeError(f"fun must be callable, not {type(fun).__name__}")
    for name, given in (("hess", hess), ("callback", callback)):
        if given is not None and not callable(given):
            raise TypeError(f"{name} must be callable or None, not {given!r}")
    jac = _read_jac(jac)
    args = args if isinstance(args, tuple) else (args,)
    is_global = isinstance(method, str) and method.lower() in GLOBAL_METHODS
    first = None if is_global and x0 is None else read_point(x0, "x0")
    box = None if bounds is None else Box(bounds, None if first is None else len(first))
    method = _read_method(method, hess is not None, 0 if first is None else len(first))
    chosen: dict[str, Any] = {
        "tol": TOLERANCE if tol is None else tol,
        "max_iter": max_iter,
        "memory": memory,
        "trace": check_flag("trace", trace),
    }
    settings = Settings(
        method="lbfgs" if is_global else method,
        line_search=line_search,
        step=step,
        **chosen | _read_options(options),
    )

    problem = _Problem(fun, jac, hess, args, box, settings, callback)
    if is_global:
        seed = generator(seed)
        first = problem.search(method, first, seed)
    assert first is not None
    points = starting_points(first, starts, box, seed)
    if len(points) == 1 and not is_global:
        found = problem.run(first)
        extra = problem.totals["nfev"] - found.nfev
        return replace(found, **problem.totals) if extra else found
    best, values = run_each(points, problem.run, lambda found: found.fun)
    return replace(best, method=method, start_values=values, **problem.totals)


def _read_jac(jac: Any) -> Any:
    if callable(jac):
        return jac
    if jac is None or isinstance(jac, bool | np.bool_):
        return bool(jac) or None
    if isinstance(jac, str) and jac in ("2-point", "3-point"):
        return None
    raise TypeError(f"jac must be callable, True or None, not {jac!r}")


def _read_method(method: Any, has_hessian: bool, size: int) -> str:
    if method is None:
        return "newton" if has_hessian else "bfgs" if size <= LARGEST_DEFAULT_BFGS else "lbfgs"
    if isinstance(method, str):
        method = SCIPY_METHODS.get(method.lower(), method.lower())
    check_choice("method", method, METHODS + GLOBAL_METHODS)
    return method


def _read_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    for key, value in (options or {}).items():
        known = (*SCIPY_COUNTS, *SCIPY_TOLERANCES, "return_all", *SCIPY_UNUSED)
        check_choice("each key of options", key, known)
        if value is None:
            continue
        if key in SCIPY_COUNTS:
            count = int(min(value, 2**62)) if isinstance(value, float) and value >= 0 else value
            chosen[SCIPY_COUNTS[key]] = check_count(key, count, 0)
        elif key in SCIPY_TOLERANCES:
            tol = check_number(key, value) ** SCIPY_TOLERANCES[key]
            chosen["tol"] = min(tol, chosen.get("tol", 1))
        elif key == "return_all" and value:
            chosen["trace"] = True
    return chosen


def _wants_iterate(callback: Callable[..., Any]) -> bool:
    try:
        return list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # some built-in functions have no signature
        return False


def _falls_in_stairs(
    value: Callable[[Floats], float], found: Minimum, start: Floats, tol: float
) -> bool:
    """Whether a slope of exactly zero was one stair of a rounded value that still falls."""
    level = np.flatnonzero(found.jac == 0)
    if not len(level):
        return False
    gain = max(tol**2, 1e-9) * max(abs(found.fun), abs(value(start)))
    for index in level:
        step, n_changed = np.zeros(len(start)), 0
        for share in np.logspace(-10, -2, 9):
            step[index] = share * (abs(found.x[index]) or 1)
            sides = value(found.x + step), value(found.x - step)
            if min(sides) < found.fun - gain:
                return True
            n_changed += sides != (found.fun, found.fun)
            if n_changed == STAIRS_TRIED:
                break
    return False


class _Problem:
    """Runs from any start, within the box if there is one, and keeps count."""

    def __init__(
        self,
        fun: Callable[..., Any],
        jac: Any,
        hess: Any,
        args: tuple[Any, ...],
        box: Box | None,
        settings: Settings,
        callback: Callable[..., Any] | None,
    ) -> None:
        self.fun, self.jac, self.hess, self.args = fun, jac, hess, args
        self.box, self.settings, self.callback = box, settings, callback
        self.passes_iterate = callback is not None and _wants_iterate(callback)
        self.totals: dict[str, Any] = dict.fromkeys(("nit", "nfev", "njev", "nhev"), 0)

    def run(self, start: Floats) -> Minimum:
        box = self.box
        start = start if box is None else box.nearest(start)
        objective: Objective = Callables(len(start), self.fun, self.jac, self.hess, self.args)
        if self.jac is None:
            objective = Differenced(objective, start)
        if box is not None:
            objective.confine(box.low, box.high)
        found = descend(objective, start, self.settings, self.callback and self._watch)
        if box is not None and ((found.x == box.low) | (found.x == box.high)).any():
            # The run kept only the part of the gradient that the bounds leave free.
            found = replace(found, jac=objective(found.x)[1], hess_inv=None)
        for name, count in (("nfev", objective.n_values), ("njev", objective.n_gradients)):
            self.totals[name] += count
        self.totals["nit"] += found.nit
        self.totals["nhev"] += found.nhev
        if (
            self.jac is None
            and found.success
            and _falls_in_stairs(self._value, found, start, self.settings.tol)
        ):
            return replace(found, status=int(Status.STALLED))
        return found

    def _value(self, x: Floats) -> float:
        self.totals["nfev"] += 1
        answer = self.fun(x.copy() if self.box is None else self.box.nearest(x), *self.args)
        number = float(np.asarray(answer[0] if self.jac is True else answer).item())
        return number if math.isfinite(number) else math.inf

    def _watch(self, iterate: Iterate) -> None:
        assert self.callback is not None
        if self.passes_iterate:
            self.callback(intermediate_result=iterate)
        else:
            self.callback(iterate.x)

    def search(self, method: str, first: Floats | None, random: np.random.Generator) -> Floats:
        """The best point of a stochastic or genetic search of the box."""
        from scipy.optimize import differential_evolution, dual_annealing

        box = self.box
        if box is None or not box.closed.all():
            raise ValueError(f"method={method!r} needs finite bounds on every parameter")
        varies, point = box.low < box.high, box.low.copy()
        if not varies.any():
            return point

        def value(part: Floats) -> float:
            point[varies] = part
            return self._value(point)

        limits: Any = list(zip(box.low[varies], box.high[varies], strict=True))
        shared: dict[str, Any] = {"maxiter": min(max(self.settings.max_iter, 1), 1000)}
        shared |= {"seed": random}
        shared["x0"] = None if first is None else box.nearest(first)[varies]
        if method == "annealing":
            found: Any = dual_annealing(value, limits, no_local_search=True, **shared)
        else:
            found = differential_evolution(value, limits, polish=False, **shared)
        point[varies] = found.x
        return point
