"""A short cut for small plain arrays, as `linear.small` has for least squares."""

from typing import Any

import numpy as np

from fastreg.data.arrays import READABLE, is_plain
from fastreg.kernels.lasso.small_net import fit_small
from fastreg.kernels.table import Table
from fastreg.linear.lasso.penalty import SMALLEST_GAP
from fastreg.linear.lasso.results import LassoFit
from fastreg.linear.small import assemble, plain_reader
from fastreg.moments.accumulate import FEW_PRODUCTS
from fastreg.moments.running import Training
from fastreg.moments.sums import Sums

NUMBERS = (float, int)
MOST_COLUMNS = 64


def small_lasso(
    X: Any,
    y: Any,
    weights: Any,
    fit_intercept: Any,
    alpha: Any,
    l1_ratio: Any,
    positive: Any,
    tol: Any,
    max_iter: Any,
) -> LassoFit | None:
    """None for whatever is unusual or wrong, so that the general route handles or explains it."""
    if not (
        (isinstance(alpha, NUMBERS) and 0 <= alpha < 1e100)
        and (isinstance(l1_ratio, NUMBERS) and 0 <= l1_ratio <= 1)
        and (isinstance(tol, NUMBERS) and SMALLEST_GAP <= tol <= 1)
        and (type(max_iter) is int and 0 < max_iter < 2**62)
        and type(fit_intercept) is type(positive) is bool
        and (type(X) is np.ndarray and X.ndim == 2 and X.dtype in READABLE)
    ):
        return None
    n, p = X.shape
    if not (
        (p <= MOST_COLUMNS and 0 < n * p * (p + 4) <= 2 * FEW_PRODUCTS)
        and is_plain(y, (n,))
        and (weights is None or is_plain(weights, (n,)))
    ):
        return None
    table = Table(n, (X,), (y,), weights)
    l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
    found = fit_small(table, fit_intercept, l1, l2, positive, tol, max_iter)
    if found is None:
        return None
    shift, finished, values, n_iter = found
    values[0, -1] = alpha
    values.setflags(write=False)
    reader = plain_reader(p)
    return assemble(
        LassoFit,
        coefs=values[:, :p],
        intercepts=values[:, p],
        gaps=values[:, -2],
        alphas=values[:, -1],
        iterations=np.array([n_iter]),
        reader=reader,
        n_obs=finished[1],
        training=Training(reader.coding.schema, Sums(shift, *finished), weights is not None),
    )
