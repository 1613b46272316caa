"""Least squares from the p x p normal equations."""

from typing import NamedTuple

import numpy as np

from fastreg.data.blas_threads import blas_for
from fastreg.data.decompositions import cholesky_step, svd
from fastreg.data.interrupts import LARGEST_BRIEF_SIZE
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.cholesky import regress
from fastreg.kernels.linear.definite import FEW_RIGHTS, solve_definite
from fastreg.kernels.sums import intercepts
from fastreg.moments.equations import Equations, Factor, row_norms

# Of a scaled system, for a solution in double precision to keep ten digits.
LARGEST_CONDITION = 1e6


class Solution(NamedTuple):
    coefs: Floats
    intercepts: Floats
    rss: Floats


def solve(equations: Equations, factor: Factor) -> Solution:
    """The solution of least norm. A constant target gets exact zeros."""
    coef, rss = regress(equations.system, factor.whitener, None, equations.noise)
    if len(factor.null):
        coef[0] -= part_along(factor.null, coef[0])
        coef[1][:, factor.null.any(axis=0)] = 0
    return Solution(coef[0], intercepts(equations.origins, coef), rss)


def solve_system(
    matrix: Floats,
    diagonal: Floats,
    rights: Floats,
    lift: Floats | None = None,
    largest_condition: float = LARGEST_CONDITION,
) -> Floats | None:
    """`solve_definite`, with the threads that suit it."""
    job = matrix, diagonal, lift, rights, largest_condition
    if len(rights) <= FEW_RIGHTS and len(diagonal) <= LARGEST_BRIEF_SIZE:
        return solve_definite(*job)
    return cholesky_step(len(diagonal), solve_definite, *job)


def solve_penalised(equations: Equations, penalties: Floats) -> tuple[Floats, Floats] | None:
    """Ridge's coefficients and intercepts in double precision; None if that is not enough."""
    if not equations.is_clear_of_noise:
        return None
    coefs = solve_system(equations.gram, penalties, equations.cross)
    return None if coefs is None else (coefs, equations.intercepts(coefs))


def part_along(null: Floats, coef: Floats) -> Floats:
    """The projection of each row of `coef` on the rows of `null`.

    It is built as a combination of those rows, so its rounding cannot change a prediction.
    """
    from scipy.linalg import lstsq

    involved = null.any(axis=0)
    directions = null[:, involved] / row_norms(null)[:, None]
    part = np.zeros_like(coef)
    with blas_for(len(null)):
        amounts = lstsq(directions.T, coef[:, involved].T, lapack_driver="gelsy", cond=1e-15)[0]
    part[:, involved] = np.einsum("dt,dj->tj", amounts, directions)
    return part


def factor_by_svd(equations: Equations) -> Factor:
    """The factor that the singular vectors of the unit-length columns give."""
    factor = equations.factor
    if not len(factor.root):
        return factor
    norms = row_norms(factor.root.T)
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=factor.root.any(axis=0))
    _, values, vectors = svd(factor.root * scale)
    whitener = np.ascontiguousarray((vectors * scale).T / values)
    return Factor(values[:, None] * vectors * norms, whitener, factor.null)


def positive_supports(equations: Equations) -> list[Integers]:
    """For each target, the features with a positive coefficient when none may be negative."""
    root = equations.factor.root
    return [np.flatnonzero(solve_positive(root, target)) for target in equations.along_root()[0]]


def solve_positive(matrix: Floats, target: Floats) -> Floats:
    """Lawson and Hanson's active-set method, on unit-length columns."""
    from scipy.optimize import nnls

    norms, length = row_norms(matrix.T), float(row_norms(target))
    coef = np.zeros(len(norms))
    if length and (used := norms > 0).any():
        scaled = nnls(matrix[:, used] / norms[used], target / length, maxiter=50 * len(norms))[0]
        coef[used] = scaled * length / norms[used]
    return coef


def solve_on_supports(equations: Equations, supports: list[Integers]) -> Solution:
    """Fit each target on its own features, and keep the coefficients non-negative."""
    coefs = np.zeros((len(supports), equations.n_features))
    constants, rss = np.empty((2, len(supports)))
    for target, support in enumerate(supports):
        chosen = equations.select(support)
        solution = solve(chosen, chosen.factor)
        coefs[target, support] = np.maximum(solution.coefs[target], 0)
        constants[target], rss[target] = solution.intercepts[target], solution.rss[target]
    return Solution(coefs, constants, rss)
