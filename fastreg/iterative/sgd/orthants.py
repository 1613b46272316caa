"""L-BFGS for a smooth function plus an L1 term, by steps that each stay in one orthant.

This is OWL-QN (Andrew and Gao, 2007), with the curvature taken among the variables that are free to
move. A variable that would change sign stops at exactly zero.
"""

from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from fastreg.kernels.arrays import Floats, Integers

MEMORY = 10
SUFFICIENT_DECREASE = 1e-4
SHORTEST_STEP = 1e-12


def dot(first: Floats, second: Floats) -> float:
    """Unlike BLAS, it adds in one order whatever the threads."""
    return float(np.einsum("j,j->", first, second))


def _direction(slopes: Floats, history: Iterable[tuple[Floats, Floats]], free: Integers) -> Floats:
    """The two-loop recursion. `history` lists moves and their changes of gradient, latest first."""
    direction, scale, used = -slopes, 1.0, list[tuple[Floats, Floats, float, float]]()
    for whole_move, whole_change in history:
        move, change = whole_move[free], whole_change[free]
        if (curvature := dot(move, change)) > 1e-12 * dot(move, move):
            if not used:
                scale = curvature / dot(change, change)
            share = dot(move, direction) / curvature
            direction -= share * change
            used.append((move, change, curvature, share))
    direction *= scale
    for move, change, curvature, share in reversed(used):
        direction += (share - dot(change, direction) / curvature) * move
    return direction


def descend_in_orthants(
    objective: Callable[[Floats], tuple[float, Floats]], point: Floats, prices: Floats
) -> None:
    """Minimise `f(point) + prices @ abs(point)`, until no step gains or `objective` raises.

    `objective` returns that sum, and the gradient of f alone. The curvature should be near one.
    """
    value, gradient = objective(point)
    history = deque[tuple[Floats, Floats]](maxlen=MEMORY)
    while True:
        free = np.flatnonzero((point != 0) | (abs(gradient) > prices))
        here = point[free]
        signs = np.sign(np.where(here != 0, here, -gradient[free])) * (prices[free] > 0)
        slopes = gradient[free] + signs * prices[free]
        if not slopes.any():
            return
        direction, step = _direction(slopes, history, free), 1.0
        while True:
            there, trial = here + step * direction, point.copy()
            there[there * signs < 0] = 0
            trial[free] = there
            if (expected := dot(slopes, there - here)) < 0:
                new_value, new_gradient = objective(trial)
                if new_value <= value + SUFFICIENT_DECREASE * expected:
                    break
                # To the least point of a parabola, within limits.
                step *= min(0.5, max(0.1, expected / (expected + value - new_value) / 2))
            else:
                step /= 2
            if step < SHORTEST_STEP:
                return
        history.appendleft((trial - point, new_gradient - gradient))
        point, value, gradient = trial, new_value, new_gradient
