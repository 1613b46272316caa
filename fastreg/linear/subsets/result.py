"""What a search for subsets returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice
from fastreg.data.schema import Schema
from fastreg.data.source import Unknown
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.subsets.criteria import best_by
from fastreg.linear.fit import LinearFit, frozen
from fastreg.linear.ols import WeightType, ols
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.subsets.columns import (
    SubsetReader,
    count_coefficients,
    features_of,
    take_schema,
    take_sums,
)
from fastreg.linear.subsets.criteria import FORMULAS, Criteria
from fastreg.linear.summary import Summary, number, printable
from fastreg.moments.coding import References
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums
from fastreg.storage import Saveable

SELECTION_NOTE = (
    "These columns were selected on the same rows. The p-values and intervals ignore the "
    "selection, so they overstate the evidence."
)


class Subset(NamedTuple):
    """Positions and names of columns of X; the residual sum of their fit, and its rank."""

    columns: tuple[int, ...]
    names: tuple[str, ...]
    rss: float
    df: int

    @property
    def size(self) -> int:
        """The number of columns, where a category counts as one."""
        return len(self.columns)


class HeldOut(NamedTuple):
    """Mean squared error by size, or minus the score. `fold_errors` is (sizes, folds)."""

    sizes: Integers
    mean: Floats
    stderr: Floats
    fold_errors: Floats


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The sums of some `columns` of an X with the schema `whole`, and how to fit any of them."""

    whole: Schema
    columns: Integers
    sums: Sums
    fit_intercept: bool
    weighted: bool
    weight_type: WeightType
    drops_missing: bool
    unknown: Unknown
    reference: References  # by position in X

    def spread(self, fit: LinearFit) -> Floats:
        """One of its fits' coefficients, over every feature of X."""
        reader, starts = fit.reader, self.whole.starts
        assert isinstance(reader, SubsetReader)
        coefs, features = np.zeros(starts[-1]), features_of(starts, np.array(reader.columns, int))
        coefs[reader.coding.select(features)] = fit.coefs[0]
        return coefs

    def fit(self, columns: tuple[int, ...]) -> OLSResult:
        places = np.array(columns, np.int64)
        if len(self.columns) < self.whole.n_inputs:
            if absent := set(columns).difference(self.columns.tolist()):
                raise ValueError(
                    f"column {self.whole.input_names[min(absent)]!r} is in none of the subsets "
                    "that were found, and this search kept the sums of no other columns; fit it "
                    "with ols, or search a Moments, which has them all"
                )
            places = np.searchsorted(self.columns, places)
        schema = take_schema(self.whole, self.columns)
        sums = take_sums(self.sums, schema, places)
        levels = self.reference or {}
        fit = ols(
            Moments.of_sums(take_schema(schema, places), [sums], self.weighted, self.drops_missing),
            fit_intercept=self.fit_intercept,
            weight_type=self.weight_type,
            reference={at: levels[j] for at, j in enumerate(columns) if j in levels} or None,
        )
        reader = SubsetReader(
            fit.reader.coding,
            self.drops_missing,
            self.unknown,
            columns=columns,
            whole=self.whole,
        )
        # No one else has seen the fit yet.
        vars(fit).update(reader=reader, notes=(*fit.notes, SELECTION_NOTE))
        return fit


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SubsetResult(Saveable):
    """The subsets that `best_subset` found by its `method`, and the one that it chose.

    `ranked[k]` lists the subsets of k columns, best first; `chosen` is that of `criterion`.
    `held_out` has the errors of each size after `cv` or `validation`.
    `optimal` says that an exhaustive search finished. If it did not, no subset has a residual sum
    below `rss_bounds[k]`, or improves on one that was found by more than the share `gap` of it.
    """

    ranked: dict[int, tuple[Subset, ...]]
    chosen: Subset
    method: str
    criterion: str
    optimal: bool
    gap: float | None
    rss_bounds: dict[int, float] | None
    held_out: HeldOut | None
    criteria: Criteria
    shortlist: Shortlist

    @cached_property
    def subsets(self) -> dict[int, tuple[int, ...]]:
        """By size, the positions in X of the best subset's columns."""
        return {size: subsets[0].columns for size, subsets in self.ranked.items()}

    @cached_property
    def names(self) -> dict[int, tuple[str, ...]]:
        """By size, the names of the best subset's columns."""
        return {size: subsets[0].names for size, subsets in self.ranked.items()}

    @cached_property
    def rss(self) -> dict[int, float]:
        """By size, the best subset's weighted residual sum of squares."""
        return {size: subsets[0].rss for size, subsets in self.ranked.items()}

    @cached_property
    def r2(self) -> dict[int, float]:
        """By size, the best subset's R²."""
        total = self.criteria.total_squares or np.nan
        return {size: 1 - rss / total for size, rss in self.rss.items()}

    @property
    def size(self) -> int:
        """The number of columns, where a category counts as one."""
        return self.chosen.size

    @cached_property
    def best(self) -> OLSResult:
        """The fit of the chosen columns. It predicts from all the columns, or from only those."""
        return self.shortlist.fit(self.chosen.columns)

    @cached_property
    def _plane(self) -> Floats:
        """The intercept of `best`, then its coefficients over every feature of X."""
        return frozen(np.append(self.best.intercepts, self.shortlist.spread(self.best)))

    def predict(self, X: Any, *args: Any, **options: Any) -> Any:
        """The predictions of `best`, with the arguments of `OLSResult.predict`."""
        return self.best.predict(X, *args, **options)

    def summary(self, level: float = 0.95) -> Summary:
        """The table of the coefficients of `best`."""
        return self.best.summary(level)

    def _criteria_for(self, criterion: str) -> Criteria:
        """Only Cp needs the model with every column, which may cost far more than the search."""
        kept, known = self.shortlist, self.criteria
        if criterion != "cp" or self.criterion == "cp":
            return known
        schema = take_schema(kept.whole, kept.columns)
        if count_coefficients(schema, kept.fit_intercept) < known.n_candidates:
            return known
        full = kept.fit(tuple(kept.columns.tolist()))
        return known.with_noise_of(full.rss, full.df_model)

    def best_by(self, criterion: str) -> Subset:
        """The subset that a criterion prefers, among those that were kept."""
        check_choice("criterion", criterion, FORMULAS)
        kept_every_size = self.method != "exhaustive" or self.rss_bounds is not None
        if not kept_every_size and criterion != self.criterion:
            raise ValueError(
                f"the search kept only the best by {self.criterion}, which need not include the "
                f"best by {criterion}; search with criterion=None or {criterion!r}"
            )
        listed = [subset for subsets in self.ranked.values() for subset in subsets]
        return best_by(self._criteria_for(criterion), criterion, [self.chosen, *listed])

    def model(self, which: int | str | Subset | Iterable[int | str]) -> OLSResult:
        """The fit of the best subset of a size; or by a criterion; or of these columns."""
        if isinstance(which, str):
            which = self.best_by(which)
        elif isinstance(which, int | np.integer):
            if which not in self.ranked:
                raise ValueError(f"the search kept the sizes {list(self.ranked)}, but not {which}")
            which = self.ranked[which][0]
        columns = which.columns if isinstance(which, Subset) else which
        find = self.shortlist.whole.find
        return self.shortlist.fit(tuple(sorted({find(column, "model") for column in columns})))

    def scores(self, criterion: str | None = None) -> dict[int, float]:
        """A criterion's value for each size; by default, of the one that chose."""
        if criterion in (None, self.criterion) and self.held_out is not None:
            return dict(zip(self.held_out.sizes.tolist(), self.held_out.mean.tolist(), strict=True))
        if criterion is None:
            criterion = self.criterion
        check_choice("criterion", criterion, (*FORMULAS, "rss", "r2"))
        if criterion in ("rss", "r2"):
            return dict(getattr(self, criterion))
        df = np.array([subsets[0].df for subsets in self.ranked.values()])
        rss = np.array(list(self.rss.values()))
        values = self._criteria_for(criterion).values(criterion, rss, df)
        return dict(zip(self.ranked, values.tolist(), strict=True))

    def _status(self) -> str:
        if self.optimal:
            return "proven optimal"
        return "not proven optimal" + (f": gap {self.gap:.2%}" if self.gap else "")

    def __repr__(self) -> str:
        chosen = f"{self.size} of {self.shortlist.whole.n_inputs:,} columns by {self.criterion}"
        return f"SubsetResult({self.method}, {chosen}, {self._status()})"

    def __str__(self) -> str:
        """A table of the sizes, with the change from each subset to the next."""
        lines, scores = (
            [repr(self), f"  size  R-squared  {self.criterion:>11}  change"],
            self.scores(),
        )
        before: tuple[str, ...] = ()
        for size, names in self.names.items():
            moves = [f"+{name}" for name in names if name not in before]
            moves += [f"-{name}" for name in before if name not in names]
            mark = "*" if names == self.chosen.names else " "
            figures = f"{size:4}  {self.r2[size]:9.4f}  {number(scores[size], 6):>11}"
            lines.append(f"{mark} {figures}  {printable(' '.join(moves))}".rstrip())
            before = names
        return "\n".join(lines)
