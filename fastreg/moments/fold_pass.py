"""The one pass, with the rows sorted into parts that each get their own sums."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fastreg.data.passes import LARGEST_CHUNK_WORK, SMALLEST_CHUNK_WORK, map_rows
from fastreg.data.source import Source
from fastreg.data.threads import each_on_threads, get_num_threads
from fastreg.kernels.accumulator import Accumulator, add_parts
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.packer import sample_shift
from fastreg.kernels.sums import restore_columns
from fastreg.moments.accumulate import (
    Plan,
    check_width,
    collect,
    first_plan,
    is_plainly_sound,
    most_threads,
    new_accumulator,
    own_squares,
    pass_work,
    review,
)
from fastreg.moments.sums import Sums, merge_sums

# (start, stop, low, high) to the rows of parts low:high, as `kernels.folds.deal` returns them.
Sorter: TypeAlias = Callable[[int, int, int, int], tuple[Integers, Integers]]

# Row numbers are sorted in runs: of this length to stay in L2, or up to this if used only once.
ROWS_A_SORT, MOST_ROWS_A_SORT = 30_720, 1 << 18
ROWS_AT_ONCE = 512
# Beyond this many features a row's products dwarf the cost of fetching it alone.
MOST_FEATURES_IN_WINDOWS = {True: 40, False: 400}
MOST_PARTS_IN_WINDOWS = 64
LARGEST_IMBALANCE = 8
FEWEST_FEATURES_TO_CHECK_APART = 200
SMALLEST_REPLACED_SHARE = 1e-6


def summarise_parts(source: Source, sorter: Sorter, training: Flags) -> list[Sums]:
    """Sums of each part, such that each row of `training` names parts whose merger is accurate."""
    table = source.table
    check_width(table.n_features)
    n_parts = training.shape[1]
    plan = first_plan(source)
    for _ in range(2):
        if plan is None:
            break
        parts = _run_pass(source, plan, False, sorter, n_parts)
        if _can_trust(parts, plan, training):
            if plan.replaced is not None and plan.residuals is not None:
                for part in parts:
                    restore_columns(part.products, plan.replaced, plan.residuals)
            return parts
        equations, plan = review(merge_sums(parts, reuse=True), plan)
        if equations is not None:
            break
    return _run_pass(source, Plan(sample_shift(table, True)), True, sorter, n_parts)


def _can_trust(parts: list[Sums], plan: Plan, training: Flags) -> bool:
    def squares_if_trusted(chosen: Flags) -> Floats | None:
        sums = merge_sums([parts[index] for index in np.flatnonzero(chosen)])
        if is_plainly_sound(sums, plan):
            return own_squares(sums)
        if chosen.sum() == 1:
            sums = sums._replace(products=sums.products.copy())
        return None if review(sums, plan)[0] is None else own_squares(sums)

    # A set that holds a sound half of the rows is sound, unless the other half outweighs it.
    even = np.arange(len(parts)) % 2 == 0
    if len(training) > 2 and (training[:, even].all(1) | training[:, ~even].all(1)).all():
        n_threads = 1 if parts[0].n_features < FEWEST_FEATURES_TO_CHECK_APART else 2
        halves = even, ~even
        first, second = each_on_threads(2, lambda at: squares_if_trusted(halves[at]), n_threads)
        if first is not None and second is not None:
            balanced = np.maximum(first, second) <= LARGEST_IMBALANCE * np.minimum(first, second)
            if balanced.all():
                return True
    found = []
    for chosen in training[training.any(axis=1)]:
        if (squares := squares_if_trusted(chosen)) is None:
            return False
        found.append(squares)
    if plan.replaced is None or not found:
        return True
    # A replaced column that is absent from a set comes back as rounding error instead of zero.
    replaced = np.array(found)[:, plan.replaced]
    return bool((replaced >= SMALLEST_REPLACED_SHARE * replaced.max(axis=0)).all())


def _run_pass(
    source: Source, plan: Plan, extended: bool, sorter: Sorter, n_parts: int
) -> list[Sums]:
    table = source.table
    in_windows = (
        table.n_features <= MOST_FEATURES_IN_WINDOWS[table.row_major]
        and n_parts <= MOST_PARTS_IN_WINDOWS
    )
    return (_by_window if in_windows else _by_part)(source, plan, extended, sorter, n_parts)


def _by_window(
    source: Source, plan: Plan, extended: bool, sorter: Sorter, n_parts: int
) -> list[Sums]:
    """Where parts share cache lines, all of them take their rows while those are in the cache."""
    table = source.table
    window = max(ROWS_A_SORT, n_parts * ROWS_AT_ONCE)

    def step(accumulators: list[Accumulator], start: int, stop: int) -> None:
        for first in range(start, stop, window):
            add_parts(accumulators, first, *sorter(first, min(first + window, stop), 0, n_parts))

    lanes = map_rows(
        table.n_rows,
        pass_work(table, extended),
        lambda: [new_accumulator(table, plan, extended) for _ in range(n_parts)],
        step,
        fewest_rows=n_parts * ROWS_AT_ONCE * 2,
        most_threads=most_threads(table, n_parts),
    )
    return [collect(source, plan, list(shares)) for shares in zip(*lanes, strict=True)]


def _by_part(
    source: Source, plan: Plan, extended: bool, sorter: Sorter, n_parts: int
) -> list[Sums]:
    """One part after another on each thread, so that only one accumulator a thread is alive."""
    table = source.table
    n_rows, work = table.n_rows, pass_work(table, extended)
    n_threads = min(get_num_threads(), most_threads(table))
    if n_rows * work < 2 * SMALLEST_CHUNK_WORK:
        n_threads = 1
    # Cutting the parts evens the threads' loads, at the price of more accumulators to merge.
    n_pieces = n_threads // math.gcd(n_threads, n_parts)
    n_pieces = max(1, min(n_pieces, n_rows // (8 * ROWS_AT_ONCE * n_parts)))
    chunk = n_parts * ROWS_AT_ONCE * max(2, int(LARGEST_CHUNK_WORK / work / ROWS_AT_ONCE))
    chunk = min(chunk, max(MOST_ROWS_A_SORT, n_parts * ROWS_AT_ONCE))

    def sum_piece(task: int) -> Sums:
        part, piece = divmod(task, n_pieces)
        start, stop = piece * n_rows // n_pieces, (piece + 1) * n_rows // n_pieces
        accumulator = new_accumulator(table, plan, extended)
        for first in range(start, stop, chunk):
            rows, spans = sorter(first, min(first + chunk, stop), part, part + 1)
            if spans[0, 0] < spans[0, 1]:
                accumulator.add(spans[0, 0], spans[0, 1], rows)
        return collect(source, plan, [accumulator])

    pieces = each_on_threads(n_parts * n_pieces, sum_piece, n_threads)
    starts = range(0, len(pieces), n_pieces)
    return [merge_sums(pieces[start : start + n_pieces], reuse=True) for start in starts]
