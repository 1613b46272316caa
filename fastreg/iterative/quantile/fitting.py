"""`fastreg.quantile`."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.options import check_count
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.setting import Setting
from fastreg.iterative.convex.space import Scaled, Space
from fastreg.iterative.losses import Loss
from fastreg.iterative.quantile.reduction import is_long, solve
from fastreg.iterative.quantile.working_set import FEWEST_JOINING, solve_wide
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import LinearFit
from fastreg.linear.summary import number
from fastreg.moments.coding import References

# Without a proven vertex, a duality gap below this share of the objective is still a solution.
NEGLIGIBLE_GAP = 1e-12
WILD = 1e6  # standard deviations
# Least squares is no start if outliers make its errors this many times the usual spread of y.
SPOILT = 100


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class QuantileFit(LinearFit):
    """The result of `quantile`.

    `objective` exceeds its minimum by at most `gap`, which is zero at a proven optimum. `n_iter`
    counts the steps of the interior-point method.
    """

    quantile: float
    alpha: float
    objective: float
    gap: float
    n_iter: int

    _method: ClassVar[str] = "Quantile regression"

    def _facts(self, target: int) -> Iterator[tuple[str, str]]:
        yield "Quantile", number(self.quantile)
        yield "Objective", number(self.objective)
        if self.alpha:
            yield "Alpha", number(self.alpha)


def _has_wild_rows(rows: Rows, space: Space) -> bool:
    """Whether some row is far outside the sample that made the space, or is not finite."""
    batch = rows.batch
    assert batch is not None
    sizes = np.abs(batch.predict(space.shift, space.expand(np.ones(space.size))))
    counted = True if batch.weights is None else batch.weights > 0
    return not sizes.max(where=counted, initial=0) < WILD


@takes_turns
def quantile(
    X: Any,
    y: Any = None,
    quantile: float = 0.5,
    *,
    alpha: float = 0.0,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    max_iter: int = 200,
    categorical: ColumnNames = None,
    reference: References = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> QuantileFit:
    """Minimise the weighted mean of `max(q r, (q - 1) r)` over residuals r, plus `alpha |coef|₁`.

    This linear programme (Koenker and Bassett, 1978) is solved by an interior-point method, which
    stops at a vertex that meets the optimality conditions: a fit through as many rows as it has
    free parameters.

    Parameters
    ----------
    X : array, sparse matrix, data frame, scan or Dask collection
        A scan is read into memory.
    y : array of shape (n,), or the name of a column of X
    quantile : float, between 0 and 1
    alpha : float
        The L1 penalty, on scikit-learn's scale.
    standardize : bool
        Penalise the coefficients of unit-variance columns.

    `fastreg.ols` describes the other parameters.
    """
    if not isinstance(quantile, Real):
        raise ValueError(f"quantile must be a number between 0 and 1, not {quantile!r}")
    loss, max_iter = Loss("quantile", float(quantile)), check_count("max_iter", max_iter, 1)
    setting = Setting(alpha, fit_intercept, standardize, reference, unknown, is_l1=True)
    rows = Rows.read(X, y, sample_weight, categorical, missing).in_memory()
    found = setting.survey(rows)
    with setting.threads(found):
        space = setting.space(found)
    if found.is_sample and _has_wild_rows(rows, space):
        found = setting.survey(rows, may_sample=False)
        with setting.threads(found):
            space = setting.space(found)
    rows.subtract(found.typical * setting.fit_intercept)
    batch = rows.batch
    assert batch is not None
    if found.n_obs < len(batch):
        batch = batch.take(np.flatnonzero(batch.weights))
    penalties, start, q = np.zeros(space.size), space.start_about(rows.centre), loss.parameter
    if isinstance(space, Scaled):
        # Any penalty beyond the total weight holds its coordinate at zero.
        penalties = found.weight * np.minimum(setting.alpha * space.sizes, 2)
    is_wide = space.size > 2 * FEWEST_JOINING and not is_long(len(batch), space)
    if space.spread > SPOILT * found.deviation > 0:
        start[:] = 0
    with setting.threads(found):
        if is_wide and isinstance(space, Scaled):
            z, n_iter, gap, _ = solve_wide(batch, space, q, penalties, max_iter)
        else:
            z, n_iter, gap, _ = solve(batch, space, q, penalties, start, max_iter)
    value = batch.sweep(loss, space.shift, space.expand(z)).value + penalties @ np.abs(z)
    fields = setting.fields(rows, found, space, *space.parameters(z))
    if gap > NEGLIGIBLE_GAP * (value + 1e-3 * found.weight * np.abs(z).max(initial=0)):
        warnings.warn(
            f"quantile regression stopped after {n_iter:,} iterations, with a duality gap of "
            f"{gap / value:.1e} of its objective" + "; raise max_iter" * (n_iter >= max_iter),
            ConvergenceWarning,
            stacklevel=2,
        )
    return QuantileFit(
        **fields,
        quantile=loss.parameter,
        alpha=setting.alpha,
        objective=float(value / found.weight),
        gap=gap / found.weight,
        n_iter=n_iter,
    )
