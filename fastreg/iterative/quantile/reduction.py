"""Solves a long problem on the few rows that lie near its plane.

The rows well above the plane matter only through their mean, and so do those well below (Portnoy
and Koenker, 1997). If each such row is still on its side afterwards, the solution is exact. A fit
of the loss with its corner rounded finds the plane closely enough to keep very few rows.
"""

import math
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.iterative.convex.batch import Batch, spread_sample
from fastreg.iterative.convex.newton import Objective, Point, factorise, newton
from fastreg.iterative.convex.rows import Rows, read_batch
from fastreg.iterative.convex.space import Space
from fastreg.iterative.losses import Loss
from fastreg.iterative.quantile.program import SQUARED, Program, Solution, solve_program
from fastreg.iterative.quantile.vertex import rounding
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.packer import read_block

ROWS_A_COORDINATE = 20
MOST_STAGES, STAGE_ITERATIONS, STAGE_TOLERANCE, NARROWING = 20, 10, 0.03, 6
# A coefficient moves every row, so the corners of the penalty are rounded this much less.
SHARPER = 10
# The kept rows are copied, which may take this many cells, or four for each row of X.
FEW_CELLS = 1 << 22


class Rounded(Objective):
    """The objective, with a parabola in place of each corner up to residuals of `width`."""

    def __init__(self, batch: Batch, space: Space, quantile: float, penalties: Floats) -> None:
        super().__init__(Rows(batch), space)
        self.penalties, self.width, self.floor = penalties, 1.0, 0.0
        self.tilt = np.zeros(space.size)
        if quantile != 0.5:
            self.tilt = (0.5 - quantile) * _weighted_sum(batch, space)

    def at(self, z: Floats, curved: bool) -> Point:
        loss, span = Loss("huber", self.width), 2 * self.width
        value, _, gradient, products = self.totals(loss, z, curved)
        costs, slopes, bends = loss.terms(SHARPER * z, 0 * z, 2 * self.penalties)
        hessian = None
        if products is not None:
            hessian = (products[:-1, :-1] + np.diag(SHARPER * bends + self.floor)) / span
        value = (value + costs.sum() / SHARPER) / span + self.tilt @ z
        return Point(z, value, (gradient + slopes) / span + self.tilt, hessian, 0)

    def length(self, point: Point, step: Floats) -> float:
        return super().length(point, step) / (4 * self.width)


def _weighted_sum(batch: Batch, space: Space) -> Floats:
    minus_ones = replace(batch, targets=np.full(len(batch), -1.0))
    return space.measure(minus_ones, SQUARED, np.zeros(space.size), False).gradient


def _residuals(batch: Batch, space: Space, z: Floats) -> Floats:
    values = batch.predict(space.shift, space.expand(z))
    return np.subtract(batch.targets, values, out=values)


def _ranked(values: Floats, share: float) -> float:
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank])


