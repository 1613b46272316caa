"""What estimators share whose result, not a pair of coefficients, makes the predictions."""

from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from fastreg.data.inputs import ColumnCountError
from fastreg.estimators.base import Estimator, two_dimensional
from fastreg.kernels.arrays import Floats


def one_dimensional(y: Any) -> Any:
    """scikit-learn wants a warning where a model of one target is given it as a column."""
    if isinstance(y, list | tuple):
        y = np.asarray(y)
    if getattr(y, "shape", ())[1:] != (1,):
        return y
    return column_or_1d(y, warn=True)


class DelegatingEstimator(Estimator):
    def predict(self, X: Any) -> Floats:
        """Frames are matched by column name."""
        try:
            values: Floats = self._fitted().predict(two_dimensional(X))
        except ColumnCountError as error:
            raise ColumnCountError(*error.args[:2], type(self).__name__) from None
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", None) == "drop"
        return tags
