"""`GLM`."""

from typing import Any, Self

import numpy as np

from fastreg.data.scan import as_scan, is_streamed
from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import one_dimensional, two_dimensional
from fastreg.estimators.robust import SingleTargetEstimator
from fastreg.iterative.convex.batch import as_vector
from fastreg.iterative.glm import GLMResult, glm
from fastreg.iterative.glm.families import FAMILIES, FamilyName
from fastreg.kernels.arrays import Floats
from fastreg.linear.ols import WeightType
from fastreg.linear.summary import Summary
from fastreg.moments.coding import References


class GLM(SingleTargetEstimator):
    """A generalised linear model; `fastreg.glm` describes it, and `result_` holds the inference.

    `offset` names a column of X, which then goes with its rows through any cross-validation. An
    array of offsets is given to `fit`, `predict` and `score` instead.
    """

    result_: GLMResult

    def __init__(
        self,
        family: FamilyName = "gaussian",
        *,
        alpha: float = 0.0,
        offset: str | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        weight_type: WeightType = "precision",
        tol: float = 1e-6,
        max_iter: int | None = None,
        categorical: ColumnNames = None,
        reference: References = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
    ) -> None:
        self.family = family
        self.alpha = alpha
        self.offset = offset
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.weight_type = weight_type
        self.tol = tol
        self.max_iter = max_iter
        self.categorical = categorical
        self.reference = reference
        self.missing = missing
        self.unknown = unknown

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model, and set `deviance_` and `n_iter_` beside the coefficients."""
        options = self.get_params(deep=False)
        if offset is not None:
            if self.offset is not None:
                raise ValueError("offset was given both to GLM and to fit")
            options["offset"] = offset
        result = glm(two_dimensional(X), one_dimensional(y), sample_weight=sample_weight, **options)
        self.n_iter_, self.deviance_ = result.n_iter, result.deviance
        return self._keep(result)

    def _link(self, X: Any, offset: Any) -> Floats:
        return self.result_.add_offsets(super().predict(X), X, offset)

    def predict(
        self, X: Any, offset: Any = None, *, interval: Any = None, level: float = 0.95
    ) -> Any:
        """The fitted mean of each row; or with an `interval`, what `GLMResult.predict` returns."""
        result: GLMResult = self._fitted()
        if interval is not None:
            return self._reading(result.predict, X, interval, level=level, offset=offset)
        if is_streamed(X):
            return result.predict(X, offset=offset)
        return FAMILIES[result.family].mean(self._link(X, offset))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """D²: the share of the deviance about the mean of y that the model explains.

        For the gaussian family, this is R². A scan is read twice.
        """
        result: GLMResult = self._fitted()
        if is_streamed(X):
            scan = as_scan(X, y, sample_weight).changed(result.reader.drops_missing)
            scan.check_rereadable("the score of a GLM")
            # Only the targets and weights are kept.
            parts = [
                (
                    as_vector(each.targets[0]),
                    () if each.weights is None else as_vector(each.weights),
                )
                for each in scan.batches()
            ]
            y, weights = map(np.concatenate, zip(*parts, strict=True))
            links = result.predict(X, offset=offset, link=True)
            return result.explained(links, y, weights if scan.weighted else None, None)
        return result.explained(self._link(X, offset), one_dimensional(y), sample_weight, X)

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the coefficients, with intervals at this level, and the fit's statistics."""
        result: GLMResult = self._fitted()
        return result.summary(level)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags
