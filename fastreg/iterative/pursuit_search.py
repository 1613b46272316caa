"""The search for the directions of projection pursuit."""

import math
from collections.abc import Callable

import numpy as np

from fastreg.data.passes import sum_rows
from fastreg.kernels.arrays import Floats
from fastreg.kernels.networks.ridge_functions import EXACT, RidgeFunctions, stepwise_gains
from fastreg.moments.equations import row_norms

CANDIDATES, MOST_ROUNDS = 64, 8
# The gain in twice the log-likelihood that is not worth another round.
SMALL_ROUND = 0.5
TRIAL_SLACK = 25  # for starts, which are only to be ranked
# For each weight of a direction: rows, and rows times the ratio of explained to residual squares.
FEW_ROWS, FAINT_SIGNAL = 30, 50


class Rows:
    """Uncorrelated features of unit variance, and then y, with the roots of the rows' weights.

    `block(start, stop)` has a line for each; `projections(directions)` combines the features.
    """

    def __init__(
        self,
        block: Callable[[int, int], Floats],
        projections: Callable[[Floats], Floats],
        roots: Floats,
        squares: float,
    ) -> None:
        self.block, self.projections, self.roots, self.squares = block, projections, roots, squares
        self.n_obs, self.weight = len(roots), float(roots @ roots)

    @classmethod
    def held(cls, columns: Floats, roots: Floats) -> "Rows":
        squares = float(np.square(columns[-1] * roots).sum())
        return cls(lambda a, b: columns[:, a:b], lambda d: d @ columns[:-1], roots, squares)

    def total(self, kernel: Callable[[Floats, Floats, int], Floats], size: int) -> Floats:
        def term(start: int, stop: int) -> Floats:
            return kernel(self.block(start, stop), self.roots[start:stop], size)

        return sum_rows(self.n_obs, size * (size / 2 + 20), term, fewest_rows=1024)


def refine(rows: Rows, directions: Floats, n_knots: int, roughly: bool = False) -> RidgeFunctions:
    """Choose the smoothness and turn the directions, by turns."""
    rounds, slack = (1, TRIAL_SLACK) if roughly else (MOST_ROUNDS, 1)
    terms = RidgeFunctions(rows, directions, n_knots, slack)
    terms.smooth()
    for _ in range(rounds if directions.shape[1] > 1 and rows.squares else 0):
        if gain := terms.turn():
            terms.smooth()
        if gain < SMALL_ROUND:
            break
    return terms


def search(
    sample: Rows,
    n_terms: int,
    stops: bool,
    n_knots: int,
    n_starts: int,
    random: np.random.Generator,
) -> RidgeFunctions:
    """Add terms one at a time, each found in the residual, and then refit them all."""
    columns, n = sample.block(0, sample.n_obs), sample.n_obs
    rank, residual = len(columns) - 1, columns.copy()
    best, least = None, math.inf
    for count in range(1, 1 + n_terms):
        left = Rows.held(residual, sample.roots)
        starts = _starts(residual, sample.roots**2, n_starts if rank > 1 else 1, random)
        tried = [refine(left, start[None], n_knots, roughly=True) for start in starts]
        new = min(tried, key=lambda each: each.rss / max(n - each.edf, 1e-3) ** 2).directions
        terms = refine(sample, new if best is None else np.vstack([best.directions, new]), n_knots)
        unexplained = terms.rss / sample.squares if sample.squares else 0
        score = _criterion(unexplained, n, terms.edf + count * (rank - 1))
        if stops and best is not None and not score < least:
            break
        best, least = terms, score
        is_complete = rank == 1 or math.isinf(score) or unexplained < 10 * EXACT
        if count == n_terms or (stops and is_complete):
            break
        residual[-1] = columns[-1] - terms.effects(sample.projections(terms.directions)).sum(axis=0)
    assert best is not None
    return best


def follows_noise(sample: Rows, terms: RidgeFunctions) -> bool:
    """Whether the curves wiggle, though their directions are loose enough to chase the wiggles."""
    n_terms, rank = terms.directions.shape
    rows_a_weight = sample.n_obs / rank
    is_faint = rows_a_weight * (sample.squares - terms.rss) < FAINT_SIGNAL * terms.rss
    return rank > 1 and rows_a_weight < FEW_ROWS and is_faint and terms.edf > 1 + 3 * n_terms


def _criterion(unexplained: float, n: int, spent: float) -> float:
    """BIC, which charges each term for its curve and its direction."""
    if spent >= n - 1:
        return math.inf
    return n * math.log(unexplained + EXACT) + math.log(n) * spent * n / (n - spent - 1)


def _starts(columns: Floats, weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """The linear and the most curved directions of the last line, and the best of random ones."""
    features, weighted = columns[:-1], weights * columns[-1]
    values, axes = np.linalg.eigh(features * weighted @ features.T)
    curved = axes.T[np.argsort(-np.abs(values))[:2]]
    draws = random.standard_normal((CANDIDATES, len(features)))
    candidates = np.concatenate([[features @ weighted], curved, draws])
    lengths = row_norms(candidates)
    candidates = candidates[lengths > 0] / lengths[lengths > 0, None]
    gains = stepwise_gains(candidates @ features, columns[-1], weights)
    return candidates[gains.argsort()[::-1][:count]]
