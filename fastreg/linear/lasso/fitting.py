"""`lasso` and `lasso_path`, and their choice of route."""

import math
from collections.abc import Callable
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.data.threads import each_on_threads
from fastreg.kernels.arrays import Floats
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import Table
from fastreg.kernels.turns import takes_turns
from fastreg.linear.lasso.gram import Tall
from fastreg.linear.lasso.penalty import (
    L1,
    MOST_ITERATIONS,
    TOLERANCE,
    Penalty,
    check_penalty,
    warn_if_short,
)
from fastreg.linear.lasso.results import LassoFit, LassoPath, lasso_fit, path_of
from fastreg.linear.lasso.small import small_lasso
from fastreg.linear.lasso.tracer import Stretch, Tracer
from fastreg.linear.lasso.wide import Wide
from fastreg.linear.lasso.working_set import MANY_DENSE, PoolFullError
from fastreg.linear.problem import FEW_FEATURES, Problem
from fastreg.linear.ridge import check_alphas
from fastreg.moments.coding import all_levels
from fastreg.moments.equations import row_norms
from fastreg.moments.sums import Sums

Answer = TypeVar("Answer")

LARGEST_COPIED_SHARE = 0.25
# Forming X'X takes about the memory of this many rows for each column.
ROWS_A_COLUMN_OF_A_GRAM = 8
# Here X'X costs about ten passes, too few to be worth copying long columns.
MANY_ROWS, CHEAP_GRAM_COLUMNS = 50_000, 512
# Below this many rows a column, a copy of X is cheaper than X'X, whatever the solution.
NEARLY_SQUARE = 1.5
# Four columns in five exceed this z-score by chance.
LOW_Z_SCORE, SAMPLED_PAIRS = 0.25, 8


def uses_gram(problem: Problem) -> bool:
    return problem.route() == "primal"


def default_eps(n_obs: int, n_features: int) -> float:
    """The last alpha of a default grid, as a share of the first."""
    return 1e-2 if n_obs < n_features else 1e-3


def read_grid(alphas: Any, eps: Any = None) -> Floats | None:
    """The given penalties, or None if `alphas` is the size of a default grid."""
    if eps is not None and not (isinstance(eps, Real) and 0 < float(eps) <= 1):
        raise ValueError(f"eps must be above 0 and at most 1, not {eps!r}")
    if not isinstance(alphas, Integral):
        return check_alphas("alphas", alphas)
    if int(alphas) < 1:
        raise ValueError(f"alphas must be a positive count or an array, not {alphas!r}")
    return None


def alpha_grid(largest: float, count: int, eps: float) -> Floats:
    """Falling evenly on a log scale. If no alpha changes the fit, it starts at 1."""
    grid: Floats = (largest or 1.0) * eps ** (np.arange(count) / max(count - 1, 1))
    return grid


class Tracers:
    """Reads the data by the route that suits them, and serves a tracer for each target."""

    def __init__(self, problem: Problem, penalty: Penalty, most_held: float | None = None) -> None:
        """`most_held` is for one alpha. Unless it is zero, any X takes the working-set route."""
        self.problem, self.penalty = problem, penalty
        self.route: Tall | Wide
        if isinstance(problem.data, Source) and (most_held or not uses_gram(problem)):
            one_alpha = most_held is not None
            self.route = Wide(problem.data, problem.fit_intercept, most_held or np.inf, one_alpha)
        else:
            self.route = Tall(problem, penalty.standardize)

    @property
    def rows(self) -> Sums | Wide:
        return self.route if isinstance(self.route, Wide) else self.route.sums

    def _tracer(self, target: int) -> Tracer:
        if isinstance(self.route, Wide):
            alone = self.problem.schema.n_targets == 1
            return self.route.tracer(self.penalty, target, threads=alone)
        return self.route.tracer(self.penalty, target)

    def map(self, work: Callable[[Tracer, int], Answer]) -> list[Answer]:
        """`work(tracer, target)` for each target."""
        count = self.problem.schema.n_targets
        if count == 1:
            return [work(self._tracer(0), 0)]
        return each_on_threads(count, lambda target: work(self._tracer(target), target))

    def spread(self, coef_init: Any) -> Floats:
        """From the shape of a result's `coef` to (targets, features)."""
        schema = self.problem.schema
        features = all_levels(schema, self.rows.means).features
        coefs = np.zeros((schema.n_targets, schema.starts[-1]))
        chosen = slice(None) if features is None else features
        given, shape = np.atleast_2d(as_numbers(coef_init, "coef_init")), coefs[:, chosen].shape
        if given.shape != shape:
            raise StartShapeError(
                f"coef_init has shape {np.shape(coef_init)}, but there are {shape[1]:,} "
                f"coefficients for each of {shape[0]} target(s)"
            )
        if not np.isfinite(given).all():
            raise ValueError("coef_init contains NaN or infinity")
        coefs[:, chosen] = given
        return coefs


class StartShapeError(ValueError):
    """The coefficients to start from belong to other columns or targets."""


def _lets_noise_in(table: Table, penalty: Penalty, alpha: float) -> bool:
    """Whether most columns would enter by chance alone, as judged from a few rows' spreads."""
    sample = read_block(table, 0, 2 * SAMPLED_PAIRS).T
    with np.errstate(all="ignore"):
        spreads = row_norms(sample[:, ::2] - sample[:, 1::2]) / math.sqrt(2 * SAMPLED_PAIRS)
        chance = LOW_Z_SCORE * spreads[-1] / math.sqrt(table.n_rows)
        chance *= 1 if penalty.standardize else spreads[1:-1]
        entering = alpha * penalty.l1_ratio * penalty.terms[:, L1] < chance
    return bool(2 * np.count_nonzero(entering) > len(entering))


