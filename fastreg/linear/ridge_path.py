"""Ridge regression for many penalties, at little more than the cost of one."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from fastreg.data.decompositions import dense_step
from fastreg.data.design import Design
from fastreg.data.options import check_flag
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.kernels.arrays import Floats
from fastreg.kernels.linear.tridiagonal import RidgeSystem, Tridiagonal, hat_traces
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import Path, frozen, with_fields
from fastreg.linear.primal import LARGEST_CONDITION
from fastreg.linear.problem import Problem
from fastreg.linear.ridge import check_alphas
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.spectrum import Spectrum, default_alphas
from fastreg.moments.accumulate import MOST_FEATURES, Summary
from fastreg.moments.sums import Sums

Wanted: TypeAlias = int | Floats  # the penalties, or how many to choose


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RidgePath(Path):
    """The ridge models of many penalties.

    `rss` is each training error. `df` is the trace of each hat matrix, without the intercept; it is
    NaN if X has over 16,000 rows and columns, since it is then not decomposed.
    """

    df: Floats
    rss: Floats


# The rows, units, penalties, coefficients of shape (n_alphas, k, p), intercepts, rss and df.
_Solved: TypeAlias = tuple[Sums | Design, Floats | None, Floats, Floats, Floats, Floats, Floats]


@takes_turns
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
    The other arguments are those of `ridge`. If X is too large for either matrix, all penalties
    share one run of LSQR.
    """
    standardize = standardize is not False and check_flag("standardize", standardize)
    is_count = type(alphas) is not np.ndarray and isinstance(alphas, Integral)
    if is_count and int(alphas) < 1:
        raise ValueError(f"alphas must be a positive count or an array, not {alphas!r}")
    wanted = alphas if is_count else check_alphas("alphas", alphas)
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown)
    if problem.route(True) == "primal" and problem.schema.starts[-1] <= MOST_FEATURES:
        summary, is_sound = problem.rough_summary()
        solved = _reduced(problem, summary, standardize, wanted) or _primal(
            problem, summary if is_sound else problem.summary(), standardize, wanted
        )
    else:
        solved = _from_rows(problem, standardize, wanted)
    rows, units, grid, coefs, intercepts, rss, df = solved
    if problem.schema.single_target:
        coefs, intercepts, rss = coefs[:, 0], intercepts[:, 0], rss[:, 0]
    fields = {
        "alphas": frozen(grid),
        "coefs": frozen(coefs),
        "intercepts": frozen(intercepts),
        "df": df,
        "rss": rss,
        "reader": problem.reader(rows),
        "n_obs": rows.n_obs,
        "n_dropped": rows.n_dropped,
        "scales": units,
    }
    return with_fields(RidgePath, fields)


def _grid(wanted: Wanted, eigenvalues: Floats) -> Floats:
    return wanted if isinstance(wanted, np.ndarray) else default_alphas(eigenvalues, wanted)


def _is_well_conditioned(eigenvalues: Floats, alphas: Floats) -> bool:
    least, most = eigenvalues.item(0) + alphas.item(alphas.argmin()), eigenvalues.item(-1)
    return least * LARGEST_CONDITION > most > 0


def _reduced(
    problem: Problem, summary: Summary, standardize: bool, wanted: Wanted
) -> _Solved | None:
    """Without eigenvectors; None if rounding would show."""
    coding = problem.reader(summary.sums).coding
    equations = problem.equations(summary, coding)
    if not equations.is_clear_of_noise:
        return None
    units = deviations(summary.sums, coding) if standardize else None

    def solve() -> _Solved | None:
        system = RidgeSystem(equations.system, units)
        values = system.eigenvalues()
        alphas = _grid(wanted, values)
        if not _is_well_conditioned(values, alphas):
            return None
        found = system.path(alphas, equations.origins, values.item(-1))
        return found and (summary.sums, units, alphas, *found, hat_traces(values, alphas))

    return dense_step(equations.n_features, solve)


def _primal(problem: Problem, summary: Summary, standardize: bool, wanted: Wanted) -> _Solved:
    sums, coding = summary.sums, problem.all_levels(summary.sums)
    equations = problem.equations(summary, coding)
    units = deviations(sums, coding) if standardize else None
    spectrum = Spectrum.of(equations, units)
    alphas = _grid(wanted, spectrum.values)
    coefs, df = spectrum.coefs(alphas), hat_traces(spectrum.values, alphas)
    return sums, units, alphas, coefs, equations.intercepts(coefs), spectrum.rss(alphas), df


def _from_rows(problem: Problem, standardize: bool, wanted: Wanted) -> _Solved:
    design = Design(problem.rows("this solver"), problem.fit_intercept)
    units = design_deviations(design) if standardize else np.ones(design.n_features)
    solve = _iterated if design.n_rows > MOST_FEATURES else _dual
    alphas, coefs, rss, df = solve(design, units, wanted)
    select = problem.all_levels(design).select
    scales = select(units) if standardize else None
    return design, scales, alphas, select(coefs), design.intercepts(coefs), rss, df


def _dual(design: Design, units: Floats, wanted: Wanted) -> tuple[Floats, Floats, Floats, Floats]:
    from fastreg.linear.dual import Dual

    dual = Dual(design, 1 / units)

    def solve() -> tuple[Floats, Floats, Floats | None]:
        system = Tridiagonal(dual.lifted(lift), dual.targets.copy())
        values = own = system.eigenvalues()
        if design.centre:
            own = np.delete(values, np.abs(values - lift).argmin())
        alphas = _grid(wanted, own)
        return own, alphas, system.solve(alphas) if _is_well_conditioned(values, alphas) else None

    lift = dual.mean_eigenvalue
    values, alphas, duals = dense_step(len(dual.used), solve)
    if duals is not None:
        coefs = dual.coefficients(duals.reshape(-1, duals.shape[2])).reshape(*duals.shape[:2], -1)
        rss = np.square(alphas[:, None, None] * duals).sum(axis=2)
    else:
        alphas = wanted if isinstance(wanted, np.ndarray) else _grid(wanted, dual.spectrum(0)[0])
        coefs, values, rss = dual.path(alphas)
    return alphas, coefs, rss, hat_traces(values, alphas)


def _iterated(
    design: Design, units: Floats, wanted: Wanted
) -> tuple[Floats, Floats, Floats, Floats]:
    from fastreg.linear.lsqr import lsqr_grid, lsqr_path, residual_squares

    grid = wanted if isinstance(wanted, np.ndarray) else lsqr_grid(design, units, wanted)
    coefs = lsqr_path(design, units, grid)
    return grid, coefs, residual_squares(design, coefs), np.full(len(grid), np.nan)
