"""The epochs after the first: measure the objective, shorten the steps when it stalls, stop."""

import math
from dataclasses import dataclass, field

import numpy as np

from fastreg.data.faults import check_values
from fastreg.data.options import check_count, check_number
from fastreg.iterative.sgd.curvature import Curvature
from fastreg.iterative.sgd.finishing import Finish, finish
from fastreg.iterative.sgd.learner import Learner, typical_size, weighted_mean
from fastreg.iterative.sgd.passes import Outcome, run_pass
from fastreg.iterative.sgd.plan import (
    CHECKED_L1_WORK,
    FINAL_L1_WORK,
    LONGEST_STEP,
    Plan,
    in_one_step,
    paced,
)
from fastreg.iterative.sgd.settings import Settings
from fastreg.iterative.sgd.totals import Batches, Totals
from fastreg.kernels.arrays import Floats
from fastreg.kernels.sgd.metric import Metric
from fastreg.kernels.sgd.minibatch import ERROR_CLIP, MEDIAN, REACH, Descent

MOST_EPOCHS = 1000
# If L-BFGS will follow, steps that are this slow to settle give way to it.
MOST_SPARSE_EPOCHS, MOST_SKETCHED_EPOCHS = 50, 3
# How much a stall slows the steps. On few rows, the kinks of a loss are few and need more care.
CUT, FEW_ROWS_CUT, SMOOTH_CUT, DEEPEST_CUT = 3.0, 2.0, 4.0, 1e15
# Few rows make several epochs between checks, since one says too little.
ROWS_BETWEEN_CHECKS, MOST_EPOCHS_BETWEEN_CHECKS = 2048, 8
# An objective below this share of its first value is as good as zero.
NEGLIGIBLE = 1e-12
# The rows sampled for the size of the errors; Huber's threshold needs more.
SCALE_ROWS, THRESHOLD_ROWS = 512, 4096
# Huber's threshold is found again until it moves less than this, in logarithm.
THRESHOLD_TOLERANCE, MOST_THRESHOLDS = 0.05, 12


@dataclass(frozen=True)
class Stopping:
    """`fastreg.sgd` describes the fields."""

    max_iter: int | None
    tol: float | None
    n_iter_no_change: int

    def __post_init__(self) -> None:
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter, 1)
        if self.tol is not None:
            check_number("tol", self.tol)
        check_count("n_iter_no_change", self.n_iter_no_change, 1)

    @property
    def most_epochs(self) -> int:
        return self.max_iter or MOST_EPOCHS


