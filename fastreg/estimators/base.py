"""What the estimators share."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from fastreg.data.arrays import as_numbers
from fastreg.data.inputs import ColumnCountError
from fastreg.data.scan import is_streamed
from fastreg.data.schema import Schema
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import LinearFit
from fastreg.moments.moments import Moments
from fastreg.storage import Saveable


def two_dimensional(X: Any) -> Any:
    """scikit-learn forbids what the functions allow: a vector as the only column."""
    if is_streamed(X):
        return X
    if not hasattr(X, "shape") and not isinstance(X, Moments) and not hasattr(X, "collect"):
        X = as_numbers(X, "X")
    if len(getattr(X, "shape", ())) == 1:
        raise ValueError(
            f"X must be 2-dimensional, but has shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    return X


class Estimator(Saveable, RegressorMixin, BaseEstimator):
    """Keeps a function's result as `result_`, and sets scikit-learn's attributes from it."""

    def _keep_schema(self, schema: Schema) -> None:
        self.n_features_in_ = schema.n_inputs
        if schema.names:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        else:
            self.__dict__.pop("feature_names_in_", None)

    def _fitted(self) -> Any:
        if not hasattr(self, "result_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self.result_

    def _saved_state(self) -> dict[str, Any]:
        self._fitted()
        return {name: value for name, value in vars(self).items() if name.endswith("_")}


class LinearEstimator(MultiOutputMixin, Estimator):
    """An estimator whose result is a `LinearFit`."""

    result_: LinearFit

    def _keep(self, result: LinearFit) -> Self:
        schema = result.reader.coding.schema
        self.result_ = result
        self.coef_ = result.coef.copy()
        self.intercept_ = result.intercept if schema.single_target else result.intercepts.copy()
        self._keep_schema(schema)
        return self

    def predict(self, X: Any) -> Floats:
        """`intercept_ + X @ coef_`. Frames are matched by column name."""
        reader = self._fitted().reader
        if is_streamed(X):
            return np.concatenate([self.predict(rows) for rows in reader.batches(X)])
        try:
            source = reader.source(two_dimensional(X))
        except ColumnCountError as error:
            raise ColumnCountError(*error.args[:2], type(self).__name__) from None
        # From the attributes, since users of scikit-learn may assign to them.
        coefs = np.array(self.coef_, dtype=np.float64, ndmin=2)
        intercepts = np.full(len(coefs), self.intercept_, dtype=np.float64)
        values = reader.predict(source, reader.lay_out(intercepts, coefs))
        by_row: Floats = values[0] if np.ndim(self.coef_) == 1 else values.T
        return by_row

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", None) == "drop"
        return tags
