"""A fitted GLM: its inference and its predictions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from scipy.special import stdtr

from fastreg.data.blas_threads import blas_for
from fastreg.data.frames import as_frame
from fastreg.data.inputs import read_targets, read_weights
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice
from fastreg.data.scan import as_scan, is_streamed
from fastreg.data.schema import Schema
from fastreg.data.source import Source, Unknown
from fastreg.iterative.convex.batch import as_vector
from fastreg.iterative.convex.rows import check_offsets, read_batch, read_offsets
from fastreg.iterative.glm import hypotheses
from fastreg.iterative.glm.families import FAMILIES
from fastreg.iterative.glm.summary import PENALISED, summary_of
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.linear.second_pass import Intervals
from fastreg.linear.fit import LinearFit, frozen
from fastreg.linear.hypotheses import FTest, find_coefficients
from fastreg.linear.intervals import t_quantile
from fastreg.linear.ols_result import Prediction
from fastreg.linear.rowwise import RowMap
from fastreg.linear.summary import Summary
from fastreg.moments.equations import row_norms


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GLMResult(LinearFit):
    """The result of `glm`: `intercept + X @ coef + offset` is the link of the mean of y.

    `dispersion` is 1 for the binomial and Poisson families, whose tests are normal. For the others
    it is `pearson_chi2 / df_resid`, and tests use Student's t. `df_model` is the rank of X, or
    under a penalty its effective degrees of freedom. `null_deviance` is that of the intercept and
    the offset alone. `n_iter` counts the steps, and `converged` tells whether the last was within
    `tol`.
    """

    family: str
    alpha: float
    offset: str | None  # the name of its column
    has_intercept: bool
    weight_type: str | None
    df_model: float
    deviance: float
    null_deviance: float
    pearson_chi2: float
    dispersion: float
    loglik: float
    # These have a row for the intercept, then one for each coefficient.
    loadings: Floats | None  # a root of the covariance at dispersion 1
    unidentified: Flags
    diverging: Flags
    n_iter: int
    converged: bool

    # The model as a whole.

    @property
    def df_resid(self) -> float:
        """The rows less the parameters that were estimated."""
        return self.n_obs - self.df_model - self.has_intercept

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of the tests: infinite where they are normal."""
        return self.df_resid if FAMILIES[self.family].has_dispersion else math.inf

    @property
    def d2(self) -> float:
        """The share of the null deviance that is explained."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    @property
    def aic(self) -> float:
        """`2 k - 2 loglik`, where k counts the intercept but not the dispersion."""
        return 2 * (self.df_model + self.has_intercept) - 2 * self.loglik

    @property
    def bic(self) -> float:
        """`k log(n) - 2 loglik`, with k as in `aic`."""
        return math.log(self.n_obs) * (self.df_model + self.has_intercept) - 2 * self.loglik

    @property
    def model_pvalue(self) -> float:
        """Of the fall in deviance from the null model: by chi-squared, or F with a dispersion."""
        if self.alpha:
            return math.nan
        return float(hypotheses.against_deviance(self, self.null_deviance, self.df_model).pvalue)

    @property
    def aliased(self) -> tuple[str, ...]:
        """The names of the coefficients that the data cannot tell apart from others."""
        return tuple(self.names[j] for j in np.flatnonzero(self.unidentified[1:]))

    @property
    def separated(self) -> tuple[str, ...]:
        """The terms that have no finite estimate, because some rows are predicted perfectly."""
        return tuple(
            self.names[j - 1] if j else "(intercept)" for j in np.flatnonzero(self.diverging)
        )

    # Each parameter: arrays of shape (1, 1 + p), the intercept first.

    @cached_property
    def parameters(self) -> Floats:
        """The intercept, then the coefficients, as one row."""
        return frozen(np.column_stack([self.intercepts, self.coefs]))

    def _required_loadings(self) -> Floats:
        if self.loadings is None:
            raise ValueError(f"this fit has no inference: {PENALISED}")
        return self.loadings

    @cached_property
    def _root(self) -> Floats:
        if self.loadings is None:
            return np.full((self.parameters.size, 1), np.nan)
        unknown = self.unidentified | self.diverging
        root = np.pad(self.loadings * math.sqrt(self.dispersion), ((0, 0), (0, 1)))
        return np.where(unknown[:, None], np.nan, root)

    @cached_property
    def parameter_errors(self) -> Floats:
        """The standard errors of `parameters`."""
        return frozen(row_norms(self._root)[None])

    @cached_property
    def parameter_tvalues(self) -> Floats:
        """Wald's statistics of `parameters`."""
        is_constant = FAMILIES[self.family].has_dispersion and not self.null_deviance
        with np.errstate(divide="ignore", invalid="ignore"):
            return frozen(self.parameters / (np.nan if is_constant else self.parameter_errors))

    @cached_property
    def parameter_pvalues(self) -> Floats:
        """The two-sided p-values of `parameters`."""
        tails = stdtr(self.df_inference, -np.abs(self.parameter_tvalues))
        return frozen(2 * np.asarray(tails, float))

    def parameter_intervals(self, level: float) -> Floats:
        """Wald's limits of `parameters`, along a last axis of two."""
        quantile = t_quantile(self.df_inference, level)
        return self.parameters[..., None] + self.parameter_errors[..., None] * [-quantile, quantile]

    # The same, as users ask for it.

    @property
    def stderr(self) -> Floats:
        """NaN under a penalty, and for a coefficient that is not identified or not finite."""
        return self.parameter_errors[0, 1:]

    @property
    def intercept_stderr(self) -> float:
        """The intercept's standard error."""
        return float(self.parameter_errors[0, 0])

    @property
    def tvalues(self) -> Floats:
        """Wald's statistics: z, where the dispersion is known."""
        return self.parameter_tvalues[0, 1:]

    @property
    def intercept_tvalue(self) -> float:
        """The intercept's Wald statistic."""
        return float(self.parameter_tvalues[0, 0])

    @property
    def pvalues(self) -> Floats:
        """Two-sided, for each coefficient being zero."""
        return self.parameter_pvalues[0, 1:]

    @property
    def intercept_pvalue(self) -> float:
        """Two-sided, for the intercept being zero."""
        return float(self.parameter_pvalues[0, 0])

    def conf_int(self, level: float = 0.95, *, intercept: bool = False) -> Floats:
        """Wald's limits, of shape (p, 2); with `intercept`, its row comes first."""
        return self.parameter_intervals(level)[0, not intercept :]

    def cov(self, *, intercept: bool = False) -> Floats:
        """The covariance of the coefficients; with `intercept`, its row and column come first."""
        self._required_loadings()
        root = self._root[not intercept :]
        with blas_for(len(root)):
            return root @ root.T

    def f_test(self, columns: Any) -> FTest:
        """Wald's test that the coefficients of these columns, by name or position, are all zero.

        A category's name stands for all its levels. Where the dispersion is known, `df_denom` is
        infinite, and `statistic * df_num` is chi-squared. NaN if a coefficient has no error.
        """
        self._required_loadings()
        chosen = find_coefficients(self.reader.coding, columns)
        return hypotheses.wald(self.coef[chosen], self._root[1 + chosen], self.df_inference)

    def compare(self, other: "GLMResult") -> FTest:
        """The test of the deviances of this model and another of the same rows, nested either way.

        Where the dispersion is known, `statistic * df_num` is the likelihood-ratio chi-squared.
        """
        if not isinstance(other, GLMResult):
            raise TypeError(f"other must be a result of glm, not {type(other).__name__}")
        for each in (self, other):
            each._required_loadings()
        return hypotheses.compare(self, other)

    def batches(self, X: Any) -> Iterator[Source]:
        """The rows of a streamed X, with their offsets, in batches that `predict` takes."""
        if self.offset is None:
            return self.reader.batches(X)
        roles = {"targets": (self.offset,), "single_target": True, "weights": None}
        return as_scan(X).changed(False, **roles).batches(self.reader.coding.schema, spare=True)

    @overload
    def predict(
        self,
        X: Any,
        interval: None = None,
        *,
        offset: Any = None,
        link: bool = False,
        unknown: Unknown | None = None,
    ) -> Floats: ...

    @overload
    def predict(
        self,
        X: Any,
        interval: Literal["confidence"],
        *,
        level: float = 0.95,
        offset: Any = None,
        link: bool = False,
        unknown: Unknown | None = None,
    ) -> Prediction: ...

    def predict(
        self,
        X: Any,
        interval: Any = None,
        *,
        level: float = 0.95,
        offset: Any = None,
        link: bool = False,
        unknown: Unknown | None = None,
    ) -> Floats | Prediction:
        """The fitted mean of each row, or with `link` its linear predictor.

        An offset that was a column is read from X again. One that was an array is zero unless it
        is given, so a Poisson model predicts the rate for a unit of exposure.

        `interval="confidence"` gives `(mean, lower, upper)`, from Wald's limits of the linear
        predictor. They are NaN in a row that involves an `aliased` or `separated` term.
        """
        if interval is not None:
            check_choice("interval", interval, ("confidence",))
        quantile = None if interval is None else t_quantile(self.df_inference, level)
        if is_streamed(X):
            if np.ndim(offset) or isinstance(offset, str):
                raise ValueError("with a scan, offset must be one number, or the fit's own column")
            batches = self.batches(X) if offset is None else self.reader.batches(X)
            links = np.hstack([self._links(rows, quantile, offset, unknown) for rows in batches])
        else:
            links = self._links(X, quantile, offset, unknown)
        values = links if link else FAMILIES[self.family].mean(links)
        return values if interval is None else Prediction(*values)

    def _links(
        self, X: Any, quantile: float | None, offset: Any, unknown: Unknown | None
    ) -> Floats:
        """With a `quantile`, of shape (3, n): the linear predictor and its limits."""
        if quantile is None:
            return self.add_offsets(super().predict(X, unknown=unknown), X, offset)
        rows, source = self._row_map, self.reader.source(X, unknown=unknown)
        out, doubts = (
            np.empty((3, 1, source.table.n_rows)),
            np.zeros(len(rows.coef) - rows.size - 1),
        )
        sigmas = np.sqrt([self.dispersion])
        rows.run(Intervals, source, quantile, sigmas, None, doubts, 1.0, None, None, out)
        return self.add_offsets(out[:, 0], X, offset)

    @cached_property
    def _row_map(self) -> RowMap:
        """Its extras are the linear predictor, then each term that has no standard error."""
        loadings, unknown = self._required_loadings(), self.unidentified | self.diverging
        unknown[0] &= self.has_intercept
        terms = np.flatnonzero(unknown)[:, None] == np.arange(len(unknown))
        rows = np.vstack([loadings.T, self.parameters, terms])
        coef = self.reader.lay_out(rows[:, 0], rows[:, 1:])
        return RowMap(np.zeros(coef.shape[1]), coef, loadings.shape[1])

    def add_offsets(self, values: Floats, X: Any, offset: Any) -> Floats:
        """`values` plus the offsets that are given, or else those in the column of X."""
        if offset is None and self.offset is None:
            return values
        if isinstance(X, Source):
            offset = as_vector(X.targets[0]) if offset is None else offset
            offsets, allow_nan = read_offsets(offset, None, values.shape[-1]), X.drops_missing
        else:
            offset = self.offset if offset is None else offset
            offsets, allow_nan = read_offsets(offset, X, values.shape[-1]), False
        check_offsets(offsets, allow_nan or self.reader.drops_missing)
        return values + offsets

    def explained(self, links: Floats, y: Any, sample_weight: Any, X: Any) -> float:
        """The share of new rows' deviance about their mean that these predictions explain."""
        family, frame, n_rows = FAMILIES[self.family], as_frame(X), len(links)
        weights = None if sample_weight is None else read_weights(sample_weight, frame, n_rows)
        targets = read_targets(y, frame, n_rows).panels
        source = Source(Schema(1), n_rows, [links], targets, weights, self.reader.drops_missing)
        batch, (above, below, _) = family.look(False, read_batch(source))
        constant = np.full(n_rows, family.null_level(above, below))
        null = np.ptp(batch.targets) and family.loss.total(constant, batch.targets, batch.weights)
        return (
            1 - family.loss.total(links, batch.targets, batch.weights) / null if null else math.nan
        )

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the coefficients, with the statistics of the fit. Print it, or display it."""
        return summary_of(self, level)
