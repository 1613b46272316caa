"""A short cut for small plain arrays, where the Python of the general route would dominate.

It declines whatever is unusual or wrong, so that the general route handles or explains it.
"""

from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from fastreg.data.arrays import READABLE
from fastreg.data.lazy import cached_property
from fastreg.data.schema import Schema
from fastreg.data.threads import SMALLEST_THREADED_FACTOR
from fastreg.kernels.small import fit_small
from fastreg.kernels.table import Table
from fastreg.linear.fit import LinearFit, Reader
from fastreg.linear.geometry import Geometry
from fastreg.linear.ols_result import OLSResult
from fastreg.moments.coding import Coding
from fastreg.moments.equations import LARGEST_DOUBLE_INFLATION, Equations, Factor
from fastreg.moments.running import Training
from fastreg.moments.sums import Sums

Frozen = TypeVar("Frozen")

# Beyond this, double-double sums cost more than the Python of the general route.
MOST_PRODUCTS = 1e6


class DeferredGeometry(Geometry):
    """Rebuilds the equations from the sums if inference goes beyond standard errors."""

    _sums: Sums

    @cached_property
    def equations(self) -> Equations:
        return Equations.from_sums(self._sums, self.has_intercept)

    @cached_property
    def factor(self) -> Factor:
        return self.equations.factor


@lru_cache(SMALLEST_THREADED_FACTOR)
def plain_reader(n_columns: int) -> Reader:
    return Reader(Coding(Schema(n_columns)))


def assemble(kind: type[Frozen], **fields: Any) -> Frozen:
    """A frozen dataclass, without the cost of its `__init__`."""
    instance = object.__new__(kind)
    object.__setattr__(instance, "__dict__", fields)
    return instance


def _fit(X: Any, y: Any, weights: Any, fit_intercept: Any, alpha: float) -> Any:
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in READABLE:
        return None
    n, p = X.shape
    if not 0 < p < min(n, SMALLEST_THREADED_FACTOR) or n * (p + 1) * (p + 3) > 2 * MOST_PRODUCTS:
        return None
    for vector in (y,) if weights is None else (y, weights):
        if type(vector) is not np.ndarray or vector.shape != (n,) or vector.dtype not in READABLE:
            return None
    if type(fit_intercept) is not bool:
        return None
    found = fit_small(Table(n, (X,), (y,), weights), fit_intercept, alpha, LARGEST_DOUBLE_INFLATION)
    if found is None:
        return None
    shift, finished, values = found
    values.setflags(write=False)
    return Training(
        plain_reader(p).coding.schema, Sums(shift, *finished), weights is not None
    ), values


def small_ols(X: Any, y: Any, weights: Any, fit_intercept: Any) -> OLSResult | None:
    found = _fit(X, y, weights, fit_intercept, 0.0)
    if found is None:
        return None
    training, values = found
    p, sums = X.shape[1], training.sums
    return assemble(
        OLSResult,
        coefs=values[:, 1 : 1 + p],
        intercepts=values[:, 0],
        parameter_errors=values[:, 1 + p : -2],
        residual_squares=values[:, -2],
        total_squares=values[:, -1],
        reader=plain_reader(p),
        n_obs=sums.n_obs,
        training=training,
        rank=p,
        has_intercept=fit_intercept,
        weight_type=None if weights is None else "precision",
        log_weights=sums.log_weights,
        geometry=assemble(
            DeferredGeometry,
            _sums=sums,
            weight=sums.products.item(0),
            has_intercept=fit_intercept,
        ),
    )


def small_ridge(X: Any, y: Any, weights: Any, fit_intercept: Any, alpha: Any) -> LinearFit | None:
    if not isinstance(alpha, float | int) or not 0 <= alpha < 1e290:
        return None
    found = _fit(X, y, weights, fit_intercept, alpha)
    if found is None:
        return None
    training, values = found
    p = X.shape[1]
    return assemble(
        LinearFit,
        coefs=values[:, 1 : 1 + p],
        intercepts=values[:, 0],
        reader=plain_reader(p),
        n_obs=training.sums.n_obs,
        training=training,
    )
