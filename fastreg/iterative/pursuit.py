"""Projection pursuit: an additive model of learned directions."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastreg.basis.knots import MOST_KNOTS
from fastreg.data.blas_threads import serial_blas
from fastreg.data.options import check_count
from fastreg.data.passes import multiply
from fastreg.data.scan import is_streamed
from fastreg.data.source import ColumnNames, Missing, Source, Unknown
from fastreg.iterative.pursuit_search import Rows, follows_noise, refine, search
from fastreg.kernels import products
from fastreg.kernels.arrays import Floats
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import Reader, frozen
from fastreg.linear.problem import Problem
from fastreg.linear.summary import Section, Summary, number
from fastreg.moments.coding import against_references
from fastreg.optimize.starts import generator
from fastreg.smooth.splines import SplineFit, spline
from fastreg.storage import Saveable

MOST_PARAMETERS = 4000
# Directions are searched for in a sample, and then refined on all the rows.
FEWEST_SEARCHED, SEARCHED_A_COLUMN = 4000, 100
SEARCH_KNOTS, STIFF_KNOTS = 15, 4


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PursuitFit(Saveable):
    """A sum of smooth functions of the projections `offsets + X @ directions.T`.

    Attributes
    ----------
    directions, offsets
        A row and a number for each term, the most important first. Each projection has mean zero
        and variance one.
    smoother
        The additive model of the projections. Its bands take the directions as known.
    """

    directions: Floats
    offsets: Floats
    smoother: SplineFit
    reader: Reader

    def __post_init__(self) -> None:
        frozen(self.directions)
        frozen(self.offsets)

    @property
    def n_obs(self) -> int:
        """The rows used."""
        return self.smoother.n_obs

    @property
    def n_dropped(self) -> int:
        """The rows dropped for a missing value."""
        return self.smoother.n_dropped

    @property
    def names(self) -> tuple[str, ...]:
        """One for each column of `directions`."""
        return self.reader.coding.names

    def transform(self, X: Any, *, unknown: Unknown | None = None) -> Floats:
        """The projections, of shape (n, terms)."""
        if is_streamed(X):
            return np.concatenate(
                [self.transform(b, unknown=unknown) for b in self.reader.batches(X)]
            )
        laid_out = self.reader.lay_out(self.offsets, self.directions)
        return self.reader.predict(self.reader.source(X, unknown=unknown), laid_out).T

    def predict(self, X: Any, *, unknown: Unknown | None = None) -> Floats:
        """The fitted value of each row. Frames are matched by column name."""
        values: Floats = self.smoother.predict(self.transform(X, unknown=unknown))
        return values

    def summary(self) -> Summary:
        """A table of the directions, with the statistics of the fit. Print it, or display it."""
        smooth, target = self.smoother.summary(), self.reader.coding.schema.target_labels[0]
        terms, lines = self.smoother.terms, np.column_stack([self.offsets, self.directions])
        section = Section(
            target,
            f"Projection pursuit for {target}: {self.n_obs:,} rows",
            ("(offset)", *self.names),
            {term.name: (term.name, line) for term, line in zip(terms, lines, strict=True)},
            [
                *smooth.sections[0].statistics,
                ("Curves' edf", ", ".join(number(term.edf, 3) for term in terms)),
            ],
        )
        return Summary([section], [*smooth.notes, "The statistics take the directions as known."])

    def __repr__(self) -> str:
        terms = f"{len(self.directions)} term{'s' * (len(self.directions) > 1)}"
        return f"PursuitFit({self.n_obs:,} rows, {terms}, r2={self.smoother.r2:.4g})"


@takes_turns
def projection_pursuit(
    X: Any,
    y: Any = None,
    n_terms: int | None = None,
    sample_weight: Any = None,
    *,
    max_terms: int = 8,
    n_basis: int | None = None,
    n_starts: int = 3,
    random_state: Any = 0,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> PursuitFit:
    """Fit `y ≈ mean + sum(g[k](X @ directions[k]))`, with each g a penalised spline.

    The objective is that of `spline`, with the directions free as well; it has local minima. Terms
    are added one at a time, as in Friedman and Stuetzle (1981), "Projection pursuit regression",
    each from the best of `n_starts` directions. After each, REML and Levenberg-Marquardt take turns
    on all terms, until a turn gains less than 0.25 in log-likelihood or eight have passed.

    Parameters
    ----------
    X, y, sample_weight, categorical, missing, unknown
        As for `ols`, but with one target, and rows that are in memory.
    n_terms : int
        By default terms are added while BIC falls, up to `max_terms`.
    n_basis : int
        The knots of each spline; by default as for `spline`, but 15 during the search, and 4
        where the rows are too few and noisy to fix both a direction and a wiggly curve.
    random_state : int, Generator or None
        Seeds the starting directions.
    """
    most = check_count(*(("max_terms", max_terms) if n_terms is None else ("n_terms", n_terms)), 1)
    given_basis, n_starts = n_basis, check_count("n_starts", n_starts, 1)
    n_basis = SEARCH_KNOTS if n_basis is None else check_count("n_basis", n_basis, 3, MOST_KNOTS)
    random = generator(random_state, "random_state")
    if is_streamed(X):
        raise ValueError("projection pursuit needs the rows in memory, not a scan")
    problem = Problem(X, y, sample_weight, True, categorical, missing, unknown)
    table, schema = problem.rows("projection pursuit").table, problem.schema
    if schema.n_targets != 1:
        raise ValueError(f"y must be one column, but has {schema.n_targets}; fit each on its own")
    if (size := most * (table.n_features + n_basis)) > MOST_PARAMETERS:
        raise ValueError(
            f"{most:,} terms of {table.n_features:,} columns have {size:,} parameters, and the "
            f"limit is {MOST_PARAMETERS:,}; use fewer terms or columns"
        )
    summary = problem.summary()
    sums, coding = summary.sums, against_references(schema, summary.sums.means, True, None)
    equations = problem.equations(summary, coding)
    axes = equations.factor.whitener.T * math.sqrt(sums.weight)
    axes = axes if len(axes) else np.zeros((1, axes.shape[1]))
    whitener = np.zeros((len(axes) + 1, len(sums.shift)))
    whitener[:-1, 1 + coding.select(np.arange(table.n_features))], whitener[-1, -1] = axes, 1
    roots = products.row_roots(table)[0]
    numbers = np.flatnonzero(roots)
    whitener[:, 0] = -np.einsum("ij,j->i", whitener[:, 1:], sums.products[0, 1:, 0]) / sums.weight

    def block(start: int, stop: int, among: Any = numbers) -> Floats:
        out = np.empty((len(whitener), stop - start))
        products.multiply(table, start, stop, whitener, out, sums.shift, among)
        return out

    def projections(directions: Floats) -> Floats:
        return multiply(table, directions @ whitener[:-1], sums.shift, rows=numbers)[0]

    with serial_blas():
        n_searched, chosen = max(FEWEST_SEARCHED, SEARCHED_A_COLUMN * len(axes)), numbers
        if len(numbers) > n_searched:
            chosen = np.sort(random.choice(numbers, n_searched, replace=False))
        sample = Rows.held(block(0, len(chosen), chosen), roots[chosen])
        terms = search(sample, most, n_terms is None, n_basis, n_starts, random)
        if given_basis is None and follows_noise(sample, terms):
            given_basis = n_basis = STIFF_KNOTS
            terms = search(sample, most, n_terms is None, n_basis, n_starts, random)
        if len(chosen) < len(numbers):
            rows = Rows(block, projections, roots[numbers], float(equations.target_squares[0]))
            terms = refine(rows, terms.directions, n_basis)
        directions = terms.directions
        effects = terms.effects(sample.projections(directions))
        slopes = directions[np.argsort(-np.var(effects, axis=1), kind="stable")] @ axes
        # Each projection rises with the column that matters most to it.
        parts = slopes * equations.norms[:-1]
        slopes *= np.where(parts.max(axis=1, initial=0) < -parts.min(axis=1, initial=0), -1, 1)[
            :, None
        ]
        offsets = -slopes @ coding.select(sums.means[:-1])
    reader, source = Reader(coding, problem.drops_missing, unknown), problem.rows("")
    laid_out = np.column_stack([reader.lay_out(offsets, slopes), np.zeros(len(slopes))])
    values = multiply(source.with_spare_levels(coding.schema).table, laid_out)[0]
    names = tuple(f"projection {k + 1}" for k in range(len(slopes)))
    labels = replace(schema, n_inputs=len(slopes), names=names, categories={})
    projected = Source(
        labels, table.n_rows, [values.T], source.targets, source.weights, table.drop_missing
    )
    smoother = spline(projected, n_basis=given_basis)
    return PursuitFit(directions=slopes, offsets=offsets, smoother=smoother, reader=reader)
