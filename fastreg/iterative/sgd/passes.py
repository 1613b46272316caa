"""One pass of a descent over rows in memory, on threads.

Lanes step apart on their shares of each minibatch and are then averaged (local SGD; Stich, 2019).
Their number follows from the problem alone, so the result does not depend on the threads.
"""

from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from fastreg.data.passes import SMALLEST_CHUNK_WORK, reading_work
from fastreg.data.threads import run_tasks
from fastreg.iterative.sgd.layout import Layout
from fastreg.iterative.sgd.plan import Plan
from fastreg.kernels.arrays import Floats
from fastreg.kernels.sgd.metric import Metric
from fastreg.kernels.sgd.minibatch import Descent
from fastreg.kernels.table import Table

MOST_LANES = 8
FEWEST_LANE_ROWS = 256
# Lanes meet, and Ctrl-C is seen, after this much work each.
ROUND_WORK = 1e9
STEP_WORK = 2000
# Rows are shuffled in runs, which memory delivers far faster than single rows.
LONGEST_RUN = 256
RUNS_PER_BATCH = 8
MOST_ROWS_SHUFFLED_SINGLY = 4096
SEED_STRIDE = 0x9E3779B97F4A7C15


class Outcome(NamedTuple):
    """Totals over a pass. Each row's loss is from just before its step."""

    loss: float = 0.0
    weight: float = 0.0
    n_used: int = 0
    n_dropped: int = 0
    n_surprises: int = 0  # signs that the metric does not describe these rows

    def plus(self, other: "Outcome") -> "Outcome":
        return Outcome(*map(add, self, other))


def power_of_two(at_most: float) -> int:
    return 1 << max(int(at_most).bit_length() - 1, 0)


def run_pass(
    table: Table,
    layout: Layout,
    plan: Plan,
    metric: Metric | None,
    state: Floats,
    records: Floats,
    seed: int | None,
    n_finishes: int = 0,
) -> Outcome:
    """Change `state` and `records` in place. Without a `seed`, the rows keep their order.

    It makes `n_finishes` whole epochs, or else one pass whose last minibatch stays open for the
    next. Without a `metric`, it only measures the loss.
    """
    n_rows, width, only_measures = table.n_rows, layout.width, metric is None
    moves_sparse = layout.has_sparse and not only_measures
    order_matters = moves_sparse or not (only_measures or plan.holds_step)
    work = 2 * reading_work(table) + 20 * layout.n_promoted
    if order_matters:
        work += (STEP_WORK + 20 * width * min(width, 64) + 4 * min(width, 1024) ** 2) / plan.batch
        work += work * 20 * (plan.l1 > 0)

    lanes = min(n_rows * work / SMALLEST_CHUNK_WORK, MOST_LANES)
    if moves_sparse or (order_matters and seed is None):
        lanes = 1
    elif order_matters and metric is not None:
        lanes = min(lanes, plan.batch / max(FEWEST_LANE_ROWS, 2 * metric.dimension))
    n_lanes = power_of_two(lanes)

    run, bits = LONGEST_RUN, 0
    if order_matters and seed is not None:
        run = power_of_two(min(plan.batch / n_lanes / RUNS_PER_BATCH, LONGEST_RUN))
        run = 1 if n_rows <= MOST_ROWS_SHUFFLED_SINGLY else run
        bits = ((n_rows - 1) // run).bit_length()
    n_positions = 1 << bits if bits else -(-n_rows // run)
    n_parts = n_lanes * (1 + int(n_rows * work / n_lanes / ROUND_WORK))

    fewest_rows = max(plan.together * moves_sparse, 32)
    seeds = [
        ((seed or 0) + SEED_STRIDE * (epoch << 20)) % 2**64 for epoch in range(n_finishes or 1)
    ]
    if n_parts == 1:
        descent = Descent(plan, metric, state, records)
        blocks = layout.blocks(table, n_rows, fewest_rows)
        for each in seeds:
            counts = descent.run(blocks, run, bits, each, 0, n_positions, not only_measures)
            if n_finishes:
                descent.finish()
        return Outcome(descent.total_loss, descent.weight, *counts, descent.n_surprises)

    states = np.tile(state, (n_lanes, 1))
    descents = [Descent(plan, metric, own, records, n_lanes) for own in states]
    readers = [layout.blocks(table, n_rows, fewest_rows) for _ in states]
    tallies = np.zeros((n_lanes, 2), np.int64)
    pace = 0 if only_measures else n_lanes

    def step(seed: int, first_part: int, _: None, lane: int) -> None:
        start, stop = ((first_part + lane + k) * n_positions // n_parts for k in (0, 1))
        tallies[lane] += descents[lane].run(readers[lane], run, bits, seed, start, stop, pace)

    for each in seeds:
        for first_part in range(0, n_parts, n_lanes):
            run_tasks(n_lanes, lambda: None, partial(step, each, first_part))
            if not only_measures:
                with np.errstate(invalid="ignore", over="ignore"):
                    states[:] = states.mean(axis=0)
        if n_finishes:
            descents[0].finish()
            states[1:] = states[0]
    state[:] = states[0]
    return Outcome(
        sum(descent.total_loss for descent in descents),
        sum(descent.weight for descent in descents),
        int(tallies[:, 0].sum()),
        int(tallies[:, 1].sum()),
        sum(descent.n_surprises for descent in descents),
    )
