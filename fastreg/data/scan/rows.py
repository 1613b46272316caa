"""A scan: the map-reduce over batches, wherever they come from."""

import operator
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from fastreg.data.categories import check_repeats
from fastreg.data.dates import check_not_dates
from fastreg.data.faults import UNNAMED_WEIGHTS, count_missing, refuse_no_rows
from fastreg.data.frames import Frame
from fastreg.data.scan.cluster import Partitions
from fastreg.data.scan.dated import DatedColumns
from fastreg.data.scan.feeds import Feed
from fastreg.data.scan.gathering import (
    ROWS_TO_JUDGE_TEXT,
    gather,
    in_one_order,
    join,
    rows_worth_a_matrix,
    rows_worth_a_pass,
)
from fastreg.data.scan.pipeline import Progress, in_order
from fastreg.data.scan.roles import Batch, Roles
from fastreg.data.schema import Schema
from fastreg.data.source import Source, matching_source, training_source
from fastreg.data.threads import get_num_threads, using_threads

T = TypeVar("T")

# Threads waste less on a batch each than on sharing one; but each batch takes memory.
BATCHES_AT_ONCE = 4
MOST_FEATURES_SIDE_BY_SIDE = 512


class Tally(NamedTuple):
    """What a pass has seen. `chosen` lists the inputs that the user declared categorical."""

    schema: Schema
    n_rows: int
    chosen: frozenset[int]

    def plus(self, other: "Tally") -> "Tally":
        schema = self.schema if self.schema == other.schema else self.schema.union(other.schema)
        return Tally(schema, self.n_rows + other.n_rows, self.chosen)

    def check_text(self) -> None:
        for index, category in self.schema.categories.items():
            if index not in self.chosen and not category.declared:
                name, levels = self.schema.input_names[index], category.levels
                check_not_dates(name, levels)
                check_repeats(name, len(levels), self.n_rows, levels[0])


class Reading(NamedTuple):
    """How the batches of one pass become sources. Under Dask, this goes to the workers."""

    roles: Roles
    drops_missing: bool
    spare: bool

    def source(self, batch: Batch) -> Source:
        schema, (X, y, weights) = self.roles.fitted, batch[:3]
        if y is None and not self.roles.predicts:
            raise ValueError("the scan has no target; name the column to fit with target=")
        if schema is None:
            missing: Any = "drop" if self.drops_missing else "error"
            source = training_source(
                X, y, weights, batch.categorical or None, missing, is_batch=True
            )
        else:
            source = matching_source(
                schema,
                X,
                *((None, None) if self.roles.predicts else (y, weights)),
                drop_missing=self.drops_missing,
                unknown=None if self.spare else "error",
                spare=self.spare,
            )
        source.groups = batch.groups
        return source

    def tally(self, source: Source, categorical: tuple[Any, ...]) -> Tally:
        schema = source.schema
        chosen = schema.categories if self.roles.fitted else categorical
        return Tally(schema, source.table.n_rows, frozenset(schema.find(c, "") for c in chosen))

    def apply(
        self, work: Callable[[Source, int], T], batch: Batch, first_row: int
    ) -> tuple[T, Tally] | None:
        """One partition's share of a `reduce`."""
        source = self.source(batch)
        if not source.table.n_rows:
            return None
        source.first_row, tally = first_row, self.tally(source, batch.categorical)
        if tally.n_rows >= ROWS_TO_JUDGE_TEXT:
            tally.check_text()
        return work(source, first_row), tally


def _merge_shares(
    merge: Callable[[T, T], T], first: tuple[T, Tally] | None, second: tuple[T, Tally] | None
) -> tuple[T, Tally] | None:
    if first is None or second is None:
        return first or second
    return merge(first[0], second[0]), first[1].plus(second[1])


