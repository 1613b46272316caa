"""The path for wide data: solve on a few copied columns, and check against all of X.

One pass over X checks a whole batch of alphas, in single precision. A column that might violate its
optimality condition within that precision joins the working set, where it is treated exactly. The
same pass predicts which columns the next batch will need.
"""

import math
from typing import Any

import numpy as np

from fastreg.data.source import training_source
from fastreg.kernels.arrays import Flags, Floats, Integers, Numbers
from fastreg.kernels.lasso.screening import first_breach, pressures
from fastreg.kernels.lasso.sparse_columns import VECTORS, SparseColumns
from fastreg.linear.lasso.penalty import L1, LOWER, UPPER, Penalty
from fastreg.linear.lasso.pools import Pool, SparsePool
from fastreg.linear.lasso.tracer import Stretch, Tracer, joined
from fastreg.moments.accumulate import summarise
from fastreg.moments.equations import Equations, row_norms

# A batch spans at most this fall in alpha, and this many alphas.
WIDEST_SPAN, LARGEST_BATCH, SMALLEST_BATCH = 0.45, 2 * VECTORS, VECTORS
# A column is held if it is predicted to come this near to entering. But besides the support, the
# pool holds no more than a fixed number, plus a multiple of the support. A spare sparse column
# costs little beside solving again without it.
MARGINS, SPARSE_MARGINS = (0.9, 300, 2), (0.75, 2000, 6)
# A residual this small, as a share of the target, is rounding error and has no direction.
NEGLIGIBLE_RESIDUAL = 1e-13
# Reaches are shares of the largest, in single precision; overstating one is safe.
SMALLEST_REACH = 1e-30
# A solve starts from a penalty at most this many times its own, or walks down to it.
LONGEST_STEP, LONGEST_TALL_STEP = 2.0, 5.0
DEEPEST_FALL = 2.0**-14
# A solve that takes more steps than the first was by descent. Sweeps alone give up at the second.
MANY_STEPS, MOST_SHARED_SWEEPS = 15, 400
# Up to this many columns, X'X is so cheap that a sign of a dense solution is reason enough for it.
FEW_COLUMNS = 1024
# That sign: the share of columns that could enter first, where all may be copied and where few may.
CROWDED_SHARES = {True: 0.75, False: 0.55}
# From this many unrelated columns, descent on a copy of them all beats forming X'X.
MANY_DENSE, MANY_SPARSE = 1500, 500
# With fewer dense ones, the copy beats choosing among them once this share could enter first.
WORTH_A_COPY = 0.4


def with_waypoints(start: float, alphas: Floats, longest: float) -> tuple[Floats, Flags]:
    """Break up the long falls from `start` through `alphas`; flag the alphas that were given."""
    stops, given = list[float](), list[bool]()
    for alpha in alphas.tolist():
        if alpha < start / longest:
            fall = max(alpha / start, DEEPEST_FALL)
            n_steps = math.ceil(-math.log(fall, longest))
            stops += [start * fall ** (step / n_steps) for step in range(1, n_steps)]
            given += [False] * (n_steps - 1)
        stops.append(start := alpha)
        given.append(True)
    return np.array(stops), np.array(given)


class PoolFullError(Exception):
    """The fit needs more columns than `most_held`, or so many that X'X is the better route."""


class PoolTracer(Tracer):
    """Its `columns` are the slots of a pool, which holds every feature that could matter."""

    def __init__(self, pool: Pool, terms: Floats, target_origin: float, penalty: Penalty) -> None:
        self.pool = pool
        super().__init__(
            pool.columns, terms[pool.held], pool.origins, target_origin, pool.weight, penalty
        )
        self.l1_factors = terms[:, L1]
        self.alpha: float | None = None  # of `coef`, or zero if that is a guess

    def start_from(self, coef: Floats) -> None:
        super().start_from(coef[self.pool.held])
        self.alpha = 0.0

    def largest_alpha(self) -> float:
        self.alpha = super().largest_alpha()
        return self.alpha

    def follow(self, alphas: Floats) -> Stretch:
        start = self.largest_alpha() if self.alpha is None else self.alpha
        longest = LONGEST_TALL_STEP if len(self.pool.rows) > self.pool.n_features else LONGEST_STEP
        stretch = self._walk(*with_waypoints(start, alphas, longest))
        self.alpha = float(alphas[-1])
        return stretch

    def _walk(self, alphas: Floats, wanted: Flags) -> Stretch:
        coefs, gaps, n_iter = self._run(alphas)
        return self._piece(alphas[wanted], coefs[wanted], gaps[wanted], n_iter[wanted])

    def _piece(self, alphas: Floats, coefs: Floats, gaps: Floats, n_iter: Integers) -> Stretch:
        stretch, held = self._finish(alphas, coefs, gaps, n_iter), self.pool.held
        slots = np.flatnonzero(coefs.any(axis=0))
        slots = slots[held[slots].argsort()]
        return stretch._replace(features=held[slots], coefs=coefs[:, slots])

    def _precise_equations(self) -> tuple[Equations, int]:
        pool = self.pool
        target = np.divide(pool.target, pool.roots, out=pool.target * 0, where=pool.roots > 0)
        sums = summarise(training_source(pool.held_values(), target, pool.roots**2)).sums
        return Equations.from_sums(sums, pool.centre), 0


