from fastreg.kernels.arrays import Floats, Integers

def solve_rows(
    block: Floats,
    shift: Floats,
    p: int,
    centre: bool,
    features: Integers | None,
    alpha: float,
    standardize: bool,
    largest_condition: float,
) -> Floats | None: ...
