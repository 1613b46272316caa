"""The public summary of a data set."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any, NoReturn, Self

from fastreg.data.faults import count_missing, refuse_no_rows
from fastreg.data.scan import Scan, as_scan, is_streamed, training_rows
from fastreg.data.schema import Schema
from fastreg.data.source import ColumnNames, Missing, Source, training_source
from fastreg.data.splits import Folds
from fastreg.kernels.arrays import Floats
from fastreg.moments.accumulate import MOST_FEATURES, summarise
from fastreg.moments.equations import Equations
from fastreg.moments.folds import FoldSums, dealt_sums
from fastreg.moments.sums import Sums, merge_sums
from fastreg.storage import Saveable


class Moments(Saveable):
    """Weighted means and cross-products of X and y: all that a least-squares fit needs.

    Its size depends on the number of columns alone. Pass it to a fitting function in place of X and
    y. Batches may have any size and come in any order, and a category may gain levels on the way.

    With `folds`, a count or a `Folds`, each fold keeps its own sums, which allows cross-validation.
    Rows are dealt by their numbers, which start at `first_row` and run on from batch to batch.
    """

    folds: Folds | None
    first_row: int
    next_row: int
    weighted: bool
    drops_missing: bool
    _n_rows: int

    def __init__(self, folds: int | Folds | None = None, first_row: int = 0) -> None:
        if not isinstance(first_row, (int, Integral)) or not 0 <= first_row < 2**62:
            raise ValueError(f"first_row must be a row number, not {first_row!r}")
        self.folds = folds if folds is None or isinstance(folds, Folds) else Folds(folds)
        self.first_row = self.next_row = int(first_row)
        self.weighted = False
        self.drops_missing = False
        self._schema: Schema | None = None
        self._parts: list[Sums] = []
        self._total: Sums | None = None
        self._n_rows = 0

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        folds: int | Folds | None = None,
        categorical: ColumnNames = None,
        missing: Missing = "error",
    ) -> Self:
        """Summarise a whole data set, or a scan. The other arguments are those of `ols`."""
        empty, rows = cls(folds), training_rows(X, y, sample_weight, categorical, missing)
        if isinstance(rows, Scan):
            return empty.merge(summarise_scan(rows, empty.folds))
        return empty._take(rows)

    @classmethod
    def of_sums(
        cls, schema: Schema, parts: Sequence[Sums], weighted: bool, drops_missing: bool
    ) -> Self:
        """Wrap sums that are already made. Several parts become the folds."""
        moments = cls(len(parts) if len(parts) > 1 else None)
        moments._schema, moments._parts = schema, list(parts)
        moments.next_row = moments._n_rows = sum(part.n_obs + part.n_dropped for part in parts)
        moments.weighted, moments.drops_missing = weighted, drops_missing
        return moments

    def _take(self, source: Source) -> Self:
        """Fill an empty summary."""
        table = source.table
        if self.folds is None:
            self._parts = [summarise(source).sums]
        else:
            self._parts = dealt_sums(source, self.folds, self.next_row)
        self._schema, self._n_rows = source.schema, table.n_rows
        self.next_row += table.n_rows
        self.weighted, self.drops_missing = table.weighted, table.drop_missing
        return self

    def update(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        categorical: ColumnNames = None,
        missing: Missing = "error",
    ) -> Self:
        """Add a batch of rows, in place, and return self. A refused batch changes nothing."""
        if is_streamed(X):
            rows = as_scan(X, y, sample_weight, categorical, missing)
            added = summarise_scan(rows, self.folds, self.next_row)
        else:
            source = training_source(X, y, sample_weight, categorical, missing, is_batch=True)
            if not source.table.n_rows:
                return self
            added = Moments(self.folds, self.next_row)._take(source)
        vars(self).update(vars(self.merge(added)))
        return self

    def merge(self, other: "Moments") -> Self:
        """A new summary of the rows of both, fold by fold. Neither is changed."""
        if not isinstance(other, Moments):
            raise TypeError(f"other must be a Moments, not {type(other).__name__}")
        filled = [each for each in (self, other) if each._parts]
        if len(filled) == 2 and self.folds != other.folds:
            raise ValueError(f"cannot merge summaries with folds {self.folds} and {other.folds}")
        merged = type(self)(filled[0].folds if filled else self.folds or other.folds)
        merged.first_row = min(self.first_row, other.first_row)
        merged.weighted = self.weighted or other.weighted
        merged.drops_missing = self.drops_missing or other.drops_missing
        merged._n_rows = self._n_rows + other._n_rows
        merged.next_row = max(self.next_row, other.next_row, merged._n_rows)
        if len(filled) == 1:
            merged._schema, merged._parts = filled[0]._schema, filled[0]._parts
        elif filled:
            schema = self.schema if self.schema == other.schema else self.schema.union(other.schema)
            pairs = zip(self._parts_in(schema), other._parts_in(schema), strict=True)
            merged._schema, merged._parts = schema, [merge_sums(pair) for pair in pairs]
        return merged

    def _parts_in(self, schema: Schema) -> list[Sums]:
        if schema == self.schema:
            return self._parts
        check_room(schema, self.folds)
        features = self.schema.features_in(schema)
        return [part.spread_out(features, schema.starts[-1]) for part in self._parts]

    @property
    def schema(self) -> Schema:
        """The names of the columns, and the levels of the categories."""
        return self._schema or refuse_no_rows(0, False)

    @property
    def sums(self) -> Sums:
        """The cross-products of all folds together."""
        if self._total is None:
            self._total = merge_sums(self._parts or refuse_no_rows(0, False))
        return self._total

    def fold_sums(self, cv: Any = None) -> FoldSums:
        """The stored folds. `cv` may only repeat what they are."""
        self.nonempty_sums()
        if self.folds is None:
            raise ValueError(
                "this Moments holds no folds to cross-validate on; make it with folds=10, or pass "
                "the rows"
            )
        if not isinstance(cv, Integral | Folds | None) or cv not in (
            None,
            self.folds,
            self.folds.n_splits,
        ):
            raise ValueError(
                f"cv={cv!r} needs the rows; this Moments offers its {self.folds.n_splits} folds"
            )
        self.folds.check_rows(self._n_rows)
        return FoldSums.of_parts(self._parts)

    def nonempty_sums(self) -> Sums:
        """`sums`; an error that gives the reason if no row counts."""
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
        """The sum of the weights; without any, the number of rows."""
        return self.sums.weight if self._parts else 0.0

    @property
    def names(self) -> tuple[str, ...]:
        """The features: each numeric column, and each level of each category."""
        return self.schema.feature_names

    @property
    def x_mean(self) -> Floats:
        """The weighted mean of each feature."""
        return self.nonempty_sums().means[: self.sums.n_features]

    @property
    def y_mean(self) -> Any:
        """The weighted mean of y; one for each target if there are several."""
        return self.schema.per_target(self.nonempty_sums().means[self.sums.n_features :])

    @property
    def xtx(self) -> Floats:
        """X'WX about the means."""
        return Equations.from_sums(self.nonempty_sums(), centre=True).gram

    @property
    def xty(self) -> Any:
        """X'Wy about the means; one row for each target if there are several."""
        return self.schema.per_target(Equations.from_sums(self.nonempty_sums(), centre=True).cross)

    def _saved_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_total"}

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("this needs the rows, and a Moments holds only their sums")

    def __repr__(self) -> str:
        if not self._parts:
            return "Moments(empty)"
        folds = f", {self.folds.n_splits} folds" if self.folds else ""
        return f"Moments({self.n_obs:,} rows, {self.schema.n_inputs:,} columns{folds})"


