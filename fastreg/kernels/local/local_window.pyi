def count_terms(n_dims: int, degree: int) -> int: ...

class Window:
    n_empty: int