class Scan:
    """Rows that are read a batch at a time. `fastreg.scan` makes one; pass it in place of X and y.

    Solvers use `batches` and `reduce`, which a `Source` in memory has as well.
    """

    def __init__(self, feed: Feed, roles: Roles, drops_missing: bool, progress: bool) -> None:
        self.feed, self.roles, self.drops_missing = feed, roles, drops_missing
        self.progress = progress
        self.weighted = roles.weights is not None  # or, after a pass, if the batches had weights
        self._seen: Tally | None = None
        self._missing: list[dict[str, int]] = []  # shared with scans derived from this one

    def __repr__(self) -> str:
        targets = ", ".join(map(repr, self.roles.targets))
        return f"Scan({self.feed.name}{f', target={targets}' if targets else ''})"

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("this needs the rows in memory, not a scan")

    def changed(self, drops_missing: bool = False, **roles: Any) -> "Scan":
        """The same rows, with other roles for their columns."""
        chosen, drops = replace(self.roles, **roles), self.drops_missing or drops_missing
        if (chosen, drops) == (self.roles, self.drops_missing):
            return self
        other = Scan(self.feed, chosen, drops, self.progress)
        other._missing = self._missing
        return other

    @property
    def rereadable(self) -> bool:
        return self.feed.rereadable

    def check_rereadable(self, needed_by: str) -> None:
        if not self.rereadable:
            raise ValueError(
                f"{needed_by} needs a second pass over the rows, but this {self.feed.name} can be "
                "read only once; scan a file, a list of batches, or a function that yields them"
            )

    def _begin(self, schema: Schema | None, spare: bool, predicts: bool = False) -> Reading:
        if self.feed.was_read:
            self.check_rereadable("using a scan again")
        self.feed.was_read = True
        roles = replace(self.roles, fitted=schema, predicts=predicts)
        return Reading(roles, self.drops_missing, spare)

    def _end(self, reading: Reading, seen: Tally | None) -> None:
        if seen is None and self._seen is not None:
            raise ValueError(
                f"this {self.feed.name} had {self._seen.n_rows:,} rows and now has none, so it "
                "can be read only once"
            )
        if seen is None and not reading.roles.predicts:
            refuse_no_rows(0, False)
        if seen is not None and reading.roles.fitted is None:
            seen.check_text()
            self._seen = seen

    def _sources(self, reading: Reading) -> Generator[Source, None, None]:
        categorical: tuple[Any, ...] = ()

        def read(progress: Progress) -> Iterator[Source]:
            nonlocal categorical
            dated = DatedColumns()
            for batch in in_one_order(self.feed.read(reading.roles)):
                source, categorical = reading.source(batch), batch.categorical
                progress.advance(source.table.n_rows, batch.done)
                if source.table.n_rows:
                    if isinstance(batch.X, Frame):
                        dated.check(batch.X, source)
                    self.weighted |= source.weighted
                    yield join([source], copy=batch.is_lent)

        seen: Tally | None = None
        with Progress(self.progress) as progress:
            for source in gather(read(progress), rows_worth_a_pass):
                tally = reading.tally(source, categorical)
                if seen is None and (source.is_everything or tally.n_rows >= ROWS_TO_JUDGE_TEXT):
                    tally.check_text()
                source.first_row = seen.n_rows if seen else 0
                seen = seen.plus(tally) if seen else tally
                yield source
        if seen is None and reading.roles.predicts:
            assert reading.roles.fitted is not None
            yield reading.source(Batch(np.empty((0, reading.roles.fitted.n_inputs))))
        self._end(reading, seen)

    def batches(self, schema: Schema | None = None, *, spare: bool = False) -> Iterator[Source]:
        """The rows in order, in batches that are never empty and may be kept.

        Each has its own schema, unless one is given. A level outside that is an error, or with
        `spare` goes in one more column.
        """
        return self._sources(self._begin(schema, spare))

    def new_rows(self, schema: Schema) -> Iterator[Source]:
        """The features alone, in batches that a model with this schema takes as X in `predict`."""
        return self._sources(self._begin(schema, True, predicts=True))

    def reduce(
        self,
        work: Callable[[Source, int], T],
        merge: Callable[[T, T], T],
        schema: Schema | None = None,
        *,
        spare: bool = False,
        numbered: bool = True,
    ) -> T:
        """Merge, in the order of the rows, `work(batch, number of its first row)` of each batch.

        Several `work` run at once, under Dask on the workers; `merge` must not change its
        arguments. Without `numbered`, rows may be numbered within their batch, to save a count.
        """
        reading = self._begin(schema, spare)
        if isinstance(self.feed, Partitions):
            with Progress(self.progress) as progress:
                share = self.feed.reduce(
                    reading.roles,
                    partial(reading.apply, work),
                    partial(_merge_shares, merge),
                    numbered,
                    progress,
                )
            self._end(reading, share and share[1])
            assert share is not None
            self.weighted |= self.feed.weights is not None
            return share[0]

        small = self._sources(reading)
        sources = gather(small, rows_worth_a_matrix)
        first = next(sources)
        n_threads = get_num_threads()
        is_narrow = first.table.n_features <= MOST_FEATURES_SIDE_BY_SIDE
        at_once = min(n_threads, BATCHES_AT_ONCE) if is_narrow and not first.is_everything else 1

        def run(source: Source) -> T:
            with using_threads(-(-n_threads // at_once)):
                return work(source, source.first_row)

        results = in_order(
            run, chain(iter([first]), sources), 0 if first.is_everything else at_once
        )
        del first
        try:
            total = next(results)
            for result in results:
                total = merge(total, result)
        finally:
            small.close()
        return total

    def full_schema(self) -> Schema:
        """The columns with all their levels. Unless they are known, this reads the rows."""
        if self._seen is not None:
            return self._seen.schema
        self.check_rereadable("knowing the columns beforehand")
        schema = next(self.batches()).schema
        if not schema.categories:
            return schema
        self.reduce(lambda source, first_row: None, lambda first, second: None, numbered=False)
        return self.full_schema()

    def missing_counts(self) -> dict[str, int]:
        """The number of missing values in each numeric column that has any.

        A least-squares fit counts them on its way; otherwise this reads the rows.
        """
        if not self._missing:
            self.note_missing(
                self.reduce(lambda source, _: count_missing(source), operator.add, numbered=False)
            )
        return dict(self._missing[0])

    def note_missing(self, counts: dict[str, int]) -> None:
        names = {UNNAMED_WEIGHTS: self.roles.weights} if isinstance(self.roles.weights, str) else {}
        self._missing[:] = [{names.get(name, name): count for name, count in counts.items()}]
