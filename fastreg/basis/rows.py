"""What a basis needs of the rows before it can expand them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fastreg.data.categories import Coded
from fastreg.data.inputs import Panel
from fastreg.data.scan import Scan
from fastreg.data.scan.roles import Roles
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import CompressedRows, Table

T = TypeVar("T")
Rows: TypeAlias = Source | Scan

GOLDEN = 0x9E3779B97F4A7C15
ROWS_AT_ONCE = 1 << 14


class Wrapped(Scan):
    """A scan that changes the batches of other rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.roles, self._missing = rows, Roles(targets=("y",)), []
        self.weighted, self.drops_missing = rows.weighted, rows.drops_missing

    def __repr__(self) -> str:
        return repr(self.rows)

    def changed(self, drops_missing: bool = False, **roles: object) -> Scan:
        return self

    @property
    def rereadable(self) -> bool:
        return self.rows.rereadable

    def check_rereadable(self, needed_by: str) -> None:
        self.rows.check_rereadable(needed_by)


class Resumed(Wrapped):
    """A stream that can be read only once, with its first batch put back."""

    def __init__(self, rows: Scan, batches: Iterator[Source]) -> None:
        super().__init__(rows)
        self._batches: Iterator[Source] | None = batches

    def batches(self, schema: Schema | None = None, *, spare: bool = False) -> Iterator[Source]:
        batches, self._batches = self._batches, None
        for source in batches or self.rows.batches():
            yield source if schema is None else _rearranged(source, schema, spare)

    def reduce(
        self,
        work: Callable[[Source, int], T],
        merge: Callable[[T, T], T],
        schema: Schema | None = None,
        *,
        spare: bool = False,
        numbered: bool = True,
    ) -> T:
        return reduce(merge, (work(b, b.first_row) for b in self.batches(schema, spare=spare)))


def as_column(x: Any) -> Any:
    """A plain vector as a matrix, which needs fewer checks."""
    return x[:, None] if type(x) is np.ndarray and x.ndim == 1 else x


def peek(rows: Rows) -> tuple[Source, Rows]:
    """The first batch, and rows that still begin with it."""
    if isinstance(rows, Source):
        return rows, rows
    batches = rows.batches()
    first = next(batches)
    if first.is_everything:
        next(batches, None)  # lets the scan finish its checks
        return first, first
    return first, rows if rows.rereadable else Resumed(rows, chain([first], batches))


def numeric_inputs(schema: Schema) -> list[int]:
    return [index for index in range(schema.n_inputs) if index not in schema.categories]


def _features_in_order(source: Source, schema: Schema) -> list[Panel]:
    own = source.schema
    if own is schema:
        return source.features
    schema.union(own)  # says how they differ, if they do
    is_reordered = own.names and schema.names and own.names != schema.names
    return source.columns_in_order(schema) if is_reordered else source.features


def _rearranged(source: Source, schema: Schema, spare: bool) -> Source:
    table, features = source.table, _features_in_order(source, schema)
    other = Source(
        schema, table.n_rows, features, source.targets, source.weights, table.drop_missing, spare
    )
    other.first_row = source.first_row
    return other


def numeric_table(source: Source, schema: Schema) -> Table:
    """The numeric columns alone, in the order of `schema`."""
    panels = _features_in_order(source, schema)
    return Table(source.table.n_rows, [p for p in panels if not isinstance(p, Coded)])


def used_values(source: Source, schema: Schema, numbers: Integers) -> tuple[Floats, Integers]:
    """The numeric columns, and the numbers, of those of these rows that count in a fit."""
    table, count = source.table, len(numbers)
    values = read_block(numeric_table(source, schema), 0, count, rows=numbers)[:, 1:]
    is_used = np.isfinite(values).all(axis=1)
    if table.weighted or table.drop_missing:
        rest = Table(table.n_rows, source.targets, (), source.weights, table.drop_missing)
        is_used &= read_block(rest, 0, count, rows=numbers, weigh=True)[:, 0] > 0
    return (values, numbers) if is_used.all() else (values[is_used], numbers[is_used])


def quick_sample(source: Source, size: int) -> Floats:
    """Evenly spaced rows of the numeric columns."""
    n_rows = source.table.n_rows
    numbers = np.arange(min(size, n_rows)) * n_rows // min(size, n_rows)
    values = used_values(source, source.schema, numbers)[0]
    return values if 8 * len(values) >= len(numbers) else sample(source, source.schema, size)


def _sample_batch(
    schema: Schema, size: int, source: Source, first_row: int
) -> tuple[Floats, Integers]:
    n_rows = source.table.n_rows
    values, numbers = used_values(source, schema, np.arange(min(n_rows, ROWS_AT_ONCE)))
    kept = _keep_first(size, (values, first_row + numbers))
    for start in range(ROWS_AT_ONCE, n_rows, ROWS_AT_ONCE):
        numbers = np.arange(start, min(start + ROWS_AT_ONCE, n_rows))
        if len(kept[1]) == size:
            numbers = numbers[_ranks(first_row + numbers) < _ranks(kept[1]).max()]
        values, numbers = used_values(source, schema, numbers)
        kept = _keep_first(size, kept, (values, first_row + numbers))
    return kept


def _ranks(numbers: Integers) -> Integers:
    """An order of the row numbers whose every beginning is evenly spread."""
    return (numbers.astype(np.uint64) * np.uint64(GOLDEN)).view(np.int64)


def _keep_first(size: int, *parts: tuple[Floats, Integers]) -> tuple[Floats, Integers]:
    values, numbers = map(np.concatenate, zip(*parts, strict=True))
    if len(numbers) <= size:
        return values, numbers
    chosen = np.sort(np.argpartition(_ranks(numbers), size)[:size])
    return values.take(chosen, axis=0), numbers[chosen]


def sample(rows: Rows, schema: Schema, size: int) -> Floats:
    """Numeric columns of up to `size` rows, from one pass; the same however they are batched."""
    return rows.reduce(partial(_sample_batch, schema, size), partial(_keep_first, size))[0]


def row_order(values: Floats) -> tuple[Integers, Floats]:
    """The order that sorts the rows, by their first column and then the others; and those rows."""
    order = values[:, 0].argsort()
    ordered = values.take(order, axis=0)
    if values.shape[1] == 1 or (ordered[1:, 0] != ordered[:-1, 0]).all():
        return order, ordered
    order = np.lexsort(values.T[::-1])
    return order, values.take(order, axis=0)


def cut_rows(source: Source, start: int, stop: int) -> Source:
    table = source.table
    if stop - start == table.n_rows:
        return source

    def cut(panel: Any) -> Any:
        if isinstance(panel, Coded):
            return replace(panel, codes=panel.codes[start:stop])
        if isinstance(panel, np.ndarray):
            return panel[start:stop]
        if isinstance(panel, CompressedRows):
            starts = panel.row_starts[start : stop + 1]
            own = slice(starts[0], starts[-1])
            return CompressedRows(
                panel.values[own], panel.columns[own], starts - starts[0], panel.width
            )
        block = read_block(Table(table.n_rows, [panel]), start, stop)
        return block[:, 1] if isinstance(panel, list) else block[:, 1:]

    part = Source(
        source.schema,
        stop - start,
        list(map(cut, source.features)),
        list(map(cut, source.targets)),
        None if source.weights is None else cut(source.weights),
        table.drop_missing,
        source.spare,
    )
    part.first_row = source.first_row + start
    return part
