"""Ridge regression: `|y - intercept - X @ coef|² + alpha |coef|²`, rows weighted."""

from typing import Any, TypeAlias

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.design import Design
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice, check_flag
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.kernels.arrays import Floats
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import LinearFit, Reader, frozen, with_fields
from fastreg.linear.grams import feature_gram
from fastreg.linear.iterative import MOST_PASSES, passes_to_try, solve_if_easy, solve_iteratively
from fastreg.linear.ols import CHOLESKY_SOLVERS, SOLVERS, Solver, choose_route
from fastreg.linear.primal import (
    positive_supports,
    solve,
    solve_on_supports,
    solve_penalised,
    solve_system,
)
from fastreg.linear.problem import Problem, Route
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.small import plain_solution, rows_solution
from fastreg.linear.spectrum import Spectrum
from fastreg.moments.accumulate import Summary
from fastreg.moments.equations import Equations, row_norms
from fastreg.moments.running import MOST_KEPT_FEATURES, FewRows, Training
from fastreg.moments.sums import Sums

# From here on, the inverse that refines a solution costs more than the Python that it saves.
FEWEST_FEATURES_WITHOUT_INVERSE = 80
# Within these bounds, a copy of the rows costs less than sums that are fit to keep.
FEWEST_FEATURES_COPIED, MOST_ROWS_A_FEATURE = 20, 8
# A solution errs by about the square of this: a column's rounding over what the others leave of it.
LARGEST_DOUBT = 1e-7

# The rows, their reader, the coefficients and the intercepts.
_Solved: TypeAlias = tuple[Sums | Design | FewRows, Reader, Floats, Floats]


def check_alphas(argument: str, values: Any) -> Floats:
    if type(values) is float and 0 <= values < np.inf:
        return np.array([values])
    alphas = np.array(as_numbers(values, argument), dtype=np.float64, ndmin=1)
    if alphas.ndim != 1 or not len(alphas):
        raise ValueError(f"{argument} must be a number or a list of them, not shape {alphas.shape}")
    if not (alphas[alphas.argmin()] >= 0 and alphas[alphas.argmax()] < np.inf):
        raise ValueError(f"{argument} must be finite and not negative, but is {values!r}")
    return alphas


@takes_turns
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
    check_choice("solver", solver, SOLVERS)
    standardize = standardize is not False and check_flag("standardize", standardize)
    positive = positive is not False and check_flag("positive", positive)
    is_one = type(alpha) is float and 0 <= alpha < np.inf
    alphas = [alpha] if is_one else check_alphas("alpha", alpha).tolist()
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown)
    n_targets = problem.schema.n_targets
    if len(alphas) not in (1, n_targets):
        raise ValueError(f"alpha has {len(alphas)} values, but y has {n_targets} column(s)")
    route = choose_route(problem, solver, "positive=True" if positive else None)

    is_plain = solver in CHOLESKY_SOLVERS and not positive and len(alphas) == 1
    found = _from_few_rows(problem, alphas[0], standardize) if is_plain else None
    rows, reader, coefs, intercepts = found or _by_route(
        problem, route, alphas, standardize, solver, positive
    )
    is_kept = route == "primal" or not found
    fields = {
        "coefs": frozen(coefs),
        "intercepts": frozen(intercepts),
        "reader": reader,
        "n_obs": rows.n_obs,
        "n_dropped": rows.n_dropped,
        "training": Training.kept(problem.schema, rows, problem.weighted) if is_kept else None,
    }
    return with_fields(LinearFit, fields)


def _from_few_rows(problem: Problem, alpha: float, standardize: bool) -> _Solved | None:
    p = problem.schema.starts[-1]
    rows = problem.few_rows(p if p < FEWEST_FEATURES_COPIED else MOST_ROWS_A_FEATURE * p)
    if (
        rows is None
        or (values := rows_solution(rows, problem.fit_intercept, None, alpha, standardize)) is None
    ):
        return None
    reader = problem.reader(rows)
    return rows, reader, reader.coding.select(values[:, 1:-1]), values[:, 0]


