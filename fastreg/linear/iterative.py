"""Least squares and ridge from products with X alone, at O(np) an iteration and no p x p matrix.

The objective is `|y - Xw|² + sum(penalties * w²)`, and w has shape (k, p). Columns are scaled to
unit length, so a rank-deficient X without a penalty gets the least norm on that scale.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.design import Design
from fastreg.data.passes import reading_work, sum_rows
from fastreg.data.source import Source
from fastreg.data.threads import serial_blas
from fastreg.kernels.arrays import Flags, Floats, Numbers
from fastreg.kernels.optimize.normal_product import normal_product
from fastreg.kernels.optimize.objective import Callables
from fastreg.optimize.local import Settings, descend

ITERATIVE_SOLVERS = ("cg", "lsmr", "lbfgs", "bfgs", "gd")
TOLERANCE = 1e-13
MOST_ITERATIONS = 20_000
# "auto" keeps an iterative answer only if its relative error is proven to be below this.
PROVEN_ERROR = 1e-9
# The fewest passes that are worth a try, and the most to try before turning to LSMR.
FEWEST_PASSES, MOST_PASSES = 50, 1000
# In multiply-adds of the dense kernel, as measured by bench/test_optimizers.py: one cell of X in an
# iteration that reads it once, in one that reads it twice, and one stored value of a sparse X.
FUSED_WORK, TWO_PASS_WORK, SPARSE_WORK = 10, 70, 150


class Scaled:
    """The problem in the variables `w / scales`, which give its Hessian a unit diagonal."""

    def __init__(self, design: Design, penalties: Floats, allowed: Flags | bool = True) -> None:
        self.design, self.penalties = design, penalties
        p = design.n_features
        norms = design.norms[:p] * allowed
        self.scales = np.divide(1, np.sqrt(norms**2 + penalties), out=np.zeros(p), where=norms > 0)
        self.damping = penalties * self.scales**2
        self.matrix = _row_major(design.source)

    def gradient(self, coef: Floats, target: Floats) -> tuple[float, Floats]:
        """Half the objective, and its gradient."""
        design, matrix, unscaled = self.design, self.matrix, coef * self.scales
        if matrix is None:
            residuals = design.times(unscaled[None]) - target
            squares, product = np.square(residuals).sum(), design.transposed_times(residuals)[0]
        else:
            origins, roots = design.origins[1 : 1 + design.n_features], design.roots
            sums = sum_rows(
                design.n_rows,
                reading_work(design.table) / 4,
                lambda a, b: normal_product(
                    matrix[a:b], origins, roots[a:b], target[a:b], unscaled
                ),
                fewest_rows=64,
            )
            squares, product = sums[-1], sums[:-1]
        pull = self.damping * coef
        return (squares + _dot(pull, coef)) / 2, product * self.scales + pull


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("i,i", a, b))


def _row_major(source: Source) -> Numbers | None:
    """X, if it is one matrix that `normal_product` reads."""
    matrix = source.features[0]
    if isinstance(matrix, np.ndarray) and matrix.ndim == 2 and matrix.dtype in ("d", "f"):
        return matrix if matrix.flags.c_contiguous and matrix.flags.aligned else None
    return None


def passes_for_a_factor(source: Source) -> float:
    """How many iterations take as long as forming and factoring X'X."""
    table = source.table
    n, p = table.n_rows, table.n_features
    dense = p - table.n_sparse
    cell_work = TWO_PASS_WORK if _row_major(source) is None else FUSED_WORK
    products = (n * dense + table.n_stored) * (dense + table.n_stored / n) / 2
    one_pass = n * dense * cell_work + (table.n_stored + n + p) * SPARSE_WORK
    return (products + p**3) / (one_pass * table.n_targets + 2e6)


def solve_if_easy(design: Design, penalties: Floats, most_passes: float) -> Floats | None:
    """Conjugate gradients, if they prove their answer within so many passes; otherwise None.

    The Hessian is at least `diag(penalties)`, so the error in w is at most `|gradient| / penalty`.
    """
    problem = Scaled(design, penalties)
    varies = problem.scales > 0
    damping = problem.damping[varies]
    if damping.min(initial=1) * PROVEN_ERROR < 1e-15:  # rounding in the gradient would hide it
        return None
    roots = np.sqrt(damping)
    coefs = np.empty((len(design.targets), design.n_features))
    for coef, target in zip(coefs, design.targets, strict=True):

        def excess(scaled: Floats, gradient: Floats) -> float:
            error, size = gradient[varies] / roots, scaled[varies] * roots
            return math.sqrt(_dot(error, error) / max(_dot(size, size), 1e-300)) / PROVEN_ERROR

        scaled, _ = _conjugate_gradients(problem, target, excess, most_passes, gives_up=True)
        if scaled is None or excess(scaled, problem.gradient(scaled, target)[1]) > 2:
            return None
        coef[:] = scaled * problem.scales
    return coefs


