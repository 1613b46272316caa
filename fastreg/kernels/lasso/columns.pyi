from fastreg.kernels.arrays import Floats

class Columns:
    count: int
    n_rows: int
    target_squares: float
    norms: Floats
    def all_slopes(self) -> Floats: ...

class GramColumns(Columns):
    def __init__(self, system: Floats, norms: Floats, noise: Floats, target: int) -> None: ...

class DenseColumns(Columns):
    def __init__(self, target: Floats) -> None: ...
    def grow(self, extra: int) -> None: ...
