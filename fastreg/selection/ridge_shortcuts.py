"""Ridge without eigenvectors, which cost several times as much as all the rest.

Each raises `LinAlgError` if rounding would show. The models take no categories.
"""

import math

import numpy as np

from fastreg.data.decompositions import dense_step, product
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.linear.tridiagonal import RidgeSystem, Tridiagonal, hat_traces
from fastreg.linear.primal import LARGEST_CONDITION, solve
from fastreg.linear.spectrum import LARGEST_EIGENVALUE_RATIO, Spectrum, default_alphas
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations, largest_inflation, row_norms
from fastreg.moments.sums import Sums
from fastreg.selection.ridge_models import SummedRidge, TallRidge, WideRidge

SMALLEST_RESIDUAL = 1e-13


def _require(is_sound: object) -> None:
    if not is_sound:
        raise np.linalg.LinAlgError("the problem is too ill conditioned for a shortcut")


class ReducedRidge(SummedRidge):
    """For every penalty, from X'X made tridiagonal."""

    def __init__(self, sums: Sums, coding: Coding, centre: bool, standardize: bool) -> None:
        super().__init__(sums, coding, centre, standardize)
        equations, sizes = self.equations, self.norms / self.units
        _require(sizes.min() * math.sqrt(LARGEST_EIGENVALUE_RATIO) > sizes.max())
        _require(equations.is_clear_of_noise)
        self.system = dense_step(len(sizes), RidgeSystem, equations.system, self.units)
        self.values = dense_step(len(sizes), self.system.eigenvalues)
        _require(self.values[0] * LARGEST_EIGENVALUE_RATIO > self.values[-1])

    @property
    def lanczos_steps(self) -> int:
        """Enough for a matrix like this one; zero if the whole reduction is as quick."""
        steps = -math.log(SMALLEST_RESIDUAL) / 2 * math.sqrt(self.values[-1] / self.values[0])
        is_quicker = len(self.equations.cross) == 1 and 5 * steps + 100 < len(self.values)
        return math.ceil(1.5 * steps) * is_quicker

    def grid(self, count: int) -> Floats:
        return default_alphas(self.values, count)

    def coefs(self, alphas: Floats) -> Floats:
        coefs = dense_step(len(self.units), self.system.solve, alphas)
        assert coefs is not None
        return coefs / self.units

    def statistics(self, alphas: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        return hat_traces(self.values, alphas), self.scored(coefs)


class Krylov:
    """`Tridiagonal` for one right-hand side, by only as many steps of Lanczos as that needs."""

    def __init__(self, matrix: Floats, right: Floats, most_steps: int) -> None:
        basis, small = np.zeros((most_steps, len(right))), np.zeros((most_steps, most_steps))
        size = length = float(row_norms(right))
        # What conjugate gradients would leave of the right-hand side; a penalty leaves less.
        left, carried, count = 1.0, 0.0, 0
        while left > SMALLEST_RESIDUAL:
            _require(length and count < most_steps)
            basis[count], known = right / length, basis[: count + 1]
            right = matrix @ basis[count]
            small[count, : count + 1] = small[: count + 1, count] = along = known @ right
            right -= along @ known
            right -= known @ right @ known
            length, pivot = float(row_norms(right)), float(along[-1]) - carried
            _require(pivot > 0)
            left, carried, count = left * length / pivot, length / pivot * length, count + 1
        self.basis = basis[:count]
        self.system = Tridiagonal(small[:count, :count].copy(), size * np.eye(1, count))

    def solve(self, alphas: Floats) -> Floats | None:
        along = self.system.solve(alphas)
        return None if along is None else (along[:, 0] @ self.basis)[:, None]


class TallForOne(TallRidge):
    """Leave-one-out at one penalty is that of least squares on X'X + alpha I.

    So the directions need only whiten that matrix, and the penalty takes nothing more from them.
    """

    def __init__(
        self, sums: Sums, coding: Coding, centre: bool, standardize: bool, alpha: float
    ) -> None:
        self.alpha = alpha
        super().__init__(sums, coding, centre, standardize)

    def _decompose(self) -> Spectrum:
        with np.errstate(over="ignore"):
            penalties = self.alpha * self.units**2
        _require(self.equations.is_clear_of_noise and penalties.max() < 1e290)
        equations, p = self.equations.penalised(penalties), len(self.units)
        kept, root, whitener, inflation = equations.rough_factor
        _require(len(kept) == p and inflation <= largest_inflation(p))
        self.solution = solve(equations, equations.factor)
        projected = product(self.solution.coefs, root.T)
        return Spectrum(np.ones(p), whitener.T, projected, self.solution.rss)

    def lost(self, alphas: Floats) -> Floats:
        return np.zeros((1, len(self.values)))

    def coefs(self, alphas: Floats) -> Floats:
        return self.solution.coefs[None]

    def statistics(self, alphas: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        shrunk = alphas[:, None] * np.square(row_norms(self.spectrum.vectors.T) * self.units)
        return np.maximum(1 - shrunk, 0).sum(axis=1), self.scored(coefs)


class WideForOne(WideRidge):
    """At one penalty, a row's leave-one-out residual is `(G y)[i] / G[i, i]`.

    G inverts XX' + alpha I apart from the constant, and is `directions @ directions.T`.
    """

    def __init__(self, source: Source, centre: bool, standardize: bool, alpha: float) -> None:
        _require(alpha < 1e100)
        super().__init__(source, centre, standardize, alpha)

    def _decompose(self, smallest_alpha: float) -> tuple[Floats, Floats]:
        dual, n = self.dual, len(self.dual.used)
        system, zeros = np.zeros((2, n, n + 1)), np.zeros(n)
        matrix = system[0, :, :n] = dual.lifted(dual.mean_eigenvalue)
        self.unit = float(dual.mean_eigenvalue + smallest_alpha)
        _require(self.unit and n > 1)
        system[0].reshape(-1)[:: n + 2] += smallest_alpha
        kept, _, whitener, _ = Equations(system, zeros, zeros, zeros).rough_factor
        # Between them these bound the condition, and most often far above it.
        whitener *= np.sqrt(self.unit)
        largest = 1 + row_norms(matrix.reshape(-1) / self.unit)
        least = max(smallest_alpha / self.unit, 1 / (np.square(whitener).sum() or 1))
        _require(len(kept) == n and largest < LARGEST_CONDITION * least)
        whitener -= np.outer(dual.constant, np.einsum("n,nr->r", dual.constant, whitener))
        return np.ones(n), whitener

    def lost(self, alphas: Floats) -> Floats:
        return np.ones((1, len(self.values)))

    def _duals(self) -> Floats:
        duals: Floats = np.einsum("tr,nr->tn", self.projected, self.directions) / self.unit
        return duals

    def coefs(self, alphas: Floats) -> Floats:
        return self.dual.coefficients(self._duals())[None]

    def statistics(self, alphas: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        df = self.dual.full_rank - alphas / self.unit * np.square(self.directions).sum()
        return np.maximum(df, 0), np.square(alphas * self._duals()).sum(axis=1)[None]
