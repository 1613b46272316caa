from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.lasso.columns import Columns

class Solver:
    def __init__(self, columns: Columns) -> None: ...
    def run(
        self,
        terms: Floats,
        coef: Floats,
        alphas: Floats,
        l1_scale: float,
        l2_scale: float,
        tol: float,
        max_iter: int,
        residuals: Floats | None = None,
    ) -> tuple[Floats, Floats, Integers]: ...
