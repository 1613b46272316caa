PADDING: int

def count_terms(n_dims: int, degree: int) -> int: ...

class Window:
    n_empty: int
    def __init__(
        self,
        shape: tuple[int, int],
        n_dims: int,
        degree: int,
        capacity: int,
        level: float,
        leaves_out: bool,
        wants_variance: bool,
    ) -> None: ...
