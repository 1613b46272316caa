"""Exact leave-one-out and generalised cross-validation for ridge, without refitting."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import svd
from scipy.linalg.blas import dgemm

from fastreg.data.passes import map_rows, multiply, reading_work
from fastreg.data.source import Source
from fastreg.data.threads import serial_blas
from fastreg.kernels import products
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.packer import read_block
from fastreg.kernels.selection.leave_one_out import leave_out_rows
from fastreg.linear.fit import frozen
from fastreg.moments.accumulate import summarise
from fastreg.moments.coding import Coding
from fastreg.moments.folds import fill_unseen
from fastreg.moments.sums import Sums, merge_sums
from fastreg.selection.curve import CVCurve
from fastreg.selection.ridge_models import SpectralRidge, TallRidge, WideRidge, over_all_features

BLOCK_CELLS = 40_000
# One less a row's leverage: where its subtraction has lost too many digits, and all of them.
SMALLEST_SLACK = 1e-6
NO_SLACK = 1e-11
MOST_REFIT_WORK = 1e9
# The shares that penalties take are smooth in both arguments, so their matrix has low rank.
SMALLEST_COMPONENT = 1e-14
FEWEST_ROWS_TO_COMPRESS = 10_000


def gcv_curves(model: SpectralRidge, alphas: Floats, pooled: bool) -> list[CVCurve]:
    """Craven and Wahba's criterion, with the standard error that normal noise would give it."""
    n_obs = model.rows.n_obs
    spare = (model.residual_df + model.lost(alphas).sum(axis=1)) / n_obs
    means = model.rss(alphas).T / model.rows.weight / spare**2
    if pooled:
        means = means.mean(axis=0, keepdims=True)
    return [CVCurve(alphas, mean, mean * np.sqrt(2 / n_obs), "gcv") for mean in means]