class WorkingSetTracer(PoolTracer):
    """Its pool holds a few features at a time. Slopes are of unit columns and a unit target."""

    def __init__(
        self, pool: Pool, terms: Floats, target_origin: float, penalty: Penalty, most_held: float
    ) -> None:
        self.pool, self.all_terms, self.most_held = pool, terms, most_held
        self.is_sparse = self.may_share = isinstance(pool, SparsePool)
        margins = SPARSE_MARGINS if self.is_sparse and most_held == math.inf else MARGINS
        self.near, self.fixed_spare, self.spare_multiple = margins
        l1, lower, upper = terms[:, L1], terms[:, LOWER], terms[:, UPPER]
        self.permanent = (l1 == 0) & (pool.sizes > 0) | (lower > 0) | (upper < 0)
        self._fill(self.permanent)
        super().__init__(pool, terms, target_origin, penalty)
        self.length = np.sqrt(self.columns.target_squares) or 1.0
        # Times a slope and `reach_unit`, the L1 penalty at which a column would rise, or fall.
        reach = np.divide(pool.sizes, l1, out=np.zeros(len(l1)), where=l1 > 0)
        largest = reach.max() or 1.0
        reach = np.maximum(reach / largest, SMALLEST_REACH) * (reach > 0)
        self.reach = np.array([reach * (upper > 0), reach * (lower < 0)], np.float32)
        self.reach_unit = largest * self.length
        # The last two alphas that were screened, each with its slopes.
        self.history: list[tuple[float, Numbers]] = []

    def start_from(self, coef: Floats) -> None:
        self._hold(self.permanent | (coef != 0))
        super().start_from(coef)

    def largest_alpha(self) -> float:
        residuals = np.empty((1, self.columns.n_rows))
        self._fit_unpenalised(residuals)
        slopes = self.pool.products(residuals / self.length)[0]
        scores = pressures(slopes, self.reach, self.pool.error)
        self._admit(scores, pressures(slopes, self.reach, -self.pool.error).max(), self.coef != 0)
        largest = super().largest_alpha()
        self.history = [(largest, slopes)]
        return largest

    def _fill(self, wanted: Flags) -> None:
        if np.count_nonzero(wanted) > self.most_held:
            raise PoolFullError
        self.pool.hold(wanted)

    def _hold(self, wanted: Flags) -> None:
        pool, before = self.pool, self.pool.held
        coef = np.zeros(pool.n_features)
        coef[before] = self.coef
        self._fill(wanted)
        slot_of = np.full(pool.n_features, -1)
        slot_of[pool.held] = np.arange(len(pool.held))
        self.solver.renumber(slot_of[before])
        self.columns, self.origins = pool.columns, pool.origins
        self.terms, self.coef = self.all_terms[pool.held], coef[pool.held]

    def _admit(self, scores: Numbers, threshold: float, kept_slots: Flags | slice) -> None:
        """Hold the columns in these slots, and the best of those that reach the threshold."""
        wanted = self.permanent.copy()
        wanted[self.pool.held[kept_slots]] = True
        most = self.fixed_spare + self.spare_multiple * np.count_nonzero(wanted)
        best = np.flatnonzero((scores >= float(threshold)) & (scores > 0) & ~wanted)
        if len(best) > most:
            best = best[np.argpartition(scores[best], -most)[-most:]]
        wanted[best] = True
        self._hold(wanted)

    def _limit(self, alphas: Any) -> Any:
        """The score above which a column enters."""
        with np.errstate(over="ignore"):
            return np.minimum(alphas * self.l1_scale / self.reach_unit, 1e30)

    def _predict(self, alpha: float) -> Numbers:
        """Scores that say how near each column comes to entering, from here down to `alpha`."""
        (first, earlier), (last, slopes) = self.history[0], self.history[-1]
        scores = pressures(slopes, self.reach, self.pool.error)
        if not first > last > alpha:
            return scores
        stride = np.float32(min((last - alpha) / (first - last), 2))
        ahead = pressures(slopes + stride * (slopes - earlier), self.reach, self.pool.error)
        return np.maximum(ahead, scores * np.float32(alpha / last), out=ahead)

    def follow(self, alphas: Floats) -> Stretch:
        """One alpha on a tall X may need so many columns that choosing among them does not pay."""
        p = self.pool.n_features
        if self.alpha is None and self.most_held <= p:
            self.largest_alpha()
            n_pressing = np.count_nonzero(self._predict(alphas[0]) > self._limit(alphas[0]))
            is_crowded = n_pressing > p * CROWDED_SHARES[self.most_held == p]
            # Columns that share much would together correlate with y far more than this.
            unrelated = np.square(self.history[0][1]).sum() < 1 + p / len(self.pool.rows)
            if unrelated and (p >= MANY_SPARSE if self.is_sparse else self.most_held == p):
                self.most_held = p
                is_small = p < MANY_DENSE and not self.is_sparse
                if is_crowded or (is_small and n_pressing > p * WORTH_A_COPY):
                    self._hold(np.ones(p, bool))
                    return self._piece(alphas, *self._run(alphas))
            elif is_crowded and (unrelated or p <= FEW_COLUMNS):
                raise PoolFullError
        return super().follow(alphas)

    def _walk(self, alphas: Floats, wanted: Flags) -> Stretch:
        pieces, done, size = [], 0, LARGEST_BATCH
        protected, stuck, is_shared = self.coef != 0, False, False
        while done < len(alphas):
            ahead = alphas[done : done + size]
            batch = ahead[: np.argmin(np.append(ahead >= WIDEST_SPAN * ahead[0], False))]
            if self.history and not stuck:
                self._admit(self._predict(batch[-1]), self.near * self._limit(batch[-1]), protected)
            residuals = np.empty((len(batch), self.columns.n_rows))
            run = self._run_together if is_shared and len(batch) > 2 else self._run
            coefs, gaps, n_iter = run(batch, residuals)
            n_good, scores = self._screen(batch, residuals / self.length, wanted[done:])
            protected, stuck = self.coef != 0, not n_good
            if n_good < len(batch):
                self.coef[:] = coefs[n_good]
                protected |= self.coef != 0
            if stuck:
                # The pool only grows until this alpha is passed, so it will be.
                self._admit(scores, self.near * self._limit(batch[0]), slice(None))
                size = SMALLEST_BATCH if len(batch) > SMALLEST_BATCH else 1
                continue
            good = np.flatnonzero(wanted[done : done + n_good])
            pieces.append(self._piece(batch[good], coefs[good], gaps[good], n_iter[good]))
            done += n_good
            # Where solving costs more than checking, a failed check should waste little.
            is_costly = n_iter[-1] * np.count_nonzero(protected) > self.pool.n_features
            is_shared = self.may_share and n_iter[-1] > MANY_STEPS
            size = SMALLEST_BATCH if is_costly or is_shared else LARGEST_BATCH
        return joined(pieces)

    def _run_together(self, alphas: Floats, residuals: Floats) -> tuple[Floats, Floats, Integers]:
        """Descend for several alphas at once, and leave the solver to finish and prove each."""
        assert isinstance(self.columns, SparseColumns)
        most = min(MOST_SHARED_SWEEPS, self.penalty.max_iter // 2)
        l1, l2 = np.outer([self.l1_scale, self.l2_scale], np.minimum(alphas, 1e200))
        # Under a ridge penalty the worst column decides, which moves far less than a whole sweep.
        stride = self.penalty.tol * (4 if self.l2_scale else 1)
        starts, n_sweeps = self.columns.descend(self.terms, self.coef, l1, l2, stride, most)
        self.may_share = n_sweeps < most
        found = []
        for index, start in enumerate(starts):
            self.coef[:] = start
            found.append(self._run(alphas[index, None], residuals[index, None]))
        coefs, gaps, n_iter = map(np.concatenate, zip(*found, strict=True))
        return coefs, gaps, np.minimum(n_iter + n_sweeps, self.penalty.max_iter)

    def _screen(self, alphas: Floats, residuals: Floats, wanted: Flags) -> tuple[int, Numbers]:
        """How many solutions pass before one may need a column that is not held; and its scores."""
        slopes, reach = self.pool.products(residuals), self.reach.copy()
        reach[:, self.pool.held] = 0
        lengths = row_norms(residuals)
        errors = (self.pool.error * lengths).astype(np.float32)
        matters = wanted[: len(alphas)] & (lengths > NEGLIGIBLE_RESIDUAL)
        limits = np.where(matters, self._limit(alphas), np.inf).astype(np.float32)
        if index := first_breach(slopes, reach, errors, limits):
            self.history = [*self.history[-1:], (alphas[index], slopes[index])]
        if index < 0:
            return len(alphas), reach[0]
        return index, pressures(slopes[index], reach, errors[index])
