"""Short cuts for well-conditioned fits of few columns, where Python would take most of the time.

They decline whatever is unusual or wrong, so that the general route handles or explains it.
"""

from functools import lru_cache
from typing import Any, TypeVar

from fastreg.data.lazy import cached_property
from fastreg.data.plain import plain_schema, plain_source
from fastreg.data.source import Source
from fastreg.data.threads import SMALLEST_THREADED_FACTOR, serial_blas
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.linear.plain_fit import fit_plainly
from fastreg.linear.fit import LinearFit, Reader
from fastreg.linear.geometry import Geometry
from fastreg.linear.ols_result import OLSResult
from fastreg.moments.accumulate import FEW_PRODUCTS, few_sums
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations, Factor, largest_inflation
from fastreg.moments.running import Training
from fastreg.moments.sums import Sums

Frozen = TypeVar("Frozen")

MOST_PLAIN_FEATURES = 200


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


def small_rows(X: Any, y: Any, weights: Any, fit_intercept: Any) -> tuple[Source, Reader] | None:
    """None unless the arguments are small plain arrays of matching shapes."""
    if type(fit_intercept) is not bool or (source := plain_source(X, y, weights)) is None:
        return None
    n, p = X.shape
    if p >= n or (p + 1) * (n * (p + 1) / 2 + y.size) > FEW_PRODUCTS:
        return None
    return source, plain_reader(p, *y.shape[1:])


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


def small_ols(source: Source, reader: Reader, fit_intercept: bool) -> OLSResult | None:
    sums, weighted = few_sums(source.table), source.weights is not None
    return plain_ols(
        sums,
        reader,
        fit_intercept,
        sums.n_obs,
        training=Training(source.schema, sums, weighted),
        weight_type="precision" if weighted else None,
        log_weights=sums.log_weights,
    )


def small_ridge(
    source: Source, reader: Reader, fit_intercept: bool, alpha: Any
) -> LinearFit | None:
    if not isinstance(alpha, float | int) or not 0 <= alpha < 1e290:
        return None
    sums = few_sums(source.table)
    if (found := _solve(sums, fit_intercept, None, alpha, sums.n_obs)) is None:
        return None
    return assemble(
        LinearFit,
        coefs=found[0][:, 1 : 1 + source.schema.n_inputs],
        intercepts=found[0][:, 0],
        reader=reader,
        n_obs=sums.n_obs,
        training=Training(source.schema, sums, source.weights is not None),
    )