class LeaveOneOut:
    """Scores each row by the model fitted without it. The penalty's units are those of all rows.

    With `store`, `residuals` collects an array of shape (k, n_alphas, n) for each grid.
    """

    def __init__(
        self, model: SpectralRidge, source: Source, coding: Coding, pooled: bool, store: bool
    ) -> None:
        self.model, self.source, self.coding, self.pooled = model, source, coding, pooled
        self.residuals: dict[float, Floats] | None = {} if store else None
        n_targets = len(model.floor)
        # Errors are raised to the fourth power, so they are measured against y's own size.
        squares = model.floor + np.square(model.projected).sum(axis=1)
        squares = np.full(n_targets, squares.max()) if pooled else squares
        self.sizes = np.sqrt(np.where(squares > 0, squares, 1))
        self.projected = np.ascontiguousarray(model.projected / self.sizes[:, None])
        self.weight_share = 1 / model.rows.weight

    def curves(self, alphas: Floats) -> list[CVCurve]:
        model, n_targets = self.model, len(self.sizes)
        totals = np.zeros((1 if self.pooled else n_targets, len(alphas), 3))
        stored = None
        if self.residuals is not None:
            stored = np.zeros((n_targets, len(alphas), self.source.table.n_rows))
            self.residuals[alphas[0]] = stored
        if isinstance(model, TallRidge):
            rows, roots, found, weight_squares = self._tall(model, alphas, totals, stored)
        else:
            assert isinstance(model, WideRidge)
            rows, roots, found = self._wide(model, alphas)
            weight_squares = float(np.sum(roots**4))
        losses = np.square(found).sum(axis=0, keepdims=True) if self.pooled else np.square(found)
        totals += np.stack([losses.sum(2), (losses * roots**2).sum(2), (losses**2).sum(2)], 2)
        if stored is not None:
            stored[:, :, rows] = found
            all_roots = products.row_roots(self.source.table)[0]
            stored *= self.sizes[:, None, None] / np.where(all_roots > 0, all_roots, np.nan)

        # Roots are in units of the total weight's, so the weights sum to one.
        n_obs = model.rows.n_obs
        mean, crossed, squared = totals.transpose(2, 0, 1)
        variance = np.maximum(squared - 2 * mean * crossed + mean**2 * weight_squares, 0)
        scale = self.sizes[: len(mean), None] ** 2 * self.weight_share * len(mean) / n_targets
        stderr = np.sqrt(variance * n_obs / (n_obs - 1))
        return [
            CVCurve(alphas, *pair, "loo") for pair in zip(mean * scale, stderr * scale, strict=True)
        ]

    def all_residuals(self) -> Floats:
        """Of shape (n, n_alphas) or (n, n_alphas, k), by falling penalty."""
        grids = [grid for _, grid in sorted((self.residuals or {}).items(), reverse=True)]
        joined = (grids[0] if len(grids) == 1 else np.concatenate(grids, axis=1)).T
        return frozen(joined[:, :, 0] if self.source.schema.single_target else joined)

    def _tall(
        self, model: TallRidge, alphas: Floats, totals: Floats, stored: Floats | None
    ) -> tuple[Integers, Floats, Floats, float]:
        """Add ordinary rows to `totals`; return the others, their roots and their residuals."""
        table, shift = self.source.table, model.rows.shift
        rank, n_targets = len(model.values), len(self.sizes)
        p = table.n_features
        vectors = over_all_features(model.spectrum.vectors, model.rows, model.features)
        # These combinations of a row's columns are the kernel's `[root, u, e]`.
        coef = np.zeros((1 + rank + n_targets, len(shift)))
        coef[1 : 1 + rank, 1 : 1 + p] = vectors / np.sqrt(model.values)[:, None]
        coef[1 + rank :, 1:] = np.c_[-model.coefs(np.zeros(1))[0], np.eye(n_targets)]
        coef[1 + rank :] /= self.sizes[:, None]
        coef[:, 0] = np.einsum(
            "tj,j->t", coef[:, 1:], shift[1:] - model.origins[0] - model.origins[1]
        )
        coef[0, 0] = np.sqrt(self.weight_share)

        mixing, basis = model.lost(alphas), None
        if table.n_rows >= FEWEST_ROWS_TO_COMPRESS and rank:
            mixing, basis = _compressed(mixing)
        mixing = np.ascontiguousarray(np.c_[np.ones(len(alphas)), mixing])
        size = max(64, BLOCK_CELLS // len(coef) // 64 * 64)
        hard = [np.empty(0, np.int64)]

        def step(state: tuple[Floats, Floats, list[float]], start: int, stop: int) -> None:
            for first in range(start, stop, size):
                last = min(first + size, stop)
                block = state[1][: len(coef) * (last - first)].reshape(len(coef), -1)
                products.multiply(table, first, last, coef, block, shift, None, True)
                part = None if stored is None else stored[:, :, first:last]
                skipped = leave_out_rows(
                    block,
                    model.centre,
                    SMALLEST_SLACK,
                    self.projected,
                    mixing,
                    basis,
                    state[0],
                    part,
                )
                if len(skipped):
                    hard.append(first + skipped)
                if table.weighted:
                    state[2].append(np.square(np.square(block[0])).sum())

        states = map_rows(
            table.n_rows,
            reading_work(table, len(coef)) + (1 + n_targets) * mixing.size,
            lambda: (np.zeros_like(totals), np.empty(len(coef) * size), list[float]()),
            step,
            fewest_rows=size,
        )
        totals += sum(state[0] for state in states)
        weight_squares = sum(sum(state[2]) for state in states) or self.weight_share

        rows = np.sort(np.concatenate(hard))
        if not len(rows):
            return rows, np.empty(0), np.empty((n_targets, len(alphas), 0)), weight_squares
        block = multiply(table, coef, shift, rows=rows, weigh=True)[0]
        roots = block[0]
        if len(rows) * (p + 50) ** 3 <= MOST_REFIT_WORK:
            found = np.stack(list(self._refits(model, rows, alphas)), axis=2)
            found *= roots / np.sqrt(self.weight_share) / self.sizes[:, None, None]
        else:
            found = self._by_formula(rows, roots, block[1 : 1 + rank].T, block[1 + rank :], alphas)
        return rows, roots, found, weight_squares

    def _refits(self, model: TallRidge, rows: Integers, alphas: Floats) -> Iterator[Floats]:
        """Residuals of shape (k, n_alphas), for rows that all but decide their own fit."""
        source, table = self.source, self.source.table
        others = np.delete(np.arange(table.n_rows), rows)
        bulk: list[Sums] = [summarise(source, others).sums] if len(others) else []
        for index in range(len(rows)):
            rest = [summarise(source, np.delete(rows, index)).sums] if len(rows) > 1 else []
            sums = merge_sums(bulk + rest)
            refit = TallRidge(sums, self.coding, model.centre, model.units)
            coefs = fill_unseen(refit.coefs(alphas), source.schema, sums.means)
            row = read_block(table, index, index + 1, None, rows)[0, 1:] - refit.origins[0]
            p = table.n_features
            yield (row[p:] - np.einsum("atj,j->at", coefs, row[:p])).T

    def _wide(self, model: WideRidge, alphas: Floats) -> tuple[Integers, Floats, Floats]:
        rows = model.dual.used
        roots = model.rows.roots[rows] * np.sqrt(self.weight_share)
        residuals = model.residuals / self.sizes[:, None]
        return rows, roots, self._by_formula(rows, roots, model.directions, residuals, alphas)

    def _by_formula(
        self, rows: Integers, roots: Floats, directions: Floats, residuals: Floats, alphas: Floats
    ) -> Floats:
        """What the kernel computes, for rows that may have a leverage of exactly one."""
        model = self.model
        lost, squares = model.lost(alphas), np.square(directions)
        slack = 1 - model.centre * roots**2 - squares.sum(axis=1)
        free = (slack > NO_SLACK) & (model.residual_df > 0)
        if not len(model.values):
            return np.repeat((residuals / slack)[:, None], len(alphas), axis=1)
        divisors = slack * free + dgemm(1.0, lost, squares, trans_b=True)
        found = np.stack(
            [
                (own * free + dgemm(1.0, lost * along, directions, trans_b=True)) / divisors
                for own, along in zip(residuals, self.projected, strict=True)
            ]
        )
        # Without its only row a level is unseen, and gets the average effect instead of zero.
        kept = np.sqrt(model.values) / (model.values + model.positive(alphas)[:, None])
        plain = found.copy()
        for positions, shares in self._lone_levels(rows, roots):
            along = kept * self._coordinates(shares)
            effect = np.einsum("ar,tr->ta", along, self.projected)[..., None]
            change = np.einsum("ar,ir->ai", along, directions[positions]) * plain[:, :, positions]
            factor = roots[positions] / np.sqrt(self.weight_share) / (1 - roots[positions] ** 2)
            found[:, :, positions] -= factor * (effect - change)
        return found

    def _lone_levels(self, rows: Integers, roots: Floats) -> Iterator[tuple[Integers, Floats]]:
        """For each category: the rows that are alone in their level, and all levels' shares."""
        schema, means = self.source.schema, self.model.rows.means
        for index in schema.categories:
            start, stop = schema.starts[index : index + 2]
            shares = np.zeros((1, 1 + len(means)))
            shares[0, 1 + start : 1 + stop] = means[start:stop]
            own = multiply(self.source.table, shares, rows=rows)[0][0]
            if len(alone := np.flatnonzero(own <= roots**2 * (1 + 1e-10))):
                yield alone, shares[0, 1 : 1 + schema.starts[-1]]

    def _coordinates(self, row: Floats) -> Floats:
        """A row of features along the right singular vectors."""
        model = self.model
        if isinstance(model, TallRidge):
            return np.einsum("rj,j->r", model.spectrum.vectors, self.coding.select(row))
        assert isinstance(model, WideRidge)
        image = model.rows.times((row * model.dual.scales**2)[None])[0, model.dual.used]
        return np.einsum("nr,n->r", model.directions, image) / np.sqrt(model.values)


def _compressed(lost: Floats) -> tuple[Floats, Floats | None]:
    """Two factors that multiply to `lost` within rounding, if they are cheaper to apply."""
    tops = lost.max(axis=1, keepdims=True)
    if (lost < 1e-4 * tops).any():
        return lost, None
    with serial_blas():
        left, values, right = svd(lost / tops, full_matrices=False)
    needed = int(np.count_nonzero(values > SMALLEST_COMPONENT * values[0]))
    if needed * sum(lost.shape) >= lost.size:
        return lost, None
    return tops * left[:, :needed] * values[:needed], np.ascontiguousarray(right[:needed])
