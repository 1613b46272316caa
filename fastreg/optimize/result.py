"""Where an optimiser stopped, and why."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fastreg.kernels.arrays import Floats


class Status(IntEnum):
    CONVERGED = 0
    AT_ROUNDING = 1
    STALLED = 2
    UNBOUNDED = 3
    DIVERGED = 4
    ITERATION_LIMIT = 5
    CALLBACK = 6
    FLAT = 7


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
    Status.CALLBACK: "stopped by the callback",
    Status.FLAT: "a parameter has no effect on the model there, so it was not fitted",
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
    """The fields are named as in SciPy. `status` is one of `Status`.

    After several starts, the counts are totals and `start_values` lists the value that each start
    led to; all else belongs to the best of them.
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
        return MESSAGES[Status(self.status)]

    def keys(self) -> tuple[str, ...]:
        return (*self.__dataclass_fields__, "success", "message")

    def __contains__(self, name: object) -> bool:
        return name in self.keys()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return getattr(self, name)

    def __repr__(self) -> str:
        x = np.array2string(self.x, threshold=12, prefix=" " * 9)
        names = ("message", "success", "fun", "nit", "nfev", "njev")
        return "\n".join([*(f"{name:>7}: {self[name]}" for name in names), f"      x: {x}"])
