"""One search, from the sums of the candidate columns to ranked and fitted subsets."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fastreg.data.schema import Schema
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.subsets.criteria import ranking
from fastreg.kernels.subsets.tableau import Tableau
from fastreg.kernels.subsets.walk import Walk
from fastreg.linear.ols import WeightType
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.criteria import Criteria
from fastreg.linear.subsets.exact import Goal, Terms, prove
from fastreg.moments.equations import Equations
from fastreg.moments.sums import Sums

Method: TypeAlias = Literal["exhaustive", "forward", "backward", "stepwise"]
METHODS = ("exhaustive", "forward", "backward", "stepwise")

MOST_TABLEAU_COLUMNS = 4096


class Plan(NamedTuple):
    """What to look for. `formula` is None for the best of each of the `sizes`."""

    method: Method
    formula: str | None
    forced: Terms
    sizes: range
    n_best: int
    n_candidates: int
    fit_intercept: bool
    weight_type: WeightType

    def criteria(self, n_obs: int, weight: float, log_weights: float, total: float) -> Criteria:
        if self.weight_type == "frequency":
            return Criteria(weight, self.fit_intercept, self.n_candidates, total, 0.0)
        return Criteria(n_obs, self.fit_intercept, self.n_candidates, total, log_weights)


class Findings(NamedTuple):
    """`ranked` lists each size's subsets, best first. `winner` is set if a criterion was proven.

    `floors` and `gap` are those of `exact.Proof`, in the units of y; None if nothing is proven.
    """

    ranked: dict[int, list[Terms]]
    winner: Terms | None = None
    floors: dict[int, float] | None = None
    gap: float | None = None


def code_terms(schema: Schema, means: Floats, fit_intercept: bool) -> tuple[Integers, list[int]]:
    """The features that span each column beside an intercept, and where each column's start.

    Without an intercept any category may be the only one in a model, so each keeps every level.
    """
    used, starts = np.ones(schema.starts[-1], bool), schema.starts
    for index in schema.categories:
        levels = used[starts[index] : starts[index + 1]]
        levels[:] = means[starts[index] : starts[index + 1]] > 0
        if fit_intercept and np.count_nonzero(levels) > 1:
            levels[means[starts[index] : starts[index + 1]].argmax()] = False
    features = np.flatnonzero(used)
    return features, np.searchsorted(features, np.asarray(starts)).tolist()


class Search:
    """The least-squares fits of every subset of these columns, on the rows behind `sums`."""

    def __init__(self, schema: Schema, sums: Sums, plan: Plan) -> None:
        self.plan, self.n_features = plan, sums.n_features
        self.features: Integers | None = None
        self.starts: Sequence[int] = schema.starts
        if schema.categories:
            self.features, self.starts = code_terms(schema, sums.means, plan.fit_intercept)
        equations = Equations.from_sums(sums, plan.fit_intercept, self.features)
        self.origins = equations.origins
        self.tableau = Tableau(equations.system, equations.noise, self.starts)
        total = self.tableau.fit(())[0]
        self.criteria = plan.criteria(sums.n_obs, sums.weight, sums.log_weights, total)
        if plan.formula == "cp":
            everything = tuple(range(len(self.starts) - 1))
            self.criteria = self.criteria.with_noise_of(*self.tableau.fit(everything))
        self.ranking: Floats | None = None
        if plan.formula is not None:
            self._rank_by(plan.formula)

    def planes(self, subsets: list[Terms]) -> tuple[Floats, Floats]:
        """Each subset's coefficients over every feature, and the origins that they pass through."""
        coefs = self.tableau.coefficients(subsets)
        if self.features is None:
            return coefs, self.origins
        spread = np.zeros((len(subsets), self.n_features))
        origins = np.zeros((2, self.n_features + 1))
        spread[:, self.features], origins[:, np.append(self.features, -1)] = coefs, self.origins
        return spread, origins

    def _rank_by(self, formula: str) -> None:
        self.ranking = ranking(self.criteria, formula, self.starts[-1], self.tableau.unit)
        self.tableau.rank_by(self.ranking)

    def _walk(self, method: str, n_best: int, clock: Clock) -> list[Terms]:
        return Walk(self.tableau, self.plan.forced, self.plan.sizes[-1], n_best, clock).run(method)

    def run(self, clock: Clock) -> Findings:
        plan = self.plan
        if plan.method == "exhaustive":
            return self._prove(plan.n_best, clock)
        return Findings(self.rank(self._walk(plan.method, plan.n_best, clock)))

    def run_and_choose(self, clock: Clock) -> Findings:
        """Also prove the default criterion's choice, which need not be the best of its size."""
        plan = self.plan
        has_one_df_each = self.starts[-1] == len(self.starts) - 1
        if plan.method != "exhaustive" or plan.formula or has_one_df_each or len(plan.sizes) == 1:
            return self.run(clock)
        with clock.share(2):
            by_size = self.run(clock)
        self._rank_by(self.criteria.default)
        overall = self._prove(1, clock)
        return by_size._replace(winner=overall.winner, gap=max(by_size.gap or 0, overall.gap or 0))

    def _prove(self, n_best: int, clock: Clock) -> Findings:
        plan, tableau = self.plan, self.tableau
        seeds = self._walk("stepwise", 1, Clock(clock.left() / 2))
        widths = [stop - start for start, stop in pairwise(self.starts)]
        goal = Goal(plan.sizes, n_best, self.ranking)
        proof = prove(tableau, widths, plan.forced, goal, seeds, clock)
        if self.ranking is None:
            floors = {size: floor * tableau.unit for size, floor in proof.floors.items()}
            return Findings(self.rank(seeds + proof.subsets), None, floors, proof.gap)
        best = tableau.best_first(self._wanted(seeds + proof.subsets))[:n_best]
        return Findings(tableau.by_size(best, n_best), best[0], None, proof.gap)

    def _wanted(self, subsets: Iterable[Terms]) -> list[Terms]:
        sizes = self.plan.sizes
        return [terms for terms in subsets if len(terms) in sizes]

    def rank(self, subsets: Iterable[Terms]) -> dict[int, list[Terms]]:
        return self.tableau.by_size(self._wanted(subsets), self.plan.n_best)
