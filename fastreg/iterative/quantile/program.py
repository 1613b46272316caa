"""Quantile regression as a linear programme, and the interior-point method that solves it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtrs

from fastreg.data.decompositions import dense_step
from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.newton import factorise
from fastreg.iterative.convex.space import Space
from fastreg.iterative.losses import Loss
from fastreg.iterative.quantile.vertex import find_vertex, proof, rounding
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.glm.interior_point import CentralPath
from fastreg.kernels.packer import read_block
from fastreg.moments.equations import row_norms

SQUARED = Loss("squared")
# A vertex is sought once the gap has shrunk to this share, and again at each further such fall.
FIRST_TRY, NEXT_TRY = 1e-6, 0.03
MOST_APPROACH_STEPS = 50
# Rows below this share of the largest weight do not set the path.
NEGLIGIBLE_WEIGHT = 1e-12
# Where normal equations may lose their digits, steps are taken by reflections, on a copy of the
# rows that has at most so many cells. They also take over from a path that is this long.
MOST_COPIED_CELLS, LONGEST_SOUND_PATH = 1 << 23, 60

Fitter = Callable[[Floats], Floats]


class Solution(NamedTuple):
    """`gap` bounds how far the objective is from its minimum; zero means proven optimal."""

    z: Floats
    n_iter: int
    gap: float
    duals: Floats  # from 0 to 1, for the rows of the programme that was solved


class Program:
    """The rows of a batch, all of positive weight, then a row for each penalised coordinate.

    The penalty `penalties[j] * |z[j]|` is the median's loss on a row that asks for `z[j] = 0`.
    A `ridge` adds `z @ ridge @ z / 2`, for `approach` alone.
    """

    ridge: Floats | None = None

    def __init__(self, batch: Batch, space: Space, quantile: float, penalties: Floats) -> None:
        self.batch, self.space, self.n_data = batch, space, len(batch)
        self.penalised = np.flatnonzero(penalties)
        extra = np.zeros(len(self.penalised))
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        self.weights = np.concatenate([weights, 2 * penalties[self.penalised]])
        self.targets = np.concatenate([batch.targets, extra])
        self.start = np.concatenate([np.full(len(batch), 1 - quantile), extra + 0.5])
        self.origin = np.zeros(space.size)
        self.may_copy = len(self.weights) * space.size < MOST_COPIED_CELLS
        self.reflects = self.may_copy and space.is_delicate

    def times(self, z: Floats) -> Floats:
        values = self.batch.predict(self.space.shift, self.space.expand(z))
        return np.concatenate([values, z[self.penalised]]) if len(self.penalised) else values

    def residuals(self, z: Floats) -> Floats:
        return self.targets - self.times(z)

    def path(self, residuals: Floats) -> CentralPath:
        """A weak penalty sets it only for reflections, since normal equations would fail."""
        weights = self.weights[: self.n_data]
        lightest = (self.weights if self.reflects else weights).min()
        usual = max(lightest, NEGLIGIBLE_WEIGHT * weights.max())
        return CentralPath(self.weights, self.start, residuals, usual)

    def normal_equations(
        self, weights: Floats, targets: Floats, curved: bool = False
    ) -> tuple[Floats, Floats | None]:
        """The right-hand side of a weighted least-squares fit and, if `curved`, its matrix."""
        n, penalised = self.n_data, self.penalised
        working = replace(self.batch, targets=targets[:n], weights=weights[:n])
        _, _, gradient, products = self.space.measure(working, SQUARED, self.origin, curved)
        gradient[penalised] -= weights[n:] * targets[n:]
        if products is None:
            return -gradient, None
        products[penalised, penalised] += weights[n:]
        return -gradient, products[:-1, :-1]

    def excess(self, z: Floats, duals: Floats) -> Floats:
        """The duals' pull on each coordinate, less the ridge's. It is zero at the minimum."""
        pull = self.normal_equations(self.weights, duals - self.start)[0]
        return pull if self.ridge is None else pull - self.ridge @ z

    def fit(self, path: CentralPath, z: Floats) -> tuple[Floats, Fitter]:
        """The step from z that fits the path's targets by least squares; and a fitter of others."""
        weights, ridge = path.precisions, self.ridge
        if self.reflects:
            return self._fit_by_reflections(path, z)
        side, matrix = self.normal_equations(weights, path.targets, True)
        assert matrix is not None
        factor = factorise(matrix if ridge is None else np.add(matrix, ridge, out=matrix))
        pull = 0.0 if ridge is None else ridge @ z

        def fitter(others: Floats) -> Floats:
            return factor.solve(self.normal_equations(weights, others)[0] - pull)

        return factor.solve(side - pull), fitter

    def _fit_by_reflections(self, path: CentralPath, z: Floats) -> tuple[Floats, Fitter]:
        """Householder's method, which keeps the digits of light rows if the heavy come first."""
        roots = np.sqrt(path.precisions)
        springs = np.empty((0, len(z)))
        if self.ridge is not None:
            springs = factorise(self.ridge).root if len(self.space.pins) else np.sqrt(self.ridge)
        rows = np.vstack([self.rows(np.arange(len(roots))) * roots[:, None], springs])
        order = np.argsort(-row_norms(rows))
        axes, triangle = dense_step(len(z), np.linalg.qr, rows[order])

        def fitter(targets: Floats) -> Floats:
            step: Floats = dtrtrs(triangle, np.r_[roots * targets, -springs @ z][order] @ axes)[0]
            return step

        return fitter(path.targets), fitter

    def rows(self, positions: Integers) -> Floats:
        batch, is_data = self.batch, positions < self.n_data
        numbers = positions[is_data] if batch.numbers is None else batch.numbers[positions[is_data]]
        rows = np.zeros((len(positions), self.space.size))
        if len(numbers):
            block = read_block(batch.table, 0, len(numbers), self.space.shift, numbers)
            rows[is_data] = self.space.pull(block)
        rows[~is_data, self.penalised[positions[~is_data] - self.n_data]] = 1
        return rows


