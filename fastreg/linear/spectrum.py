"""The eigendecomposition of X'X, which solves ridge for every penalty."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, svd
from scipy.linalg.lapack import dgejsv

from fastreg.data.threads import blas_for
from fastreg.kernels.arrays import Floats
from fastreg.linear.primal import solve
from fastreg.moments.equations import Equations

# The usual routines err by 1e-16 of the largest value; this is the spread that each can bear.
LARGEST_EIGENVALUE_RATIO = 1e5
LARGEST_COLUMN_RATIO = 1e4


@dataclass(frozen=True, eq=False)
class Spectrum:
    """`X @ vectors.T` has orthogonal columns, with squared norms `values`, none of them zero.

    `projected` holds each target's coordinates along those columns at unit length, and `floor` its
    residual sum of squares without a penalty.
    """

    values: Floats
    vectors: Floats
    projected: Floats
    floor: Floats

    @classmethod
    def of(cls, equations: Equations, units: Floats | None = None) -> "Spectrum":
        """Decompose for the penalty `|units * coef|²`."""
        p = equations.n_features
        units = np.ones(p) if units is None else units
        factor = equations.factor
        least_squares = solve(equations, factor)
        root = factor.root / units
        with blas_for(p):
            lengths, left, right = _decompose(root)
            projected = least_squares.coefs @ factor.root.T @ left
        return cls(lengths**2, right / units, projected, least_squares.rss)

    def coefs(self, alphas: Floats) -> Floats:
        """Of shape (n_alphas, k, p)."""
        along = self.projected * np.sqrt(self.values) / (self.values + alphas[:, None, None])
        with blas_for(self.vectors.shape[1]):
            flat = along.reshape(len(alphas) * len(self.projected), -1) @ self.vectors
        return flat.reshape(len(alphas), len(self.projected), -1)

    def rss(self, alphas: Floats) -> Floats:
        """Of shape (n_alphas, k)."""
        return ridge_rss(self.values, self.projected, self.floor, alphas)


def ridge_rss(values: Floats, projected: Floats, floor: Floats, alphas: Floats) -> Floats:
    lost = (alphas[:, None] / (values + alphas[:, None])) ** 2
    rss: Floats = floor + np.einsum("ar,tr->at", lost, projected**2)
    return rss


def _decompose(root: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular values, and left and right vectors, each value to high relative accuracy."""
    if not len(root):
        return np.empty(0), np.empty((0, 0)), root
    norms = np.sqrt(np.square(root).sum(axis=0))
    ratio = norms.max() / norms[norms > 0].min()
    if ratio**2 < LARGEST_EIGENVALUE_RATIO:
        values, left = eigh(root @ root.T, driver="evd")
        if values[0] * LARGEST_EIGENVALUE_RATIO > values[-1]:
            return np.sqrt(values), left, left.T @ root / np.sqrt(values)[:, None]
    if ratio < LARGEST_COLUMN_RATIO:
        left, lengths, right = svd(root, full_matrices=False)
        return lengths, left, right
    # Jacobi's method is indifferent to the columns' units (Drmač and Veselić, 2008).
    lengths, right, left, work, _, info = dgejsv(root.T, joba=2, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("the singular value decomposition of X did not converge")
    return lengths * (work[0] / work[1]), left, right.T
