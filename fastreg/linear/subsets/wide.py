"""Forward selection on the rows, for more columns than cross-products could hold.

A column's gain is (x'r)² / |x less its fit on the model|², and both parts follow from the products
of X with an orthonormal basis of the model. Reading X once for each step would cost most of the
time. So a pool of the most promising columns is searched several steps ahead, one pass gives the
products for all those steps, and each is accepted if no column outside the pool would have won it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqrf, dorgqr

from fastreg.data.design import Design
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.data.threads import serial_blas
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.packer import read_block, sample_shift
from fastreg.kernels.subsets import look_ahead
from fastreg.kernels.subsets.board import TIE
from fastreg.kernels.subsets.tableau import Tableau
from fastreg.kernels.subsets.walk import Walk
from fastreg.kernels.sums import MAGNITUDE_NOISE, SPREAD_NOISE
from fastreg.kernels.table import Table
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.columns import features_of, take_panels
from fastreg.linear.subsets.exact import Terms
from fastreg.linear.subsets.search import MOST_TABLEAU_COLUMNS, Plan
from fastreg.moments.accumulate import summarise
from fastreg.moments.equations import Equations

POOL_COLUMNS, FEWEST_POOL_COLUMNS, POOL_CELLS = 96, 8, 1 << 24
MOST_LEVEL_CELLS = 1 << 28
STEPS_AHEAD = 16
# A sum that subtraction has shrunk to this share has lost half its digits, and is made afresh.
STALE = 1e-8
NOISE_MARGIN = 10


class Guess(NamedTuple):
    """A step inside the pool: its column and value, and the pool's features that it activates."""

    column: int
    value: float
    features: list[int]
    runners_up: list[int]


def with_row_weights(source: Source, weights: Floats) -> Source:
    """These weights, where zero also stands for a row that is dropped."""
    return Source(source.schema, len(weights), source.features, source.targets, weights)


