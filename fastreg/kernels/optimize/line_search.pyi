from fastreg.kernels.optimize.objective import Objective
from fastreg.kernels.optimize.sweeps import Vectors

class Line(Vectors):
    def __init__(self, objective: Objective, n_rows: int, n_threads: int) -> None: ...
