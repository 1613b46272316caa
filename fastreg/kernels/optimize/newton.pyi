from fastreg.kernels.optimize.directions import Direction

class Newton(Direction):
    def __init__(self, size: int) -> None: ...
