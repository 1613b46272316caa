"""Follows one target's solution as the penalty changes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.lasso.columns import Columns
from fastreg.kernels.lasso.elastic_net import Solver
from fastreg.kernels.lasso.extended import Tableau
from fastreg.linear.lasso.penalty import L1, LOWER, UPPER, Penalty
from fastreg.moments.equations import Equations

# Ridge never reaches zero, so its grid starts where this ratio's would, as in glmnet.
SMALLEST_L1_RATIO = 1e-3
# More columns than this take too long in double-double.
LARGEST_TABLEAU = 2000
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
        features, coefs, intercepts, gaps, n_iter = self
        return Stretch(features, coefs[chosen], intercepts[chosen], gaps[chosen], n_iter[chosen])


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


class Tracer(ABC):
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

    def start_from(self, coef: Floats) -> None:
        """Begin at this guess, with an entry for each feature."""
        self.coef[:] = coef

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
        return float(largest / self.weight / max(self.penalty.l1_ratio, SMALLEST_L1_RATIO))

    @abstractmethod
    def follow(self, alphas: Floats) -> Stretch:
        """Solve at each alpha in turn."""

    def _run(
        self, alphas: Floats, residuals: Floats | None = None
    ) -> tuple[Floats, Floats, Integers]:
        return self._solve(self.solver, self.terms, self.coef, alphas, self.l1_scale, residuals)

    def _solve(
        self,
        solver: Solver,
        terms: Floats,
        coef: Floats,
        alphas: Floats,
        l1_scale: float,
        residuals: Floats | None = None,
    ) -> tuple[Floats, Floats, Integers]:
        """Go on in double-double wherever double precision fell short."""
        columns, tol, max_iter = self.columns, self.penalty.tol, self.penalty.max_iter
        found = solver.run(columns, terms, coef, alphas, l1_scale, self.l2_scale, residuals)
        coefs, gaps, n_iter = found
        short = gaps > (tol / 1000 if solver.has_stalled else tol)
        if not (short.any() and columns.target_squares and columns.count <= LARGEST_TABLEAU):
            return found
        equations, target = self._precise_equations()
        for t in np.flatnonzero(short & (n_iter < max_iter)):
            scaled = terms * [alphas[t] * l1_scale, alphas[t] * self.l2_scale, 1, 1]
            tableau = Tableau(equations.system, equations.noise, target, scaled)
            gaps[t], n_steps = tableau.solve(coefs[t], max_iter - n_iter[t])
            n_iter[t] += n_steps
            if residuals is not None:
                residuals[t] = columns.residual_of(coefs[t])
        return found

    @abstractmethod
    def _precise_equations(self) -> tuple[Equations, int]:
        """Of the `columns`, good to double-double; and which of their targets is ours."""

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
            found = self._solve(solver, terms, refit, alphas[index : index + 1], 0)
            gaps[index] = max(gaps[index], found[1][0])
            coef += penalty.relax * (found[0][0] - coef)
            np.clip(coef, terms[:, LOWER], terms[:, UPPER], out=coef)
