"""The pass of an additive model: the columns' own sums, and their products with the splines."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.basis.pieces import Pieces
from fastreg.basis.rows import Rows, numeric_inputs
from fastreg.data.faults import refuse_no_rows
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.splines.bands import BandSums
from fastreg.moments.accumulate import summarise
from fastreg.moments.sums import Sums, merge_sums

# In the units of `data.passes`: to evaluate a term, and to multiply it by one column.
TERM_WORK, PRODUCT_WORK = 80, 8
# Enough to outweigh emptying the kernel's tables, for each function that a term has.
ROWS_A_FUNCTION = 64


class SplineSums(NamedTuple):
    """With B for the splines: `B' ([1, features, y] - sums.shift)`, and the lower blocks of B'B."""

    sums: Sums
    with_table: Floats
    with_bands: Floats

    def about(self, shift: Floats) -> Floats:
        return self.with_table + np.outer(self.with_table[:, 0], self.sums.shift - shift)

    def plus(self, other: "SplineSums") -> "SplineSums":
        sums = merge_sums([self.sums, other.sums])
        with_table = self.about(sums.shift) + other.about(sums.shift)
        return SplineSums(sums, with_table, self.with_bands + other.with_bands)


def _summarise_batch(splines: Mapping[int, Pieces], source: Source, _: int) -> SplineSums:
    table, schema, sums = source.table, source.schema, summarise(source).sums
    if not splines:
        return SplineSums(sums, np.empty((0, len(sums.shift))), np.empty((0, 0)))
    numeric = numeric_inputs(schema)
    columns = [bisect_left(numeric, index) for index in splines]
    pieces = [each.moved(-sums.shift[1 + schema.starts[j]]) for j, each in splines.items()]
    n_products = 2 + schema.n_inputs + 2 * len(pieces)
    lanes = map_rows(
        table.n_rows,
        reading_work(table) + len(pieces) * (TERM_WORK + PRODUCT_WORK * n_products),
        lambda: BandSums(table, bool(schema.categories), sums.shift, pieces, columns),
        BandSums.add,
        fewest_rows=ROWS_A_FUNCTION * max(each.width for each in pieces),
    )
    for other in lanes[1:]:
        lanes[0].with_table[:] += other.with_table
        lanes[0].with_bands[:] += other.with_bands
    return SplineSums(sums, lanes[0].with_table, lanes[0].with_bands)


def summarise_splines(rows: Rows, schema: Schema, splines: Mapping[int, Pieces]) -> SplineSums:
    """`splines` maps inputs, rising, to their functions."""
    found = rows.reduce(partial(_summarise_batch, splines), SplineSums.plus, schema, numbered=False)
    if not found.sums.n_obs:
        refuse_no_rows(found.sums.n_dropped, rows.weighted)
    return found
