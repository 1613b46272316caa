"""Least squares and ridge at O(np) an iteration and with no p x p matrix: when, and how far.

The objective is `|y - Xw|² + sum(penalties * w²)`, and w has shape (k, p).
"""

import math
import warnings
from itertools import islice

import numpy as np

from fastreg.data.blas_threads import serial_blas
from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.design import Design
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.optimize.normal_product import dot, layout_of
from fastreg.kernels.optimize.objective import Callables
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import Table
from fastreg.linear.krylov import Scaled, conjugate_gradients, dual_gradients, lsmr
from fastreg.linear.primal import part_along
from fastreg.moments.equations import row_norms
from fastreg.optimize.local import Settings, descend

ITERATIVE_SOLVERS = ("cg", "lsmr", "lbfgs", "bfgs", "gd")
TOLERANCE = 1e-13
MOST_ITERATIONS = 20_000
# "auto" keeps an iterative answer only if its relative error is proven to be below this.
PROVEN_ERROR = 1e-9
# The fewest passes that are worth a try, and the most to try before turning to LSMR.
FEWEST_PASSES, MOST_PASSES = 50, 1000
# In multiply-adds of the dense kernel, as measured by bench/test_optimizers.py: a dense cell and a
# stored value of X, in an iteration that reads it once, and in one that reads it twice.
FUSED_WORK, TWO_PASS_WORK = (10, 30), (70, 150)
# Below this many passes a lost trial is a large share of the time, so a sample is asked first.
SCREENED_PASSES, SAMPLED_ROWS, PASSES_A_SPREAD = 200, 64, 20
# Columns whose lengths are within this factor need no scaling.
EVEN_LENGTHS = 1.5
HEAVIEST_COLUMN = 30  # its squares, over those of an average row
MOST_ALIASES = 30
# Of a standard normal vector: a length that its part in a null space exceeds but for one time in a
# million, and the size of an entry of that part that is only rounding.
LEAST_PART, ROUNDED_ENTRY = 1e-6, 1e-10


def _on_unit_columns(design: Design, penalties: Floats, allowed: Flags | bool = True) -> Scaled:
    norms = design.norms[: design.n_features] * allowed
    scales = np.divide(1, np.sqrt(norms**2 + penalties), out=np.zeros(len(norms)), where=norms > 0)
    return Scaled(design, penalties, scales)


def _on_one_scale(problem: Scaled, features: Flags) -> Scaled:
    """Krylov methods stay in the span of its rows, and so find the solution of least norm."""
    return Scaled(problem.design, 0, problem.scales[features].min() * features)


def passes_to_try(table: Table) -> float:
    """Of conjugate gradients: as many as a factor would cost, or none if those will not do."""
    passes = _passes_for_a_factor(table)
    if passes < FEWEST_PASSES or (passes < SCREENED_PASSES and _looks_slower(table, passes)):
        return 0
    return min(passes, MOST_PASSES)


def _passes_for_a_factor(table: Table) -> float:
    """How many iterations take as long as forming and factoring X'X, or XX' if that is smaller."""
    n, p = table.n_rows, table.n_features
    dense, is_fused = p - table.n_sparse, bool(layout_of(table))
    products = (n * dense + table.n_stored) * (dense + table.n_stored / n) / 2
    cell_work, entry_work = FUSED_WORK if is_fused else TWO_PASS_WORK
    one_pass = n * dense * cell_work + (table.n_stored + n + p) * entry_work
    if n < p:
        products = n * n * dense / 2
    # Sparse sums are kept in double-double, whose square matrices cost more to fill and merge.
    factor = min(n, p) ** 2 * (min(n, p) / 4 + 600 * bool(table.n_sparse))
    return (products + factor) / (one_pass * table.n_targets + 5e5)


