"""Places knots, in fixed memory and whatever the order, units or batches of the rows.

One pass finds each column's range, and a second fills a fine histogram whose cells remember their
least and greatest values. Cells that are too crowded to place a knot in get a histogram of their
own, which takes another pass and is rare.
"""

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

PLACEMENTS = ("quantile", "uniform")
MOST_KNOTS = 1000
CELLS = 1024
CELL_WORK = 20
MOST_REFINEMENTS = 5
# Values this close, as a share of their size, differ by rounding; and a gap this much smaller than
# its neighbour would only harm the conditioning.
ROUNDING = 4e-15
SMALLEST_GAP = 1e-7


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
    if not np.isfinite(total.weight):
        refuse_values(source, 0)
    return total


def survey(rows: Rows) -> Survey:
    found = rows.reduce(_survey_batch, Survey.plus, numbered=False)
    if not found.n_obs:
        if isinstance(rows, Source):
            check_values(rows)
        refuse_no_rows(found.n_dropped, rows.weighted)
    with np.errstate(over="ignore"):
        spans = np.diff(found.ranges)[:, 0]
    if (odd := (spans > 1e140) | ((spans > 0) & (spans < 1e-140))).any():
        name = found.schema.input_names[numeric_inputs(found.schema)[odd.argmax()]]
        raise ValueError(
            f"column {name!r} of X is too large or too small: its range must lie between 1e-140 "
            "and 1e140, so change its units"
        )
    return found


def _count_batch(columns: list[int], windows: Floats, source: Source, _: int) -> Floats:
    table, scatter, numbers = source.table, bool(source.schema.categories), np.array(columns)
    lanes = map_rows(
        table.n_rows,
        reading_work(table) + CELL_WORK * len(columns),
        lambda: np.tile([0, np.inf, -np.inf, 0], (len(columns), CELLS, 1)),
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


def _are_apart(low: Floats, high: Floats) -> Any:
    return high - low > ROUNDING * np.maximum(np.abs(low), np.abs(high))


def _capped(masses: Floats, count: int) -> Floats:
    """Cut the largest masses, so that none is over one part in `count` of what remains."""
    if len(masses) <= count or masses.max() * count <= masses.sum():
        return masses
    tails = np.cumsum(np.sort(masses))[::-1][:count]
    return np.minimum(masses, np.min(tails / np.arange(count, 0, -1)))


def _crowded_runs(cells: Floats, count: int) -> list[tuple[float, float]]:
    is_spread = _are_apart(cells[:, 1], cells[:, 2])
    masses = np.where(is_spread, cells[:, 0], _capped(cells[:, 0], count))
    is_crowded = is_spread & (masses * count > masses.sum() * (len(cells) > count) / 2)
    if not is_crowded.any():
        return []
    edges = np.flatnonzero(np.diff(is_crowded, prepend=False, append=False)).reshape(-1, 2)
    return [(cells[start, 1], cells[stop - 1, 2]) for start, stop in edges]


def _histograms(rows: Rows, found: Survey, counts: Mapping[int, int]) -> dict[int, Floats]:
    """The occupied cells of each column, rising."""
    cells = {column: np.empty((0, 4)) for column in counts}
    windows = [(column, *found.ranges[column]) for column in counts]
    for _ in range(1 + MOST_REFINEMENTS):
        if not windows:
            break
        work = partial(_count_batch, [w[0] for w in windows], np.array([w[1:] for w in windows]))
        filled = rows.reduce(work, _merge_cells, found.schema, numbered=False)
        for (column, low, high), fine in zip(windows, filled, strict=True):
            old = cells[column]
            parts = old[old[:, 2] < low], fine[fine[:, 0] > 0], old[old[:, 1] > high]
            cells[column] = np.concatenate(parts)
        windows = [(j, *run) for j in counts for run in _crowded_runs(cells[j], counts[j])]
    return cells


def _at_quantiles(cells: Floats, count: int, evenness: float) -> Floats:
    ends = cells[:, 1:3].ravel()
    starts = np.flatnonzero(np.concatenate([[True], _are_apart(ends[:-1], ends[1:])]))
    points = ends[starts]
    if len(points) <= count:
        return points
    masses = _capped(np.add.reduceat(cells[:, 0].repeat(2), starts), count)
    below = np.cumsum(masses) - (masses + masses[0]) / 2
    # An empty stretch, however long, is worth only one interval.
    even = np.cumsum(_capped(np.diff(points, prepend=points[0]), count - 1))
    shares = (1 - evenness) * below / below[-1] + evenness * even / even[-1]
    return np.interp(np.arange(count) / (count - 1), shares, points)


def _thinned(knots: Floats) -> Floats:
    """Without inner knots that all but coincide with the one before or after."""
    knots = knots[np.concatenate([[True], _are_apart(knots[:-1], knots[1:])])]
    if len(knots) < 3:
        return knots
    gaps = np.diff(knots)
    is_close = np.minimum(gaps[:-1], gaps[1:]) < SMALLEST_GAP * np.maximum(gaps[:-1], gaps[1:])
    is_close[1:] &= ~is_close[:-1]
    return np.delete(knots, 1 + np.flatnonzero(is_close))


def place_knots(
    rows: Rows, found: Survey, counts: Mapping[int, int], placement: str, evenness: float = 0
) -> dict[int, Floats]:
    """So many knots for each of these numeric columns, from its least value to its greatest.

    At quantiles, a column with no more distinct values gets a knot at each, and `evenness` is the
    share of the way to move towards equal spacing.
    """
    check_choice("knots", placement, PLACEMENTS)
    is_spread = _are_apart(*found.ranges.T)
    varied = {column: count for column, count in counts.items() if is_spread[column]}
    knots = {column: found.ranges[column, :1] for column in counts}
    if placement == "uniform":
        even = {
            j: np.linspace(found.ranges[j, 0], found.ranges[j, 1], n) for j, n in varied.items()
        }
        return knots | {j: _thinned(each) for j, each in even.items()}
    cells = _histograms(rows, found, varied)
    return knots | {j: _thinned(_at_quantiles(cells[j], varied[j], evenness)) for j in varied}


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
        if not is_list or not _are_apart(values[:-1], values[1:]).all():
            raise ValueError(
                f"knots must be 2 to {MOST_KNOTS:,} rising numbers, the two ends included"
            )
    return arrays
