from collections.abc import Callable
from typing import TypeAlias

Spread: TypeAlias = Callable[[int, Callable[[int], object]], object]

class Vectors:
    def __init__(self, size: int, n_rows: int, spread: Spread) -> None: ...
