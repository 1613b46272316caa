"""Ridge for every penalty from one run of LSQR, where neither X'X nor XX' would fit."""

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.linear.lsqr import lsqr_grid, lsqr_path, residual_squares
from fastreg.selection.ridge_models import RowRidge


class IterativeRidge(RowRidge):
    # The smallest penalty sets the cost, so the grid descends with caution.
    growth, flat = 10, 1e-4

    def grid(self, count: int) -> Floats:
        return lsqr_grid(self.rows, self.units, count)

    def statistics(self, alphas: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        return np.full(len(alphas), np.nan), residual_squares(self.rows, coefs)

    def coefs(self, alphas: Floats) -> Floats:
        return lsqr_path(self.rows, self.units, alphas)
