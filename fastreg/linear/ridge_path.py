"""Ridge regression for many penalties, at little more than the cost of one."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastreg.data.decompositions import dense_step
from fastreg.data.design import Design
from fastreg.data.options import check_flag
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.kernels.arrays import Floats
from fastreg.kernels.linear.tridiagonal import Tridiagonal, hat_traces, penalised_rss
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import Path, Reader
from fastreg.linear.primal import LARGEST_CONDITION
from fastreg.linear.problem import Problem
from fastreg.linear.ridge import check_alphas
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.spectrum import Spectrum, default_alphas
from fastreg.moments.accumulate import MOST_FEATURES, Summary
from fastreg.moments.coding import Coding, all_levels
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


class _Solved(NamedTuple):
    rows: Sums | Design
    coding: Coding
    units: Floats | None
    alphas: Floats
    coefs: Floats  # (n_alphas, k, p)
    intercepts: Floats
    df: Floats
    rss: Floats


@takes_turns(most_values=300_000)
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
    check_flag("standardize", standardize)
    is_count = type(alphas) is not np.ndarray and isinstance(alphas, Integral)
    if is_count and int(alphas) < 1:
        raise ValueError(f"alphas must be a positive count or an array, not {alphas!r}")
    wanted = alphas if is_count else check_alphas("alphas", alphas)
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown)
    source = problem.data
    if isinstance(source, Source) and (
        min(source.table.n_rows, source.table.n_features) > MOST_FEATURES
    ):
        solved = _iterated(problem, standardize, wanted)
    elif problem.route(direct=True) == "dual":
        solved = _dual(problem, standardize, wanted)
    else:
        summary, is_sound = problem.rough_summary()
        found = _reduced(problem, summary, standardize, wanted)
        solved = found or _primal(
            problem, summary if is_sound else problem.summary(), standardize, wanted
        )
    target = 0 if problem.schema.single_target else slice(None)
    return RidgePath(
        alphas=solved.alphas,
        coefs=solved.coefs[:, target],
        intercepts=solved.intercepts[:, target],
        df=solved.df,
        rss=solved.rss[:, target],
        reader=Reader(solved.coding, problem.drops_missing, unknown),
        n_obs=solved.rows.n_obs,
        n_dropped=solved.rows.n_dropped,
        scales=solved.units if standardize else None,
    )


def _grid(wanted: Wanted, eigenvalues: Floats) -> Floats:
    return wanted if isinstance(wanted, np.ndarray) else default_alphas(eigenvalues, wanted)


def _tridiagonal_path(
    matrix: Floats, rights: Floats, wanted: Wanted, lift: float | None = None
) -> tuple[Floats, Floats, Floats] | None:
    """Eigenvalues, penalties and solutions, without eigenvectors; None if rounding would show.

    `lift` is an eigenvalue that was added to the matrix, and is not returned.
    """
    system = Tridiagonal(matrix, rights)
    values = system.eigenvalues()
    least, most = values[0], values[-1]
    if lift is not None:
        values = np.delete(values, np.abs(values - lift).argmin())
    alphas = _grid(wanted, values)
    if not (most > 0 and (least + alphas.min()) * LARGEST_CONDITION > most):
        return None
    solutions = system.solve(alphas)
    return None if solutions is None else (values, alphas, solutions)


def _reduced(
    problem: Problem, summary: Summary, standardize: bool, wanted: Wanted
) -> _Solved | None:
    coding = problem.all_levels(summary.sums)
    equations = problem.equations(summary, coding)
    if not equations.is_clear_of_noise:
        return None
    gram, cross = equations.gram.copy(), equations.cross.copy()
    units = deviations(summary.sums, coding) if standardize else None
    if units is not None:
        gram /= units * units[:, None]
        cross /= units
    if (found := dense_step(len(gram), _tridiagonal_path, gram, cross.copy(), wanted)) is None:
        return None
    values, alphas, coefs = found
    rss = penalised_rss(equations.system[0, len(gram) :, -1], cross, alphas, coefs, values[-1])
    if rss is None:
        return None
    if units is not None:
        coefs /= units
    if np.count_nonzero(equations.norms) < len(equations.norms):
        coefs *= equations.norms[: len(gram)] > 0
    intercepts = equations.intercepts(coefs)
    df = hat_traces(values, alphas)
    return _Solved(summary.sums, coding, units, alphas, coefs, intercepts, df, rss)


def _primal(problem: Problem, summary: Summary, standardize: bool, wanted: Wanted) -> _Solved:
    sums, coding = summary.sums, problem.all_levels(summary.sums)
    equations = problem.equations(summary, coding)
    units = deviations(sums, coding) if standardize else None
    spectrum = Spectrum.of(equations, units)
    alphas = _grid(wanted, spectrum.values)
    coefs, df = spectrum.coefs(alphas), hat_traces(spectrum.values, alphas)
    intercepts = equations.intercepts(coefs)
    return _Solved(sums, coding, units, alphas, coefs, intercepts, df, spectrum.rss(alphas))


def _design(problem: Problem, standardize: bool) -> tuple[Design, Floats]:
    design = Design(problem.rows("this solver"), problem.fit_intercept)
    return design, design_deviations(design) if standardize else np.ones(design.n_features)


def _from_design(
    design: Design, units: Floats, alphas: Floats, coefs: Floats, df: Floats, rss: Floats
) -> _Solved:
    coding, intercepts = all_levels(design.source.schema, design.means), design.intercepts(coefs)
    select = coding.select
    return _Solved(design, coding, select(units), alphas, select(coefs), intercepts, df, rss)


def _dual(problem: Problem, standardize: bool, wanted: Wanted) -> _Solved:
    from fastreg.linear.dual import Dual

    design, units = _design(problem, standardize)
    dual = Dual(design, 1 / units)
    lift = dual.mean_eigenvalue
    system = dual.lifted(lift), dual.targets.copy(), wanted, lift if design.centre else None
    if found := dense_step(len(dual.used), _tridiagonal_path, *system):
        values, alphas, duals = found
        coefs = dual.coefficients(duals.reshape(-1, duals.shape[2])).reshape(*duals.shape[:2], -1)
        rss = np.square(alphas[:, None, None] * duals).sum(axis=2)
    else:
        alphas = wanted if isinstance(wanted, np.ndarray) else _grid(wanted, dual.spectrum(0)[0])
        coefs, values, rss = dual.path(alphas)
    return _from_design(design, units, alphas, coefs, hat_traces(values, alphas), rss)


def _iterated(problem: Problem, standardize: bool, wanted: Wanted) -> _Solved:
    from fastreg.linear.lsqr import lsqr_grid, lsqr_path, residual_squares

    design, units = _design(problem, standardize)
    grid = wanted if isinstance(wanted, np.ndarray) else lsqr_grid(design, units, wanted)
    coefs = lsqr_path(design, units, grid)
    rss = residual_squares(design, coefs)
    return _from_design(design, units, grid, coefs, np.full(len(grid), np.nan), rss)
