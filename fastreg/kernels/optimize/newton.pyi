from collections.abc import Callable

from fastreg.kernels.optimize.directions import Direction

class Newton(Direction):
    def __init__(self, size: int, patiently: Callable[[int, Callable[[], bool]], bool]) -> None: ...
