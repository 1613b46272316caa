from fastreg.kernels.arrays import Floats
from fastreg.kernels.table import Derived

def evaluate(columns: Derived, X: object, coef: Floats | None = None) -> Floats | None: ...
