"""Ridge regression: `|y - intercept - X @ coef|² + alpha |coef|²`, rows weighted."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.design import Design
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice, check_flag
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import LinearFit, Path, Reader
from fastreg.linear.iterative import (
    FEWEST_PASSES,
    MOST_PASSES,
    passes_for_a_factor,
    solve_if_easy,
    solve_iteratively,
)
from fastreg.linear.ols import SOLVERS, Solver, choose_route
from fastreg.linear.primal import positive_supports, solve, solve_on_supports
from fastreg.linear.problem import Problem, Route
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.small import small_ridge
from fastreg.linear.spectrum import Spectrum
from fastreg.moments.coding import all_levels
from fastreg.moments.running import MOST_KEPT_FEATURES, Training

# A default grid runs from this many times the largest eigenvalue of X'X to as far below the least.
GRID_MARGIN = 1e3


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RidgePath(Path):
    """`df` is the trace of each hat matrix, without the intercept; `rss` is each training error."""

    df: Floats
    rss: Floats


def check_alphas(argument: str, values: Any) -> Floats:
    alphas = np.array(as_numbers(values, argument), dtype=np.float64, ndmin=1)
    if alphas.ndim != 1 or not len(alphas):
        raise ValueError(f"{argument} must be a number or a list of them, not shape {alphas.shape}")
    if not (alphas.min() >= 0 and alphas.max() < np.inf):
        raise ValueError(f"{argument} must be finite and not negative, but is {values!r}")
    return alphas


def ridge(
    X: Any,
    y: Any = None,
    alpha: Any = 1.0,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    solver: Solver = "auto",
    standardize: bool = False,
    positive: bool = False,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> LinearFit:
    """Fit one penalty, or one for each target. The other arguments are those of `ols`.

    `standardize` penalises each coefficient as if its column had unit variance; the result is in
    the user's units either way. Every level of a category gets a coefficient.

    Where factoring would be slow, "auto" first tries conjugate gradients, and keeps their answer
    only if its relative error is proven to be about 1e-9 or less.
    """
    if (
        standardize is positive is False
        and categorical is None
        and (solver, missing, unknown) == ("auto", "error", "average")
        and (small := small_ridge(X, y, sample_weight, fit_intercept, alpha)) is not None
    ):
        return small
    check_choice("solver", solver, SOLVERS)
    check_flag("standardize", standardize)
    alphas = check_alphas("alpha", alpha)
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown)
    n_targets = problem.schema.n_targets
    if len(alphas) not in (1, n_targets):
        raise ValueError(f"alpha has {len(alphas)} values, but y has {n_targets} column(s)")
    route = choose_route(
        problem, solver, "positive=True" if check_flag("positive", positive) else None
    )

    method: _Primal | _FromRows
    if solver == "auto" and not positive and (passes := _passes_to_try(problem, route)):
        method = _FromRows(problem, standardize, solver, route, passes)
    elif route == "primal" or positive:
        method = _Primal(problem, standardize, solver, positive)
    else:
        method = _FromRows(problem, standardize, solver, route)
    coefs, intercepts = method.fit(alphas[0])
    for other in set(alphas[1:]) - {alphas[0]}:
        chosen = alphas == other
        coefs[chosen], intercepts[chosen] = (values[chosen] for values in method.fit(other))
    return LinearFit(
        coefs=coefs,
        intercepts=intercepts,
        reader=Reader(method.coding, problem.drops_missing, unknown),
        n_obs=method.rows.n_obs,
        n_dropped=method.rows.n_dropped,
        training=Training.kept(problem.schema, method.rows, problem.weighted),
    )


def _passes_to_try(problem: Problem, route: Route) -> float:
    """Of conjugate gradients: as many as the alternative would cost, or none if those are few."""
    source = problem.data
    if route == "iterative":
        return MOST_PASSES
    if route == "dual" or not isinstance(source, Source):
        return 0
    # A narrow fit keeps its sums, for partial_fit.
    passes = passes_for_a_factor(source) if source.table.n_features > MOST_KEPT_FEATURES else 0
    return min(passes, MOST_PASSES) if passes >= FEWEST_PASSES else 0


class _Primal:
    """Factors the penalised cross-products."""

    def __init__(self, problem: Problem, standardize: bool, solver: Solver, positive: bool) -> None:
        stable = solver in ("qr", "svd")
        summary = problem.summary(by_qr=stable)
        self.rows, self.coding = summary.sums, all_levels(problem.schema, summary.sums.means)
        self.equations, self.positive = problem.equations(summary, self.coding), positive
        p = self.equations.n_features
        self.units = deviations(self.rows, self.coding) if standardize else np.ones(p)
        # Householder's rounding sets duplicates apart, so aliases are found before penalising.
        self.spectrum = Spectrum.of(self.equations, self.units) if stable and not positive else None

    def fit(self, alpha: float) -> tuple[Floats, Floats]:
        if self.spectrum is not None:
            coefs = self.spectrum.coefs(np.array([alpha]))[0]
            return coefs, self.equations.intercepts(coefs)
        penalised = self.equations.penalised(alpha * self.units**2)
        if self.positive:
            return solve_on_supports(penalised, positive_supports(penalised))[:2]
        return solve(penalised, penalised.factor)[:2]


class _FromRows:
    """Tries so many `passes` of conjugate gradients, and then takes the route."""

    def __init__(
        self, problem: Problem, standardize: bool, solver: Solver, route: Route, passes: float = 0
    ) -> None:
        self.problem, self.standardize = problem, standardize
        self.solver, self.route, self.passes = solver, route, passes
        rows = self.rows = Design(problem.rows("this solver"), problem.fit_intercept)
        self.coding = all_levels(problem.schema, rows.means)
        self.units = design_deviations(rows) if standardize else np.ones(rows.n_features)

    @cached_property
    def primal(self) -> _Primal:
        return _Primal(self.problem, self.standardize, self.solver, False)

    @cached_property
    def dual(self) -> Any:
        from fastreg.linear.dual import Dual

        return Dual(self.rows, 1 / self.units)

    def fit(self, alpha: float) -> tuple[Floats, Floats]:
        penalties = alpha * self.units**2
        coefs = solve_if_easy(self.rows, penalties, self.passes) if self.passes else None
        if coefs is None:
            if self.route == "primal":
                return self.primal.fit(alpha)
            if self.route == "dual":
                coefs = self.dual.solve(alpha, self.solver in ("qr", "svd"))[0]
            else:
                solver = "lsmr" if self.solver == "auto" else self.solver
                coefs = solve_iteratively(self.rows, penalties, solver=solver)
        return self.coding.select(coefs), self.rows.intercepts(coefs)


def default_alphas(eigenvalues: Floats, count: int) -> Floats:
    """From a penalty that leaves almost nothing of the fit, down to one that changes little."""
    positive = eigenvalues[eigenvalues > 0]
    if not len(positive):
        positive = np.ones(1)
    return np.geomspace(positive.max() * GRID_MARGIN, positive.min() / GRID_MARGIN, count)


def ridge_path(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> RidgePath:
    """Fit many penalties from one decomposition, of X'X or of XX', whichever is smaller.

    `alphas` is an array, kept in its order, or the size of a falling grid taken from the data.
    """
    check_flag("standardize", standardize)
    if isinstance(alphas, Integral) and int(alphas) < 1:
        raise ValueError(f"alphas must be a positive count or an array, not {alphas!r}")
    grid = None if isinstance(alphas, Integral) else check_alphas("alphas", alphas)
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown)

    rows: Any
    if problem.route(direct=True) == "primal":
        summary = problem.summary()
        rows, coding = summary.sums, all_levels(problem.schema, summary.sums.means)
        equations = problem.equations(summary, coding)
        spectrum = Spectrum.of(equations, deviations(rows, coding) if standardize else None)
        values = spectrum.values
        grid = default_alphas(values, alphas) if grid is None else grid
        coefs, rss = spectrum.coefs(grid), spectrum.rss(grid)
        intercepts = equations.intercepts(coefs)
    else:
        from fastreg.linear.dual import Dual

        rows = Design(problem.rows("this solver"), problem.fit_intercept)
        coding = all_levels(problem.schema, rows.means)
        dual = Dual(rows, 1 / design_deviations(rows) if standardize else np.ones(rows.n_features))
        grid = default_alphas(dual.spectrum(0)[0], alphas) if grid is None else grid
        coefs, values, rss = dual.path(grid)
        coefs, intercepts = coding.select(coefs), rows.intercepts(coefs)

    target = 0 if problem.schema.single_target else slice(None)
    return RidgePath(
        alphas=grid,
        coefs=coefs[:, target],
        intercepts=intercepts[:, target],
        df=(values / (values + grid[:, None])).sum(axis=1),
        rss=rss[:, target],
        reader=Reader(coding, problem.drops_missing, unknown),
        n_obs=rows.n_obs,
        n_dropped=rows.n_dropped,
    )
