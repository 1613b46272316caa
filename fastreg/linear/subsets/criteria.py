"""Criteria that trade a residual sum of squares against degrees of freedom."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.subsets.criteria import penalties

Formula: TypeAlias = Literal["aic", "bic", "ebic", "cp", "adjr2"]
FORMULAS = ("aic", "bic", "ebic", "cp", "adjr2")

# With fewer rows for each candidate, BIC takes in columns of pure noise.
ROWS_FOR_PLAIN_BIC = 3


@dataclass(frozen=True)
class Criteria:
    """What the formulas need besides a model's `rss` and `df`, its rank without the intercept.

    `variance` is that of the noise, from the model with every column; NaN until that is fitted.
    """

    n_obs: float
    has_intercept: bool
    n_candidates: int
    total_squares: float
    log_weights: float
    variance: float = math.nan

    @property
    def default(self) -> Formula:
        return "bic" if self.n_obs >= ROWS_FOR_PLAIN_BIC * self.n_candidates else "ebic"

    def with_noise_of(self, rss: float, df: int) -> "Criteria":
        """From the fit of every column."""
        left = self.n_obs - self.has_intercept - df
        return replace(self, variance=rss / left) if left > 0 else self

    def known_variance(self) -> float:
        if math.isnan(self.variance):
            raise ValueError(
                'criterion="cp" takes the noise variance from the model with every column, which '
                'was not fitted or fits every row; use "bic", "ebic" or cv=, or if there are more '
                'rows than columns, search with criterion="cp"'
            )
        return self.variance

    def values(self, name: str, rss: Floats, df: Integers) -> Floats:
        """AIC and BIC are those of `OLSResult`. NaN where no degree of freedom is left."""
        n, n_parameters = self.n_obs, df + self.has_intercept
        rss = np.where(n_parameters < n, rss, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            if name == "cp":
                return rss / self.known_variance() - n + 2 * n_parameters
            if name == "adjr2":
                return 1 - rss / self.total_squares * (n - self.has_intercept) / (n - n_parameters)
            deviance = n * (np.log(2 * np.pi * rss / n) + 1) - self.log_weights
        return deviance + penalties(self, name, int(df.max()))[df]
