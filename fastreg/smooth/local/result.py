"""A local regression: its training rows, and the rule that fits them at each new point."""

import math
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice
from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_rows import are_equal
from fastreg.linear.fit import Reader, frozen
from fastreg.linear.intervals import t_quantile
from fastreg.linear.ols_result import Prediction
from fastreg.linear.summary import Section, Summary, number, quantity
from fastreg.smooth.local.points import Points, points_of
from fastreg.smooth.local.robustness import pseudo_residuals
from fastreg.smooth.local.rows import Copied, check_in_memory, read_rows
from fastreg.smooth.local.smoother import LEVERAGE, VALUE, VARIANCE, Smoother
from fastreg.storage import Saveable


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LocalFit(Saveable):
    """A kernel or local regression, which fits each new point when asked.

    `x`, `y` and `weights` are copies of the rows used, and per-row values follow their order.

    `robust_weights` are the factors of a robust fit's last iteration. If the span or bandwidth was
    chosen, `widths` lists those tried and `loo_errors` their mean squared errors; a bandwidth there
    is that of the first column that varies.
    """

    reader: Reader
    x: Floats
    y: Floats
    weights: Floats
    units: Floats  # of each column, in which distances are measured
    smoother: Smoother
    robust_weights: Floats | None
    widths: Floats | None
    loo_errors: Floats | None
    n_dropped: int

    def __post_init__(self) -> None:
        for array in (self.x, self.y, self.weights, self.units):
            frozen(array)

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return len(self.y)

    @property
    def span(self) -> float | None:
        """The share of the rows in each window, or None under a bandwidth."""
        return self.smoother.width if self.smoother.is_span else None

    @property
    def bandwidth(self) -> Any:
        """In the units of X: a number for one column, else one for each. None under a span."""
        if self.smoother.is_span:
            return None
        bandwidths = self.smoother.width * self.units
        return bandwidths.item() if len(bandwidths) == 1 else bandwidths

    @cached_property
    def _plain_points(self) -> Points:
        return points_of(self.x, self.y, self.weights, self.units)

    @cached_property
    def _points(self) -> Points:
        points, factors = self._plain_points, self.robust_weights
        return points if factors is None else points.reweighted(factors[points.order])

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def fitted(self) -> Floats:
        """The fit at each row used."""
        points = self._points
        return frozen(points.unsorted(self.smoother.estimate(points)[:, VALUE], True))

    @property
    def residuals(self) -> Floats:
        """`y - fitted`."""
        return self.y - self.fitted

    @cached_property
    def _traces(self) -> tuple[float, float]:
        """Of the matrix L that takes y to the fit, and of L'L."""
        points = self._plain_points
        found = self.smoother.estimate(points, variance=True)
        if self.robust_weights is None:
            vars(self).setdefault("fitted", frozen(points.unsorted(found[:, VALUE], True)))
        sums = np.einsum("nk,n->k", found, points.weights).tolist()
        return sums[LEVERAGE], sums[VARIANCE]

    @property
    def edf(self) -> float:
        """The effective degrees of freedom: the trace of the matrix that takes y to the fit."""
        return self._traces[0]

    @property
    def df_resid(self) -> float:
        """The expected residual sum of squares, in units of the noise's variance."""
        df = self.n_obs - 2 * self._traces[0] + self._traces[1]
        return df if df > 1e-9 * self.n_obs else 0.0

    @cached_property
    def sigma(self) -> float:
        """The standard deviation of the noise; NaN if the fit passes through every row."""
        df, points = self.df_resid or math.nan, self._points
        if self.robust_weights is None:
            residuals, weights = self.residuals, self.weights
        else:
            residuals, weights = pseudo_residuals(self.smoother, points), points.row_masses
        return math.sqrt(np.einsum("n,n,n", weights, residuals, residuals) / df)

    def _estimate(self, points: Points, rows: Copied, variance: bool = False) -> Floats:
        """NaN for an incomplete row."""
        values, _, weights = rows
        if weights is None:
            return self.smoother.estimate(points, points.scaled(values), variance)
        found, complete = np.full((len(values), 3), np.nan), weights > 0
        found[complete] = self.smoother.estimate(points, points.scaled(values[complete]), variance)
        return found

    def _read(self, X: Any) -> Copied:
        check_in_memory(X)
        return read_rows(self.reader.source(X), False)

    def stderr(self, X: Any) -> Floats:
        """The standard error of the fit at each row. It does not count the fit's bias."""
        found = self._estimate(self._plain_points, self._read(X), variance=True)
        return self.sigma * np.sqrt(found[:, VARIANCE])

    @overload
    def predict(self, X: Any, interval: None = None) -> Floats: ...

    @overload
    def predict(
        self, X: Any, interval: Literal["confidence", "prediction"], *, level: float = 0.95
    ) -> Prediction: ...

    def predict(
        self,
        X: Any,
        interval: Literal["confidence", "prediction"] | None = None,
        *,
        level: float = 0.95,
    ) -> Floats | Prediction:
        """The fit at each row, or `(mean, lower, upper)` for the mean or for a new y."""
        rows = self._read(X)
        if interval is None:
            if are_equal(rows[0], self.x):
                return self.fitted.copy()
            return self._estimate(self._points, rows)[:, VALUE].copy()
        check_choice("interval", interval, ("confidence", "prediction"))
        quantile = t_quantile(self.df_resid or math.nan, level)
        found = self._estimate(self._plain_points, rows, variance=True)
        variances = found[:, VARIANCE] + (interval == "prediction")
        if self.robust_weights is not None:
            found = self._estimate(self._points, rows)
        mean = found[:, VALUE].copy()
        margin = quantile * self.sigma * np.sqrt(variances)
        return Prediction(mean, mean - margin, mean + margin)

    def summary(self) -> Summary:
        """The width in each column, with the statistics of the fit. Print it, or display it."""
        schema, rule = self.reader.coding.schema, self.smoother
        target, name = schema.target_labels[0], "span" if rule.is_span else "bandwidth"
        mean = np.average(self.y, weights=self.weights)
        rss, total = ((self.weights * e**2).sum() for e in (self.residuals, self.y - mean))
        freedom = f"{quantity(self.df_resid)} degrees of freedom"
        section = Section(
            target,
            f"Local regression for {target}, degree {rule.degree}, {rule.kernel} kernel: "
            f"{self.n_obs:,} rows",
            schema.input_names,
            {name: (name, np.full(schema.n_inputs, getattr(self, name)))},
            [
                ("R-squared", number(1 - rss / total if np.ptp(self.y) and total else math.nan, 4)),
                ("Residual std error", f"{number(self.sigma)} on {freedom}"),
                ("Effective df", number(self.edf, 4)),
            ],
        )
        notes = [f"Rows dropped for a missing value: {self.n_dropped:,}."] * bool(self.n_dropped)
        notes += [f"The {name} was chosen by leave-one-out."] * (self.widths is not None)
        return Summary([section], notes)

    def __repr__(self) -> str:
        name = "span" if self.smoother.is_span else "bandwidth"
        width = np.array2string(np.asarray(getattr(self, name)), precision=4)
        rule = f"degree {self.smoother.degree}, {self.smoother.kernel} kernel, {name} {width}"
        return f"LocalFit({self.n_obs:,} rows, {rule})"
