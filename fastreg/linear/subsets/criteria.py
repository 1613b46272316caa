"""Criteria that trade a residual sum of squares against degrees of freedom."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.subsets.tableau import EXACT_FIT

Formula: TypeAlias = Literal["aic", "bic", "ebic", "cp", "adjr2"]
FORMULAS = ("aic", "bic", "ebic", "cp", "adjr2")

# With fewer rows for each candidate, BIC takes in columns of pure noise.
ROWS_FOR_PLAIN_BIC = 3
# A model that leaves no degree of freedom comes after all that do.
SATURATED, LARGEST_EXPONENT = 1e200, 400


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
        return "bic" if self.n_obs >= ROWS_FOR_PLAIN_BIC * self.n_candidates else "ebic"

    def with_noise_of(self, rss: float, df: int) -> "Criteria":
        """From the fit of every column."""
        left = self.n_obs - self.has_intercept - df
        if left <= 0:
            return self
        known = self.n_obs, self.has_intercept, self.n_candidates, self.total_squares
        return Criteria(*known, self.log_weights, rss / left)

    def _penalties(self, name: str, most_df: int) -> Floats:
        """What the criterion adds to the deviance, for each df."""
        n, p, first = self.n_obs, self.n_candidates, int(self.has_intercept)
        n_parameters = np.arange(first, first + most_df + 1.0)
        if name != "ebic":
            return n_parameters * (2 if name == "aic" else math.log(n))
        # The correction for few rows is McQuarrie's (1999), and the charge for the number of
        # subsets of a size is Chen and Chen's (2008), held level beyond half of the candidates.
        penalties: Floats = n * math.log(n) * n_parameters / np.maximum(n - 2 - n_parameters, 0.5)
        growth = np.maximum((p + 1) / np.arange(1, most_df + 1) - 1, 1)
        penalties[1:] += min(2, p / n) * np.log(growth).cumsum()
        return penalties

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
        return deviance + self._penalties(name, int(df.max()))[df]

    def ranking(self, name: str, most_df: int, unit: float) -> Floats:
        """Rows a and b such that `rss / unit * a[df] + b[df]` orders models as `name` does."""
        rows, n_free = np.zeros((2, most_df + 1)), self.n_obs - self.has_intercept
        count = min(max(math.ceil(n_free), 0), most_df + 1)
        if name == "cp":
            rows[0] = 1
            rows[1] = 2 * max(self._known_variance() / unit, EXACT_FIT) * np.arange(most_df + 1)
        elif name == "adjr2":
            rows[0, :count] = self.n_obs / (n_free - np.arange(count))
        else:
            exponents = self._penalties(name, most_df) / self.n_obs
            np.exp(np.minimum(exponents, LARGEST_EXPONENT), out=rows[0])
        if count <= most_df:
            rows[0, count:] = SATURATED
        return rows
