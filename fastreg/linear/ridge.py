"""Ridge regression: `|y - intercept - X @ coef|² + alpha |coef|²`, rows weighted."""

from typing import Any

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.decompositions import cholesky_step
from fastreg.data.design import Design
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice, check_flag
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.kernels.arrays import Floats
from fastreg.kernels.linear.definite import solve_definite
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import LinearFit, Reader
from fastreg.linear.grams import feature_gram
from fastreg.linear.iterative import MOST_PASSES, passes_to_try, solve_if_easy, solve_iteratively
from fastreg.linear.ols import SOLVERS, Solver, choose_route
from fastreg.linear.primal import (
    LARGEST_CONDITION,
    positive_supports,
    solve,
    solve_on_supports,
    solve_penalised,
)
from fastreg.linear.problem import Problem, Route
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.small import small_ridge
from fastreg.linear.spectrum import Spectrum
from fastreg.moments.accumulate import Summary
from fastreg.moments.running import MOST_KEPT_FEATURES, Training


def check_alphas(argument: str, values: Any) -> Floats:
    if type(values) is float and 0 <= values < np.inf:
        return np.array([values])
    alphas = np.array(as_numbers(values, argument), dtype=np.float64, ndmin=1)
    if alphas.ndim != 1 or not len(alphas):
        raise ValueError(f"{argument} must be a number or a list of them, not shape {alphas.shape}")
    if not (alphas.min() >= 0 and alphas.max() < np.inf):
        raise ValueError(f"{argument} must be finite and not negative, but is {values!r}")
    return alphas


@takes_turns(most_values=20_000)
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
    """Minimise `sum(sample_weight * (y - intercept - X @ coef)**2) + alpha * |coef|²`.

    `alpha` is one penalty, or one for each target. The other arguments are those of `ols`.
    `standardize` penalises each coefficient as if its column had unit variance; the result is in
    the user's units either way. Every level of a category gets a coefficient.

    Where factoring would be slow, "auto" first tries conjugate gradients, and keeps their answer
    only if its relative error is proven to be about 1e-9 or less.
    """
    if (
        standardize is positive is False
        and categorical is None
        and (solver, missing, unknown) == ("auto", "error", "average")
        and (small := small_ridge(X, y, sample_weight, fit_intercept, alpha))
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
    for other in set(alphas[1:].tolist()) - {alphas[0]}:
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
    if not isinstance(source, Source) or (route == "dual" and not source.table.n_sparse):
        return 0
    # A narrow fit keeps its sums, for partial_fit.
    return passes_to_try(source.table) if source.table.n_features > MOST_KEPT_FEATURES else 0


class _Primal:
    """Factors the penalised cross-products."""

    def __init__(self, problem: Problem, standardize: bool, solver: Solver, positive: bool) -> None:
        self.problem, self.standardize, self.positive = problem, standardize, positive
        stable = solver in ("qr", "svd")
        if stable or positive:
            self._take(problem.summary(by_qr=stable), True)
        else:
            self._take(*problem.rough_summary())
        # Householder's rounding sets duplicates apart, so aliases are found before penalising.
        self.spectrum = Spectrum.of(self.equations, self.units) if stable and not positive else None

    def _take(self, summary: Summary, is_sound: bool) -> None:
        self.rows, self.coding = summary.sums, self.problem.all_levels(summary.sums)
        self.equations, self.is_sound = self.problem.equations(summary, self.coding), is_sound
        p = self.equations.n_features
        self.units = deviations(self.rows, self.coding) if self.standardize else np.ones(p)

    def fit(self, alpha: float) -> tuple[Floats, Floats]:
        if self.spectrum is not None:
            coefs = self.spectrum.coefs(np.array([alpha]))[0]
            return coefs, self.equations.intercepts(coefs)
        penalties = alpha * self.units**2
        if alpha and not self.positive and (found := solve_penalised(self.equations, penalties)):
            return found
        if not self.is_sound:
            self._take(self.problem.summary(), True)
        penalised = self.equations.penalised(penalties)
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
        self.coding = problem.all_levels(rows)
        self.units = design_deviations(rows) if standardize else np.ones(rows.n_features)

    @cached_property
    def gram(self) -> Floats | None:
        return feature_gram(self.rows)

    @cached_property
    def cross(self) -> Floats:
        rows = self.rows
        return rows.transposed_times(rows.targets) * (rows.norms[: rows.n_features] > 0)

    @cached_property
    def primal(self) -> _Primal:
        return _Primal(self.problem, self.standardize, self.solver, False)

    @cached_property
    def dual(self) -> Any:
        from fastreg.linear.dual import Dual

        return Dual(self.rows, 1 / self.units)

    def fit(self, alpha: float) -> tuple[Floats, Floats]:
        penalties = alpha * self.units**2
        coefs = None
        if self.passes:
            coefs = solve_if_easy(self.rows, penalties, self.passes, self.route == "dual")
        if coefs is None and self.route == "primal" and alpha and self.gram is not None:
            system = self.gram, penalties, None, self.cross
            coefs = cholesky_step(len(penalties), solve_definite, *system, LARGEST_CONDITION)
        if coefs is None:
            if self.route == "primal":
                return self.primal.fit(alpha)
            if self.route == "dual":
                coefs = self.dual.solve(alpha, self.solver in ("qr", "svd"))[0]
            else:
                solver = "lsmr" if self.solver == "auto" else self.solver
                coefs = solve_iteratively(self.rows, penalties, solver=solver)
        return self.coding.select(coefs), self.rows.intercepts(coefs)
