"""Turns a wide problem with an L2 penalty into a square one, as its solution combines the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.data.decompositions import cholesky_step, dense_step, product
from fastreg.data.design import Design
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.iterative.convex.batch import Batch
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.glm.curvature import Cholesky
from fastreg.kernels.table import Table
from fastreg.linear.dual import Dual
from fastreg.linear.primal import LARGEST_CONDITION
from fastreg.linear.scaling import design_deviations
from fastreg.moments.coding import Coding, all_levels
from fastreg.moments.equations import row_norms

# The coordinates of the rows that have weight, and the map from coordinates to coefficients.
Axes = tuple[Floats, Callable[[Floats], Floats]]


class RowSpace(NamedTuple):
    """`batch` has the same rows, as coordinates along axes that the penalty sees as orthonormal."""

    batch: Batch
    coding: Coding
    origins: Floats
    coefficients: Callable[[Floats], Floats]

    def lift(self, intercept: float, along: Floats) -> tuple[float, Floats]:
        """The intercept and coefficients of the original columns."""
        coef = self.coefficients(along)
        return intercept - float(np.einsum("j,j", self.origins, coef)), self.coding.select(coef)


def _by_products(dual: Dual, kept: Integers) -> Axes | None:
    """From the Cholesky factor of XX'. None if the rows are too nearly dependent for that."""
    roots, kernel = dual.design.roots[dual.used], dual.kernel
    factor = cholesky_step(len(kept), Cholesky, kernel.take(kept, 0).take(kept, 1))
    inverse = cholesky_step(len(kept), factor.inverse_root)
    longest = np.sqrt(kernel.diagonal().clip(0) / roots**2).max()
    if not 0 < longest * (row_norms(inverse) * roots[kept]).max() < LARGEST_CONDITION**0.5:
        return None
    rows, root = np.empty((len(roots), len(kept))), factor.root
    rows[:] = -np.einsum("ji,i->j", root, roots[kept])  # for the spare one
    rows[kept] = root.T

    def coefficients(along: Floats) -> Floats:
        duals = np.zeros((1, len(roots)))
        duals[0, kept] = np.einsum("ij,j->i", inverse, along)
        return dual.coefficients(duals).ravel()

    divisors = roots**2
    divisors[kept] = roots[kept]
    return np.divide(rows, divisors[:, None], out=rows), coefficients


def _by_reflections(dual: Dual, kept: Integers) -> Axes:
    """Householder's method, which keeps the digits of small columns if the large come first."""
    design = dual.design
    order = np.argsort(-design.norms[:-1] * dual.scales)
    rows = dual.matrix()[:, order] / design.roots[dual.used, None]
    axes = dense_step(len(rows), np.linalg.qr, rows[kept].T)[0]
    return product(rows, axes), lambda along: (axes @ along)[order.argsort()] * dual.scales


def row_space(
    batch: Batch, has_intercept: bool, standardize: bool, may_copy: bool
) -> RowSpace | None:
    """None if it would take a copy of X, and that is not allowed."""
    source = batch.source
    design = Design(batch.as_source(), has_intercept)
    dual = Dual(design, 1 / design_deviations(design) if standardize else np.ones(1))
    kept = np.arange(design.n_obs)
    if has_intercept and len(kept) > 1:
        # Of centred rows, any one is a combination of the others.
        kept = kept[kept != design.roots[dual.used].argmax()]
    axes = _by_products(dual, kept) or (_by_reflections(dual, kept) if may_copy else None)
    if axes is None:
        return None
    features = np.zeros((len(batch), len(kept)))
    features[dual.used] = axes[0]
    narrow = Source(
        Schema(len(kept)),
        len(batch),
        [features],
        [batch.targets],
        source.weights,
        source.drops_missing,
    )
    rotated = replace(batch, source=narrow, table=Table(len(batch), [features]))
    return RowSpace(rotated, all_levels(source.schema, design.means), design.origins[1:-1], axes[1])
