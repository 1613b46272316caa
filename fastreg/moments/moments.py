"""The public summary of a data set."""

from typing import Any, Self

from fastreg.data.faults import refuse_no_rows
from fastreg.data.schema import Schema
from fastreg.data.source import ColumnNames, Missing, Source, training_source
from fastreg.kernels.arrays import Floats
from fastreg.moments.accumulate import check_width, summarise
from fastreg.moments.equations import Equations
from fastreg.moments.sums import Sums, merge_sums


class Moments:
    """Weighted means and cross-products of X and y: all that a least-squares fit needs.

    Its size depends on the number of columns alone. Pass it to a fitting function in place of X and
    y. Batches may have any size and come in any order, and a category may gain levels on the way.
    """

    def __init__(self) -> None:
        self._parts: tuple[Schema, Sums] | None = None
        self.weighted = False
        self.drops_missing = False

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        categorical: ColumnNames = None,
        missing: Missing = "error",
    ) -> Self:
        """Summarise a whole data set. The arguments are those of `ols`."""
        return cls._of(training_source(X, y, sample_weight, categorical, missing))

    @classmethod
    def _of(cls, source: Source) -> Self:
        moments = cls()
        moments._parts = source.schema, summarise(source).sums
        moments.weighted, moments.drops_missing = source.table.weighted, source.table.drop_missing
        return moments

    def update(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        categorical: ColumnNames = None,
        missing: Missing = "error",
    ) -> Self:
        """Add a batch of rows, in place, and return self. A refused batch changes nothing."""
        source = training_source(X, y, sample_weight, categorical, missing, is_batch=True)
        if source.table.n_rows:
            vars(self).update(vars(self.merge(self._of(source))))
        return self

    def merge(self, other: "Moments") -> Self:
        """A new summary of the rows of both. Neither is changed."""
        if not isinstance(other, Moments):
            raise TypeError(f"other must be a Moments, not {type(other).__name__}")
        merged = type(self)()
        merged.weighted = self.weighted or other.weighted
        merged.drops_missing = self.drops_missing or other.drops_missing
        merged._parts = self._parts or other._parts
        if self._parts and other._parts:
            schema = self.schema if self.schema == other.schema else self.schema.union(other.schema)
            merged._parts = schema, merge_sums([self._sums_in(schema), other._sums_in(schema)])
        return merged

    def _sums_in(self, schema: Schema) -> Sums:
        if schema == self.schema:
            return self.sums
        check_width(schema.starts[-1])
        return self.sums.spread_out(self.schema.features_in(schema), schema.starts[-1])

    @property
    def schema(self) -> Schema:
        return (self._parts or refuse_no_rows(0, False))[0]

    @property
    def sums(self) -> Sums:
        return (self._parts or refuse_no_rows(0, False))[1]

    def nonempty_sums(self) -> Sums:
        return self.sums if self.n_obs else refuse_no_rows(self.n_dropped, self.weighted)

    @property
    def n_obs(self) -> int:
        """The number of rows with a positive weight."""
        return self.sums.n_obs if self._parts else 0

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self.sums.n_dropped if self._parts else 0

    @property
    def total_weight(self) -> float:
        return self.sums.weight if self._parts else 0.0

    @property
    def names(self) -> tuple[str, ...]:
        """The features: each numeric column, and each level of each category."""
        return self.schema.feature_names

    @property
    def x_mean(self) -> Floats:
        return self.nonempty_sums().means[: self.sums.n_features]

    @property
    def y_mean(self) -> Any:
        return self.schema.per_target(self.nonempty_sums().means[self.sums.n_features :])

    @property
    def xtx(self) -> Floats:
        """X'WX about the means."""
        return Equations.from_sums(self.nonempty_sums(), centre=True).gram

    @property
    def xty(self) -> Any:
        """X'Wy about the means; one row for each target if there are several."""
        return self.schema.per_target(Equations.from_sums(self.nonempty_sums(), centre=True).cross)

    def __repr__(self) -> str:
        if not self._parts:
            return "Moments(empty)"
        return f"Moments({self.n_obs:,} rows, {self.schema.n_inputs:,} columns)"
