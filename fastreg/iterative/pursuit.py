"""Projection pursuit: an additive model of learned directions."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.linalg.lapack import dposv

from fastreg.basis.knots import MOST_KNOTS
from fastreg.basis.pieces import Pieces
from fastreg.data.options import check_count
from fastreg.data.passes import multiply, sum_rows
from fastreg.data.scan import is_streamed
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.data.threads import serial_blas
from fastreg.kernels import products
from fastreg.kernels.accumulator import Accumulator
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.basis.b_splines import roughness_root
from fastreg.kernels.basis.expansions import PieceColumns
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import Table
from fastreg.linear.fit import Reader, frozen
from fastreg.linear.problem import Problem
from fastreg.moments.coding import against_references
from fastreg.moments.equations import row_norms
from fastreg.smooth.splines import SplineFit, spline
from fastreg.storage import Saveable

MOST_PARAMETERS = 4000
# Directions are searched for in a sample, and then refined on all the rows.
FEWEST_SEARCHED, SEARCHED_A_COLUMN = 4000, 100
CANDIDATES, BINS, SEARCH_KNOTS = 64, 10, 15
MOST_STEPS, MOST_ROUNDS = 40, 8
# Gains in twice the log-likelihood that are not worth another step, or another round.
SMALL_STEP, SMALL_ROUND = 0.02, 0.5
# Unexplained shares of y's variance below this are all alike.
EXACT = 1e-9
# For each unit of weight: a straight line needs no more, and more would spoil the conditioning.
HEAVIEST_PENALTY = 100


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PursuitFit(Saveable):
    """`smoother` is the additive model of the projections `offsets + X @ directions.T`.

    These have mean zero and variance one. Its bands take the directions as known.
    """

    directions: Floats
    offsets: Floats
    smoother: SplineFit
    reader: Reader

    def __post_init__(self) -> None:
        frozen(self.directions)
        frozen(self.offsets)

    @property
    def n_obs(self) -> int:
        return self.smoother.n_obs

    @property
    def n_dropped(self) -> int:
        return self.smoother.n_dropped

    @property
    def names(self) -> tuple[str, ...]:
        """One for each column of `directions`."""
        return self.reader.coding.names

    def transform(self, X: Any, *, unknown: Unknown | None = None) -> Floats:
        """The projections, of shape (n, terms)."""
        if is_streamed(X):
            return np.concatenate(
                [self.transform(b, unknown=unknown) for b in self.reader.batches(X)]
            )
        laid_out = self.reader.lay_out(self.offsets, self.directions)
        return self.reader.predict(self.reader.source(X, unknown=unknown), laid_out).T

    def predict(self, X: Any, *, unknown: Unknown | None = None) -> Floats:
        values: Floats = self.smoother.predict(self.transform(X, unknown=unknown))
        return values

    def __repr__(self) -> str:
        return f"PursuitFit({self.n_obs:,} rows, {len(self.directions)} terms)"


class Rows(NamedTuple):
    """The rows in `numbers`, of which `whitener` makes uncorrelated columns and then y."""

    table: Table
    shift: Floats
    whitener: Floats
    numbers: Integers
    weights: Floats | None

    def columns(self, coef: Floats) -> Floats:
        """These combinations of the whitened columns and y."""
        return multiply(self.table, coef @ self.whitener, self.shift, rows=self.numbers)[0]

    def block(self, start: int, stop: int) -> Floats:
        out = np.empty((len(self.whitener), stop - start))
        products.multiply(self.table, start, stop, self.whitener, out, self.shift, self.numbers)
        return out

    def with_columns(self, columns: Floats, chosen: Any = slice(None)) -> "Rows":
        count, n_rows = columns.shape
        weights = None if self.weights is None else self.weights[chosen]
        table, identity = Table(n_rows, [columns.T]), np.eye(count, count + 1, 1)
        return Rows(table, np.zeros(count + 1), identity, np.arange(n_rows), weights)


class Model(NamedTuple):
    """`coef` holds the constant, then the coefficients of each of the `splines`."""

    directions: Floats
    splines: list[Pieces]
    coef: Floats

    def moved(self, step: Floats) -> "Model":
        directions = self.directions + step[len(self.coef) :].reshape(self.directions.shape)
        directions /= row_norms(directions)[:, None]
        return Model(directions, self.splines, self.coef + step[: len(self.coef)])


def _linearise(rows: Rows, model: Model) -> Floats:
    """The cross-products of `[1, splines, slopes in the directions, residual]`."""
    edges = np.cumsum([1, *(each.width for each in model.splines)])
    curves = [
        s.combined(c) for s, c in zip(model.splines, np.split(model.coef, edges)[1:], strict=False)
    ]
    functions = curves + [curve.differentiated(1) for curve in curves]
    n_terms, size = len(curves), len(model.coef) + model.directions.size + 1

    def term(start: int, stop: int) -> Floats:
        block, count = rows.block(start, stop), stop - start
        projections = model.directions @ block[:-1]
        twice = PieceColumns(Table(count, [projections.T] * 2), None, functions)
        values = read_block(Table(count, [twice]), 0, count).T[1:]
        slopes = values[n_terms:, None] * block[:-1]
        residuals = block[-1] - model.coef[0] - values[:n_terms].sum(axis=0)
        bases = PieceColumns(Table(count, [projections.T]), None, model.splines)
        weights = None if rows.weights is None else rows.weights[start:stop]
        table = Table(count, [bases, slopes.reshape(-1, count).T], [residuals], weights)
        accumulator = Accumulator(table, np.zeros(size), False)
        accumulator.add(0, count)
        lower: Floats = accumulator.finish()[0][0]
        return lower

    lower = sum_rows(len(rows.numbers), size * (size / 2 + 20), term, fewest_rows=1024)
    return lower + np.tril(lower, -1).T


def _smooth(rows: Rows, directions: Floats, n_basis: int) -> SplineFit:
    columns = rows.columns(block_diag(directions, [1.0]))
    return spline(columns[:-1].T, columns[-1], rows.weights, n_basis=n_basis)


def _turn(rows: Rows, directions: Floats, smoother: SplineFit) -> tuple[Floats, float]:
    """Levenberg-Marquardt in directions and curves together, with the knots and penalties held.

    Returns the directions, and what was gained in twice the log-likelihood.
    """
    splines = [term.pieces for term in smoother.terms if term.pieces]
    coef = np.concatenate([[smoother.mean], *(term.parameters[:, 0] for term in smoother.terms)])
    roots = [np.zeros((1, 1))] * (1 + len(splines))
    for at, (term, each) in enumerate(zip(smoother.terms, splines, strict=True), 1):
        if term.alpha is not None:
            alpha = min(term.alpha, HEAVIEST_PENALTY * smoother.weight)
            roots[at] = math.sqrt(alpha / np.ptp(each.breaks) ** 3) * roughness_root(each)
    root, n_curve, (n_terms, rank) = block_diag(*roots), len(coef), directions.shape
    penalty = root.T @ root

    def evaluate(model: Model) -> tuple[float, Floats]:
        sums = _linearise(rows, model)
        floor = EXACT * smoother.total_squares
        return smoother.n_obs * math.log(
            sums[-1, -1] + np.square(root @ model.coef).sum() + floor
        ), sums

    model, damping = Model(directions, splines, coef), 1e-3
    first, sums = evaluate(model)
    score = first
    for _ in range(MOST_STEPS):
        system, gradient = sums[:-1, :-1].copy(), sums[-1, :-1].copy()
        system[:n_curve, :n_curve] += penalty
        gradient[:n_curve] -= penalty @ model.coef
        sizes = system.diagonal()[n_curve:].reshape(n_terms, rank).mean(axis=1) + EXACT * sums[0, 0]
        # A direction keeps its length, so a step along it is ruled out.
        holds = [
            s * (damping * np.eye(rank) + 1e6 * np.outer(a, a))
            for s, a in zip(sizes, model.directions, strict=True)
        ]
        system += block_diag(EXACT * sums[0, 0] * np.eye(n_curve), *holds)
        _, step, failed = dposv(system, gradient)
        if not failed and smoother.n_obs * (step @ gradient) < SMALL_STEP * math.exp(
            score / smoother.n_obs
        ):
            break
        lower, other_sums = (math.inf, sums) if failed else evaluate(other := model.moved(step))
        if lower < score:
            model, sums, gain, score, damping = other, other_sums, score - lower, lower, damping / 5
            if gain < SMALL_STEP:
                break
        else:
            damping = 10 * max(damping, 1e-4)
    return model.directions, first - score


def _criterion(smoother: SplineFit, rank: int) -> float:
    """BIC, which charges each term for its curve and its direction."""
    n, spent = smoother.n_obs, smoother.edf + len(smoother.terms) * (rank - 1)
    if spent >= n - 1:
        return math.inf
    unexplained = smoother.rss / smoother.total_squares + EXACT
    return n * math.log(unexplained) + math.log(n) * spent * n / (n - spent - 1)


def _refine(rows: Rows, directions: Floats, n_basis: int, rounds: int) -> tuple[Floats, SplineFit]:
    """Choose the smoothness and turn the directions, by turns."""
    smoother = _smooth(rows, directions, n_basis)
    for _ in range(rounds if directions.shape[1] > 1 and smoother.total_squares else 0):
        directions, gain = _turn(rows, directions, smoother)
        if gain:
            smoother = _smooth(rows, directions, n_basis)
        if gain < SMALL_ROUND:
            break
    return directions, smoother


def _starts(columns: Floats, weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """The linear and the most curved directions of the last row, and the best of random ones."""
    features, weighted = columns[:-1], weights * columns[-1]
    values, axes = eigh(features * weighted @ features.T)
    known = np.vstack([features @ weighted, axes.T[np.argsort(-np.abs(values))[:2]]])
    candidates = np.vstack([known, random.standard_normal((CANDIDATES, len(features)))])
    candidates = candidates[row_norms(candidates) > 0]
    candidates /= row_norms(candidates)[:, None]
    bins = np.clip(candidates @ features * (BINS / 4) + BINS / 2, 0, BINS - 1).astype(np.int64)
    explained = [
        np.sum(
            np.bincount(each, weighted) ** 2 / (np.bincount(each, weights) + EXACT * weights.max())
        )
        for each in bins
    ]
    return candidates[np.argsort(explained)[::-1][:count]]


def _search(
    rows: Rows, n_terms: int, stops: bool, n_basis: int, n_starts: int, random: np.random.Generator
) -> Floats:
    """Add terms one at a time, each found in the residual, and then refit them all."""
    columns = rows.block(0, len(rows.numbers))
    weights = np.ones(columns.shape[1]) if rows.weights is None else rows.weights
    rank, residual = len(columns) - 1, columns.copy()
    directions, best = np.empty((0, rank)), math.inf
    for _ in range(n_terms):
        left = rows.with_columns(residual)
        starts = _starts(residual, weights, n_starts if rank > 1 else 1, random)
        tried = [_refine(left, start[None], n_basis, 1) for start in starts]
        new = min(tried, key=lambda each: np.nan_to_num(each[1].gcv, nan=math.inf))[0]
        more, smoother = _refine(rows, np.vstack([directions, new]), n_basis, MOST_ROUNDS)
        score = _criterion(smoother, rank) if smoother.total_squares else math.inf
        if stops and len(directions) and not score < best:
            break
        directions, best = more, score
        if stops and (rank == 1 or math.isinf(score) or smoother.r2 > 1 - EXACT):
            break
        residual[-1] = columns[-1] - smoother.predict((directions @ columns[:-1]).T)
    return directions


def projection_pursuit(
    X: Any,
    y: Any = None,
    n_terms: int | None = None,
    sample_weight: Any = None,
    *,
    max_terms: int = 8,
    n_basis: int | None = None,
    n_starts: int = 3,
    random_state: Any = 0,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> PursuitFit:
    """Fit `y ≈ mean + sum(g[k](X @ directions[k]))`, with each g a penalised spline.

    The objective is that of `spline`, with the directions free as well; it has local minima. Terms
    are added one at a time, as in Friedman and Stuetzle (1981), "Projection pursuit regression",
    each from the best of `n_starts` directions. After each, REML and Levenberg-Marquardt take turns
    on all terms, until a turn gains less than 0.25 in log-likelihood or eight have passed.

    Parameters
    ----------
    X, y, sample_weight, categorical, missing, unknown
        As for `ols`, but with one target, and rows that are in memory.
    n_terms : int
        By default terms are added while BIC falls, up to `max_terms`.
    n_basis : int
        The knots of each spline; by default as for `spline`, but 15 during the search.
    random_state : int, Generator or None
        Seeds the starting directions.
    """
    most = check_count(*(("max_terms", max_terms) if n_terms is None else ("n_terms", n_terms)), 1)
    given_basis, n_starts = n_basis, check_count("n_starts", n_starts, 1)
    n_basis = SEARCH_KNOTS if n_basis is None else check_count("n_basis", n_basis, 3, MOST_KNOTS)
    random = np.random.default_rng(random_state)
    if is_streamed(X):
        raise ValueError("projection pursuit needs the rows in memory, not a scan")
    problem = Problem(X, y, sample_weight, True, categorical, missing, unknown)
    table, schema = problem.rows("projection pursuit").table, problem.schema
    if schema.n_targets != 1:
        raise ValueError(f"y must be one column, but has {schema.n_targets}; fit each on its own")
    if (size := most * (table.n_features + n_basis)) > MOST_PARAMETERS:
        raise ValueError(
            f"{most:,} terms of {table.n_features:,} columns have {size:,} parameters, and the "
            f"limit is {MOST_PARAMETERS:,}; use fewer terms or columns"
        )
    summary = problem.summary()
    sums, coding = summary.sums, against_references(schema, summary.sums.means, True, None)
    equations = problem.equations(summary, coding)
    axes = equations.factor.whitener.T * math.sqrt(sums.weight)
    axes = axes if len(axes) else np.zeros((1, axes.shape[1]))
    whitener = np.zeros((len(axes) + 1, len(sums.shift)))
    whitener[:-1, 1 + coding.select(np.arange(table.n_features))], whitener[-1, -1] = axes, 1
    roots = products.row_roots(table)[0]
    numbers = np.flatnonzero(roots)
    rows = Rows(
        table, sums.shift, whitener, numbers, roots[numbers] ** 2 if table.weighted else None
    )

    with serial_blas():
        whitener[:, 0] = -whitener[:, 1:] @ sums.products[0, 1:, 0] / sums.weight
        n_searched = max(FEWEST_SEARCHED, SEARCHED_A_COLUMN * len(axes))
        chosen = np.sort(random.choice(len(numbers), min(n_searched, len(numbers)), replace=False))
        columns = rows._replace(numbers=numbers[chosen]).block(0, len(chosen))
        sample = rows.with_columns(columns, chosen)
        directions = _search(sample, most, n_terms is None, n_basis, n_starts, random)
        rounds = MOST_ROUNDS if len(chosen) < len(numbers) else 0
        directions, smoother = _refine(rows, directions, n_basis, rounds)
        effects = [smoother.effect(z, k) for k, z in enumerate(directions @ columns[:-1])]
        slopes = directions[np.argsort(-np.var(effects, axis=1), kind="stable")] @ axes
        # Each projection rises with the column that matters most to it.
        parts = slopes * equations.norms[:-1]
        slopes *= np.where(parts.max(axis=1, initial=0) < -parts.min(axis=1, initial=0), -1, 1)[
            :, None
        ]
        offsets = -slopes @ coding.select(sums.means[:-1])
    reader, source = Reader(coding, problem.drops_missing, unknown), problem.rows("")
    laid_out = np.pad(reader.lay_out(offsets, slopes), ((0, 0), (0, 1)))
    projections = multiply(source.with_spare_levels(coding.schema).table, laid_out)[0]
    names = tuple(f"projection {k + 1}" for k in range(len(slopes)))
    labels = replace(schema, n_inputs=len(slopes), names=names, categories={})
    projected = Source(
        labels, table.n_rows, [projections.T], source.targets, source.weights, table.drop_missing
    )
    smoother = spline(projected, n_basis=given_basis)
    return PursuitFit(directions=slopes, offsets=offsets, smoother=smoother, reader=reader)
