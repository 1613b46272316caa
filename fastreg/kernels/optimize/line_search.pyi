from fastreg.kernels.optimize.objective import Objective
from fastreg.kernels.optimize.sweeps import Spread, Vectors

class Line(Vectors):
    def __init__(self, objective: Objective, n_rows: int, spread: Spread) -> None: ...
