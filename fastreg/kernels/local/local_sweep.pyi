from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_window import Window

def shortest_runs(x: Floats, cumulative: Floats, mass: float) -> tuple[Floats, Floats]: ...
def span_radii(
    x: Floats, middles: Floats, lasts: Floats, queries: Floats, stretch: float, radii: Floats
) -> None: ...
def fit_along(
    window: Window, points: Floats, queries: Floats, radii: Floats, out: Floats
) -> int: ...
