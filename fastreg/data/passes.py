"""The map-reduce over rows, and the matrix products built on it."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastreg.data.threads import run_tasks
from fastreg.kernels import products
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.table import Table

State = TypeVar("State")

# Work is counted in multiply-adds of the dense kernel, some 20 billion a second on a core.
READ_WORK = 10
ENTRY_WORK = 60
SMALLEST_CHUNK_WORK = 2e6
LARGEST_CHUNK_WORK = 3e7
CHUNK_ROW_STEP = 64


def reading_work(table: Table, n_vectors: int = 1) -> float:
    """The work of reading one row and multiplying it by `n_vectors` vectors."""
    dense = 1 + table.n_features - table.n_sparse + table.n_targets
    stored = table.n_stored / max(table.n_rows, 1)
    return dense * (READ_WORK + n_vectors) + stored * ENTRY_WORK * n_vectors


def map_rows(
    n_rows: int,
    work_per_row: float,
    begin: Callable[[], State],
    step: Callable[[State, int, int], object],
    *,
    fewest_rows: int = 1,
    most_threads: int | None = None,
    repeatable: bool = False,
) -> list[State]:
    """Call `step(state, start, stop)` over chunks of rows, on threads; return their states.

    The chunks do not depend on the number of threads.
    """
    work = n_rows * work_per_row
    if work < 2 * SMALLEST_CHUNK_WORK:
        state = begin()
        step(state, 0, n_rows)
        return [state]
    wanted = max(work / LARGEST_CHUNK_WORK, min(work / SMALLEST_CHUNK_WORK, 16))
    n_chunks = 2 * max(1, round(min(wanted, n_rows / fewest_rows) / 2))
    size = -(-n_rows // n_chunks)
    if size > CHUNK_ROW_STEP:
        size += -size % CHUNK_ROW_STEP
    return run_tasks(
        -(-n_rows // size),
        begin,
        lambda state, chunk: step(state, chunk * size, min(n_rows, (chunk + 1) * size)),
        most_threads=most_threads,
        repeatable=repeatable,
    )


def sum_rows(
    n_rows: int, work_per_row: float, term: Callable[[int, int], Floats], *, fewest_rows: int = 1
) -> Floats:
    """The sum of `term(start, stop)` over chunks of rows. `term` must return a new array."""

    def add(total: list[Floats], start: int, stop: int) -> None:
        if total:
            total[0] += term(start, stop)
        else:
            total.append(term(start, stop))

    totals = map_rows(n_rows, work_per_row, list, add, fewest_rows=fewest_rows, repeatable=True)
    return sum((total[0] for total in totals[1:]), totals[0][0])


def multiply(
    table: Table,
    coef: Floats,
    shift: Floats | None = None,
    *,
    rows: Integers | None = None,
    weigh: bool = False,
) -> tuple[Floats, bool]:
    """`coef @ ([1, features, targets] - shift).T`, and whether all of it is finite."""
    n_rows = table.n_rows if rows is None else len(rows)
    out = np.empty((len(coef), n_rows))

    def step(finite: list[bool], start: int, stop: int) -> None:
        part = out[:, start:stop]
        finite[0] &= products.multiply(table, start, stop, coef, part, shift, rows, weigh)

    flags = map_rows(n_rows, reading_work(table, len(coef)), lambda: [True], step, fewest_rows=16)
    return out, [False] not in flags


def multiply_transposed(
    table: Table, vectors: Floats, shift: Floats | None = None, *, weigh: bool = False
) -> Floats:
    """`vectors @ ([1, features, targets] - shift)`."""
    return sum_rows(
        table.n_rows,
        reading_work(table, len(vectors)),
        lambda start, stop: products.multiply_transposed(table, start, stop, vectors, shift, weigh),
        fewest_rows=rows_worth_a_result(table),
    )


def rows_worth_a_result(table: Table) -> int:
    """Enough rows to outweigh making and adding one vector as long as the table is wide."""
    return 64 + int(200 * table.n_features / reading_work(table))
