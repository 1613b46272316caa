from collections.abc import Callable

from fastreg.kernels.sgd.blocks import Blocks
from fastreg.kernels.sgd.minibatch import Descent, _Tally

SEED_STRIDE: int

class Passes:
    def __init__(
        self,
        n_rows: int,
        work: float,
        new_blocks: Callable[[int], Blocks],
        spread: Callable[[int, Callable[[int], None]], object],
    ) -> None: ...
    def run(self, descent: Descent, seed: int | None = None, n_finishes: int = 0) -> _Tally: ...
