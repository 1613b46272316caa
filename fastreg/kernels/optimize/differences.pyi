from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.objective import Objective

class Differenced(Objective):
    def __init__(self, inner: Objective, start: Floats) -> None: ...
