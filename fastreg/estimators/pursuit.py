"""`ProjectionPursuit`."""

from typing import Any, Self

from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import Estimator, one_dimensional, two_dimensional
from fastreg.iterative.pursuit import PursuitFit, projection_pursuit
from fastreg.linear.summary import Summary


class ProjectionPursuit(Estimator):
    """A sum of smooth functions of projections of X; see `fastreg.projection_pursuit`.

    `directions_` has a row for each of the `n_terms_` projections, the most important first.
    """

    result_: PursuitFit

    def __init__(
        self,
        n_terms: int | None = None,
        *,
        max_terms: int = 8,
        n_basis: int | None = None,
        n_starts: int = 3,
        random_state: Any = 0,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
    ) -> None:
        self.n_terms = n_terms
        self.max_terms = max_terms
        self.n_basis = n_basis
        self.n_starts = n_starts
        self.random_state = random_state
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X, y = two_dimensional(X), one_dimensional(y)
        result = projection_pursuit(
            X, y, sample_weight=sample_weight, **self.get_params(deep=False)
        )
        self.result_, self.directions_ = result, result.directions.copy()
        self.n_terms_ = len(result.directions)
        self._keep_schema(result.reader.coding.schema)
        return self

    def summary(self) -> Summary:
        """That of `result_`."""
        result: PursuitFit = self._fitted()
        return result.summary()