def _approach(
    batch: Batch, space: Space, quantile: float, penalties: Floats, z: Floats, n_near: int
) -> Floats | None:
    """Narrow the rounded corner in stages, until about `n_near` rows lie within it.

    None if it shrinks without end, because more rows than that lie on the plane itself.
    """
    objective, weight = Rounded(batch, space, quantile, penalties), batch.total()
    last_share = n_near / len(batch)
    share = max(min(quantile, 1 - quantile) / 2, last_share)
    probe = batch.take(spread_sample(len(batch), min(len(batch) // 2, int(200 / last_share))))
    z = z + space.constant(_ranked(_residuals(probe, space, z), quantile))
    objective.width = math.inf
    for _ in range(MOST_STAGES):
        sizes = np.abs(_residuals(probe, space, z))
        # A share is repeated while its residuals collapse, as after a start spoilt by outliers.
        if _ranked(sizes, share) > objective.width / 2:
            if share == last_share:
                return np.where((penalties > 0) & (np.abs(z) < objective.width / SHARPER), 0, z)
            share = max(share / NARROWING, last_share)
        width = _ranked(sizes, share)
        if not 0 < width < math.inf:
            break
        objective.width, objective.floor = width, 1e-3 * share * weight
        held = 2 * SHARPER * penalties * (np.abs(z) < width / SHARPER)
        guess = np.diag(share * weight + held) / (2 * width)
        tol = STAGE_TOLERANCE * (1 if share == last_share else 2)
        z = newton(objective, objective.first(z, False), tol, STAGE_ITERATIONS, guess).z
    return None


def _reduce(
    batch: Batch, space: Space, z: Floats, residuals: Floats, near: Flags
) -> tuple[Batch, Floats]:
    """The near rows, shifted, then the mean of the others on each side; and those sides."""
    kept = batch.take(np.flatnonzero(near))
    blocks = [read_block(batch.table, 0, len(kept), space.shift, kept.numbers)]
    targets, weights = (
        [kept.targets],
        [np.ones(len(kept)) if kept.weights is None else kept.weights],
    )
    sides, coef = [], space.expand(z)
    # Any target on the right side will do for a mean; a close one suits the interior method.
    distance = 4 * np.abs(residuals[near]).max()
    for side, members in ((1, residuals > 0), (-1, residuals <= 0)):
        shares: Any = (members & ~near) * (1.0 if batch.weights is None else batch.weights)
        sums = replace(batch, targets=shares, weights=None).sweep(SQUARED, space.shift, 0 * coef)
        del shares
        if weight := -sums.gradient[0]:
            blocks.append(sums.gradient[None] / -weight)
            targets.append(blocks[-1] @ coef + side * distance)
            weights.append(np.array([weight]))
            sides.append(side)
    features = np.vstack(blocks)[:, 1:]
    n_rows, n_features = features.shape
    y, w = np.concatenate(targets), np.concatenate(weights)
    return read_batch(Source(Schema(n_features), n_rows, [features], [y], w)), np.array(sides)


def _spans_all(program: Program, n_near: int) -> bool:
    """Whether the near rows and the penalty leave no direction free."""
    counted = np.ones(len(program.weights))
    counted[n_near : program.n_data] = 0
    matrix = program.normal_equations(counted, counted, True)[1]
    assert matrix is not None
    return factorise(matrix).least_pivot > 1e-10 * n_near


def _sizes(n_rows: int, space: Space) -> tuple[int, int]:
    """How many rows to keep at first, and at most."""
    n_near = int(max(ROWS_A_COORDINATE * space.size, math.sqrt(n_rows * space.size), 200))
    return n_near, min(n_rows // 3, max(4 * n_rows, FEW_CELLS) // len(space.shift))


def is_long(n_rows: int, space: Space) -> bool:
    n_near, most_rows = _sizes(n_rows, space)
    return space.size > 0 and 2 * n_near <= most_rows


def solve(
    batch: Batch, space: Space, quantile: float, penalties: Floats, z: Floats, max_iter: int
) -> Solution:
    """On ever more rows, and in the end on all of them, until the solution is that of all."""
    (n_near, most_rows), n_iter, close = _sizes(len(batch), space), 0, None
    if is_long(len(batch), space):
        close = _approach(batch, space, quantile, penalties, z, n_near)
    if close is not None:
        z = close
        residuals, unshifted = _residuals(batch, space, z), copy(space)
        unshifted.shift = np.zeros(len(space.shift))
        near = _nearest(residuals, 1.25 * n_near)
        while (count := int(np.count_nonzero(near))) <= most_rows:
            reduced, sides = _reduce(batch, space, z, residuals, near)
            program, crossed = Program(reduced, unshifted, quantile, penalties), None
            if _spans_all(program, count):
                found = solve_program(program, z, max_iter)
                n_iter += found.n_iter
                margins = program.residuals(found.z)[count : program.n_data] * sides
                if not found.gap and (margins > rounding(program, z)[count : program.n_data]).all():
                    crossed = _crossed(residuals, _residuals(batch, space, found.z)) & ~near
                    if not crossed.any():
                        return found._replace(n_iter=n_iter)
            if crossed is None or np.count_nonzero(crossed) > count:
                crossed = _nearest(residuals, 3 * count)
            near |= crossed
    found = solve_program(Program(batch, space, quantile, penalties), z, max_iter)
    return found._replace(n_iter=n_iter + found.n_iter)


def _nearest(residuals: Floats, count: float) -> Flags:
    sizes = np.abs(residuals)
    return sizes <= _ranked(sizes[:: 1 + int(count) // 1000], count / len(sizes))


def _crossed(before: Floats, after: Floats) -> Flags:
    return np.where(before > 0, after < 0, after > 0)
