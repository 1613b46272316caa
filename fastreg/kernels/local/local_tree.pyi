from typing import Any

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.local.local_window import Window

def flatten(tree: Any) -> Floats: ...
def one_leaf(n_points: int) -> Floats: ...
def cuts(nodes: Floats, size: float) -> Integers: ...

class Neighbourhood:
    window: Window
    def __init__(
        self,
        window: Window,
        points: Floats,
        nodes: Floats,
        queries: Floats,
        edges: Integers,
        width: float,
        mass: float,
        radii: Floats | None,
        out: Floats,
    ) -> None: ...
    def fit(self, start: int, stop: int) -> None: ...
