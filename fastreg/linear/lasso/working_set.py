"""The path for wide dense data: solve on a few copied columns, and check against all of X.

One pass over X checks a whole batch of alphas, in single precision. A column that might violate its
optimality condition within that precision joins the working set, where it is treated exactly. The
same pass predicts which columns the next batch will need.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.data.threads import run_tasks
from fastreg.kernels.arrays import Flags, Floats, Integers, Numbers
from fastreg.kernels.lasso.columns import DenseColumns
from fastreg.kernels.lasso.screening import SLACK, ColumnReader, pressures
from fastreg.kernels.sums import MAGNITUDE_NOISE
from fastreg.kernels.table import Table
from fastreg.linear.lasso.penalty import L1, LOWER, UPPER, Penalty
from fastreg.linear.lasso.tracer import Stretch, Tracer, joined
from fastreg.moments.equations import row_norms

CELLS_A_TASK = 1 << 20
# A batch spans at most this fall in alpha, and this many alphas.
WIDEST_SPAN, LARGEST_BATCH = 0.55, 18
FEWEST_SPARE, SPARE_SHARE = 192, 1.0
# A residual this small, as a share of the target, is rounding error and has no direction.
NEGLIGIBLE_RESIDUAL = 1e-13
LARGEST_REACH = 1e150


def beyond_rounding(norms: Any, means: Any, weight: float) -> Any:
    """Whether columns with these centred norms vary by more than storing them could explain."""
    return norms > MAGNITUDE_NOISE * np.sqrt(weight) * np.abs(means)


class DenseRows:
    """Passes over some weighted rows of a table, with bands of columns shared among threads."""

    def __init__(self, table: Table, rows: Integers, roots: Floats, threads: bool = True) -> None:
        self.reader = ColumnReader(table, rows, roots)
        self.n_rows, self.n_features = len(rows), table.n_features
        self.weight = float(np.square(roots).sum())
        self.most_threads = None if threads else 1
        # Bounds the rounding in the product of two unit vectors.
        self.error = (self.n_rows / 4 + 32) * 2.0**-24

    def _share(self, count: int, step: int, work: Callable[[int, int], object]) -> None:
        n_tasks = 2 * round(count * self.n_rows / (2 * CELLS_A_TASK)) or 1
        width = step * -(-count // (step * n_tasks))
        run_tasks(
            -(-count // width),
            lambda: None,
            lambda _, task: work(task * width, min((task + 1) * width, count)),
            most_threads=self.most_threads,
        )

    def measure(self) -> tuple[Floats, Floats]:
        """Each feature's mean, and its norm about that; zero if it is constant."""
        means, squares = found = np.zeros((2, self.n_features))
        self._share(self.n_features, SLACK, lambda a, b: self.reader.measure(a, b, found))
        norms = np.sqrt(np.maximum(squares, 0))
        with np.errstate(invalid="ignore"):
            return means, norms * beyond_rounding(norms, means, self.weight)

    def products(self, vectors: Floats, shift: Floats, scale: Floats) -> Numbers:
        """Unit `vectors` times the unit columns `(X - shift) * scale`, to within `error`."""
        narrow = np.zeros((len(vectors), self.reader.n_padded), np.float32)
        narrow[:, : self.n_rows] = vectors
        out = np.zeros((len(vectors), len(scale)), np.float32)
        screen = self.reader.screen
        self._share(self.n_features, SLACK, lambda a, b: screen(a, b, shift, scale, narrow, out))
        return out


