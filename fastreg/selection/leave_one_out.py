"""Exact leave-one-out and generalised cross-validation for ridge, without refitting."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg.data.decompositions import product, svd
from fastreg.data.passes import map_rows, multiply, reading_work
from fastreg.data.source import Source
from fastreg.kernels import products
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.packer import read_block
from fastreg.kernels.selection.leave_one_out import leave_out_rows
from fastreg.linear.fit import frozen
from fastreg.moments.accumulate import own_squares, summarise
from fastreg.moments.coding import Coding
from fastreg.moments.folds import fill_unseen
from fastreg.moments.sums import Sums, merge_sums
from fastreg.selection.curve import CVCurve
from fastreg.selection.fit import weighted_for_training
from fastreg.selection.ridge_folds import residuals_of
from fastreg.selection.ridge_models import SpectralRidge, TallRidge, WideRidge, over_all_features
from fastreg.selection.ridge_shortcuts import TallForOne

BLOCK_CELLS = 40_000
# One less a row's leverage: where its subtraction has lost too many digits, and all of them.
SMALLEST_SLACK = 1e-6
NO_SLACK = 1e-11
SLACK_A_NOISE, LARGEST_DOUBTFUL_SLACK = 1e-13, 0.01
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


class _Rows(NamedTuple):
    """Rows scored outside the kernel, the roots of their weights, and their weighted residuals."""

    numbers: Integers
    roots: Floats
    residuals: Floats  # (k, n_alphas, rows)


class LeaveOneOut:
    """Scores each row by the model fitted without it. The penalty's units are those of all rows.

    Weights are scaled to sum to one, and targets to unit length, since the standard error takes
    fourth powers. With `store`, `residuals` collects an array of (k, n_alphas, n) for each grid.
    """

    def __init__(
        self, model: SpectralRidge, source: Source, coding: Coding, pooled: bool, store: bool
    ) -> None:
        self.model, self.source, self.coding, self.pooled = model, source, coding, pooled
        self.residuals: dict[float, Floats] | None = {} if store else None
        squares = model.floor + np.square(model.projected).sum(axis=1)
        if pooled:
            squares[:] = squares.max()
        self.sizes = np.sqrt(squares + (squares == 0))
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
            others, weight_squares = self._tall(model, alphas, totals, stored)
        else:
            assert isinstance(model, WideRidge)
            others = self._wide(model, alphas)
            weight_squares = float(np.sum(others.roots**4))
        if others is not None:
            losses = np.square(others.residuals)
            losses = losses.sum(axis=0, keepdims=True) if self.pooled else losses
            totals += np.stack([losses, losses * others.roots**2, losses**2], axis=2).sum(axis=3)
            if stored is not None:
                stored[:, :, others.numbers] = others.residuals
        if stored is not None:
            roots = products.row_roots(self.source.table)[0]
            stored *= self.sizes[:, None, None] / np.where(roots > 0, roots, np.nan)

        n_obs, curves = model.rows.n_obs, []
        for size, (mean, crossed, squared) in zip(self.sizes, totals.swapaxes(1, 2), strict=False):
            variance = np.maximum(squared + mean * (mean * weight_squares - 2 * crossed), 0)
            scale = size**2 * self.weight_share * len(totals) / n_targets
            stderr = np.sqrt(variance * (n_obs / (n_obs - 1)))
            curves.append(CVCurve(alphas, mean * scale, stderr * scale, "loo"))
        return curves

    def all_residuals(self) -> Floats:
        """Of shape (n, n_alphas) or (n, n_alphas, k), by falling penalty."""
        grids = [grid for _, grid in sorted((self.residuals or {}).items(), reverse=True)]
        joined = (grids[0] if len(grids) == 1 else np.concatenate(grids, axis=1)).T
        return frozen(joined[:, :, 0] if self.source.schema.single_target else joined)

    def _row_map(self, model: TallRidge) -> Floats:
        """The combinations of a row's columns, less the shift, that are the kernel's block."""
        shift, rank, p = model.rows.shift, len(model.values), model.rows.n_features
        vectors = over_all_features(model.spectrum.vectors, model.rows, model.features)
        coef = np.zeros((1 + rank + len(self.sizes), len(shift)))
        coef[1 : 1 + rank, 1 : 1 + p] = vectors / np.sqrt(model.values)[:, None]
        np.fill_diagonal(coef[1 + rank :, 1 + p :], 1 / self.sizes)
        offsets = shift[1:] - model.origins[0] - model.origins[1]
        coef[:, 0] = np.einsum("tj,j->t", coef[:, 1:], offsets)
        coef[0, 0] = math.sqrt(self.weight_share)
        return coef

    def _tall(
        self, model: TallRidge, alphas: Floats, totals: Floats, stored: Floats | None
    ) -> tuple[_Rows | None, float]:
        """Add ordinary rows to `totals`; return the others, and the sum of all squared weights."""
        table, shift, coef = self.source.table, model.rows.shift, self._row_map(model)
        lost, basis = model.lost(alphas), None
        if table.n_rows >= FEWEST_ROWS_TO_COMPRESS and len(model.values) and len(alphas) > 1:
            lost, basis = _compressed(lost)
        mixing = np.ones((len(alphas), 1 + lost.shape[1]))
        mixing[:, 1:] = lost
        # Each block copies `coef`, so a large one needs as many rows.
        size = min(table.n_rows, max(BLOCK_CELLS // len(coef), min(len(coef), 448), 64) // 64 * 64)
        # Slight directions magnify rounding, above all of sparse columns, which are not shifted.
        noise = np.einsum("rj,j->r", np.abs(coef), np.sqrt(own_squares(model.rows))).max()
        smallest_slack = min(max(SMALLEST_SLACK, SLACK_A_NOISE * noise), LARGEST_DOUBTFUL_SLACK)
        fixed = model.centre, smallest_slack, self.projected, mixing, basis
        skipped: list[Integers] = []
        weight_squares: list[float] = []

        def step(state: tuple[Floats, Floats], start: int, stop: int) -> None:
            own_totals, scratch = state
            for first in range(start, stop, size):
                last = min(first + size, stop)
                block = scratch[: len(coef) * (last - first)].reshape(len(coef), -1)
                products.multiply(table, first, last, coef, block, shift, None, True)
                part = None if stored is None else stored[:, :, first:last]
                if len(rows := leave_out_rows(block, *fixed, own_totals, part)):
                    skipped.append(first + rows)
                if table.weighted:
                    weight_squares.append(np.square(np.square(block[0])).sum())

        states = map_rows(
            table.n_rows,
            reading_work(table, len(coef)) + (1 + len(self.sizes)) * mixing.size,
            lambda: (np.zeros(totals.shape), np.empty(len(coef) * size)),
            step,
            fewest_rows=size,
        )
        totals += sum(own_totals for own_totals, _ in states)
        others = self._extreme(model, np.sort(np.concatenate(skipped)), alphas) if skipped else None
        return others, math.fsum(weight_squares) or self.weight_share

    def _extreme(self, model: TallRidge, rows: Integers, alphas: Floats) -> _Rows:
        """Rows whose leverage is one, or too near it for the kernel."""
        if isinstance(model, TallForOne):
            model = TallRidge(model.rows, self.coding, model.centre, model.units)
            by_spectrum = LeaveOneOut(model, self.source, self.coding, self.pooled, False)
            others = by_spectrum._extreme(model, rows, alphas)
            change = by_spectrum.sizes / self.sizes
            return others._replace(residuals=others.residuals * change[:, None, None])
        table, rank = self.source.table, len(model.values)
        block = multiply(table, self._row_map(model), model.rows.shift, rows=rows, weigh=True)[0]
        roots = block[0]
        if len(rows) * (table.n_features + 50) ** 3 <= MOST_REFIT_WORK:
            found = np.stack(list(self._refits(model, rows, alphas)), axis=2)
            found *= roots / np.sqrt(self.weight_share) / self.sizes[:, None, None]
        else:
            directions = block[1 : 1 + rank]
            residuals = block[1 + rank :] - np.einsum("tr,rn->tn", self.projected, directions)
            found = self._by_formula(rows, roots, directions.T, residuals, alphas)
        return _Rows(rows, roots, found)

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

    def _wide(self, model: WideRidge, alphas: Floats) -> _Rows:
        rows = model.dual.used
        roots = model.rows.roots[rows] * np.sqrt(self.weight_share)
        residuals = model.residuals / self.sizes[:, None]
        found = self._by_formula(rows, roots, model.directions, residuals, alphas)
        # The penalty all but spares a far row's fit, so rounding in the directions would show.
        eased = np.einsum("nr,nr,r->n", model.directions, model.directions, model.lost(alphas)[-1])
        far = np.flatnonzero(
            (eased > 0) & (eased < SMALLEST_SLACK * np.sort(eased)[len(rows) // 2])
        )
        if len(far) * len(rows) ** 2 * (model.rows.n_features + 50 * len(rows)) <= MOST_REFIT_WORK:
            for at in far.tolist():
                rest = weighted_for_training(self.source, model.rows.roots, np.delete(rows, at), at)
                refit = WideRidge(rest, model.centre, model.units)
                own = residuals_of(refit, self.source, alphas, rows[at, None])[:, :, 0].T
                found[:, :, at] = own * model.rows.roots[rows[at]] / self.sizes[:, None]
        return _Rows(rows, roots, found)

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
        divisors = slack * free + product(lost, squares.T)
        found = np.stack(
            [
                (own * free + product(lost * along, directions.T)) / divisors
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
    left, values, right = svd(lost / tops)
    needed = int(np.count_nonzero(values > SMALLEST_COMPONENT * values[0]))
    if needed * sum(lost.shape) >= lost.size:
        return lost, None
    return tops * left[:, :needed] * values[:needed], np.ascontiguousarray(right[:needed])
