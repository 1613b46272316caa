"""Copies the rows that a local fit works on."""

from typing import Any

import numpy as np

from fastreg.data.arrays import is_sparse
from fastreg.data.faults import check_values
from fastreg.data.inputs import whole
from fastreg.data.scan import is_streamed
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.moments.moments import Moments

LARGEST_VALUE = 1e140


def check_in_memory(X: Any) -> None:
    if is_streamed(X) or isinstance(X, Moments):
        raise TypeError("a local fit needs X in memory; a spline can be fitted from a scan")
    if is_sparse(X):
        raise TypeError("a local fit measures distances, so it needs a dense X, not a sparse one")


def read_rows(source: Source, fitting: bool) -> tuple[Floats, Floats]:
    """The features and targets side by side, and the weights: zero for an incomplete row."""
    schema = source.schema
    if schema.categories:
        name = schema.input_names[min(schema.categories)]
        raise TypeError(f"a local fit needs numeric columns, but {name!r} holds text or categories")
    panels = [whole(panel) for panel in (*source.features, *source.targets)]  # type: ignore[arg-type]
    values = np.concatenate([np.atleast_2d(panel.T) for panel in panels], dtype=np.float64).T
    weights = np.ones(len(values))
    if source.weights is not None:
        weights[:] = whole(source.weights)
    if len(values) and not (
        -LARGEST_VALUE < values.min() <= values.max() < LARGEST_VALUE
        and 0 <= weights.min() <= weights.max() < LARGEST_VALUE
    ):
        check_values(source, fitting=fitting)
        weights[np.isnan(values).any(axis=1) | np.isnan(weights)] = 0
        if max(np.abs(values[weights > 0]).max(initial=0), weights.max()) >= LARGEST_VALUE:
            raise ValueError(f"X, y and sample_weight must be smaller than {LARGEST_VALUE:g}")
    return values, weights
