"""`SubsetRegression`."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import _safe_indexing

from fastreg.data.frames import as_frame
from fastreg.data.inputs import ColumnCountError
from fastreg.data.scan import is_streamed
from fastreg.data.source import ColumnNames, Missing, Source, Unknown, matching_source
from fastreg.estimators.base import Estimator, one_dimensional, two_dimensional
from fastreg.kernels.arrays import Floats, Numbers
from fastreg.kernels.products import row_roots
from fastreg.linear.fit import Reader
from fastreg.linear.ols import WeightType
from fastreg.linear.subsets.columns import is_matched_by_name
from fastreg.linear.subsets.result import SubsetResult
from fastreg.linear.subsets.search import Method
from fastreg.linear.summary import Summary
from fastreg.moments.coding import Coding, References
from fastreg.selection.curve import Rule
from fastreg.selection.subset_refits import Rows, take_columns
from fastreg.selection.subsets import Criterion, best_subset


class SubsetRegression(TransformerMixin, Estimator):
    """Least squares on the columns that `fastreg.best_subset` chooses, with its parameters.

    It is also a selector: `support_` marks those columns, and `transform` returns them. `coef_` has
    one entry for each numeric column and each level of a category, and is zero for those left out;
    an excluded column of a frame is not read, and has one entry.
    With an `estimator`, predictions come from `estimator_`, its refit on the chosen columns.
    """

    result_: SubsetResult

    def __init__(
        self,
        *,
        method: Method = "exhaustive",
        criterion: Criterion | None = None,
        size: int | None = None,
        max_size: int | None = None,
        n_best: int = 1,
        force: ColumnNames = None,
        exclude: ColumnNames = None,
        cv: Any = None,
        rule: Rule = "min",
        estimator: Any = None,
        scoring: Any = None,
        time_limit: float | None = 60.0,
        progress: bool | None = None,
        fit_intercept: bool = True,
        weight_type: WeightType = "precision",
        categorical: ColumnNames = None,
        reference: References = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
    ) -> None:
        self.method = method
        self.criterion = criterion
        self.size = size
        self.max_size = max_size
        self.n_best = n_best
        self.force = force
        self.exclude = exclude
        self.cv = cv
        self.rule = rule
        self.estimator = estimator
        self.scoring = scoring
        self.time_limit = time_limit
        self.progress = progress
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.categorical = categorical
        self.reference = reference
        self.missing = missing
        self.unknown = unknown

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        validation: Any = None,
    ) -> Self:
        """Search, and fit the chosen columns. The arguments are those of `best_subset`."""
        X, y = two_dimensional(X), one_dimensional(y)
        options = {name: getattr(self, name) for name in PARAMETERS}
        result = best_subset(X, y, sample_weight, groups=groups, validation=validation, **options)
        self.__dict__.pop("estimator_", None)
        self._keep(result)
        if self.estimator is not None:
            source = X if isinstance(X, Source) else result.best.reader.source(X, y, sample_weight)
            rows = Rows.of(X, source).take(np.flatnonzero(row_roots(source.table)[0]))
            data, weighted = rows.arguments(result.shortlist.whole, self.get_support(indices=True))
            self.estimator_ = clone(self.estimator).fit(*data, **weighted)
        return self

    def _keep(self, result: SubsetResult) -> Self:
        schema = result.shortlist.whole
        self.result_, self.size_ = result, result.size
        self.support_ = np.zeros(schema.n_inputs, bool)
        self.support_[list(result.chosen.columns)] = True
        self._keep_schema(schema)
        return self

    @property
    def coef_(self) -> Floats:
        result: SubsetResult = self._fitted()
        return result._plane[1:]

    @property
    def intercept_(self) -> float:
        return float(self._fitted()._plane[0])

    def _reader(self) -> Reader:
        return Reader(Coding(self._fitted().shortlist.whole))

    def _checked(self, X: Any) -> tuple[Any, Floats | None]:
        """X, and the least-squares predictions if the check has made them.

        Unless names say which is which, X must have all the columns that `fit` saw.
        """
        schema, X = self._fitted().shortlist.whole, two_dimensional(X)
        if is_streamed(X) or is_matched_by_name(schema, as_frame(X)):
            return X, None
        if X.shape[1] != schema.n_inputs:
            raise ColumnCountError(X.shape[1], schema.n_inputs, type(self).__name__)
        if self.missing != "error" or self.exclude is not None or schema.categories:
            return X, None
        # As in scikit-learn, a NaN is refused even in a column that is not used.
        reader = self._reader()
        return X, reader.predict(reader.source(X), self.result_._plane[None])[0]

    def predict(self, X: Any) -> Floats:
        """Frames are matched by column name, and need only the chosen columns."""
        if not hasattr(self, "estimator_"):
            X, values = self._checked(X)
            return self.result_.predict(X) if values is None else values
        chosen, reader = self._select(X), self.result_.best.reader
        if not reader.drops_missing:
            return self.estimator_.predict(chosen)
        roots = row_roots(
            matching_source(reader.coding.schema, chosen, drop_missing=True, unknown=None).table
        )[0]
        values = np.full(len(roots), np.nan)
        if len(complete := np.flatnonzero(roots)):
            values[complete] = self.estimator_.predict(_safe_indexing(chosen, complete))
        return values

    def _select(self, X: Any) -> Any:
        if is_streamed(X := self._checked(X)[0]):
            raise ValueError("X must be in memory to be transformed, or passed to an estimator")
        return take_columns(X, self.result_.shortlist.whole, self.get_support(indices=True))

    def transform(self, X: Any) -> Any:
        """The chosen columns of X."""
        return self._select(X)

    def get_support(self, indices: bool = False) -> Numbers:
        """A mask of the chosen columns, or with `indices` their positions."""
        self._fitted()
        return np.flatnonzero(self.support_) if indices else self.support_

    def get_feature_names_out(self, input_features: Any = None) -> Numbers:
        """The names of the chosen columns."""
        support = self.get_support()
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)[support]

    def summary(self, level: float = 0.95) -> Summary:
        """The table of the least-squares fit of the chosen columns."""
        return self._fitted().best.summary(level)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


PARAMETERS = tuple(SubsetRegression().get_params())
