"""The path from the cross-products."""

from collections.abc import Callable
from functools import cache

import numpy as np

from fastreg.data.passes import map_rows
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.lasso.columns import GramColumns
from fastreg.kernels.lasso.plain_sums import PlainSums
from fastreg.kernels.sums import first_out_of_range
from fastreg.kernels.table import Table
from fastreg.linear.lasso.penalty import Penalty
from fastreg.linear.lasso.tracer import Stretch, Tracer
from fastreg.linear.problem import Problem
from fastreg.moments.accumulate import first_plan, most_threads, own_squares, pass_work
from fastreg.moments.equations import Equations
from fastreg.moments.running import MOST_KEPT_FEATURES
from fastreg.moments.sums import Sums

# Of a column's square, in centring it.
LARGEST_CANCELLATION = 100


class GramTracer(Tracer):
    """`equations` must be those of `sums`, about the same origin.

    Where double precision falls short, they are solved in double-double; or what `precise` returns.
    """

    def __init__(
        self,
        sums: Sums,
        centre: bool,
        penalty: Penalty,
        target: int = 0,
        equations: Equations | None = None,
        precise: Callable[[], Equations] | None = None,
    ) -> None:
        equations = equations or Equations.from_sums(sums, centre)
        self.equations, self.precise, self.target = equations, precise, target
        p, terms, origins = equations.n_features, penalty.terms, equations.origins[0]
        if penalty.standardize:
            centred = equations if centre else Equations.from_sums(sums, True)
            norms = centred.norms * (centred.norms > centred.noise)
            terms = penalty.terms_in(norms[:p], sums.weight)
        columns = GramColumns(equations.system, equations.norms, equations.noise, target)
        super().__init__(columns, terms, origins[:p], origins[p + target], sums.weight, penalty)

    def follow(self, alphas: Floats) -> Stretch:
        return self._finish(alphas, *self._run(alphas))

    def _precise_equations(self) -> tuple[Equations, int]:
        return self.precise() if self.precise else self.equations, self.target


def _plain_sums(table: Table, shift: Floats) -> Sums:
    parts = map_rows(
        table.n_rows,
        pass_work(table, False),
        lambda: PlainSums(table, shift),
        PlainSums.add,
        fewest_rows=1024,
        most_threads=most_threads(table),
    )
    products = np.zeros((2, len(shift), table.n_features + 2))
    n_obs, n_dropped, log_weights = zip(*(part.add_to(products) for part in parts), strict=True)
    return Sums(shift, products, sum(n_obs), sum(n_dropped), sum(log_weights))


class Tall:
    """Reads the rows once, then serves tracers."""

    def __init__(self, problem: Problem) -> None:
        self.centre = centre = problem.fit_intercept
        self.precise: Callable[[], Equations] | None = None
        if found := self._unreviewed(problem):
            self.precise = cache(lambda: Equations.from_sums(problem.summary().sums, centre))
        self.sums, centred = found or problem.summary()
        self.equations = (centre and centred) or Equations.from_sums(self.sums, centre)

    @staticmethod
    def _unreviewed(problem: Problem) -> tuple[Sums, Equations] | None:
        """With many columns, take plain sums, and skip the factorisation that would vouch for them.

        The solver tells when the columns that it chose are too collinear for double precision.
        """
        source = problem.data
        if not isinstance(source, Source) or source.table.n_features <= MOST_KEPT_FEATURES:
            return None
        if (plan := first_plan(source)) is None:
            return None
        sums = _plain_sums(source.table, plan.shift)
        if not sums.n_obs or first_out_of_range(sums.products) >= 0:
            return None
        equations = Equations.from_sums(sums, True)
        cancelled = own_squares(sums)[1:] > LARGEST_CANCELLATION * equations.norms**2
        return None if cancelled.any() else (sums, equations)

    def tracer(self, penalty: Penalty, target: int) -> Tracer:
        return GramTracer(self.sums, self.centre, penalty, target, self.equations, self.precise)
