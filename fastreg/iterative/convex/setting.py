"""The choices that these models share, and the route that follows from them."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from fastreg.data.design import Design
from fastreg.data.options import check_choice, check_flag, check_number
from fastreg.data.source import Unknown
from fastreg.data.threads import blas_for, serial_blas
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.space import Scaled, Space, Whitened
from fastreg.iterative.convex.survey import Look, Survey, survey
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import Reader
from fastreg.moments.coding import References

# Under an L2 penalty, L-BFGS takes problems with more columns than this.
MOST_PENALISED_FEATURES = 1000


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

    def survey(
        self,
        rows: Rows,
        look: Look | None = None,
        may_sample: bool = True,
        most_features: int = MOST_PENALISED_FEATURES,
    ) -> Survey:
        batch = rows.batch
        is_wide = (
            self.alpha > 0
            and not self.is_l1
            and batch is not None
            and batch.table.n_features > most_features
        )
        return survey(rows, look, may_sample=may_sample and not self.standardize, is_wide=is_wide)

    def threads(self, found: Survey) -> AbstractContextManager[None]:
        is_wide = isinstance(found.sums, Design)
        return serial_blas() if is_wide else blas_for(found.schema.starts[-1])

    def space(self, found: Survey) -> Space:
        if isinstance(found.sums, Design) or (self.alpha and self.is_l1):
            return Scaled(found, self.fit_intercept, self.standardize)
        return Whitened(found, self.fit_intercept, self.reference, self.alpha > 0, self.standardize)

    def fields(
        self, rows: Rows, found: Survey, space: Space, intercept: float, coef: Floats
    ) -> dict[str, Any]:
        """Those of a `LinearFit`."""
        return {
            "coefs": np.array(coef, ndmin=2),
            "intercepts": np.array([intercept + rows.centre]),
            "reader": Reader(space.coding, rows.origin.drops_missing, self.unknown),
            "n_obs": found.n_obs,
            "n_dropped": found.n_dropped,
        }
