"""The interior-point method on few more rows than coordinates, in the space of the residuals."""

import numpy as np

from fastreg.data.decompositions import cholesky_step, dense_step, product
from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.newton import factorise
from fastreg.iterative.convex.space import Space
from fastreg.iterative.quantile.program import Fitter, Program
from fastreg.kernels.arrays import Floats
from fastreg.kernels.glm.interior_point import CentralPath


class Complement(Program):
    """A median's programme, whose steps factor a matrix as small as the spare rows are few.

    `null` spans the vectors that are orthogonal to every column, which is where the duals move. The
    diagonal `ridge` only pulls, and its curvature is left out, so it must be weak. The space's
    `gram` must be that of the batch, and of full rank.
    """

    def __init__(self, batch: Batch, space: Space, ridge: Floats) -> None:
        super().__init__(batch, space, 0.5, np.zeros(space.size))
        n, self.ridge, self.pulls = len(batch), ridge, ridge.diagonal().copy()
        self.matrix, self.shares = self.rows(np.arange(n)), self.weights / self.weights.sum()
        self.factor, self.reflects = factorise(space.gram), False
        inverse = cholesky_step(space.size, self.factor.inverse_root)
        trials = np.random.default_rng(0).uniform(-1, 1, (n, n - space.size))
        fitted = product(inverse, product(inverse.T, product(self.matrix.T, trials)))
        trials -= self.shares[:, None] * product(self.matrix, fitted)
        self.null = dense_step(trials.shape[1], np.linalg.qr, trials)[0]

    def times(self, z: Floats) -> Floats:
        return self.matrix @ z

    def excess(self, z: Floats, duals: Floats) -> Floats:
        return (self.weights * (duals - self.start)) @ self.matrix - self.pulls * z

    def shortfall(self, z: Floats, duals: Floats) -> Floats:
        """A change of the weighted duals that would leave no excess."""
        return -self.shares * self.times(self.factor.solve(self.excess(z, duals)))

    def fit(self, path: CentralPath, z: Floats) -> tuple[Floats, Fitter]:
        variances = 1 / path.precisions
        spread = variances[:, None] * self.null
        factor = factorise(product(self.null.T, spread))
        balanced = self.weights * (path.duals - self.start) + self.shortfall(z, path.duals)

        def fitter(targets: Floats) -> Floats:
            moves = targets - variances * balanced
            # The second time removes the rounding of the first, which would swamp late steps.
            for _ in range(2):
                moves -= spread @ factor.solve(moves @ self.null)
            return self.factor.solve((self.shares * moves) @ self.matrix)

        return fitter(path.targets), fitter
