"""Finds the files that a path stands for, and reads each by its format."""

import glob
import os
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from fastreg.data.frames import Frame, known_frame
from fastreg.data.scan.dialect import Dialect
from fastreg.data.scan.feeds import (
    ArrowDataset,
    Feed,
    check_lengths,
    cut,
    place_in_arrow,
    row_ranges,
)
from fastreg.data.scan.gathering import rows_at_once
from fastreg.data.scan.pipeline import read_ahead
from fastreg.data.scan.roles import Batch, Roles
from fastreg.data.scan.text import TextReader
from fastreg.data.scan.text_options import TextOptions

SIGNATURES = {
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "Arrow",
    b"\x93NUMPY": "NumPy",
}
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_BUFFER_BYTES = 1 << 14


def open_files(source: Any, y: Any, weights: Any, text: TextOptions) -> Feed:
    is_open = hasattr(source, "read") and not isinstance(source, os.PathLike)
    given = [] if is_open else source if isinstance(source, list | tuple) else [source]
    paths = [path for each in given for path in expand(each)]
    formats = {_format(path) for path in paths} or {"CSV"}
    if "CSV" not in formats:
        text.check_unused(f"{min(formats)} files")
    if formats == {"NumPy"}:
        return NumpyFiles(paths, y, weights)
    if y is not None or weights is not None or "NumPy" in formats:
        raise TypeError("target and weights must name columns, unless all the files are .npy")
    if is_open:
        return OpenFile(source, text)
    folder = Path(given[0]).expanduser()
    is_folder = formats == {"Parquet"} and len(given) == 1 and folder.is_dir()
    if is_folder and any("=" in str(path.parent.relative_to(folder)) for path in paths):
        from pyarrow.dataset import dataset

        return ArrowDataset(dataset(folder, partitioning="hive"), repr(str(folder)))
    return Files(paths, text)


def expand(given: Any) -> list[Path]:
    path = Path(given).expanduser()
    if path.is_dir():
        found = [
            each
            for each in path.rglob("*")
            if not any(part[0] in "._" for part in each.relative_to(path).parts)
        ]
    elif path.exists():
        return [path]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))
    if not (files := sorted(each for each in found if each.is_file())):
        raise FileNotFoundError(f"found no file at {os.fspath(given)!r}")
    return files


def _format(path: Path) -> str:
    if path.suffix.lower() in SPREADSHEETS:
        raise ValueError(f"{path} is a spreadsheet; save the sheet as CSV")
    if not path.is_file():
        return "CSV"  # a pipe, which a look would consume
    with path.open("rb") as file:
        start = file.read(8)
    return next((name for magic, name in SIGNATURES.items() if start.startswith(magic)), "CSV")


def _describe(paths: list[Path]) -> str:
    return repr(str(paths[0])) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")


class Files(Feed):
    drops_missing = True

    def __init__(self, paths: list[Path], text: TextOptions) -> None:
        self.paths, self.text = paths, text
        self.rereadable = all(path.is_file() for path in paths)
        self.name = _describe(paths) if self.rereadable else "pipe"
        self.dialects: dict[int, Dialect] = {}

    def read(self, roles: Roles) -> Iterator[Batch]:
        sizes = [path.stat().st_size for path in self.paths]
        total, before, reader = sum(sizes), 0, TextReader(roles, self.text, self.dialects)
        for path, size in zip(self.paths, sizes, strict=True):
            if (kind := _format(path)) == "CSV":
                batches = reader.read(path.open("rb"), size)
            else:
                batches = read_ahead((_parquet if kind == "Parquet" else _arrow)(path, roles))
            try:
                for batch in batches:
                    done = None if batch.done is None else (before + batch.done * size) / total
                    yield batch._replace(done=done)
            except (ValueError, OSError, EOFError) as error:
                raise ValueError(f"{path}: {error}") from None
            before += size


class OpenFile(Feed):
    """CSV text from a file object, in binary or text mode, which is left open."""

    name = "stream"
    drops_missing = True

    def __init__(self, file: Any, text: TextOptions) -> None:
        self.file, self.text, self.rereadable = file, text, file.seekable()
        self.start = file.tell() if self.rereadable else 0
        self.dialects: dict[int, Dialect] = {}

    def read(self, roles: Roles) -> Iterator[Batch]:
        if self.rereadable:
            self.file.seek(self.start)
        return TextReader(roles, self.text, self.dialects).read(nullcontext(self.file), 0)


def _parquet(path: Path, roles: Roles) -> Iterator[Batch]:
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    schema = metadata.schema.to_arrow_schema()
    layout = place_in_arrow(roles, schema)
    fields = [schema.field(at) for at in layout.needed]
    with parquet.ParquetFile(
        path,
        metadata=metadata,
        read_dictionary=[field.name for field in fields if "string" in str(field.type)[:12]],
        # Otherwise whole row groups, or the whole file, are held at once.
        pre_buffer=False,
        buffer_size=PARQUET_BUFFER_BYTES,
    ) as file:
        names, n_rows = [field.name for field in fields], 0
        for groups, size in _runs(metadata, rows_at_once(len(names))):
            for batch in file.iter_batches(size, groups, names):
                n_rows += len(batch)
                yield layout.split(known_frame(batch.select(names)), n_rows / metadata.num_rows)


def _runs(metadata: Any, wanted: int) -> list[tuple[list[int], int]]:
    """Row groups, and the size of their batches. A batch that spans two costs a copy."""
    sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
    if 4 * metadata.num_rows < wanted * len(sizes):
        return [(list(range(len(sizes))), wanted)]
    return [([at], -(-n // max(round(n / wanted), 1))) for at, n in enumerate(sizes) if n]


def _arrow(path: Path, roles: Roles) -> Iterator[Batch]:
    import pyarrow as pa

    with pa.OSFile(str(path)) as file:
        is_stream = file.read_at(6, 0) != b"ARROW1"
        file.seek(0)
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        layout = place_in_arrow(roles, reader.schema)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        for index, batch in enumerate(batches, 1):
            done = file.tell() / file.size() if is_stream else index / reader.num_record_batches
            yield layout.split(known_frame(batch.select(layout.needed)), done)


def _mapped(values: Any) -> Any:
    if not isinstance(values, str | os.PathLike):
        return values
    try:
        return np.asarray(np.load(Path(values).expanduser(), mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"{values}: {error}") from None


class NumpyFiles(Feed):
    """Each batch maps its file anew, so that the pages already read leave this process."""

    def __init__(self, paths: list[Path], y: Any, weights: Any) -> None:
        self.name, self.paths, self.beside = _describe(paths), paths, (y, weights)

    def read(self, roles: Roles) -> Iterator[Batch]:
        shapes = [_mapped(path).shape for path in self.paths]
        if () in shapes:
            raise ValueError(f"{self.paths[shapes.index(())]} holds one number, not rows")
        total, before = sum(shape[0] for shape in shapes), 0
        check_lengths(total, *map(_mapped, self.beside))
        for path, shape in zip(self.paths, shapes, strict=True):
            for rows in row_ranges(_mapped(path)):
                X, span = _mapped(path)[rows], slice(before + rows.start, before + rows.stop)
                if names := X.dtype.names:
                    X = Frame("numpy", list(names), len(X), [X[name] for name in names].__getitem__)
                batch = roles.split(X, *(cut(_mapped(values), span) for values in self.beside))
                yield batch._replace(done=span.stop / total)
            before += shape[0]
