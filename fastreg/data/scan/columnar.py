"""Reads Parquet and Arrow files, as steps that each give a batch and may run side by side."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from fastreg.data.frames import known_frame
from fastreg.data.scan.feeds import place_in_arrow
from fastreg.data.scan.gathering import rows_at_once
from fastreg.data.scan.pipeline import read_ahead
from fastreg.data.scan.roles import Batch, Roles

Step: TypeAlias = Callable[[], Batch]

BUFFER_BYTES = 1 << 14


def ready(batch: Batch) -> Step:
    return lambda: batch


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


def _parquet(path: Path, roles: Roles) -> Iterator[Step]:
    """A thread takes a run of small row groups. A large one is shared out by columns."""
    import pyarrow as pa
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
    layout = place_in_arrow(roles, schema)
    all_names, dtypes = schema.names, schema.types
    names = [all_names[at] for at in layout.needed]
    text = {pa.string().id, pa.large_string().id, pa.string_view().id}
    opened = partial(
        parquet.ParquetFile,
        path,
        metadata=metadata,
        read_dictionary=[all_names[at] for at in layout.needed if dtypes[at].id in text],
        # Otherwise whole row groups, or the whole file, are held at once.
        pre_buffer=False,
        buffer_size=BUFFER_BYTES,
    )

    def as_batch(rows: Any, n_read: int) -> Batch:
        rows = rows if rows.schema.names == names else rows.select(names)
        return layout.split(known_frame(rows), n_read / metadata.num_rows)

    def read(groups: list[int], n_read: int, is_alone: bool) -> Batch:
        with opened() as file:
            return as_batch(file.read_row_groups(groups, names, use_threads=is_alone), n_read)

    def in_batches(groups: list[int], size: int) -> Iterator[Any]:
        with opened() as file:
            yield from file.iter_batches(size, groups, names)

    sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
    wanted, n_read = rows_at_once(len(names)), 0
    for groups, n_rows in _runs(sizes, wanted):
        if (n_batches := round(n_rows / wanted)) < 2:
            n_read += n_rows
            yield partial(read, groups, n_read, n_rows == metadata.num_rows > wanted / 16)
            continue
        for rows in read_ahead(in_batches(groups, -(-n_rows // n_batches))):
            n_read += len(rows)
            yield ready(as_batch(rows, n_read))


def _arrow(path: Path, roles: Roles) -> Iterator[Step]:
    import pyarrow as pa

    with pa.OSFile(str(path)) as file:
        is_stream = file.read_at(6, 0) != b"ARROW1"
        file.seek(0)
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        layout = place_in_arrow(roles, reader.schema)
        needed = layout.needed
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        for index, batch in enumerate(batches, 1):
            done = file.tell() / file.size() if is_stream else index / reader.num_record_batches
            yield ready(layout.split(known_frame(batch.select(needed)), done))


READERS = {"Parquet": _parquet, "Arrow": _arrow}
