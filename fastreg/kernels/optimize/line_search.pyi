from fastreg.kernels.optimize.objective import Objective

class Line:
    def __init__(self, objective: Objective) -> None: ...
