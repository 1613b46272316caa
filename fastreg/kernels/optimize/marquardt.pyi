from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.model_residuals import Residuals

def safe_inverse(triangle: Floats) -> Floats | None: ...

class Marquardt:
    n_steps: int
    value: float
    x: Floats
    def __init__(self, residuals: Residuals, start: Floats) -> None: ...
    def run(self, tolerance: float, most_steps: int) -> int: ...
