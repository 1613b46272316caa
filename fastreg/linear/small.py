"""Fits of full rank from well-conditioned sums or a few rows, in one call of a kernel.

They decline whatever is unusual, so that `primal` handles it.
"""

from typing import Any

from fastreg.data.decompositions import cholesky_step
from fastreg.data.lazy import cached_property
from fastreg.data.source import plain_schema, plain_source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.linear.definite import FEW_RIGHTS
from fastreg.kernels.linear.few_rows import solve_rows
from fastreg.kernels.linear.plain_fit import fit_plainly
from fastreg.linear.fit import Frozen, Reader, numeric_reader, with_fields
from fastreg.linear.geometry import Geometry
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.primal import LARGEST_CONDITION
from fastreg.moments.accumulate import few_sums
from fastreg.moments.equations import Equations, Factor, largest_inflation
from fastreg.moments.running import FewRows
from fastreg.moments.sums import Sums

# Beyond this, one call could keep Ctrl-C waiting.
MOST_PLAIN_FEATURES = 1000
# Beyond this, double-double sums cost more than the Python of the general route.
MOST_PRODUCTS = 5e5

AT_A_BOUND = (
    "positive=True holds some coefficients at zero, where normal theory does not apply; "
    "fit the other columns without it for errors that are conditional on that choice"
)


class DeferredGeometry(Geometry):
    """Has the whitener or the rows, and builds the equations if inference needs more."""

    _rows: FewRows
    _features: Integers | None

    @cached_property
    def _sums(self) -> Sums:
        return self._rows.sums

    @cached_property
    def equations(self) -> Equations:
        return Equations.from_sums(self._sums, self.has_intercept, self._features)

    @cached_property
    def factor(self) -> Factor:
        return self.equations.factor


def plain_reader(n_columns: int, n_targets: int | None = None) -> Reader:
    """For arrays. Without `n_targets`, y is a vector."""
    return numeric_reader(plain_schema(n_columns, n_targets), False, "average")


def assemble(kind: type[Frozen], **fields: Any) -> Frozen:
    return with_fields(kind, fields)


def plain_solution(
    sums: Sums, centre: bool, features: Integers | None, alpha: float, positive: bool, n_obs: float
) -> tuple[Floats, Floats, Floats | None] | None:
    """What `fit_plainly` returns."""
    products = sums.products
    p = products.shape[2] - 2 if features is None else len(features)
    if n_obs <= 0 or p > MOST_PLAIN_FEATURES:
        return None
    df, limit = n_obs - p - centre, largest_inflation(p)
    return fit_plainly(products, sums.shift, centre, features, alpha, df, limit, positive)


def rows_solution(
    rows: FewRows, centre: bool, features: Integers | None, alpha: float, standardize: bool = False
) -> Floats | None:
    """What `solve_rows` returns."""
    job = rows.block, rows.shift, rows.n_features, centre, features, alpha, standardize
    if rows.schema.n_targets <= FEW_RIGHTS:
        return solve_rows(*job, LARGEST_CONDITION)
    return cholesky_step(min(rows.block.shape), solve_rows, *job, LARGEST_CONDITION)


def plain_ols(sums: Sums, positive: bool, fields: dict[str, Any]) -> OLSResult | None:
    """`fields` are those of the result that do not depend on the solution; it keeps them."""
    features, centre = fields["reader"].coding.features, fields["has_intercept"]
    if (found := plain_solution(sums, centre, features, 0.0, positive, fields["n_obs"])) is None:
        return None
    values, vectors, whitener = found
    p = fields["rank"] = values.shape[1] // 2 - 2
    fields["coefs"], fields["intercepts"] = values[:, 1 : 1 + p], values[:, 0]
    fields["residual_squares"], fields["total_squares"] = values[:, -2], values[:, -1]
    if whitener is None:
        fields["geometry"], fields["no_inference"] = None, AT_A_BOUND
        return with_fields(OLSResult, fields)
    known = {
        "_sums": sums,
        "_features": features,
        "centres": vectors,
        "noise": vectors[3],
        "whitener": whitener,
        "aliases": whitener[:0],
        "weight": sums.products.item(0),
        "has_intercept": centre,
    }
    fields["geometry"] = with_fields(DeferredGeometry, known)
    fields["parameter_errors"] = values[:, 1 + p : -2]
    return with_fields(OLSResult, fields)


def small_ols(X: Any, y: Any, weights: Any, fit_intercept: bool) -> OLSResult | None:
    """For plain arrays; None where `ols` would take another route, or refuse them."""
    if (source := plain_source(X, y, weights)) is None:
        return None
    sums = few_sums(source.table)
    fields = {
        "reader": numeric_reader(source.schema, False, "average"),
        "n_obs": sums.n_obs,
        "has_intercept": fit_intercept,
        "weight_type": None if weights is None else "precision",
        "log_weights": sums.log_weights,
    }
    return plain_ols(sums, False, fields)
