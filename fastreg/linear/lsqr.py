"""Ridge for every penalty from one run of LSQR, where neither X'X nor XX' would fit."""

import warnings

import numpy as np
from scipy.linalg.blas import dgemm

from fastreg.data.blas_threads import serial_blas
from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.design import Design
from fastreg.kernels.arrays import Flags, Floats
from fastreg.moments.equations import row_norms

TOLERANCE = 1e-9
SMALLEST_GRADIENT = 1e-13
MOST_ITERATIONS = 20_000
BLOCK = 32


def lsqr_grid(design: Design, units: Floats, count: int) -> Floats:
    """From the sum of the eigenvalues of X'X to a tenth of their mean, less the largest few."""
    squares = np.sort(np.square(design.norms[: design.n_features] / units))
    trace, rank = squares.sum() or 1, min(design.n_obs, design.n_features)
    # A few columns, however large, make only as many large eigenvalues.
    bulk = squares[: len(squares) - rank // 100].sum() or trace
    return np.geomspace(trace, bulk / rank / 10, count)


def residual_squares(design: Design, coefs: Floats) -> Floats:
    """Of shape (n_alphas, k)."""
    return np.array([np.square(design.targets - design.times(each)).sum(axis=1) for each in coefs])


def lsqr_path(design: Design, units: Floats, alphas: Floats) -> Floats:
    """Minimise `|y - Xw|² + alpha |units * w|²` by LSQR (Paige and Saunders, 1982).

    Its basis does not depend on the penalty, so all penalties share the products with X. Each stops
    once its gradient g proves the fitted values right to `TOLERANCE` of |y|, since their squared
    error is at most |g|² / alpha; or once g is rounding error. Returns shape (n_alphas, k, p).
    """
    scales = (design.norms[: design.n_features] > 0) / units
    coefs = np.zeros((len(design.targets), len(alphas), design.n_features))
    with serial_blas():
        for solutions, target in zip(coefs, design.targets, strict=True):
            _solve(design, target, scales, np.sqrt(alphas), _Recurrence(solutions))
    coefs *= scales
    return coefs.swapaxes(0, 1)


def _solve(
    design: Design, target: Floats, scales: Floats, damping: Floats, steps: "_Recurrence"
) -> None:
    """The scalars are named as in the paper; `damping` holds the roots of the penalties."""
    u, size = _normalised(target)
    v, alpha = _normalised(design.transposed_times(u[None])[0] * scales)
    if not alpha:
        return
    rhobar, phibar = np.full(len(damping), alpha), np.full(len(damping), size)
    carry, running, largest = np.zeros(len(damping)), np.ones(len(damping), bool), alpha
    for _ in range(MOST_ITERATIONS):
        u, beta = _normalised(design.times((v * scales)[None])[0] - alpha * u)
        following, alpha = _normalised(design.transposed_times(u[None])[0] * scales - beta * v)
        largest = max(largest, alpha, beta)
        damped = np.hypot(rhobar, damping) + ~running
        phibar *= rhobar / damped
        rho = np.hypot(damped, beta)
        cosine, sine = damped / rho, beta / rho
        steps.add(v, carry, running * cosine * phibar / rho, running)
        phibar *= sine
        v, carry, rhobar = following, sine * alpha / rho, -cosine * alpha
        gradients = alpha * np.abs(cosine * phibar) / size
        running &= gradients > np.maximum(TOLERANCE * damping, SMALLEST_GRADIENT * largest)
        if not running.any():
            break
    else:
        warnings.warn(
            f"LSQR stopped after {MOST_ITERATIONS:,} iterations with a relative gradient of "
            f"{gradients[running].max() / largest:.1e} for alphas up to "
            f"{damping[running].max() ** 2:.3g}; larger ones converged",
            ConvergenceWarning,
            stacklevel=2,
        )
    steps.flush()


def _normalised(vector: Floats) -> tuple[Floats, float]:
    length = float(row_norms(vector))
    return vector / (length or 1), length


class _Recurrence:
    """`direction = v - carry * direction; solution += step * direction`, for each penalty.

    The steps are noted as multiples of a block of vectors, and applied by matrix products.
    """

    def __init__(self, solutions: Floats) -> None:
        count, p = solutions.shape
        self.solutions, self.directions = solutions, np.zeros((count, p))
        self.basis = np.empty((BLOCK, p))
        self.first = 0  # the penalties before this one have converged
        self._begin_block()

    def _begin_block(self) -> None:
        # Column 0 multiplies the direction that the block began with.
        self.to_solutions, self.to_directions = np.zeros((2, len(self.solutions), 1 + BLOCK))
        self.to_directions[:, 0] = 1
        self.size = 0

    def add(self, vector: Floats, carry: Floats, step: Floats, running: Flags) -> None:
        if self.size == BLOCK:
            self.flush()
            self.first = int(running.argmax())
        self.basis[self.size] = vector
        self.size += 1
        self.to_directions *= -(carry * running)[:, None]
        self.to_directions[:, self.size] = 1
        self.to_solutions += step[:, None] * self.to_directions

    def flush(self) -> None:
        live, basis = slice(self.first, None), self.basis[: self.size]
        for index in range(self.first, len(self.solutions)):
            self.solutions[index] += self.to_solutions[index, 0] * self.directions[index]
            self.directions[index] *= self.to_directions[index, 0]
        for total, terms in (
            (self.solutions, self.to_solutions),
            (self.directions, self.to_directions),
        ):
            factors = terms[live, 1 : 1 + self.size]
            dgemm(1.0, basis.T, factors.T, 1.0, total[live].T, overwrite_c=True)
        self._begin_block()
