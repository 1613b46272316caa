"""R² of any estimator's predictions, on rows in memory or in a scan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg.data.faults import check_values, refuse_no_rows
from fastreg.data.inputs import Numeric
from fastreg.data.passes import sum_rows
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.packer import read_block, sample_shift


class Errors(NamedTuple):
    """Weighted, for each target."""

    weight: float
    means: Floats
    total_squares: Floats
    residual_squares: Floats


def errors_of(
    predictions: Floats, targets: list[Numeric], weights: Numeric | None, drops_missing: bool
) -> Errors | None:
    """None if no row counts. With `drops_missing`, nor does one that lacks y or a prediction."""
    n_rows, k = len(predictions), predictions.shape[1] if predictions.ndim == 2 else 1
    schema = Schema(k, n_targets=k, single_target=predictions.ndim == 1)
    source = Source(schema, n_rows, [predictions], targets, weights, drops_missing)
    table = source.table
    if table.n_targets != k:
        raise ValueError(f"y has {table.n_targets} columns, but the model has {k}")
    shift = sample_shift(table, False)
    shift[1 : 1 + k] = shift[1 + k :]

    def term(start: int, stop: int) -> Floats:
        block = read_block(table, start, stop, shift, weigh=True)
        roots, y = block[:, :1], block[:, 1 + k :]
        with np.errstate(invalid="ignore"):
            residuals = y - block[:, 1 : 1 + k]
        pairs = (roots, roots), (roots, y), (y, y), (residuals, residuals)
        return np.concatenate([np.einsum("it,it->t", *pair) for pair in pairs])

    sums = sum_rows(n_rows, 1000 * k, term)
    if not np.isfinite(sums).all():
        check_values(source, fitting=False)
    weight, (totals, squares, residual_squares) = float(sums[0]), sums[1:].reshape(3, k)
    if not weight:
        return None
    means = shift[1 + k :] + totals / weight
    return Errors(weight, means, squares - totals**2 / weight, residual_squares)


def r2(parts: Sequence[Errors | None]) -> float:
    """The mean over the targets. As in scikit-learn, a constant one scores 1 if met, else 0."""
    if not (used := [part for part in parts if part is not None]):
        refuse_no_rows(0, False)
    weights, means, totals, residuals = map(np.array, zip(*used, strict=True))
    means -= means[0]
    means -= weights @ means / weights.sum()
    total, residual = totals.sum(axis=0) + weights @ means**2, residuals.sum(axis=0)
    lost = np.divide(residual, total, out=1.0 * (residual > 0), where=total > 0)
    return float(1 - lost.sum() / len(lost))
