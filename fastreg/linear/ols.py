"""Ordinary and weighted least squares."""

from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.data.design import Design
from fastreg.data.options import check_choice, check_flag
from fastreg.data.scan import Scan
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import Reader, frozen, with_fields
from fastreg.linear.geometry import Geometry
from fastreg.linear.iterative import ITERATIVE_SOLVERS, solve_iteratively
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.primal import (
    factor_by_svd,
    positive_supports,
    solve,
    solve_on_supports,
    solve_positive,
)
from fastreg.linear.problem import LARGEST_EASY_FACTOR, Problem, Route
from fastreg.linear.sandwich import COV_TYPES, CovType, read_groups, sandwich
from fastreg.linear.small import AT_A_BOUND, DeferredGeometry, plain_ols, rows_solution
from fastreg.moments.coding import References, against_references
from fastreg.moments.running import FewRows, Training
from fastreg.moments.sums import Sums

Solver: TypeAlias = Literal[
    "auto", "cholesky", "qr", "svd", "newton", "cg", "lsmr", "lbfgs", "bfgs", "gd"
]
WeightType: TypeAlias = Literal["precision", "frequency"]

SOLVERS = ("auto", "cholesky", "qr", "svd", "newton", *ITERATIVE_SOLVERS)
CHOLESKY_SOLVERS = ("auto", "cholesky", "newton")


