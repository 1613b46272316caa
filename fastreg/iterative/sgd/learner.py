"""A descent in progress, and its first sight of new rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fastreg.data.arrays import as_compressed_rows, as_scipy
from fastreg.data.faults import check_values, refuse_values
from fastreg.data.inputs import ColumnCountError, Panel, whole
from fastreg.data.source import Source
from fastreg.iterative.losses import Loss
from fastreg.iterative.sgd.curvature import Curvature
from fastreg.iterative.sgd.layout import Layout, first_layout, spread_rows
from fastreg.iterative.sgd.plan import (
    AVERAGE_POWER,
    FINAL_L1_WORK,
    Outcome,
    Plan,
    Shape,
    in_one_step,
    paced,
)
from fastreg.iterative.sgd.settings import Settings
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.sgd import minibatch as kernel
from fastreg.kernels.sgd.metric import Metric
from fastreg.kernels.sgd.minibatch import AVERAGED, MEDIAN, N_NUMBERS, REACH, Descent, Vector
from fastreg.kernels.sgd.passes import Passes
from fastreg.kernels.table import CompressedRows

POSITION, SQUARES, LAG = 0, 1, 3  # in a sparse column's record
CHECKED_ROWS = 256
# Errors this many times those of the start are no passing overshoot.
DIVERGED = 10.0

Start = tuple[Floats | None, float | None]


class DivergenceError(ValueError):
    """The steps were too long, and the loss grew instead of falling."""


def diverge(settings: Settings) -> NoReturn:
    raise DivergenceError(
        f"SGD diverged: with eta0={settings.eta0} its errors grew instead of falling; lower eta0, "
        "or leave it out for a step that is stable"
    )


def empty_records(n_features: int) -> Floats:
    """One for each feature, none of them across two cache lines."""
    size = 4 * n_features
    space = np.zeros(size + 4)
    skip = -space.ctypes.data % 32 // 8
    return space[skip : skip + size].reshape(-1, 4)


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value up to which that share of the weight lies."""
    order = values.argsort()
    totals = weights[order].cumsum()
    return float(values[order[totals.searchsorted(share * totals[-1])]])


def weighted_mean(values: Floats, weights: Floats) -> float:
    return float((values * weights).sum() / weights.sum())


def typical_size(errors: Floats, weights: Floats) -> float:
    """The weighted median of the sizes that are not zero, or zero."""
    kept = errors != 0
    return weighted_quantile(abs(errors[kept]), weights[kept], 0.5) if kept.any() else 0.0


