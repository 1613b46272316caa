from fastreg.kernels.arrays import Floats, Integers, Numbers

class Columns:
    count: int
    target_squares: float
    norms: Floats
    def all_slopes(self) -> Floats: ...

class GramColumns(Columns):
    def __init__(self, system: Floats, norms: Floats, noise: Floats, target: int) -> None: ...

class DenseColumns(Columns):
    n_rows: int
    def __init__(self, target: Floats) -> None: ...
    def grow(self, extra: int) -> None: ...

class SparseColumns(Columns):
    means: Floats
    spreads: Floats
    def __init__(
        self,
        values: Floats,
        rows: Numbers,
        starts: Integers,
        roots: Floats,
        centre: bool,
        target: Floats,
    ) -> None: ...
