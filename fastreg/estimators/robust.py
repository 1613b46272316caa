"""`HuberRegressor` and `QuantileRegressor`."""

from functools import cache
from typing import Any, Self

from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import LinearEstimator, one_dimensional, two_dimensional
from fastreg.iterative.huber import HuberFit, huber
from fastreg.iterative.quantile import QuantileFit, quantile
from fastreg.moments.coding import References


class SingleTargetEstimator(LinearEstimator):
    """An estimator that passes its parameters on to a function of one target."""

    @classmethod
    @cache  # reading the signature would take a tenth of a small fit
    def _get_param_names(cls) -> Any:
        return super()._get_param_names()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


class HuberRegressor(SingleTargetEstimator):
    """Huber's loss with a fitted scale, as in scikit-learn; see `fastreg.huber`.

    `warm_start` is accepted and has no effect: a fit starts from least squares.
    """

    result_: HuberFit

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        alpha: float = 0.0001,
        fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-8,
        max_iter: int | None = None,
        categorical: ColumnNames = None,
        reference: References = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        warm_start: bool = False,
    ) -> None:
        self.epsilon = epsilon
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.categorical = categorical
        self.reference = reference
        self.missing = missing
        self.unknown = unknown
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model, and set `scale_`, `outliers_` and `n_iter_` beside the coefficients."""
        options = self.get_params(deep=False)
        del options["warm_start"]
        X, y = two_dimensional(X), one_dimensional(y)
        result = huber(X, y, sample_weight=sample_weight, **options)
        self.scale_, self.outliers_, self.n_iter_ = result.scale, result.outliers, result.n_iter
        return self._keep(result)


class QuantileRegressor(SingleTargetEstimator):
    """The pinball loss with an optional L1 penalty; see `fastreg.quantile`.

    Unlike scikit-learn's, it has no penalty by default. `solver` and `solver_options` are accepted
    and have no effect: the solution is exact.
    """

    result_: QuantileFit

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        max_iter: int = 200,
        categorical: ColumnNames = None,
        reference: References = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        solver: str = "auto",
        solver_options: dict[str, Any] | None = None,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.max_iter = max_iter
        self.categorical = categorical
        self.reference = reference
        self.missing = missing
        self.unknown = unknown
        self.solver = solver
        self.solver_options = solver_options

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. A scan is read into memory."""
        options = self.get_params(deep=False)
        del options["solver"], options["solver_options"]
        X, y = two_dimensional(X), one_dimensional(y)
        result = quantile(X, y, sample_weight=sample_weight, **options)
        self.n_iter_ = result.n_iter
        return self._keep(result)