def _by_route(
    problem: Problem,
    route: Route,
    alphas: list[float],
    standardize: bool,
    solver: Solver,
    positive: bool,
) -> _Solved:
    method: _Primal | _FromRows
    if solver == "auto" and not positive and (passes := _passes_to_try(problem, route)):
        method = _FromRows(problem, standardize, solver, route, passes)
    elif route == "primal" or positive:
        method = _Primal(problem, standardize, solver, positive)
    else:
        method = _FromRows(problem, standardize, solver, route)
    coefs, intercepts = method.fit(alphas[0])
    if len(alphas) > 1:
        coefs, intercepts = coefs.copy(), intercepts.copy()
        for other in set(alphas) - {alphas[0]}:
            chosen = np.equal(alphas, other)
            coefs[chosen], intercepts[chosen] = (values[chosen] for values in method.fit(other))
    return method.rows, method.reader, coefs, intercepts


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
        self.stable = solver in ("qr", "svd")
        if self.stable or positive:
            self._take(problem.summary(by_qr=self.stable), True)
        else:
            self._take(*problem.rough_summary())

    def _take(self, summary: Summary, is_sound: bool) -> None:
        self.summary, self.rows, self.is_sound = summary, summary.sums, is_sound
        self.reader = self.problem.reader(summary.sums)
        self.is_plain = is_sound and not self.standardize

    @cached_property
    def equations(self) -> Equations:
        return self.problem.equations(self.summary, self.reader.coding)

    @cached_property
    def units(self) -> Floats:
        coding = self.reader.coding
        return deviations(self.rows, coding) if self.standardize else np.ones(coding.n_coefs)

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.equations, self.units)

    def fit(self, alpha: float) -> tuple[Floats, Floats]:
        if self.stable and not self.positive:
            # Householder's rounding sets duplicates apart, so aliases are found before penalising.
            return self._by_spectrum(alpha)
        coding = self.reader.coding
        p, centre = coding.n_coefs, self.problem.fit_intercept
        if (p < FEWEST_FEATURES_WITHOUT_INVERSE or self.positive) and self.is_plain:
            plain = plain_solution(self.rows, centre, coding.features, alpha, self.positive, 1)
            if plain is not None:
                return plain[0][:, 1 : 1 + p], plain[0][:, 0]
        penalties, equations = alpha * self.units**2, self.equations
        if alpha and not self.positive and (found := solve_penalised(equations, penalties)):
            return found
        if not self.is_sound:
            self._take(self.problem.summary(), True)
            del self.equations
        penalised = self.equations.penalised(penalties)
        if self.positive:
            return solve_on_supports(penalised, positive_supports(penalised))[:2]
        if (alpha or self.standardize) and self._leaves_ties(penalised):
            # Of the solutions that tie, the one that small penalties tend to.
            return self._by_spectrum(alpha)
        return solve(penalised, penalised.factor)[:2]

    def _leaves_ties(self, penalised: Equations) -> bool:
        """Whether X has aliases, along which the penalty is nearly lost in rounding."""
        factor = penalised.factor
        doubts = row_norms(factor.whitener) * penalised.noise[: penalised.n_features]
        is_lost = len(factor.null) or doubts.max(initial=0) > LARGEST_DOUBT
        return bool(is_lost and len(self.equations.factor.null))

    def _by_spectrum(self, alpha: float) -> tuple[Floats, Floats]:
        coefs = self.spectrum.coefs(np.array([alpha]))[0]
        return coefs, self.equations.intercepts(coefs)


class _FromRows:
    """Tries so many `passes` of conjugate gradients, and then takes the route."""

    def __init__(
        self, problem: Problem, standardize: bool, solver: Solver, route: Route, passes: float = 0
    ) -> None:
        self.problem, self.standardize = problem, standardize
        self.solver, self.route, self.passes = solver, route, passes
        rows = self.rows = Design(problem.rows("this solver"), problem.fit_intercept)
        self.reader = problem.reader(rows)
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
            coefs = solve_system(self.gram, penalties, self.cross)
        if coefs is None:
            if self.route == "primal":
                return self.primal.fit(alpha)
            if self.route == "dual":
                coefs = self.dual.solve(alpha, self.solver in ("qr", "svd"))[0]
            else:
                solver = "lsmr" if self.solver == "auto" else self.solver
                coefs = solve_iteratively(self.rows, penalties, solver=solver)
        return self.reader.coding.select(coefs), self.rows.intercepts(coefs)
