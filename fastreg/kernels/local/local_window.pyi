PADDING: int
EDGE: float
GAUSSIAN_END: float

def count_terms(n_dims: int, degree: int) -> int: ...

class Window:
    def __init__(
        self,
        shape: tuple[int, int],
        n_dims: int,
        degree: int,
        capacity: int,
        leaves_out: bool,
        wants_variance: bool,
    ) -> None: ...
