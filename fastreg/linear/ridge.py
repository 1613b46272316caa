"""Ridge regression: `|y - intercept - X @ coef|² + alpha |coef|²`, rows weighted."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.design import Design
from fastreg.data.options import check_choice, check_flag
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import LinearFit, Path, Reader
from fastreg.linear.iterative import solve_iteratively
from fastreg.linear.ols import SOLVERS, Solver
from fastreg.linear.primal import positive_supports, solve, solve_on_supports
from fastreg.linear.problem import Problem
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.small import small_ridge
from fastreg.linear.spectrum import Spectrum
from fastreg.moments.coding import all_levels
from fastreg.moments.running import Training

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
    route = "primal" if check_flag("positive", positive) else problem.route(solver != "auto")
    stable = solver in ("qr", "svd")

    rows: Any
    if route == "primal":
        summary = problem.summary(by_qr=stable)
        rows, coding = summary.sums, all_levels(problem.schema, summary.sums.means)
        equations = problem.equations(summary, coding)
        units = deviations(rows, coding) if standardize else np.ones(equations.n_features)

        # Householder's rounding sets duplicates apart, so aliases are found before penalising.
        spectrum = Spectrum.of(equations, units) if stable and not positive else None

        def fit(alpha: float) -> tuple[Floats, Floats]:
            if spectrum is not None:
                coefs = spectrum.coefs(np.array([alpha]))[0]
                return coefs, equations.intercepts(coefs)
            penalised = equations.penalised(alpha * units**2)
            if positive:
                return solve_on_supports(penalised, positive_supports(penalised))[:2]
            return solve(penalised, penalised.factor)[:2]
    else:
        from fastreg.linear.dual import Dual

        rows = Design(problem.rows("this solver"), problem.fit_intercept)
        coding = all_levels(problem.schema, rows.means)
        units = design_deviations(rows) if standardize else np.ones(rows.n_features)
        dual = Dual(rows, 1 / units) if route == "dual" else None

        def fit(alpha: float) -> tuple[Floats, Floats]:
            if dual is None:
                coefs = solve_iteratively(rows, alpha * units**2)[0]
            else:
                coefs = dual.solve(alpha, stable)[0]
            return coding.select(coefs), rows.intercepts(coefs)

    coefs, intercepts = fit(alphas[0])
    for other in set(alphas[1:]) - {alphas[0]}:
        chosen = alphas == other
        coefs[chosen], intercepts[chosen] = (values[chosen] for values in fit(other))
    return LinearFit(
        coefs=coefs,
        intercepts=intercepts,
        reader=Reader(coding, problem.drops_missing, unknown),
        n_obs=rows.n_obs,
        n_dropped=rows.n_dropped,
        training=Training.kept(problem.schema, rows, problem.weighted),
    )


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
