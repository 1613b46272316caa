"""Recognises plain NumPy arrays of matching shapes, which need none of the general checks."""

from functools import lru_cache
from typing import Any

import numpy as np

from fastreg.data.arrays import READABLE
from fastreg.data.schema import Schema
from fastreg.data.source import Source


def is_plain(array: Any, shape: tuple[int, ...]) -> bool:
    return type(array) is np.ndarray and array.shape == shape and array.dtype in READABLE


@lru_cache(256)
def plain_schema(n_columns: int, n_targets: int | None = None) -> Schema:
    """Without `n_targets`, y is a vector."""
    return Schema(n_columns, None, {}, n_targets or 1, n_targets is None)


def plain_source(X: Any, y: Any, weights: Any) -> Source | None:
    """The rows of a fit; None for anything unusual or wrong, which `training_source` handles."""
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and y.ndim in (1, 2)):
        return None
    n, p = X.shape
    if not (p and y.size and len(y) == n and X.dtype in READABLE and y.dtype in READABLE):
        return None
    if weights is not None and not is_plain(weights, (n,)):
        return None
    return Source(plain_schema(p, *y.shape[1:]), n, [X], [y], weights)
