"""`sgd`, and the single step of `partial_fit`."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.faults import check_values, check_weights, refuse_no_rows
from fastreg.data.inputs import whole
from fastreg.data.options import check_choice, check_flag, check_number
from fastreg.data.scan import Scan, training_rows
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.iterative.sgd.epochs import Epochs, Stopping
from fastreg.iterative.sgd.layout import FEW_FEATURES
from fastreg.iterative.sgd.learner import Learner, Start
from fastreg.iterative.sgd.result import SGDResult, result_of
from fastreg.iterative.sgd.settings import LossName, Schedule, Settings, as_seed
from fastreg.iterative.sgd.totals import Batches
from fastreg.kernels.products import row_roots
from fastreg.kernels.sgd.passes import SEED_STRIDE
from fastreg.kernels.turns import takes_turns
from fastreg.moments.moments import Moments

# A covariance that serves several epochs is worth keeping whole up to this width.
WIDEST_FULL = 1024
# A finished fit whose errors are this many times those of its start has diverged.
WORSE_THAN_START = 2.5


@takes_turns
def sgd(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    loss: LossName = "squared",
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    epsilon: float | None = None,
    quantile: float = 0.5,
    fit_intercept: bool = True,
    learning_rate: Schedule = "adaptive",
    eta0: float | None = None,
    power_t: float = 0.5,
    batch_size: int | None = None,
    momentum: float = 0.0,
    average: bool | int | None = None,
    shuffle: bool = True,
    random_state: Any = None,
    max_iter: int | None = None,
    tol: float | None = 1e-4,
    n_iter_no_change: int = 3,
    early_stopping: bool = False,
    validation_fraction: float = 0.1,
    coef_init: Any = None,
    intercept_init: Any = None,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> SGDResult:
    """Fit a linear model by minibatch stochastic gradient descent (Robbins and Monro, 1951).

    It minimises the weighted mean of the `loss` plus
    `alpha * (l1_ratio * |coef|₁ + (1 - l1_ratio) * |coef|² / 2)`, over an array, a frame, a sparse
    matrix or a scan. Steps are preconditioned by the columns' covariance, which leaves that
    objective as it is, and the iterates are averaged (Polyak and Juditsky, 1992).

    The objective is measured after each epoch. It stops when `n_iter_no_change` checks in a row
    change it by less than `tol` of itself, or after `max_iter` epochs: by default 1,000, or one for
    a scan that can be read only once. With `early_stopping`, the loss on a `validation_fraction` of
    the rows is watched instead. The best model seen is returned.

    epsilon: Huber's threshold; by default 1.345 robust standard deviations of the errors.
    learning_rate: "adaptive" slows down whenever the objective stalls, "constant" never does, and
        "invscaling" divides the step by `t ** power_t`.
    eta0: the step along the preconditioned mean gradient of `batch_size` rows, or without that, of
        one row. By default it is the longest that is safe. Divergence raises `DivergenceError`.
    momentum: the share of each move that is carried into the next.
    average: True averages all iterates, favouring the later; a count, those after so many rows;
        False, none. By default the adaptive schedule averages each epoch's own.
    """
    settings = Settings(
        loss,
        alpha,
        l1_ratio,
        epsilon,
        quantile,
        fit_intercept,
        learning_rate,
        eta0,
        power_t,
        batch_size,
        momentum,
        average,
        shuffle,
        as_seed(random_state),
    )
    return descend(
        rows_to_fit(X, y, sample_weight, categorical, missing),
        settings,
        Stopping(max_iter, tol, n_iter_no_change),
        held_out_share(early_stopping, validation_fraction),
        starting_point(coef_init, intercept_init),
        unknown,
    )


def rows_to_fit(
    X: Any, y: Any, sample_weight: Any, categorical: ColumnNames, missing: Missing
) -> Source | Scan:
    if isinstance(X, Moments):
        raise ValueError("SGD needs the rows, and a Moments holds only their sums")
    return training_rows(X, y, sample_weight, categorical, missing)


def held_out_share(early_stopping: bool, validation_fraction: float) -> float:
    if not check_flag("early_stopping", early_stopping):
        return 0
    if check_number("validation_fraction", validation_fraction, 0, 1) in (0, 1):
        raise ValueError("validation_fraction must lie strictly between 0 and 1")
    return validation_fraction


def starting_point(coef_init: Any, intercept_init: Any) -> Start | None:
    if coef_init is None and intercept_init is None:
        return None
    coef = intercept = None
    if coef_init is not None:
        coef = as_numbers(coef_init, "coef_init").astype(np.float64).ravel()
        if not np.isfinite(coef).all():
            raise ValueError("coef_init contains NaN or infinity")
    if intercept_init is not None:
        values = as_numbers(intercept_init, "intercept_init")
        if values.size != 1 or not np.isfinite(values).all():
            raise ValueError(f"intercept_init must be one finite number, not {intercept_init!r}")
        intercept = float(values.item())
    return coef, intercept


def _part(source: Source, share: float, seed: int, is_held_out: bool) -> Source:
    """The other part's rows get weight zero. The parts interleave evenly, by row number."""
    table = source.table
    numbers = np.arange(source.first_row, source.first_row + table.n_rows, dtype=np.uint64)
    places = (numbers + np.uint64(seed)) * np.uint64(SEED_STRIDE)
    weights = (places < np.uint64(share * 2.0**64)) == is_held_out
    if source.weights is not None:
        check_weights(source.weights, table.drop_missing)
        weights = np.where(weights, whole(source.weights), 0)
    return Source(
        source.schema, table.n_rows, source.features, source.targets, weights, table.drop_missing
    )


