"""B-splines and natural splines of each numeric column."""

from dataclasses import dataclass
from typing import Any

from fastreg.basis.expansion import Basis, Expansion, check_size, numeric_names
from fastreg.basis.knots import MOST_KNOTS, place_knots, read_knots, survey
from fastreg.basis.pieces import Pieces, b_splines, line
from fastreg.basis.rows import Rows, numeric_inputs
from fastreg.data.options import check_count
from fastreg.data.source import Source
from fastreg.kernels.basis.expansions import PieceColumns
from fastreg.kernels.table import Derived, Table

HIGHEST_DEGREE = 7


@dataclass(frozen=True, eq=False, kw_only=True)
class Splines(Expansion):
    pieces: tuple[Pieces, ...]

    def columns(self, inputs: Table, origin: Source | None) -> Derived:
        return PieceColumns(inputs, origin, self.pieces)


def _learn(
    basis: "BSpline | NaturalSpline", degree: int, natural: bool, first: Source, rows: Rows
) -> Splines:
    inputs, extra = numeric_names(first.schema), 0 if natural else degree - 1
    if isinstance(basis.knots, str):
        count = check_count("n_basis", basis.n_basis, 2 + extra, MOST_KNOTS) - extra
        check_size(len(inputs) * (basis.n_basis - 1), rows, basis)
        rows.check_rereadable(f"knots={basis.knots!r}")
        counts = dict.fromkeys(range(len(inputs)), count)
        knots = list(place_knots(rows, survey(rows), counts, basis.knots).values())
        # A column with few values, each of them a knot, is described in full by natural splines.
        shapes = [(3, True) if len(k) < count and degree > 1 else (degree, natural) for k in knots]
    else:
        knots = list(read_knots(basis.knots, first.schema, numeric_inputs(first.schema)).values())
        check_size(sum(len(each) + extra - 1 for each in knots), rows, "knots")
        shapes = [(degree, natural)] * len(knots)
    pieces = tuple(
        b_splines(each, power, natural=is_natural, skip=1) if len(each) > 1 else line(each[0])
        for each, (power, is_natural) in zip(knots, shapes, strict=True)
    )
    names = tuple(
        f"s{j + 1}({name})"
        for name, each in zip(inputs, pieces, strict=True)
        for j in range(each.width)
    )
    return Splines(schema=first.schema, names=names, pieces=pieces)


@dataclass
class BSpline(Basis):
    """`n_basis` B-splines of each column, of which the intercept stands for the first.

    `knots` is "quantile", "uniform", an array that includes the two ends, or a mapping from columns
    to such arrays, which then set the number of functions. Beyond the ends, all are straight.
    """

    n_basis: int = 10
    degree: int = 3
    knots: Any = "quantile"

    def learn(self, first: Source, rows: Rows) -> Splines:
        degree = check_count("degree", self.degree, 1, HIGHEST_DEGREE)
        return _learn(self, degree, False, first, rows)


@dataclass
class NaturalSpline(Basis):
    """Cubic splines of each column, on `n_basis` knots, with no curvature at the ends or beyond.

    The intercept stands for the first function. `knots` is as for `BSpline`.
    """

    n_basis: int = 10
    knots: Any = "quantile"

    def learn(self, first: Source, rows: Rows) -> Splines:
        return _learn(self, 3, True, first, rows)