@dataclass
class Epochs:
    """Goes on with a learner that has seen each of the `training` rows once."""

    learner: Learner
    settings: Settings
    stopping: Stopping
    training: Batches
    validation: Batches | None
    is_in_memory: bool
    count: int = 1
    converged: bool = False
    losses: list[float] = field(default_factory=list)
    last_change: float = math.inf  # of the objective, as a share of it
    n_thresholds: int = 0

    def run(self) -> tuple[Floats, float]:
        """Return the best coefficients and intercept."""
        learner, settings = self.learner, self.settings
        best = None
        if learner.is_quadratic(settings) and self.validation is None:
            self._take_whole_steps()
        elif self.stopping.most_epochs > 1:
            best = self._take_minibatch_steps()
        state = learner.answer(settings)
        best = best or learner.coefficients(settings, state)
        if self.count > 1 and not settings.average:
            learner.settle(state)
        return best

    @property
    def _may_finish(self) -> bool:
        """Whether L-BFGS goes on from steps that do not see every direction, and so may stall."""
        learner = self.learner
        is_partial = learner.layout.has_sparse or not learner.curvature.is_full
        return is_partial and self.stopping.tol is not None and self.validation is None

    def finish(self, model: tuple[Floats, float]) -> tuple[Floats, float]:
        """Go on from the result of `run` by L-BFGS, where the steps alone cannot tell the end."""
        self.converged &= not self._may_finish
        if not self._may_finish or self.count >= self.stopping.most_epochs:
            return model
        if self.settings.average:
            self.learner.settle(self.learner.answer(self.settings))
        settings, most, state = self.settings, self.stopping.most_epochs, self.learner.state
        self.n_thresholds, least_reach = 0, 1e-6 * state[REACH]
        totals = Totals(self.training, self.learner, self.is_in_memory)
        while True:
            start, loss = Finish(*model, self.count), self.learner.loss(settings)
            end = finish(totals, settings, loss, start, self._slack, most)
            model, self.count, self.converged = end[:2], end.n_passes, end.n_passes < most
            self.losses.append(end.value)
            self.last_change, state[REACH] = end.last_change, max(end.error_size, least_reach)
            if not (self.converged and settings.finds_threshold and self._follow(end.error_size)):
                self.learner.place(*model, settings)
                return model

    def _plan(self) -> Plan:
        return self.learner.plan(self.settings, self.learner.weight / self.learner.n_rows)

    def _pass(self, plan: Plan, metric: Metric) -> Outcome:
        outcome = Outcome()
        for source in self.training():
            plan = plan._replace(clock=self.learner.clock)
            outcome = outcome.plus(self.learner.step_through(source, self.settings, plan, metric))
        return outcome

    def _close(self, plan: Plan, metric: Metric) -> int:
        """Take the epoch's last step; return its surprises."""
        learner = self.learner
        descent = Descent(
            plan._replace(clock=learner.clock), metric, learner.state, learner.records
        )
        descent.finish()
        self.count += 1
        return descent.n_surprises

    def _take_epochs(self, plan: Plan, metric: Metric, count: int) -> int:
        """Return their surprises."""
        if not self.is_in_memory:
            return sum(
                self._pass(plan, metric).n_surprises + self._close(plan, metric)
                for _ in range(count)
            )
        (source,) = self.training()
        self.count += count
        return self.learner.step_through(source, self.settings, plan, metric, count).n_surprises

    def _slack(self, value: float) -> float:
        """A change of the objective that does not count. Outliers must not widen it."""
        learner = self.learner
        if self.settings.loss != "squared":
            reach = ERROR_CLIP * learner.state.item(REACH)
            value = min(value, learner.loss(self.settings).total([reach, -reach], [0, 0]) / 2)
        return (self.stopping.tol or 0) * (value + NEGLIGIBLE * self.losses[0])

    def _make_metric_exact(self) -> None:
        learner = self.learner
        curvature = Curvature.empty(learner.layout.width, learner.curvature.is_full)
        for source in self.training():
            curvature, _ = curvature.plus(
                source, learner.layout, self.settings.fit_intercept, may_sample=False
            )
        learner.curvature = curvature

    def _take_whole_steps(self) -> None:
        """The minibatch grows at once to all the rows: each pass measures, and then steps."""
        learner, settings = self.learner, self.settings
        metric, previous = None, math.inf
        while self.count < self.stopping.most_epochs and not self.converged:
            metric = metric or learner.metric(settings)
            step = 1 if learner.curvature.is_exact else LONGEST_STEP
            plan = in_one_step(self._plan(), learner.n_rows, step)._replace(l1_work=FINAL_L1_WORK)
            penalty = settings.penalty(learner.coefficients(settings, learner.state)[0])
            outcome = self._pass(plan, metric)
            value = outcome.loss / outcome.weight + penalty
            self.losses.append(value)
            change, previous = previous - value, value
            self.last_change = abs(change) / (value or 1)
            is_misled = self._close(plan, metric) or change < -self._slack(value)
            if is_misled and not learner.curvature.is_exact:
                self._make_metric_exact()
                metric, previous = None, math.inf
            elif self.stopping.tol is not None:
                self.converged = change <= self._slack(value)

    def _measure(self, state: Floats, coef: Floats) -> tuple[float, Floats]:
        """The objective or the validation loss; and a sample of weights and errors."""
        learner, settings, plan = self.learner, self.settings, self._plan()
        n_sampled = THRESHOLD_ROWS if settings.finds_threshold else SCALE_ROWS
        outcome, samples = Outcome(), [np.zeros((2, 0))]
        for source in (self.validation or self.training)():
            outcome = outcome.plus(
                run_pass(source.table, learner.layout, plan, None, state, learner.records, None)
            )
            if settings.loss != "squared":
                count = max(n_sampled * source.table.n_rows // learner.n_rows, 1)
                samples.append(learner.errors(source, settings, state, count))
        if not outcome.weight:
            raise ValueError("early_stopping has no rows to validate on; raise validation_fraction")
        if not math.isfinite(outcome.loss):
            for source in (self.validation or self.training)():
                check_values(source)
        penalty = 0 if self.validation else settings.penalty(coef)
        return outcome.loss / outcome.weight + penalty, np.concatenate(samples, axis=1)

    def _follow(self, error_size: float) -> bool:
        """Set Huber's threshold by it. Tell whether that moved, and with it the objective."""
        state = self.learner.state
        median = max(error_size, 1e-3 * state[REACH])
        if (
            self.n_thresholds >= MOST_THRESHOLDS
            or abs(math.log(median / state[MEDIAN])) < THRESHOLD_TOLERANCE
        ):
            return False
        state[MEDIAN] = median
        self.n_thresholds += 1
        return True

    def _find_reach(self, weights: Floats, errors: Floats, may_shrink: bool) -> None:
        state, sizes = self.learner.state, abs(errors)
        reach = state.item(REACH)
        for _ in range(3 * sizes.any()):
            reach, earlier = weighted_mean(np.minimum(sizes, ERROR_CLIP * reach), weights), reach
            if abs(reach - earlier) < 0.2 * earlier:
                break
        if reach > 1.5 * state[REACH] or (may_shrink and 1e-150 < reach < state[REACH] / 1.5):
            state[REACH] = reach

    def _take_minibatch_steps(self) -> tuple[Floats, float] | None:
        learner, settings, stopping = self.learner, self.settings, self.stopping
        is_adaptive = settings.learning_rate == "adaptive"
        factor = FEW_ROWS_CUT if learner.n_rows < ROWS_BETWEEN_CHECKS else CUT
        if settings.loss in ("squared", "huber"):
            factor = SMOOTH_CUT
        between = min(-(-ROWS_BETWEEN_CHECKS // learner.n_rows), MOST_EPOCHS_BETWEEN_CHECKS)
        if self.validation or not is_adaptive:
            between = 1
        cut, n_stalls, n_surprises = 1.0, 0, 0
        best, lowest, previous = None, math.inf, math.inf
        last = stopping.most_epochs
        enough = MOST_SPARSE_EPOCHS if learner.layout.has_sparse else MOST_SKETCHED_EPOCHS
        if self._may_finish and last > 2 * enough:
            last = enough
        while True:
            is_last = self.count >= last
            if stopping.tol is not None or (is_adaptive and not is_last):
                state = learner.answer(settings, CHECKED_L1_WORK)
                model = learner.coefficients(settings, state)
                value, (weights, errors) = self._measure(state, model[0])
                self.losses.append(value)
                slack = self._slack(value)
                self.last_change = abs(previous - value) / (value or 1)
                is_stalled = value >= (previous if is_adaptive else lowest) - slack
                # While the objective still jumps about, the steps are too long to judge by.
                is_noisy = is_adaptive and not self.validation and value > previous + slack
                if self.validation:
                    is_stalled = value >= lowest - slack
                n_stalls = n_stalls + 1 if is_stalled and not is_noisy else 0
                if value <= lowest:
                    best, lowest = model, value
                previous = value
                if is_stalled and is_adaptive:
                    cut = min(cut * factor, DEEPEST_CUT)
                if settings.loss != "squared":
                    self._find_reach(weights, errors, is_stalled or self.count == 1)
                if (
                    settings.finds_threshold
                    and not is_last
                    and self._follow(typical_size(errors, weights))
                ):
                    n_stalls, lowest, previous = 0, math.inf, math.inf
                self.converged = stopping.tol is not None and n_stalls >= stopping.n_iter_no_change
            if self.converged or is_last:
                return None if stopping.tol is None else best

            if n_surprises and not learner.curvature.is_exact:
                self._make_metric_exact()
            metric = learner.metric(settings)
            if not settings.average:
                learner.restart_average()
            plan = paced(self._plan(), settings, learner.shape(metric), cut)
            n_surprises = self._take_epochs(plan, metric, min(between, last - self.count))
