"""`SplineRegression`."""

from typing import Any, Self

import numpy as np

from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import Estimator, one_dimensional, two_dimensional
from fastreg.linear.ols import WeightType
from fastreg.linear.summary import Summary
from fastreg.moments.coding import References
from fastreg.smooth.splines import SplineFit, spline
from fastreg.smooth.splines.smoothness import Method


class SplineRegression(Estimator):
    """A penalised spline of each numeric column, added together; see `fastreg.spline`.

    `edf_` and `alpha_` hold each column's effective degrees of freedom and its penalty, which is
    NaN unless it is smooth. `coef_` holds the linear terms and categories, in `result_.names`'s
    order. `result_` gives bands, single terms and derivatives.
    """

    result_: SplineFit

    def __init__(
        self,
        n_basis: Any = None,
        *,
        method: Method = "reml",
        alpha: Any = None,
        knots: Any = "quantile",
        smooth: ColumnNames = None,
        linear: ColumnNames = None,
        weight_type: WeightType = "precision",
        categorical: ColumnNames = None,
        reference: References = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
    ) -> None:
        self.n_basis = n_basis
        self.method = method
        self.alpha = alpha
        self.knots = knots
        self.smooth = smooth
        self.linear = linear
        self.weight_type = weight_type
        self.categorical = categorical
        self.reference = reference
        self.missing = missing
        self.unknown = unknown

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """X may also be a scan, or a frame whose columns y and `sample_weight` name."""
        X, y = two_dimensional(X), one_dimensional(y)
        result = spline(X, y, sample_weight, **self.get_params(deep=False))
        self.result_, self.coef_, self.intercept_ = result, result.coef.copy(), result.intercept
        self.edf_ = np.array([term.edf for term in result.terms])
        self.alpha_ = np.array([term.alpha for term in result.terms], np.float64)
        self._keep_schema(result.reader.coding.schema)
        return self

    def summary(self) -> Summary:
        """A table of the terms, with the statistics of the fit. Print it, or display it."""
        result: SplineFit = self._fitted()
        return result.summary()
