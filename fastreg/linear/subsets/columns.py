"""Some of the columns of X: of its schema, its rows or its sums, and of a model's new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.data.arrays import as_compressed_rows, as_scipy, is_sparse
from fastreg.data.frames import Frame, as_frame
from fastreg.data.inputs import ColumnCountError, Panel, read_matching, read_matrix
from fastreg.data.schema import Schema
from fastreg.data.source import Source, Unknown
from fastreg.kernels.arrays import Integers
from fastreg.kernels.table import CompressedRows
from fastreg.linear.fit import Reader
from fastreg.moments.coding import Coding
from fastreg.moments.sums import Sums

# Up to this share of a matrix's columns, a copy is cheaper to read than views.
LARGEST_COPIED_SHARE = 0.25
# With this many rows, one pass over views is cheaper than making a copy.
FEWEST_ROWS_FOR_VIEWS = 1000


def features_of(starts: Sequence[int] | Integers, columns: Integers) -> Integers:
    """The features of these columns in turn, where column j has `starts[j]:starts[j + 1]`."""
    if starts[-1] == len(starts) - 1:
        return columns
    spans = [np.arange(starts[j], starts[j + 1]) for j in columns]
    return np.concatenate(spans) if spans else columns


def count_coefficients(schema: Schema, fit_intercept: bool) -> int:
    """Of the model with every column. The intercept stands in for one level of each category."""
    if not (fit_intercept and schema.categories):
        return schema.starts[-1]
    return schema.starts[-1] - sum(len(each.levels) > 1 for each in schema.categories.values())


def take_schema(schema: Schema, columns: Integers) -> Schema:
    """The columns keep their names, including those made from their positions."""
    if len(columns) == schema.n_inputs:
        return schema
    chosen, names, coded = columns.tolist(), schema.names, schema.categories
    return Schema(
        len(chosen),
        tuple([names[j] for j in chosen] if names else [f"x{j}" for j in chosen]),
        {at: coded[j] for at, j in enumerate(chosen) if j in coded} if coded else {},
        schema.n_targets,
        schema.single_target,
        schema.target_names,
    )


def take_sums(sums: Sums, schema: Schema, columns: Integers) -> Sums:
    """`columns` must be in ascending order, here and below."""
    if len(columns) == schema.n_inputs:
        return sums
    features = features_of(schema.starts, columns).tolist()
    kept = np.array([-1, *features, sums.n_features]) + 1
    return Sums(sums.shift[kept], sums.products.take(kept, 1).take(kept, 2), *sums[2:])


def take_panels(panels: Sequence[Any], columns: Integers) -> list[Any]:
    """From one matrix, or from a panel for each column."""
    matrix = panels[0]
    if not len(columns):
        return []
    if isinstance(matrix, CompressedRows):
        return [as_compressed_rows(as_scipy(matrix)[:, columns])]
    if not (isinstance(matrix, np.ndarray) and matrix.ndim == 2):
        return [panels[j] for j in columns.tolist()]
    if len(columns) <= LARGEST_COPIED_SHARE * matrix.shape[1]:
        return [matrix[:, columns]]
    return [matrix[:, j] for j in columns.tolist()]


def take_source(source: Source, columns: Integers) -> Source:
    if len(columns) == source.schema.n_inputs:
        return source
    panels = take_panels(source.features, columns)
    table, schema = source.table, take_schema(source.schema, columns)
    return Source(schema, table.n_rows, panels, source.targets, source.weights, table.drop_missing)


def is_matched_by_name(whole: Schema, frame: Frame | None) -> bool:
    """As it would be by a model of all the columns, though it need not have them all."""
    if frame is None:
        return False
    if whole.names:
        return frame.is_named or (frame.names[:1] == ("0",) and {*whole.names} <= {*frame.names})
    if frame.is_named and not frame.is_series:
        # This refuses columns that are numbered out of order.
        read_matching(frame.blanked(frame.names), Schema(len(frame.names)))
    return False


@dataclass(frozen=True, eq=False, kw_only=True)
class SubsetReader(Reader):
    """Reads rows with the `whole` schema of the search, or with only the model's `columns`."""

    columns: tuple[int, ...]
    whole: Schema

    def source(
        self, X: Any, y: Any = None, sample_weight: Any = None, unknown: Unknown | None = None
    ) -> Source:
        if isinstance(X, Source):
            if X.schema.n_inputs == self.whole.n_inputs:
                X = take_source(X, np.array(self.columns, np.int64))
        else:
            frame = as_frame(X)
            if frame is not None and not self.columns:
                X, y, sample_weight = (
                    np.empty((frame.n_rows, 0)),
                    *(
                        X[given] if isinstance(given, str) else given
                        for given in (y, sample_weight)
                    ),
                )
            elif not is_matched_by_name(self.whole, frame):
                X = self._by_position(X)
        return super().source(X, y, sample_weight, unknown)

    def batches(self, X: Any) -> Iterator[Source]:
        if self.whole.names and self.columns:
            return super().batches(X)
        columns = np.array(self.columns, np.int64)
        return (take_source(rows, columns) for rows in Reader(Coding(self.whole)).batches(X))

    def _by_position(self, X: Any) -> Any:
        if is_sparse(X):
            matrix = as_scipy(as_compressed_rows(X))
        elif as_frame(X) is not None or (self.whole.categories and np.ndim(X) == 2):
            matrix = np.asarray(X)
            matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        else:
            matrix = read_matrix(X).panels[0]
        if matrix.shape[1] == len(self.columns):
            return matrix
        if matrix.shape[1] != self.whole.n_inputs:
            raise ColumnCountError(matrix.shape[1], self.whole.n_inputs, "the model")
        is_plain = as_frame(X) is None and not (is_sparse(X) or self.whole.categories)
        if is_plain and self.columns and len(matrix) >= FEWEST_ROWS_FOR_VIEWS:
            views: list[Panel] = [matrix[:, j] for j in self.columns]
            return Source(self.coding.schema, len(matrix), views, [])
        return matrix[:, list(self.columns)]
