from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.table import Table

def multiply(
    table: Table,
    start: int,
    stop: int,
    coef: Floats,
    out: Floats,
    shift: Floats | None = None,
    rows: Integers | None = None,
    weigh: bool = False,
) -> bool: ...
def multiply_transposed(
    table: Table,
    start: int,
    stop: int,
    vectors: Floats,
    shift: Floats | None = None,
    weigh: bool = False,
) -> Floats: ...
def centred_squares(table: Table, start: int, stop: int, means: Floats) -> Floats: ...
def row_roots(table: Table) -> tuple[Floats, int, int, float]: ...
