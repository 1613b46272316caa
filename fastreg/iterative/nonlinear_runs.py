"""Runs of a least-squares solver from one start, and the judgement of where they ended."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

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
        return point if self.box is None else point.clip(self.box.low, self.box.high)

    def _residuals(self, start: Floats) -> Residuals:
        return Residuals(self.model, self.rows.targets, self.rows.roots, start)

    def _solve(self, start: Floats) -> Run:
        residuals, settings = self._residuals(start), self.settings
        try:
            if self.method == "trf":
                return _reflective(residuals, start, self.box, settings)
            if self.method == "lm":
                solver = Marquardt(residuals, start)
                if solver.value == math.inf:
                    raise BadStartError
                status = solver.run(settings.tol, settings.max_iter)
                x, value, nit = solver.x, solver.value, solver.n_steps
            else:
                found = descend(residuals, start, settings)
                x, value, nit, status = found.x, found.fun, found.nit, found.status
            return Run(x, 2 * value, nit, status, residuals.triangle(x), np.zeros(len(x), bool))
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


def _reflective(residuals: Residuals, start: Floats, box: Box | None, settings: Settings) -> Run:
    """SciPy's trust-region reflective method, in units of the start's residuals and columns."""
    from scipy.optimize import least_squares

    value, gradient = residuals(start)
    if not (value < math.inf and np.isfinite(gradient).all()):
        raise BadStartError
    length = math.sqrt(2 * value) or 1
    widths = length / np.linalg.norm(residuals.triangle(start)[:, :-1], axis=0)
    units = np.where(start != 0, np.abs(start), np.where(np.isfinite(widths), widths, 1))
    units = np.exp2(np.round(np.log2(units)))
    low, high = (-np.inf, np.inf) if box is None else (box.low, box.high)

    compressed = _Compressed(residuals, units, length)
    found = least_squares(
        compressed.residuals,
        start / units,
        compressed.jacobian,
        (low / units, high / units),
        x_scale="jac",
        ftol=1e-15,
        xtol=max(1e-4 * settings.tol, 1e-15),
        gtol=1e-15,
        max_nfev=settings.max_iter + 1,
    )
    x = (found.x * units).clip(low, high)
    value, gradient = residuals(x)
    factor = residuals.triangle(x)
    norms = np.linalg.norm(factor[:, :-1], axis=0)
    limit = 1e-6 * (math.sqrt(2 * value) + 1e-6 * float(np.linalg.norm(norms * x)))
    room = np.where(gradient > 0, x - low, high - x) * norms
    pulled = np.abs(gradient) > limit * norms
    at_bound = pulled & (room <= limit)
    if (pulled == at_bound).all():
        status = Status.CONVERGED
    else:
        status = Status.STALLED if found.status else Status.ITERATION_LIMIT
    return Run(x, 2 * value, found.njev or 0, status, factor, at_bound)


class _Compressed:
    """The problem rotated so that its residuals are `[|r|, 0, ...]`, with p + 1 rows in all."""

    def __init__(self, residuals: Residuals, units: Floats, length: float) -> None:
        self.full, self.units, self.length = residuals, units, length

    def residuals(self, u: Floats) -> Floats:
        rotated = np.zeros(len(u) + 1)
        rotated[0] = math.sqrt(2 * self.full.half_squares(u * self.units)) / self.length
        return rotated

    def jacobian(self, u: Floats) -> Floats:
        factor = self.full.triangle(u * self.units)
        rotated: Any = np.linalg.qr(np.roll(factor, 1, axis=1), mode="r")
        return math.copysign(1 / self.length, rotated[0, 0]) * rotated[:, 1:] * self.units
