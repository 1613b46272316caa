from fastreg.kernels.arrays import Floats
from fastreg.kernels.table import Table

def fit_small(
    table: Table, centre: bool, l1: float, l2: float, positive: bool, tol: float, max_iter: int
) -> tuple[Floats, tuple[Floats, int, int, float], Floats, int] | None: ...
