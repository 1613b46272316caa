"""What a fitted model keeps in order to evaluate its terms at a few plain rows."""

from functools import lru_cache
from typing import Any

import numpy as np

from fastreg.kernels.table import Table


class Prepared(dict[Any, Any]):
    """A cache of compiled objects, which a copy or pickle starts afresh."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Prepared, ()


@lru_cache(32)
def no_rows(n_inputs: int) -> Table:
    """The inputs of derived columns that only `kernels.basis.direct.evaluate` will read."""
    return Table(0, [np.empty((0, n_inputs))])
