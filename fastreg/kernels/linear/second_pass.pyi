from fastreg.kernels.arrays import Floats, Integers, Numbers
from fastreg.kernels.table import Table

DEPENDENT_SHARE: float

class RowPass:
    finite: bool
    n_used: int
    def add(self, start: int, stop: int) -> None: ...

class Meat(RowPass):
    undefined: list[list[float]]
    def __init__(
        self, table: Table, shift: Floats, coef: Floats, size: int, power: int, counted: bool
    ) -> None: ...
    def total(self) -> Floats: ...

class ClusterTotals(RowPass):
    totals: Floats
    present: Numbers
    first_unlabelled: int
    def __init__(
        self, table: Table, shift: Floats, coef: Floats, size: int, codes: Integers, n_clusters: int
    ) -> None: ...

class Influences(RowPass):
    sums: list[float]
    def __init__(
        self,
        table: Table,
        shift: Floats,
        coef: Floats,
        size: int,
        squares: list[float],
        noise: list[float],
        df: float,
        counted: bool,
        out: Floats,
    ) -> None: ...

class Intervals(RowPass):
    def __init__(
        self,
        table: Table,
        shift: Floats,
        coef: Floats,
        size: int,
        quantile: float,
        sigmas: Floats,
        precisions: Floats | None,
        doubts: Floats,
        weight: float,
        meat: Floats | None,
        undefined: Floats | None,
        out: Floats,
    ) -> None: ...
