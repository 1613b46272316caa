"""The choices that these models share, and the route that follows from them."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from fastreg.data.blas_threads import blas_for, serial_blas
from fastreg.data.design import Design
from fastreg.data.faults import refuse_no_rows
from fastreg.data.options import check_choice, check_flag, check_number
from fastreg.data.source import Unknown
from fastreg.iterative.convex.first_fit import FirstFit
from fastreg.iterative.convex.row_space import RowSpace, row_space
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.space import Scaled, Space, Whitened, newton_space
from fastreg.iterative.convex.survey import Look, Survey, survey
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import Reader
from fastreg.linear.problem import LARGEST_EASY_FACTOR
from fastreg.linear.scaling import deviations
from fastreg.moments.coding import References, against_references, all_levels

# Under an L2 penalty, L-BFGS takes problems with more columns than this.
MOST_PENALISED_FEATURES = 1000
FEWEST_SQUARE_FEATURES = 200
# Beyond this, an L1 penalty may make most columns needless, and their products are put off.
MOST_L1_FEATURES = 64
# A wide X may be copied to find its row space, if it has no more cells than this.
MOST_ROTATED_CELLS = 3e7
# With so few rows, their space is quicker to solve in than L-BFGS is, however many the columns.
FEW_ROWS = 400


class Setting:
    """With `is_l1`, `alpha` is an L1 penalty rather than an L2."""

    def __init__(
        self,
        alpha: float,
        fit_intercept: bool,
        standardize: bool,
        reference: References,
        unknown: Unknown,
        is_l1: bool = False,
    ) -> None:
        check_choice("unknown", unknown, ("average", "error"))
        self.alpha = check_number("alpha", alpha)
        self.fit_intercept = check_flag("fit_intercept", fit_intercept)
        self.standardize = check_flag("standardize", standardize) and self.alpha > 0
        if self.alpha and reference is not None:
            raise ValueError(
                "reference needs alpha=0: under a penalty, every level has a coefficient"
            )
        self.reference, self.unknown, self.is_l1 = reference, unknown, is_l1
        self.row_space: RowSpace | None = None

    def survey(
        self,
        rows: Rows,
        look: Look | None = None,
        may_sample: bool = True,
        needs_newton: bool = False,
        trusts_penalty: bool = False,
    ) -> Survey:
        """It may replace wide `rows` by their row space.

        `needs_newton` puts off L-BFGS. With `trusts_penalty`, a nearly square problem is spared the
        least-squares pass, in the hope that its penalty keeps it well conditioned.
        """
        batch, is_wide = rows.batch, False
        if self.alpha and batch is not None:
            n, p = len(batch), batch.table.n_features
            most = LARGEST_EASY_FACTOR if needs_newton else MOST_PENALISED_FEATURES
            is_wide = p > (MOST_L1_FEATURES if self.is_l1 else most)
            is_wanted = (needs_newton and n <= most) or not is_wide
            if n < p and not self.is_l1 and (is_wanted or n <= FEW_ROWS):
                if not batch.total():
                    refuse_no_rows(batch.n_dropped, batch.source.weighted)
                may_copy = is_wanted and n * p <= MOST_ROTATED_CELLS
                self.row_space = row_space(batch, self.fit_intercept, self.standardize, may_copy)
                if self.row_space is not None:
                    rows.data, self.standardize, is_wide = self.row_space.batch, False, False
            is_square = self.row_space is not None or (p > FEWEST_SQUARE_FEATURES and n < 8 * p)
            is_wide |= trusts_penalty and is_square
        return survey(rows, look, may_sample=may_sample and not self.standardize, is_wide=is_wide)

    def threads(self, found: Survey) -> AbstractContextManager[None]:
        is_wide = isinstance(found.sums, Design)
        return serial_blas() if is_wide else blas_for(found.schema.starts[-1])

    def space(self, found: Survey) -> Space:
        if isinstance(found.sums, Design) or (self.alpha and self.is_l1):
            return Scaled(found, self.fit_intercept, self.standardize)
        if self.alpha:
            coding = all_levels(found.schema, found.means)
        else:
            coding = against_references(
                found.schema, found.means, self.fit_intercept, self.reference
            )
        units = deviations(found.sums, coding) if self.standardize else None
        fit = FirstFit(found, coding, self.fit_intercept, self.alpha > 0, units)
        return Whitened(found, fit) if self.is_l1 else newton_space(found, fit)

    def fields(
        self, rows: Rows, found: Survey, space: Space, intercept: float, coef: Floats
    ) -> dict[str, Any]:
        """Those of a `LinearFit`."""
        coding = space.coding
        if self.row_space is not None:
            coding, (intercept, coef) = self.row_space.coding, self.row_space.lift(intercept, coef)
        return {
            "coefs": np.array(coef, ndmin=2),
            "intercepts": np.array([intercept + rows.centre]),
            "reader": Reader(coding, rows.origin.drops_missing, self.unknown),
            "n_obs": found.n_obs,
            "n_dropped": found.n_dropped,
        }
