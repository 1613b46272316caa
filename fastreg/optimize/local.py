"""One run of a local method on an `Objective`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fastreg.data.decompositions import dense_step
from fastreg.data.options import check_choice, check_count, check_number
from fastreg.data.threads import get_num_threads
from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.directions import BFGS, ConjugateGradient, Direction, LimitedBFGS
from fastreg.kernels.optimize.driver import SEARCHES, Descent
from fastreg.kernels.optimize.newton import Newton
from fastreg.kernels.optimize.objective import Objective
from fastreg.optimize.result import Iterate, Minimum, Status, Trace

Method: TypeAlias = Literal["gd", "cg", "newton", "bfgs", "lbfgs"]
Search: TypeAlias = Literal["wolfe", "backtracking", "fixed", "adaptive"]

METHODS = ("gd", "cg", "newton", "bfgs", "lbfgs")
TOLERANCE = 1e-8
MOST_ITERATIONS = 20_000
# Methods that keep n x n matrices need 0.8 GB for each at this size.
LARGEST_DENSE = 10_000


class BadStartError(ValueError):
    """The value or the gradient is not finite at the start."""


@dataclass(frozen=True)
class Settings:
    """`minimize` describes these. Without `rescale`, units change only if the method is stuck."""

    method: str = "lbfgs"
    tol: float = TOLERANCE
    max_iter: int = MOST_ITERATIONS
    line_search: str | None = None
    step: float | None = None
    memory: int = 10
    trace: bool = False
    rescale: bool = True
    max_fun: int | None = None
    keeps_guess: bool = True  # of BFGS, which gains nothing by it far from any quadratic

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("line_search", self.search, SEARCHES)
        check_number("tol", self.tol, 0, 1)
        check_count("max_iter", self.max_iter, 0)
        check_count("memory", self.memory, 1, 1000)
        sets_length = self.search in ("fixed", "adaptive")
        if sets_length and self.method != "gd":
            raise ValueError(f'line_search={self.search!r} needs method="gd"')
        if self.step is None:
            if self.search == "fixed":
                raise ValueError('line_search="fixed" needs step')
        elif not check_number("step", self.step):
            raise ValueError("step must be positive, not 0")
        elif not sets_length:
            raise ValueError('step needs method="gd", and line_search="fixed" or "adaptive"')

    @property
    def search(self) -> str:
        if self.line_search is not None:
            return self.line_search
        if self.method == "gd" and self.step is not None:
            return "fixed"
        return "backtracking" if self.method == "newton" else "wolfe"

    def direction(self, size: int) -> Direction:
        if self.method == "lbfgs":
            return LimitedBFGS(size, self.memory)
        if self.method in ("bfgs", "newton") and size > LARGEST_DENSE:
            raise ValueError(
                f"{self.method!r} keeps a square matrix, so it takes at most {LARGEST_DENSE:,} "
                f'parameters, not {size:,}; use "lbfgs"'
            )
        if self.method == "newton":
            return Newton(size, dense_step)
        if self.method == "bfgs":
            return BFGS(size, self.keeps_guess)
        return ConjugateGradient(size) if self.method == "cg" else Direction(size)

    def begin(self, objective: Objective, start: Floats) -> Descent:
        direction, step, threads = self.direction(len(start)), self.step or 0, get_num_threads()
        run = Descent(
            objective, start, direction, threads, self.search, self.tol, step, self.rescale
        )
        if run.value == math.inf:
            raise BadStartError("the function or its gradient is not finite at the starting point")
        return run


def descend(
    objective: Objective,
    start: Floats,
    settings: Settings,
    watch: Callable[[Iterate], object] | None = None,
) -> Minimum:
    """Minimise from `start`. `watch` sees every iterate, and may raise `StopIteration`."""
    counts = objective.n_values, objective.n_gradients, objective.n_hessians
    run = settings.begin(objective, start)
    rows = [(run.x, run.value, _norm(run.gradient))] if settings.trace else []
    stride = 1 if settings.trace or watch is not None or settings.max_fun is not None else 1 << 30
    status: int | None = None
    while status is None and (taken := run.n_steps) < settings.max_iter:
        if settings.max_fun is not None and objective.n_values - counts[0] >= settings.max_fun:
            status = Status.EVALUATION_LIMIT
            break
        status = run.advance(min(settings.max_iter - taken, stride))
        if settings.trace and run.n_steps > taken:
            rows.append((run.x, run.value, _norm(run.gradient)))
        if watch is not None and run.n_steps > taken:
            try:
                watch(Iterate(run.x, run.value, run.gradient, run.n_steps))
            except StopIteration:
                status = Status.CALLBACK if status is None else status
    direction = run.direction
    return Minimum(
        x=run.x,
        fun=run.value,
        jac=run.gradient,
        nit=run.n_steps,
        nfev=objective.n_values - counts[0],
        njev=objective.n_gradients - counts[1],
        nhev=objective.n_hessians - counts[2],
        status=int(Status.ITERATION_LIMIT if status is None else status),
        method=settings.method,
        hess_inv=direction.inverse_hessian(run.scales) if isinstance(direction, BFGS) else None,
        trace=Trace(*map(np.array, zip(*rows, strict=True))) if rows else None,
    )


def _norm(gradient: Floats) -> float:
    return math.sqrt(np.einsum("i,i->", gradient, gradient))
