"""Reads Parquet and Arrow files, in parts that may be read side by side."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fastreg.data.frames import known_frame
from fastreg.data.scan.feeds import place_in_arrow
from fastreg.data.scan.gathering import rows_at_once
from fastreg.data.scan.pipeline import read_ahead
from fastreg.data.scan.roles import Batch, Layout, Roles

BUFFER_BYTES, LARGEST_LOADED_BYTES = 1 << 14, 1 << 20
# Small parts are joined up to this share of a batch, but each may hold a file open.
JOINED_SHARE, MOST_PARTS = 1 / 4, 24
# Spark's timestamps would be read as nanoseconds, which wrap around after the year 2262.
TIMES = {"coerce_int96_timestamp_unit": "us"}


@contextmanager
def named(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, EOFError) as error:
        raise ValueError(f"{path}: {error}") from None


class Form(NamedTuple):
    """What files with one schema share."""

    layout: Layout
    names: list[str]
    text: list[str]
    is_joined: bool  # dictionaries of the file's own may have too narrow codes to be joined


class Part(NamedTuple):
    path: Path
    form: Form
    n_rows: int
    read: Callable[[], Any]
    done: float | None


def runs_of_parts(parts: Iterable[Part]) -> Iterator[list[Part]]:
    run: list[Part] = []
    n_rows = 0
    for part in parts:
        enough = JOINED_SHARE * rows_at_once(len(part.form.names)) * part.form.is_joined
        if run and (part.form is not run[0].form or part.n_rows > enough):
            yield run
            run, n_rows = [], 0
        run.append(part)
        if (n_rows := n_rows + part.n_rows) >= enough or len(run) == MOST_PARTS:
            yield run
            run, n_rows = [], 0
    if run:
        yield run


def read_run(run: list[Part]) -> Batch:
    import pyarrow as pa

    tables = []
    for part in run:
        with named(part.path):
            tables.append(part.read())
    with named(part.path):
        rows = pa.concat_tables(tables).combine_chunks() if run[1:] else tables[0]
        rows = rows if rows.schema.names == part.form.names else rows.select(part.form.names)
        return part.form.layout.split(known_frame(rows), part.done)


def _runs(sizes: list[int], wanted: int) -> Iterator[tuple[list[int], int]]:
    """Neighbouring row groups, and their rows: about those `wanted`, unless one group has more."""
    groups: list[int] = []
    n_rows = 0
    for group, size in enumerate(sizes):
        if n_rows and n_rows + size > wanted:
            yield groups, n_rows
            groups, n_rows = [], 0
        groups.append(group)
        n_rows += size
    if n_rows:
        yield groups, n_rows


class ColumnarReader:
    """Reads the files of one pass."""

    def __init__(self, roles: Roles, is_lone: bool) -> None:
        self.roles, self.is_lone = roles, is_lone
        self._last: tuple[Any, Form] | None = None

    def _form(self, schema: Any) -> Form:
        import pyarrow as pa

        if self._last is None or self._last[0] != schema:
            layout, names, dtypes = place_in_arrow(self.roles, schema), schema.names, schema.types
            kinds = {names[at]: dtypes[at].id for at in layout.needed}
            words = {pa.string().id, pa.large_string().id, pa.string_view().id}
            text = [name for name, kind in kinds.items() if kind in words]
            is_joined = pa.dictionary("int8", "string").id not in kinds.values()
            self._last = schema, Form(layout, [names[at] for at in layout.needed], text, is_joined)
        return self._last[1]

    def parquet(self, path: Path, size: int) -> Iterator[Part]:
        """A thread takes a run of small row groups. A large one is shared out by columns."""
        import pyarrow as pa
        from pyarrow.parquet import ParquetFile

        is_small = size <= LARGEST_LOADED_BYTES
        source = pa.BufferReader(path.read_bytes()) if is_small else pa.OSFile(str(path))
        # Otherwise whole row groups, or the whole file, are held at once.
        opened = partial(ParquetFile, source, pre_buffer=False, buffer_size=BUFFER_BYTES, **TIMES)
        file = opened()
        metadata, form = file.metadata, self._form(file.schema_arrow)
        columns = form.names if len(form.names) < metadata.num_columns else None
        opened = partial(opened, metadata=metadata, read_dictionary=form.text)

        def read(groups: list[int], is_all: bool) -> Any:
            own = file if is_all and not form.text else opened()  # threads cannot share one
            is_shared = is_all and self.is_lone and total > wanted / 16
            return own.read_row_groups(groups, columns, use_threads=is_shared)

        sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
        wanted, n_read, total = rows_at_once(len(form.names)), 0, metadata.num_rows
        for groups, n_rows in _runs(sizes, wanted):
            if (n_batches := round(n_rows / wanted)) < 2:
                n_read += n_rows
                step = partial(read, groups, n_rows == total)
                yield Part(path, form, n_rows, step, n_read / total)
                continue
            for rows in read_ahead(opened().iter_batches(-(-n_rows // n_batches), groups, columns)):
                n_read += len(rows)
                yield _ready(path, form, rows, n_read / total)

    def arrow(self, path: Path, size: int) -> Iterator[Part]:
        import pyarrow as pa

        with pa.OSFile(str(path)) as file:
            is_stream = file.read_at(6, 0) != b"ARROW1"
            file.seek(0)
            reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
            form, count = self._form(reader.schema), 0 if is_stream else reader.num_record_batches
            needed = form.layout.needed
            for at, rows in enumerate(reader if is_stream else map(reader.get_batch, range(count))):
                done = file.tell() / size if is_stream else (at + 1) / count
                yield _ready(path, form, rows.select(needed), done)


def _ready(path: Path, form: Form, batch: Any, done: float) -> Part:
    import pyarrow as pa

    return Part(path, form, len(batch), partial(pa.Table.from_batches, [batch]), done)


def partitioned(folder: Path, paths: list[Path], keys: set[str]) -> Any:
    """A data set with keys such as `year=2024`. Left alone, pyarrow casts all to the first file."""
    import pyarrow as pa
    from pyarrow import dataset as ds

    form = ds.ParquetFileFormat(**TIMES)
    opened = partial(ds.dataset, list(map(str, paths)), format=form, partition_base_dir=str(folder))
    schemas = [fragment.physical_schema for fragment in opened().get_fragments()]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    if not keys.issubset(schema.names):  # polars writes them in the files too
        found = opened(partitioning="hive").partitioning
        return opened(schema=pa.unify_schemas([schema, found.schema]), partitioning=found)
    return opened(schema=schema)
