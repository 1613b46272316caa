from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.table import Table

def read_block(
    table: Table,
    start: int,
    stop: int,
    shift: Floats | None = None,
    rows: Integers | None = None,
    weigh: bool = False,
) -> Floats: ...
def sample_shift(table: Table, exact: bool, rows: Integers | None = None) -> Floats: ...
