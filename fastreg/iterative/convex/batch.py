"""Rows in memory, and the fused pass of a loss over them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.data.inputs import Numeric, whole
from fastreg.data.lazy import cached_property
from fastreg.data.passes import map_rows, multiply, reading_work, rows_worth_a_result
from fastreg.data.source import Source
from fastreg.iterative.losses import Loss
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.glm.loss_pass import LossSums
from fastreg.kernels.table import Table
from fastreg.moments.accumulate import (
    Plan,
    most_threads,
    new_accumulator,
    pass_work,
    prefers_scatter,
)
from fastreg.moments.sums import Sums, merge_sums

# The work of a row's exponential and logarithm, in the units of `map_rows`.
LOSS_WORK = 60
RUN_ROWS = 32

# Of a pass: whether it scatters, the work of a row, the fewest rows a chunk, and the most threads.
Pace = tuple[bool, float, int, int | None]


class Totals(NamedTuple):
    """The fields are those of `LossSums.finish`."""

    value: float
    squares: float
    gradient: Floats
    products: Floats | None

    def plus(self, other: "Totals") -> "Totals":
        """It may take over this one's products."""
        ours, theirs = self.products, other.products
        return Totals(
            self.value + other.value,
            self.squares + other.squares,
            self.gradient + other.gradient,
            None if ours is None or theirs is None else np.add(ours, theirs, out=ours),
        )


def as_vector(column: Numeric) -> Floats:
    return np.ascontiguousarray(whole(column), dtype=np.float64)


def uneven_shares(count: int) -> Floats:
    """Numbers spread from 0 to 1 by the golden ratio, so that they keep step with no period."""
    return np.arange(count, dtype=np.float64) * 0.6180339887498949 % 1


def spread_sample(n_rows: int, size: int) -> Integers:
    """About `size` rows, in short runs whose uneven gaps follow no pattern in the data."""
    n_runs = max(size // RUN_ROWS, 1)
    gap = n_rows // n_runs
    jitter = uneven_shares(n_runs) * (gap - RUN_ROWS)
    starts = np.arange(n_runs) * gap + jitter.astype(np.int64)
    return (starts[:, None] + np.arange(RUN_ROWS)).ravel()


@dataclass(frozen=True, eq=False)
class Batch:
    """The features of `source`, or its rows listed in `numbers`, with a vector for each role.

    A dropped row has weight zero.
    """

    source: Source
    table: Table
    targets: Floats
    offsets: Floats | None = None
    weights: Floats | None = None
    numbers: Integers | None = None
    n_dropped: int = 0

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def n_obs(self) -> int:
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    def total(self, values: Floats | None = None) -> float:
        """The weighted sum of one value a row, or of ones."""
        if values is None:
            return float(len(self) if self.weights is None else self.weights.sum())
        return float(
            values.sum() if self.weights is None else np.einsum("i,i", self.weights, values)
        )

    def take(self, positions: Integers) -> "Batch":
        return Batch(
            self.source,
            self.table,
            self.targets[positions],
            None if self.offsets is None else self.offsets[positions],
            None if self.weights is None else self.weights[positions],
            positions if self.numbers is None else self.numbers[positions],
        )

    def centred(self, centre: float) -> "Batch":
        return replace(self, targets=self.targets - centre) if centre else self

    def as_source(self) -> Source:
        """For a least-squares pass. Rows outside `numbers` get weight zero."""
        targets, weights, n_rows = self.targets, self.weights, self.table.n_rows
        if self.numbers is not None:
            targets, weights = np.zeros(n_rows), np.zeros(n_rows)
            targets[self.numbers] = self.targets
            weights[self.numbers] = 1 if self.weights is None else self.weights
        schema = self.source.schema
        if schema.n_targets > 1 or not schema.single_target:
            names = schema.target_names and schema.target_names[:1]
            schema = replace(schema, n_targets=1, single_target=True, target_names=names)
        source = Source(schema, n_rows, self.source.features, [targets], weights)
        source.first_row = self.source.first_row
        return source

    def predict(self, shift: Floats, coef: Floats) -> Floats:
        """Without the offsets. Rows of weight zero may give NaN."""
        return multiply(self.table, coef[None], shift, rows=self.numbers)[0][0]

    @cached_property
    def _pace(self) -> Pace:
        return True, reading_work(self.table, 2), rows_worth_a_result(self.table), None

    @cached_property
    def _curved_pace(self) -> Pace:
        scatter = prefers_scatter(self.table)
        return scatter, pass_work(self.table, scatter), 1024, most_threads(self.table)

    def sweep(
        self,
        loss: Loss,
        shift: Floats,
        coef: Floats,
        products: bool = False,
        curvatures: Floats | None = None,
        residuals: Floats | None = None,
    ) -> Totals:
        """The fused pass. `LossSums` describes the arguments."""
        table = self.table
        scatter, work, fewest_rows, threads = self._curved_pace if products else self._pace
        inputs = self.numbers, loss, shift, coef, self.targets, self.offsets, self.weights
        parts = map_rows(
            len(self.targets),
            LOSS_WORK + work,
            partial(LossSums, table, *inputs, products, scatter, curvatures, residuals),
            LossSums.add,
            fewest_rows=fewest_rows,
            most_threads=threads,
            repeatable=True,
        )
        totals = Totals(*parts[0].finish())
        for part in parts[1:]:
            totals = totals.plus(Totals(*part.finish()))
        return totals

    def extended_sums(self, shift: Floats) -> Sums:
        """The weighted products of features and targets, in double-double and entry by entry."""
        table, plan = self.as_source().table, Plan(np.append(shift, 0))
        parts = map_rows(
            len(self),
            pass_work(table, True),
            lambda: new_accumulator(table, plan, True),
            lambda part, start, stop: part.add(start, stop, self.numbers),
            fewest_rows=1024,
            most_threads=most_threads(table),
            repeatable=True,
        )
        return merge_sums([Sums(plan.shift, *part.finish()) for part in parts], reuse=True)
