"""A basis that has seen the data, and the rows that it makes of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from typing import Any, Self, TypeVar

from fastreg.basis.rows import Rows, Wrapped, cut_rows, numeric_inputs, numeric_table
from fastreg.data.faults import check_values
from fastreg.data.inputs import Panel
from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.kernels.packer import read_block
from fastreg.kernels.table import Derived, Table

T = TypeVar("T")

# The limit of the cross-products; beyond it, few enough rows can still be expanded whole.
MOST_TERMS = 16_000
MOST_STORED_TERMS = 1_000_000
STORED_BYTES = 2 << 30
BLOCK_CELLS = 1 << 20
FEWEST_BLOCK_ROWS = 256


@dataclass
class Basis:
    """A recipe for an `Expansion`. `GridSearchCV` can vary its fields."""

    def learn(self, first: Source, rows: Rows) -> "Expansion":
        """`first` is the first batch of `rows`."""
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := sorted(set(params) - set(self.get_params())):
            raise ValueError(f"{type(self).__name__} has no parameter {unknown[0]!r}")
        vars(self).update(params)
        return self


def size_in_words(n_bytes: int) -> str:
    for power, unit in enumerate(("bytes", "kB", "MB", "GB", "TB", "PB")):
        if n_bytes < 1000 ** (power + 1):
            return f"{n_bytes / 1000**power:.3g} {unit}"
    return "over 1,000 PB"


def check_size(n_terms: int, rows: Rows, basis: object, sparse_bytes: int | None = None) -> None:
    """Refuse an expansion for which neither the cross-products nor the rows would fit."""
    if n_terms <= MOST_TERMS:
        return
    count = f"{n_terms:,}" if n_terms < 10**18 else "over 10^18"
    needs = f"their cross-products would take {size_in_words(16 * n_terms**2)}"
    if isinstance(rows, Source):
        stored = 8 * n_terms * rows.table.n_rows if sparse_bytes is None else sparse_bytes
        if stored <= STORED_BYTES and n_terms <= MOST_STORED_TERMS:
            return
        needs += f", and the expanded rows {size_in_words(stored)}"
    raise ValueError(
        f"{basis} makes {count} terms of these columns: {needs}. The limit is {MOST_TERMS:,} "
        f"terms, or up to {MOST_STORED_TERMS:,} whose rows are in memory and fit in 2 GB"
    )


def check_storage(n_rows: int, n_terms: int) -> None:
    if 8 * n_rows * n_terms > STORED_BYTES:
        raise ValueError(
            f"this fit needs the expanded matrix, of {n_rows:,} rows and {n_terms:,} terms, which "
            f"would take {size_in_words(8 * n_rows * n_terms)}; the limit is 2 GB"
        )


def numeric_names(schema: Schema) -> list[str]:
    names = [schema.input_names[index] for index in numeric_inputs(schema)]
    if not names:
        raise ValueError("X has no numeric column to expand")
    return names


@dataclass(frozen=True, eq=False, kw_only=True)
class Expansion:
    """Turns rows with the columns of `schema` into their categories, followed by the terms."""

    schema: Schema
    names: tuple[str, ...]

    def columns(self, inputs: Table, origin: Source | None) -> Derived:
        raise NotImplementedError

    def sparse_bytes(self, source: Source) -> int | None:
        """The size of the terms, if they are best stored as a sparse matrix."""
        return None

    def expand(self, source: Source) -> Source:
        """Unless they are sparse, the terms are computed whenever they are read."""
        return self.with_terms(source, self.columns(numeric_table(source, self.schema), source))

    def parts(self, source: Source) -> Iterator[Source]:
        """The expanded rows, in batches that take little memory."""
        yield self.expand(source)

    def blocks(self, source: Source) -> Iterator[Source]:
        """As `parts`, but each is `stored`."""
        n_rows = source.table.n_rows
        step = max(FEWEST_BLOCK_ROWS, BLOCK_CELLS // (len(self.names) + self.schema.n_inputs))
        for start in range(0, max(n_rows, 1), step):
            yield self.stored(cut_rows(source, start, min(start + step, n_rows)))

    def stored(self, source: Source) -> Source:
        """With the terms as a matrix, for solvers that read them column by column."""
        n_rows = source.table.n_rows
        derived = self.columns(numeric_table(source, self.schema), source)
        check_values(source, fitting=bool(source.targets))
        return self.with_terms(source, read_block(Table(n_rows, [derived]), 0, n_rows)[:, 1:])

    def with_terms(self, source: Source, terms: Any) -> Source:
        """The categories of `source`, and then this panel."""
        own, table = source.schema, source.table
        order = self.schema.positions_in(own)
        coded = [order[index] for index in sorted(self.schema.categories)]
        features: list[Panel] = [source.features[position] for position in coded]
        schema = replace(
            own,
            n_inputs=len(coded) + len(self.names),
            names=(*(own.input_names[position] for position in coded), *self.names),
            categories={index: own.categories[position] for index, position in enumerate(coded)},
        )
        # Solvers that read by column expect one matrix, or else a panel for each column.
        features += list(terms.T) if coded and not isinstance(terms, Derived) else [terms]
        expanded = Source(
            schema,
            table.n_rows,
            features,
            source.targets,
            source.weights,
            table.drop_missing,
            source.spare,
        )
        expanded.first_row = source.first_row
        return expanded


class ExpandedRows(Wrapped):
    """The scan of an expansion. Under Dask, the workers expand their own partitions."""

    def __init__(self, rows: Rows, expansion: Expansion) -> None:
        super().__init__(rows)
        self.expansion = expansion

    def batches(self, schema: Schema | None = None, *, spare: bool = False) -> Iterator[Source]:
        for source in self.rows.batches():
            for part in _checked_parts(self.expansion, source):
                yield from part.batches(schema, spare=spare)

    def reduce(
        self,
        work: Callable[[Source, int], T],
        merge: Callable[[T, T], T],
        schema: Schema | None = None,
        *,
        spare: bool = False,
        numbered: bool = True,
    ) -> T:
        layout = {"schema": schema, "spare": spare}
        each = partial(_reduce_parts, self.expansion, work, merge, layout)
        total = self.rows.reduce(each, merge, numbered=numbered)
        self.weighted = self.rows.weighted
        return total

    def full_schema(self) -> Schema:
        schema = self.rows.full_schema()
        self.check_rereadable("knowing the columns beforehand")
        return next(self.expansion.parts(next(self.rows.batches(schema)))).schema


def _checked_parts(expansion: Expansion, source: Source) -> Iterator[Source]:
    if source.drops_missing:
        check_values(source)  # an infinity could turn into NaN, and be dropped
    return expansion.parts(source)


def _reduce_parts(
    expansion: Expansion,
    work: Callable[[Source, int], T],
    merge: Callable[[T, T], T],
    layout: Mapping[str, Any],
    source: Source,
    _: int,
) -> T:
    parts = (laid for part in _checked_parts(expansion, source) for laid in part.batches(**layout))
    return reduce(merge, (work(part, part.first_row) for part in parts))
