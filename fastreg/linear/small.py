"""Short cuts for well-conditioned fits of few columns, where Python would take most of the time.

They decline whatever is unusual or wrong, so that the general route handles or explains it.
"""

from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from fastreg.data.lazy import cached_property
from fastreg.data.plain import plain_schema, plain_source
from fastreg.data.threads import SMALLEST_THREADED_FACTOR, serial_blas
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.linear.plain_fit import fit_plainly
from fastreg.kernels.sums import first_out_of_range
from fastreg.linear.fit import LinearFit, Reader, frozen
from fastreg.linear.geometry import Geometry
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.primal import solve_penalised
from fastreg.moments.accumulate import few_sums
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations, Factor, largest_inflation
from fastreg.moments.running import Training
from fastreg.moments.sums import Sums

Frozen = TypeVar("Frozen")

MOST_PLAIN_FEATURES = 200
# From here on, the inverse that refines a solution costs more than the rest of a ridge solve.
FEWEST_FEATURES_WITHOUT_INVERSE = 40
# Beyond this, double-double sums cost more than the Python of the general route.
MOST_PRODUCTS = 5e5


class DeferredGeometry(Geometry):
    """Has the whitener, and rebuilds the equations from the sums if inference needs more."""

    _sums: Sums
    _features: Integers | None
    _vectors: Floats

    @cached_property
    def equations(self) -> Equations:
        return Equations.from_sums(self._sums, self.has_intercept, self._features)

    @cached_property
    def factor(self) -> Factor:
        return self.equations.factor

    @cached_property
    def centres(self) -> Floats:
        return self._vectors[:2]

    @cached_property
    def noise(self) -> Floats:
        return self._vectors[3]

    @cached_property
    def aliases(self) -> Floats:
        return self.whitener[:0]


@lru_cache(256)
def plain_reader(n_columns: int, n_targets: int | None = None) -> Reader:
    """For arrays. Without `n_targets`, y is a vector."""
    return Reader(Coding(plain_schema(n_columns, n_targets)))


def assemble(kind: type[Frozen], **fields: Any) -> Frozen:
    """A frozen dataclass, without the cost of its `__init__`."""
    instance = object.__new__(kind)
    object.__setattr__(instance, "__dict__", fields)
    return instance


def _small_sums(X: Any, y: Any, weights: Any, fit_intercept: Any) -> tuple[Training, Reader] | None:
    """None unless the arguments are small plain arrays of matching shapes."""
    if type(fit_intercept) is not bool or (source := plain_source(X, y, weights)) is None:
        return None
    n, p = X.shape
    if p >= n or (p + 1) * (n * (p + 1) / 2 + y.size) > MOST_PRODUCTS:
        return None
    training = Training(source.schema, few_sums(source.table), weights is not None)
    return training, plain_reader(p, *y.shape[1:])


def _solve(
    sums: Sums, centre: bool, features: Integers | None, alpha: float, n_obs: float
) -> tuple[Floats, Floats, Floats] | None:
    p = sums.products.shape[2] - 2 if features is None else len(features)
    if n_obs <= 0 or p > MOST_PLAIN_FEATURES:
        return None
    job = sums.products, sums.shift, centre, features, alpha, n_obs - p - centre
    if p < SMALLEST_THREADED_FACTOR:
        return fit_plainly(*job, largest_inflation(p))
    with serial_blas():
        return fit_plainly(*job, largest_inflation(p))


def plain_ols(
    sums: Sums, reader: Reader, has_intercept: bool, n_obs: float, **fields: Any
) -> OLSResult | None:
    """`fields` are the result's `training`, `weight_type`, `log_weights` and any others."""
    features = reader.coding.features
    if (found := _solve(sums, has_intercept, features, 0.0, n_obs)) is None:
        return None
    values, vectors, whitener = found
    p = len(whitener)
    return assemble(
        OLSResult,
        coefs=values[:, 1 : 1 + p],
        intercepts=values[:, 0],
        parameter_errors=values[:, 1 + p : -2],
        residual_squares=values[:, -2],
        total_squares=values[:, -1],
        reader=reader,
        n_obs=n_obs,
        rank=p,
        has_intercept=has_intercept,
        geometry=assemble(
            DeferredGeometry,
            _sums=sums,
            _features=features,
            _vectors=vectors,
            whitener=whitener,
            weight=sums.products.item(0),
            has_intercept=has_intercept,
        ),
        **fields,
    )


def small_ols(X: Any, y: Any, weights: Any, fit_intercept: Any) -> OLSResult | None:
    if (found := _small_sums(X, y, weights, fit_intercept)) is None:
        return None
    training, reader = found
    sums = training.sums
    return plain_ols(
        sums,
        reader,
        fit_intercept,
        sums.n_obs,
        training=training,
        weight_type="precision" if training.weighted else None,
        log_weights=sums.log_weights,
    )


def _ridge_solution(sums: Sums, centre: bool, alpha: float) -> tuple[Floats, Floats] | None:
    p = sums.n_features
    if p < FEWEST_FEATURES_WITHOUT_INVERSE:
        found = _solve(sums, centre, None, alpha, sums.n_obs)
        return None if found is None else (found[0][:, 1 : 1 + p], found[0][:, 0])
    if not (alpha and sums.n_obs) or first_out_of_range(sums.products) >= 0:
        return None
    solved = solve_penalised(Equations.from_sums(sums, centre), np.full(p, float(alpha)))
    return None if solved is None else (frozen(solved[0]), frozen(solved[1]))


def small_ridge(X: Any, y: Any, weights: Any, fit_intercept: Any, alpha: Any) -> LinearFit | None:
    if not isinstance(alpha, float | int) or not 0 <= alpha < 1e290:
        return None
    if (found := _small_sums(X, y, weights, fit_intercept)) is None:
        return None
    training, reader = found
    if (solved := _ridge_solution(training.sums, fit_intercept, alpha)) is None:
        return None
    return assemble(
        LinearFit,
        coefs=solved[0],
        intercepts=solved[1],
        reader=reader,
        n_obs=training.sums.n_obs,
        training=training,
    )
