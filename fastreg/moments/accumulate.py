"""Runs the one pass, at the cheapest precision that keeps the answer right.

Rounding changes a cross-product by about 1e-16 of its two columns' norms. That is harmless while
no column is nearly a combination of the others, and stays harmless in any sum of such parts. So
double-precision sums are kept only if their own factorisation shows them well conditioned. A column
that is an exact combination is accumulated as its residual, which proves that at little cost.
Anything else is accumulated in double-double.
"""

from typing import NamedTuple

import numpy as np

from fastreg.data.blas_threads import serial_blas
from fastreg.data.faults import refuse_values
from fastreg.data.interrupts import interruptibly
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.source import Source
from fastreg.kernels.accumulator import Accumulator
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.cholesky import is_independent, regress
from fastreg.kernels.householder import Triangle
from fastreg.kernels.packer import sample_shift
from fastreg.kernels.sums import first_out_of_range, restore_columns
from fastreg.kernels.table import Table
from fastreg.moments.equations import (
    LARGEST_DOUBLE_INFLATION,
    Equations,
    largest_inflation,
    row_norms,
)
from fastreg.moments.sums import Sums

MOST_FEATURES = 16_000
ACCUMULATOR_BYTES = 4 << 30
# Up to this many products, extended precision costs less than deciding whether it is needed.
FEW_PRODUCTS = 2e5
WORK_WORTH_A_SAMPLE = 5e7
EXTENDED_COST = 3
# Squared norms, as shares of the column's own: a residual that only rounding can explain, and a
# residual sum of squares that double precision would leave with fewer than ten digits.
NEGLIGIBLE_RESIDUAL = 1e-20
TIGHT_FIT = 1e-6
# Of a column's square, in centring sums that nothing else vouches for.
LARGEST_CANCELLATION = 100


class Plan(NamedTuple):
    """How to make a double-precision pass: about which shift, and with which columns replaced."""

    shift: Floats
    replaced: Integers | None = None
    residuals: Floats | None = None


class Summary(NamedTuple):
    sums: Sums
    equations: Equations | None = None  # centred, over all features, if the check left them behind


