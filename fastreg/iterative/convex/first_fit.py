"""The least-squares fit of a survey, which shows the columns' aliases and conditioning."""

import math

from fastreg.data.lazy import cached_property
from fastreg.iterative.convex.survey import Survey
from fastreg.kernels.arrays import Flags, Floats
from fastreg.linear.geometry import Geometry
from fastreg.linear.primal import solve
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations
from fastreg.moments.sums import Sums


class FirstFit:
    """`units` are those that a penalty applies in, if not the user's."""

    def __init__(
        self,
        found: Survey,
        coding: Coding,
        has_intercept: bool,
        penalised: bool,
        units: Floats | None,
    ) -> None:
        sums = found.sums
        assert isinstance(sums, Sums)
        self.coding, self.has_intercept, self.weight = coding, has_intercept, sums.weight
        self.penalised, self.units = penalised, units
        self.equations = Equations.from_sums(sums, has_intercept, self.coding.features)
        self.factor = self.equations.factor
        self.solution = solve(self.equations, self.factor)
        self.spread = math.sqrt(self.solution.rss[0] / self.weight)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self.equations, self.factor, self.weight, self.has_intercept)

    @cached_property
    def varies(self) -> Flags:
        return self.equations.norms[:-1] > self.equations.noise[:-1]

    @cached_property
    def aliases(self) -> Floats:
        """The combinations of columns that vary which are constant themselves."""
        null = self.factor.null
        return null[null[:, self.varies].any(axis=1)] if len(null) else null