class WideForward:
    def __init__(self, source: Source, plan: Plan) -> None:
        design = self.design = Design(source, plan.fit_intercept)
        self.source, self.plan = source, plan
        if source.table.drop_missing:
            self.source = with_row_weights(source, design.roots**2)
        n, schema = design.n_rows, source.schema
        self.starts = (
            np.array(schema.starts) if schema.categories else np.arange(schema.n_inputs + 1)
        )
        self.is_category = np.zeros(schema.n_inputs, bool)
        self.is_category[list(schema.categories)] = True
        n_levels = int(np.diff(self.starts)[self.is_category].sum())
        if n_levels > min(MOST_TABLEAU_COLUMNS, MOST_LEVEL_CELLS / n):
            raise ValueError(
                f"the categories of X have {n_levels:,} levels in {n:,} rows, which is more than "
                "forward selection can hold; exclude the largest"
            )
        # A pool nearly as wide as it is tall is ill conditioned, and slow to sum.
        roomy = min(POOL_COLUMNS, POOL_CELLS // n, design.n_obs // 2)
        self.pool_size = max(roomy, FEWEST_POOL_COLUMNS, plan.n_best)
        self.noise = NOISE_MARGIN * (
            SPREAD_NOISE * design.norms
            + MAGNITUDE_NOISE * np.sqrt(design.weight) * np.abs(design.means)
        )
        self.basis = design.roots[None][: plan.fit_intercept] / np.sqrt(design.weight)
        self.residual = design.targets[0].copy()
        total = float(design.norms[-1] ** 2)
        self.criteria = plan.criteria(design.n_obs, design.weight, design.log_weights, total)
        self.terms: Terms = ()
        self.members = np.zeros(schema.n_inputs, bool)
        # The next four are over columns, and have meaning for the numeric ones that are `open`.
        self.squares = design.norms[self.starts[:-1]] ** 2
        self.stale_below = STALE * self.squares
        self.open = (self.squares > 0) & ~self.is_category
        self._refresh_products()

    @property
    def rss(self) -> float:
        return float(self.residual @ self.residual)

    def _times(self, vectors: Floats) -> Floats:
        products = self.design.transposed_times(vectors)
        return products[:, self.starts[:-1]] if self.source.schema.categories else products

    def _refresh_products(self) -> None:
        self.products, self.fresh_rss = self._times(self.residual[None])[0].copy(), self.rss

    def _residuals(self, columns: Integers) -> Floats:
        """The weighted features of these columns, less their fits on the model."""
        source = self.source
        table = Table(source.shape[0], take_panels(source.panels, columns), (), source.weights)
        shift = sample_shift(table, False) * self.plan.fit_intercept
        block = read_block(table, 0, table.n_rows, shift, weigh=True)[:, 1:]
        return self._orthogonal(block.T)

    def _orthogonal(self, vectors: Floats) -> Floats:
        for _ in range(2):
            vectors = vectors - (vectors @ self.basis.T) @ self.basis
        return np.ascontiguousarray(vectors)

    def _refresh_stale(self) -> None:
        if self.rss < STALE * self.fresh_rss:
            self._refresh_products()
        stale = np.flatnonzero(self.open & (self.squares <= self.stale_below))
        for start in range(0, len(stale), self.pool_size):
            columns = stale[start : start + self.pool_size]
            vectors, features = self._residuals(columns), self.starts[columns]
            squares = self.squares[columns] = np.square(vectors).sum(axis=1)
            self.products[columns] = vectors @ self.residual
            self.stale_below[columns] = STALE * self.design.norms[features] * np.sqrt(squares)
            self.open[columns] = squares > self.noise[features] ** 2

    def _pool(self) -> Integers:
        """The best columns, the earlier of equals; every category; and the first column left."""
        gains = look_ahead.gains(self.products, self.squares, STALE * self.stale_below, self.open)
        cut = np.partition(gains, -self.pool_size)[-self.pool_size] * (1 - STALE)
        (best,) = ((gains >= cut) & self.open).nonzero()
        if len(best) > self.pool_size:
            best = best[np.argsort(-(gains[best] / self.rss).astype(np.float32), kind="stable")]
        chosen = self.is_category & ~self.members
        chosen[best[: self.pool_size]] = chosen[self.members.argmin()] = True
        return chosen.nonzero()[0]

    def _look_ahead(
        self, pool: Integers, n_steps: int, n_best: int
    ) -> tuple[Floats, list[Guess], Floats]:
        """The pool's residual features, the steps among them, and the criterion's scales."""
        vectors = self._residuals(pool)
        starts = [0, *(self.starts[pool + 1] - self.starts[pool]).cumsum().tolist()]
        rows = Source(Schema(len(vectors)), len(self.residual), [vectors.T], [self.residual])
        sums = summarise(rows).sums
        noise = self.noise[np.append(features_of(self.starts, pool), -1)]
        tableau = Tableau(Equations.from_sums(sums, False).system, noise, starts)
        scales = np.ones(len(vectors) + 1)
        if (formula := self.plan.formula) is not None:
            df = len(self.basis) - self.plan.fit_intercept
            ranking = self.criteria.ranking(formula, df + len(vectors), 1)[:, df:].copy()
            tableau.rank_by(ranking)
            scales = ranking[0]
        subsets = Walk(tableau, (), n_steps, n_best, Clock()).run("forward")
        active, columns = tableau.actives().tolist(), pool.tolist()
        guesses: list[Guess] = []
        earlier = latest = subsets[0]
        for terms in subsets[1:]:
            is_step = len(terms) > len(latest)
            if is_step:
                earlier, latest = latest, terms
            term = sum(terms) - sum(earlier)
            if is_step:
                added = [j for j in range(starts[term], starts[term + 1]) if active[j]]
                guesses.append(Guess(columns[term], tableau.value(terms) * tableau.unit, added, []))
            else:
                guesses[-1].runners_up.append(columns[term])
        return vectors, guesses, scales

    def _with(self, column: int) -> Terms:
        return tuple(sorted([*self.terms, column]))

    def _take(self, column: int) -> None:
        self.terms, self.members[column], self.open[column] = self._with(column), True, False

    def _advance(self, pool: Integers, n_steps: int, is_forced: bool = False) -> list[Terms]:
        """Take the steps that stand, which the first always does, and return their subsets."""
        n_best = 1 if is_forced else self.plan.n_best
        vectors, guesses, scales = self._look_ahead(pool, n_steps, n_best)
        added = vectors[[j for guess in guesses for j in guess.features]]
        products = np.empty((0, len(self.members)))
        if len(added):
            added = self._orthogonal(dorgqr(*dgeqrf(added.T)[:2])[0].T)
            products = self._times(added)
        outside, steps, n_before = self.open.copy(), [], 0
        outside[pool] = False
        for guess in guesses:
            rival = guess.value * (1 + 10 * TIE) / scales.item(min(n_before + 1, len(scales) - 1))
            steps.append((len(guess.features), -np.inf if is_forced else rival))
            n_before += len(guess.features)
        sums = self.residual, self.products, self.squares, STALE * self.stale_below
        least_rss = 0 if is_forced else STALE * self.fresh_rss
        subsets, n_taken = [], 0
        for guess in guesses[
            : look_ahead.take_steps(*sums, outside, added, products, steps, least_rss)
        ]:
            subsets += [self._with(column) for column in (guess.column, *guess.runners_up)]
            self._take(guess.column)
            n_taken += len(guess.features)
        self.basis = np.concatenate([self.basis, added[:n_taken]])
        self.residual = self._orthogonal(self.residual[None])[0]
        return subsets

    def run(self, clock: Clock) -> list[Terms]:
        """The subsets of a forward `Walk`."""
        plan = self.plan
        subsets, forced = [plan.forced], np.array(plan.forced)
        n_steps = 1 if plan.n_best > 1 else STEPS_AHEAD
        with serial_blas():
            if len(forced):
                self._advance(forced, len(forced), is_forced=True)
            while (size := len(self.terms)) < plan.sizes[-1]:
                clock.report(f"at {size} of {plan.sizes[-1]} columns")
                if self.rss <= self.noise[-1] ** 2:
                    self._take(int(self.members.argmin()))
                    subsets.append(self.terms)
                    continue
                self._refresh_stale()
                pool = self._pool()
                subsets += self._advance(pool, min(n_steps, len(pool), plan.sizes[-1] - size))
        return subsets
