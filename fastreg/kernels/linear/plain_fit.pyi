from fastreg.kernels.arrays import Floats, Integers

def fit_plainly(
    products: Floats,
    shift: Floats,
    centre: bool,
    features: Integers | None,
    alpha: float,
    df: float,
    largest_inflation: float,
    positive: bool = False,
) -> tuple[Floats, Floats, Floats | None] | None: ...