@dataclass(eq=False)
class Learner:
    """Everything that later rows need. `state` and `records` are as `Descent` keeps them."""

    layout: Layout
    curvature: Curvature
    state: Floats
    records: Floats
    has_intercept: bool
    n_rows: int = 0  # distinct, with those of weight zero
    n_obs: int = 0
    n_dropped: int = 0
    weight: float = 0.0
    clock: int = 0  # the rows stepped on, over all epochs
    start_error: float = 0.0  # the mean size of the errors without any steps
    was_placed: bool = False  # whether the user chose the start

    @classmethod
    def begin(
        cls, source: Source, settings: Settings, widest_full: int, start: Start | None = None
    ) -> "Learner | None":
        """At the best constant model for a sample of these rows. None if they have no weight."""
        if source.table.n_targets != 1:
            raise ValueError(f"SGD fits one target, but y has {source.table.n_targets} columns")
        layout, weights, targets = first_layout(source, settings.fit_intercept)
        if not len(weights):
            check_values(source)
            return None
        if not weights.sum() < 1e290:
            refuse_values(source, 0)
        if not abs(targets).max() < 1e145:
            refuse_values(source, 1 + layout.n_features)
        if settings.fit_intercept and settings.loss == "squared":
            layout.origins[-1] = targets[0] + weighted_mean(targets - targets[0], weights)
        elif settings.fit_intercept:
            level = settings.quantile if settings.loss == "quantile" else 0.5
            layout.origins[-1] = weighted_quantile(targets, weights, level)
        learner = cls(
            layout,
            Curvature.empty(layout.width, len(layout.dense) <= widest_full),
            np.zeros(N_NUMBERS + kernel.N_VECTORS * layout.width),
            empty_records(layout.has_sparse * layout.n_features),
            settings.fit_intercept,
        )
        size = typical_size(targets - layout.origins[-1], weights)
        learner.state[[REACH, MEDIAN]] = size or abs(targets[0]) or 1
        if start is not None:
            learner.place(*start, settings)
            learner.was_placed = True
            learner.start_error = learner._mean_error(source, settings, learner.state)
        return learner

    def place(self, coef: Floats | None, intercept: float | None, settings: Settings) -> None:
        layout, vectors = self.layout, self.vectors
        coef = np.zeros(layout.n_features) if coef is None else coef
        if coef.shape != (layout.n_features,):
            raise ValueError(
                f"the starting point has {coef.size:,} coefficients, but X has "
                f"{layout.n_features:,} features"
            )
        dense = coef[layout.dense]
        vectors[Vector.COEF, 1:] = dense
        vectors[Vector.SLOPE, 1:] = -settings.l1 * np.sign(dense)
        if intercept is not None and settings.fit_intercept:
            vectors[Vector.COEF, 0] = intercept + layout.origins[1:] @ np.r_[dense, -1]
        vectors[Vector.MEAN_COEF : Vector.VELOCITY] = vectors[: Vector.MEAN_COEF]
        if layout.has_sparse:
            # A sparse coefficient is its position, less what the L1 penalty takes away.
            weight = self.weight * kernel.gain_for(self.loss(settings), self.state.item(REACH))
            squares = self.records[:, SQUARES]
            stiffness = np.where(squares > 0, squares + settings.l2 * weight, np.inf)
            self.records[:, POSITION] = coef + np.sign(coef) * settings.l1 * weight / stiffness

    @property
    def vectors(self) -> Floats:
        return self.state[N_NUMBERS:].reshape(kernel.N_VECTORS, -1)

    def copy(self) -> "Learner":
        records = empty_records(len(self.records))
        records[:] = self.records
        return replace(self, state=self.state.copy(), records=records)

    def loss(self, settings: Settings) -> Loss:
        if settings.finds_threshold:
            return Loss("huber", kernel.THRESHOLD_MEDIANS * self.state.item(MEDIAN))
        return settings.given_loss

    def metric(self, settings: Settings) -> Metric:
        gain = kernel.gain_for(self.loss(settings), self.state.item(REACH))
        return self.curvature.metric(settings.fit_intercept, gain * settings.l2)

    def plan(self, settings: Settings, mean_weight: float = 1, is_new: bool = False) -> Plan:
        """As it stands, this only predicts."""
        tracks = is_new and settings.loss != "squared"
        return Plan(
            self.loss(settings),
            settings.l1,
            settings.l2,
            settings.momentum,
            tracks,
            tracks and settings.finds_threshold,
            is_new,
            is_new and not self.was_placed,
            self.clock,
            mean_weight,
            self.weight,
            averages_sparse=True,
        )

    def is_quadratic(self, settings: Settings) -> bool:
        """Whether the metric is the objective's Hessian, so that one long step beats many short."""
        return (
            settings.loss == "squared"
            and settings.is_automatic
            and settings.average is None
            and not settings.momentum
            and self.curvature.is_full
            and not self.layout.has_sparse
        )

    def descent(self, plan: Plan, metric: Metric) -> Descent:
        return Descent(plan, metric, self.state, self.records)

    def judge(self, settings: Settings, state: Floats) -> Descent:
        """One that only predicts, at an `answer`."""
        return Descent(self.plan(settings), None, state, self.records)

    def step_through(
        self, source: Source, passes: Passes, settings: Settings, descent: Descent, n_finishes: int
    ) -> Outcome:
        seed = settings.seed if settings.shuffle else None
        outcome = Outcome(*passes.run(descent, seed, n_finishes))
        if not (math.isfinite(outcome.loss) and descent.is_finite()):
            check_values(source)
            if settings.eta0 is not None:
                diverge(settings)
            raise ValueError("X or y is too large to square; change its units")
        self.clock += source.table.n_rows * (n_finishes or 1)
        return outcome

    def absorb(self, source: Source, settings: Settings, is_stream: bool = True) -> None:
        """Make one pass over rows that are new, and laid out in this learner's schema."""
        n_rows = source.table.n_rows
        is_quadratic = is_stream and self.is_quadratic(settings)
        # A sampled Hessian must not set a step that outweighs all the earlier ones.
        may_sample = not (is_quadratic and 0 < self.n_rows < n_rows)
        earlier, state, clock = self.curvature, self.state.copy(), self.clock
        try:
            outcome, is_sample = self._first_pass(source, settings, is_quadratic, may_sample)
            if is_sample and outcome.n_surprises and not self.layout.has_sparse:
                self.curvature, self.state, self.clock = earlier, state.copy(), clock
                is_quadratic = self.is_quadratic(settings)
                outcome, _ = self._first_pass(source, settings, is_quadratic, False)
            elif is_sample and outcome.n_surprises:
                # The sparse columns cannot go back, but the next steps can be right.
                self.curvature = earlier
                self.curvature = self._with(source, settings, False)[0]
        except BaseException:
            self.curvature, self.state, self.clock = earlier, state, clock
            raise
        self.n_rows += n_rows
        self.n_obs += outcome.n_used
        self.n_dropped += outcome.n_dropped
        self.weight += outcome.weight
        if settings.eta0 is not None:
            self.check_errors(source, settings, self.state, DIVERGED)

    def _with(self, source: Source, settings: Settings, may_sample: bool) -> tuple[Curvature, bool]:
        return self.curvature.plus(source, self.layout, settings.fit_intercept, may_sample)

    def _first_pass(
        self, source: Source, settings: Settings, is_quadratic: bool, may_sample: bool
    ) -> tuple[Outcome, bool]:
        earlier_weight, n_rows = self.curvature.weight, source.table.n_rows
        self.curvature, is_sample = self._with(source, settings, may_sample)
        metric, weight = self.metric(settings), self.curvature.weight
        is_one_step = is_quadratic and bool(self.n_rows or not is_sample)
        if is_one_step:
            # Recursive least squares: these rows' gradient, over the weight of all so far.
            added = weight - earlier_weight or weight
            plan = in_one_step(self.plan(settings, added / n_rows, True), n_rows, added / weight)
        else:
            shape = self.shape(metric, n_rows)
            plan = paced(self.plan(settings, weight / shape.n_rows, True), settings, shape)
        passes = self.layout.passes(source.table)
        outcome = self.step_through(source, passes, settings, self.descent(plan, metric), 1)
        if not is_one_step and self.is_quadratic(settings):
            self.settle(self.answer(settings))
        return outcome, is_sample

    def shape(self, metric: Metric, n_new: int = 0) -> Shape:
        n_sparse = self.layout.n_features - len(self.layout.dense)
        return Shape(self.n_rows + n_new, metric.dimension, self.curvature.is_full, n_sparse)

    def answer(self, settings: Settings) -> Floats:
        """A state that stands at the averaged iterate."""
        metric, state = self.metric(settings) if settings.l1 else None, self.state.copy()
        Descent(self.plan(settings), metric, self.state, self.records).answer(state, FINAL_L1_WORK)
        return state

    def coefficients(self, settings: Settings, state: Floats) -> tuple[Floats, float]:
        """Those of every feature and the intercept, in the user's units."""
        return self.judge(settings, state).model(self.layout.dense, self.layout.origins)

    def settle(self, state: Floats) -> None:
        """Go on from this `answer`, which counts as the average of all the iterates so far."""
        if self.state[AVERAGED] and self.layout.has_sparse:
            self.records[:, POSITION] -= self.records[:, LAG] / self.state[AVERAGED]
        self.state, self.records[:, LAG] = state, 0
        self.state[AVERAGED] = self.clock ** (AVERAGE_POWER + 1) / (AVERAGE_POWER + 1)

    def errors(self, source: Source, settings: Settings, state: Floats, count: int) -> Floats:
        """The weights of a sample of the rows, and the errors of `state` there."""
        rows = spread_rows(source.table.n_rows, count)
        blocks = self.layout.blocks(source.table, len(rows))
        roots, errors = self.judge(settings, state).errors(blocks, rows)
        if not roots.all():
            roots, errors = roots[roots > 0], errors[roots > 0]
        return np.array([roots * roots, errors / roots])

    def _mean_error(self, source: Source, settings: Settings, state: Floats) -> float:
        weights, errors = self.errors(source, settings, state, CHECKED_ROWS)
        return weighted_mean(abs(errors), weights) if len(weights) else 0.0

    def check_errors(self, source: Source, settings: Settings, state: Floats, limit: float) -> None:
        """Refuse errors of over `limit` times those of the start and of a constant."""
        constant = replace(self, records=self.records[:0])
        baseline = constant._mean_error(source, settings, np.zeros_like(state))
        self.start_error = max(self.start_error, baseline)
        if not self._mean_error(source, settings, state) <= limit * self.start_error:
            diverge(settings)

    def conform(self, source: Source) -> Source:
        """These rows in the columns of all the rows so far, which gain any new levels."""
        layout, table = self.layout, source.table
        is_compressed = isinstance(source.features[0], CompressedRows)
        if source.schema == layout.schema and is_compressed == layout.is_compressed:
            return source
        if not source.schema.names and source.schema.n_inputs != layout.schema.n_inputs:
            raise ColumnCountError(source.schema.n_inputs, layout.schema.n_inputs, "the model")
        schema, features = layout.schema.union(source.schema), source.features
        if schema.names and source.schema.names and schema.names != source.schema.names:
            features = source.columns_in_order(schema)
        if is_compressed != layout.is_compressed:
            features = [_stored_otherwise(features)]
        if schema.categories != layout.schema.categories:
            self._widen(*layout.widened(schema))
        return Source(
            schema, table.n_rows, features, source.targets, source.weights, table.drop_missing
        )

    def _widen(self, layout: Layout, moved: Integers) -> None:
        vectors = np.pad(self.vectors, ((0, 0), (0, layout.width - self.layout.width)))
        records = empty_records(layout.has_sparse * layout.n_features)
        if self.layout.has_sparse:
            records[moved] = self.records
        self.state = np.r_[self.state[:N_NUMBERS], vectors.ravel()]
        self.layout, self.records = layout, records
        self.curvature = self.curvature.widened(layout.width)


def _stored_otherwise(features: list[Any]) -> Panel:
    """Dense if these columns are compressed, and compressed if they are dense."""
    from scipy.sparse import csr_array

    if isinstance(features[0], CompressedRows):
        return as_scipy(features[0]).toarray()
    return as_compressed_rows(csr_array(np.column_stack([whole(panel) for panel in features])))