class WorkingSetTracer(Tracer):
    """Its `columns` are a pool of slots; `held` gives the feature in each, or -1.

    `norms` may overstate the norms of the features about `shift`.
    """

    columns: DenseColumns

    def __init__(
        self,
        rows: DenseRows,
        shift: Floats,
        norms: Floats,
        centre: bool,
        terms: Floats,
        target: Floats,
        target_origin: float,
        penalty: Penalty,
    ) -> None:
        super().__init__(
            DenseColumns(target), np.zeros((0, 4)), np.zeros(0), target_origin, rows.weight, penalty
        )
        self.rows, self.shift, self.centre, self.all_terms = rows, shift, centre, terms
        self.l1_factors = terms[:, L1]
        self.scale = np.zeros(len(norms) + SLACK)
        np.divide(1, norms, out=self.scale[: len(norms)], where=norms > 0)
        l1, lower, upper = terms[:, L1], terms[:, LOWER], terms[:, UPPER]
        # Times a unit column's slope, the L1 penalty at which the column would rise, or fall.
        reach = norms / np.maximum(l1, np.maximum(norms / LARGEST_REACH, 1e-300))
        self.reach = np.array([reach * (upper > 0), reach * (lower < 0)])
        self.permanent = (l1 == 0) & (norms > 0) | (lower > 0) | (upper < 0)
        self.held, self.is_held = np.zeros(0, np.int64), np.zeros(len(norms), bool)
        # Alphas already passed, each with the slopes of all unit columns there.
        self.history: list[tuple[float, Numbers]] = []
        self.length = np.sqrt(self.columns.target_squares) or 1.0
        self._grow(1)
        self._hold(self.permanent)

    def start_from(self, coef: Floats) -> None:
        self._hold(self.is_held | (coef != 0))
        super().start_from(np.where(self.held >= 0, coef[self.held], 0))

    def largest_alpha(self) -> float:
        residuals = np.empty((1, self.rows.n_rows))
        self._fit_unpenalised(residuals)
        slopes = self._slopes(residuals)
        self._admit(pressures(slopes, self.reach, np.ones(1), 0), self.coef != 0)
        largest = super().largest_alpha()
        self.history = [(largest, slopes[0])]
        return largest

    def _grow(self, extra: int) -> None:
        self.columns.grow(extra)
        self.held = np.concatenate([self.held, np.full(extra, -1)])
        self.terms = np.concatenate([self.terms, np.zeros((extra, 4))])
        self.coef = np.concatenate([self.coef, np.zeros(extra)])
        self.origins = np.concatenate([self.origins, np.zeros(extra)])

    def _hold(self, wanted: Flags) -> None:
        """Copy these features into the pool, in place of others if need be."""
        new = np.flatnonzero(wanted & ~self.is_held)
        shortage = len(new) - np.count_nonzero((self.held < 0) | ~wanted[self.held])
        if shortage > 0:
            self._grow(shortage)
        spare = np.flatnonzero((self.held >= 0) & ~wanted[self.held])
        slots = np.concatenate([np.flatnonzero(self.held < 0), spare])[: len(new)]
        evicted = self.held[slots]
        self.is_held[evicted[evicted >= 0]] = False
        self.held[slots], self.is_held[new], self.terms[slots] = new, True, self.all_terms[new]
        self.rows.reader.gather(new, self.shift, self.centre, self.columns, slots, self.origins)
        if self.centre:
            norms = self.columns.norms
            norms *= beyond_rounding(norms, self.origins, self.weight)

    def _admit(self, scores: Floats, kept_slots: Flags) -> None:
        """Hold the columns in these slots, and the best of the others."""
        wanted = self.permanent.copy()
        wanted[self.held[kept_slots]] = True
        scores[wanted] = 0
        count = min(FEWEST_SPARE + int(SPARE_SHARE * np.count_nonzero(wanted)), len(scores))
        best = np.argpartition(scores, -count)[-count:]
        wanted[best[scores[best] > 0]] = True
        self._hold(wanted)

    def _slopes(self, residuals: Floats) -> Numbers:
        """Of the unit columns, as shares of the target's length."""
        return self.rows.products(residuals / self.length, self.shift, self.scale)

    def _predict(self, alpha: float) -> Floats:
        """How near each column comes to entering, from here down to `alpha`."""
        (first, earlier), (last, slopes) = self.history[0], self.history[-1]
        ahead = slopes
        if first > last > alpha:
            ahead = slopes + np.float32(min((last - alpha) / (first - last), 2)) * (slopes - earlier)
        factors = np.array([alpha / last if last > alpha else 1.0, 1.0])
        return pressures(np.array([slopes, ahead]), self.reach, factors, 0)

    def _walk(self, alphas: Floats, wanted: Flags) -> Stretch:
        pieces, done, span = [], 0, WIDEST_SPAN
        protected, stuck = self.coef != 0, False
        while done < len(alphas):
            ahead = alphas[done : done + LARGEST_BATCH]
            batch = ahead[: max(1, np.argmin(np.r_[ahead >= span * ahead[0], False]))]
            if self.history and not stuck:
                self._admit(self._predict(batch[-1]), protected)
            residuals = np.empty((len(batch), self.rows.n_rows))
            coefs, gaps, n_iter = self._run(batch, residuals)
            slopes = self._slopes(residuals)
            n_good, scores = self._count_optimal(batch, residuals, slopes, wanted[done:])
            protected, stuck = self.coef != 0, not n_good
            if n_good < len(batch):
                self.coef[:] = coefs[n_good]
                protected |= self.coef != 0
            if stuck:
                # The pool only grows until this alpha is passed, so it will be.
                self._admit(scores, self.held >= 0)
                continue
            good = np.flatnonzero(wanted[done : done + n_good])
            pieces.append(self._piece(batch[good], coefs[good], gaps[good], n_iter[good]))
            last = min(n_good, len(batch) - 1)
            self.history = [*self.history[-1:], (batch[last], slopes[last])]
            done += n_good
        return joined(pieces)

    def _count_optimal(
        self, alphas: Floats, residuals: Floats, slopes: Numbers, wanted: Flags
    ) -> tuple[int, Floats]:
        """How many solutions pass before one may need a column that is not held; and its scores."""
        reach = self.reach * ~self.is_held
        for index, length in enumerate(row_norms(residuals) / self.length):
            if wanted[index] and length > NEGLIGIBLE_RESIDUAL:
                error = self.rows.error * length
                scores = pressures(slopes[index : index + 1], reach, np.ones(1), error)
                if scores.max() * self.length > alphas[index] * self.l1_scale:
                    return index, scores
        return len(alphas), reach[0]

    def _piece(self, alphas: Floats, coefs: Floats, gaps: Floats, n_iter: Integers) -> Stretch:
        stretch = self._finish(alphas, coefs, gaps, n_iter)
        slots = np.flatnonzero(coefs.any(axis=0))
        slots = slots[np.argsort(self.held[slots])]
        return stretch._replace(features=self.held[slots], coefs=coefs[:, slots])
