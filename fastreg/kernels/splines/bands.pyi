from collections.abc import Sequence
from typing import Any

from fastreg.kernels.arrays import Floats
from fastreg.kernels.table import Table

class BandSums:
    with_table: Floats
    with_bands: Floats
    def __init__(
        self,
        table: Table,
        scatter: bool,
        shift: Floats,
        pieces: Sequence[Any],
        columns: Sequence[int],
    ) -> None: ...
    def add(self, start: int, stop: int) -> None: ...
