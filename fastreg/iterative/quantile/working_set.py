"""Solves a wide problem with an L1 penalty on the few columns that its solution uses.

A column left out may stay at zero if its product with the duals is within its penalty. Rough
solutions find the set, since their duals are cheap and steady; exact ones add what it still lacks.
"""

from typing import Any

import numpy as np

from fastreg.data.arrays import as_compressed_rows, as_scipy, is_sparse
from fastreg.data.decompositions import product
from fastreg.iterative.convex.batch import Batch
from fastreg.iterative.convex.newton import factorise
from fastreg.iterative.convex.space import Scaled
from fastreg.iterative.quantile.program import Fitter, Program, Solution, approach, solve_program
from fastreg.iterative.quantile.vertex import DUAL_SLACK
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.glm.interior_point import CentralPath
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import CompressedRows, Table
from fastreg.moments.accumulate import check_width

FEWEST_JOINING = 48
MOST_ROUGH_ROUNDS, ROUGH_GAP, FINE_GAP = 10, 3e-3, 1e-4
# The share of its penalty that a column's product must reach for it to be kept in the set.
NEARLY_USED = 0.8
# A column missed by an exact round costs another, so scores count this much more before one.
MARGIN = 1.4
CHUNK_CELLS = 1 << 20


def _columns(batch: Batch, shift: Floats, columns: Integers) -> Any:
    """A copy of these columns of `[1, features] - shift`, which is sparse if some of them are."""
    from scipy.sparse import csr_array, vstack

    table, stored, numbers = batch.table, batch.source.features[0], batch.numbers
    if isinstance(stored, CompressedRows):
        matrix = as_scipy(stored)[:, columns - 1]
        return matrix if numbers is None else matrix[numbers]
    size, store = max(CHUNK_CELLS // len(shift), 1), csr_array if table.n_sparse else np.asarray
    parts: Any = [
        store(read_block(table, start, min(start + size, len(batch)), shift, numbers)[:, columns])
        for start in range(0, len(batch), size)
    ]
    return vstack(parts, format="csr") if table.n_sparse else np.vstack(parts)


class Narrowed(Program):
    """The programme of some columns."""

    space: Scaled

    def __init__(
        self, batch: Batch, space: Scaled, quantile: float, penalties: Floats, chosen: Flags
    ) -> None:
        kept = np.flatnonzero(chosen[space.first :])
        check_width(len(kept))
        self.matrix = matrix = _columns(batch, space.shift, space.columns[kept])
        table = Table(len(batch), [as_compressed_rows(matrix) if is_sparse(matrix) else matrix])
        part = Batch(batch.source, table, batch.targets, None, batch.weights)
        super().__init__(part, space.restricted(kept), quantile, penalties[chosen])


class Rough(Narrowed):
    """If the columns outnumber the rows it solves n x n equations, which fail near the end."""

    def fit(self, path: CentralPath, z: Floats) -> tuple[Floats, Fitter]:
        n, matrix, space, weights = self.n_data, self.matrix, self.space, path.precisions
        if not n < len(self.penalised) == len(space.scales):
            return super().fit(path, z)
        variances = space.scales**2 / weights[n:]
        if is_sparse(matrix):
            kernel = ((matrix * variances).tocsr() @ matrix.T).toarray()
        else:
            rooted = matrix * np.sqrt(variances)
            kernel = product(rooted, rooted.T)
        kernel.flat[:: n + 1] += 1 / weights[:n]
        factor = factorise(kernel)
        of_ones = factor.solve(np.ones(n))

        def fitter(targets: Floats) -> Floats:
            coef = targets[n:] * space.scales
            duals = factor.solve(targets[:n] - matrix @ coef)
            level = space.first * duals.sum() / of_ones.sum()
            coef += variances * ((duals - level * of_ones) @ matrix)
            return np.append([level + space.unshifted @ coef][: space.first], coef / space.scales)

        return fitter(path.targets), fitter


def solve_wide(
    batch: Batch, space: Scaled, quantile: float, penalties: Floats, max_iter: int
) -> Solution:
    whole, first = Program(batch, space, quantile, np.zeros(space.size)), space.first

    def scores_of(duals: Floats) -> Floats:
        """Each product over its penalty. The intercept comes before all."""
        pulls = whole.excess(whole.origin, duals[: len(batch)])
        scores: Floats = np.abs(pulls) / np.maximum(penalties, 1e-200)
        scores[:first] = np.inf
        return scores

    def widened(chosen: Flags, scores: Floats) -> Flags:
        """Those that are nearly used, up to twice as many as now."""
        is_near, most = scores > NEARLY_USED, max(FEWEST_JOINING, 2 * chosen.sum())
        order = np.argsort(-np.where(chosen & is_near, np.inf, scores), kind="stable")
        wider = np.zeros(space.size, bool)
        wider[order[: np.clip(np.count_nonzero(is_near), first + 1, most)]] = True
        return wider

    def is_most(chosen: Flags) -> bool:
        """Whether all the columns would cost little more. Beyond n, more columns add little."""
        is_square = min(chosen.sum() / 0.7, space.size) > len(batch)
        return bool(chosen.mean() > (0.25 if is_square else 0.75))

    # Each programme starts from zero, since a path that starts near an earlier fit can stall.
    chosen = np.zeros(space.size, bool)
    is_above = batch.targets > np.quantile(batch.targets, quantile) * first
    scores = scores_of(is_above.astype(np.float64))
    for _ in range(MOST_ROUGH_ROUNDS):
        chosen = widened(chosen, scores)
        chosen |= is_most(chosen)
        if (is_all := chosen.all()) and space.size <= len(batch):
            break
        rough = Rough(batch, space, quantile, penalties, chosen)
        scores = scores_of(approach(rough, rough.origin, FINE_GAP if is_all else ROUGH_GAP).duals)
        if np.count_nonzero(scores[~chosen] > 1) < chosen.sum() / 8:
            chosen = widened(chosen, scores if is_all else scores * MARGIN)
            break
    n_iter = 0
    while True:
        program = Narrowed(batch, space, quantile, penalties, chosen)
        found = solve_program(program, program.origin, max_iter)
        scores, n_iter = scores_of(found.duals), n_iter + found.n_iter
        if not (scores[~chosen] > 1 + DUAL_SLACK).any():
            z = np.zeros(space.size)
            z[chosen] = found.z
            return found._replace(z=z, n_iter=n_iter)
        chosen |= widened(chosen, scores)
