from fastreg.kernels.arrays import Floats

class CentralPath:
    duals: Floats
    precisions: Floats
    targets: Floats
    mu: float
    weight: float
    def __init__(
        self, weights: Floats, start: Floats, residuals: Floats, heaviest: float
    ) -> None: ...
    def aim(self, residuals: Floats) -> None: ...
    def correct(self, residuals: Floats, moves: Floats) -> None: ...
    def advance(self, residuals: Floats, moves: Floats) -> float: ...