def _advance(program: Program, path: CentralPath, z: Floats, residuals: Floats) -> Floats | None:
    """One step of a path that has taken aim; None if rounding has spoilt it."""
    step, fitter = program.fit(path, z)
    path.correct(residuals, program.times(step))
    step = fitter(path.targets)
    if not np.isfinite(step).all():
        return None
    return z + path.advance(residuals, program.times(step)) * step


def solve_program(program: Program, z: Floats, max_iter: int) -> Solution:
    """By normal equations; and if they prove nothing, again by reflections."""
    may_retry = program.may_copy and not program.reflects
    found = _follow_path(program, z, min(max_iter, LONGEST_SOUND_PATH) if may_retry else max_iter)
    if not (may_retry and found.gap and found.n_iter < max_iter):
        return found
    program.reflects = True
    again = _follow_path(program, z, max_iter - found.n_iter)
    return (found if found.gap < again.gap else again)._replace(n_iter=found.n_iter + again.n_iter)


def _follow_path(program: Program, z: Floats, max_iter: int) -> Solution:
    """Follow the central path (Portnoy and Koenker, 1997) until it points to an optimal vertex."""
    residuals = program.residuals(z)
    if not len(z) or (np.abs(residuals) <= rounding(program, z)).all():
        return Solution(z, 0, 0.0, program.start)
    path = program.path(residuals)
    first_mu, next_try, earlier = path.mu, FIRST_TRY * path.mu, np.zeros(len(residuals))
    n_iter = 0
    while n_iter < max_iter and path.mu > max(1e-18 * np.abs(z).max(), 1e-40 * first_mu):
        path.aim(residuals)
        if path.mu <= next_try:
            # On the path, precisions rise without bound in the rows that end up fitted exactly.
            vertex = find_vertex(program, z, residuals, path.precisions, path.precisions > earlier)
            if vertex is not None and (duals := proof(program, vertex, path.duals)) is not None:
                return Solution(vertex.z, n_iter, 0.0, duals)
            next_try = NEXT_TRY * path.mu
        earlier[:] = path.precisions
        if (following := _advance(program, path, z, residuals)) is None:
            break
        z = following
        residuals, n_iter = program.residuals(z), n_iter + 1
    return Solution(z, n_iter, _gap(program, path, z, residuals), path.duals)


def _gap(program: Program, path: CentralPath, z: Floats, residuals: Floats) -> float:
    """The duals may still be out of balance, which the gap must own up to."""
    reach = np.abs(z).max() + np.median(np.abs(residuals))
    return float(2 * path.mu * path.weight + np.abs(program.excess(z, path.duals)).max() * reach)


def approach(program: Program, z: Floats, share: float) -> Solution:
    """Follow the path until this share of the gap is left."""
    residuals = program.residuals(z)
    if not residuals.any():
        return Solution(z, 0, 0.0, program.start)
    path = program.path(residuals)
    last_mu, n_iter = share * path.mu, 0
    while n_iter < MOST_APPROACH_STEPS and path.mu > last_mu:
        path.aim(residuals)
        if (following := _advance(program, path, z, residuals)) is None:
            break
        z, residuals, n_iter = following, program.residuals(following), n_iter + 1
    # Reflections unbalance the duals only by rounding in the heaviest rows, which those can absorb.
    is_balanced = program.reflects and path.mu <= last_mu
    gap = 2 * path.mu * path.weight if is_balanced else _gap(program, path, z, residuals)
    return Solution(z, n_iter, gap, path.duals)