def learn(
    learner: Learner | None,
    source: Source,
    settings: Settings,
    widest_full: int = FEW_FEATURES,
    start: Start | None = None,
    is_stream: bool = True,
) -> Learner | None:
    """Make one pass over new rows. There is no learner until some row has weight."""
    if not source.table.n_rows:
        return learner
    if learner is None:
        learner = Learner.begin(source, settings, widest_full, start)
    else:
        if learner.has_intercept != settings.fit_intercept:
            raise ValueError("fit_intercept cannot change between calls of partial_fit")
        if learner.layout.has_sparse:
            check_values(source)  # since steps on sparse columns cannot be taken back
        source = learner.conform(source)
    if learner is not None:
        learner.absorb(source, settings, is_stream)
    return learner


def descend(
    rows: Source | Scan,
    settings: Settings,
    stopping: Stopping,
    held_out: float,
    start: Start | None,
    unknown: Unknown,
) -> SGDResult:
    check_choice("unknown", unknown, ("average", "error"))
    if held_out:
        rows.check_rereadable("early_stopping")
    if (stopping.max_iter or 1) > 1:
        rows.check_rereadable(f"max_iter={stopping.max_iter}")
    if not rows.rereadable:
        stopping = Stopping(1, None, 1)

    def parts(is_held_out: bool) -> Iterator[Source]:
        for source in rows.batches():
            yield _part(source, held_out, settings.seed, is_held_out) if held_out else source

    learner, n_dropped, is_stream = None, 0, isinstance(rows, Scan)
    widest_full = FEW_FEATURES if stopping.most_epochs == 1 else WIDEST_FULL
    for source in parts(False):
        learner = learn(learner, source, settings, widest_full, start, is_stream)
        if learner is None:
            n_dropped += row_roots(source.table)[2]
    if learner is None:
        refuse_no_rows(n_dropped, rows.weighted or bool(held_out))
    learner.n_dropped += n_dropped

    def as_before(source: Source) -> Source:
        layout, source = learner.layout, learner.conform(source)
        if learner.layout is not layout:
            raise ValueError("the scan gave other levels when it was read again")
        return source

    def conformed(is_held_out: bool) -> Batches:
        if is_stream:
            return lambda: map(as_before, parts(is_held_out))
        return list(parts(is_held_out)).copy

    validation = conformed(True) if held_out else None
    epochs = Epochs(
        learner, settings, stopping, conformed(False), validation, not is_stream, rows.weighted
    )
    model = epochs.run()
    if settings.eta0 is not None:
        state = learner.answer(settings)
        learner.check_errors(learner.conform(source), settings, state, WORSE_THAN_START)
    model = epochs.finish(model)
    if stopping.tol is not None and stopping.most_epochs > 1 and not epochs.converged:
        last = f"; the last changed it by {epochs.last_change:.1e}" * (len(epochs.losses) > 1)
        warnings.warn(
            f"SGD stopped after {epochs.count:,} epochs, before the objective had settled to "
            f"within tol={stopping.tol:.0e} of itself{last}. Raise max_iter.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return result_of(
        learner,
        settings,
        rows.drops_missing,
        unknown,
        model,
        epochs.count,
        epochs.converged,
        tuple(epochs.losses),
    )
