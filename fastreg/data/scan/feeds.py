"""Where batches come from, other than files and Dask."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from fastreg.data.arrays import is_sparse
from fastreg.data.frames import as_frame, known_frame
from fastreg.data.scan.gathering import BATCH_CELLS, rows_at_once, stack
from fastreg.data.scan.pipeline import read_ahead
from fastreg.data.scan.roles import Batch, Layout, Roles


class Feed(ABC):
    name: str
    rereadable = True
    # Whether rows with a missing number are dropped unless the user says otherwise.
    drops_missing = False
    was_read = False

    @abstractmethod
    def read(self, roles: Roles) -> Iterator[Batch]: ...


def count_rows(values: Any) -> int:
    return int(values.shape[0]) if hasattr(values, "shape") else len(values)


def check_lengths(n_rows: int, y: Any, weights: Any) -> None:
    for argument, values in (("y", y), ("sample_weight", weights)):
        if values is not None and count_rows(values) != n_rows:
            raise ValueError(f"{argument} has {count_rows(values):,} rows, but X has {n_rows:,}")


def row_ranges(X: Any) -> list[slice]:
    n_rows = count_rows(X)
    if is_sparse(X):
        step = max(BATCH_CELLS * n_rows // (X.nnz + n_rows + 1), 1)
    else:
        step = rows_at_once(len(X.dtype.names or ()) or math.prod(X.shape[1:]))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def cut(values: Any, rows: slice) -> Any:
    return None if values is None else getattr(values, "iloc", values)[rows]


def pieces(roles: Roles, X: Any, y: Any, weights: Any) -> Iterator[Batch]:
    """Slices of anything that is indexed like an array; a frame stays whole."""
    X = X.tocsr() if is_sparse(X) else X
    is_array = as_frame(X) is None and getattr(X, "shape", ()) != ()
    if not is_array or len(ranges := row_ranges(X)) < 2:
        yield roles.split(X[:] if is_array and not is_sparse(X) else X, y, weights)
        return
    check_lengths(count_rows(X), y, weights)
    for rows in ranges:
        batch = roles.split(X[rows], cut(y, rows), cut(weights, rows))
        yield batch._replace(done=rows.stop / count_rows(X))


class Arrays(Feed):
    """Arrays, memory maps and frames in memory; or arrays on disk, such as those of HDF5."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.name, self.arrays = type(X).__name__, (X, y, weights)

    def read(self, roles: Roles) -> Iterator[Batch]:
        return pieces(roles, *self.arrays)


class Batches(Feed):
    """The user's own batches, or a function that yields them afresh for each pass."""

    def __init__(self, batches: Iterable[Any] | Callable[[], Iterable[Any]]) -> None:
        self.name, self.batches = type(batches).__name__, batches
        self.rereadable = not isinstance(batches, Iterator)

    def read(self, roles: Roles) -> Iterator[Batch]:
        lends = not isinstance(self.batches, list | tuple)
        for parts, is_copy in stack(self._parts(roles)):
            for batch in pieces(roles, *parts, *[None] * (3 - len(parts))):
                yield batch._replace(done=None, is_lent=lends and not is_copy)

    def _parts(self, roles: Roles) -> Iterator[Sequence[Any]]:
        fewest = 1 if roles.targets or roles.predicts else 2
        for item in self.batches if isinstance(self.batches, Iterable) else self.batches():
            parts = item if isinstance(item, tuple | list) else (item,)
            if not fewest <= len(parts) <= 3:
                raise ValueError(
                    "each batch must be (X, y), (X, y, weights), or a frame with the column that "
                    f"target= names, but one is a {type(item).__name__}"
                    + (f" of {len(parts):,} items" if parts is item else "")
                )
            yield parts[:2] if len(parts) == 3 and parts[2] is None else parts


def place_in_arrow(roles: Roles, schema: Any) -> Layout:
    """pandas notes which columns are its index, and which numbers are levels of a category."""
    notes, names = schema.pandas_metadata or {}, schema.names
    index = notes.get("index_columns", ())
    layout = roles.place(names, [at for at, name in enumerate(names) if name in index])
    levelled = {c["name"] for c in notes.get("columns", ()) if c["pandas_type"] == "categorical"}
    found = {at: name for at, name in layout.features.items() if name in levelled}
    return layout if roles.fitted else layout._replace(categorical=layout.categorical | found)


class ArrowStream(Feed):
    """A record-batch reader, or anything that hands one out, such as a database query."""

    def __init__(self, source: Any) -> None:
        self.name, self.source = type(source).__name__, source
        self.rereadable = not hasattr(source, "read_next_batch")

    def read(self, roles: Roles) -> Iterator[Batch]:
        import pyarrow as pa

        reader = pa.RecordBatchReader.from_stream(self.source) if self.rereadable else self.source
        layout = place_in_arrow(roles, reader.schema)
        for batch in reader:
            yield layout.split(known_frame(batch.select(layout.needed)))


class ArrowDataset(Feed):
    """Its files are read one by one, since a scanner's reading ahead has no bound."""

    drops_missing = True

    def __init__(self, dataset: Any, name: str = "Dataset") -> None:
        self.name, self.dataset = name, dataset

    def read(self, roles: Roles) -> Iterator[Batch]:
        return read_ahead(self._read(roles))

    def _read(self, roles: Roles) -> Iterator[Batch]:
        from pyarrow.dataset import ParquetFileFragment, ParquetFragmentScanOptions

        schema = self.dataset.schema
        layout = place_in_arrow(roles, schema)
        try:
            fragments, is_filtered = list(self.dataset.get_fragments()), False
        except ValueError:
            # A filtered dataset lists no fragments, and only its own scanner applies the filter.
            fragments, is_filtered = [self.dataset], True
        for index, fragment in enumerate(fragments):
            options = {} if is_filtered else {"schema": schema}
            if isinstance(fragment, ParquetFileFragment):
                options["fragment_scan_options"] = ParquetFragmentScanOptions(pre_buffer=False)
            for batch in fragment.to_batches(
                columns=[schema.names[at] for at in layout.needed],
                batch_size=rows_at_once(len(layout.needed)),
                batch_readahead=1,
                fragment_readahead=1,
                **options,
            ):
                yield layout.split(known_frame(batch), index / len(fragments))


class PolarsQuery(Feed):
    name = "LazyFrame"

    def __init__(self, query: Any) -> None:
        self.query = query

    def read(self, roles: Roles) -> Iterator[Batch]:
        import polars as pl

        layout = roles.place(self.query.collect_schema().names())
        query = self.query.select(pl.nth(layout.needed))
        for frame in query.collect_batches(chunk_size=rows_at_once(len(layout.needed))):
            yield layout.split(known_frame(frame))
