from fastreg.kernels.arrays import Floats

class Board:
    n_terms: int
    n_best: int
    max_size: int
    n_slots: int
    by_df: bool
    changed: bool
    def __init__(
        self, n_terms: int, n_best: int, max_size: int, n_slots: int, by_df: bool, floor: float
    ) -> None: ...
    def set_criterion(self, scales: Floats, offsets: Floats) -> None: ...
    def copy(self) -> Board: ...
    def add(
        self,
        subsets: list[tuple[int, ...]],
        fits: list[tuple[float, int]],
        unit: float,
        forced_df: int,
        terms: list[int],
        forced: tuple[int, ...],
    ) -> None: ...
    def merge(self, other: Board) -> None: ...
    def subsets(self, terms: list[int], forced: tuple[int, ...]) -> list[tuple[int, ...]]: ...
    def open_limits(self) -> Floats: ...
