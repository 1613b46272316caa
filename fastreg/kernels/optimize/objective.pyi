from collections.abc import Callable
from typing import Any, Literal

from fastreg.kernels.arrays import Floats

class Objective:
    size: int
    n_values: int
    n_gradients: int
    n_hessians: int
    needs_gil: bool
    def __init__(self, size: int) -> None: ...
    def confine(self, low: Floats, high: Floats) -> None: ...
    def __call__(self, x: Floats) -> tuple[float, Floats]: ...

class Callables(Objective):
    def __init__(
        self,
        size: int,
        fun: Callable[..., Any],
        jac: Callable[..., Any] | Literal[True] | None,
        hess: Callable[..., Any] | None,
        args: tuple[Any, ...],
    ) -> None: ...
