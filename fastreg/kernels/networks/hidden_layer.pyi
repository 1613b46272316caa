from collections.abc import Sequence

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.optimize.crew import Crew
from fastreg.kernels.optimize.objective import Objective
from fastreg.kernels.table import Table

ACTIVATIONS: tuple[str, ...]

def inner_layer(width: int, n_units: int) -> Floats: ...

class Band:
    def __init__(
        self,
        table: Table,
        shift: Floats | None,
        start: int,
        stop: int,
        activation: str,
        inner: Floats,
        outer: Floats,
        numbers: Integers | None = None,
    ) -> None: ...
    def predict(self, out: Floats) -> None: ...

class NetworkLoss(Objective):
    def __init__(
        self,
        table: Table,
        origins: Floats,
        factors: Floats,
        n_units: int,
        activation: str,
        alpha: float,
        total_weight: float,
        edges: Sequence[int],
        crew: Crew,
        numbers: Integers | None = None,
    ) -> None: ...
