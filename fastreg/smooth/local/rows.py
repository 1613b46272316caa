"""Copies the rows that a local fit works on."""

from typing import Any, NamedTuple

import numpy as np

from fastreg.data.arrays import is_sparse
from fastreg.data.faults import check_values
from fastreg.data.inputs import whole
from fastreg.data.scan import is_streamed
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_rows import extremes
from fastreg.moments.moments import Moments

LARGEST_VALUE = 1e140


def check_in_memory(X: Any) -> None:
    if type(X) is np.ndarray:
        return
    if is_streamed(X) or isinstance(X, Moments):
        raise TypeError("a local fit needs X in memory; a spline can be fitted from a scan")
    if is_sparse(X):
        raise TypeError("a local fit measures distances, so it needs a dense X, not a sparse one")


class Copied(NamedTuple):
    """The features and targets side by side, and the (least, greatest) of each where it counts.

    `weights` is zero for an incomplete row, and None if all rows are complete and unweighted.
    """

    values: Floats
    extremes: list[tuple[float, float]]
    weights: Floats | None


def _are_moderate(bounds: list[tuple[float, float]]) -> bool:
    return all(low > -LARGEST_VALUE and high < LARGEST_VALUE for low, high in bounds)


def read_rows(source: Source, fitting: bool) -> Copied:
    schema = source.schema
    if schema.categories:
        name = schema.input_names[min(schema.categories)]
        raise TypeError(
            f"a local fit needs numeric columns, but {name!r} holds text or categories; drop it, "
            "or fit a spline"
        )
    panels: list[Any] = [*source.features, *source.targets]
    columns = [panel.T if panel.ndim == 2 else panel[None] for panel in map(whole, panels)]
    values = np.concatenate(columns, dtype=np.float64).T
    bounds = extremes(values)
    if source.weights is None and _are_moderate(bounds):
        return Copied(values, bounds, None)
    weights = np.ones(len(values))
    if source.weights is not None:
        weights[:] = whole(source.weights)
    if not (_are_moderate(bounds) and 0 < weights.min() <= weights.max() < LARGEST_VALUE):
        check_values(source, fitting=fitting)
        weights[np.isnan(values).any(axis=1) | np.isnan(weights)] = 0
        bounds = extremes(values[weights > 0])
        if not _are_moderate(bounds) or weights.max() >= LARGEST_VALUE:
            raise ValueError(f"X, y and sample_weight must be smaller than {LARGEST_VALUE:g}")
    return Copied(values, bounds, weights)
