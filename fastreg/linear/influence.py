"""How much each row sways a least-squares fit."""

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fastreg.data.scan import Scan
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.linear.second_pass import Influences
from fastreg.linear.fit import with_fields
from fastreg.linear.rowwise import RowMap

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult


@dataclass(frozen=True, eq=False)
class Influence:
    """How much each row sways a fit: a value for each row, and but for `leverage` each target.

    Dropped rows have leverage 0 and are otherwise NaN. A row of leverage 1 has residual 0, and NaN
    for the rest. Under frequency weights, values are those of one repeat of the row.
    """

    leverage: Floats
    residuals: Floats
    standardized_residuals: Floats  # divided by their own estimated standard deviation
    studentized_residuals: Floats  # the same, with sigma estimated from the other rows
    cooks_distance: Floats
    loo_residuals: Floats  # from the fit that leaves the row out


_FIELDS = tuple(enumerate(field.name for field in fields(Influence)))
# The values; and each thread's rows used, total leverage and residual sums.
_Measured: TypeAlias = tuple[list[Floats], list[list[float]]]


def influence(fit: "OLSResult", rows: Source | Scan) -> Influence:
    schema, k, counted = fit.reader.coding.schema, len(fit.coefs), fit.weight_type == "frequency"
    geometry, df = fit.required_geometry(), fit.df_resid
    scales = fit.residual_squares.tolist(), geometry.noise.tolist()[-k:]

    def measure(source: Source, _: int) -> _Measured:
        out = np.empty((1 + 5 * k, source.table.n_rows))
        mapped = RowMap.of(fit, source.table.n_sparse > 0)
        passes = mapped.run(Influences, source, *scales, df, counted, out)
        return [out], [[each.n_used, *each.sums] for each in passes]

    parts, tallies = rows.reduce(
        measure, lambda a, b: (a[0] + b[0], a[1] + b[1]), schema, spare=True, numbered=False
    )
    n_used, leverage, *squares = tallies[0] if len(tallies) == 1 else np.sum(tallies, 0)
    size = fit.has_intercept + geometry.whitener.shape[1]
    if (
        (not counted and n_used != fit.n_obs)
        or abs(leverage - size) > 1e-3 * size
        or _differ(fit, squares, scales[0])
    ):
        raise ValueError("influence needs the X, y and sample_weight that the model was fitted on")
    values = np.hstack(parts) if len(parts) > 1 else parts[0]
    columns = values if schema.single_target else [values[0], *values[1:].reshape(5, k, -1).mT]
    return with_fields(Influence, {name: columns[at] for at, name in _FIELDS})


def _differ(fit: "OLSResult", found: list[float], expected: list[float]) -> bool:
    """Whether a target's residual sum is not the fit's own, beyond rounding."""
    for target, squares in enumerate(expected):
        excess = abs(math.sqrt(found[target]) - math.sqrt(squares)) - 1e-4 * math.sqrt(squares)
        if excess > 0:
            carried = np.abs(fit.coefs[target]) * fit.required_geometry().feature_noise
            if excess > 10 * (fit.target_noise[target] + carried.sum()):
                return True
    return False
