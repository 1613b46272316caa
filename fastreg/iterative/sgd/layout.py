"""Which columns are stepped as one dense block, and where that block's origin lies."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from fastreg.data.lazy import cached_property
from fastreg.data.passes import reading_work
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.data.threads import each_on_threads
from fastreg.kernels.arrays import Floats, Integers, Numbers
from fastreg.kernels.products import row_roots
from fastreg.kernels.sgd.blocks import Blocks
from fastreg.kernels.sgd.passes import Passes
from fastreg.kernels.table import CompressedRows, Table

# Up to this many features, sparse and categorical ones are all treated as dense.
FEW_FEATURES = 192
# Among more, those are that fill this share of the rows, since they may be offset or correlated.
FREQUENT_SHARE = 1 / 8
MOST_FREQUENT = 128

FIRST_SAMPLE_ROWS = 1024
FIRST_SAMPLE_CELLS = 8192
ORIGIN_ROWS = 33
BLOCK_CELLS = 4096
NO_SLOTS = np.zeros(0, np.int16)


@lru_cache(maxsize=8)
def spread_rows(n_rows: int, count: int) -> Integers:
    """One row from each of `count` equal stretches, or all the rows if they are no more."""
    if n_rows <= count:
        return np.arange(n_rows)
    edges = np.arange(count + 1) * n_rows // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


@dataclass(frozen=True, eq=False)
class Layout:
    """The block is `[1, features[dense], target] - origins`.

    `dense` lists the numeric features, then the `n_promoted` that are stored sparsely.
    """

    schema: Schema
    dense: Integers
    n_promoted: int
    origins: Floats
    is_compressed: bool

    @property
    def width(self) -> int:
        return 1 + len(self.dense)

    @property
    def n_features(self) -> int:
        return self.schema.starts[-1]

    @cached_property
    def has_sparse(self) -> bool:
        return len(self.dense) < self.n_features

    @cached_property
    def _slots(self) -> Numbers:
        if not self.n_promoted:
            return NO_SLOTS
        slots = np.zeros(self.n_features, np.int16)
        slots[self.dense[-self.n_promoted :]] = 1 + np.arange(self.n_promoted)
        return slots

    def blocks(self, table: Table, most_rows: int, fewest_rows: int = 32) -> Blocks:
        capacity = max(min(BLOCK_CELLS // self.width // 32 * 32, 256), fewest_rows)
        return Blocks(table, self.origins, self._slots, min(capacity, most_rows))

    def passes(self, table: Table) -> Passes:
        n_rows, work = table.n_rows, 2 * reading_work(table) + 20 * self.n_promoted
        return Passes(n_rows, work, partial(self.blocks, table, n_rows), each_on_threads)

    def sample(self, table: Table, rows: Integers) -> tuple[Floats, Floats, Integers]:
        """Of the rows that have weight: the weights, the block, and the other entries' columns."""
        block, columns = self.blocks(table, len(rows)).read(rows)
        if not block[:, 0].all():
            block = block[block[:, 0] != 0]
        roots = block[:, 0].copy()
        with np.errstate(invalid="ignore", over="ignore"):
            if table.weighted:
                block /= roots[:, None]
            return roots**2, block, columns

    def promoting(self, features: Integers) -> "Layout":
        return replace(
            self,
            dense=np.r_[self.dense, features],
            n_promoted=self.n_promoted + len(features),
            origins=np.r_[self.origins[:-1], np.zeros(len(features)), self.origins[-1]],
        )

    def widened(self, schema: Schema) -> tuple["Layout", Integers]:
        """For a schema with more levels; also where each feature has moved to."""
        moved = np.array(self.schema.features_in(schema))
        layout = replace(self, schema=schema, dense=moved[self.dense])
        room = 0 if self.has_sparse else max(FEW_FEATURES - len(self.dense), 0)
        return layout.promoting(np.setdiff1d(np.arange(layout.n_features), moved)[:room]), moved


def first_layout(source: Source, fit_intercept: bool) -> tuple[Layout, Floats, Floats]:
    """A layout from a sample of the rows, with that sample's weights and targets.

    The origins are values that occur, so a constant column becomes zero. The target's is left zero.
    """
    schema, table = source.schema, source.table
    is_compressed = isinstance(source.features[0], CompressedRows)
    numeric = np.full(table.n_features, not is_compressed)
    for index in schema.categories:
        numeric[schema.starts[index] : schema.starts[index + 1]] = False
    dense = np.flatnonzero(numeric)
    layout = Layout(schema, dense, 0, np.zeros(len(dense) + 2), is_compressed)
    if layout.has_sparse and table.n_features <= FEW_FEATURES:
        layout = layout.promoting(np.flatnonzero(~numeric))

    count = min(FIRST_SAMPLE_ROWS, max(FIRST_SAMPLE_CELLS // layout.width, 2 * ORIGIN_ROWS))
    rows = spread_rows(table.n_rows, FIRST_SAMPLE_ROWS if layout.has_sparse else count)
    weights, block, columns = layout.sample(table, rows)
    if len(weights) < ORIGIN_ROWS and len(rows) < table.n_rows:
        used = np.flatnonzero(row_roots(table)[0])
        rows = used[spread_rows(len(used), count)]
        weights, block, columns = layout.sample(table, rows)
    if layout.has_sparse:
        found, counts = np.unique(columns, return_counts=True)
        frequent = np.argsort(-counts, kind="stable")[:MOST_FREQUENT]
        frequent = frequent[counts[frequent] >= max(FREQUENT_SHARE * len(weights), 2)]
        if len(frequent):
            layout = layout.promoting(found[frequent])
            weights, block, _ = layout.sample(table, rows)
    if fit_intercept and len(block):
        few = np.sort(block[spread_rows(len(block), ORIGIN_ROWS), 1:-1], axis=0)
        layout.origins[1:-1] = few[len(few) // 2]
    return layout, weights, block[:, -1]
