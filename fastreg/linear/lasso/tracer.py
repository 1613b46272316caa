"""Follows one target's solution as the penalty changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.lasso.columns import Columns, GramColumns
from fastreg.kernels.lasso.elastic_net import Solver
from fastreg.linear.lasso.penalty import L1, LOWER, UPPER, Penalty
from fastreg.moments.equations import Equations
from fastreg.moments.sums import Sums

# Ridge never reaches zero, so its grid starts where this ratio's would, as in glmnet.
SMALLEST_L1_RATIO = 1e-3
# A solve starts from a penalty at most this many times its own, or walks down to it.
LONGEST_STEP = 2.0
MOST_WAYPOINTS = 14
ZERO = np.zeros(1)


class Stretch(NamedTuple):
    """Solutions at successive alphas. `coefs` has a column for each of the rising `features`."""

    features: Integers
    coefs: Floats
    intercepts: Floats
    gaps: Floats
    n_iter: Integers

    def dense(self, n_features: int) -> Floats:
        if len(self.features) == n_features:
            return self.coefs
        coefs = np.zeros((len(self.coefs), n_features))
        coefs[:, self.features] = self.coefs
        return coefs

    def select(self, chosen: Flags | Integers) -> "Stretch":
        return Stretch(self.features, *(values[chosen] for values in self[1:]))


def joined(stretches: Sequence[Stretch]) -> Stretch:
    if len(stretches) == 1:
        return stretches[0]
    features, coefs, *rest = zip(*stretches, strict=True)
    union = np.flatnonzero(np.bincount(np.concatenate(features)))
    merged, first = np.zeros((sum(map(len, coefs)), len(union))), 0
    for own, values in zip(features, coefs, strict=True):
        merged[first : first + len(values), np.searchsorted(union, own)] = values
        first += len(values)
    return Stretch(union, merged, *map(np.concatenate, rest))


def with_waypoints(start: float, alphas: Floats) -> tuple[Floats, Flags]:
    """Break up the long falls from `start` through `alphas`; flag the alphas that were given."""
    before = np.concatenate([[start], alphas[:-1]])
    places, waypoints = [], []
    for index in np.flatnonzero(alphas < before / LONGEST_STEP):
        top = before[index]
        bottom = max(alphas[index], top / LONGEST_STEP**MOST_WAYPOINTS)
        n_steps = int(np.ceil(np.log(top / bottom) / np.log(LONGEST_STEP)))
        waypoints += list(top * (bottom / top) ** (np.arange(1, n_steps) / n_steps))
        places += [index] * (n_steps - 1)
    return np.insert(alphas, places, waypoints), np.insert(np.ones(len(alphas), bool), places, 0)


class Tracer:
    """Holds the last solution, so that each `follow` goes on from the one before.

    `terms`, `coef` and `origins` have an entry for each of the `columns`, and `l1_factors` one for
    each feature.
    """

    def __init__(
        self,
        columns: Columns,
        terms: Floats,
        origins: Floats,
        target_origin: float,
        weight: float,
        penalty: Penalty,
    ) -> None:
        self.columns, self.terms, self.penalty = columns, terms, penalty
        self.origins, self.target_origin = origins, target_origin
        self.l1_scale, self.l2_scale = weight * penalty.l1_ratio, weight * (1 - penalty.l1_ratio)
        self.weight, self.l1_factors = weight, terms[:, L1]
        self.solver = Solver(penalty.tol, penalty.max_iter)
        self.coef = np.zeros(columns.count)
        self.alpha: float | None = None  # of `coef`, or zero if that is a guess

    def start_from(self, coef: Floats) -> None:
        """Begin at this guess, with an entry for each feature."""
        self.coef[:], self.alpha = coef, 0.0

    def largest_alpha(self) -> float:
        """The least alpha at which the penalised coefficients are zero, or as near as allowed.

        The path starts over from there.
        """
        self._fit_unpenalised()
        slopes, terms = self.columns.all_slopes(), self.terms
        rises = (self.coef >= 0) & (self.coef < terms[:, UPPER])
        falls = (self.coef <= 0) & (self.coef > terms[:, LOWER])
        held = np.where(slopes > 0, rises, falls) & (terms[:, L1] > 0)
        largest = (np.abs(slopes[held]) / terms[held, L1]).max(initial=0)
        self.alpha = float(largest / self.weight / max(self.penalty.l1_ratio, SMALLEST_L1_RATIO))
        return self.alpha

    def follow(self, alphas: Floats) -> Stretch:
        start = self.largest_alpha() if self.alpha is None else self.alpha
        stretch = self._walk(*with_waypoints(start, alphas))
        self.alpha = float(alphas[-1])
        return stretch

    def _walk(self, alphas: Floats, wanted: Flags) -> Stretch:
        stretch = self._finish(alphas, *self._run(alphas))
        return stretch if wanted.all() else stretch.select(wanted)

    def _run(
        self, alphas: Floats, residuals: Floats | None = None
    ) -> tuple[Floats, Floats, Integers]:
        return self.solver.run(
            self.columns, self.terms, self.coef, alphas, self.l1_scale, self.l2_scale, residuals
        )

    def _fit_unpenalised(self, residuals: Floats | None = None) -> None:
        terms = self.terms.copy()
        nearest_zero = np.clip(0, terms[:, LOWER], terms[:, UPPER])
        np.copyto(terms[:, LOWER:], nearest_zero[:, None], where=terms[:, L1, None] > 0)
        self.solver.run(self.columns, terms, self.coef, ZERO, 0, 0, residuals)

    def _finish(self, alphas: Floats, coefs: Floats, gaps: Floats, n_iter: Integers) -> Stretch:
        if self.penalty.relax:
            self._relax(alphas, coefs, gaps)
        intercepts = self.target_origin - np.einsum("tj,j->t", coefs, self.origins)
        return Stretch(np.arange(self.columns.count), coefs, intercepts, gaps, n_iter)

    def _relax(self, alphas: Floats, coefs: Floats, gaps: Floats) -> None:
        """Blend each solution with the fit on its support that has no L1 penalty."""
        penalty, refit = self.penalty, np.zeros(self.columns.count)
        solver = Solver(penalty.tol, penalty.max_iter)
        for index, coef in enumerate(coefs):
            terms = self.terms.copy()
            terms[(coef == 0) & (terms[:, L1] > 0), LOWER:] = 0
            alpha = alphas[index : index + 1]
            found = solver.run(self.columns, terms, refit, alpha, 0, self.l2_scale)
            gaps[index] = max(gaps[index], found[1][0])
            coef += penalty.relax * (refit - coef)
            np.clip(coef, terms[:, LOWER], terms[:, UPPER], out=coef)


class GramTracer(Tracer):
    """From the cross-products. `equations` must be those of `sums`, about the same origin."""

    def __init__(
        self,
        sums: Sums,
        centre: bool,
        penalty: Penalty,
        target: int = 0,
        equations: Equations | None = None,
    ) -> None:
        equations = equations or Equations.from_sums(sums, centre)
        p, terms, origins = equations.n_features, penalty.terms, equations.origins[0]
        if penalty.standardize:
            centred = equations if centre else Equations.from_sums(sums, True)
            norms = centred.norms * (centred.norms > centred.noise)
            terms = penalty.terms_in(norms[:p], sums.weight)
        columns = GramColumns(equations.system, equations.norms, equations.noise, target)
        super().__init__(columns, terms, origins[:p], origins[p + target], sums.weight, penalty)

    def follow(self, alphas: Floats) -> Stretch:
        # With every product at hand, a long step costs no more than short ones.
        return self._finish(alphas, *self._run(alphas))
