"""How much each row sways a least-squares fit."""

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastreg.data.scan import Scan
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.linear.geometry import Geometry
from fastreg.linear.rowwise import FULL_LEVERAGE, Block, residual_map
from fastreg.moments.equations import row_norms

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult


@dataclass(frozen=True, eq=False)
class Influence:
    """One value for each row, and for each target except in `leverage`.

    Dropped rows have leverage 0 and are otherwise NaN. A row of leverage 1 has residual 0, and NaN
    for the rest. Under frequency weights, values are those of one repeat of the row.
    """

    leverage: Floats
    residuals: Floats
    standardized_residuals: Floats  # divided by their own estimated standard deviation
    studentized_residuals: Floats  # the same, with sigma estimated from the other rows
    cooks_distance: Floats
    loo_residuals: Floats  # from the fit that leaves the row out


def _by_row(fit: "OLSResult", geometry: Geometry, source: Source) -> Floats:
    """For each row: the root of its weight, its leverage, then its weighted residuals."""
    values = np.empty((2 + len(fit.coefs), source.table.n_rows))
    roots, leverage, weighted = values[0], values[1], values[2:]

    def keep(_: None, block: Block) -> None:
        span = slice(block.start, block.stop)
        roots[span], leverage[span], weighted[:, span] = block.roots, block.leverage, block.extra

    residual_map(geometry, fit.reader.coding, source, fit.coefs).run(lambda: None, keep)
    return values


def influence(fit: "OLSResult", geometry: Geometry, rows: Source | Scan) -> Influence:
    schema, size = fit.reader.coding.schema, geometry.basis.shape[1]
    parts = rows.reduce(
        lambda source, _: [_by_row(fit, geometry, source)],
        operator.add,
        schema,
        spare=True,
        numbered=False,
    )
    values = np.hstack(parts) if len(parts) > 1 else parts[0]
    roots, leverage, weighted = values[0], values[1], values[2:]
    noise = fit.target_noise + np.einsum("tj,j->t", np.abs(fit.coefs), geometry.feature_noise)
    expected = np.sqrt(fit.residual_squares)
    if (
        (fit.weight_type != "frequency" and np.count_nonzero(roots) != fit.n_obs)
        or abs(leverage.sum() - size) > 1e-3 * size
        or (np.abs(row_norms(weighted) - expected) > 1e-4 * expected + 10 * noise).any()
    ):
        raise ValueError("influence needs the X, y and sample_weight that the model was fitted on")

    with np.errstate(divide="ignore", invalid="ignore"):
        residuals = weighted / roots
        if fit.weight_type == "frequency":
            weighted = residuals
            np.divide(leverage, roots**2, out=leverage, where=roots > 0)
        full = (leverage > FULL_LEVERAGE) & (roots > 0)
        leverage[full] = np.where(leverage[full] < 2 - FULL_LEVERAGE, 1, leverage[full])
        room = np.where(full | (roots == 0), np.nan, 1 - leverage)
        residuals[:, full] = 0
        sigmas = np.where(fit.is_exact, np.nan, fit.sigmas)
        standardized = weighted / (sigmas[:, None] * np.sqrt(room))
        squares = standardized**2
        df = fit.df_resid
        others = np.maximum(df - squares, 0) / (df - 1) if df > 1 else np.nan
        per_target = (
            residuals,
            standardized,
            standardized / np.sqrt(others),
            squares * (leverage / (room * size)),
            residuals / room,
        )
    return Influence(leverage, *(schema.per_target(each).T for each in per_target))