def _columns_worth_holding(problem: Problem, penalty: Penalty, alpha: float) -> float:
    """One alpha often needs few of many columns, and then a few passes beat their cross-products.

    Zero where a working set is not worth trying first, or is the only route.
    """
    p = problem.schema.starts[-1]
    if not (isinstance(problem.data, Source) and p > FEW_FEATURES and uses_gram(problem)):
        return 0
    table = problem.data.table
    n_rows = table.n_rows
    is_cheap = p < min(MANY_DENSE, n_rows / NEARLY_SQUARE) and not table.n_sparse
    if is_cheap and _lets_noise_in(table, penalty, alpha):
        return 0
    if n_rows <= ROWS_A_COLUMN_OF_A_GRAM * p:
        return p
    return 0 if n_rows > MANY_ROWS and p <= CHEAP_GRAM_COLUMNS else p * LARGEST_COPIED_SHARE


def _fit(tracers: Tracers, alphas: Floats, coef_init: Any) -> LassoFit:
    starts = None if coef_init is None else tracers.spread(coef_init)

    def solve(tracer: Tracer, target: int) -> Stretch:
        if starts is not None:
            tracer.start_from(starts[target])
        return tracer.follow(alphas[target % len(alphas), None])

    stretches = tracers.map(solve)
    return lasso_fit(tracers.problem, tracers.rows, stretches, alphas)


@takes_turns
def lasso(
    X: Any,
    y: Any = None,
    alpha: Any = 1.0,
    *,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    positive: bool = False,
    bounds: Any = None,
    relax: float = 0.0,
    coef_init: Any = None,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> LassoFit:
    """Minimise `|y - b - Xw|² / 2n + alpha sum(f (l1_ratio |w| + (1 - l1_ratio) w² / 2))`.

    Rows are weighted, and n is their total weight. `alpha` is one number, or one for each target.
    `penalty_factor` gives f, and `bounds` is `(lower, upper)`; each of the three is a number, one
    for each column of X, or a mapping from some columns. `standardize` penalises as if the columns
    had unit variance. `relax` moves the solution that share of the way to the refit on its support
    without the L1 penalty. `coef_init` is a guess to start from.

    Coordinate descent (Friedman, Hastie and Tibshirani, 2010) and an exact active-set method
    (Osborne, Presnell and Turlach, 2000) stop at a duality gap of `tol` times the centred y'y.
    """
    if (
        standardize is False
        and penalty_factor is bounds is coef_init is categorical is None
        and (relax, missing, unknown) == (0, "error", "average")
    ):
        small = small_lasso(
            X, y, sample_weight, fit_intercept, alpha, l1_ratio, positive, tol, max_iter
        )
        if small is not None:
            return small
    alphas = check_alphas("alpha", alpha)
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown)
    n_targets = problem.schema.n_targets
    if len(alphas) not in (1, n_targets):
        raise ValueError(f"alpha has {len(alphas)} values, but y has {n_targets} column(s)")
    penalty = check_penalty(
        problem.schema,
        l1_ratio,
        standardize,
        penalty_factor,
        positive,
        bounds,
        relax,
        tol,
        max_iter,
    )
    fit = None
    if n_targets == 1 and (most_held := _columns_worth_holding(problem, penalty, alphas[0])):
        with suppress(PoolFullError):
            fit = _fit(Tracers(problem, penalty, most_held), alphas, coef_init)
    fit = fit or _fit(Tracers(problem, penalty, 0), alphas, coef_init)
    warn_if_short(fit.gaps, penalty)
    return fit


@takes_turns
def lasso_path(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    *,
    l1_ratio: float = 1.0,
    eps: float | None = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    positive: bool = False,
    bounds: Any = None,
    relax: float = 0.0,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> LassoPath:
    """`lasso` at many alphas, each solved from the one above it.

    `alphas` is an array, kept in its order, or the size of a grid. That falls from the least alpha
    that zeroes every penalised coefficient to `eps` of it: 1e-3, or 1e-2 if X is wider than tall.
    """
    given = read_grid(alphas, eps)
    problem = Problem(X, y, sample_weight, fit_intercept, categorical, missing, unknown)
    schema = problem.schema
    penalty = check_penalty(
        schema, l1_ratio, standardize, penalty_factor, positive, bounds, relax, tol, max_iter
    )
    tracers = Tracers(problem, penalty)
    eps = eps or default_eps(tracers.rows.n_obs, schema.starts[-1])
    if given is None and schema.n_targets > 1:
        given = alpha_grid(max(tracers.map(lambda tracer, _: tracer.largest_alpha())), alphas, eps)

    def solve(tracer: Tracer, _: int) -> tuple[Floats, Stretch]:
        grid = alpha_grid(tracer.largest_alpha(), alphas, eps) if given is None else given
        if (grid[1:] <= grid[:-1]).all():
            return grid, tracer.follow(grid)
        order = np.argsort(-grid)
        return grid, tracer.follow(grid[order]).select(np.argsort(order))

    grids, stretches = zip(*tracers.map(solve), strict=True)
    path = path_of(problem, tracers.rows, stretches, grids[0], penalty)
    warn_if_short(path.gaps, penalty)
    return path
