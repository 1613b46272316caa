"""Limits on parameters, met by a smooth change of variables."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.kernels.arrays import Floats

# A bound is a turning point of the change of variables, so a start on one moves this far in.
INSET = 0.03
HAIR = 1e-8


class Box:
    """Maps free variables u onto `low <= x <= high`: by a sine between two bounds, else a square.

    A minimum on a bound is then a stationary point in u. At u = 0, x is the point nearest zero,
    where the formulas lose no digits however far off the bounds are.
    """

    def __init__(self, bounds: Any, size: int | None) -> None:
        try:
            if hasattr(bounds, "lb"):
                limits = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)).astype(float)
            else:
                pairs = [
                    (-np.inf if a is None else a, np.inf if b is None else b) for a, b in bounds
                ]
                limits = np.array(pairs, dtype=float)
            self.low, self.high = np.broadcast_to(limits, (size or len(limits), 2)).T
        except (TypeError, ValueError):
            count = f"each of the {size:,} parameters" if size else "each parameter"
            raise ValueError(f"bounds must hold a pair (low, high) for {count}") from None
        valid = (self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf)
        if not valid.all():
            i = valid.argmin()
            raise ValueError(f"bounds: no number lies from {self.low[i]} to {self.high[i]}")
        has_low, has_high = np.isfinite(self.low), np.isfinite(self.high)
        self.closed, self.half_open = has_low & has_high, has_low ^ has_high
        self.anchor = np.clip(0, self.low, self.high)
        self.radius = np.where(self.closed, self.high / 2 - self.low / 2, 0)
        # Angles and roots are measured from the bound that is nearer the anchor.
        from_low = has_low & (self.anchor - self.low <= self.high - self.anchor)
        self.sign = np.where(from_low, 1.0, -1.0)
        self.edge = np.where(from_low, self.low, np.where(has_high, self.high, 0))
        self.offset = self._from_edge(self.anchor)

    def _from_edge(self, x: Floats) -> Floats:
        distance = np.abs(x - self.edge)
        share = distance / np.where(self.radius > 0, 2 * self.radius, np.inf)
        return np.where(self.closed, 2 * np.arcsin(np.sqrt(share.clip(0, 1))), np.sqrt(distance))

    def snapped(self, x: Floats, value: Callable[[Floats], float]) -> Floats:
        """x, on any bound that it is too near for the value to tell, so that `free` moves it in."""
        x = x.clip(self.low, self.high)
        nearer = np.where(x - self.low <= self.high - x, self.low, self.high)
        gaps = x - nearer
        close = np.flatnonzero((gaps != 0) & (np.abs(gaps) < HAIR * np.maximum(np.abs(x), 1)))
        here, snapped = value(x) if len(close) else 0.0, x.copy()
        for index in close:
            further = x.copy()
            further[index] += gaps[index]
            if abs(value(further.clip(self.low, self.high)) - here) <= HAIR * abs(here):
                snapped[index] = nearer[index]
        return snapped

    def free(self, x: Floats) -> Floats:
        """A start for u. Parameters outside the bounds are first moved onto them."""
        x = x.clip(self.low, self.high)
        place = self._from_edge(x)
        place[x == self.edge] = INSET
        place[self.closed & (place == np.pi)] -= INSET
        return np.where(self.closed | self.half_open, place - self.offset, x)

    def bounded(self, u: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            arc = 2 * self.radius * np.sin(self.offset + u / 2) * np.sin(u / 2)
            moved = self.anchor + self.sign * np.where(self.closed, arc, u * (2 * self.offset + u))
        return np.where(self.closed | self.half_open, moved, u).clip(self.low, self.high)

    def slopes(self, u: Floats) -> Floats:
        """dx/du"""
        place = self.offset + u
        slopes = self.sign * np.where(self.closed, self.radius * np.sin(place), 2 * place)
        return np.where(self.closed | self.half_open, slopes, 1)

    def bends(self, u: Floats) -> Floats:
        """d²x/du²"""
        bends = np.where(self.closed, self.radius * np.cos(self.offset + u), 2 * self.half_open)
        return self.sign * bends

    def chained(self, gradient: Any, u: Floats) -> Any:
        """The gradient in u. One of the wrong size is passed on, for the objective to refuse."""
        return np.ravel(gradient) * self.slopes(u) if np.size(gradient) == len(u) else gradient

    def functions(self, fun: Callable[..., Any], jac: Any, hess: Any) -> tuple[Any, Any, Any]:
        """The arguments of `minimize`, as functions of u."""

        def free_fun(u: Floats, *args: Any) -> Any:
            answer = fun(self.bounded(u), *args)
            if jac is True and isinstance(answer, tuple | list) and len(answer) == 2:
                return answer[0], self.chained(answer[1], u)
            return answer

        def free_jac(u: Floats, *args: Any) -> Any:
            return self.chained(jac(self.bounded(u), *args), u)

        def free_hess(u: Floats, *args: Any) -> Any:
            x, slopes = self.bounded(u), self.slopes(u)
            gradient = fun(x, *args)[1] if jac is True else jac(x, *args)
            return hess(x, *args) * np.outer(slopes, slopes) + np.diag(gradient * self.bends(u))

        return free_fun, free_jac if callable(jac) else jac, free_hess if hess and jac else None