def _conjugate_gradients(
    problem: Scaled,
    target: Floats,
    excess: Callable[[Floats, Floats], float],
    most_passes: float,
    gives_up: bool = False,
) -> tuple[Floats | None, float]:
    """Hestenes and Stiefel (1952), until `excess(coef, gradient)` is 1; also returns that excess.

    With `gives_up`, the result is None as soon as the rate so far would not end in time.
    """
    coef, nothing = np.zeros(len(problem.scales)), np.zeros_like(target)
    gradient = problem.gradient(coef, target)[1]
    direction, squares, history = -gradient, _dot(gradient, gradient), [math.inf]
    while squares > 0 and history[-1] > 1 and len(history) <= most_passes:
        half_curvature, change = problem.gradient(direction, nothing)
        if not half_curvature > 0:
            break
        length = squares / (2 * half_curvature)
        coef += length * direction
        gradient += length * change
        before, squares = squares, _dot(gradient, gradient)
        direction = squares / before * direction - gradient
        history.append(min(excess(coef, gradient), history[-1]))
        if gives_up and (done := len(history) - 1) >= max(6, most_passes / 8) and history[-1] > 1:
            rate = math.log(history[done // 2] / history[-1]) / (done - done // 2)
            if math.log(history[-1]) > rate * (most_passes - done):
                return None, history[-1]
    return coef, history[-1] if squares else 0


def solve_iteratively(
    design: Design, penalties: Floats, allowed: Flags | bool = True, solver: str = "lsmr"
) -> Floats:
    """Run until the gradient is `TOLERANCE` of its scale. Features not `allowed` get zero."""
    problem = Scaled(design, penalties, allowed)
    solve = {"lsmr": _by_lsmr, "cg": _by_conjugate_gradients}.get(solver)
    coefs = np.empty((len(design.targets), design.n_features))
    for coef, target in zip(coefs, design.targets, strict=True):
        with serial_blas():
            scaled, shortfall = solve(problem, target) if solve else _by(solver, problem, target)
        coef[:] = scaled * problem.scales
        if shortfall is not None:
            warnings.warn(
                f"{solver.upper()} stopped with a relative gradient of {shortfall:.1e}, short of "
                f'{TOLERANCE:.0e}; solver="cholesky" is exact, if there is memory for it',
                ConvergenceWarning,
                stacklevel=4,
            )
    return coefs


def _by(method: str, problem: Scaled, target: Floats) -> tuple[Floats, float | None]:
    size = len(problem.scales)
    objective = Callables(size, problem.gradient, True, None, (target,))
    settings = Settings(method, 10 * TOLERANCE, MOST_ITERATIONS, rescale=False)
    found = descend(objective, np.zeros(size), settings)
    if found.success:
        return found.x, None
    return found.x, float(np.abs(found.jac).max()) / math.sqrt(_dot(target, target))


def _by_conjugate_gradients(problem: Scaled, target: Floats) -> tuple[Floats, float | None]:
    squares = _dot(target, target)

    def excess(coef: Floats, gradient: Floats) -> float:
        return math.sqrt(_dot(gradient, gradient) / (squares + _dot(coef, coef))) / TOLERANCE

    coef, left = _conjugate_gradients(problem, target, excess, MOST_ITERATIONS)
    assert coef is not None
    return coef, None if left <= 1 else left * TOLERANCE


def _by_lsmr(problem: Scaled, target: Floats) -> tuple[Floats, float | None]:
    """Fong and Saunders (2011). It loses the fewest digits to a high condition number."""
    from scipy.sparse.linalg import LinearOperator, lsmr

    design, scales, penalties = problem.design, problem.scales, problem.penalties
    n, p = design.n_rows, design.n_features
    extra = p if penalties.any() else 0
    damping = (np.sqrt(penalties) * scales)[:extra]

    def forward(coef: Floats) -> Floats:
        return np.concatenate([design.times((coef * scales)[None])[0], damping * coef[:extra]])

    def backward(residuals: Floats) -> Floats:
        gradient: Floats = design.transposed_times(residuals[None, :n])[0] * scales
        gradient[:extra] += damping * residuals[n:]
        return gradient

    operator = LinearOperator((n + extra, p), matvec=forward, rmatvec=backward, dtype=np.float64)
    coef, reason, _, residual, gradient, size, *_ = lsmr(
        operator,
        np.r_[target, np.zeros(extra)],
        atol=TOLERANCE,
        btol=TOLERANCE,
        conlim=0,
        maxiter=MOST_ITERATIONS,
    )
    return coef, gradient / (size * residual) if reason in (6, 7) else None
