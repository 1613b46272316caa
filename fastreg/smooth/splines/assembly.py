"""From a solution to the terms of a result."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from fastreg.basis.pieces import Pieces, line
from fastreg.kernels.arrays import Floats
from fastreg.kernels.splines.bends import whole_smooth
from fastreg.linear.geometry import Geometry
from fastreg.moments.coding import Coding
from fastreg.moments.equations import row_norms
from fastreg.smooth.splines.model import Solution
from fastreg.smooth.splines.sums import SplineSums
from fastreg.smooth.splines.terms import Term


class Assembly:
    """Restates a solution as terms that each average zero over the rows."""

    def __init__(
        self,
        found: SplineSums,
        coding: Coding,
        splines: Mapping[int, Pieces],
        solution: Solution,
    ) -> None:
        self.found, self.coding, self.splines, self.solution = found, coding, splines, solution
        equations = solution.equations
        self.geometry = Geometry(equations, equations.factor, found.sums.weight, True)
        self.edf = 1 + len(equations.factor.root) + sum(solution.fitted.edf)
        self.are_aliased = self.geometry.unidentified.tolist()[1:]
        edges = coding.schema.starts
        self.owned = coding.terms if coding.references else tuple(map(range, edges, edges[1:]))

    def terms(self, ranges: Mapping[int, Floats]) -> Iterator[Term]:
        solution, schema, weight = self.solution, self.coding.schema, self.found.sums.weight
        equations, fitted = solution.equations, solution.fitted
        root = equations.factor.root
        # Aliased columns share their degrees of freedom.
        whitener = solution.lines[:, solution.lines.shape[1] - len(root) :]
        shares = (whitener * root.T).sum(axis=1).tolist()
        with_spares = self.coding.expand(solution.lines.T).T
        n_smooth = n_functions = n_spares = 0
        for index, own in enumerate(self.owned):
            edf = math.fsum(shares[own.start : own.stop])
            is_aliased = any(self.are_aliased[own.start : own.stop])
            new_term = partial(Term, name=schema.input_names[index], is_aliased=is_aliased)
            if index in schema.categories:
                start, stop = (at + n_spares for at in schema.starts[index : index + 2])
                n_spares += 1
                effects = with_spares[start : stop + 1] - with_spares[stop]
                yield new_term(parameters=effects, edf=edf, levels=schema.categories[index].levels)
                continue
            mean, rest = equations.origins[:, own.start].tolist()
            reach = equations.norms.item(own.start) * math.sqrt(3 / weight)
            low, high = ranges[index].tolist() if index in ranges else (mean - reach, mean + reach)
            slopes, limits = solution.lines[own.start], (low, high)
            if index not in self.splines:
                yield new_term(
                    parameters=slopes[None], edf=edf, limits=limits, pieces=line(mean, rest)
                )
                continue
            pieces = self.splines[index]
            functions = slice(n_functions, n_functions + pieces.width)
            bends, totals = solution.bends[functions], self.found.with_table[functions, 0]
            yield new_term(
                pieces=pieces,
                parameters=whole_smooth(bends, totals, weight, pieces.breaks, mean, rest, slopes),
                limits=limits,
                edf=edf + fitted.edf[n_smooth],
                edf_wide=edf + fitted.edf_wide[n_smooth],
                alpha=fitted.alphas[n_smooth],
                spread=solution.spreads[n_smooth],
            )
            n_smooth, n_functions = n_smooth + 1, functions.stop

    def straight_part(self) -> dict[str, Any]:
        """The intercept and the coefficients outside the smooths, with errors for a sigma of 1."""
        sums = self.found.sums
        own = [j for at, each in enumerate(self.owned) if at not in self.splines for j in each]
        rows = np.zeros((1 + len(own), self.solution.lines.shape[1]))
        if own:
            rows[1:], origins = self.solution.lines[own], self.geometry.origins[own]
            rows[0] = -np.einsum("j,jr->r", origins, rows[1:])
        rows[0, 0] += sums.means[-1]
        errors = row_norms(rows[:, 1:])
        errors[0] = math.hypot(sums.weight**-0.5, errors[0])
        for row, j in enumerate(own, 1):
            if self.are_aliased[j]:
                errors[[row, 0] if self.geometry.origins[j] else row] = np.nan
        names = tuple([self.coding.names[j] for j in own])
        return {"names": names, "parameters": rows[:, 0].copy(), "unit_errors": errors}
