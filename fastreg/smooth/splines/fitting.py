"""`spline`: its arguments and its passes."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from fastreg.basis.knots import MOST_KNOTS, PLACEMENTS, place_knots, read_knots, survey
from fastreg.basis.pieces import Pieces, b_splines
from fastreg.basis.rows import Rows, as_column, numeric_inputs, peek
from fastreg.data.blas_threads import blas_for
from fastreg.data.options import check_choice, check_count, check_number
from fastreg.data.scan import training_rows
from fastreg.data.schema import Schema
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.kernels.arrays import Floats
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import Reader
from fastreg.linear.ols import WeightType
from fastreg.moments.coding import References, against_references
from fastreg.smooth.splines.assembly import Assembly
from fastreg.smooth.splines.model import solve_additive
from fastreg.smooth.splines.result import SplineFit
from fastreg.smooth.splines.smoothness import METHODS, Method
from fastreg.smooth.splines.sums import summarise_splines

T = TypeVar("T")

MOST_FUNCTIONS = 4000
USUAL_FUNCTIONS, SHARED_FUNCTIONS = 20, 100
# Knots at quantiles alone would leave a long tail with a single piece.
EVENNESS = 0.5


def _smooth_inputs(schema: Schema, smooth: ColumnNames, linear: ColumnNames) -> list[int]:
    if smooth is not None and linear is not None:
        raise ValueError("name the smooth columns or the linear ones, not both")
    argument, named = ("linear", linear) if smooth is None else ("smooth", smooth)
    names = [named] if isinstance(named, str | int | np.integer) else () if named is None else named
    chosen = {schema.find(name, argument) for name in names}
    if smooth is not None and (coded := sorted(chosen & set(schema.categories))):
        raise ValueError(f"smooth: column {schema.input_names[coded[0]]!r} is categorical")
    return [index for index in numeric_inputs(schema) if (index in chosen) == (smooth is not None)]


def _by_input(
    argument: str, given: Any, schema: Schema, inputs: list[int], check: Callable[[Any], T]
) -> dict[int, T]:
    """One value for all the smooth columns, or a mapping from some of them."""
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(inputs, check(given))
    values = {schema.find(column, argument): check(value) for column, value in given.items()}
    if odd := sorted(set(values) - set(inputs)):
        raise ValueError(f"{argument}: column {schema.input_names[odd[0]]!r} is not smooth")
    return values


def _check_total(n_functions: int, n_terms: int) -> None:
    if n_functions > MOST_FUNCTIONS:
        raise ValueError(
            f"{n_terms:,} smooth terms have {n_functions:,} functions, and the limit is "
            f"{MOST_FUNCTIONS:,}; lower n_basis, or make some columns linear"
        )


def _automatic_knots(
    rows: Rows, inputs: list[int], counts: dict[int, int], placement: str, counted: bool
) -> tuple[Schema, dict[int, Floats], dict[int, Floats]]:
    """The columns with all their levels, the knots, and the ranges of the numeric columns."""
    check_choice("knots", placement, PLACEMENTS)
    rows.check_rereadable(f"knots={placement!r}")
    _check_total(sum(counts.get(index, USUAL_FUNCTIONS) for index in inputs), len(inputs))
    found = survey(rows)
    wanted = round(4 * (found.weight if counted else found.n_obs) ** (1 / 3))
    default = max(USUAL_FUNCTIONS, min(wanted, SHARED_FUNCTIONS // max(len(inputs), 1)))
    rank = {index: at for at, index in enumerate(numeric_inputs(found.schema))}
    sizes = {rank[index]: counts.get(index, default) for index in inputs}
    knots = place_knots(rows, found, sizes, placement, EVENNESS)
    ranges = {index: found.ranges[at] for index, at in rank.items()}
    return found.schema, {index: knots[rank[index]] for index in inputs}, ranges


def _natural_splines(knots: Floats) -> Pieces:
    if len(knots) == 3:  # the kernel needs four functions, and the penalty ignores a spare knot
        at = int(np.argmax(np.diff(knots)))
        knots = np.insert(knots, at + 1, knots[at] / 2 + knots[at + 1] / 2)
    return b_splines(knots, natural=True)


@takes_turns
def spline(
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    n_basis: Any = None,
    method: Method = "reml",
    alpha: Any = None,
    knots: Any = "quantile",
    smooth: ColumnNames = None,
    linear: ColumnNames = None,
    weight_type: WeightType = "precision",
    categorical: ColumnNames = None,
    reference: References = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> SplineFit:
    """Minimise `sum(w * (y - intercept - sum(f[j](x[j])))**2) + sum(alpha[j] * ∫ f[j]''²)`.

    Each f is a natural cubic spline, so it goes on straight beyond the data. A column with fewer
    than three distinct values is linear, and a category has an effect for each level.

    Parameters
    ----------
    x : array of shape (n,) or (n, p), sparse matrix, data frame or scan
    y : array of shape (n,), or the name of a column of x
    n_basis : int, or a mapping from columns
        The knots of each term, which bound how much it can bend. By default 20; with many rows and
        few terms, up to 100.
    method : {"reml", "gcv"}
        How each term's `alpha` is chosen.
    alpha : float, or a mapping from columns
        Penalties to use instead, in the units of x.
    knots : {"quantile", "uniform"}, an array, or a mapping from columns to arrays
        Arrays include the two ends, and let a scan be read only once.
    smooth, linear : names or positions of columns
        Name either kind. By default every numeric column is smooth.
    sample_weight, weight_type, categorical, reference, missing, unknown
        As for `ols`.
    """
    check_choice("method", method, METHODS)
    check_choice("weight_type", weight_type, ("precision", "frequency"))
    check_choice("unknown", unknown, ("average", "error"))
    first, rows = peek(training_rows(as_column(x), y, sample_weight, categorical, missing))
    schema, counted = first.schema, weight_type == "frequency"
    del first
    if schema.n_targets != 1:
        raise ValueError(f"y must be one column, but has {schema.n_targets}; fit each on its own")
    inputs = _smooth_inputs(schema, smooth, linear)
    alphas = _by_input("alpha", alpha, schema, inputs, lambda a: check_number("alpha", a))
    counts = _by_input(
        "n_basis", n_basis, schema, inputs, lambda n: check_count("n_basis", n, 3, MOST_KNOTS)
    )
    if isinstance(knots, str):
        schema, placed, ranges = _automatic_knots(rows, inputs, counts, knots, counted)
    else:
        placed = read_knots(knots, schema, inputs)
        ranges = {index: each[[0, -1]] for index, each in placed.items()}
        _check_total(sum(map(len, placed.values())), len(placed))
        if schema.categories:
            rows.check_rereadable("finding the levels of the categories")
            schema = rows.full_schema()
    splines = {index: _natural_splines(each) for index, each in placed.items() if len(each) > 2}

    found = summarise_splines(rows, schema, splines)
    sums = found.sums
    coding = against_references(schema, sums.means, True, reference)
    n_obs: Any = sums.weight if counted else sums.n_obs
    with blas_for(len(found.with_bands) + sums.n_features):
        solution = solve_additive(found, coding, splines, n_obs, alphas, method)
    assembly = Assembly(found, coding, splines, solution)
    return SplineFit(
        terms=tuple(assembly.terms(ranges)),
        reader=Reader(coding, rows.drops_missing, unknown),
        method=method,
        n_obs=n_obs,
        n_dropped=sums.n_dropped,
        weight=sums.weight,
        mean=float(sums.means[-1]),
        rss=solution.fitted.rss,
        total_squares=float(solution.equations.target_squares[0]),
        edf=assembly.edf,
        **assembly.straight_part(),
    )