def check_room(schema: Schema, folds: Folds | None) -> None:
    """Each fold keeps its own p x p sums, so the limit on p falls with their number."""
    n_parts = folds.n_splits if folds else 1
    p, most = schema.starts[-1], int(MOST_FEATURES / math.sqrt(n_parts))
    if p <= most:
        return
    message = f"X has {p:,} columns, counting each level of a category"
    if schema.categories:
        n_levels, index = max((len(c.levels), at) for at, c in schema.categories.items())
        message += f" ({schema.input_names[index]!r} has at least {n_levels:,} distinct values)"
    in_folds = f" in {n_parts} folds" if folds else ""
    raise ValueError(f"{message}; cross-products{in_folds} are limited to {most:,}")


def summarise_scan(scan: Scan, folds: Folds | None, first_row: int = 0) -> Moments:
    summary = read_scan(scan, folds, first_row)
    assert isinstance(summary, Moments)
    return summary


def read_scan(
    scan: Scan, folds: Folds | None, first_row: int = 0, most_features: float = math.inf
) -> Moments | Source:
    """One pass. Past `most_features`, rows that are smaller than their sums come back instead."""
    work = partial(_summarise_batch, folds, first_row, most_features)
    summary, missing = scan.reduce(work, _merge_batches, numbered=folds is not None)
    scan.note_missing(missing)
    if isinstance(summary, Moments) and not summary.n_obs and missing:
        refuse_no_rows(summary.n_dropped, summary.weighted, missing)
    return summary


def _summarise_batch(
    folds: Folds | None, offset: int, most_features: float, source: Source, first_row: int
) -> tuple[Any, Counter[str]]:
    table = source.table
    if source.is_everything and table.n_features > max(table.n_rows, most_features):
        return source, count_missing(source)
    check_room(source.schema, folds)
    moments = Moments(folds, offset + first_row)._take(source)
    is_complete = not any(part.n_dropped for part in moments._parts)
    return moments, Counter() if is_complete else count_missing(source)


def _merge_batches(
    first: tuple[Any, Counter[str]], second: tuple[Any, Counter[str]]
) -> tuple[Any, Counter[str]]:
    return first[0].merge(second[0]), first[1] + second[1]
