"""One search, from the sums of the candidate columns to ranked and fitted subsets."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fastreg.data.schema import Schema
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.subsets.tableau import Tableau
from fastreg.linear.ols import WeightType
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.criteria import Criteria
from fastreg.linear.subsets.exact import Fitted, Goal, prove
from fastreg.linear.subsets.greedy import LeastSquares, Walk, is_better
from fastreg.moments.equations import Equations
from fastreg.moments.sums import Sums

Method: TypeAlias = Literal["exhaustive", "forward", "backward", "stepwise"]
METHODS = ("exhaustive", "forward", "backward", "stepwise")

MOST_TABLEAU_COLUMNS = 4096


@dataclass(frozen=True, eq=False)
class Plan:
    """What to look for. `formula` is None for the best of each of the `sizes`."""

    method: Method
    formula: str | None
    forced: Flags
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

    ranked: dict[int, list[Fitted]]
    winner: Fitted | None = None
    floors: dict[int, float] | None = None
    gap: float | None = None


def code_terms(schema: Schema, means: Floats, fit_intercept: bool) -> tuple[Integers, Integers]:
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
    return features, np.searchsorted(features, np.asarray(starts))


class Search:
    """The least-squares fits of every subset of these columns, on the rows behind `sums`."""

    def __init__(self, schema: Schema, sums: Sums, plan: Plan) -> None:
        self.plan, self.n_features = plan, sums.n_features
        self.features, self.starts = code_terms(schema, sums.means, plan.fit_intercept)
        chosen = self.features if schema.categories else None
        self.equations = Equations.from_sums(sums, plan.fit_intercept, chosen)
        self.tableau = Tableau(self.equations.system, self.equations.noise, self.starts)
        self.seen: dict[bytes, tuple[float, int]] = {}
        total = float(self.equations.target_squares[0])
        self.criteria = plan.criteria(sums.n_obs, sums.weight, sums.log_weights, total)

    def measure_noise(self) -> None:
        """Give the criteria the variance that the model with every column leaves, if any."""
        full, criteria = self.fit(np.ones_like(self.plan.forced)), self.criteria
        if (left := criteria.n_obs - criteria.has_intercept - full.df) > 0:
            self.criteria = replace(criteria, variance=full.rss / left)

    def fit(self, members: Flags) -> Fitted:
        if (key := members.tobytes()) not in self.seen:
            self.tableau.move_to(members)
            self.seen[key] = self.tableau.rss, self.tableau.df
        rss, df = self.seen[key]
        return Fitted(members, rss * self.tableau.unit, df)

    def coefficients(self, subsets: list[Flags]) -> Floats:
        """One row for each subset, over every feature."""
        coefs = np.zeros((len(subsets), self.n_features))
        for row, members in zip(coefs, subsets, strict=True):
            self.tableau.move_to(members)
            row[self.features] = self.tableau.coefficients()
        return coefs

    def _ranking(self, formula: str | None) -> Floats:
        return self.criteria.ranking(formula, len(self.features), self.tableau.unit)

    def _walk(self, method: str, formula: str | None, n_best: int, clock: Clock) -> list[Flags]:
        plan = self.plan
        measure = LeastSquares(self.tableau, self._ranking(formula))
        walk = Walk(measure, plan.forced, plan.sizes[-1], n_best, clock)
        subsets = [step.members for step in getattr(walk, method)()]
        self.seen |= measure.seen
        return subsets

    def run(self, clock: Clock) -> Findings:
        plan = self.plan
        if plan.method == "exhaustive":
            return self._prove(plan.formula, plan.n_best, clock)
        return Findings(self.rank(self._walk(plan.method, plan.formula, plan.n_best, clock)))

    def run_and_choose(self, clock: Clock) -> Findings:
        """Also prove the default criterion's choice, which need not be the best of its size."""
        plan = self.plan
        has_one_df_each = len(self.features) == len(plan.forced)
        if plan.method != "exhaustive" or plan.formula or has_one_df_each or len(plan.sizes) == 1:
            return self.run(clock)
        with clock.share(2):
            by_size = self.run(clock)
        overall = self._prove(self.criteria.default, 1, clock)
        return by_size._replace(winner=overall.winner, gap=max(by_size.gap or 0, overall.gap or 0))

    def _prove(self, formula: str | None, n_best: int, clock: Clock) -> Findings:
        plan = self.plan
        seeds = self._walk("stepwise", formula, 1, Clock(clock.left() / 2))
        goal = Goal(plan.sizes, n_best, self._ranking(formula) if formula else None)
        proof = prove(
            self.tableau, self.starts, plan.forced, goal, list(map(self.fit, seeds)), clock
        )
        if formula is None:
            floors = {size: floor * self.tableau.unit for size, floor in proof.floors.items()}
            return Findings(self.rank(seeds + proof.subsets), None, floors, proof.gap)
        fits = self._fit_each(seeds + proof.subsets)
        best = _best_first(fits, self._keys(formula, fits))[:n_best]
        ranked = defaultdict(list)
        for fit in best:
            ranked[int(np.count_nonzero(fit.members))].append(fit)
        return Findings(dict(sorted(ranked.items())), best[0], None, proof.gap)

    def _fit_each(self, subsets: Iterable[Flags]) -> list[Fitted]:
        """Those of a wanted size, once each and smallest first."""
        distinct = {members.tobytes(): members for members in subsets}.values()
        sized = sorted(((np.count_nonzero(m), m) for m in distinct), key=lambda pair: pair[0])
        return [self.fit(members) for size, members in sized if int(size) in self.plan.sizes]

    def _keys(self, formula: str | None, fits: list[Fitted]) -> list[float]:
        _, rss, df = zip(*fits, strict=True)
        return self.criteria.keys(formula, np.array(rss), np.array(df)).tolist()

    def rank(self, subsets: Iterable[Flags]) -> dict[int, list[Fitted]]:
        fits = self._fit_each(subsets)
        by_size = defaultdict(list)
        for fit, key in zip(fits, self._keys(self.plan.formula, fits), strict=True):
            by_size[int(np.count_nonzero(fit.members))].append((fit, key))
        return {
            size: _best_first(*map(list, zip(*pairs, strict=True)))[: self.plan.n_best]
            for size, pairs in by_size.items()
        }


def _best_first(fits: list[Fitted], keys: list[float]) -> list[Fitted]:
    """Keys that differ only by rounding keep their order."""
    tiers: dict[int, tuple[float, int]] = {}
    leader = -np.inf
    for index in sorted(range(len(keys)), key=keys.__getitem__):
        if not tiers or is_better(leader, keys[index]):
            leader = keys[index]
        tiers[index] = (leader, index)
    return [fits[index] for index in sorted(tiers, key=tiers.__getitem__)]
