"""Sizes batches, and joins small ones, since each pass over a batch has a fixed cost."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from fastreg.data.arrays import as_compressed_rows, as_scipy
from fastreg.data.categories import Coded
from fastreg.data.columns import as_pieces
from fastreg.data.frames import Frame
from fastreg.data.inputs import whole
from fastreg.data.scan.roles import Batch
from fastreg.data.schema import Category, Schema, sort_levels
from fastreg.data.source import Source
from fastreg.kernels.arrays import Flags, Numbers
from fastreg.kernels.table import CompressedRows

BATCH_CELLS = 1 << 21
FEWEST_CELLS = 1 << 18
MOST_CELLS = 1 << 24
MOST_WIDE_CELLS = 1 << 26
FEWEST_ROWS_A_PIECE = 2000
WIDEST_MATRIX = 1 << 14
# Fewer rows cannot tell a category with thousands of levels from an identifier.
ROWS_TO_JUDGE_TEXT = 20_000


def rows_at_once(n_columns: int) -> int:
    return max(BATCH_CELLS // max(n_columns, 1), 16)


def _cells_a_row(source: Source) -> float:
    table = source.table
    return 1 + table.n_features - table.n_sparse + table.n_stored / table.n_rows


def rows_worth_a_pass(source: Source) -> float:
    rows = FEWEST_CELLS / _cells_a_row(source)
    if source.schema.categories:
        return max(rows, min(ROWS_TO_JUDGE_TEXT, MOST_WIDE_CELLS / _cells_a_row(source)))
    return rows


def rows_worth_a_matrix(source: Source) -> float:
    """Enough to outweigh a result of p x p; and all the rows, if there are fewer than p."""
    p, cells = source.table.n_features, _cells_a_row(source)
    return max(
        min(16 * p * p, MOST_CELLS) / cells if p <= WIDEST_MATRIX else 0,
        min(source.schema.n_inputs, MOST_WIDE_CELLS / cells),
    )


def stack(batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], bool]]:
    """Copy runs of small NumPy arrays into large ones. Each batch comes with whether it is a copy.

    This spares the small ones a check each, and a second copy if their memory is only lent.
    """
    buffers: list[Numbers] = []
    n_rows, form, cells = 0, None, 2 * FEWEST_CELLS
    for parts in batches:
        size = len(parts[0]) if type(parts[0]) is np.ndarray and parts[0].ndim else 0
        plain = [
            (a.dtype, a.shape[1:])
            for a in parts
            if type(a) is np.ndarray and a.shape[:1] == (size,)
        ]
        if n_rows and (plain != form or len(parts) > len(plain) or n_rows + size > len(buffers[0])):
            yield [buffer[:n_rows] for buffer in buffers], True
            n_rows = 0
        if len(parts) > len(plain) or not 0 < parts[0].size < cells:
            yield parts, False
            continue
        if not n_rows:
            form, room = plain, size * -(-cells // sum(a.size for a in parts))
            buffers = [np.empty_like(a, shape=(room, *a.shape[1:])) for a in parts]
        for buffer, array in zip(buffers, parts, strict=True):
            buffer[n_rows : n_rows + size] = array
        n_rows += size
        if n_rows == len(buffers[0]):
            yield buffers, True
            n_rows = 0
    if n_rows:
        yield [buffer[:n_rows] for buffer in buffers], True


def in_one_order(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Each with its columns in the order of the first, if it has the same ones."""
    names: tuple[str, ...] = ()
    for batch in batches:
        if isinstance(X := batch.X, Frame) and X.is_named:
            names = names or X.names
            if names != X.names and set(names) == set(X.names):
                order = Schema(len(names), names).positions_in(Schema(len(names), X.names))
                chosen = tuple(X.names[int(at)] for at in batch.categorical)
                batch = batch._replace(X=X.select(order, list(names)), categorical=chosen)
        yield batch


def gather(sources: Iterable[Source], wanted: Callable[[Source], float]) -> Iterator[Source]:
    """Join runs of sources until they have the rows `wanted`. One that is everything says so."""
    run: list[Source] = []
    n_rows, enough, is_first, form = 0, 0.0, True, None
    for source in sources:
        form = (form or _form(run[0])) if run else None
        if run and _form(source) != form:
            yield join(run)
            run, n_rows, enough, is_first, form = [], 0, 0.0, False, None
        run.append(source)
        n_rows, enough = n_rows + source.table.n_rows, max(enough, wanted(source))
        if n_rows >= enough:
            yield join(run)
            run, n_rows, enough, is_first = [], 0, 0.0, False
    if run:
        last = join(run)
        last.is_everything = is_first
        yield last


def _form(source: Source) -> tuple[Any, ...]:
    schema = source.schema
    panels = (*source.features, None, *source.targets)
    return (
        (schema.names, schema.target_names, schema.n_inputs, source.weights is None),
        [
            type(p) if isinstance(p, Coded | CompressedRows | None) else _row_shape(p)
            for p in panels
        ],
    )


def _row_shape(panel: Any) -> tuple[int, ...]:
    return () if isinstance(panel, list) else panel.shape[1:]


def join(sources: Sequence[Source], copy: bool = False) -> Source:
    """The rows of sources of one form. With `copy`, even a single one shares no memory."""
    first = sources[0]
    if len(sources) == 1 and not copy:
        return first
    schema = first.schema
    if any(each.schema is not schema for each in sources) and schema.categories:
        categories = {
            index: _union([each.schema.categories[index] for each in sources])
            for index in schema.categories
        }
        schema = replace(schema, categories=categories)
    joined = Source(
        schema,
        sum(each.table.n_rows for each in sources),
        [_join(panels, copy) for panels in zip(*(each.features for each in sources), strict=True)],
        [_join(panels, copy) for panels in zip(*(each.targets for each in sources), strict=True)],
        _join([each.weights for each in sources], True),
        first.table.drop_missing,
        first.spare,
    )
    joined.first_row = first.first_row
    joined.groups = _join([each.groups for each in sources], True)
    return joined


def _union(parts: list[Category]) -> Category:
    if all(part.declared for part in parts):
        return reduce(Category.union, dict.fromkeys(parts))
    return Category(sort_levels(level for part in parts for level in part.levels))


def take(source: Source, chosen: Flags) -> Source:
    """Some rows of a source that is not sparse."""

    def part(panel: Any) -> Any:
        if isinstance(panel, Coded):
            return replace(panel, codes=panel.codes[chosen])
        return None if panel is None else whole(panel)[chosen]

    return Source(
        source.schema,
        int(chosen.sum()),
        list(map(part, source.features)),
        list(map(part, source.targets)),
        part(source.weights),
        source.drops_missing,
        source.spare,
    )


def _join(panels: Sequence[Any], copy: bool) -> Any:
    first = panels[0]
    if first is None:
        return None
    if isinstance(first, Coded):
        slots: dict[Any, int] = {}
        codes = []
        for panel in panels:
            lookup = [slots.setdefault(value, len(slots)) for value in panel.values]
            codes.append(np.array([*lookup, -1], np.int32)[panel.codes])
        return Coded(np.concatenate(codes), list(slots), all(panel.declared for panel in panels))
    if isinstance(first, CompressedRows):
        from scipy.sparse import vstack

        return as_compressed_rows(vstack([as_scipy(panel) for panel in panels], format="csr"))
    pieces = [piece for panel in panels for piece in (panel if type(panel) is list else [panel])]
    are_long = pieces[0].ndim == 1 and sum(map(len, pieces)) > FEWEST_ROWS_A_PIECE * len(pieces)
    return as_pieces(pieces) if are_long and not copy else np.concatenate(pieces)
