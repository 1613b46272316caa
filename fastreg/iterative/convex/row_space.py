"""Turns a wide problem with an L2 penalty into a square one, as its solution combines the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.data.decompositions import dense_step, product
from fastreg.data.design import Design
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.iterative.convex.batch import Batch
from fastreg.kernels.arrays import Floats
from fastreg.kernels.table import Table
from fastreg.linear.scaling import design_deviations
from fastreg.moments.coding import all_levels


class RowSpace:
    """`batch` has the same rows, as coordinates along axes that the penalty sees as orthonormal."""

    def __init__(self, batch: Batch, has_intercept: bool, standardize: bool) -> None:
        source = batch.source
        design = Design(batch.as_source(), has_intercept)
        self.coding, self.origins = all_levels(source.schema, design.means), design.origins[1:-1]
        self.per_unit = 1.0 * (design.norms[:-1] > 0)
        if standardize:
            self.per_unit /= design_deviations(design)
        # Householder's method keeps the digits of small columns if the large ones come first.
        self.order = np.argsort(-design.norms[:-1] * self.per_unit)
        used = np.flatnonzero(design.roots)
        rows = (design.band(0, source.schema.n_inputs)[1][used] * self.per_unit)[:, self.order]
        rows /= design.roots[used, None]
        # Of centred rows, any one is a combination of the others.
        spare: Any = design.roots[used].argmax() if has_intercept and len(used) > 1 else []
        self.axes = dense_step(len(used), np.linalg.qr, np.delete(rows, spare, axis=0).T)[0]
        features = np.zeros((len(batch), self.axes.shape[1]))
        features[used] = product(rows, self.axes)
        narrow = Source(
            Schema(features.shape[1]),
            len(batch),
            [features],
            [batch.targets],
            source.weights,
            source.drops_missing,
        )
        self.batch = replace(batch, source=narrow, table=Table(len(batch), [features]))

    def lift(self, intercept: float, along: Floats) -> tuple[float, Floats]:
        """The intercept and coefficients of the original columns."""
        coef = np.empty(len(self.order))
        coef[self.order] = self.axes @ along
        coef *= self.per_unit
        return intercept - float(self.origins @ coef), self.coding.select(coef)
