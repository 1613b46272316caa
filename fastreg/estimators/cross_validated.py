"""`RidgeCV`, `LassoCV` and `ElasticNetCV`."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastreg.data.frames import as_frame
from fastreg.data.inputs import read_weights, whole
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import LinearEstimator, two_dimensional
from fastreg.estimators.rescoring import rescore
from fastreg.kernels.arrays import Floats
from fastreg.selection.curve import Rule
from fastreg.selection.fit import CVFit
from fastreg.selection.ridge import ridge_cv


class RidgeCV(LinearEstimator):
    """Ridge with `alpha_` chosen by cross-validation; see `fastreg.ridge_cv`.

    `best_score_` is minus the held-out mean squared error, unless `scoring` names another score.
    `store_cv_results` keeps each row's weighted squared leave-one-out error in `cv_results_`.
    `gcv_mode` is accepted as in scikit-learn and has no effect.
    """

    result_: CVFit

    def __init__(
        self,
        alphas: Any = 100,
        *,
        cv: Any = None,
        rule: Rule = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        scoring: Any = None,
        alpha_per_target: bool = False,
        store_cv_results: bool = False,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        gcv_mode: str | None = None,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.scoring = scoring
        self.alpha_per_target = alpha_per_target
        self.store_cv_results = store_cv_results
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown
        self.gcv_mode = gcv_mode

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        X = two_dimensional(X)
        shared: dict[str, Any] = {
            name: getattr(self, name)
            for name in ("fit_intercept", "standardize", "categorical", "missing", "unknown")
        }
        rescored = self.scoring not in (None, "neg_mean_squared_error")
        by_row = groups is None and (
            self.cv is None or (isinstance(self.cv, str) and self.cv == "loo")
        )
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
        result = ridge_cv(
            X,
            y,
            self.alphas,
            cv=cv,
            groups=groups,
            rule=self.rule,
            sample_weight=sample_weight,
            alpha_per_target=self.alpha_per_target,
            store_residuals=bool(self.store_cv_results or (rescored and by_row)),
            **shared,
        )
        scores = [-curve.mean[curve.index(self.rule)] for curve in result.curves]
        if rescored:
            result, scores = rescore(result, self.scoring, X, y, sample_weight, cv, groups, shared)
        self.alpha_, self.alphas_ = result.alpha, result.curve.alphas
        self.best_score_ = np.array(scores) if len(scores) > 1 else float(scores[0])
        if self.store_cv_results:
            self.cv_results_ = self._squared_errors(result, X, sample_weight)
        return self._keep(result)

    def _squared_errors(self, result: CVFit, X: Any, sample_weight: Any) -> Floats:
        """In scikit-learn's layout: the last axis follows `alphas` in the order given."""
        assert result.residuals is not None
        squares = np.square(np.moveaxis(result.residuals, 1, -1))
        if sample_weight is not None:
            weights = whole(read_weights(sample_weight, as_frame(X), len(squares)))
            squares = (squares.T * weights).T
        if isinstance(self.alphas, Integral):
            return squares
        return squares[..., np.searchsorted(-self.alphas_, -np.array(self.alphas, float, ndmin=1))]
