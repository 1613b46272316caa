from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.line_search import Line

class Gauge:
    def __init__(self, line: Line, start: Floats) -> None: ...
