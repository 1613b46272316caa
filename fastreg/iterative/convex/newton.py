"""Newton's method where every evaluation is a pass over the rows.

A trial point is measured with its Hessian, so an accepted step costs one pass. In memory, a
gradient costs far less than a Hessian, so a good Hessian is kept while it makes quick progress.
"""

import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.faults import check_values
from fastreg.data.interrupts import interruptibly
from fastreg.data.lazy import cached_property
from fastreg.data.passes import reading_work
from fastreg.iterative.convex.batch import LOSS_WORK, Totals
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.space import Space
from fastreg.iterative.losses import Loss
from fastreg.kernels.arrays import Floats
from fastreg.kernels.glm.curvature import Cholesky
from fastreg.kernels.optimize.objective import Callables
from fastreg.moments.accumulate import pass_work, prefers_scatter
from fastreg.optimize import Settings, descend

MOST_TRIALS, MOST_RESTARTS = 60, 8
VALUE_NOISE = 1e-13
# An old Hessian is kept while steps are short, and shrink by this factor.
SHORT_STEP, QUICK_RATE = 0.3, 0.3
# Below this length, a step that does not shrink is rounding error.
NOISY_STEP = 1e-5
NEARLY_QUADRATIC = 1e-3
# The Python of a step, in the units of `map_rows`; and the most slow steps that a Hessian is kept.
STEP_WORK, MOST_PATIENCE = 1e6, 10


class Point(NamedTuple):
    z: Floats
    value: float
    gradient: Floats
    hessian: Floats | None
    squares: float


class Outcome(NamedTuple):
    """`step` is the last, from `point`; it was not measured. `length` is its relative length, and
    `factor` the curvature that gave it."""

    point: Point
    step: Floats
    n_iter: int
    length: float
    converged: bool
    unbounded: bool = False
    factor: Cholesky | None = None

    @property
    def z(self) -> Floats:
        return self.point.z + self.step if self.converged else self.point.z


def factorise(matrix: Floats, damping: float = 0) -> Cholesky:
    return interruptibly(len(matrix), Cholesky, matrix, damping)


class Objective:
    """A convex function of the rows. Subclasses say what it is, and may refine the steps."""

    needs_last_hessian = False

    def __init__(self, rows: Rows, space: Space) -> None:
        self.rows, self.space = rows, space

    def at(self, z: Floats, curved: bool) -> Point:
        raise NotImplementedError

    def totals(self, loss: Loss, z: Floats, curved: bool, stiffness: float = 0) -> Totals:
        """The space's pins count as rows of squared loss, with a weight of `stiffness`."""
        work = partial(self.space.measure, loss=loss, z=z, curved=curved)
        totals, pins = self.rows.reduce(work, Totals.plus), self.space.pins
        if not len(pins):
            return totals
        rows = math.sqrt(stiffness) * np.column_stack([pins, -pins @ z])
        squares, products = float(rows[:, -1] @ rows[:, -1]), rows.T @ rows if curved else None
        return Totals(squares / 2, squares, -rows[:, -1] @ rows[:, :-1], products).plus(totals)

    @cached_property
    def patience(self) -> int:
        """How many slow steps to take on gradients alone: half the cost of a new Hessian."""
        if (batch := self.rows.batch) is None:
            return 0
        table, size = batch.table, self.space.size
        hessian = len(batch) * pass_work(table, prefers_scatter(table)) + size**2 * (size / 4 + 100)
        gradient = len(batch) * (LOSS_WORK + reading_work(table, 2)) + 20 * size**2 + STEP_WORK
        return min(int(hessian / gradient / 2), MOST_PATIENCE)

    def factorise(self, point: Point, hessian: Floats) -> Cholesky:
        return factorise(hessian)

    def direction(self, point: Point, factor: Cholesky) -> Floats:
        return factor.solve(-point.gradient)

    def length(self, point: Point, step: Floats) -> float:
        """The root mean square change in the predictions, relative to what matters."""
        return math.sqrt(step @ step)

    def diagonal(self, z: Floats) -> Floats:
        """A guess at the Hessian's."""
        raise NotImplementedError

    def is_unbounded(self, point: Point, step: Floats) -> bool:
        return False

    def first(self, z: Floats, curved: bool) -> Point:
        point = self.at(z, curved)
        if not is_finite(point):
            if (batch := self.rows.batch) is not None:
                check_values(batch.source)
            raise ValueError("the loss overflows at the start: X, y or offset is too large")
        return point


def is_finite(point: Point) -> bool:
    return math.isfinite(point.value) and bool(np.isfinite(point.gradient).all())


