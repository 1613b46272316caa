"""Forward selection on the rows, for more columns than cross-products could hold.

A column's gain is (x'r)² / |x less its fit on the model|², and both parts follow from the products
of X with an orthonormal basis of the model. Reading X once for each step would cost most of the
time. So a pool of the most promising columns is searched several steps ahead, one pass gives the
products for all those steps, and each is accepted if no column outside the pool would have won it.
"""

import numpy as np
from scipy.linalg.lapack import dgeqrf, dorgqr

from fastreg.data.blas_threads import serial_blas
from fastreg.data.design import Design
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.packer import read_block
from fastreg.kernels.subsets.criteria import ranking
from fastreg.kernels.subsets.look_ahead import STALE, Pool, take_steps
from fastreg.kernels.subsets.walk import Walk
from fastreg.kernels.sums import MAGNITUDE_NOISE, SPREAD_NOISE
from fastreg.kernels.table import Table
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.columns import features_of, take_panels
from fastreg.linear.subsets.exact import Terms
from fastreg.linear.subsets.search import MOST_TABLEAU_COLUMNS, Plan

POOL_COLUMNS, FEWEST_POOL_COLUMNS, POOL_CELLS = 96, 8, 1 << 22
MOST_LEVEL_CELLS = 1 << 28
# With few rows the best columns soon change, and a long plan is wasted.
STEPS_AHEAD, ROWS_A_STEP_AHEAD = 16, 24
NOISE_MARGIN = 10
# What a column leaves of the residual sum comes by subtraction, and is rounding below this share.
EQUAL_FITS = 1e-14


def with_row_weights(source: Source, weights: Floats) -> Source:
    """These weights, where zero also stands for a row that is dropped."""
    return Source(source.schema, len(weights), source.features, source.targets, weights)


