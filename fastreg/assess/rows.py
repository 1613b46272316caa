"""X as the user gave it, beside y, weights and groups as arrays, so that rows can be picked."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import _safe_indexing

from fastreg.data.arrays import is_sparse
from fastreg.data.faults import check_weights
from fastreg.data.frames import as_frame
from fastreg.data.inputs import named_targets, read_targets, read_weights, whole
from fastreg.data.scan import is_streamed
from fastreg.kernels.arrays import Floats, Integers
from fastreg.linear.sandwich import read_groups
from fastreg.moments.moments import Moments


def holds_only_sums(X: Any) -> bool:
    """Whether X is a `Moments`, or a stream that can be read into one."""
    return isinstance(X, Moments) or is_streamed(X)


def count_rows(values: Any, argument: str) -> int:
    if type(values) is np.ndarray and values.ndim:
        return len(values)
    if holds_only_sums(values):
        raise ValueError(f"{argument} must hold the rows in memory, unlike a Moments or a scan")
    if (frame := as_frame(values)) is not None:
        return frame.n_rows
    if is_sparse(values):
        return int(values.shape[0])
    try:
        if not isinstance(values, str):
            return len(values)
    except TypeError:
        pass
    raise TypeError(f"{argument} must be an array or a frame, not {type(values).__name__}")


def take(values: Any, rows: Integers) -> Any:
    """Rows by position, in a container of the same kind."""
    if values is None:
        return None
    if type(values) is np.ndarray and values.flags.c_contiguous:
        return values.take(rows, axis=0)
    if type(values) is np.ndarray and values.flags.f_contiguous:
        return values.T.take(rows, axis=-1).T
    if as_frame(values) is not None and not hasattr(values, "iloc"):
        return values.take(rows) if hasattr(values, "take") else values[rows]
    return _safe_indexing(values.tocsr() if is_sparse(values) else values, rows)


def group_codes(groups: Any, X: Any, n_rows: int) -> Integers | None:
    if groups is None:
        return None
    codes = read_groups(groups, X, n_rows)
    if codes.min() < 0:
        raise ValueError(f"groups has no label in row {codes.argmin()}")
    return codes


def are_plain(X: Any, y: Any) -> bool:
    """Whether they are arrays that `Rows` can hold as they are."""
    is_matrix = type(X) is type(y) is np.ndarray and X.ndim == 2 and len(X) > 0
    return is_matrix and y.shape == X.shape[:1] and y.dtype == np.float64


@dataclass(eq=False, slots=True)
class Rows:
    X: Any
    y: Floats
    weights: Floats | None = None
    groups: Integers | None = None
    target_names: tuple[str, ...] | None = None

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Rows":
        """Columns of X that the other arguments name are taken out of it."""
        if sample_weight is groups is None and are_plain(X, y):
            return cls(X, y)
        n_rows, frame = count_rows(X, "X"), as_frame(X)
        if not n_rows:
            raise ValueError("X is empty: it has no rows")
        targets = read_targets(y, frame, n_rows)
        columns = [whole(panel) for panel in targets.panels]
        values = columns[0] if targets.single else np.column_stack(columns)
        weights = None
        if sample_weight is not None:
            weights = np.asarray(whole(read_weights(sample_weight, frame, n_rows)), np.float64)
            check_weights(weights, allow_nan=True)
        codes = group_codes(groups, X, n_rows)
        named = {name for name in (sample_weight, groups) if isinstance(name, str)}
        if named := named.union(named_targets(y, frame)):
            X = nw.from_native(X).drop(named).to_native()
        elif is_sparse(X):
            X = X.tocsr()
        return cls(X, np.asarray(values, np.float64), weights, codes, targets.names)

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def targets(self) -> Floats:
        """Of shape (n, k)."""
        return self.y.reshape(self.n_rows, -1)

    def weights_of(self, rows: Integers | slice) -> Floats:
        """Zero where the weight is missing."""
        if self.weights is None:
            return np.ones(self.n_rows if isinstance(rows, slice) else len(rows))
        return np.fmax(self.weights[rows], 0)

    def take(self, rows: Integers) -> "Rows":
        return Rows(*(take(values, rows) for values in (self.X, self.y, self.weights, self.groups)))
