"""Chooses the sizes of minibatches and steps.

A step of 1 along the preconditioned gradient is Newton's. A pass's `sweep` is the sum of its steps:
the start is forgotten like exp(-sweep), and the noise of the iterates grows with it.
"""

import math
from operator import add
from typing import NamedTuple

from fastreg.iterative.losses import Loss
from fastreg.iterative.sgd.settings import Settings

# Safe where a sample has understated some curvature by half.
LONGEST_STEP = 0.75
FEWEST_BATCH_ROWS = 16
WIDE_BATCH_ROWS = 64
SPARSE_BATCH_ROWS = 512
MOST_ROWS_TOGETHER = 4096

FULL_SWEEP = 64.0
# No later epoch removes the bias that noisy iterates give a quantile.
STREAM_SWEEP = 16.0
# A sketch leaves some directions far flatter than it says.
WIDE_SWEEP = 2048.0
NEW_SPARSE_SWEEP, SPARSE_SWEEP = 3.0, 16.0
# How many of the smallest minibatches make one, where the step never shrinks.
CONSTANT_BATCHES = 16
# An iterate weighs in the average as this power of its time, which forgets the start.
AVERAGE_POWER = 2.0
# Multiplications for an L1 shrinkage in a step, for one that is checked, and for the last.
STEP_L1_WORK, CHECKED_L1_WORK, FINAL_L1_WORK = 2e4, 1e6, 3e7


class Plan(NamedTuple):
    """What `Descent` needs for one pass, in the order in which it unpacks them."""

    loss: Loss
    l1: float
    l2: float
    momentum: float
    tracks_errors: bool  # whether the scale of the errors is learnt on the way
    tracks_threshold: bool
    is_new: bool  # whether the rows are seen for the first time
    rescales: bool  # whether a sparse column's first large value shrinks its coefficient
    clock: float  # the rows stepped on so far
    mean_weight: float
    total_weight: float  # of the distinct rows seen before the pass
    batch: float = 1.0
    whole_batch: float = math.inf  # from this size, a minibatch's step waits for `finish`
    most_growth: float = 1.0  # of a minibatch, as the descent slows down
    step: float = 0.0
    is_guarded: bool = True  # whether a step is cut where it would overshoot its own minibatch
    decay_rows: float = 1.0  # steps are times (1 + clock / decay_rows) ** -decay_power
    decay_power: float = 0.0
    sparse_sweep: float = 1.0
    together: int = 1  # the rows of a sparse column's minibatch
    average_start: float = math.inf
    average_power: float = 0.0
    averages_sparse: bool = False
    l1_work: float = STEP_L1_WORK  # beyond the minibatch's own


class Outcome(NamedTuple):
    """What `Descent` tallies over a pass. Each row's loss is from just before its step."""

    loss: float = 0.0
    weight: float = 0.0
    clipped_errors: float = 0.0
    n_used: int = 0
    n_dropped: int = 0
    n_surprises: int = 0  # signs that the metric does not describe these rows

    def plus(self, other: tuple[float, ...]) -> "Outcome":
        return Outcome(*map(add, self, other))


class Shape(NamedTuple):
    """Of the problem. `n_rows` counts the distinct rows, up to the end of this pass."""

    n_rows: int
    dimension: float
    is_full: bool
    n_sparse: int


def smallest_batch(settings: Settings, shape: Shape) -> float:
    """Enough rows to pay for preconditioning their gradient."""
    rows = max(2 * shape.dimension, FEWEST_BATCH_ROWS)
    if not shape.is_full:
        rows = min(rows, WIDE_BATCH_ROWS)
    if settings.loss == "quantile":
        rows = max(rows, 2 / min(settings.quantile, 1 - settings.quantile))
    return rows


def stable_step(batch: float, shape: Shape) -> float:
    return LONGEST_STEP * batch / (batch + shape.dimension)


def paced(plan: Plan, settings: Settings, shape: Shape) -> Plan:
    """With the first minibatches and steps."""
    batch, sweep = smallest_batch(settings, shape), WIDE_SWEEP
    if shape.is_full:
        sweep = STREAM_SWEEP if plan.is_new and plan.clock else FULL_SWEEP
    if settings.batch_size is not None:
        batch = settings.batch_size
    elif settings.is_automatic and shape.n_sparse:
        # The intercept must keep up with the sparse columns, which are not centred.
        batch = max(batch, min(max(shape.n_rows / SPARSE_BATCH_ROWS, 64), SPARSE_BATCH_ROWS))
    elif settings.is_automatic:
        batch = max(batch, LONGEST_STEP * shape.n_rows / sweep)
    elif settings.eta0 is not None:
        batch = max(batch, min(LONGEST_STEP / settings.eta0 / 2, shape.n_rows / FULL_SWEEP))
    elif settings.learning_rate == "constant":
        batch *= CONSTANT_BATCHES
    batch = min(math.ceil(batch), shape.n_rows)

    step, decay_rows = stable_step(batch, shape), batch
    if settings.eta0 is not None and settings.batch_size is None:
        # The step of one row: a minibatch takes one for each of its rows, as far as is stable.
        step, decay_rows = max(settings.eta0, min(settings.eta0 * batch, step)), 1
    elif settings.eta0 is not None:
        step = settings.eta0
    elif settings.batch_size is not None and settings.learning_rate == "adaptive":
        step = min(step, sweep * batch / shape.n_rows)
    sparse_sweep = step * shape.n_rows / batch
    if settings.eta0 is None and settings.learning_rate == "adaptive":
        sparse_sweep = NEW_SPARSE_SWEEP if plan.is_new else SPARSE_SWEEP
    elif settings.eta0 is None and settings.learning_rate == "constant" and shape.n_sparse:
        sparse_sweep = max(shape.n_rows / shape.n_sparse / (4 * CONSTANT_BATCHES), 0.5)

    is_adaptive = settings.learning_rate == "adaptive"
    average_start, average_power, averages_sparse = math.inf, AVERAGE_POWER, False
    if settings.average:
        average_start, averages_sparse = int(settings.average) - 1, True
    elif settings.average is None and is_adaptive and plan.is_new:
        average_start = 0
    elif settings.average is None and is_adaptive:
        average_start, average_power, averages_sparse = plan.clock, 0, True
    return Plan(
        *plan[:11],
        batch=batch,
        whole_batch=shape.n_rows,
        most_growth=1 if settings.batch_size else shape.n_rows / batch,
        step=step,
        is_guarded=settings.eta0 is None,
        decay_rows=decay_rows,
        decay_power=settings.power_t if settings.learning_rate == "invscaling" else 0,
        sparse_sweep=sparse_sweep,
        together=min(settings.batch_size or 1, MOST_ROWS_TOGETHER),
        average_start=average_start,
        average_power=average_power,
        averages_sparse=averages_sparse,
    )


def in_one_step(plan: Plan, n_rows: int, step: float, l1_work: float = STEP_L1_WORK) -> Plan:
    """With all the rows of the pass as one minibatch."""
    return Plan(*plan[:11], batch=n_rows, whole_batch=n_rows, step=step, l1_work=l1_work)
