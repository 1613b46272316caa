from collections.abc import Callable

from fastreg.kernels.arrays import Floats

ADDED_SHARE: float

def centre_sums(
    with_bands: Floats, with_table: Floats, totals: Floats
) -> tuple[Floats, Floats]: ...
def diagonalise(
    gram: Floats,
    typical: Floats,
    start: int,
    roughness_root: Floats,
    svd: Callable[[Floats], tuple[Floats, Floats, Floats]],
) -> tuple[Floats, float, float]: ...
def whole_smooth(
    bends: Floats,
    totals: Floats,
    weight: float,
    knots: Floats,
    mean: float,
    rest: float,
    slopes: Floats,
) -> Floats: ...
