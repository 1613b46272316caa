from typing import Any

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.local.local_window import Window

def flatten(tree: Any) -> Floats: ...
def cuts(nodes: Floats, size: float) -> Integers: ...

class Neighbourhood:
    def __init__(self, window: Window, points: Floats, nodes: Floats) -> None: ...
    def fit(
        self,
        queries: Floats,
        edges: Integers,
        centres: Floats,
        reaches: Floats,
        mass: float,
        stretch: float,
        radii: Floats,
        out: Floats,
    ) -> None: ...
