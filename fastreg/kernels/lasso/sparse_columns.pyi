from fastreg.kernels.arrays import Floats, Integers, Numbers
from fastreg.kernels.lasso.columns import Columns

VECTORS: int

class SparseReader:
    def __init__(self, values: Floats, rows: Numbers, starts: Integers, roots: Floats) -> None: ...
    def measure(self, start: int, stop: int, out: Floats) -> None: ...
    def screen(
        self, start: int, stop: int, scale: Floats, vectors: Floats, out: Numbers
    ) -> None: ...

class SparseColumns(Columns):
    origins: Floats
    def __init__(
        self, reader: SparseReader, features: Integers, centre: bool, target: Floats
    ) -> None: ...
    def descend(
        self, terms: Floats, coef: Floats, l1: Floats, l2: Floats, tol: float, most_sweeps: int
    ) -> tuple[Floats, int]: ...
