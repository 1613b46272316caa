from fastreg.kernels.arrays import Floats
from fastreg.kernels.table import Table

def fit_small(
    table: Table, centre: bool, alpha: float, largest_inflation: float
) -> tuple[Floats, tuple[Floats, int, int, float], Floats] | None: ...
