from fastreg.kernels.arrays import Floats

VARIANCE_NOISE: float

class Metric:
    dimension: float
    def __init__(
        self,
        centre: Floats,
        has_intercept: bool,
        flat: Floats,
        root: Floats,
        reducer: Floats | None,
        dimension: float,
    ) -> None: ...

def full_metric(products: Floats, has_intercept: bool, l2: float) -> Metric: ...
