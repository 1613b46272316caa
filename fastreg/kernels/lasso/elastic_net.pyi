from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.lasso.columns import Columns

class Solver:
    has_stalled: bool
    def __init__(self, tol: float, max_iter: int) -> None: ...
    def renumber(self, places: Integers) -> None: ...
    def run(
        self,
        columns: Columns,
        terms: Floats,
        coef: Floats,
        alphas: Floats,
        l1_scale: float,
        l2_scale: float,
        residuals: Floats | None = None,
    ) -> tuple[Floats, Floats, Integers]: ...
