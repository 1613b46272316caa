"""Criteria that trade a residual sum of squares against degrees of freedom."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fastreg.kernels.arrays import Floats, Integers

Formula: TypeAlias = Literal["aic", "bic", "ebic", "cp", "adjr2"]
FORMULAS = ("aic", "bic", "ebic", "cp", "adjr2")

# As a share of y'y, a residual sum this small is an exact fit, whatever its digits.
EXACT_FIT = 1e-24
# A model that leaves no degree of freedom comes after all that do.
SATURATED = 1e200


@dataclass(frozen=True)
class Criteria:
    """What the formulas need besides a model's `rss` and `df`, its rank without the intercept.

    `variance` is that of the noise, from the model with every column; NaN if there is none.
    """

    n_obs: float
    has_intercept: bool
    n_candidates: int
    total_squares: float
    log_weights: float
    variance: float = math.nan

    @property
    def default(self) -> Formula:
        """BIC falls without end if the columns can fit every row, so then it is extended."""
        return "bic" if self.n_candidates < self.n_obs - self.has_intercept else "ebic"

    def _penalty(self, name: str) -> float:
        if name == "aic":
            return 2
        return math.log(self.n_obs) + (2 * math.log(self.n_candidates) if name == "ebic" else 0)

    def _known_variance(self) -> float:
        if math.isnan(self.variance):
            raise ValueError(
                'criterion="cp" takes the noise variance from the model with every column, which '
                'was not fitted or fits every row; use "bic", "ebic" or cv='
            )
        return self.variance

    def values(self, name: str, rss: Floats, df: Integers) -> Floats:
        """AIC and BIC are those of `OLSResult`. NaN where no degree of freedom is left."""
        n, n_parameters = self.n_obs, df + self.has_intercept
        rss = np.where(n_parameters < n, rss, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            if name == "cp":
                return rss / self._known_variance() - n + 2 * n_parameters
            if name == "adjr2":
                return 1 - rss / self.total_squares * (n - self.has_intercept) / (n - n_parameters)
            deviance = n * (np.log(2 * np.pi * rss / n) + 1) - self.log_weights
        return deviance + self._penalty(name) * n_parameters

    def ranking(self, name: str | None, most_df: int, unit: float) -> Floats:
        """Rows a and b such that `rss / unit * a[df] + b[df]` orders models as the criterion does.

        With None, models are ordered by `rss` alone.
        """
        df = np.arange(most_df + 1)
        left = self.n_obs - self.has_intercept - df
        rows = np.zeros((2, most_df + 1))
        rows[0] = 1
        if name == "cp":
            rows[1] = 2 * df * max(self._known_variance() / unit, EXACT_FIT)
        elif name == "adjr2":
            np.divide(self.n_obs, left, out=rows[0], where=left > 0)
        elif name is not None:
            np.exp(self._penalty(name) / self.n_obs * df, out=rows[0], where=left > 0)
        if name is not None:
            rows[0, left <= 0] = SATURATED
        return rows

    def keys(self, name: str | None, rss: Floats, df: Integers) -> Floats:
        """One for each model, lowest for the best. Of exact fits, the smallest is best."""
        unit = self.total_squares or 1.0
        scales, offsets = self.ranking(name, int(df.max()), unit)[:, df]
        keys: Floats = np.maximum(rss / unit, EXACT_FIT) * scales + offsets
        return keys
