"""From a solution to the terms of a result."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.basis.pieces import Pieces, line
from fastreg.kernels.arrays import Floats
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
        self.edf = 1 + len(equations.factor.root) + float(solution.fitted.edf.sum())

    def terms(self, ranges: Mapping[int, Floats]) -> Iterator[Term]:
        solution, schema, weight = self.solution, self.coding.schema, self.found.sums.weight
        factor, origins = solution.equations.factor, solution.equations.origins
        # Aliased columns share their degrees of freedom.
        whitener = solution.lines[:, solution.lines.shape[1] - len(factor.root) :]
        shares = np.einsum("jr,rj->j", whitener, factor.root)
        with_spares = self.coding.expand(solution.lines.T).T
        n_smooth = n_functions = n_spares = 0
        for index, (name, own) in enumerate(
            zip(schema.input_names, self.coding.terms, strict=True)
        ):
            term = Term(
                name=name,
                parameters=solution.lines[own.start : own.stop],
                edf=float(shares[own.start : own.stop].sum()),
                is_aliased=bool(self.geometry.unidentified[1:][own.start : own.stop].any()),
            )
            if index in schema.categories:
                start, stop = (at + n_spares for at in schema.starts[index : index + 2])
                n_spares += 1
                effects = with_spares[start : stop + 1] - with_spares[stop]
                yield replace(term, parameters=effects, levels=schema.categories[index].levels)
                continue
            mean, rest = origins[:, own.start].tolist()
            reach = solution.equations.norms[own.start] * math.sqrt(3 / weight)
            low, high = ranges.get(index, (mean - reach, mean + reach))
            term = replace(term, limits=(float(low), float(high)))
            if index not in self.splines:
                yield replace(term, pieces=line(mean, rest))
                continue
            pieces, fitted = self.splines[index], solution.fitted
            functions = slice(n_functions, n_functions + pieces.width)
            bends = solution.bends[functions]
            bends = bends - np.einsum(
                "j,jr->r", self.found.with_table[functions, 0] / weight, bends
            )
            yield replace(
                term,
                pieces=pieces,
                parameters=bends + np.outer(_as_line(pieces.breaks - mean) - rest, term.parameters),
                edf=term.edf + float(fitted.edf[n_smooth]),
                edf_wide=term.edf + float(fitted.edf_wide[n_smooth]),
                alpha=float(fitted.alphas[n_smooth]),
                spread=solution.spreads[n_smooth],
            )
            n_smooth, n_functions = n_smooth + 1, functions.stop

    def straight_part(self) -> dict[str, Any]:
        """The intercept and the coefficients outside the smooths, with errors for a sigma of 1."""
        terms, sums = self.coding.terms, self.found.sums
        own = np.array(
            [j for at, each in enumerate(terms) if at not in self.splines for j in each], int
        )
        lines, origins = self.solution.lines[own], self.geometry.origins[own]
        constant = -np.einsum("j,jr->r", origins, lines)
        constant[0] += sums.means[-1]
        errors = np.append(
            math.hypot(sums.weight**-0.5, row_norms(constant[1:])), row_norms(lines[:, 1:])
        )
        is_aliased = self.geometry.unidentified[1 + own]
        errors[np.append((is_aliased & (origins != 0)).any(), is_aliased)] = np.nan
        return {
            "names": tuple(self.coding.names[j] for j in own),
            "parameters": np.append(constant[0], lines[:, 0]),
            "unit_errors": errors,
        }


def _as_line(knots: Floats) -> Floats:
    """The coefficients of the natural splines that add up to x: Greville's abscissae."""
    padded = np.concatenate([knots[:1], knots, knots[-1:]])
    return (padded[:-2] + padded[1:-1] + padded[2:]) / 3
