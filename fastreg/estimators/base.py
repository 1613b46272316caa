"""What the estimators share."""

import math
from collections.abc import Callable
from functools import cache, wraps
from os import PathLike
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import column_or_1d

from fastreg.data.arrays import as_numbers
from fastreg.data.frames import as_frame
from fastreg.data.inputs import ColumnCountError, read_targets, read_weights
from fastreg.data.scan import as_scan, is_streamed
from fastreg.data.schema import Schema
from fastreg.estimators.scoring import errors_of, r2
from fastreg.kernels.arrays import Floats
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import LinearFit, Reader
from fastreg.linear.summary import Summary
from fastreg.moments.coding import Coding
from fastreg.moments.moments import Moments
from fastreg.storage import Saveable

Method = TypeVar("Method", bound=Callable[..., object])


def method_takes_turns(method: Method) -> Method:
    """scikit-learn routes weights and groups to a Python function, but not to a compiled one."""
    in_turn = takes_turns(method)
    return cast(Method, wraps(method)(lambda *arguments, **options: in_turn(*arguments, **options)))


def two_dimensional(X: Any) -> Any:
    """scikit-learn forbids what the functions allow: a vector as the only column."""
    if getattr(X, "ndim", None) == 2 or is_streamed(X):
        return X
    if not hasattr(X, "shape") and not isinstance(X, Moments) and not hasattr(X, "collect"):
        X = as_numbers(X, "X")
    if len(getattr(X, "shape", ())) == 1:
        raise ValueError(
            f"X must be 2-dimensional, but has shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    return X


def one_dimensional(y: Any) -> Any:
    """scikit-learn wants a warning where a model of one target is given it as a column."""
    if isinstance(y, list | tuple):
        y = np.asarray(y)
    return column_or_1d(y, warn=True) if getattr(y, "shape", ())[1:] == (1,) else y


class Estimator(Saveable, RegressorMixin, BaseEstimator):
    """Keeps a function's result as `result_`, and sets scikit-learn's attributes from it."""

    _takes_sparse = True

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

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

    def _reader(self) -> Reader:
        return self._fitted().reader

    def _reading(self, read: Callable[..., Any], X: Any, *args: Any, **options: Any) -> Any:
        """`read(X, ...)`, with scikit-learn's errors for an X of the wrong shape."""
        try:
            return read(two_dimensional(X), *args, **options)
        except ColumnCountError as error:
            raise ColumnCountError(*error.args[:2], type(self).__name__) from None

    def predict(self, X: Any) -> Floats:
        """Frames are matched by column name."""
        return self._reading(self._fitted().predict, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of the predictions. The arguments are those of `fit`, so X may be a scan.

        With `missing="drop"`, rows with a missing value do not count.
        """
        drops = getattr(self, "missing", None) == "drop"
        if is_streamed(X):
            rows = as_scan(X, y, sample_weight).changed(drops)
            return r2(
                [
                    errors_of(self.predict(each), each.targets, each.weights, each.drops_missing)
                    for each in rows.batches(self._reader().coding.schema, spare=True)
                ]
            )
        predictions, frame = self.predict(X), as_frame(X)
        targets = read_targets(y, frame, len(predictions))
        if targets.names and predictions.ndim == 2:
            self._reader().coding.schema.check_target_order(targets.names)
        if sample_weight is not None:
            sample_weight = read_weights(sample_weight, frame, len(predictions))
        return r2([errors_of(predictions, targets.panels, sample_weight, drops)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        tags.input_tags.allow_nan = getattr(self, "missing", None) == "drop"
        return tags

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file for `fastreg.load`."""
        self._fitted()
        super().save(path)

    def _saved_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}


class LinearEstimator(MultiOutputMixin, Estimator):
    """An estimator whose result is a `LinearFit`."""

    result_: LinearFit
    _flattens_one_target = False

    def _keep(self, result: LinearFit) -> Self:
        schema = result.reader.coding.schema
        self.result_ = result
        is_flat = schema.single_target or (self._flattens_one_target and schema.n_targets == 1)
        self.coef_ = (result.coefs[0] if is_flat else result.coefs).copy()
        intercepts = result.intercepts
        self.intercept_: Any = intercepts.item() if schema.single_target else intercepts.copy()
        self._keep_schema(schema)
        return self

    def _reader(self) -> Reader:
        if hasattr(self, "result_") or "coef_" not in vars(self):
            return super()._reader()
        # Set by hand, as users of scikit-learn may.
        names = tuple(map(str, getattr(self, "feature_names_in_", ()))) or None
        *targets, p = np.shape(self.coef_)
        return Reader(Coding(Schema(p, names, {}, math.prod(targets), not targets)))

    def summary(self) -> Summary:
        """A table of the coefficients. Print it, or display it."""
        return self._fitted().summary()

    def predict(self, X: Any) -> Floats:
        """`intercept_ + X @ coef_`. Frames are matched by column name."""
        reader = self._reader()
        if is_streamed(X):
            return np.concatenate([self.predict(rows) for rows in reader.batches(X)])
        source = self._reading(reader.source, X)
        # From the attributes, since users of scikit-learn may assign to them.
        coefs, p = np.asarray(self.coef_), reader.coding.n_coefs
        if coefs.shape[-1:] != (p,):
            raise ValueError(f"coef_ has shape {coefs.shape}, but the model has {p} coefficients")
        values = reader.predict(source, reader.lay_out(self.intercept_, np.atleast_2d(coefs)))
        by_row: Floats = values[0] if coefs.ndim == 1 else values.T
        return by_row


class FlatEstimator(LinearEstimator):
    """Given y as one column, scikit-learn's penalised models still predict a vector."""

    _flattens_one_target = True
