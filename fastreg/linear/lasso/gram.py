"""The path from the cross-products."""

from collections.abc import Callable
from typing import NamedTuple

from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.lasso.columns import GramColumns
from fastreg.linear.lasso.penalty import Penalty
from fastreg.linear.lasso.tracer import Stretch, Tracer
from fastreg.linear.problem import FEW_FEATURES, Problem
from fastreg.moments.accumulate import Summary, rough_summary
from fastreg.moments.equations import Equations
from fastreg.moments.sums import Sums

# A review of the sums costs little up to this many columns, or from this many rows for each.
ALWAYS_REVIEWED, ROWS_A_COLUMN_TO_REVIEW = 64, 32


class Gram(NamedTuple):
    """What the solver and its scoring need of some rows' sums."""

    equations: Equations
    weight: float
    means: Floats | None  # only if a category could lack a level
    spreads: Floats | None  # the features' centred norms, only for `standardize`

    @classmethod
    def of(
        cls, sums: Sums, problem: Problem, standardize: bool, centred: Equations | None = None
    ) -> "Gram":
        centre, spreads = problem.fit_intercept, None
        if centred is None and (centre or standardize):
            centred = Equations.from_sums(sums, True)
        if centred is not None and standardize:
            spreads = (centred.norms * (centred.norms > centred.noise))[: sums.n_features]
        equations = (centre and centred) or Equations.from_sums(sums, False)
        return cls(
            equations, sums.weight, sums.means if problem.schema.categories else None, spreads
        )


class GramTracer(Tracer):
    """Where double precision falls short, it finishes on its own equations or on `precise()`."""

    def __init__(
        self,
        gram: Gram,
        penalty: Penalty,
        target: int,
        precise: Callable[[], Equations] | None = None,
    ) -> None:
        equations, weight, _, spreads = gram
        self.equations, self.precise, self.target = equations, precise, target
        p, origins = equations.n_features, equations.origins[0]
        terms = penalty.terms if spreads is None else penalty.terms_in(spreads, weight)
        columns = GramColumns(equations.system, equations.norms, equations.noise, target)
        super().__init__(columns, terms, origins[:p], origins[p + target], weight, penalty)

    def follow(self, alphas: Floats) -> Stretch:
        return self._finish(alphas, *self._run(alphas))

    def _precise_equations(self) -> tuple[Equations, int]:
        return self.precise() if self.precise else self.equations, self.target


class Tall:
    """Reads the rows once, then serves tracers. `sums` are the most precise so far."""

    def __init__(self, problem: Problem, standardize: bool) -> None:
        self.problem, found = problem, _unreviewed(problem)
        self.sums, centred = found or problem.summary()
        self.gram = Gram.of(self.sums, problem, standardize, centred)
        self.precise = None if found else self.gram.equations

    def _precise(self) -> Equations:
        if self.precise is None:
            self.sums = self.problem.summary().sums
            self.precise = Equations.from_sums(self.sums, self.problem.fit_intercept)
        return self.precise

    def tracer(self, penalty: Penalty, target: int) -> Tracer:
        return GramTracer(self.gram, penalty, target, self._precise)


def _unreviewed(problem: Problem) -> Summary | None:
    """Plain sums, where the factorisation that would vouch for them costs much beside the pass.

    The solver tells when the columns that it chose are too collinear for double precision.
    """
    source = problem.data
    if not isinstance(source, Source):
        return None
    table = source.table
    p = table.n_features
    is_cheap = p <= FEW_FEATURES and table.n_rows > ROWS_A_COLUMN_TO_REVIEW * p
    return None if p <= ALWAYS_REVIEWED or is_cheap else rough_summary(source)
