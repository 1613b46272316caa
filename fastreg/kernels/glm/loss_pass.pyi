from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.table import Table

class LossSums:
    def __init__(
        self,
        table: Table,
        numbers: Integers | None,
        loss: object,
        shift: Floats | None,
        coef: Floats,
        targets: Floats,
        offsets: Floats | None,
        weights: Floats | None,
        products: bool,
        scatter: bool,
        curvatures: Floats | None = None,
        residuals: Floats | None = None,
    ) -> None: ...
    def add(self, start: int, stop: int) -> None: ...
    def finish(self) -> tuple[float, float, Floats, Floats | None]: ...
