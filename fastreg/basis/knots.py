"""Places knots, in fixed memory and whatever the order, units or batches of the rows.

One pass finds each column's range, and a second fills a fine histogram whose cells remember their
least and greatest values. Cells that are too crowded to place a knot in get a histogram of their
own, which takes another pass and is rare.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fastreg.basis.rows import Rows, numeric_inputs
from fastreg.data.arrays import as_numbers
from fastreg.data.faults import check_values, refuse_no_rows, refuse_values
from fastreg.data.options import check_choice
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.basis.histograms import count_cells, find_ranges
from fastreg.kernels.basis.quantiles import are_apart, at_quantiles, crowded_runs, thinned

PLACEMENTS = ("quantile", "uniform")
MOST_KNOTS = 1000
CELLS = 1024
CELL_WORK = 20
MOST_REFINEMENTS = 5
EMPTY_CELLS = np.tile([0, np.inf, -np.inf, 0], (1, CELLS, 1))


class Survey(NamedTuple):
    """`ranges` has a row of (least, greatest) for each numeric input."""

    schema: Schema
    ranges: Floats
    weight: float
    n_obs: int
    n_dropped: int

    def plus(self, other: "Survey") -> "Survey":
        theirs = other.ranges[_ranks(other.schema, self.schema)]
        ends = np.minimum(self.ranges, theirs)[:, 0], np.maximum(self.ranges, theirs)[:, 1]
        return Survey(
            self.schema if self.schema == other.schema else self.schema.union(other.schema),
            np.column_stack(ends),
            self.weight + other.weight,
            self.n_obs + other.n_obs,
            self.n_dropped + other.n_dropped,
        )


def _ranks(own: Schema, wanted: Schema) -> Any:
    """Where the numeric inputs of `wanted` stand among those of `own`."""
    if own.names == wanted.names and own.categories.keys() == wanted.categories.keys():
        return slice(None)
    wanted.union(own)  # says how they differ, if they do
    positions = wanted.positions_in(own)
    return np.searchsorted(numeric_inputs(own), [positions[j] for j in numeric_inputs(wanted)])


def _survey_batch(source: Source, _: int) -> Survey:
    table, schema = source.table, source.schema

    def step(found: list[Survey], start: int, stop: int) -> None:
        part = Survey(schema, *find_ranges(table, bool(schema.categories), start, stop))
        found[:] = [found[0].plus(part) if found else part]

    lanes = map_rows(table.n_rows, 2 * reading_work(table), list, step)
    total = reduce(Survey.plus, (found[0] for found in lanes if found))
    if not math.isfinite(total.weight):
        refuse_values(source, 0)
    return total


def survey(rows: Rows) -> Survey:
    found = rows.reduce(_survey_batch, Survey.plus, numbered=False)
    if not found.n_obs:
        if isinstance(rows, Source):
            check_values(rows)
        refuse_no_rows(found.n_dropped, rows.weighted)
    for rank, (low, high) in enumerate(found.ranges.tolist()):
        if high > low and not 1e-140 <= high - low <= 1e140:
            name = found.schema.input_names[numeric_inputs(found.schema)[rank]]
            raise ValueError(
                f"column {name!r} of X is too large or too small: its range must lie between "
                "1e-140 and 1e140, so change its units"
            )
    return found


def _count_batch(columns: list[int], windows: Floats, source: Source, _: int) -> Floats:
    table, scatter, numbers = source.table, bool(source.schema.categories), np.array(columns)
    lanes = map_rows(
        table.n_rows,
        reading_work(table) + CELL_WORK * len(columns),
        lambda: EMPTY_CELLS.repeat(len(columns), axis=0),
        lambda cells, start, stop: count_cells(
            table, scatter, start, stop, numbers, windows, cells
        ),
    )
    return reduce(_merge_cells, lanes)


def _merge_cells(first: Floats, second: Floats) -> Floats:
    merged = first + 0
    for part, combine in enumerate((np.add, np.minimum, np.maximum)):
        combine(first[..., part], second[..., part], out=merged[..., part])
    return merged


def _histograms(rows: Rows, found: Survey, counts: Mapping[int, int]) -> dict[int, Floats]:
    """The occupied cells of each column, rising."""
    cells: dict[int, Floats] = {}
    windows = [(column, *found.ranges[column]) for column in counts]
    for _ in range(1 + MOST_REFINEMENTS):
        if not windows:
            break
        work = partial(_count_batch, [w[0] for w in windows], np.array([w[1:] for w in windows]))
        filled = rows.reduce(work, _merge_cells, found.schema, numbered=False)
        for (column, low, high), fine in zip(windows, filled, strict=True):
            occupied = fine.compress(fine[:, 0] > 0, axis=0)
            if (old := cells.get(column)) is not None:
                occupied = np.concatenate([old[old[:, 2] < low], occupied, old[old[:, 1] > high]])
            cells[column] = occupied
        windows = [(j, *run) for j in counts for run in crowded_runs(cells[j], counts[j])]
    return cells


def place_knots(
    rows: Rows, found: Survey, counts: Mapping[int, int], placement: str, evenness: float = 0
) -> dict[int, Floats]:
    """So many knots for each of these numeric columns, from its least value to its greatest.

    At quantiles, a column with no more distinct values gets a knot at each, and `evenness` is the
    share of the way to move towards equal spacing.
    """
    check_choice("knots", placement, PLACEMENTS)
    ranges = found.ranges.tolist()
    varied = {column: count for column, count in counts.items() if are_apart(*ranges[column])}
    knots = {column: found.ranges[column, :1] for column in counts}
    if placement == "uniform":
        even = {j: np.linspace(ranges[j][0], ranges[j][1], n) for j, n in varied.items()}
        return knots | {j: thinned(each) for j, each in even.items()}
    cells = _histograms(rows, found, varied)
    return knots | {j: thinned(at_quantiles(cells[j], n, evenness)) for j, n in varied.items()}


def read_knots(knots: Any, schema: Schema, inputs: Sequence[int]) -> dict[int, Floats]:
    """The user's knots for these inputs: one array for all, or a mapping from column to array."""
    if not isinstance(knots, Mapping):
        knots = dict.fromkeys(inputs, knots)
    given = {schema.find(column, "knots"): values for column, values in knots.items()}
    if odd := sorted(set(given) ^ set(inputs)):
        lack = "takes none" if odd[0] in given else "has none"
        raise ValueError(f"knots: column {schema.input_names[odd[0]]!r} {lack}")
    arrays = {index: np.array(as_numbers(given[index], "knots"), np.float64) for index in inputs}
    for values in arrays.values():
        is_list = values.ndim == 1 and 2 <= len(values) <= MOST_KNOTS and np.isfinite(values).all()
        if not is_list or not all(map(are_apart, values, values[1:])):
            raise ValueError(
                f"knots must be 2 to {MOST_KNOTS:,} rising numbers, the two ends included"
            )
    return arrays
