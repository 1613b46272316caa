from collections.abc import Sequence
from typing import Any

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.table import CompressedRows, Derived, Table

class PowerColumns(Derived):
    def __init__(
        self,
        inputs: Table,
        origin: Any,
        recipe: Integers,
        centres: Floats | None = None,
        radii: Floats | None = None,
    ) -> None: ...

def sparse_powers(
    rows: Any, highest: Integers, degree: int, offsets: Integers, width: int, room: int
) -> CompressedRows: ...

class PieceColumns(Derived):
    def __init__(
        self, inputs: Table, origin: Any, pieces: Sequence[Any], summed: bool = False
    ) -> None: ...

class BumpColumns(Derived):
    def __init__(self, inputs: Table, origin: Any, centres: Floats, scales: Floats) -> None: ...
