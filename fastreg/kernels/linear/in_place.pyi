from fastreg.kernels.arrays import Floats, Numbers
from fastreg.kernels.table import Table

def strides_in_place(table: Table) -> tuple[int, int] | None: ...
def set_products(
    matrix: Numbers,
    row_offsets: Floats,
    column_offsets: Floats,
    squared: bool,
    vectors: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None: ...
