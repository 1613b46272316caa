from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.subsets.board import Board

MOST_COLUMNS: int
MOST_MAGNIFICATION: float
UNDECIDED: int

class Tree:
    def __init__(self, root: Floats, widths: Integers, tolerance: float) -> None: ...
    def search(
        self, board: Board, status: bytes, bounds: bytes, budget: float
    ) -> tuple[Board, list[tuple[bytes, bytes]]]: ...
