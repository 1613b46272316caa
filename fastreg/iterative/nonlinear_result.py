"""A nonlinear least-squares fit, with the inference of the model linearised at its solution."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np

from fastreg.data.faults import check_weights
from fastreg.data.frames import as_frame
from fastreg.data.inputs import read_weights, whole
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice
from fastreg.iterative.nonlinear_model import Function, Model, Observations
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.optimize.marquardt import safe_inverse
from fastreg.linear.fit import frozen
from fastreg.linear.intervals import t_quantile
from fastreg.linear.ols_result import Prediction
from fastreg.linear.summary import Section, Summary, number
from fastreg.optimize.result import MESSAGES, Status
from fastreg.storage import Saveable

# Singular values of the unit-length Jacobian that its own error could explain.
NOISE_OF_DIFFERENCES, NOISE_OF_FORMULAS = 3e-9, 1e-13


class Spectrum(NamedTuple):
    """The singular value decomposition of a Jacobian's free columns, at unit length."""

    left: Floats
    values: Floats
    right: Floats
    units: Floats
    kept: Flags  # the values that are more than noise

    @classmethod
    def of(cls, triangle: Floats, at_bound: Flags, is_differenced: bool) -> Self:
        norms = np.sqrt(np.einsum("ij,ij->j", triangle, triangle))
        units = 1 / np.where(norms > 0, norms, 1)
        left, values, part = np.linalg.svd((triangle * units)[:, ~at_bound], full_matrices=False)
        right = np.zeros((len(values), len(units)))
        right[:, ~at_bound] = part
        noise = NOISE_OF_DIFFERENCES if is_differenced else NOISE_OF_FORMULAS
        return cls(left, values, right, units, values > noise)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class NonlinearFit(Saveable):
    """A nonlinear least-squares fit, with the inference of the model linearised at `params`.

    Inference is NaN for a parameter that is not identified, or that lies on a bound.

    Attributes
    ----------
    params, names
        The fitted parameters and their names.
    at_bound
        Whether each parameter is held by one of its bounds.
    rss, total_squares
        The weighted squares of the residuals, and of y about its mean.
    start_rss
        The residual sum of squares that each start led to.
    n_obs, n_dropped
        The rows used, and those dropped for a missing value.
    nit, nfev, status
        The iterations of the best run, the calls of f in all runs, and the reason for stopping.
    """

    model: Function
    unpacks: bool  # the parameters, into the model's arguments
    is_differenced: bool
    names: tuple[str, ...]
    target_name: str
    params: Floats
    triangle: Floats  # of the weighted Jacobian's QR factorisation
    at_bound: Flags
    rss: float
    total_squares: float
    start_rss: Floats
    n_obs: float
    n_dropped: int
    weight_type: str | None
    log_weights: float
    nit: int
    nfev: int
    status: int

    @classmethod
    def of(cls, rows: Observations, weight_type: str, **fitted: Any) -> Self:
        n_obs, log_weights = float(rows.n_obs), 0.0
        if rows.roots is not None:
            weights = rows.roots[rows.roots > 0] ** 2
            if weight_type == "frequency":
                n_obs = round(float(weights.sum()), 9)
            else:
                log_weights = float(np.log(weights).sum())
        return cls(
            target_name=rows.name,
            total_squares=rows.total_squares,
            n_obs=int(n_obs) if n_obs % 1 == 0 else n_obs,
            n_dropped=rows.n_dropped,
            weight_type=weight_type if rows.weighted else None,
            log_weights=log_weights,
            **fitted,
        )

    def __post_init__(self) -> None:
        frozen(self.params)

    @property
    def success(self) -> bool:
        """Whether `params` is a minimum of the sum of squares."""
        return self.status <= Status.AT_ROUNDING

    @property
    def message(self) -> str:
        """Why the fit stopped."""
        return MESSAGES[Status(self.status)]

    @cached_property
    def _spectrum(self) -> Spectrum:
        return Spectrum.of(self.triangle, self.at_bound, self.is_differenced)

    @cached_property
    def _decomposition(self) -> tuple[Floats, Floats]:
        """A root of the inverse of J'J, and the directions that change no fit."""
        if not np.count_nonzero(self.at_bound):
            inverse = safe_inverse(self.triangle)
            if inverse is not None:
                return inverse, inverse[:0]
        _, values, vectors, units, kept = self._spectrum
        null = np.where(np.abs(vectors[~kept]) > 1e-6, vectors[~kept], 0)
        return (vectors[kept] * units).T / values[kept], null * units

    @property
    def rank(self) -> int:
        """Of the Jacobian, without the parameters that lie on a bound."""
        return int(self._decomposition[0].shape[1])

    @property
    def condition_number(self) -> float:
        """Of the Jacobian with unit-length columns."""
        values = self._spectrum.values
        return float(values[0] / values[-1]) if len(values) and values[-1] else math.inf

    @property
    def aliased(self) -> tuple[str, ...]:
        """The parameters that the data do not determine."""
        return self._named(self._decomposition[1].any(axis=0))

    def _named(self, flags: Any) -> tuple[str, ...]:
        return tuple(name for name, flag in zip(self.names, flags, strict=True) if flag)

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom."""
        return self.n_obs - self.rank

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return math.sqrt(self.rss / self.df_resid) if self.df_resid > 0 else math.nan

    @property
    def r2(self) -> float:
        """`1 - rss / (squares of y about its mean)`, which may be negative."""
        return 1 - self.rss / self.total_squares if self.total_squares > 0 else math.nan

    @property
    def loglik(self) -> float:
        """The log-likelihood, for normal errors."""
        log_variance = math.log(2 * math.pi * self.rss / self.n_obs) if self.rss else -math.inf
        return (self.log_weights - self.n_obs * (log_variance + 1)) / 2

    @property
    def aic(self) -> float:
        """`2 rank - 2 loglik`; as in `ols`, sigma is not counted."""
        return 2 * self.rank - 2 * self.loglik

    @property
    def bic(self) -> float:
        """`rank log(n_obs) - 2 loglik`."""
        return math.log(self.n_obs) * self.rank - 2 * self.loglik

    def cov(self) -> Floats:
        """The covariance matrix of the parameters."""
        root, null = self._decomposition
        covariance = self.sigma**2 * (root @ root.T)
        if root.shape[1] < len(root):
            unknown = null.any(axis=0) | self.at_bound
            covariance[unknown] = covariance[:, unknown] = np.nan
        return covariance

    @cached_property
    def stderr(self) -> Floats:
        """The standard error of each parameter."""
        return frozen(np.sqrt(self.cov().diagonal()))

    @property
    def tvalues(self) -> Floats:
        """Each parameter over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.params / self.stderr

    @property
    def pvalues(self) -> Floats:
        """Two-sided, from Student's t."""
        from scipy.special import stdtr

        return 2 * np.asarray(stdtr(self.df_resid, -np.abs(self.tvalues)), float)

    def _quantile(self, level: float) -> float:
        return t_quantile(self.df_resid, level)

    def conf_int(self, level: float = 0.95) -> Floats:
        """Wald limits, of shape (p, 2)."""
        margin = self._quantile(level) * self.stderr
        return np.column_stack([self.params - margin, self.params + margin])

    @overload
    def predict(self, X: Any, interval: None = None) -> Floats: ...

    @overload
    def predict(
        self,
        X: Any,
        interval: Literal["confidence", "prediction"],
        *,
        level: float = 0.95,
        sample_weight: Any = None,
    ) -> Prediction: ...

    def predict(
        self, X: Any, interval: str | None = None, *, level: float = 0.95, sample_weight: Any = None
    ) -> Floats | Prediction:
        """The model at the fitted parameters, or `(mean, lower, upper)` by the delta method."""
        model = Model(self.model, None, self.unpacks, X)
        mean = model.values(self.params.copy())
        if interval is None:
            return mean
        check_choice("interval", interval, ("confidence", "prediction"))
        root, null = self._decomposition

        size = float(np.linalg.norm(self.triangle * self.params)) or 1.0
        size, variation = size + math.sqrt(self.rss), math.sqrt(self.total_squares + self.rss)
        # Rounding grows with the parameters' size, but the model bends within its own variation.
        step = 1e-8 * size * math.sqrt(min(max(variation / size, 1e-12), 1))

        def squared_change(direction: Floats) -> Floats:
            """Over a step along the direction, whose unit changes the weighted fit by about 1."""
            change = model.values(self.params + step * direction)
            change -= mean
            return np.square(change, out=change)

        variance = np.zeros_like(mean)
        for column in root.T:
            variance += squared_change(column)
        for direction in null:
            variance[squared_change(direction) > 1e-6 * variance] = np.nan
        variance /= step**2
        if interval == "prediction":
            precision: Any = 1
            if sample_weight is not None:
                precision = whole(read_weights(sample_weight, as_frame(X), len(mean)))
                check_weights(precision, allow_nan=False)
            with np.errstate(divide="ignore"):
                variance += 1 / precision
        margin = np.sqrt(variance, out=variance)
        margin *= self._quantile(level) * self.sigma
        return Prediction(mean, mean - margin, np.add(mean, margin, out=margin))

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters, with the statistics of the fit. Print it, or display it."""
        limits, tail = self.conf_int(level), 50 * (1 - level)
        columns = {
            "coef": ("coef", self.params),
            "stderr": ("std err", self.stderr),
            "t": ("t", self.tvalues),
            "pvalue": ("p", self.pvalues),
            "lower": (f"{tail:.4g}%", limits[:, 0]),
            "upper": (f"{100 - tail:.4g}%", limits[:, 1]),
        }
        criteria = f"AIC {number(self.aic, 6)}, BIC {number(self.bic, 6)}"
        statistics = [
            ("R-squared", number(self.r2, 4)),
            ("Residual std error", f"{number(self.sigma)} on {self.df_resid:,} degrees of freedom"),
            ("Log-likelihood", f"{number(self.loglik, 6)} ({criteria})"),
            ("Condition number", number(self.condition_number, 3)),
            ("Iterations", f"{self.nit:,}"),
        ]
        title = f"Nonlinear least squares for {self.target_name}: {self.n_obs:,} rows"
        section = Section(self.target_name, title, self.names, columns, statistics)
        return Summary([section], list(self._notes()))

    def _notes(self) -> Iterator[str]:
        if not self.success:
            yield f"Not converged: {self.message}."
        if self.n_dropped:
            yield f"Rows dropped for a missing value: {self.n_dropped:,}."
        if self.weight_type:
            kind = "frequencies" if self.weight_type == "frequency" else "precisions"
            yield f"Weights are {kind}."
        if len(self.start_rss) > 1:
            count = np.count_nonzero(self.start_rss <= self.rss * (1 + 1e-6))
            yield f"{count:,} of {len(self.start_rss):,} starts reached this fit."
        if self.df_resid <= 0:
            yield "No degrees of freedom are left to estimate errors."
        if self.at_bound.any():
            yield f"On a bound, and taken as known: {', '.join(self._named(self.at_bound))}."
        if self.aliased:
            yield (
                f"Not identified at this point: {', '.join(self.aliased)}. The model has "
                "parameters to spare for these data."
            )

    def __repr__(self) -> str:
        values = ", ".join(
            f"{n}={v:.6g}" for n, v in zip(self.names[:8], self.params, strict=False)
        )
        return f"NonlinearFit({self.n_obs:,} rows, {values}{', ...' * (len(self.names) > 8)})"
