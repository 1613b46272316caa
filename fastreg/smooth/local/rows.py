"""Copies the rows that a local fit works on."""

from typing import Any, TypeAlias

import numpy as np

from fastreg.data.arrays import is_sparse
from fastreg.data.faults import check_values
from fastreg.data.inputs import whole
from fastreg.data.scan import is_streamed
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_rows import LARGEST_VALUE, ranges
from fastreg.moments.moments import Moments


def check_in_memory(X: Any) -> None:
    if type(X) is np.ndarray:
        return
    if is_streamed(X) or isinstance(X, Moments):
        raise TypeError("a local fit needs X in memory; a spline can be fitted from a scan")
    if is_sparse(X):
        raise TypeError("a local fit measures distances, so it needs a dense X, not a sparse one")


# The features and targets side by side; the range of each, where it counts; and the weights, which
# are zero for an incomplete row, and None if all rows are complete and unweighted.
Copied: TypeAlias = tuple[Floats, list[float], Floats | None]


def read_rows(source: Source, fitting: bool) -> Copied:
    schema = source.schema
    if schema.categories:
        name = schema.input_names[min(schema.categories)]
        raise TypeError(
            f"a local fit needs numeric columns, but {name!r} holds text or categories; drop it, "
            "or fit a spline"
        )
    panels: list[Any] = source.features + source.targets
    values, done = np.empty((source.table.n_rows, schema.n_inputs + fitting), order="F"), 0
    for panel in panels:
        if (panel := whole(panel)).ndim == 1:
            values[:, done], done = panel, done + 1
        else:
            values[:, done : (done := done + panel.shape[1])] = panel
    spreads = ranges(values)
    if source.weights is None and spreads is not None:
        return values, spreads, None
    weights = np.ones(len(values))
    if source.weights is not None:
        weights[:] = whole(source.weights)
    if spreads is None or not 0 < weights.min() <= weights.max() < LARGEST_VALUE:
        check_values(source, fitting=fitting)
        weights[np.isnan(values).any(axis=1) | np.isnan(weights)] = 0
        if (spreads := ranges(values[weights > 0])) is None or weights.max() >= LARGEST_VALUE:
            raise ValueError(f"X, y and sample_weight must be smaller than {LARGEST_VALUE:g}")
    return values, spreads, weights
