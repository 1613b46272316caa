from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_window import Window

def shortest_runs(points: Floats, cumulative: Floats, mass: float) -> Floats: ...

class Sweep:
    window: Window
    def __init__(
        self,
        window: Window,
        points: Floats,
        queries: Floats,
        width: float,
        runs: Floats | None,
        radii: Floats | None,
        out: Floats,
    ) -> None: ...
    def fit(self, start: int, stop: int) -> None: ...