@takes_turns
def ols(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    solver: Solver = "auto",
    *,
    positive: bool = False,
    cov_type: CovType = "classical",
    groups: Any = None,
    weight_type: WeightType = "precision",
    categorical: ColumnNames = None,
    reference: References = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> OLSResult:
    """Minimise `sum(sample_weight * (y - intercept - X @ coef)**2)`.

    If several solutions tie, the one with the least `|coef|` is returned.

    Parameters
    ----------
    X : array, sparse matrix, data frame, scan or Moments
        Text and categorical columns of a frame become indicator columns.
    y : array of shape (n,) or (n, k), or the name of a column of X
    sample_weight : array of shape (n,), or the name of a column of X
    fit_intercept : bool
    solver : {"auto", "cholesky", "qr", "svd", "newton", "cg", "lsmr", "lbfgs", "bfgs", "gd"}
        "cholesky" factors the cross-products, in double-double precision if X is ill conditioned.
        "qr" first compresses the rows by Householder reflections, and "svd" then decomposes that
        factor. "auto" is "cholesky", or LSMR where X is too large to factor. "newton" is
        "cholesky" too, being one step here. The others iterate, and give no standard errors.
    positive : bool
        Allow no negative coefficient.
    cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster"}
        All but the first take a second pass over the rows.
    groups : array of shape (n,), or the name of a column of X
        The cluster of each row, for `cov_type="cluster"`.
    weight_type : {"precision", "frequency"}
        Whether inference counts a weighted row once, as R does, or as that many repeats.
    categorical : names or positions of columns
        Numeric columns to treat as categories.
    reference : mapping from column to level
        The level that gets no coefficient; by default the first declared, else the first sorted.
    missing : {"error", "drop"}
        What to do with a row that holds a NaN or null number.
    unknown : {"average", "error"}
        What `predict` does with a level that the fit never saw.
    """
    robust = None
    if type(cov_type) is not str or cov_type != "classical" or groups is not None:
        check_choice("cov_type", cov_type, COV_TYPES)
        if (groups is None) == (cov_type == "cluster"):
            raise ValueError('groups and cov_type="cluster" must be given together')
        robust = f"cov_type={cov_type!r}"
    check_choice("solver", solver, SOLVERS)
    check_choice("weight_type", weight_type, ("precision", "frequency"))
    problem = Problem(
        X,
        y,
        sample_weight,
        fit_intercept,
        categorical,
        missing,
        unknown,
        groups,
        second_pass=robust,
    )
    if robust is not None:
        rows = problem.rows_again(robust)
        clusters = _clusters(groups, X, rows)
    positive = positive is not False and check_flag("positive", positive)
    route = choose_route(problem, solver, "positive=True" if positive else robust)
    job = problem, solver, positive, weight_type, reference
    fit = None
    if solver in CHOLESKY_SOLVERS and not positive:
        fit = _interpolate(problem, weight_type, reference, route == "primal")
    if fit is None and route != "primal":
        fit = _fit_without_cross_products(*job, route == "dual")
    fit = fit or _fit_cross_products(*job)
    if robust is None or fit.geometry is None:
        return fit
    # No one else has seen the fit yet.
    vars(fit)["robust"] = sandwich(fit, rows, cov_type, clusters)
    vars(fit).pop("parameter_errors", None)
    return fit


def _clusters(groups: Any, X: Any, rows: Source | Scan) -> Integers | None:
    """None for a scan, whose batches hold their own."""
    if groups is None or not isinstance(rows, Source):
        return None
    return read_groups(groups, X, rows.table.n_rows)


def choose_route(problem: Problem, solver: Solver, needs_factor: str | None) -> Route:
    """`needs_factor` names an option that no iterative solver provides."""
    if solver not in ITERATIVE_SOLVERS:
        return problem.route(solver != "auto" or needs_factor is not None)
    if needs_factor is not None:
        raise ValueError(f'{needs_factor} needs a direct solver such as "auto", not {solver!r}')
    problem.rows(f"solver={solver!r}")
    return "iterative"


def _fields(
    problem: Problem, rows: Sums | Design | FewRows, weight_type: WeightType, reference: References
) -> dict[str, Any]:
    """Those of the result that do not depend on the solution."""
    schema, counted = problem.schema, weight_type == "frequency"
    if schema.categories or reference is not None:
        coding = against_references(schema, rows.means, problem.fit_intercept, reference)
        reader = Reader(coding, problem.drops_missing, problem.unknown)
    else:
        reader = problem.reader(rows)
    return {
        "reader": reader,
        "n_obs": _whole_if_near(rows.weight) if counted else rows.n_obs,
        "n_dropped": rows.n_dropped,
        "training": Training.kept(schema, rows, problem.weighted),
        "has_intercept": problem.fit_intercept,
        "weight_type": weight_type if problem.weighted else None,
        "notes": problem.notes,
        "log_weights": 0.0 if counted else rows.log_weights,
    }


def _whole_if_near(count: float) -> Any:
    return round(count) if abs(count - round(count)) <= 1e-12 * count else count


def _fit_cross_products(
    problem: Problem, solver: Solver, positive: bool, weight_type: WeightType, reference: References
) -> OLSResult:
    is_factor_shared = problem.fit_intercept and not problem.schema.categories
    summary = problem.summary(solver in ("qr", "svd"), is_factor_shared)
    sums = summary.sums
    fields = _fields(problem, sums, weight_type, reference)
    is_factored = summary.equations is not None and is_factor_shared and not positive
    if solver != "svd" and not is_factored and (fit := plain_ols(sums, positive, fields)):
        return fit
    equations = problem.equations(summary, fields["reader"].coding)
    supports = positive_supports(equations) if positive else None
    if supports is not None:
        factor, solution = equations.factor, solve_on_supports(equations, supports)
    else:
        factor = factor_by_svd(equations) if solver == "svd" else equations.factor
        solution = solve(equations, factor)
    geometry = Geometry(equations, factor, sums.weight, problem.fit_intercept)
    constrained = supports is not None and any(len(s) < equations.n_features for s in supports)
    return OLSResult(
        **fields,
        coefs=solution.coefs,
        intercepts=solution.intercepts,
        residual_squares=solution.rss,
        total_squares=equations.target_squares,
        rank=len(factor.root),
        geometry=None if constrained else geometry,
        no_inference=AT_A_BOUND if constrained else None,
    )


NOT_FACTORED = 'X has too many columns to factor by default; solver="cholesky" does so'
ITERATED = 'an iterative solver does not factor X; solver="cholesky" does so'
TOO_WIDE = "X has more columns than rows, and too many to factor"


def _interpolate(
    problem: Problem, weight_type: WeightType, reference: References, is_kept: bool
) -> OLSResult | None:
    """None unless the rows are clearly independent, and fewer than the parameters."""
    centre = problem.fit_intercept
    rows = problem.few_rows(problem.schema.starts[-1] + centre - 1)
    if rows is None or not 0 < (weight := rows.weight) < np.inf:
        return None
    fields = _fields(problem, rows, weight_type, reference)
    coding, fields["rank"] = fields["reader"].coding, rows.n_obs - centre
    is_wide = fields["rank"] < coding.n_coefs
    if not is_wide or (values := rows_solution(rows, centre, coding.features, 0)) is None:
        return None
    fields["coefs"], fields["intercepts"] = frozen(coding.select(values[:, 1:-1])), values[:, 0]
    fields["residual_squares"], fields["total_squares"] = np.zeros(len(values)), values[:, -1]
    if is_kept:
        known = {"_rows": rows, "_features": coding.features, "weight": weight}
        fields["geometry"] = with_fields(DeferredGeometry, known | {"has_intercept": centre})
    else:
        fields.update(geometry=None, no_inference=TOO_WIDE, training=None)
    return with_fields(OLSResult, fields)


def _fit_without_cross_products(
    problem: Problem,
    solver: Solver,
    positive: bool,
    weight_type: WeightType,
    reference: References,
    is_wide: bool,
) -> OLSResult | None:
    """None if the rows are nearly dependent, and the columns few enough for the usual route."""
    from fastreg.linear.dual import Dual

    design = Design(problem.rows("this solver"), problem.fit_intercept)
    fields = _fields(problem, design, weight_type, reference)
    coding = fields["reader"].coding
    scales = np.zeros(design.n_features)
    scales[coding.select(np.arange(len(scales)))] = 1
    rank: int | None = None
    coefs: Floats
    if not is_wide:
        is_chosen = solver != "auto"
        solver = solver if is_chosen else "lsmr"
        coefs = solve_iteratively(design, np.zeros(design.n_features), scales > 0, solver)
        reason = ITERATED if is_chosen else NOT_FACTORED
    elif positive:
        dual = Dual(design, scales)
        matrix = dual.matrix()
        coefs = np.array([solve_positive(matrix, target) for target in dual.targets])
        reason = AT_A_BOUND
    else:
        dual = Dual(design, scales)
        coefs, rank = dual.solve(0, stable=solver in ("qr", "svd"))
        if design.n_features <= LARGEST_EASY_FACTOR and dual.is_nearly_singular:
            return None
        reason = TOO_WIDE
    interpolates = rank == design.n_obs - design.centre
    residuals = 0 * design.targets if interpolates else design.targets - design.times(coefs)
    return OLSResult(
        **fields,
        coefs=coding.select(coefs),
        intercepts=design.intercepts(coefs),
        residual_squares=np.square(residuals).sum(axis=1),
        total_squares=design.norms[design.n_features :] ** 2,
        rank=rank,
        geometry=None,
        no_inference=reason,
    )
