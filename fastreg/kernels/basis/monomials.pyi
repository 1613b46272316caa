from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.table import Table

def chosen_products(
    table: Table, start: int, stop: int, shift: Floats, columns: Integers, sizes: Integers
) -> Floats: ...
def combine_rows(rows: Integers, used: Integers, factors: Floats, pairs: Floats) -> Floats: ...
