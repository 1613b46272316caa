from typing import Any

from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.objective import Objective

class Residuals(Objective):
    def __init__(
        self, model: Any, targets: Floats, roots: Floats | None, start: Floats, total_squares: float
    ) -> None: ...
    def half_squares(self, x: Floats) -> float: ...
    def triangle(self, x: Floats) -> Floats: ...
