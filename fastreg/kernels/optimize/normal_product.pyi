from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.crew import Crew
from fastreg.kernels.table import Table

def dot(a: Floats, b: Floats) -> float: ...
def layout_of(table: Table) -> int: ...

class NormalProduct:
    def __init__(
        self,
        table: Table,
        origins: Floats,
        roots: Floats,
        scales: Floats,
        crew: Crew,
        n_chunks: int,
    ) -> None: ...
    def __call__(
        self, coef: Floats, targets: Floats, factor: float, replace: bool
    ) -> tuple[float, Floats]: ...
