"""Gaussian bumps in the space of all numeric columns."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.basis.expansion import MOST_TERMS, Basis, Expansion, check_size, numeric_names
from fastreg.basis.rows import Rows, row_order, sample
from fastreg.data.arrays import as_numbers
from fastreg.data.options import check_count
from fastreg.data.passes import sum_rows
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.basis.clusters import PADDING, total_by_nearest
from fastreg.kernels.basis.expansions import BumpColumns
from fastreg.kernels.table import Derived, Table

FEWEST_SAMPLED = 4096
SAMPLED_A_CENTRE = 8
LLOYD_STEPS = 10
# A bump's width is this many times the distance to its second nearest neighbour.
OVERLAP = 1.25
# That distance counts as at most this many times the nearest's, or the two bumps would be one.
LARGEST_GAP_RATIO = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class Bumps(Expansion):
    """`widths` has the shape of `centres`."""

    centres: Floats
    widths: Floats

    def columns(self, inputs: Table, origin: Source | None) -> Derived:
        return BumpColumns(inputs, origin, self.centres, np.sqrt(0.5) / self.widths)


@dataclass
class Radial(Basis):
    """The functions `exp(-|(x - centre) / width|² / 2)`.

    `centres` is an array with a row for each, or a count: they are then placed by k-means on a
    sample of the standardised rows. `width` is in the units of X: a number, or one for each column.
    By default each bump is as wide as suits its neighbours' distance, in standardised units.
    """

    centres: Any = 20
    width: Any = None

    def learn(self, first: Source, rows: Rows) -> Bumps:
        n_inputs, centres = len(numeric_names(first.schema)), None
        if isinstance(self.centres, Integral):
            count = check_count("centres", self.centres, 1, MOST_TERMS)
        else:
            centres = _read_centres(self.centres, n_inputs)
            count = len(centres)
        check_size(count, rows, "centres")
        widths = None if self.width is None else _read_width(self.width, n_inputs)
        if centres is None:
            rows.check_rereadable(f"centres={count}")
            size = max(FEWEST_SAMPLED, SAMPLED_A_CENTRE * count)
            points = _distinct(sample(rows, first.schema, size))
            points = points if len(points) else np.zeros((1, n_inputs))  # the fit says why
            mean, units = points.mean(axis=0), _units(points) if widths is None else widths
            centres = mean + units * _cluster((points - mean) / units, count)
        elif widths is None:
            units = _units(centres)
        if widths is None:
            widths = OVERLAP * _spacing(centres / units)[:, None] * units
        return Bumps(
            schema=first.schema,
            names=tuple(f"bump{index + 1}" for index in range(len(centres))),
            centres=np.ascontiguousarray(centres),
            widths=np.broadcast_to(widths, centres.shape).copy(),
        )


def _read_centres(given: Any, n_inputs: int) -> Floats:
    centres = np.array(as_numbers(given, "centres"), np.float64)
    centres = centres[:, None] if centres.ndim == 1 else centres
    if centres.shape[1:] != (n_inputs,) or not len(centres) or not np.isfinite(centres).all():
        raise ValueError(
            f"centres must be a count, or finite numbers of shape (m, {n_inputs}), but has shape "
            f"{centres.shape}"
        )
    return centres


def _read_width(given: Any, n_inputs: int) -> Floats:
    widths = np.array(as_numbers(given, "width"), np.float64)
    if widths.shape not in ((), (n_inputs,)) or not (np.isfinite(widths) & (widths > 0)).all():
        raise ValueError(f"width must be a positive number, or one for each of {n_inputs} columns")
    return widths


def _units(points: Floats) -> Floats:
    columns = np.ascontiguousarray(points.T)
    return np.where(np.ptp(columns, axis=1) > 0, columns.std(axis=1), 1)


def _distinct(points: Floats) -> Floats:
    """In sorted order."""
    ordered, is_first = row_order(points)[1], np.ones(len(points), bool)
    np.any(ordered[1:] != ordered[:-1], axis=1, out=is_first[1:])
    return ordered.compress(is_first, axis=0)


def _cluster(points: Floats, count: int) -> Floats:
    """Lloyd's steps, from points that are evenly spaced in their sorted order."""
    n, p = points.shape
    if n <= count:
        return points
    centres = points[(2 * np.arange(count) + 1) * n // (2 * count)]
    columns = np.zeros((p, n + PADDING))
    columns[:, :n] = points.T
    for _ in range(LLOYD_STEPS):
        totals = sum_rows(n, count * (2 * p + 4), partial(total_by_nearest, columns, centres))
        np.divide(totals[:, :p], totals[:, p:], out=centres, where=totals[:, p:] > 0)
    return centres


def _spacing(centres: Floats) -> Floats:
    from scipy.spatial import cKDTree

    distinct = _distinct(centres)
    if len(distinct) == 1:
        return np.ones(len(centres))
    _, nearest, second = np.transpose(cKDTree(distinct).query(centres, 3)[0])
    return np.minimum(second, LARGEST_GAP_RATIO * nearest) if len(distinct) > 2 else nearest
