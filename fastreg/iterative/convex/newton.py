"""Newton's method where every evaluation is a pass over the rows.

A trial point is measured with its Hessian, so an accepted step costs one pass. In memory, a
gradient costs far less than a Hessian, so a good Hessian is kept while it makes quick progress.
"""

import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.faults import check_values
from fastreg.iterative.convex.batch import Totals
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.space import Space
from fastreg.iterative.losses import Loss
from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.objective import Callables
from fastreg.optimize import Settings, descend

MOST_TRIALS, MOST_RESTARTS = 60, 8
VALUE_NOISE = 1e-13
# An old Hessian is kept while steps are short, and shrink by this factor.
SHORT_STEP, QUICK_RATE = 0.3, 0.3
# Below this length, a step that does not shrink is rounding error.
NOISY_STEP = 1e-5
NEARLY_QUADRATIC = 1e-3


class Point(NamedTuple):
    z: Floats
    value: float
    gradient: Floats
    hessian: Floats | None
    squares: float


class Outcome(NamedTuple):
    """`step` is the last, from `point`; it was not measured. `length` is its relative length."""

    point: Point
    step: Floats
    n_iter: int
    length: float
    converged: bool
    unbounded: bool = False

    @property
    def z(self) -> Floats:
        return self.point.z + self.step if self.converged else self.point.z


def solve_positive(hessian: Floats, vector: Floats) -> Floats:
    return dpotrs(factor_positive(hessian), vector)[0] if len(vector) else vector


def factor_positive(hessian: Floats) -> Floats:
    """Cholesky's factor, with the least damping that lets rounding find one."""
    factor, failed = dpotrf(hessian, clean=False)
    damping = 1e-15
    while failed and damping < 1:
        diagonal = np.diag(hessian)
        added = damping * np.maximum(diagonal, 1e-15 * diagonal.max()) + 1e-300
        factor, failed = dpotrf(hessian + np.diag(added), clean=False)
        damping *= 100
    return factor


class Objective:
    """A convex function of the rows. Subclasses say what it is, and may refine the steps."""

    needs_last_hessian = False

    def __init__(self, rows: Rows, space: Space) -> None:
        self.rows, self.space = rows, space

    def at(self, z: Floats, curved: bool) -> Point:
        raise NotImplementedError

    def totals(self, loss: Loss, z: Floats, curved: bool) -> Totals:
        work = partial(self.space.measure, loss=loss, z=z, curved=curved)
        return self.rows.reduce(work, Totals.plus)

    def direction(self, point: Point, hessian: Floats) -> Floats:
        return -solve_positive(hessian, point.gradient)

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
    share, best = 1.0, None
    for _ in range(MOST_TRIALS if steepness > 0 else 0):
        point = objective.at(start.z + share * step, curved)
        slope = float(np.einsum("j,j", point.gradient, step)) if is_finite(point) else math.inf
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
        share = near + width * min(max(crossing, 1e-6), 0.7)
    return best


def newton(
    objective: Objective, point: Point, tol: float, max_iter: int, hessian: Floats | None = None
) -> Outcome:
    """Stop once a step is shorter than `tol`. Given a rough `hessian`, `point` needs none."""
    thrifty = hessian is not None
    last_length = last_gain = math.inf
    for n_iter in range(1, max_iter + 1):
        is_fresh = point.hessian is not None
        hessian = point.hessian if is_fresh else hessian
        assert hessian is not None
        step = objective.direction(point, hessian)
        length, gain = objective.length(point, step), -float(point.gradient @ step)
        rate = length / last_length if last_length else math.inf
        if is_fresh or (0 < rate < QUICK_RATE and not objective.needs_last_hessian):
            if length <= tol or (length <= NOISY_STEP and gain >= last_gain):
                return Outcome(point, step, n_iter, length, True)
            if objective.is_unbounded(point, step):
                return Outcome(point, step, n_iter, length, False, True)
        is_last = objective.needs_last_hessian and 0 < rate * length <= tol
        is_slow = length > SHORT_STEP or (rate > QUICK_RATE and not is_fresh)
        curved = not thrifty or is_last or is_slow or length <= tol or n_iter >= max_iter - 1
        following = search_line(objective, point, step, curved) if n_iter < max_iter else None
        if following is None and (is_fresh or n_iter == max_iter):
            return Outcome(point, step, n_iter, length, length <= NOISY_STEP and n_iter < max_iter)
        if following is None:
            following = objective.at(point.z, True)
        elif not curved:
            hessian = _updated(hessian, following.z - point.z, following.gradient - point.gradient)
        point, last_length, last_gain = following, length, gain if is_fresh else math.inf
    raise AssertionError("the last iteration returns")


def _updated(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """By BFGS."""
    expected = hessian @ step
    if not min(step @ change, step @ expected) > 0:
        return hessian
    gained = np.outer(change, change / (step @ change))
    return hessian + gained - np.outer(expected, expected / (step @ expected))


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
