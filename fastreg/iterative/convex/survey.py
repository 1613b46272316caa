"""A first look at the rows, by least squares: their levels, aliases and conditioning."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.data.design import Design
from fastreg.data.faults import refuse_no_rows
from fastreg.data.lazy import cached_property
from fastreg.data.schema import Schema
from fastreg.iterative.convex.batch import Batch, spread_sample, uneven_shares
from fastreg.iterative.convex.rows import Rows
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.table import CompressedRows
from fastreg.moments.accumulate import Plan, is_plainly_sound, pass_work, summarise
from fastreg.moments.sums import Sums, merge_sums

# A sample is this share of the rows, and must have this many for each feature.
SAMPLE_SHARE, SAMPLE_ROWS_A_FEATURE = 1 / 16, 24
WORK_WORTH_A_SAMPLE = 2e7
ROWS_FOR_A_MEDIAN = 501

Look = Callable[[Batch], tuple[Batch, Floats]]


@dataclass(frozen=True, eq=False)
class Survey:
    """`sums` are of a sample if that showed all there is to see; the rest is of all the rows.

    Where X is too wide for its cross-products, a `Design` stands in for them.
    """

    schema: Schema
    sums: Sums | Design
    weight: float
    n_obs: int
    n_dropped: int
    typical: float  # a target that is no outlier; not sought by a survey with its own `look`
    deviation: float  # and the usual distance from it of those that differ; zero if none does
    tallies: Floats
    is_sparse: bool

    def plus(self, other: "Survey") -> "Survey":
        schema = self.schema if self.schema == other.schema else self.schema.union(other.schema)
        return Survey(
            schema,
            merge_sums([self._sums_in(schema), other._sums_in(schema)]),
            self.weight + other.weight,
            self.n_obs + other.n_obs,
            self.n_dropped + other.n_dropped,
            self.typical if self.n_obs else other.typical,
            self.deviation or other.deviation,
            self.tallies + other.tallies,
            self.is_sparse or other.is_sparse,
        )

    @property
    def is_sample(self) -> bool:
        return self.sums.n_obs < self.n_obs

    @cached_property
    def means(self) -> Floats:
        return self.sums.means

    @property
    def is_dense(self) -> Flags:
        """For each feature, whether it is stored as a number in every row."""
        schema = self.schema
        flags = np.full(schema.starts[-1], not self.is_sparse)
        for index in schema.categories:
            flags[schema.starts[index] : schema.starts[index + 1]] = False
        return flags

    def _sums_in(self, schema: Schema) -> Sums:
        assert isinstance(self.sums, Sums)
        if schema == self.schema:
            return self.sums
        return self.sums.spread_out(self.schema.features_in(schema), schema.starts[-1])


def sample_of(batch: Batch | None) -> Integers | None:
    """Rows to make a start on, if there are so many that it pays."""
    if batch is None or len(batch) * pass_work(batch.table, False) < WORK_WORTH_A_SAMPLE:
        return None
    size = int(len(batch) * SAMPLE_SHARE)
    if size < SAMPLE_ROWS_A_FEATURE * (batch.table.n_features + 8):
        return None
    return spread_sample(len(batch), size)


def _median(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0


def _typical(batch: Batch) -> tuple[float, float]:
    targets = batch.targets if batch.weights is None else batch.targets[batch.weights > 0]
    few = targets
    if len(targets) > ROWS_FOR_A_MEDIAN:
        few = targets[(uneven_shares(ROWS_FOR_A_MEDIAN) * len(targets)).astype(np.int64)]
    centre = _median(few)
    return centre, _median(np.abs(few[few != centre] - centre))


def survey_batch(look: Look | None, may_sample: bool, is_wide: bool, batch: Batch) -> Survey:
    batch, tallies = (batch, np.empty(0)) if look is None else look(batch)
    source, n_obs = batch.as_source(), batch.n_obs
    sums: Sums | Design | None = Design(source, True) if is_wide and n_obs else None
    if may_sample and not batch.table.n_sparse and (sample := sample_of(batch)) is not None:
        part = summarise(source, sample).sums
        sums = part if is_plainly_sound(part, Plan(part.shift)) else None
    if sums is None:
        sums = summarise(source).sums
    counts = batch.total(), n_obs, batch.n_dropped
    is_sparse = isinstance(source.features[0], CompressedRows)
    typical = _typical(batch) if look is None else (0.0, 0.0)
    return Survey(source.schema, sums, *counts, *typical, tallies, is_sparse)


def survey(
    rows: Rows, look: Look | None = None, *, may_sample: bool = True, is_wide: bool = False
) -> Survey:
    """`look` returns the batch to summarise, and sums of its own over the rows."""
    may_sample = may_sample and not is_wide and rows.batch is not None
    found = rows.reduce(partial(survey_batch, look, may_sample, is_wide), Survey.plus)
    if not found.n_obs:
        refuse_no_rows(found.n_dropped, rows.origin.weighted)
    rows.know_levels(found.schema)
    return found
