from fastreg.kernels.arrays import Floats
from fastreg.kernels.table import Table

def copy_rows(table: Table, columns: Floats, start: int) -> bool: ...