def search_line(objective: Objective, start: Point, step: Floats, curved: bool) -> Point | None:
    """The whole step if it gains enough; else a point near the least value along it.

    It relies on slopes, which gross outliers and large sums leave more digits than values.
    """
    steepness = -float(start.gradient @ step)
    noise = VALUE_NOISE * abs(start.value)
    near, near_value, near_slope = 0.0, start.value, -steepness
    far, far_value, far_slope = 1.0, math.inf, math.inf
    share, best, widths = 1.0, None, (math.inf, math.inf)
    for _ in range(MOST_TRIALS if steepness > 0 else 0):
        point = objective.at(start.z + share * step, curved)
        slope = float(np.vdot(point.gradient, step)) if is_finite(point) else math.inf
        gain = start.value - point.value
        if slope <= 0:
            if share == 1 or slope >= -steepness / 2:
                return point
            near, near_value, near_slope, best = share, point.value, slope, point
        elif slope < math.inf and (
            gain > share * steepness / 4 + noise or (slope <= steepness / 2 and gain >= -noise)
        ):
            return point
        else:
            far, far_value, far_slope = share, point.value, slope
        width, bend = far - near, far_slope - near_slope
        if not math.isfinite(bend):
            share = near + width / 10
            continue
        # The tangents cross halfway on a parabola, and at the kink if there is one.
        crossing = (near_value - far_value + far_slope * width) / (bend * width)
        if abs(crossing - 0.5) < 0.1 or bend * width < 100 * noise:
            crossing = -near_slope / bend
        if width > 0.9 * widths[0]:
            crossing = 0.5  # as the last two trials have hardly narrowed the bracket
        widths = widths[1], width
        share = near + width * min(max(crossing, 1e-6), 0.7)
    return best


def newton(
    objective: Objective, point: Point, tol: float, max_iter: int, hessian: Floats | None = None
) -> Outcome:
    """Stop once a step is shorter than `tol`. Given a rough `hessian`, `point` needs none."""
    patience, n_stale = objective.patience, 0
    thrifty = hessian is not None or patience > 0
    factor = None if hessian is None else objective.factorise(point, hessian)
    last_length = last_gain = math.inf
    for n_iter in range(1, max_iter + 1):
        if is_fresh := point.hessian is not None:
            factor, n_stale = objective.factorise(point, point.hessian), 0
        assert factor is not None
        step = objective.direction(point, factor)
        length, gain = objective.length(point, step), -float(point.gradient @ step)
        rate = length / last_length if last_length else math.inf
        if is_fresh or (0 < rate < QUICK_RATE and not objective.needs_last_hessian):
            if length <= tol or (length <= NOISY_STEP and gain >= last_gain):
                return Outcome(point, step, n_iter, length, True, False, factor)
            if objective.is_unbounded(point, step):
                return Outcome(point, step, n_iter, length, False, True, factor)
        is_last = objective.needs_last_hessian and 0 < rate * length <= tol
        is_slow = n_stale >= patience and (
            length > SHORT_STEP or (rate > QUICK_RATE and not is_fresh)
        )
        curved = not thrifty or is_last or is_slow or length <= tol or n_iter >= max_iter - 1
        following = search_line(objective, point, step, curved) if n_iter < max_iter else None
        if following is None and (is_fresh or n_iter == max_iter):
            converged = length <= NOISY_STEP and n_iter < max_iter
            return Outcome(point, step, n_iter, length, converged, False, factor)
        if following is None:
            following = objective.at(point.z, True)
        elif not curved:
            factor.update(following.z - point.z, following.gradient - point.gradient)
        point, last_length, last_gain = following, length, gain if is_fresh else math.inf
        n_stale += 1
    raise AssertionError("the last iteration returns")


def quasi_newton(objective: Objective, point: Point, tol: float, max_iter: int) -> Outcome:
    """L-BFGS, for too many columns to factor. Its tolerance is relative to where it starts, so it
    starts afresh until the gradient is small on the scale of the solution."""
    n_iter, length = 0, math.inf
    for _ in range(MOST_RESTARTS):
        start, units = point.z, objective.diagonal(point.z) ** -0.5
        arguments = objective, point, units, length < NEARLY_QUADRATIC
        function = Callables(len(start), _rescaled, True, None, arguments)
        settings = Settings("lbfgs", tol / min(length, 1), max_iter - n_iter, rescale=False)
        found = descend(function, np.zeros(len(start)), settings)
        point, n_iter = objective.at(start + found.x * units, False), n_iter + found.nit
        length = objective.length(point, point.gradient / objective.diagonal(point.z))
        if length <= 10 * tol or n_iter == max_iter or not found.nit:
            break
    converged = length <= (10 * tol if n_iter == max_iter else max(10 * tol, NOISY_STEP))
    return Outcome(point, np.zeros(len(point.z)), n_iter, length, converged)


def _rescaled(
    x: Floats, objective: Objective, start: Point, units: Floats, is_near: bool
) -> tuple[float, Floats]:
    """Near the minimum, slopes give the change in value with more digits than the values do."""
    step = x * units
    point = objective.at(start.z + step, False)
    if is_near and is_finite(point):
        return float((start.gradient + point.gradient) @ step) / 2, point.gradient * units
    return point.value, point.gradient * units


def warn_if_short(outcome: Outcome, model: str, tol: float) -> None:
    if not (outcome.converged or outcome.unbounded):
        warnings.warn(
            f"{model} stopped after {outcome.n_iter:,} iterations with a relative step of "
            f"{outcome.length:.1e} still to go, short of tol={tol:.0e}",
            ConvergenceWarning,
            stacklevel=3,
        )
