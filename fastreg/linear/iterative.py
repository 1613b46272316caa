"""Least squares and ridge by LSMR (Fong and Saunders, 2011), where no factorisation would fit."""

import warnings

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.design import Design
from fastreg.data.threads import serial_blas
from fastreg.kernels.arrays import Flags, Floats

TOLERANCE = 1e-13
MOST_ITERATIONS = 20_000


def solve_iteratively(
    design: Design, penalties: Floats, allowed: Flags | bool = True
) -> tuple[Floats, int]:
    """Minimise `|y - Xw|² + sum(penalties * w²)`; return w, of shape (k, p), and the iterations.

    Columns are scaled to unit length, so a rank-deficient X gets the least norm on that scale.
    Those not `allowed` get zero.
    """
    from scipy.sparse.linalg import LinearOperator, lsmr

    n, p = design.n_rows, design.n_features
    norms = design.norms[:p] * allowed
    scales = np.divide(1, np.sqrt(norms**2 + penalties), out=np.zeros(p), where=norms > 0)
    extra = p if penalties.any() else 0
    damping = (np.sqrt(penalties) * scales)[:extra]

    def forward(coef: Floats) -> Floats:
        return np.concatenate([design.times((coef * scales)[None])[0], damping * coef[:extra]])

    def backward(residuals: Floats) -> Floats:
        gradient: Floats = design.transposed_times(residuals[None, :n])[0] * scales
        gradient[:extra] += damping * residuals[n:]
        return gradient

    operator = LinearOperator((n + extra, p), matvec=forward, rmatvec=backward, dtype=np.float64)
    coefs, most = np.empty((len(design.targets), p)), 0
    for coef, target in zip(coefs, design.targets, strict=True):
        with serial_blas():
            scaled, reason, iterations, residual, gradient, size, *_ = lsmr(
                operator,
                np.r_[target, np.zeros(extra)],
                atol=TOLERANCE,
                btol=TOLERANCE,
                conlim=0,
                maxiter=MOST_ITERATIONS,
            )
        coef[:], most = scaled * scales, max(most, iterations)
        if reason in (6, 7):
            warnings.warn(
                f"LSMR stopped after {iterations:,} iterations with a relative gradient of "
                f"{gradient / (size * residual):.1e}, short of {TOLERANCE:.0e}; "
                'solver="cholesky" is exact, if there is memory for it',
                ConvergenceWarning,
                stacklevel=4,
            )
    return coefs, most
