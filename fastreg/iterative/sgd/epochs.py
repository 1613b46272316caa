"""The epochs after the first: measure the objective, shorten the steps when it stalls, stop."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from fastreg.data.faults import check_values
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_count, check_number
from fastreg.data.source import Source
from fastreg.iterative.sgd.curvature import Curvature
from fastreg.iterative.sgd.finishing import Finish, finish, solve_exactly
from fastreg.iterative.sgd.learner import Learner, typical_size
from fastreg.iterative.sgd.plan import (
    CHECKED_L1_WORK,
    FINAL_L1_WORK,
    LONGEST_STEP,
    Outcome,
    Plan,
    in_one_step,
    paced,
)
from fastreg.iterative.sgd.settings import Settings
from fastreg.iterative.sgd.totals import Batches, Totals
from fastreg.kernels.arrays import Floats
from fastreg.kernels.losses.pointwise import loss_of_size
from fastreg.kernels.products import row_roots
from fastreg.kernels.sgd.minibatch import ERROR_CLIP, MEDIAN, REACH, Descent
from fastreg.kernels.sgd.passes import Passes

MOST_EPOCHS = 1000
# If L-BFGS will follow, steps that are this slow to settle give way to it.
MOST_EPOCHS_BEFORE_FINISH, MOST_SKETCHED_EPOCHS = 50, 3
# How much a stall slows the steps. On few rows, the kinks of a loss are few and need more care.
CUT, FEW_ROWS_CUT, SMOOTH_CUT, DEEPEST_CUT = 3.0, 2.0, 4.0, 1e15
# Few rows make several epochs between checks, since one says too little.
ROWS_BETWEEN_CHECKS, MOST_EPOCHS_BETWEEN_CHECKS = 2048, 8
# A fit rests on a few rows if its rows outnumber their effective count (Kish, 1965) so many times,
# and that count is below so many for each coefficient.
UNEVEN_WEIGHTS, AMPLE_ROWS = 3, 100
# An objective below this share of its first value is as good as zero.
NEGLIGIBLE = 1e-12
# The size of the errors, which scales the steps, is updated once it has risen or fallen so far.
# Outliers are clipped at a multiple of the last size, so they let it fall only slowly.
REACH_RISE, REACH_FALL = 1.5, 0.75
# Huber's threshold is found again, from a sample, until it moves less than this in logarithm.
THRESHOLD_ROWS, THRESHOLD_TOLERANCE, MOST_THRESHOLDS = 4096, 0.05, 12

Opened = Callable[[], Iterable[tuple[Source, Passes]]]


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
    is_weighted: bool
    count: int = 1
    converged: bool = False
    losses: list[float] = field(default_factory=list)
    last_change: float = math.inf  # of the objective, as a share of it
    n_thresholds: int = 0
    l1_lags: bool = False  # whether correlations leave the L1 shrinkage behind the steps

    def __post_init__(self) -> None:
        self._stepped = self._opened(self.training)
        self._measured = self._opened(self.validation) if self.validation else self._stepped

    def _opened(self, batches: Batches) -> Opened:
        layout = self.learner.layout

        def each() -> Iterable[tuple[Source, Passes]]:
            return ((source, layout.passes(source.table)) for source in batches())

        return list(each()).copy if self.is_in_memory else each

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
        is_partial = learner.layout.has_sparse or not learner.curvature.is_full or self.l1_lags
        is_judged = self.stopping.tol is not None and self.validation is None
        return is_judged and (is_partial or self._rests_on_few_rows)

    @cached_property
    def _rests_on_few_rows(self) -> bool:
        """Whether the kinks of a few heavy rows may stall the steps short of the minimum."""
        if not self.is_weighted or self.settings.loss not in ("absolute", "quantile"):
            return False
        shares = (row_roots(each.table)[0] ** 2 / self.learner.weight for each in self.training())
        effective = 1 / sum(np.square(share).sum() for share in shares)
        ample = AMPLE_ROWS * (1 + self.learner.layout.n_features)
        return bool(effective < min(self.learner.n_obs / UNEVEN_WEIGHTS, ample))

    def finish(self, model: tuple[Floats, float]) -> tuple[Floats, float]:
        """Go on from the result of `run`, where the steps alone cannot tell the end."""
        self.converged &= not self._may_finish
        is_free = self.stopping.max_iter is None and self.stopping.tol and not self.validation
        if self.is_in_memory and is_free and not self.converged:
            (source,) = self.training()
            exact = solve_exactly(source, self.learner, self.settings, self._rests_on_few_rows)
            if exact is not None:
                self.converged = True
                self.learner.settle(self.learner.answer(self.settings))
                self.learner.place(*exact[:2], self.settings)
                self.losses.append(exact.value)
                return exact[:2]
        if not self._may_finish or self.count >= self.stopping.most_epochs:
            return model
        if self.settings.average:
            self.learner.settle(self.learner.answer(self.settings))
        settings, most, state = self.settings, self.stopping.most_epochs, self.learner.state
        self.n_thresholds, least_reach = 0, 1e-6 * state[REACH]
        totals = Totals(self.training, self.learner, self.is_in_memory)
        while True:
            start, loss = Finish(*model, self.count), self.learner.loss(settings)
            end = finish(totals, settings, loss, start, self._slack, most, self._rests_on_few_rows)
            model, self.count, self.converged = end[:2], end.n_passes, end.n_passes < most
            self.losses.append(end.value)
            self.last_change, state[REACH] = end.last_change, max(end.error_size, least_reach)
            if not (self.converged and settings.finds_threshold and self._follow(end.error_size)):
                self.learner.place(*model, settings)
                return model

    def _plan(self) -> Plan:
        return self.learner.plan(self.settings, self.learner.weight / self.learner.n_rows)

    def _take_epochs(self, descent: Descent, count: int) -> Outcome:
        learner, settings = self.learner, self.settings
        self.count += count
        if self.is_in_memory:
            ((source, passes),) = self._stepped()
            return learner.step_through(source, passes, settings, descent, count)
        outcome = Outcome()
        for _ in range(count):
            for source, passes in self._stepped():
                outcome = outcome.plus(learner.step_through(source, passes, settings, descent, 0))
            descent.finish()
        return outcome.plus(descent.tally())

    def _slack(self, value: float) -> float:
        """A change of the objective that does not count. Outliers must not widen it."""
        learner = self.learner
        if self.settings.loss != "squared":
            reach = ERROR_CLIP * learner.state.item(REACH)
            value = min(value, loss_of_size(learner.loss(self.settings), reach))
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
        descent, previous = None, math.inf
        while self.count < self.stopping.most_epochs and not self.converged:
            if descent is None:
                step = 1 if learner.curvature.is_exact else LONGEST_STEP
                plan = in_one_step(self._plan(), learner.n_rows, step, FINAL_L1_WORK)
                descent = learner.descent(plan, learner.metric(settings))
            penalty = settings.penalty(self._model(descent)[0])
            outcome = self._take_epochs(descent, 1)
            value = outcome.loss / outcome.weight + penalty
            self.losses.append(value)
            change, previous, slack = previous - value, value, self._slack(value)
            self.last_change = abs(change) / (value or 1)
            if (outcome.n_surprises or change < -slack) and not learner.curvature.is_exact:
                self._make_metric_exact()
                descent, previous = None, math.inf
            elif self.stopping.tol is not None:
                self.converged = change <= slack
        if settings.l1 and descent is not None:
            self.l1_lags = not descent.answer(learner.state.copy(), CHECKED_L1_WORK)

    def _model(self, descent: Descent) -> tuple[Floats, float]:
        return descent.model(self.learner.layout.dense, self.learner.layout.origins)

    def _measure(self, judge: Descent, coef: Floats) -> tuple[float, float, float]:
        """The objective or the validation loss; the errors' reach; and if wanted, their median."""
        learner, settings = self.learner, self.settings
        loss, weight, clipped, samples = 0.0, 0.0, 0.0, []
        for source, passes in self._measured():
            tally = passes.run(judge)
            loss, weight, clipped = loss + tally[0], weight + tally[1], clipped + tally[2]
            if settings.finds_threshold:
                count = max(THRESHOLD_ROWS * source.table.n_rows // learner.n_rows, 1)
                samples.append(learner.errors(source, settings, judge.state, count))
        if not weight:
            raise ValueError("early_stopping has no rows to validate on; raise validation_fraction")
        if not math.isfinite(loss):
            for source, _ in self._measured():
                check_values(source)
        median = typical_size(*np.concatenate(samples, axis=1)[::-1]) if samples else 0.0
        penalty = 0 if self.validation else settings.penalty(coef)
        return loss / weight + penalty, clipped / weight, median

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

    def _adopt_reach(self, reach: float, may_shrink: bool) -> bool:
        """Tell whether it was far enough from the last to be taken."""
        last = self.learner.state.item(REACH)
        is_new = reach > REACH_RISE * last or (may_shrink and 1e-150 < reach < REACH_FALL * last)
        if is_new:
            self.learner.state[REACH] = reach
        return is_new

    def _descents(self) -> tuple[Descent, Descent]:
        """One that steps, and one that measures its answers, for the present metric and loss."""
        learner, settings = self.learner, self.settings
        metric = learner.metric(settings)
        descent = learner.descent(paced(self._plan(), settings, learner.shape(metric)), metric)
        return descent, learner.judge(settings, learner.state.copy())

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
        enough = MOST_EPOCHS_BEFORE_FINISH
        if not (learner.layout.has_sparse or learner.curvature.is_full):
            enough = MOST_SKETCHED_EPOCHS
        descent, judge = self._descents()
        while True:
            if last > 2 * enough and self._may_finish:
                last = enough
            is_last, is_stale = self.count >= last, False
            if stopping.tol is not None or (is_adaptive and not is_last):
                self.l1_lags |= not descent.answer(judge.state, CHECKED_L1_WORK)
                model = self._model(judge)
                value, reach, median = self._measure(judge, model[0])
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
                    is_stale = self._adopt_reach(reach, is_stalled or self.count == 1)
                if settings.finds_threshold and not is_last and self._follow(median):
                    n_stalls, lowest, previous, is_stale = 0, math.inf, math.inf, True
                self.converged = stopping.tol is not None and n_stalls >= stopping.n_iter_no_change
            if self.converged or is_last:
                return None if stopping.tol is None else best

            if n_surprises and not learner.curvature.is_exact:
                self._make_metric_exact()
                is_stale = True
            if is_stale:
                descent, judge = self._descents()
            descent.slow_down(cut, not settings.average)
            n_surprises = self._take_epochs(descent, min(between, last - self.count)).n_surprises
