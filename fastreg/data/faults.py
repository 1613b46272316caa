"""Finds and names the value that spoilt a pass. Runs only once something has gone wrong."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NoReturn

import numpy as np

from fastreg.data.categories import Coded
from fastreg.data.inputs import Numeric, Panel, whole
from fastreg.data.source import Source
from fastreg.kernels.arrays import Flags, Numbers
from fastreg.kernels.table import CompressedRows, Derived

CELLS_AT_ONCE = 1 << 20
MOST_COLUMNS_LISTED = 20
UNNAMED_WEIGHTS = "(weights)"


def _faults(panel: Panel, ignored: Flags, allow_nan: bool) -> Iterator[tuple[int, int, float]]:
    """(row, column within the panel, value) of non-finite cells."""

    def bad(values: Numbers) -> Flags:
        flags: Flags = np.isinf(values) if allow_nan else ~np.isfinite(values)
        return flags

    if isinstance(panel, Coded):
        return
    if isinstance(panel, CompressedRows):
        for at in np.flatnonzero(bad(panel.values)):
            row = int(np.searchsorted(panel.row_starts, at, side="right")) - 1
            if not ignored[row]:
                yield row, panel.columns[at], panel.values[at]
        return
    matrix = whole(panel)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    step = CELLS_AT_ONCE // matrix.shape[1] + 1
    for start in range(0, len(matrix), step):
        block = matrix[start : start + step]
        for row, column in np.argwhere(bad(block) & ~ignored[start : start + step, None]):
            yield start + row, column, block[row, column]


def _as_given(source: Source) -> Source:
    """The user's own columns, if a basis has expanded them."""
    last = source.features[-1] if source.features else None
    return last.origin if isinstance(last, Derived) else source


def check_weights(weights: Numeric, allow_nan: bool, first_row: int = 0) -> Flags:
    values = whole(weights)
    wrong = (values < 0) | np.isinf(values) | (np.isnan(values) & (not allow_nan))
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {first_row + row} has "
            f"{'NaN' if np.isnan(values[row]) else values[row]}"
        )
    return ~(values > 0)


def check_values(source: Source, *, fitting: bool = True) -> None:
    """Raise an error that names the first NaN, infinity or negative weight, if there is one."""
    source = _as_given(source)
    schema, allow_nan = source.schema, source.table.drop_missing
    ignored = np.zeros(source.table.n_rows, bool)
    if source.weights is not None:
        ignored = check_weights(source.weights, allow_nan, source.first_row)
    for argument, panels, names in (
        ("X", source.features, schema.names),
        ("y", source.targets, schema.target_names),
    ):
        for first, panel in enumerate(panels):
            for row, column, value in _faults(panel, ignored, allow_nan):
                where = f"column {names[first + column]!r}" if names else f"column {first + column}"
                if argument == "y" and not names and schema.single_target:
                    where = ""
                row += source.first_row
                place = f"{where}, row {row}" if where else f"row {row}"
                if np.isinf(value):
                    raise ValueError(f"{argument} contains infinity in {place}")
                advice = 'pass missing="drop"' if fitting else 'fit with missing="drop"'
                raise ValueError(f"{argument} contains NaN in {place}; fill it in, or {advice}")


def count_missing(source: Source) -> Counter[str]:
    """The NaNs in each column that has any."""
    source = _as_given(source)
    schema, counts = source.schema, Counter[str]()
    weights = [] if source.weights is None else [source.weights]
    for panels, names in (
        (source.features, schema.input_names),
        (source.targets, schema.target_labels),
        (weights, (UNNAMED_WEIGHTS,)),
    ):
        for first, panel in enumerate(panels):
            if isinstance(panel, CompressedRows):
                found = np.bincount(panel.columns[np.isnan(panel.values)])
            elif isinstance(panel, Coded):
                continue
            else:
                pieces = panel if isinstance(panel, list) else [panel]
                axis = 0 if pieces[0].ndim == 2 else None
                found = np.ravel(sum(np.count_nonzero(np.isnan(p), axis) for p in pieces))
            counts.update({names[first + j]: int(found[j]) for j in np.flatnonzero(found)})
    return counts


def describe_missing(counts: Mapping[str, int]) -> str:
    """The columns with the most missing values first."""
    most = Counter(counts).most_common(MOST_COLUMNS_LISTED)
    more = f" and {len(counts) - len(most):,} more" if len(counts) > len(most) else ""
    return ", ".join(f"{name} {count:,}" for name, count in most) + more


def refuse_values(source: Source, column: int) -> NoReturn:
    """Explain why this column of `[1, features, targets]` has unusable sums."""
    check_values(source)
    if column == 0:
        raise ValueError("sample_weight is too large or too small; multiply it by a constant")
    labels = source.schema.feature_names + source.schema.target_labels
    argument = "X" if column <= source.table.n_features else "y"
    raise ValueError(
        f"column {labels[column - 1]!r} of {argument} is too large or too small to square: its "
        "weighted spread must lie between 1e-140 and 1e140, so change its units"
    )


def refuse_no_rows(
    n_dropped: int, weighted: bool, missing: Mapping[str, int] | None = None
) -> NoReturn:
    if n_dropped:
        raise ValueError(
            f"no rows are left: {n_dropped:,} had a missing value and were dropped"
            + (f" (by column: {describe_missing(missing)})" if missing else "")
        )
    if weighted:
        raise ValueError("every sample_weight is zero; at least one must be a non-zero number")
    raise ValueError("there are no rows to fit")
