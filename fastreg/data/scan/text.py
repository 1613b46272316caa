"""Reads a CSV file: decides what its columns hold, then has several blocks parsed at a time."""

import codecs
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain, filterfalse, islice, zip_longest
from typing import Any

from fastreg.data.categories import Coded
from fastreg.data.columns import Column
from fastreg.data.frames import Frame
from fastreg.data.scan import blocks, cells, footers, forked
from fastreg.data.scan.cells import Kind
from fastreg.data.scan.dialect import Dialect, detect
from fastreg.data.scan.pipeline import in_order
from fastreg.data.scan.roles import Batch, Layout, Roles
from fastreg.data.scan.text_options import TextOptions

# polars spreads each block over its threads; several at once keep those busy between blocks.
BLOCKS_AT_ONCE, CELLS_AT_ONCE = 3, 4_000_000
BYTES_A_COLUMN, LARGEST_BLOCK_BYTES = 1 << 14, 64 << 20
GLANCE_CELLS, LOOK_CELLS, SAMPLE_VALUES, MOST_CELLS = 200, 2000, 1000, 2_000_000


def _blocks_at_once(first: bytes, dialect: Dialect, size: int) -> int:
    """None for a lone block, and fewer if cells are short: as text, each takes some 50 bytes."""
    if 8 * len(first) < blocks.BLOCK_BYTES or 0.99 * size < len(first) <= size:
        return 0
    start = first[:4096]
    n_cells = (1 + start.count(dialect.separator.encode())) * len(first) // len(start)
    return min(max(CELLS_AT_ONCE // n_cells, 1), BLOCKS_AT_ONCE)


class TextReader:
    """Reads the files of one pass. A column keeps the kind that it first showed."""

    def __init__(self, roles: Roles, options: TextOptions) -> None:
        self.roles, self.options = roles, options
        self.kinds: dict[str, Kind] = {}

    def read(self, opened: AbstractContextManager[Any], size: int) -> Iterator[Batch]:
        call = forked.caller()
        from fastreg.data.scan.parsing import LineError, Parser

        with opened as file:
            dialect, layout, lines = self._open(file)
            if (first := next(lines, None)) is None:
                return

            def parser_from(block: bytes, n_cells: int) -> Parser:
                learned = self._learn(block, dialect, layout, n_cells)
                return Parser(dialect, layout, *learned, self.roles, self.options)

            def parse(block: bytes) -> tuple[bytes, int, int, dict[int, Any]]:
                return (block, *call(parser.parse, block))

            n_threads, known, alone = _blocks_at_once(first, dialect, size), dict(self.kinds), []
            if not n_threads:
                # The full look would slow a small file, and a glance that errs fails to parse.
                with suppress(ValueError):
                    parser = parser_from(first, GLANCE_CELLS)
                    alone.append(parse(first))
            if not alone:
                self.kinds = known
                parser, lines = parser_from(first, LOOK_CELLS), chain(iter([first]), lines)
            kinds = parser.kinds
            names, line = [dialect.names[at] for at in kinds], dialect.n_lines + 1
            target = next(iter(layout.targets), None)
            is_watched = target is not None and self.options.skip_footer is None
            watch = footers.Watch(dialect, target or 0)
            parsed = in_order(parse, lines, n_threads)
            del first
            try:
                for block, n_lines, n_rows, columns in chain(alone, parsed):
                    line += n_lines
                    if is_watched:
                        watch.add(block, columns[watch.target])
                    found = [self._levelled(at, kinds[at], columns[at], parser) for at in kinds]
                    done = (size if file.closed else file.tell()) / size if size else None
                    yield layout.split(Frame("numpy", names, n_rows, found.__getitem__), done)
            except LineError as error:
                raise ValueError(f"line {line + error.args[0]:,}: {error.args[1]}") from None
            if is_watched:
                watch.check()

    def _open(self, file: Any) -> tuple[Dialect, Layout, Iterator[bytes]]:
        chunks = blocks.read_chunks(file, self.options.encoding)
        start = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        if b"\n" not in start:
            start, chunks = start.replace(b"\r", b"\n"), (c.replace(b"\r", b"\n") for c in chunks)
        dialect = detect(start, self.roles.expected_names, self.options)
        # A column without a name holds row labels, or follows a trailing separator.
        unnamed = [at for at, name in enumerate(dialect.names) if not name]
        layout = self.roles.place(dialect.names, unnamed, self.options.header)
        repeated, n = Counter(dialect.names[at] for at in layout.needed).most_common(1)[0]
        if n > 1:
            raise ValueError(f"several columns are named {repeated!r}")
        fewest_bytes = min(BYTES_A_COLUMN * len(dialect.names), LARGEST_BLOCK_BYTES)
        start = b"".join((b"\n", memoryview(start)[dialect.n_bytes :]))

        def is_quoted(data: bytes) -> bool:
            """Only text holds line breaks, so a file of numbers is spared the search."""
            has_text = any(self.kinds.get(name) != "number" for name in dialect.names)
            return has_text and blocks.has_quoted_fields(data, dialect.separator.encode())

        lines = blocks.whole_lines(start, chunks, is_quoted, fewest_bytes)
        if self.options.skip_footer:
            lines = footers.without_last_lines(lines, self.options.skip_footer)
        return dialect, layout, lines

    def _learn(
        self, block: bytes, dialect: Dialect, layout: Layout, n_cells: int
    ) -> tuple[dict[int, Kind], dict[int, Sequence[str]]]:
        """Each needed column's kind, and some cells of those that hold numbers."""
        missing, fitted = {*cells.MISSING, *self.options.na_values}, self.roles.fitted
        rows = dialect.rows(block)
        n_rows, n_sampled = (max(n // len(dialect.names), 10) for n in (n_cells, LOOK_CELLS))
        head = list(islice(rows, n_rows))
        glance = list(zip_longest(dialect.names, *head, fillvalue=""))

        def present(at: int, last: int) -> Iterator[str]:
            head.extend(islice(rows, max(last - len(head), 0)))
            found = (row[at].strip() for row in islice(head, n_rows, last) if len(row) > at)
            return (cell for cell in found if cell not in missing)

        kinds: dict[int, Kind] = {}
        numbers: dict[int, Sequence[str]] = {}
        places = {at: index for index, at in enumerate(layout.features)}
        for at in layout.needed:
            name, first = dialect.names[at], glance[at][1:]
            values = list(filterfalse(missing.__contains__, map(str.strip, first)))
            is_plain = cells.are_plain(values)
            if not is_plain or at in layout.categorical:
                values += present(at, min(SAMPLE_VALUES, 50 * n_sampled))
                values = values or list(
                    islice(present(at, MOST_CELLS // len(dialect.names)), SAMPLE_VALUES)
                )
            if at in layout.targets or at in layout.weights:
                kind = cells.numeric_kind(values)
            elif at in places and fitted is not None:
                category = fitted.categories.get(places[at])
                kind = cells.fitted_kind(category) if category else cells.numeric_kind(values)
            elif name in self.kinds:
                kind = self.kinds[name]
            elif at in layout.categorical or at not in places:
                kind = cells.category_kind(values)
            else:
                kind = "number" if is_plain else cells.kind_of(name, values)
            kinds[at] = kind
            if values:
                self.kinds[name] = kind
            if kind in ("number", "numbered"):
                numbers[at] = (
                    first if is_plain or kind == "numbered" else (*first, *values[:n_rows])
                )
        return kinds, numbers

    def _levelled(self, at: int, kind: Kind, column: Column, parser: Any) -> Column:
        """With levels in place of the cells' text."""
        if not isinstance(column, Coded):
            return column
        found: list[Any] = list(column.values)
        layout, fitted = parser.layout, self.roles.fitted
        if at in layout.features and at not in layout.categorical and fitted is None:
            cells.check_still_text(layout.features[at], found[:SAMPLE_VALUES])
        # A model that was fitted on a frame may have levels that are not tidy.
        index = list(layout.features).index(at) if fitted and at in layout.features else -1
        known = fitted.categories[index].slots if fitted and index >= 0 else ()
        markers = self.options.na_values
        return Coded(
            column.codes,
            [v if v in known else cells.level_of(v, kind, parser.decimal, markers) for v in found],
        )
