"""A fitted additive model."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.basis.direct import Prepared, no_rows
from fastreg.basis.pieces import Pieces, add_up
from fastreg.basis.rows import numeric_table
from fastreg.data.categories import Coded
from fastreg.data.faults import check_values
from fastreg.data.frames import as_frame
from fastreg.data.inputs import whole
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice, check_count
from fastreg.data.passes import map_rows, multiply, reading_work
from fastreg.data.scan import is_streamed
from fastreg.data.schema import Schema
from fastreg.data.source import Source, Unknown, matching_source
from fastreg.kernels import products
from fastreg.kernels.arrays import Floats
from fastreg.kernels.basis.direct import evaluate
from fastreg.kernels.basis.expansions import PieceColumns
from fastreg.kernels.table import Table
from fastreg.linear.fit import Reader, frozen
from fastreg.linear.intervals import t_quantile
from fastreg.linear.ols_result import Prediction
from fastreg.linear.summary import Summary
from fastreg.moments.equations import row_norms
from fastreg.smooth.splines.summary import summarise_terms
from fastreg.smooth.splines.terms import Term
from fastreg.storage import Saveable

Interval: TypeAlias = Literal["confidence", "prediction"] | None

CELLS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SplineFit(Saveable):
    """An additive model: `y ≈ mean + the sum of the terms`, with a term for each column.

    `names`, `coef` and `stderr` describe the linear terms and categories, as `ols` would, and
    `intercept` goes with them. `edf` counts the effective degrees of freedom of everything.
    `rss` and `total_squares` are weighted sums over the `n_obs` rows, whose total is `weight`.
    """

    terms: tuple[Term, ...]
    reader: Reader
    method: str
    n_obs: int
    n_dropped: int
    weight: float
    mean: float
    rss: float
    total_squares: float
    edf: float
    names: tuple[str, ...]
    parameters: Floats  # the intercept, then `coef`
    unit_errors: Floats

    def __post_init__(self) -> None:
        for array in (self.parameters, self.unit_errors, *(t.parameters for t in self.terms)):
            frozen(array)

    @property
    def df_resid(self) -> float:
        """The rows less the effective degrees of freedom."""
        return self.n_obs - self.edf

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return math.sqrt(self.rss / self.df_resid) if self.df_resid > 0 else math.nan

    @property
    def r2(self) -> float:
        """The share of y's variance that the fit explains."""
        return 1 - self.rss / self.total_squares if self.total_squares else math.nan

    @property
    def r2_adj(self) -> float:
        """`r2`, adjusted for the effective degrees of freedom."""
        return 1 - self.sigma**2 * (self.n_obs - 1) / (self.total_squares or math.nan)

    @property
    def gcv(self) -> float:
        """Generalised cross-validation's estimate of the squared error in a new row."""
        return self.sigma**2 * self.n_obs / self.df_resid if self.df_resid > 0 else math.nan

    @property
    def intercept(self) -> float:
        """The constant that goes with `coef`, when each smooth averages zero."""
        return float(self.parameters[0])

    @property
    def coef(self) -> Floats:
        """The coefficients of the linear terms and categories, in the order of `names`."""
        return self.parameters[1:]

    @property
    def stderr(self) -> Floats:
        """The standard errors of `coef`."""
        return self.sigma * self.unit_errors[1:]

    def term(self, column: str | int | None = None) -> Term:
        """One column's term, by name or position; a model of one column needs neither."""
        return self.terms[self._find(column)]

    def _find(self, column: str | int | None) -> int:
        if column is None and len(self.terms) > 1:
            raise ValueError(f"the model has {len(self.terms)} terms; choose one with column=")
        return 0 if column is None else self.reader.coding.schema.find(column, "column")

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches on either side, by Student's t."""
        return t_quantile(self.df_resid, level)

    def _with_band(self, values: Floats, variances: Floats, level: float) -> Prediction:
        margin = self.quantile(level) * self.sigma * np.sqrt(np.maximum(variances, 0))
        return Prediction(values, values - margin, values + margin)

    @cached_property
    def _layout(self) -> tuple[list[Term], list[Term]]:
        return [t for t in self.terms if not t.pieces], [t for t in self.terms if t.pieces]

    def _table(self, source: Source, functions: list[Pieces], summed: bool) -> Table:
        """The categories, and then these functions of the numeric columns."""
        pairs = zip(source.features, source.panels, strict=True)
        panels: list[Any] = [panel for given, panel in pairs if isinstance(given, Coded)]
        if functions:
            inputs = numeric_table(source, source.schema)
            panels.append(PieceColumns(inputs, source, functions, summed))
        return Table(source.table.n_rows, panels)

    @cached_property
    def _prepared(self) -> Prepared:
        return Prepared()

    def _directly(self, x: Any, index: int | None, order: int, variance: bool) -> Floats | None:
        """One term's derivative, or else the whole fit; or its variance over sigma².

        None unless x is a small plain array.
        """
        if (key := (index, order, variance)) not in (prepared := self._prepared):
            terms = self.terms if index is None else self.terms[index : index + 1]
            if not all(term.pieces for term in terms) or (variance and len(terms) > 1):
                return None
            parts = [
                t.variance(order) if variance else t.curve.differentiated(order) for t in terms
            ]
            constant = self.mean if index is None and not variance else 0
            columns = PieceColumns(no_rows(len(parts)), None, parts, summed=True)
            prepared[key] = columns, np.array([constant, 1.0])
        columns, coef = prepared[key]
        return evaluate(columns, x, coef)

    def _means(self, source: Source) -> Floats:
        coded, numeric = self._layout
        table = self._table(source, [term.curve for term in numeric], summed=True)
        coef: list[Any] = [
            [self.mean],
            *(term.parameters[:, 0] for term in coded),
            [1.0] * bool(numeric),
        ]
        values, finite = multiply(table, np.concatenate(coef)[None])
        if not finite:
            check_values(source, fitting=False)
        return values[0]

    def _variances(self, source: Source) -> Floats:
        """Of the fitted mean, over sigma²."""
        coded, numeric = self._layout
        if len(self.terms) == len(numeric) == 1:
            inputs = numeric_table(source, source.schema)
            return add_up(source, inputs, [numeric[0].variance()], 1 / self.weight)
        table = self._table(source, [t.pieces for t in numeric if t.pieces], summed=False)
        root = np.pad(np.vstack([t.parameters[:, 1:] for t in coded + numeric]), ((1, 0), (1, 0)))
        root[0, 0] = self.weight**-0.5
        root, variances = np.ascontiguousarray(root.T), np.empty(table.n_rows)
        size = max(64, CELLS_AT_ONCE // len(root))

        def step(block: Floats, start: int, stop: int) -> None:
            for first in range(start, stop, size):
                part = block[:, : min(size, stop - first)]
                products.multiply(table, first, first + part.shape[1], root, part)
                np.einsum("rn,rn->n", part, part, out=variances[first : first + part.shape[1]])

        work = reading_work(table, len(root))
        map_rows(table.n_rows, work, lambda: np.empty((len(root), size)), step)
        return variances

    def predict(
        self,
        X: Any,
        interval: Interval = None,
        *,
        level: float = 0.95,
        sample_weight: Any = None,
        unknown: Unknown | None = None,
    ) -> Any:
        """The fitted mean of each row, or `(mean, lower, upper)`.

        A "confidence" band is Bayesian, and covers the true curve at about the share `level` of
        the points. A "prediction" band is for a new y, whose precision is `sample_weight`.
        """
        if type(X) is np.ndarray and sample_weight is unknown is None:
            means = self._directly(X, None, 0, False)
            if means is not None and interval is None:
                return means
            if means is not None and (spreads := self._directly(X, None, 0, True)) is not None:
                check_choice("interval", interval, ("confidence", "prediction"))
                spreads += 1 / self.weight + (interval == "prediction")
                return self._with_band(means, spreads, level)
        if is_streamed(X):
            options: Any = {"level": level, "sample_weight": sample_weight, "unknown": unknown}
            parts = [self.predict(rows, interval, **options) for rows in self.reader.batches(X)]
            joined = np.concatenate(parts, axis=-1)
            return joined if interval is None else Prediction(*joined)
        source = self.reader.source(X, None, sample_weight, unknown)
        means = self._means(source)
        if interval is None:
            return means
        check_choice("interval", interval, ("confidence", "prediction"))
        variances = self._variances(source)
        if interval == "prediction":
            if source.weights is not None:
                check_values(source, fitting=False)
            with np.errstate(divide="ignore"):
                variances += 1 if source.weights is None else 1 / whole(source.weights)
        return self._with_band(means, variances, level)

    def _column(self, index: int, x: Any) -> Source:
        """x is one column of values, or a frame that has the column."""
        whole_schema = self.reader.coding.schema
        category = whole_schema.categories.get(index)
        frame, name = as_frame(x), whole_schema.input_names[index]
        is_named = frame is not None and not frame.is_series and whole_schema.names is not None
        schema = Schema(1, (name,) if is_named else None, {0: category} if category else {})
        if frame is None and not isinstance(x, Source):
            x = np.asarray(x, object if category else None)
            x = x.reshape(-1, 1) if x.ndim < 2 else x
        drops, unknown = self.reader.drops_missing, self.reader.unknown
        return matching_source(schema, x, drop_missing=drops, unknown=unknown)

    def _evaluate(self, index: int, x: Any, order: int, interval: Interval, level: float) -> Any:
        term, values = self.terms[index], self._directly(x, index, order, False)
        if interval is not None:
            check_choice("interval", interval, ("confidence",))
        # A band for a term carries the error of the mean too, or it would pinch where it is zero.
        base = math.nan if term.is_aliased else 0 if order else 1 / self.weight
        if values is not None and interval is None:
            return values
        if values is not None and (spreads := self._directly(x, index, order, True)) is not None:
            return self._with_band(values, spreads + base, level)
        source = self._column(index, x)
        if term.pieces is None:
            by_level = [term.parameters[:, 0], row_norms(term.parameters[:, 1:]) ** 2]
            values, variances = multiply(source.table, np.pad(by_level, ((0, 0), (1, 0))))[0]
        else:
            values = add_up(source, source.table, [term.curve.differentiated(order)])
            if interval is not None:
                variances = add_up(source, source.table, [term.variance(order)])
        return values if interval is None else self._with_band(values, variances + base, level)

    def effect(
        self,
        x: Any,
        column: str | int | None = None,
        interval: Interval = None,
        *,
        level: float = 0.95,
    ) -> Any:
        """One term at these values or levels of its column, or `(effect, lower, upper)`."""
        return self._evaluate(self._find(column), x, 0, interval, level)

    def derivative(
        self,
        x: Any,
        column: str | int | None = None,
        interval: Interval = None,
        *,
        order: int = 1,
        level: float = 0.95,
    ) -> Any:
        """One term's slope at these values of its column, or its second or third derivative."""
        index = self._find(column)
        if self.terms[index].pieces is None:
            raise ValueError(f"column {self.terms[index].name!r} is categorical, so has no slope")
        return self._evaluate(index, x, check_count("order", order, 1, 3), interval, level)

    def summary(self) -> Summary:
        """A table of the terms, with the statistics of the fit. Print it, or display it."""
        return summarise_terms(self)

    def __repr__(self) -> str:
        return f"SplineFit({self.n_obs:,} rows, {len(self.terms):,} terms, edf={self.edf:.4g})"
