"""A least-squares fit, seen as a maximum-likelihood estimate."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.decompositions import product
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice
from fastreg.data.scan import as_scan, is_streamed
from fastreg.data.source import Unknown
from fastreg.kernels.arrays import Flags, Floats
from fastreg.linear import hypotheses
from fastreg.linear.fit import LinearFit, frozen
from fastreg.linear.geometry import Geometry
from fastreg.linear.hypotheses import FTest
from fastreg.linear.influence import Influence, influence
from fastreg.linear.intervals import prediction_limits, special, t_quantile
from fastreg.linear.ols_summary import summarise_ols
from fastreg.linear.rowwise import RowMap
from fastreg.linear.sandwich import Sandwich
from fastreg.linear.summary import Summary
from fastreg.moments.equations import row_norms


class Prediction(NamedTuple):
    """Fitted means, with the limits of an interval about each."""

    mean: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class OLSResult(LinearFit):
    """A least-squares fit, with its standard errors, tests and intervals.

    Everything is computed when first asked for. Several targets add a leading axis.

    `rank` is that of X, after centring if there is an intercept, so it equals `len(coef)` when
    every coefficient is identified. It is None if the solver could not tell.
    """

    rank: int | None
    has_intercept: bool
    weight_type: str | None
    log_weights: float
    residual_squares: Floats
    total_squares: Floats
    geometry: Geometry | None
    no_inference: str | None = None  # why there is no geometry
    robust: Sandwich | None = None
    notes: tuple[str, ...] = ()  # for the summary

    # The model as a whole.

    @property
    def df_model(self) -> int:
        """The rank; or the non-zero coefficients, where that is unknown or bounds are active."""
        if self.rank is None or (self.geometry is None and not self.coefs.all()):
            most = int(np.count_nonzero(self.coefs, axis=1).max())
            return min(most, int(self.n_obs) - self.has_intercept, self.rank or most)
        return self.rank

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom: `n_obs` less `df_model` and the intercept."""
        return self.n_obs - self.df_model - self.has_intercept

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of t and F: one less than the clusters, if there are any."""
        if self.robust is not None and self.robust.n_clusters is not None:
            return self.robust.n_clusters - 1
        return self.df_resid

    @property
    def cov_type(self) -> str:
        """How the standard errors were estimated."""
        return "classical" if self.robust is None else self.robust.cov_type

    @property
    def rss(self) -> Any:
        """The weighted residual sum of squares."""
        return self._shaped(self.residual_squares)

    @cached_property
    def sigmas(self) -> Floats:
        """`sigma`, always as one value for each target."""
        df = self.df_resid
        return frozen(np.sqrt(self.residual_squares / (df if df > 0 else np.nan)))

    @property
    def sigma(self) -> Any:
        """The residual standard error: the root of `rss / df_resid`."""
        return self._shaped(self.sigmas)

    @property
    def r2(self) -> Any:
        """R²: about the mean of y, or about zero without an intercept. NaN for a constant y."""
        total = np.where(self.total_squares > 0, self.total_squares, np.nan)
        return self._shaped(1 - self.residual_squares / total)

    @property
    def r2_adj(self) -> Any:
        """R², adjusted for the degrees of freedom."""
        df = self.df_resid if self.df_resid > 0 else np.nan
        return 1 - (1 - self.r2) * (self.n_obs - self.has_intercept) / df

    @cached_property
    def _overall(self) -> FTest:
        if self.robust is None:
            return hypotheses.f_test(
                self, self.total_squares - self.residual_squares, self.df_model
            )
        return hypotheses.all_zero(self, np.arange(self.coefs.shape[1]))

    @property
    def fvalue(self) -> Any:
        """The F statistic for all coefficients, but not the intercept, being zero."""
        return self._overall.statistic

    @property
    def f_pvalue(self) -> Any:
        """The p-value of `fvalue`."""
        return self._overall.pvalue

    @property
    def loglik(self) -> Any:
        """The normal log-likelihood at its maximum, where the variance is `rss / n_obs`."""
        with np.errstate(divide="ignore"):
            log_variance = np.log(2 * np.pi * self.residual_squares / self.n_obs)
        return self._shaped((self.log_weights - self.n_obs * (log_variance + 1)) / 2)

    @property
    def aic(self) -> Any:
        """`2 k - 2 loglik`, where k counts the intercept but not sigma."""
        return 2 * (self.n_obs - self.df_resid) - 2 * self.loglik

    @property
    def bic(self) -> Any:
        """`k log(n_obs) - 2 loglik`, where k counts the intercept but not sigma."""
        return float(np.log(self.n_obs)) * (self.n_obs - self.df_resid) - 2 * self.loglik

    # Each parameter: arrays of shape (k, 1 + p), the intercept first.

    def required_geometry(self) -> Geometry:
        """What inference knows of X; an error that gives the reason if there is none."""
        if self.geometry is None:
            raise ValueError(f"this fit has no inference: {self.no_inference}")
        return self.geometry

    @cached_property
    def target_noise(self) -> Floats:
        """For each target, the norm of a change that rounding could explain."""
        if self.geometry is None:
            return np.zeros(len(self.coefs))
        return self.geometry.noise[self.coefs.shape[1] :]

    @property
    def is_exact(self) -> Flags:
        """For each target, whether its residuals are only rounding."""
        return self.residual_squares <= self.target_noise**2

    @cached_property
    def parameters(self) -> Floats:
        """A row of `[intercept, coef]` for each target."""
        return frozen(np.concatenate([self.intercepts[:, None], self.coefs], axis=1))

    @cached_property
    def parameter_errors(self) -> Floats:
        """The standard errors of `parameters`."""
        if self.df_resid <= 0 or self.geometry is None:
            return frozen(np.full(self.parameters.shape, np.nan))
        if self.robust is None:
            return frozen(self.sigmas[:, None] * self.geometry.unit_errors)
        basis = self.geometry.basis
        errors = self.robust.errors(basis, self)
        if basis.shape[1] < len(basis):
            errors[:, self.geometry.unidentified] = np.nan
        return frozen(errors)

    @cached_property
    def parameter_tvalues(self) -> Floats:
        """The t statistics of `parameters`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            tvalues = self.parameters / self.parameter_errors
        if self.geometry is not None:
            # In an exact fit, an estimate no larger than rounding is zero over zero.
            doubt = self.target_noise[:, None] * self.geometry.unit_errors
            tvalues[self.is_exact[:, None] & (np.abs(self.parameters) <= doubt)] = np.nan
        tvalues[self.total_squares == 0] = np.nan
        return frozen(tvalues)

    @cached_property
    def parameter_pvalues(self) -> Floats:
        """The two-sided p-values of `parameters`."""
        return frozen(2 * special().stdtr(self.df_inference, -np.abs(self.parameter_tvalues)))

    def parameter_intervals(self, level: float) -> Floats:
        """The lower and upper limits of `parameters`, along a last axis."""
        margin = t_quantile(self.df_inference, level) * self.parameter_errors
        return np.stack([self.parameters - margin, self.parameters + margin], axis=-1)

    @cached_property
    def _covariances(self) -> Floats:
        basis, unknown = self.required_geometry().basis, np.isnan(self.parameter_errors)
        if self.robust is None:
            covariances = self.sigmas[:, None, None] ** 2 * product(basis, basis.T)
        else:
            covariances = np.array([product(product(basis, m), basis.T) for m in self.robust.meat])
        covariances[unknown[:, None] | unknown[:, :, None]] = np.nan
        return frozen(covariances)

    # The same, as users ask for it.

    @property
    def stderr(self) -> Any:
        """The standard errors; NaN for a coefficient that is not identified."""
        return self._shaped(self.parameter_errors[:, 1:])

    @property
    def intercept_stderr(self) -> Any:
        """The intercept's standard error; NaN if none was fitted."""
        return self._shaped(self.parameter_errors[:, 0])

    @property
    def tvalues(self) -> Any:
        """Each coefficient over its standard error."""
        return self._shaped(self.parameter_tvalues[:, 1:])

    @property
    def intercept_tvalue(self) -> Any:
        """The intercept over its standard error."""
        return self._shaped(self.parameter_tvalues[:, 0])

    @property
    def pvalues(self) -> Any:
        """The two-sided p-values, from Student's t."""
        return self._shaped(self.parameter_pvalues[:, 1:])

    @property
    def intercept_pvalue(self) -> Any:
        """The intercept's two-sided p-value."""
        return self._shaped(self.parameter_pvalues[:, 0])

    def conf_int(self, level: float = 0.95, *, intercept: bool = False) -> Any:
        """Lower and upper limits, of shape (p, 2); with `intercept`, its row comes first."""
        return self._shaped(self.parameter_intervals(level)[:, not intercept :])

    def cov(self, *, intercept: bool = False) -> Any:
        """The covariance of the coefficients; with `intercept`, its row and column come first."""
        return self._shaped(self._covariances[:, not intercept :, not intercept :])

    @property
    def aliased(self) -> tuple[str, ...]:
        """The names of the coefficients that the data cannot tell apart from others."""
        flags = self.required_geometry().unidentified[1:]
        return tuple(name for name, flag in zip(self.names, flags, strict=True) if flag)

    @property
    def vif(self) -> Floats:
        """Variance inflation factors: `1 / (1 - R²)` of each column on the others."""
        geometry = self.required_geometry()
        norms = geometry.equations.norms[: self.coefs.shape[1]]
        factors = (row_norms(geometry.whitener) * norms) ** 2
        return np.where(geometry.unidentified[1:], np.inf, factors)

    @cached_property
    def condition_number(self) -> float:
        """That of X with centred, unit-length columns, so that their units do not matter."""
        values = self.required_geometry().singular_values(scaled=True)
        if not len(values):
            return 1.0
        return float(values[0] / values[-1]) if values[-1] else np.inf

    def f_test(self, columns: Any) -> FTest:
        """Test that the coefficients of these columns, by name or position, are all zero.

        A category's name stands for all its levels. A robust `cov_type` makes this a Wald test.
        """
        return hypotheses.all_zero(self, hypotheses.find_coefficients(self.reader.coding, columns))

    def wald_test(self, contrasts: Any, values: Any = 0.0) -> FTest:
        """Test `contrasts @ coef == values`. With p + 1 columns, the first is the intercept's."""
        contrasts = np.array(as_numbers(contrasts, "contrasts"), dtype=np.float64, ndmin=2)
        p = self.coefs.shape[1]
        if contrasts.ndim != 2 or contrasts.shape[1] not in (p, p + 1):
            raise ValueError(f"contrasts must have {p} or {p + 1} columns, not {contrasts.shape}")
        values = np.asarray(as_numbers(values, "values"), dtype=np.float64)
        if values.shape not in ((), (len(contrasts),)):
            raise ValueError(f"values must hold one number, or {len(contrasts)}")
        if not (np.isfinite(contrasts).all() and np.isfinite(values).all()):
            raise ValueError("contrasts and values must be finite")
        padded = np.pad(contrasts, ((0, 0), (p + 1 - contrasts.shape[1], 0)))
        return hypotheses.wald(self, padded, values)

    def compare(self, other: "OLSResult") -> FTest:
        """The F test between this model and one fitted to the same rows, nested either way."""
        if not isinstance(other, OLSResult):
            raise TypeError(f"other must be a result of ols, not {type(other).__name__}")
        return hypotheses.compare(self, other)

    def influence(self, X: Any, y: Any = None, sample_weight: Any = None) -> Influence:
        """Leverage, residuals and Cook's distance, from a second pass over the fitted rows."""
        if is_streamed(X):
            rows = as_scan(X, y, sample_weight).changed(self.reader.drops_missing)
            if rows.feed.was_read:
                rows.check_rereadable("influence")
            return influence(self, rows)
        if y is None:
            raise ValueError("influence needs y")
        return influence(self, self.reader.source(X, y, sample_weight))

    @overload
    def predict(
        self, X: Any, interval: None = None, *, unknown: Unknown | None = None
    ) -> Floats: ...

    @overload
    def predict(
        self,
        X: Any,
        interval: Literal["confidence", "prediction"],
        *,
        level: float = 0.95,
        sample_weight: Any = None,
        unknown: Unknown | None = None,
    ) -> Prediction: ...

    def predict(
        self,
        X: Any,
        interval: Literal["confidence", "prediction"] | None = None,
        *,
        level: float = 0.95,
        sample_weight: Any = None,
        unknown: Unknown | None = None,
    ) -> Floats | Prediction:
        """The fitted mean of each row, or `(mean, lower, upper)`.

        A "confidence" interval is for the mean, and a "prediction" interval for a new y, whose
        precision is `sample_weight`. Limits are NaN where the mean is not identified.
        """
        if interval is None:
            return super().predict(X, unknown=unknown)
        check_choice("interval", interval, ("confidence", "prediction"))
        quantile = t_quantile(self.df_inference, level)
        if is_streamed(X):
            if np.ndim(sample_weight) or isinstance(sample_weight, str):
                raise ValueError("with a scan, sample_weight must be one number for all new rows")
            options = {"level": level, "sample_weight": sample_weight, "unknown": unknown}
            parts = [self.predict(rows, interval, **options) for rows in self.reader.batches(X)]
            return Prediction(*map(np.concatenate, zip(*parts, strict=True)))
        source = self.reader.source(X, None, sample_weight, unknown)
        if self.df_resid <= 0:
            mean = self._by_row(self.reader.predict(source, self._laid_out))
            return Prediction(mean, mean * np.nan, mean * np.nan)
        rows = RowMap.of(self, True, True) if source.table.n_sparse else self._dense_row_map
        limits = prediction_limits(self, rows, source, quantile, interval == "prediction")
        limits = limits[:, 0] if self.reader.coding.schema.single_target else limits.swapaxes(1, 2)
        return Prediction(limits[0], limits[1], limits[2])

    @cached_property
    def _dense_row_map(self) -> RowMap:
        return RowMap.of(self, False, True)

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the coefficients, with the statistics of the fit. Print it, or display it."""
        return summarise_ols(self, level)
