"""Reads X, y and weights, whatever holds them, as lists of columns."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastreg.data.arrays import as_compressed_rows, as_numbers, is_sparse
from fastreg.data.categories import Coded
from fastreg.data.frames import Frame, as_frame
from fastreg.data.schema import Schema, describe_unknown, is_shuffled
from fastreg.kernels.arrays import Numbers
from fastreg.kernels.table import CompressedRows

Numeric: TypeAlias = Numbers | list[Numbers]
Panel: TypeAlias = Numeric | Coded | CompressedRows


class Inputs(NamedTuple):
    """X as one matrix, or as one panel for each column."""

    panels: list[Panel]
    n_rows: int
    n_columns: int
    names: tuple[str, ...] | None = None


def whole(column: Numeric) -> Numbers:
    return np.concatenate(column) if isinstance(column, list) else column


def length(column: Numeric) -> int:
    return sum(map(len, column)) if isinstance(column, list) else len(column)


def _object_column(objects: list[Any], index: int) -> Panel:
    if not any(isinstance(value, str) for value in objects):
        return as_numbers(objects, f"column {index} of X")
    coded = Coded.from_objects(objects)
    if others := [value for value in coded.values if not isinstance(value, str)]:
        raise TypeError(f"column {index} of X mixes text with values such as {others[0]!r}")
    return coded


def read_matrix(X: Any, allow_text: bool = False) -> Inputs:
    """With `allow_text`, the text columns of an array of objects become categories."""
    if allow_text and isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2:
        return Inputs([_object_column(c, j) for j, c in enumerate(X.T.tolist())], *X.shape)
    if is_sparse(X):
        return Inputs([as_compressed_rows(X)], *X.shape)
    if X is None:
        raise ValueError("X is None")
    if isinstance(X, str | os.PathLike):
        raise TypeError(f"X is a path; read it with fastreg.scan({os.fspath(X)!r}, target=...)")
    if isinstance(X, Mapping):
        raise TypeError("X is a dict; pass pandas.DataFrame(X), or DataFrame([X]) for one row")
    array = as_numbers(X, "X", allow_dates=True)
    if array.ndim == 1:
        array = array[:, None]
    elif array.ndim != 2:
        raise ValueError(f"X must have one or two dimensions, but has shape {array.shape}")
    return Inputs([array], *array.shape)


def read_columns(frame: Frame, positions: Sequence[int], labelled: Collection[int] = ()) -> Inputs:
    """Those that are `labelled`, counting among the columns read, become categories."""
    names = tuple(map(frame.names.__getitem__, positions)) if frame.is_named else None
    panels: list[Panel] = [
        frame.labels(at) if index in labelled else frame.column(at, "X")
        for index, at in enumerate(positions)
    ]
    return Inputs(panels, frame.n_rows, len(positions), names)


def find_column(frame: Frame | None, name: str, argument: str) -> int:
    if frame is None:
        raise TypeError(f"{argument} is the column name {name!r}, but X is not a data frame")
    if name not in frame.names:
        raise ValueError(f"{argument}: X has no column {describe_unknown(name, frame.names)}")
    return frame.names.index(name)


def with_categories(inputs: Inputs, positions: Collection[int]) -> Inputs:
    """Treat the numbers in these columns of a matrix as labels."""
    panels: list[Any] = inputs.panels
    if isinstance(panels[0], CompressedRows):
        raise ValueError("categorical columns need a dense X")
    if isinstance(panels[0], np.ndarray) and panels[0].ndim == 2:
        panels = list(panels[0].T)
    for index in positions:
        if not isinstance(panels[index], Coded):
            panels[index] = Coded.from_numbers(panels[index])
    return inputs._replace(panels=panels)


def _numbers_all(frame: Frame, names: Sequence[str]) -> bool:
    """Whether the numbers that pandas gave to the columns include these labels."""
    return frame.names[:1] == ("0",) and set(names) <= set(frame.names)


def _positions_for(schema: Schema, frame: Frame) -> Sequence[int]:
    if schema.names and schema.names != frame.names:
        if frame.is_named or _numbers_all(frame, schema.names):
            position = {name: index for index, name in enumerate(frame.names)}
            if absent := [name for name in schema.names if name not in position]:
                raise ValueError(f"X lacks columns that the model was fitted on: {absent}")
            return [position[name] for name in schema.names]
    elif not schema.names and frame.is_named and is_shuffled(frame.names):
        raise ValueError(
            "the columns of X are numbered out of order, and the model was fitted without names; "
            "sort them, or pass an array to match them by position"
        )
    return range(len(frame.names))


def read_matching(X: Any, schema: Schema) -> Inputs:
    """The columns of X that a fitted model needs: by name if both have names."""
    frame = as_frame(X)
    if frame is None:
        inputs = read_matrix(X, allow_text=bool(schema.categories))
    elif frame.is_series and schema.n_inputs > 1:
        raise ColumnCountError(1, schema.n_inputs, "the model")
    else:
        inputs = read_columns(frame, _positions_for(schema, frame), schema.categories)
    if inputs.n_columns != schema.n_inputs:
        raise ColumnCountError(inputs.n_columns, schema.n_inputs, "the model")
    if frame is None and schema.categories:
        inputs = with_categories(inputs, schema.categories)
    for index, panel in enumerate(inputs.panels):
        if type(panel) is Coded and index not in schema.categories:
            if panel.values:
                raise TypeError(
                    f"column {schema.input_names[index]!r} of X holds text or categories, "
                    "but was numeric when the model was fitted"
                )
            inputs.panels[index] = np.full(inputs.n_rows, np.nan)
    return inputs


class ColumnCountError(ValueError):
    """Its arguments are the count found, the count expected, and what expected it."""

    def __str__(self) -> str:
        cause = "X has {0} features, but {2} is expecting {1} features as input".format(*self.args)
        advice = "; one row needs two dimensions too, as in X.reshape(1, -1) or frame.iloc[[0]]"
        return cause + advice * (self.args[0] == 1)


def numeric_columns(frame: Frame, positions: Iterable[int], argument: str) -> list[Numeric]:
    columns: list[Numeric] = []
    for index in positions:
        column = frame.column(index, argument)
        if isinstance(column, Coded):
            holder = (
                "it" if frame.is_series and not frame.is_named else f"column {frame.names[index]!r}"
            )
            example = next(iter(column.values), None)
            advice = f"; for two labels, make it the 0 or 1 of y == {example!r}"
            raise TypeError(
                f"{argument} must hold numbers, but {holder} holds text or categories, such as "
                f"{example!r}" + advice * (argument == "y" and len(column.values) == 2)
            )
        columns.append(column)
    return columns


class Targets(NamedTuple):
    panels: list[Numeric]
    width: int
    single: bool
    names: tuple[str, ...] | None = None


def named_targets(y: Any, frame: Frame | None) -> tuple[str, ...]:
    """The columns of X that y names, if it holds no values itself."""
    if isinstance(y, str):
        return (y,)
    if frame is None or not isinstance(y, list | tuple) or not all(isinstance(n, str) for n in y):
        return ()
    # One word for each row is a target of text, unless those words are the frame's columns.
    return tuple(y) if len(y) != frame.n_rows or set(y) <= set(frame.names) else ()


def read_targets(y: Any, frame: Frame | None, n_rows: int) -> Targets:
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    if names := named_targets(y, frame):
        positions = [find_column(frame, name, "y") for name in names]
        assert frame is not None
        panels = numeric_columns(frame, positions, "y")
        return Targets(panels, len(names), isinstance(y, str), names)
    if (own := as_frame(y)) is not None:
        panels = numeric_columns(own, range(len(own.names)), "y")
        targets = Targets(panels, len(panels), own.is_series, own.names if own.is_named else None)
        found = own.n_rows
    else:
        array = as_numbers(y, "y")
        if not 1 <= array.ndim <= 2:
            raise ValueError(f"y must have one or two dimensions, but has shape {array.shape}")
        targets = Targets([array], 1 if array.ndim == 1 else array.shape[1], array.ndim == 1)
        found = len(array)
    if found != n_rows:
        raise ValueError(f"y has {found:,} rows, but X has {n_rows:,}")
    if not targets.width:
        raise ValueError("y has no columns")
    return targets


def read_weights(weights: Any, frame: Frame | None, n_rows: int) -> Numeric:
    if isinstance(weights, str):
        position = find_column(frame, weights, "sample_weight")
        assert frame is not None
        return numeric_columns(frame, [position], "sample_weight")[0]
    own = as_frame(weights)
    if own is not None and own.is_series:
        column = numeric_columns(own, [0], "sample_weight")[0]
    else:
        column = as_numbers(weights, "sample_weight")
        if column.ndim == 0:
            return np.broadcast_to(column, n_rows)
        if column.ndim != 1:
            raise ValueError(f"sample_weight must have one dimension, but has shape {column.shape}")
    if length(column) != n_rows:
        raise ValueError(f"sample_weight has {length(column):,} rows, but X has {n_rows:,}")
    return column
