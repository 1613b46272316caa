from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.directions import Direction
from fastreg.kernels.optimize.objective import Objective

SEARCHES: tuple[str, ...]

class Descent:
    n_steps: int
    value: float
    x: Floats
    scales: Floats
    gradient: Floats
    def __init__(
        self,
        objective: Objective,
        start: Floats,
        direction: Direction,
        n_threads: int,
        search: str,
        tolerance: float,
        step: float = 0,
        rescale: bool = True,
    ) -> None: ...
    @property
    def direction(self) -> Direction: ...
    def retarget(self, objective: Objective) -> None: ...
    def advance(self, most_steps: int) -> int | None: ...
