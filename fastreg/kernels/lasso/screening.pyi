from fastreg.kernels.arrays import Floats, Integers, Numbers
from fastreg.kernels.lasso.columns import DenseColumns
from fastreg.kernels.table import Table

SLACK: int

class ColumnReader:
    n_padded: int
    def __init__(self, table: Table, rows: Integers, roots: Floats) -> None: ...
    def measure(self, start: int, stop: int, out: Floats) -> None: ...
    def copy(self, features: Integers) -> Floats: ...
    def gather(
        self,
        features: Integers,
        slots: Integers,
        shift: Floats,
        centre: bool,
        pool: DenseColumns,
        origins: Floats,
    ) -> None: ...
    def screen(
        self, start: int, stop: int, shift: Floats, scale: Floats, vectors: Numbers, out: Numbers
    ) -> None: ...

def pressures(slopes: Numbers, reach: Numbers, error: float) -> Numbers: ...
def first_breach(slopes: Numbers, reach: Numbers, errors: Numbers, limits: Numbers) -> int: ...
