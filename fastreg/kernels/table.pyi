from collections.abc import Sequence
from typing import Any, TypeAlias

from fastreg.kernels.arrays import Floats, Integers, Numbers

class Codes:
    codes: Numbers | list[Numbers]
    lookup: Integers
    width: int
    def __init__(self, codes: Numbers | list[Numbers], lookup: Integers, width: int) -> None: ...

class CompressedRows:
    values: Floats
    columns: Numbers
    row_starts: Numbers
    width: int
    def __init__(
        self, values: Floats, columns: Numbers, row_starts: Numbers, width: int
    ) -> None: ...

def is_canonical(
    columns: Numbers, row_starts: Numbers, width: int, first: int, last: int
) -> bool: ...

class Derived:
    inputs: Table
    width: int
    origin: Any

_Panel: TypeAlias = Numbers | list[Numbers] | Codes | CompressedRows | Derived

class Table:
    n_rows: int
    n_features: int
    n_targets: int
    n_sparse: int
    n_stored: float
    weighted: bool
    drop_missing: bool
    row_major: bool
    def __init__(
        self,
        n_rows: int,
        features: Sequence[_Panel],
        targets: Sequence[_Panel] = (),
        weights: Numbers | list[Numbers] | None = None,
        drop_missing: bool = False,
    ) -> None: ...
