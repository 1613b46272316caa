"""An upper estimate of the noise in y, from the data alone."""

import numpy as np

from fastreg.assess.refits import ignoring_unseen_levels
from fastreg.assess.rows import Rows, take
from fastreg.data.blas_threads import serial_blas
from fastreg.data.source import training_source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.packer import read_block
from fastreg.linear.ols import ols
from fastreg.linear.ols_result import OLSResult
from fastreg.moments.moments import Moments

MOST_NEIGHBOURS = 3000
MOST_COLUMNS = 1000
ROWS_AT_ONCE = 32
# In standard deviations. It gives tied rows different neighbours.
JITTER = 1e-5


def residual_variance(moments: Moments) -> tuple[float, OLSResult | None]:
    """Of least squares, and its fit; infinite and None if there are too few rows for one."""
    if moments.sums.n_features > min(MOST_COLUMNS, moments.n_obs / 2 - 1):
        return np.inf, None
    fit = ols(moments)
    return np.mean(fit.residual_squares) / moments.total_weight * fit.n_obs / fit.df_resid, fit


def _nearest(points: Floats) -> Integers:
    """Each row's nearest other row, which has the largest `x'z - z'z / 2`."""
    left = np.column_stack([points, np.ones(len(points))])
    right = np.vstack([points.T, np.square(points).sum(axis=1) / -2])
    nearest = np.empty(len(points), np.int64)
    with serial_blas():
        for start in range(0, len(points), ROWS_AT_ONCE):
            scores = left[start : start + ROWS_AT_ONCE] @ right
            np.fill_diagonal(scores[:, start:], -np.inf)
            nearest[start : start + ROWS_AT_ONCE] = scores.argmax(axis=1)
    return nearest


def noise_ceiling(data: Rows, random: np.random.Generator) -> float:
    """The residual variance of least squares, less the share that nearby rows have in common.

    Half the squared difference between neighbours' residuals is noise plus what the mean of y
    changes between them (Rice, 1984). Infinite if X is wide, or is no table of numbers and levels.
    """
    try:
        if training_source(data.X, data.y).table.n_features > MOST_COLUMNS:
            return np.inf
        moments = Moments.from_data(data.X, data.y, data.weights, missing="drop")
        variance, fit = residual_variance(moments)
    except (TypeError, ValueError):
        return np.inf
    if fit is None:
        return np.inf
    rows = np.flatnonzero(data.weights_of(slice(None)))
    rows = np.sort(random.choice(rows, min(len(rows), MOST_NEIGHBOURS), replace=False))
    with ignoring_unseen_levels():
        residuals = data.targets[rows] - fit.predict(take(data.X, rows)).reshape(len(rows), -1)
    complete = np.isfinite(residuals).all(axis=1)
    rows, own = rows[complete], residuals[complete]
    if len(rows) < 2:
        return variance

    table = training_source(take(data.X, rows), data.y[rows], is_batch=True).table
    points = read_block(table, 0, len(rows))[:, 1 : 1 + table.n_features]
    points = (points - points.mean(axis=0)) / np.where(np.ptp(points, 0), points.std(axis=0), 1)
    nearest = _nearest(points + JITTER * random.random(points.shape))
    other, weights = own[nearest], data.weights_of(rows)
    pairs = np.sqrt(weights * weights[nearest])[:, None]
    spread = np.sum(pairs * (own**2 + other**2)) / 2
    shared = np.sum(pairs * own * other) / (spread or 1)
    # Two standard errors of a correlation, where many pairs are counted twice.
    return float(variance * (1 - shared if shared > 2 * np.sqrt(2 / len(rows)) else 1))
