"""Finds the files that a path stands for, and reads each by its format."""

import glob
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastreg.data.frames import Frame
from fastreg.data.scan import columnar
from fastreg.data.scan.columnar import LARGEST_LOADED_BYTES, named
from fastreg.data.scan.feeds import ArrowDataset, Feed, check_lengths, cut, row_ranges
from fastreg.data.scan.pipeline import in_order
from fastreg.data.scan.roles import Batch, Roles
from fastreg.data.scan.text import TextReader
from fastreg.data.scan.text_options import TextOptions
from fastreg.data.threads import get_num_threads

SIGNATURES = {
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "Arrow",
    b"\x93NUMPY": "NumPy",
}
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
MOST_FILES_LOADED, RUNS_AT_ONCE = 16, 4


class Listed(NamedTuple):
    path: Path
    format: str
    size: int | None  # a pipe has none


def open_files(source: Any, y: Any, weights: Any, text: TextOptions) -> Feed:
    is_open = hasattr(source, "read") and not isinstance(source, os.PathLike)
    given = [] if is_open else source if isinstance(source, list | tuple) else [source]
    paths = [path for each in given for path in expand(each)]
    listed = list(map(_listed, paths))
    formats = {each.format for each in listed} or {"CSV"}
    if "CSV" not in formats:
        text.check_unused(f"{min(formats)} files")
    if formats == {"NumPy"}:
        return NumpyFiles(paths, y, weights)
    if y is not None or weights is not None or "NumPy" in formats:
        raise TypeError("target and weights must name columns, unless all the files are .npy")
    if is_open:
        return OpenFile(source, text)
    if formats == {"Parquet"} and len(given) == 1 and (top := Path(given[0]).expanduser()).is_dir():
        below = {part for path in paths for part in path.parts[len(top.parts) : -1]}
        if keys := {part.partition("=")[0] for part in below if "=" in part}:
            with named(top):
                return ArrowDataset(columnar.partitioned(top, paths, keys), repr(str(top)))
    return Files(listed, text)


def _walk(folder: Path) -> Iterator[Path]:
    """Its files by name, less those that are hidden or, like Spark's `_SUCCESS`, no data."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name[0] in "._":
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(folder / entry.name)
        elif entry.is_file():
            yield folder / entry.name


def expand(given: Any) -> list[Path]:
    path = Path(given).expanduser()
    if path.is_dir():
        files = list(_walk(path))
    elif path.exists():
        return [path]
    else:
        files = sorted(filter(Path.is_file, map(Path, glob.glob(str(path), recursive=True))))
    if not files:
        raise FileNotFoundError(f"found no file at {os.fspath(given)!r}")
    return files


def _listed(path: Path) -> Listed:
    if path.suffix.lower() in SPREADSHEETS:
        raise ValueError(f"{path} is a spreadsheet; save the sheet as CSV")
    if not stat.S_ISREG((status := path.stat()).st_mode):
        return Listed(path, "CSV", None)  # a look would consume it
    with open(path, "rb", buffering=0) as file:
        start = file.read(8)
    kind = next((name for magic, name in SIGNATURES.items() if start.startswith(magic)), "CSV")
    return Listed(path, kind, status.st_size)


def _describe(paths: list[Path]) -> str:
    return repr(str(paths[0])) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")


class Files(Feed):
    drops_missing = True

    def __init__(self, listed: list[Listed], text: TextOptions) -> None:
        self.listed, self.text = listed, text
        self.rereadable = all(each.size is not None for each in listed)
        self.name = _describe([each.path for each in listed]) if self.rereadable else "pipe"

    def read(self, roles: Roles) -> Iterator[Batch]:
        total, before = sum(each.size or 0 for each in self.listed), 0
        text = TextReader(roles, self.text)

        def read_each(run: Iterable[Listed], read: Callable[..., Iterator[Any]]) -> Iterator[Any]:
            """Batches or parts, with their progress through all the files."""
            nonlocal before
            for path, _, size in run:
                with named(path):
                    for each in read(path, size or 0):
                        done = (before + each.done * size) / total if size else None
                        yield each._replace(done=done)
                before += size or 0

        for kind, run in groupby(self.listed, lambda each: each.format):
            if kind == "CSV":
                yield from read_each(run, lambda path, size: text.read(path.open("rb"), size))
                continue
            reader = columnar.ColumnarReader(roles, len(self.listed) == 1)
            parts = read_each(run, reader.parquet if kind == "Parquet" else reader.arrow)
            threads = min(get_num_threads(), RUNS_AT_ONCE) if total > LARGEST_LOADED_BYTES else 0
            yield from in_order(columnar.read_run, columnar.runs_of_parts(parts), threads)


class OpenFile(Feed):
    """CSV text from a file object, in binary or text mode, which is left open."""

    name = "stream"
    drops_missing = True

    def __init__(self, file: Any, text: TextOptions) -> None:
        self.file, self.text, self.rereadable = file, text, file.seekable()
        self.start = file.tell() if self.rereadable else 0

    def read(self, roles: Roles) -> Iterator[Batch]:
        if self.rereadable:
            self.file.seek(self.start)
        return TextReader(roles, self.text).read(nullcontext(self.file), 0)


def _mapped(values: Any, loaded: dict[Path, Any]) -> Any:
    """A small file is loaded instead, once."""
    if not isinstance(values, str | os.PathLike):
        return values
    if (path := Path(values).expanduser()) in loaded:
        return loaded[path]
    is_small = len(loaded) < MOST_FILES_LOADED and path.stat().st_size <= LARGEST_LOADED_BYTES
    with named(path):
        array = np.asarray(np.load(path, mmap_mode=None if is_small else "r"))
    return loaded.setdefault(path, array) if is_small else array


class NumpyFiles(Feed):
    """Each batch maps its file anew, so that the pages already read leave this process."""

    def __init__(self, paths: list[Path], y: Any, weights: Any) -> None:
        self.name, self.paths, self.beside = _describe(paths), paths, (y, weights)

    def read(self, roles: Roles) -> Iterator[Batch]:
        mapped = partial(_mapped, loaded={})
        shapes = [mapped(path).shape for path in self.paths]
        if () in shapes:
            raise ValueError(f"{self.paths[shapes.index(())]} holds one number, not rows")
        total, before = sum(shape[0] for shape in shapes), 0
        check_lengths(total, *map(mapped, self.beside))
        for path, shape in zip(self.paths, shapes, strict=True):
            for rows in row_ranges(mapped(path)):
                X, span = mapped(path)[rows], slice(before + rows.start, before + rows.stop)
                if names := X.dtype.names:
                    X = Frame("numpy", list(names), len(X), [X[name] for name in names].__getitem__)
                batch = roles.split(X, *(cut(mapped(values), span) for values in self.beside))
                yield batch._replace(done=span.stop / total)
            before += shape[0]
