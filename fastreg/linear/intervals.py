"""The width of intervals: their quantile, and the limits of predictions."""

import warnings
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.data.faults import check_values
from fastreg.data.inputs import whole
from fastreg.data.options import check_level
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.linear.second_pass import Intervals
from fastreg.linear.rowwise import RowMap

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult

# statsmodels takes `1 - level` in the same place.
LIKELY_AN_ALPHA = 0.1


@cache
def special() -> Any:
    """`scipy.special`, which is too slow to import before it is needed."""
    import scipy.special

    return scipy.special


@lru_cache(64)
def _lower_quantile(df: float, share: float) -> float:
    return float(special().stdtrit(df, share))


def t_quantile(df: float, level: float) -> float:
    """The half-width of a two-sided interval, in standard errors."""
    if (level := check_level(level)) <= LIKELY_AN_ALPHA:
        advice = f"for a {100 * (1 - level):g}% interval, pass {1 - level:g}"
        warnings.warn(f"level is the coverage, not its alpha; {advice}", stacklevel=2)
    return -_lower_quantile(df, (1 - level) / 2)


_UNWEIGHTED = np.ones(1)


def prediction_limits(
    fit: "OLSResult", rows: RowMap, source: Source, quantile: float, of_new_y: bool
) -> Floats:
    """The means, and lower and upper limits of them or of a new y; of shape (3, k, n)."""
    geometry, robust = fit.required_geometry(), fit.robust
    precisions = _UNWEIGHTED if of_new_y else None
    if of_new_y and source.weights is not None:
        check_values(source, fitting=False)
        precisions = np.asarray(whole(source.weights), np.float64)
    out = np.empty((3, len(fit.coefs), source.table.n_rows))
    aliases = geometry.alias_doubt, geometry.weight
    sandwich = (robust.meat, robust.undefined) if robust else (None, None)
    rows.run(Intervals, source, quantile, fit.sigmas, precisions, *aliases, *sandwich, out)
    return out