def _looks_slower(table: Table, passes: float) -> bool:
    """Whether dense columns are too correlated, or have too few rows, for so many iterations.

    The eigenvalues of a few rows' products spread with those of X'X. The largest do not count,
    since each costs only an iteration or two.
    """
    n, p = table.n_rows, table.n_features
    if table.n_sparse or min(n, p) < 4 * SAMPLED_ROWS:
        return False
    most_spread = passes / PASSES_A_SPREAD * (1 - min(math.sqrt(p / n), 0.9))
    if most_spread < 1:
        return True
    numbers = np.arange(SAMPLED_ROWS) * n // SAMPLED_ROWS
    rows = read_block(table, 0, SAMPLED_ROWS, None, numbers)[:, 1 : 1 + p]
    with np.errstate(all="ignore"), serial_blas():
        rows -= rows.mean(axis=0)
        rows /= row_norms(rows.T)
        rows[~np.isfinite(rows)] = 0
        rows /= row_norms(rows)[:, None] + 1e-300
        values = np.linalg.eigvalsh(rows @ rows.T)[1 : -SAMPLED_ROWS // 8]
        # The mean square of the eigenvalues of the columns' correlations.
        return bool(values.var() / values.mean() ** 2 * p / SAMPLED_ROWS > most_spread)


def solve_if_easy(
    design: Design, penalties: Floats, most_passes: float, is_wide: bool = False
) -> Floats | None:
    """Conjugate gradients, if they prove their answer within so many passes; otherwise None."""
    problem, solve = _on_unit_columns(design, penalties), _proven_in_columns
    varies = problem.scales > 0
    if penalties.all() and (is_wide or _has_even_rows(design, penalties)):
        roots, solve = np.sqrt(penalties), _proven_in_rows
        shared = (problem.scales * roots).min(where=varies, initial=1)
        problem = Scaled(design, penalties, varies * shared / roots)
    damping = problem.damping.min(where=varies, initial=1)
    if damping * PROVEN_ERROR < 1e-15:  # rounding in the gradient would hide it
        return None
    coefs = np.empty((len(design.targets), design.n_features))
    for row, target in zip(coefs, design.targets, strict=True):
        if (coef := solve(problem, damping, target, most_passes)) is None:
            return None
        row[:] = coef * problem.scales
    return coefs


def _has_even_rows(design: Design, penalties: Floats) -> bool:
    """Whether X is wide, and no column stands so far out of XX' that scaling it would pay."""
    squares = design.norms[: design.n_features] ** 2 / penalties
    is_wide = design.n_obs < np.count_nonzero(squares)
    return bool(is_wide and squares.max() * design.n_obs < HEAVIEST_COLUMN * squares.sum())


def _is_too_slow(errors: list[float], most_passes: float) -> bool:
    """Whether the least of these bounds falls at a rate that will not reach `PROVEN_ERROR`."""
    done = len(errors) - 1
    errors[-1] = min(errors[-2:])
    if done < max(6, most_passes / 8):
        return False
    rate = math.log(errors[done // 2] / errors[-1]) / (done - done // 2)
    return not math.log(errors[-1] / PROVEN_ERROR) <= rate * (most_passes - done)


def _proven_in_columns(
    problem: Scaled, least: float, target: Floats, most_passes: float
) -> Floats | None:
    """The Hessian is at least `diag(damping)`, so the error is at most `|gradient| / damping`."""
    damping, errors = np.where(problem.scales > 0, problem.damping, 1), []

    def error(coef: Floats, gradient: Floats) -> float:
        return math.sqrt(dot(gradient / damping, gradient) / max(dot(coef * damping, coef), 1e-300))

    for coef, gradient in conjugate_gradients(problem, target):
        errors.append(error(coef, gradient))
        if errors[-1] <= PROVEN_ERROR:
            break
        if _is_too_slow(errors, most_passes):
            return None
    # The updated gradient drifts from the true one, by rounding.
    if errors[-1] <= PROVEN_ERROR and least * PROVEN_ERROR >= 1e-14 * (len(errors) - 1):
        return coef
    return coef if error(coef, problem.gradient(coef, target)[1]) <= 2 * PROVEN_ERROR else None


def _proven_in_rows(
    problem: Scaled, least: float, target: Floats, most_passes: float
) -> Floats | None:
    """No singular value of `A' (AA' + least)^-1` exceeds `1 / (2 sqrt(least))`."""
    errors = []

    def error(squares: float, residual: Floats) -> float:
        return math.sqrt(dot(residual, residual) / max(4 * least * squares, 1e-300))

    for dual, residual, squares in dual_gradients(problem, least, target):  # noqa: B007
        errors.append(error(squares, residual))
        if errors[-1] <= PROVEN_ERROR:
            break
        if _is_too_slow(errors, most_passes):
            return None
    coef = problem.transposed_times(dual)
    residual = target - problem.times(coef) - least * dual
    return coef if error(dot(coef, coef), residual) <= 2 * PROVEN_ERROR else None


def solve_iteratively(
    design: Design, penalties: Floats, allowed: Flags | bool = True, solver: str = "lsmr"
) -> Floats:
    """Run until the gradient is `TOLERANCE` of its scale. Features not `allowed` get zero.

    If several solutions tie, the one of least norm is returned.
    """
    problem = _on_unit_columns(design, penalties, allowed)
    used = problem.scales > 0
    may_tie = used.any() and not penalties.any()
    is_even = may_tie and problem.scales.max() <= EVEN_LENGTHS * problem.scales[used].min()
    if is_even and solver in ("cg", "lsmr"):
        problem, may_tie = _on_one_scale(problem, used), False
    with serial_blas():
        coefs = _solve(problem, design.targets, solver)
        return _least_norm(problem, coefs) if may_tie else coefs


def _solve(problem: Scaled, targets: Floats, solver: str) -> Floats:
    """In the user's units."""
    solve = {"lsmr": _by_lsmr, "cg": _by_conjugate_gradients}.get(solver)
    coefs = np.empty((len(targets), len(problem.scales)))
    for coef, target in zip(coefs, targets, strict=True):
        scaled, shortfall = solve(problem, target) if solve else _by(solver, problem, target)
        coef[:] = scaled * problem.scales
        if shortfall > TOLERANCE:
            warnings.warn(
                f"{solver.upper()} stopped with a relative gradient of {shortfall:.1e}, short of "
                f'{TOLERANCE:.0e}; solver="cholesky" is exact, if there is memory for it',
                ConvergenceWarning,
                stacklevel=5,
            )
    return coefs


def _by(method: str, problem: Scaled, target: Floats) -> tuple[Floats, float]:
    size = len(problem.scales)
    objective = Callables(size, problem.gradient, True, None, (target,))
    settings = Settings(method, 10 * TOLERANCE, MOST_ITERATIONS, rescale=False)
    found = descend(objective, np.zeros(size), settings)
    return found.x, 0 if found.success else np.abs(found.jac).max() / math.sqrt(dot(target, target))


def _by_conjugate_gradients(problem: Scaled, target: Floats) -> tuple[Floats, float]:
    squares = dot(target, target) or 1
    for coef, gradient in islice(conjugate_gradients(problem, target), 1 + MOST_ITERATIONS):
        if (left := math.sqrt(dot(gradient, gradient) / (squares + dot(coef, coef)))) <= TOLERANCE:
            break
    return coef, left


def _by_lsmr(problem: Scaled, target: Floats) -> tuple[Floats, float]:
    """The gradient is relative to the residual; where that vanishes, it is judged itself."""
    length = math.sqrt(dot(target, target))
    for coef, gradient, residual, matrix in islice(lsmr(problem, target), 1 + MOST_ITERATIONS):
        size = length + matrix * math.sqrt(dot(coef, coef))
        left = gradient and min(gradient / (matrix * residual or 1e-300), 10 * residual / size)
        if left <= TOLERANCE:
            break
    return coef, left


def _least_norm(problem: Scaled, coefs: Floats) -> Floats:
    """From solutions of least norm on unit columns, to those in the user's units."""
    design, random = problem.design, np.random.default_rng(0)
    used, basis = problem.scales > 0, np.empty((0, len(problem.scales)))
    while len(basis) <= MOST_ALIASES:
        draw = random.standard_normal(len(used)) * used
        part = _null_part(problem, draw - basis @ draw @ basis)
        if part is None:
            return _without(_sparse(basis) * problem.scales, coefs)
        involved, squares = np.abs(part) > ROUNDED_ENTRY, dot(part, part)
        if squares > 2 * MOST_ALIASES:  # its mean is the number of aliases left
            break
        part -= basis @ part @ basis
        basis = np.vstack([basis, part / math.sqrt(dot(part, part))])
    # Too many to find one by one: share out the fit of the columns involved anew, unscaled.
    involved |= (np.abs(basis) > ROUNDED_ENTRY).any(axis=0)
    shared = _solve(_on_one_scale(problem, involved), design.times(coefs * involved), "lsmr")
    coefs = np.where(involved, shared, coefs)
    # That may leave short columns a little off.
    return coefs + _solve(problem, design.targets - design.times(coefs), "lsmr")


def _null_part(problem: Scaled, vector: Floats) -> Floats | None:
    """The projection on the null space, or None. The second round removes the first's rounding."""
    for _ in range(2):
        floor = 1e-15 * math.sqrt(dot(vector, vector))
        for progress in islice(lsmr(problem, problem.times(vector)), 1 + MOST_ITERATIONS):
            part = vector - progress.coef
            if dot(part, part) < LEAST_PART**2:
                return None
            if progress.residual <= floor or progress.gradient <= 1e-11 * progress.residual:
                break
        else:
            return None
        vector = part
    return vector


def _without(null: Floats, coefs: Floats) -> Floats:
    """Unrelated aliases go one by one, lest the rounding of a large one swamp a small one."""
    if not len(null):
        return coefs
    from scipy.sparse.csgraph import connected_components

    count, groups = connected_components((null != 0) @ (null != 0).T)
    return coefs - sum(part_along(null[groups == group], coefs) for group in range(count))


def _sparse(basis: Floats) -> Floats:
    """In echelon form, so that unrelated aliases, however unlike in scale, stay apart."""
    rows = basis.copy()
    for index, row in enumerate(rows):
        pivot = np.abs(row).argmax()
        row /= row[pivot]
        others = np.arange(len(rows)) != index
        rows[others] -= rows[others, pivot, None] * row
    return np.where(np.abs(rows) > ROUNDED_ENTRY, rows, 0)
