"""The checked rows of a fit, in memory or in a scan."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastreg.data.faults import check_values, check_weights
from fastreg.data.frames import as_frame
from fastreg.data.inputs import read_weights, whole
from fastreg.data.scan import Scan, as_scan, is_streamed
from fastreg.data.scan.cluster import is_dask
from fastreg.data.scan.gathering import join
from fastreg.data.schema import Schema
from fastreg.data.source import ColumnNames, Missing, Source, training_source
from fastreg.iterative.convex.batch import Batch, as_vector
from fastreg.kernels.arrays import Floats
from fastreg.kernels.products import row_roots
from fastreg.kernels.table import Table
from fastreg.moments.moments import Moments

T = TypeVar("T")

# What a row of weight zero gets for a target; every loss accepts it.
UNUSED_TARGET = 1.0


def read_offsets(offset: Any, X: Any, n_rows: int) -> Floats:
    """Offsets are given as weights are: one for each row, one for all, or by a column's name."""
    try:
        return as_vector(read_weights(offset, as_frame(X), n_rows))
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("sample_weight", "offset")) from None


def check_offsets(offsets: Floats, allow_nan: bool, first_row: int = 0) -> None:
    if (wrong := np.isinf(offsets) if allow_nan else ~np.isfinite(offsets)).any():
        row = int(wrong.argmax())
        raise ValueError(f"offset must be finite, but row {first_row + row} has {offsets[row]}")


def _target_columns(source: Source) -> list[Floats]:
    matrices = [whole(panel) for panel in source.targets]
    return [as_vector(column) for matrix in matrices for column in np.atleast_2d(matrix.T)]


def read_batch(source: Source, offsets: Floats | None = None, offset_in_y: bool = False) -> Batch:
    """Check all but the features, whose faults show in the first pass over them."""
    table, n_dropped = source.table, 0
    targets, *others = _target_columns(source)
    if len(others) != offset_in_y:
        raise ValueError(f"y must be one column, not {1 + len(others) - offset_in_y}")
    offsets = others[0] if offset_in_y else offsets
    weights = None if source.weights is None else as_vector(source.weights)
    if weights is not None and not 0 <= weights.min() <= weights.max() < np.inf:
        check_weights(weights, table.drop_missing, source.first_row)
    if table.drop_missing:
        roots, _, n_dropped, _ = row_roots(table)
        if offsets is not None:
            lacking = np.isnan(offsets) & (roots > 0)
            roots[lacking], n_dropped = 0, n_dropped + int(lacking.sum())
        if n_dropped:
            weights = np.where(roots > 0, 1.0 if weights is None else weights, 0)
    if weights is not None and not weights.all():
        targets = np.where(weights > 0, targets, UNUSED_TARGET)
        offsets = None if offsets is None else np.where(weights > 0, offsets, 0)
    if offsets is not None:
        check_offsets(offsets, False, source.first_row)
    if not np.isfinite(targets).all():
        check_values(source)
    features = Table(table.n_rows, source.panels)
    return Batch(source, features, targets, offsets, weights, None, n_dropped)


def _on_source(
    work: Callable[[Batch], T], offset_in_y: bool, centre: float, source: Source, first_row: int
) -> T:
    return work(read_batch(source, None, offset_in_y).centred(centre))


class Rows:
    """A map-reduce over batches. In memory there is one, which is checked only once."""

    def __init__(self, data: Batch | Scan, offset_in_y: bool = False) -> None:
        self.data, self.offset_in_y = data, offset_in_y
        self.centre = 0.0
        self.schema: Schema | None = None  # of a scan, once its levels are known

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        categorical: ColumnNames,
        missing: Missing,
        offset: Any = None,
    ) -> "Rows":
        if isinstance(X, Moments):
            raise ValueError("this model needs the rows, and a Moments holds only their sums")
        if not is_streamed(X):
            source = training_source(X, y, sample_weight, categorical, missing, exclude=offset)
            n_rows = source.table.n_rows
            return cls(
                read_batch(source, None if offset is None else read_offsets(offset, X, n_rows))
            )
        if is_dask(offset) and is_dask(y):
            return cls(as_scan(X, _beside(y, offset), sample_weight, categorical, missing), True)
        scan = as_scan(X, y, sample_weight, categorical, missing)
        if offset is None:
            return cls(scan)
        if not isinstance(offset, str) or not scan.roles.targets:
            raise ValueError(
                "with a scan, offset and the target must both name columns, or both be Dask arrays"
            )
        return cls(scan.changed(targets=(*scan.roles.targets, offset), single_target=False), True)

    @property
    def batch(self) -> Batch | None:
        return self.data if isinstance(self.data, Batch) else None

    @property
    def origin(self) -> Source | Scan:
        return self.data.source if isinstance(self.data, Batch) else self.data

    @property
    def has_offsets(self) -> bool:
        return self.offset_in_y or (self.batch is not None and self.batch.offsets is not None)

    def check_rereadable(self, needed_by: str) -> None:
        self.origin.check_rereadable(needed_by)

    def in_memory(self) -> "Rows":
        if isinstance(self.data, Batch):
            return self
        return Rows(read_batch(join(list(self.data.batches()))))

    def know_levels(self, schema: Schema) -> None:
        """From now on, lay a scan's batches out alike."""
        self.schema = replace(schema, n_targets=1 + self.offset_in_y, target_names=None)

    def subtract(self, centre: float) -> None:
        """From the targets, so that residuals keep their digits."""
        self.centre = centre
        if isinstance(self.data, Batch):
            self.data = self.data.centred(centre)

    def reduce(self, work: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        if isinstance(self.data, Batch):
            return work(self.data)
        on_source = partial(_on_source, work, self.offset_in_y, self.centre)
        # Only the first pass can meet a fault, and so need a row's number.
        return self.data.reduce(on_source, merge, self.schema, numbered=self.schema is None)


def _beside(y: Any, offset: Any) -> Any:
    if hasattr(y, "to_frame"):
        return y.to_frame().assign(**{"(offset)": offset})
    return np.stack([y, offset], axis=1).rechunk({1: 2})  # type: ignore[attr-defined]
