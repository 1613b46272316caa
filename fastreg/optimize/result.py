"""Where an optimiser stopped, and why."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fastreg.kernels.arrays import Floats


class Status(IntEnum):
    """Why an optimiser stopped. The first two are success."""

    CONVERGED = 0
    AT_ROUNDING = 1
    STALLED = 2
    UNBOUNDED = 3
    DIVERGED = 4
    ITERATION_LIMIT = 5
    CALLBACK = 6
    FLAT = 7
    EVALUATION_LIMIT = 8


MESSAGES = {
    Status.CONVERGED: "converged: the gradient is zero to the tolerance",
    Status.AT_ROUNDING: "converged: the gradient is as near zero as rounding allows",
    Status.STALLED: (
        "no step lowers the value, though the gradient is not zero: the gradient may be wrong, or "
        "the function noisy, not smooth, or undefined just beyond x"
    ),
    Status.UNBOUNDED: "the value falls without bound",
    Status.DIVERGED: "the value rose ten times in a row: the fixed step is too long",
    Status.ITERATION_LIMIT: "stopped at the limit on iterations",
    Status.EVALUATION_LIMIT: "stopped at the limit on evaluations",
    Status.CALLBACK: "stopped by the callback",
    Status.FLAT: "it ended on a plateau, where some change of the parameters has no effect",
}


class Trace(NamedTuple):
    """The start, then the point after each iteration."""

    x: Floats
    fun: Floats
    gradient_norm: Floats


class Iterate(NamedTuple):
    """What a callback gets if its parameter is named `intermediate_result`."""

    x: Floats
    fun: float
    jac: Floats
    nit: int


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Minimum:
    """The result of `minimize`, with fields named as in SciPy. It also reads as a mapping.

    After several starts, the counts are totals; all else belongs to the best of them.

    Attributes
    ----------
    x, fun, jac
        The last point, and the value and gradient there.
    nit, nfev, njev, nhev
        The iterations, and the values, gradients and Hessians that were evaluated.
    status, method
        The reason for stopping, which `message` words; and the method that ran.
    hess_inv
        The inverse Hessian that BFGS estimated, unless x lies on a bound.
    trace
        With `trace=True`: the `x`, `fun` and `gradient_norm` of every iterate.
    start_values
        The value that each of several starts led to.
    """

    x: Floats
    fun: float
    jac: Floats
    nit: int
    nfev: int
    njev: int
    nhev: int
    status: int
    method: str
    hess_inv: Floats | None = None
    trace: Trace | None = None
    start_values: Floats | None = None

    @property
    def success(self) -> bool:
        """Whether `x` is a stationary point."""
        return self.status <= Status.AT_ROUNDING

    @property
    def message(self) -> str:
        """Why the run stopped."""
        return MESSAGES[Status(self.status)]

    @property
    def allvecs(self) -> list[Floats] | None:
        """SciPy's name for the iterates of the trace."""
        return self.trace and list(self.trace.x)

    def keys(self) -> tuple[str, ...]:
        """The names that `result[name]` takes."""
        return (*self.__dataclass_fields__, "success", "message", "allvecs")

    def __contains__(self, name: object) -> bool:
        return name in self.keys()

    def get(self, name: str, default: Any = None) -> Any:
        """The field of this name, or the default."""
        return self[name] if name in self else default  # noqa: SIM401

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return getattr(self, name)

    def __repr__(self) -> str:
        x = np.array2string(self.x, threshold=12, prefix=" " * 9)
        names = ("message", "success", "fun", "nit", "nfev", "njev")
        return "\n".join([*(f"{name:>7}: {self[name]}" for name in names), f"      x: {x}"])
