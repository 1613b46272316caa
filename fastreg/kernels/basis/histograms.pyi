from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.table import Table

def find_ranges(
    table: Table, scatter: bool, start: int, stop: int
) -> tuple[Floats, float, int, int]: ...
def count_cells(
    table: Table,
    scatter: bool,
    start: int,
    stop: int,
    columns: Integers,
    windows: Floats,
    cells: Floats,
) -> None: ...
