"""`fastreg.quantile`."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.faults import check_values
from fastreg.data.options import check_count
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.iterative.convex.rows import Rows
from fastreg.iterative.convex.setting import Setting
from fastreg.iterative.convex.space import Scaled
from fastreg.iterative.losses import Loss
from fastreg.iterative.quantile.reduction import solve
from fastreg.linear.fit import LinearFit
from fastreg.moments.coding import References

# Without a proven vertex, a duality gap below this share of the objective is still a solution.
NEGLIGIBLE_GAP = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class QuantileFit(LinearFit):
    """`objective` exceeds its minimum by at most `gap`, which is zero at a proven optimum."""

    quantile: float
    alpha: float
    objective: float
    gap: float
    n_iter: int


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
    rows.subtract(found.typical * setting.fit_intercept)
    batch = rows.batch
    assert batch is not None
    if found.n_obs < len(batch):
        batch = batch.take(np.flatnonzero(batch.weights))
    with setting.threads(found):
        space = setting.space(found)
        penalties, start = np.zeros(space.size), space.first_fit(rows.centre)
        if isinstance(space, Scaled):
            # Any penalty beyond the total weight holds its coordinate at zero.
            penalties = found.weight * np.minimum(setting.alpha * space.sizes, 2)
        if not np.isfinite(batch.predict(space.shift, space.expand(start))).all():
            check_values(batch.source)
        z, n_iter, gap = solve(batch, space, loss.parameter, penalties, start, max_iter)
        value = batch.sweep(loss, space.shift, space.expand(z)).value + penalties @ np.abs(z)
        fields = setting.fields(rows, found, space, *space.parameters(z))
    if gap > NEGLIGIBLE_GAP * (value + 1e-3 * found.weight * np.abs(z).max(initial=0)):
        warnings.warn(
            f"quantile regression stopped after {n_iter:,} iterations, with a duality gap of "
            f"{gap / value:.1e} of its objective; raise max_iter",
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
