"""The data of a squared-loss fit, whether it came as rows or as a summary."""

from numbers import Integral
from typing import Any, Literal, TypeAlias

from fastreg.data.design import Design
from fastreg.data.faults import describe_missing, refuse_no_rows
from fastreg.data.options import check_choice, check_flag
from fastreg.data.scan import Scan, training_rows
from fastreg.data.source import ColumnNames, Missing, Source, Unknown, plain_source
from fastreg.data.splits import Folds
from fastreg.linear.fit import Reader, numeric_reader
from fastreg.moments.accumulate import (
    MOST_FEATURES,
    Summary,
    rough_summary,
    summarise,
    summarise_by_qr,
)
from fastreg.moments.coding import Coding, all_levels
from fastreg.moments.equations import Equations
from fastreg.moments.moments import Moments, read_scan
from fastreg.moments.running import MOST_KEPT_FEATURES, FewRows
from fastreg.moments.sums import Sums

Route: TypeAlias = Literal["primal", "dual", "iterative"]

# A p x p factorisation is cheap whatever n is; and is affordable.
FEW_FEATURES = 256
LARGEST_EASY_FACTOR = 4096
# An X is worth a copy with so few cells, dense or not; or if dense, with no longer side than this.
FEW_CELLS, FEW_SPARSE_CELLS, SHORT_SIDE = 150_000, 1 << 16, 640


class Problem:
    """Checks the arguments that every linear fit shares.

    A scan is read here, once, and leaves a `Moments` with the `folds` asked for. If a
    `second_pass` will follow, its name refuses a scan that cannot be read twice, before the first.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        fit_intercept: bool,
        categorical: ColumnNames,
        missing: Missing,
        unknown: Unknown,
        exclude: object = None,
        *,
        folds: Any = None,
        second_pass: str | None = None,
    ) -> None:
        check_choice("unknown", unknown, ("average", "error"))
        self.fit_intercept = fit_intercept is True or check_flag("fit_intercept", fit_intercept)
        self.unknown = unknown
        self.data: Source | Moments
        self.scan: Scan | None = None
        self.notes: tuple[str, ...] = ()  # for a summary
        if plain := plain_source(X, y, sample_weight, categorical, missing, exclude):
            self.data, self.schema = plain, plain.schema
            self.weighted, self.drops_missing = sample_weight is not None, False
            return
        if isinstance(X, Moments):
            if y is not None or sample_weight is not None or categorical is not None:
                raise ValueError(
                    "a Moments already holds y, sample_weight and categorical; do not pass them"
                )
            self.data = X
        else:
            rows = training_rows(X, y, sample_weight, categorical, missing, exclude=exclude)
            if isinstance(rows, Scan):
                if second_pass is not None:
                    rows.check_rereadable(second_pass)
                self.scan, dealt = rows, _scan_folds(folds, exclude)
                self.data = read_scan(rows, dealt, most_features=FEW_FEATURES)
                if counts := rows.missing_counts():
                    self.notes = (f"Missing values by column: {describe_missing(counts)}.",)
            else:
                self.data = rows
        self.weighted, self.drops_missing = self.data.weighted, self.data.drops_missing
        self.schema = self.data.schema

    def rows(self, needed_by: str) -> Source:
        if isinstance(self.data, Source):
            return self.data
        if self.scan is not None:
            raise ValueError(f"{needed_by} needs the rows in memory, and a scan keeps only sums")
        raise ValueError(f"{needed_by} needs the rows, and a Moments holds only their sums")

    def rows_again(self, needed_by: str) -> Source | Scan:
        """For a second pass, through `reduce`."""
        return self.rows(needed_by) if self.scan is None else self.scan

    def route(self, direct: bool = False) -> Route:
        """Factor X'X or XX', or neither. With `direct`, one of the two even if it is large."""
        if not isinstance(self.data, Source) or self.data.table.n_features <= FEW_FEATURES:
            return "primal"
        table = self.data.table
        n, p = table.n_rows, table.n_features
        largest = LARGEST_EASY_FACTOR if table.n_sparse > p / 2 else MOST_FEATURES
        if min(n, p) > largest and not direct:
            return "iterative"
        return "dual" if n < p else "primal"

    def few_rows(self, most_rows: float) -> FewRows | None:
        """A copy of the rows, if they are so few that it costs less than their sums."""
        if not (isinstance(self.data, Source) and 0 < self.data.table.n_rows <= most_rows):
            return None
        table = self.data.table
        n, width = table.n_rows, table.n_features + table.n_targets
        if table.n_sparse:
            return FewRows(self.data) if n * width <= FEW_SPARSE_CELLS else None
        return FewRows(self.data) if n * width <= FEW_CELLS or max(n, width) <= SHORT_SIDE else None

    def rough_summary(self) -> tuple[Summary, bool]:
        """For a penalised system that the caller will judge; also whether it is `summary()`."""
        source = self.data
        is_wide = isinstance(source, Source) and source.table.n_features > MOST_KEPT_FEATURES
        if is_wide and (rough := rough_summary(self.rows("this solver"))):
            return rough, False
        return self.summary(), True

    def summary(self, by_qr: bool = False, factored: bool = False) -> Summary:
        """With `factored`, the caller will factor the centred sums of all features, once."""
        if isinstance(self.data, Moments):
            return Summary(self.data.nonempty_sums())
        once = factored and self.data.table.n_features > MOST_KEPT_FEATURES
        summary = summarise_by_qr(self.data) if by_qr else summarise(self.data, None, once)
        if not summary.sums.n_obs:
            refuse_no_rows(summary.sums.n_dropped, self.weighted)
        return summary

    def all_levels(self, rows: Sums | Design) -> Coding:
        """The coding that suits a penalty."""
        return self.reader(rows).coding

    def reader(self, rows: Sums | Design | FewRows) -> Reader:
        """With the coding of `all_levels`."""
        if not self.schema.categories:
            return numeric_reader(self.schema, self.drops_missing, self.unknown)
        return Reader(all_levels(self.schema, rows.means), self.drops_missing, self.unknown)

    def equations(self, summary: Summary, coding: Coding) -> Equations:
        if summary.equations is not None and self.fit_intercept and coding.features is None:
            return summary.equations
        return Equations.from_sums(summary.sums, self.fit_intercept, coding.features)


def _scan_folds(cv: Any, groups: object) -> Folds | None:
    if cv is None or (isinstance(cv, str) and cv == "gcv"):
        return None
    if groups is not None or not isinstance(cv, Integral | Folds):
        raise ValueError(
            f"{f'cv={cv!r}' if groups is None else 'groups'} needs the rows in memory; a scan is "
            "cross-validated on a number of folds, or on a Folds"
        )
    return cv if isinstance(cv, Folds) else Folds(int(cv))
