"""The data of a squared-loss fit, whether it came as rows or as a summary."""

from typing import Any, Literal, TypeAlias

from fastreg.data.faults import refuse_no_rows
from fastreg.data.options import check_choice, check_flag
from fastreg.data.source import ColumnNames, Missing, Source, Unknown, training_source
from fastreg.moments.accumulate import MOST_FEATURES, Summary, summarise, summarise_by_qr
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations
from fastreg.moments.moments import Moments

Route: TypeAlias = Literal["primal", "dual", "iterative"]

# A p x p factorisation is cheap whatever n is; and is affordable.
FEW_FEATURES = 256
LARGEST_EASY_FACTOR = 4096


class Problem:
    """Checks the arguments that every linear fit shares."""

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
    ) -> None:
        check_choice("unknown", unknown, ("average", "error"))
        self.fit_intercept = check_flag("fit_intercept", fit_intercept)
        self.unknown = unknown
        self.data: Source | Moments
        if isinstance(X, Moments):
            if y is not None or sample_weight is not None or categorical is not None:
                raise ValueError(
                    "a Moments already holds y, sample_weight and categorical; do not pass them"
                )
            self.data, self.weighted, self.drops_missing = X, X.weighted, X.drops_missing
        else:
            self.data = training_source(X, y, sample_weight, categorical, missing, exclude=exclude)
            self.weighted, self.drops_missing = sample_weight is not None, missing == "drop"
        self.schema = self.data.schema

    def rows(self, needed_by: str) -> Source:
        if isinstance(self.data, Moments):
            raise ValueError(f"{needed_by} needs the rows, and a Moments holds only their sums")
        return self.data

    def route(self, direct: bool = False) -> Route:
        """Factor X'X or XX', or neither. With `direct`, one of the two even if it is large."""
        if isinstance(self.data, Moments):
            return "primal"
        table = self.data.table
        n, p = table.n_rows, table.n_features
        if p <= FEW_FEATURES:
            return "primal"
        largest = LARGEST_EASY_FACTOR if table.n_sparse > p / 2 else MOST_FEATURES
        if min(n, p) > largest and not direct:
            return "iterative"
        return "dual" if n < p else "primal"

    def summary(self, by_qr: bool = False) -> Summary:
        if isinstance(self.data, Moments):
            return Summary(self.data.nonempty_sums())
        summary = summarise_by_qr(self.data) if by_qr else summarise(self.data)
        if not summary.sums.n_obs:
            refuse_no_rows(summary.sums.n_dropped, self.weighted)
        return summary

    def equations(self, summary: Summary, coding: Coding) -> Equations:
        if summary.equations is not None and self.fit_intercept and coding.features is None:
            return summary.equations
        return Equations.from_sums(summary.sums, self.fit_intercept, coding.features)
