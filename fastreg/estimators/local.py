"""`KernelRegression` and `LocalRegression`."""

from typing import Any, Literal, Self

from fastreg.data.source import Missing
from fastreg.estimators.base import Estimator, one_dimensional, two_dimensional
from fastreg.linear.summary import Summary
from fastreg.smooth.local import LocalFit, kernel_regression, local_regression
from fastreg.smooth.local.smoother import Kernel


class _LocalEstimator(Estimator):
    result_: LocalFit
    _takes_sparse = False

    def _keep(self, result: LocalFit) -> Self:
        self.result_, self.span_, self.bandwidth_ = result, result.span, result.bandwidth
        self._keep_schema(result.reader.coding.schema)
        return self

    def summary(self) -> Summary:
        """The width in each column, with the statistics of the fit. Print it, or display it."""
        result: LocalFit = self._fitted()
        return result.summary()

    def predict(
        self,
        X: Any,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
    ) -> Any:
        """The local fit at each row; with `interval`, `(mean, lower, upper)`."""
        return self._reading(self._fitted().predict, X, interval, level=level)


class LocalRegression(_LocalEstimator):
    """A local line or quadratic, fitted at prediction time; see `fastreg.local_regression`.

    `span_` and `bandwidth_` hold the width used; one of them is None.
    """

    def __init__(
        self,
        span: float | Literal["cv"] | None = None,
        degree: int = 1,
        *,
        bandwidth: Any = None,
        kernel: Kernel = "tricube",
        robust: bool | int = False,
        missing: Missing = "error",
    ) -> None:
        self.span = span
        self.degree = degree
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.robust = robust
        self.missing = missing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows, and choose the width unless it is given."""
        X, y, options = two_dimensional(X), one_dimensional(y), self.get_params(False)
        return self._keep(local_regression(X, y, sample_weight=sample_weight, **options))


class KernelRegression(_LocalEstimator):
    """A distance-weighted average of the training y; see `fastreg.kernel_regression`.

    `bandwidth_` and `span_` hold the width used; one of them is None.
    """

    def __init__(
        self,
        bandwidth: Any = None,
        *,
        span: float | Literal["cv"] | None = None,
        kernel: Kernel = "gaussian",
        robust: bool | int = False,
        missing: Missing = "error",
    ) -> None:
        self.bandwidth = bandwidth
        self.span = span
        self.kernel = kernel
        self.robust = robust
        self.missing = missing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows, and choose the width unless it is given."""
        X, y, options = two_dimensional(X), one_dimensional(y), self.get_params(False)
        return self._keep(kernel_regression(X, y, sample_weight=sample_weight, **options))
