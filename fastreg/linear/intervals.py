"""The width of intervals: their quantile, and the variance of predictions."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.faults import check_values
from fastreg.data.inputs import whole
from fastreg.data.options import check_level
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.linear.rowwise import Block, RowMap

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult


def t_quantile(df: float, level: float) -> float:
    """The half-width of a two-sided interval, in standard errors."""
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - check_level(level)) / 2))


def prediction_variances(fit: "OLSResult", source: Source, of_new_y: bool) -> Floats:
    """Of each row's fitted mean, or of a new y about it; of shape (k, n)."""
    variances = np.full((len(fit.coefs), source.table.n_rows), np.nan)
    if fit.df_resid <= 0:
        return variances
    geometry, robust = fit.required_geometry(), fit.robust

    def fill(_: None, block: Block) -> None:
        part, leverage = variances[:, block.start : block.stop], block.leverage
        # Rounding in an alias grows with the row's distance from the data.
        reach = np.sqrt(1 + leverage * geometry.weight)
        unknown = (np.abs(block.extra) > geometry.alias_doubt[:, None] * reach).any(axis=0)
        if robust is None:
            part[:] = fit.sigmas[:, None] ** 2 * leverage
        else:
            part[:] = np.maximum((robust.meat @ block.position * block.position).sum(axis=1), 0)
            unknown |= robust.depends_on_undefined(block.position.T)
        part[:, unknown] = np.nan

    RowMap(geometry, fit.reader.coding, source, geometry.factor.null, False).run(lambda: None, fill)
    if of_new_y:
        precision: Floats | float = 1
        if source.weights is not None:
            check_values(source, fitting=False)
            precision = whole(source.weights)
        with np.errstate(divide="ignore"):
            variances += fit.sigmas[:, None] ** 2 / precision
    return variances
