from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.subsets.walk import Measure

STALE: float

class Pool(Measure):
    rank: int
    steps: list[tuple[int, float]]
    levels: list[int] | None
    def __init__(
        self,
        vectors: Floats,
        starts: Integers,
        sums: Floats,
        grams: dict[int, Floats],
        basis: Floats,
        rank: int,
        residual: Floats,
        scales: Floats,
    ) -> None: ...

def take_steps(
    residual: Floats,
    products: Floats,
    squares: Floats,
    stale_below: Floats,
    is_open: Flags,
    in_pool: Flags,
    vectors: Floats,
    rows: Floats,
    steps: list[tuple[int, float]],
    least_rss: float,
) -> int: ...
