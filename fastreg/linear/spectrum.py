"""The eigendecomposition of X'X, which solves ridge for every penalty."""

import math
from dataclasses import dataclass

import numpy as np

from fastreg.data.blas_threads import blas_for
from fastreg.data.decompositions import eigh, product, svd
from fastreg.kernels.arrays import Floats, Integers
from fastreg.moments.equations import MOST_REFITTED, Equations, row_norms

# The usual routines err by 1e-16 of the largest value; this is the spread that each can bear.
LARGEST_EIGENVALUE_RATIO = 1e5
LARGEST_COLUMN_RATIO = 1e4
# A default grid runs from this many times the largest eigenvalue of X'X to as far below the least.
GRID_MARGIN = 1e3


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
        sizes = row_norms(equations.factor.root.T) / units
        is_uneven = sizes.max(initial=0) > LARGEST_COLUMN_RATIO * sizes[sizes > 0].min(
            initial=np.inf
        )
        if is_uneven and len(equations.factor.root) < np.count_nonzero(sizes):
            equations = equations.longest_first()
        factor, (along, rss) = equations.factor, equations.along_root()
        root, whitener = factor.root / units, factor.whitener * units[:, None]
        mirrors = _merge_aliases(factor.null * units, root, whitener) if is_uneven else []
        lengths, left, right = decompose(root)
        # Where a column dwarfs a direction, rounding in their entry would swamp the fit. Each round
        # recovers at least twelve digits of such entries.
        spread = sizes.max(initial=0) / lengths.min(initial=np.inf)
        for _ in range(math.ceil(math.log10(spread) / 12) if spread > LARGEST_COLUMN_RATIO else 0):
            misfit = (left * lengths).T - product(right, root.T)
            is_finer = lengths[:, None] * row_norms(whitener) < 1 / LARGEST_COLUMN_RATIO
            right = right + is_finer * product(misfit, whitener.T)
        right = right * root.any(axis=0)  # keeps a constant column's coefficient at exactly zero
        for columns, normal in reversed(mirrors):
            _reflect(right, columns, normal)
        projected = product(along, left)
        return cls(lengths**2, right / units, projected, rss)

    def coefs(self, alphas: Floats) -> Floats:
        """Of shape (n_alphas, k, p)."""
        along = self.projected * np.sqrt(self.values) / (self.values + alphas[:, None, None])
        flat = product(along.reshape(len(alphas) * len(self.projected), -1), self.vectors)
        return flat.reshape(len(alphas), len(self.projected), -1)

    def rss(self, alphas: Floats) -> Floats:
        """Of shape (n_alphas, k)."""
        return ridge_rss(self.values, self.projected, self.floor, alphas)


def _reflect(matrix: Floats, columns: Integers, normal: Floats) -> None:
    matrix[:, columns] -= np.outer(np.einsum("ij,j->i", matrix[:, columns], normal), normal)


def _merge_aliases(null: Floats, root: Floats, whitener: Floats) -> list[tuple[Integers, Floats]]:
    """Reflect each simple alias onto one column, and clear that; return the reflections.

    Otherwise the rounding between two copies of a long column would pass for a direction.
    """
    mirrors, terms = [], np.count_nonzero(null, axis=1)
    null = null[(terms > 1) & (terms <= MOST_REFITTED + 1)]
    for alias in null:
        columns = np.flatnonzero(alias)
        normal = alias[columns] / row_norms(alias)
        own = np.abs(normal).argmax()
        normal[own] += np.sign(normal[own])
        normal /= math.sqrt(abs(normal[own]))
        for matrix in (root, whitener.T, null):
            _reflect(matrix, columns, normal)
            matrix[:, columns[own]] = 0
        mirrors.append((columns, normal))
    return mirrors


def default_alphas(eigenvalues: Floats, count: int) -> Floats:
    """From a penalty that leaves almost nothing of the fit, down to one that changes little."""
    positive = eigenvalues[eigenvalues > 0]
    high, low = (math.log(positive.max()), math.log(positive.min())) if len(positive) else (0, 0)
    margin = math.log(GRID_MARGIN)
    return np.exp(
        high + margin - np.arange(count) * ((high - low + 2 * margin) / max(count - 1, 1))
    )


def ridge_rss(values: Floats, projected: Floats, floor: Floats, alphas: Floats) -> Floats:
    lost = (alphas[:, None] / (values + alphas[:, None])) ** 2
    rss: Floats = floor + np.einsum("ar,tr->at", lost, projected**2)
    return rss


def decompose(root: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular values, and left and right vectors, each value to high relative accuracy."""
    if not len(root):
        return np.empty(0), np.empty((0, 0)), root
    norms = np.sqrt(np.square(root).sum(axis=0))
    ratio = norms.max() / norms[norms > 0].min()
    if ratio**2 < LARGEST_EIGENVALUE_RATIO:
        values, left = eigh(product(root, root.T))
        if values[0] * LARGEST_EIGENVALUE_RATIO > values[-1]:
            return np.sqrt(values), left, product(left.T, root) / np.sqrt(values)[:, None]
    if ratio < LARGEST_COLUMN_RATIO:
        left, lengths, right = svd(root)
        return lengths, left, right
    # Jacobi's method is indifferent to the columns' units (Drmač and Veselić, 2008).
    from scipy.linalg.lapack import dgejsv

    with blas_for(len(norms)):
        lengths, right, left, work, _, info = dgejsv(root.T, joba=2, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("the singular value decomposition of X did not converge")
    return lengths * (work[0] / work[1]), left, right.T