def _orthogonal(vectors: Floats, basis: Floats) -> Floats:
    for _ in range(2):
        vectors = vectors - (vectors @ basis.T) @ basis
    return np.ascontiguousarray(vectors)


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
        self.widths = self.starts[1:] - self.starts[:-1]
        self.is_category = self.widths > 1
        n_levels = int(self.widths[self.is_category].sum())
        if n_levels > min(MOST_TABLEAU_COLUMNS, MOST_LEVEL_CELLS / n):
            raise ValueError(
                f"the categories of X have {n_levels:,} levels in {n:,} rows, which is more than "
                "forward selection can hold; exclude the largest"
            )
        self.pool_size = max(min(POOL_COLUMNS, POOL_CELLS // n), FEWEST_POOL_COLUMNS, plan.n_best)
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

    def _read(self, columns: Integers) -> Floats:
        """The weighted features of these columns, as rows, about the design's origins if dense."""
        source = self.source
        table = Table(source.shape[0], take_panels(source.panels, columns), (), source.weights)
        shift = self.design.origins[np.append(-1, features_of(self.starts, columns)) + 1]
        return read_block(table, 0, table.n_rows, shift, weigh=True).T[1:]

    def _refresh_stale(self) -> None:
        if self.rss < STALE * self.fresh_rss:
            self._refresh_products()
        stale = np.flatnonzero(self.open & (self.squares <= self.stale_below))
        for start in range(0, len(stale), self.pool_size):
            columns = stale[start : start + self.pool_size]
            vectors, features = _orthogonal(self._read(columns), self.basis), self.starts[columns]
            squares = self.squares[columns] = np.square(vectors).sum(axis=1)
            self.products[columns] = vectors @ self.residual
            self.stale_below[columns] = STALE * self.design.norms[features] * np.sqrt(squares)
            self.open[columns] = squares > self.noise[features] ** 2

    def _pool(self) -> Integers:
        """The best columns, the earlier of equals; every category; and the first column left."""
        gains = np.zeros(len(self.open))
        np.divide(self.products, self.squares, out=gains, where=self.open)
        gains *= self.products
        cut = np.partition(gains, -self.pool_size)[-self.pool_size] * (1 - STALE)
        (best,) = ((gains >= cut) & self.open).nonzero()
        if len(best) > self.pool_size:
            left = np.maximum(1 - gains[best] / self.rss, EQUAL_FITS).astype(np.float32)
            best = best[np.argsort(left, kind="stable")]
        chosen = self.is_category & ~self.members
        chosen[best[: self.pool_size]] = chosen[self.members.argmin()] = True
        chosen[gains.argmax()] |= gains.max() > 0
        return chosen.nonzero()[0]

    def _look_ahead(
        self, columns: Integers, n_steps: int, n_best: int
    ) -> tuple[list[Terms], list[tuple[int, float]], Floats]:
        """The walk among these columns, its `Pool.steps`, and the basis after them."""
        vectors, widths, rank = self._read(columns), self.widths[columns], len(self.basis)
        starts, at = np.zeros(len(columns) + 1, np.int64), columns.repeat(widths)
        widths.cumsum(out=starts[1:])
        noise = self.noise[features_of(self.starts, columns)]
        squares = self.squares * self.open
        sums, grams = np.array([self.products[at], squares[at], self.stale_below[at], noise]), {}
        for term in self.is_category[columns].nonzero()[0].tolist():
            span = slice(starts[term], starts[term + 1])
            block = vectors[span] = _orthogonal(vectors[span], self.basis)
            grams[term] = block @ block.T
            sums[:2, span] = block @ self.residual, grams[term].diagonal()
        scales = np.ones(1)
        if (formula := self.plan.formula) is not None:
            df = rank - self.plan.fit_intercept
            scales = ranking(self.criteria, formula, df + len(vectors), 1)[0, df:]
        basis = np.empty((rank + n_steps, len(self.residual)))
        basis[:rank] = self.basis
        pool = Pool(vectors, starts, sums, grams, basis, rank, self.residual, scales)
        subsets, basis = Walk(pool, (), n_steps, n_best, Clock()).run("forward"), basis[: pool.rank]
        if pool.levels:
            levels = dorgqr(*dgeqrf(_orthogonal(vectors[pool.levels], basis).T)[:2])[0].T
            basis = np.concatenate([basis, _orthogonal(levels, basis)])
        return subsets, pool.steps, basis

    def _move_to(self, terms: Terms) -> None:
        self.terms, self.members[list(terms)] = terms, True
        self.open &= ~self.members

    def _advance(self, pool: Integers, n_steps: int, is_forced: bool = False) -> list[Terms]:
        """Take the steps that stand, which the first always does, and return their subsets."""
        n_best = 1 if is_forced else self.plan.n_best
        planned, steps, basis = self._look_ahead(pool, n_steps, n_best)
        added, in_pool = basis[len(self.basis) :], np.zeros(len(self.members), bool)
        products = self._times(added) if len(added) else np.empty((0, len(in_pool)))
        in_pool[pool] = True
        if is_forced:
            steps = [(count, -np.inf) for count, _ in steps]
        sums = self.residual, self.products, self.squares, self.stale_below
        least_rss = 0 if is_forced else STALE * self.fresh_rss
        del steps[take_steps(*sums, self.open, in_pool, added, products, steps, least_rss) :]
        self.basis = basis[: len(self.basis) + sum([count for count, _ in steps])]
        self.residual = _orthogonal(self.residual[None], self.basis)[0]

        column, before = pool.tolist().__getitem__, self.terms
        kept = [terms for terms in planned[1:] if len(terms) <= len(steps)]
        subsets = [tuple(sorted([*before, *map(column, terms)])) for terms in kept]
        self._move_to(max(subsets, key=len))
        return subsets

    def run(self, clock: Clock) -> list[Terms]:
        """The subsets of a forward `Walk`."""
        plan = self.plan
        subsets, forced = [plan.forced], np.array(plan.forced)
        ahead = min(max(self.design.n_obs // ROWS_A_STEP_AHEAD, STEPS_AHEAD // 2), STEPS_AHEAD)
        n_steps = 1 if plan.n_best > 1 else ahead
        with serial_blas():
            while len(forced):
                self._advance(forced, len(forced), is_forced=True)
                forced = forced[~self.members[forced]]
            while (size := len(self.terms)) < plan.sizes[-1]:
                clock.report(f"at {size} of {plan.sizes[-1]} columns")
                if self.rss <= self.noise[-1] ** 2:
                    self._move_to(tuple(sorted([*self.terms, int(self.members.argmin())])))
                    subsets.append(self.terms)
                    continue
                self._refresh_stale()
                pool = self._pool()
                subsets += self._advance(pool, min(n_steps, len(pool), plan.sizes[-1] - size))
        return subsets
