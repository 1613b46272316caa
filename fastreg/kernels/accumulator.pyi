from collections.abc import Sequence

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.table import Table

class Accumulator:
    def __init__(
        self,
        table: Table,
        shift: Floats,
        extended: bool,
        scatter: bool = False,
        replaced: Integers | None = None,
        residuals: Floats | None = None,
    ) -> None: ...
    def add(self, start: int, stop: int, rows: Integers | None = None) -> None: ...
    def finish(self, others: Sequence[Accumulator] = ()) -> tuple[Floats, int, int, float]: ...

def add_parts(
    accumulators: list[Accumulator], start: int, rows: Integers, spans: Integers
) -> None: ...
