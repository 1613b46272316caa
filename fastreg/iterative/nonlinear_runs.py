"""Runs of a least-squares solver from one start, and the judgement of where they ended."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastreg.iterative.nonlinear_model import Model, Observations
from fastreg.iterative.nonlinear_result import Spectrum
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.optimize.marquardt import Marquardt, safe_inverse
from fastreg.kernels.optimize.model_residuals import Residuals
from fastreg.optimize.bounds import Box
from fastreg.optimize.local import BadStartError, Settings, descend
from fastreg.optimize.result import Status

# A start was off in scale if the fit took some parameter to a multiple of it outside this range.
LEAST_RATIO, GREATEST_RATIO = 1e-5, 1e3
MOST_DECADES, MOST_RESCALINGS = 30, 8
CLEAR_OF_NOISE = 1e-5


class Run(NamedTuple):
    x: Floats
    rss: float
    nit: int
    status: int
    factor: Floats  # the triangle of the QR factorisation of [Jacobian, residuals]
    at_bound: Flags

    @property
    def triangle(self) -> Floats:
        return self.factor[:-1, :-1]

    @property
    def is_sound(self) -> bool:
        return self.status <= Status.AT_ROUNDING and safe_inverse(self.triangle) is not None


class Runner:
    """Fits one model to one set of rows from any start, and counts the calls of f."""

    def __init__(
        self, model: Model, rows: Observations, method: str, box: Box | None, settings: Settings
    ) -> None:
        self.model, self.rows, self.method = model, rows, method
        self.box, self.settings, self.n_values = box, settings, 0

    def __call__(self, start: Floats) -> Run:
        """A run that ends in doubt is repeated from its start, then its end, at a better scale."""
        starts = [self._inside(start)]
        run = self._solve(starts[0])
        if run.is_sound and run.rss <= self.rows.total_squares and _are_alike(starts[0], run.x):
            return run
        residuals = self._residuals(starts[0])
        run = self._retried(residuals, run, starts[0], starts)
        if not run.is_sound and run.status != Status.ITERATION_LIMIT:
            run = self._retried(residuals, run, run.x, starts)
        run = run._replace(status=self._verdict(residuals, run, starts))
        self.n_values += residuals.n_values
        return run

    def _retried(self, residuals: Residuals, run: Run, point: Floats, starts: list[Floats]) -> Run:
        if (rescaled := self._rescaled(residuals, point)) is not point:
            with suppress(BadStartError):
                run = min(run, self._solve(rescaled), key=lambda each: each.rss)
                starts.append(rescaled)
        return run

    def _inside(self, point: Floats) -> Floats:
        return point if self.box is None else self.box.nearest(point)

    def _residuals(self, start: Floats) -> Residuals:
        rows = self.rows
        residuals = Residuals(self.model, rows.targets, rows.roots, start, rows.total_squares)
        if self.box is not None:
            residuals.confine(self.box.low, self.box.high)
        return residuals

    def _solve(self, start: Floats) -> Run:
        residuals, settings = self._residuals(start), self.settings
        try:
            if self.method == "lm":
                solver = Marquardt(residuals, start)
                if solver.value == math.inf:
                    raise BadStartError
                status = solver.run(settings.tol, settings.max_iter)
                x, value, nit = solver.x, solver.value, solver.n_steps
            else:
                found = descend(residuals, start, settings)
                x, value, nit, status = found.x, found.fun, found.nit, found.status
            factor, at_bound = residuals.triangle(x), np.zeros(len(x), bool)
            if self.box is not None:
                at_bound = self.box.holds(x, factor[:, -1] @ factor[:, :-1])
            return Run(x, 2 * value, nit, status, factor, at_bound)
        finally:
            self.n_values += residuals.n_values

    def _rescaled(self, residuals: Residuals, point: Floats) -> Floats:
        """Multiply one parameter, or all, by the power of ten that helps most, and repeat."""
        value = residuals.half_squares(point)
        groups = np.vstack([np.eye(len(point))[point != 0], np.ones(len(point))])
        for _ in range(MOST_RESCALINGS):
            walks = (self._walk(residuals, point, value, f) for f in 10 ** np.r_[groups, -groups])
            lowest, best = min(walks, key=lambda walk: walk[0])
            if not lowest < 0.9 * value:
                break
            value, point = lowest, best
        return point

    def _walk(
        self, residuals: Residuals, point: Floats, first: float, factors: Floats
    ) -> tuple[float, Floats]:
        """Multiply by the factors until the value rises, or levels out after a fall."""
        lowest, best = first, point
        for _ in range(MOST_DECADES):
            point = self._inside(point * factors)
            try:
                value = residuals.half_squares(point)
            except ArithmeticError:  # as from `math.exp`, at a point that nobody asked for
                break
            if value > 1.001 * lowest or 0.999 * lowest <= value < 0.9 * first:
                break
            if value < lowest:
                lowest, best = value, point
        return lowest, best

    def _verdict(self, residuals: Residuals, run: Run, starts: list[Floats]) -> int:
        """A zero gradient is no success on a plateau, or on the floor of a falling valley."""
        if run.status > Status.AT_ROUNDING or run.is_sound:
            return run.status
        if run.rss <= 1e-20 * self.rows.total_squares:
            return run.status
        is_idle = ~(run.triangle.any(axis=0) | run.at_bound)
        if is_idle.any() or not all(_are_alike(starts[0], other) for other in starts[1:]):
            return Status.FLAT

        def spectrum(factor: Floats) -> Spectrum:
            return Spectrum.of(np.nan_to_num(factor[:-1, :-1]), run.at_bound, not self.model.jac)

        end = spectrum(run.factor)
        # A model with parameters to spare has this rank everywhere.
        ranks = (np.sum(spectrum(residuals.triangle(x)).values > CLEAR_OF_NOISE) for x in starts)
        if max(ranks) > end.kept.sum():
            return Status.FLAT
        removable = np.square(run.factor[:-1, -1] @ end.left[:, end.kept]).sum()
        return Status.STALLED if removable > 0.1 * run.rss / self.rows.n_obs else run.status


def _are_alike(start: Floats, other: Floats) -> bool:
    pairs = zip(start.tolist(), other.tolist(), strict=True)
    return all(LEAST_RATIO < abs(b / a) < GREATEST_RATIO for a, b in pairs if a)