def check_width(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        raise ValueError(
            f"X has {n_features:,} columns, counting each level of a category; cross-products "
            f"are limited to {MOST_FEATURES:,}"
        )


def product_work(table: Table) -> float:
    lead = 1 + table.n_features
    return lead * (lead / 2 + table.n_targets)


def scatter_work(table: Table) -> float:
    """The work on one row if categorical and sparse columns are taken entry by entry."""
    dense = 1 + table.n_features - table.n_sparse + table.n_targets
    stored = table.n_stored / max(table.n_rows, 1)
    return EXTENDED_COST * dense * dense / 2 + stored * (120 + 12 * dense + 30 * stored)


def prefers_scatter(table: Table) -> bool:
    return table.n_sparse > 0 and scatter_work(table) < product_work(table) + 5 * table.n_sparse


def most_threads(table: Table, copies: int = 1) -> int:
    """As many threads as have room for `copies` accumulators each."""
    return max(1, int(ACCUMULATOR_BYTES / (80 * product_work(table) * copies)))


def new_accumulator(table: Table, plan: Plan, extended: bool) -> Accumulator:
    scatter = extended and prefers_scatter(table)
    return Accumulator(table, plan.shift, extended, scatter, plan.replaced, plan.residuals)


def pass_work(table: Table, extended: bool) -> float:
    if extended and prefers_scatter(table):
        return reading_work(table) + scatter_work(table)
    return reading_work(table) + product_work(table) * (EXTENDED_COST if extended else 1)


def run_pass(source: Source, plan: Plan, extended: bool, rows: Integers | None = None) -> Sums:
    """The sums of all rows, or those numbered in `rows`, with planned columns still replaced."""
    table, size = source.table, _step_size(source)
    accumulators = map_rows(
        table.n_rows if rows is None else len(rows),
        pass_work(table, extended),
        lambda: interruptibly(size, new_accumulator, table, plan, extended),
        lambda accumulator, start, stop: interruptibly(size, accumulator.add, start, stop, rows),
        fewest_rows=1024,
        most_threads=most_threads(table),
    )
    return collect(source, plan, accumulators)


def collect(source: Source, plan: Plan, accumulators: list[Accumulator]) -> Sums:
    finished = interruptibly(_step_size(source), accumulators[0].finish, accumulators[1:])
    return _checked(source, Sums(plan.shift, *finished), plan.replaced)


def _step_size(source: Source) -> int:
    """Of a matrix whose decomposition takes about as long as one chunk of the pass."""
    return source.table.n_features // 4


def _checked(source: Source, sums: Sums, replaced: Integers | None = None) -> Sums:
    if (column := first_out_of_range(sums.products, replaced)) >= 0:
        refuse_values(source, column)
    return sums


def few_sums(table: Table) -> Sums:
    """In double-double, on this thread, and not checked for values out of range."""
    shift = sample_shift(table, True)
    accumulator = Accumulator(table, shift, True)
    accumulator.add(0, table.n_rows)
    return Sums(shift, *accumulator.finish())


def own_squares(sums: Sums) -> Floats:
    columns = np.arange(len(sums.shift))
    squares: Floats = sums.products[0, columns, np.minimum(columns, sums.n_features + 1)]
    return squares


def is_plainly_sound(sums: Sums, plan: Plan, tight_fit: float = TIGHT_FIT) -> bool:
    """A quick test that most passes meet, and that implies the approval of `review`."""
    job = sums.products, 1 / LARGEST_DOUBLE_INFLATION, tight_fit
    return plan.replaced is None and interruptibly(sums.n_features // 2, is_independent, *job)


def review(sums: Sums, plan: Plan, once: bool = False) -> tuple[Equations | None, Plan | None]:
    """Restore a double-precision pass's replaced columns in place, and judge it.

    Returns its equations if it can be trusted, and the plan that suits these rows, if any does.
    """
    if not sums.n_obs:
        return None, None
    # What rounding was relative to, in the pass.
    handled = own_squares(sums)[1:]
    if plan.replaced is not None and plan.residuals is not None:
        restore_columns(sums.products, plan.replaced, plan.residuals)
    equations = Equations.from_sums(sums, centre=True)
    p, squares = equations.n_features, equations.norms**2
    if plan.replaced is not None:
        # Pivoting could pick another member of an alias than the one that the pass vouches for.
        equations.leave_out(np.flatnonzero(handled[:p] <= NEGLIGIBLE_RESIDUAL * squares[:p]))
    kept, _, whitener, inflation = equations.rough_factor
    limit = largest_inflation(p) if once else LARGEST_DOUBLE_INFLATION
    if inflation > limit:
        return None, None

    others = equations.left_out(kept)
    weak = np.concatenate([others[(squares + handled)[others] > 0], np.arange(p, len(squares))])
    if len(weak) > max(8, p // 4) + len(squares) - p:
        return None, None
    coef, rss = regress(equations.system, whitener, weak)
    is_target = weak >= p
    trusted = (
        (handled[:p] * row_norms(whitener) ** 2 <= 2 * limit).all()
        and (handled[others] <= NEGLIGIBLE_RESIDUAL * squares[others]).all()
        and (
            (rss[is_target] >= TIGHT_FIT * handled[p:])
            | (handled[p:] <= NEGLIGIBLE_RESIDUAL * squares[p:])
        ).all()
    )

    means = equations.origins[0]
    # Columns that the pass does not shift show as exact zeros in the shift it used.
    shift = np.concatenate([[0], np.where(plan.shift[1:] == 0, 0, means)])
    # With a margin, so that a sample near the limit does not lead to a second pass.
    chosen = ~is_target | (rss < 10 * TIGHT_FIT * squares[weak])
    if not chosen.any():
        return equations if trusted else None, Plan(shift)
    residuals = np.zeros((np.count_nonzero(chosen), len(shift)))
    residuals[:, 1 : 1 + p] = -coef[0, chosen]
    residuals[np.arange(len(residuals)), 1 + weak[chosen]] = 1
    residuals[:, 0] = np.einsum("dj,j->d", residuals[:, 1:], shift[1:] - means)
    return equations if trusted else None, Plan(shift, 1 + weak[chosen], residuals)


def first_plan(source: Source, rows: Integers | None = None, once: bool = False) -> Plan | None:
    """A plan from a sample of rows, or None if extended precision is the better first try."""
    table = source.table
    n_rows = table.n_rows if rows is None else len(rows)
    if (
        n_rows * product_work(table) <= FEW_PRODUCTS
        or n_rows <= table.n_features + (1 if once else 16)
        or prefers_scatter(table)
    ):
        return None
    plan = Plan(sample_shift(table, False, rows))
    size = max(3 * table.n_features + 64, min(n_rows // 256, 8192))
    if n_rows < 32 * size or n_rows * pass_work(table, False) < WORK_WORTH_A_SAMPLE:
        return plan
    # Short runs cost few cache misses in any layout, and uneven gaps miss no periodic pattern.
    starts = np.sort(np.arange(size // 8) * 0.6180339887498949 % 1) * (n_rows - 8)
    sample = (starts.astype(np.int64)[:, None] + np.arange(8)).ravel()
    sums = run_pass(source, plan, False, sample if rows is None else rows[sample])
    if sums.n_obs <= table.n_features + 16 or is_plainly_sound(sums, plan, 10 * TIGHT_FIT):
        return plan
    return review(sums, plan, once)[1]


def summarise(source: Source, rows: Integers | None = None, once: bool = False) -> Summary:
    """Sums that are good enough for any least-squares fit, alone or merged with others.

    With `once`, they need suit only one fit, whose factorisation also judges them.
    """
    table = source.table
    is_few = rows is None and 0 < table.n_rows * product_work(table) <= FEW_PRODUCTS
    if is_few and not (table.n_sparse and prefers_scatter(table)):
        return Summary(_checked(source, few_sums(table)))
    check_width(table.n_features)
    plan = first_plan(source, rows, once)
    for _ in range(2):
        if plan is None:
            break
        sums = run_pass(source, plan, False, rows)
        if not once and is_plainly_sound(sums, plan):
            return Summary(sums)
        equations, plan = review(sums, plan, once)
        if equations is not None:
            return Summary(sums, equations)
    return Summary(run_pass(source, Plan(sample_shift(table, True, rows)), True, rows))


def rough_summary(source: Source) -> Summary | None:
    """Double-precision sums that no factorisation vouches for; the caller must judge its system.

    None if they would be no cheaper, or if centring them cancels too much.
    """
    table = source.table
    check_width(table.n_features)
    if prefers_scatter(table):
        return None
    sums = run_pass(source, Plan(sample_shift(table, False)), False)
    if not sums.n_obs:
        return None
    equations = Equations.from_sums(sums, True)
    cancelled = own_squares(sums)[1:] > LARGEST_CANCELLATION * equations.norms**2
    return None if cancelled.any() else Summary(sums, equations)


def triangular_factor(table: Table, shift: Floats | None) -> tuple[Floats, int, int, float]:
    """Householder QR of the weighted rows: stacked factors, one a thread, and the row tallies."""
    with serial_blas():
        triangles = map_rows(
            table.n_rows,
            reading_work(table) + 6 * product_work(table),
            lambda: Triangle(table, shift),
            Triangle.add,
            fewest_rows=1024,
            most_threads=most_threads(table),
            repeatable=True,
        )
    factors, n_obs, n_dropped, log_weights = zip(*(t.finish() for t in triangles), strict=True)
    return np.vstack(factors), sum(n_obs), sum(n_dropped), sum(log_weights)


def summarise_by_qr(source: Source) -> Summary:
    """Compress the rows by Householder QR, then take the factor's products in double-double."""
    table = source.table
    check_width(table.n_features)
    shift = sample_shift(table, False)
    factor, n_obs, n_dropped, log_weights = triangular_factor(table, shift)
    products = weighted_products(factor, table.n_features)
    return Summary(_checked(source, Sums(shift, products, n_obs, n_dropped, log_weights)))


def weighted_products(rows: Floats, n_features: int) -> Floats:
    """In double-double, of rows that bring their own constant column."""
    table = Table(len(rows), [rows[:, : 1 + n_features]], [rows[:, 1 + n_features :]])
    accumulator = Accumulator(table, np.zeros(rows.shape[1] + 1), True)
    accumulator.add(0, len(rows))
    return np.ascontiguousarray(accumulator.finish()[0][:, 1:, 1:])
