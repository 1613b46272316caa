"""Parses the blocks of a CSV file with polars, several at a time."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import polars as pl

from fastreg.data.categories import Coded
from fastreg.data.columns import READERS, Column
from fastreg.data.frames import Frame
from fastreg.data.scan import blocks, cells
from fastreg.data.scan.cells import FLAGS, MISSING, Kind
from fastreg.data.scan.dialect import Dialect, detect
from fastreg.data.scan.pipeline import in_order
from fastreg.data.scan.roles import Batch, Layout, Roles
from fastreg.data.scan.text_options import TextOptions

# polars spreads each block over its threads; several at once keep those busy between blocks.
BLOCKS_AT_ONCE = 4
BYTES_A_COLUMN, LARGEST_BLOCK_BYTES = 1 << 14, 64 << 20
GLANCE_CELLS, SAMPLE_VALUES = 4000, 1000
NUMERIC = ("number", "flag")
TYPES = {"number": pl.Float64, "flag": pl.Boolean}
# One column past the header's, which polars fills only in a row that has too many fields.
OVERFLOW = "overflow"
BAD_QUOTE = 'a quotation mark is unclosed, or is inside a field and not written ""'
THREE_DECIMALS = re.compile(rb"\.\d{3}\b")
# This module is imported when the first file is read.
FIRST_PROCESS = os.getpid()


class LineError(ValueError):
    """Its arguments are the line within the block, from 0, and the cause."""


class TextReader:
    """Reads the files of one pass. A column keeps the kind that it first showed."""

    def __init__(self, roles: Roles, options: TextOptions) -> None:
        if os.getpid() != FIRST_PROCESS:
            raise RuntimeError(
                "this process was forked from one that had read CSV, and polars, which parses it, "
                'would hang here; start it with multiprocessing.get_context("spawn")'
            )
        self.roles, self.options = roles, options
        self.kinds: dict[str, Kind] = {}

    def read(self, opened: AbstractContextManager[Any], size: int) -> Iterator[Batch]:
        with opened as file:
            chunks = blocks.read_chunks(file, self.options.encoding)
            start = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
            if b"\n" not in start:
                start, chunks = (
                    start.replace(b"\r", b"\n"),
                    (c.replace(b"\r", b"\n") for c in chunks),
                )
            dialect = detect(start, self.roles.expected_names, self.options)
            parser = Parser(dialect, self.roles, self.options)
            fewest_bytes = min(BYTES_A_COLUMN * len(dialect.names), LARGEST_BLOCK_BYTES)
            start = b"\n" + start[dialect.n_bytes :]
            lines = blocks.whole_lines(start, chunks, parser.separator, fewest_bytes)

            def prepared() -> Iterator[bytes]:
                for index, block in enumerate(lines):
                    if not index:
                        parser.learn(block, self.kinds)
                    yield block

            line = dialect.n_lines + 1
            try:
                for frame, n_lines in in_order(parser.parse, prepared(), BLOCKS_AT_ONCE):
                    line += n_lines
                    done = (size if file.closed else file.tell()) / size if size else None
                    yield parser.layout.split(frame, done)
            except LineError as error:
                raise ValueError(f"line {line + error.args[0]:,}: {error.args[1]}") from None


class Parser:
    """A clean block is parsed straight to numbers; any other as text, which is then tidied."""

    def __init__(self, dialect: Dialect, roles: Roles, options: TextOptions) -> None:
        self.names, self.separator = dialect.names, dialect.separator.encode()
        self.roles, self.options, self.missing = roles, options, {*MISSING, *options.na_values}
        # With -999 for missing, so is -999.0.
        words = (word.replace(",", ".") for word in options.na_values)
        self.missing_numbers = list({float(word) for word in words if cells.NUMBER.fullmatch(word)})
        # A column without a name holds row labels, or follows a trailing separator.
        unnamed = [at for at, name in enumerate(self.names) if not name]
        self.layout: Layout = roles.place(self.names, unnamed, options.header)
        repeated, n = Counter(self.names[at] for at in self.layout.needed).most_common(1)[0]
        if n > 1:
            raise ValueError(f"several columns are named {repeated!r}")
        self.unpad = dialect.unpad
        self.keys = [*map(str, range(len(self.names))), OVERFLOW]
        self.kinds: dict[int, Kind] = {}
        self.decimal = options.decimal or "."
        self.doubts_points = False  # whether 1.234 may yet turn out to be a whole number
        self.marker: str | None = None  # the word for missing, once one has been met

    def _read(self, block: bytes, types: dict[str, Any], **options: Any) -> pl.DataFrame:
        block = self.unpad(block)
        if block.endswith(b"\n"):
            block += b"\n"  # or the empty last line would not count
        return pl.read_csv(
            block,
            has_header=False,
            skip_lines=1,
            schema=dict.fromkeys(self.keys, pl.String) | types,
            separator=self.separator.decode(),
            quote_char='"' if blocks.has_quoted_fields(block, self.separator) else None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            **options,
        )

    def _as_text(self, block: bytes, n_rows: int | None = None) -> pl.DataFrame:
        try:
            return self._read(block, {}, n_rows=n_rows)
        except pl.exceptions.PolarsError as error:
            if "utf-8" in str(error).lower():
                raise blocks.not_text(self.options.encoding) from None
        self._check_quotes(block)
        raise LineError(0, BAD_QUOTE)

    def _check_quotes(self, block: bytes) -> None:
        ends = rb"[\r\n%b]" % re.escape(self.separator)
        quoted = rb'(?:(?<=%b)|(?<= ))"(?:[^"]++|"")*+"(?= *(?:%b|\Z))' % (ends, ends)
        sound = re.match(rb'(?:[^"]++|%b)*+' % quoted, block)
        if sound and sound.end() < len(block):
            raise LineError(block.count(b"\n", 1, sound.end()), BAD_QUOTE)

    def _samples(self, block: bytes) -> Iterator[tuple[int, list[str], list[str]]]:
        """Each needed column's first few cells, and enough values to judge it by."""
        n_rows = max(GLANCE_CELLS // len(self.keys), 10)
        head = self._as_text(block, max(n_rows, min(SAMPLE_VALUES, 50 * n_rows)))
        whole = cache(partial(self._as_text, block))
        glance = head.head(n_rows).to_dict(as_series=False)

        def present(column: pl.Series) -> list[str]:
            column = column.str.strip_chars()
            return column.filter(~column.is_in(self.missing)).head(SAMPLE_VALUES).to_list()

        for at in self.layout.needed:
            first = [(cell or "").strip() for cell in glance[str(at)]]
            values = [cell for cell in first if cell not in self.missing]
            is_plain = values and all(map(cells.NUMBER.fullmatch, values))
            if not is_plain or at in self.layout.categorical:
                values = present(head[str(at)]) or present(whole()[str(at)])
            yield at, first, values

    def learn(self, block: bytes, known: dict[str, Kind]) -> None:
        """Decide each column's kind, the decimal mark and the usual word for missing."""
        layout, fitted = self.layout, self.roles.fitted
        numbers: list[str] = []
        markers: Counter[str] = Counter()
        places = {at: index for index, at in enumerate(layout.features)}
        for at, first, values in self._samples(block):
            name = self.names[at]
            if at in layout.targets or at in layout.weights:
                kind = cells.numeric_kind(values)
            elif at in places and fitted is not None:
                category = fitted.categories.get(places[at])
                kind = cells.fitted_kind(category) if category else cells.numeric_kind(values)
            elif name in known:
                kind = known[name]
            elif at in layout.categorical or at not in places:
                kind = cells.category_kind(values)
            else:
                kind = cells.kind_of(name, values)
            self.kinds[at] = kind
            if values:
                known[name] = kind
            if kind in ("number", "numbered"):
                numbers += values[: len(first)]
                markers.update(cell for cell in first if cell and cell in self.missing)
        if self.options.decimal is None:
            self.decimal = cells.decimal_mark(numbers, self.separator.decode())
            is_shown = self.decimal == "," or any("." in number for number in numbers)
            self.doubts_points = self.separator == b";" and not is_shown
        self.marker = markers.most_common(1)[0][0] if markers else None

    def parse(self, block: bytes) -> tuple[Frame, int]:
        """The needed columns of the rows that are not blank, and the number of lines."""
        table = self._if_clean(block)
        n_lines = None if table is None else table.height
        if table is None:
            text = self._as_text(block)
            table, n_lines = self._tidied(text, block), text.height
        # Between two stray marks, polars takes whole rows for the text of one cell.
        if b'"' in block and n_lines != block.count(b"\n"):
            self._check_quotes(block)
        # One copy while the block is in the cache costs less than reading columns in pieces.
        table = table.rechunk()
        columns = [self._column(at, table[str(at)]) for at in self.kinds]
        names = [self.names[at] for at in self.kinds]
        return Frame("polars", names, table.height, columns.__getitem__), n_lines or 0

    def _keys(self, *kinds: str) -> list[str]:
        return [str(at) for at, kind in self.kinds.items() if kind in kinds]

    def _if_clean(self, block: bytes) -> pl.DataFrame | None:
        numeric, is_comma = self._keys(*NUMERIC), self.decimal == ","
        # polars takes a point for a decimal mark even beside decimal commas.
        if not numeric or self.options.thousands or (is_comma and b"." in block):
            return None
        if self.missing_numbers or (self.doubts_points and THREE_DECIMALS.search(block)):
            return None
        try:
            table = self._read(
                block,
                {key: TYPES[self.kinds[int(key)]] for key in numeric},
                columns=[*self.kinds, len(self.names)],
                null_values=dict.fromkeys(numeric, self.marker) if self.marker else None,
                decimal_comma=is_comma,
            )
        except pl.exceptions.PolarsError:
            return None
        if table[OVERFLOW].null_count() < table.height:
            return None
        may_be_blank = all(table[key].has_nulls() for key in numeric)
        if may_be_blank and table.select(pl.all_horizontal(pl.col(numeric).is_null()).any()).item():
            return None
        return table

    def _tidied(self, text: pl.DataFrame, block: bytes) -> pl.DataFrame:
        text = text.select(pl.all().str.strip_chars())
        if (overflows := text[OVERFLOW].fill_null("") != "").any():
            raise LineError(
                overflows.arg_max(),
                f"there are more fields than the {len(self.names):,} of the header; name every "
                f"column, quote any value that holds {self.separator.decode()!r}, or pass the "
                "right separator=",
            )
        if self.doubts_points:
            pointed = [text[k].filter(text[k].str.contains(r"\.")) for k in self._keys("number")]
            values = [value for each in pointed for value in each.head(SAMPLE_VALUES)]
            cells.decimal_mark([value for value in values if value not in self.missing], ";")
        converted = text.with_columns(self._numbers(), self._flags())
        for key in self._keys(*NUMERIC):
            if converted[key].null_count() > text[key].null_count():
                stray = converted[key].is_null() & ~text[key].is_in(self.missing)
                words = text[key].filter(converted[key].is_null() & ~stray & (text[key] != ""))
                self.marker = self.marker or next(iter(words.head(1)), None)
                if stray.any():
                    at, row = int(key), stray.arg_true()[0]
                    is_free = at in self.layout.features and self.roles.fitted is None
                    raise LineError(
                        row, cells.describe_stray(self.names[at], text[key][row], is_free)
                    )
        # Where there is one column, an empty line is how a missing value is written.
        if len(self.names) == 1:
            return converted
        is_row = text.select(pl.any_horizontal(pl.all() != "").fill_null(False)).to_series()
        if self.roles.predicts and not is_row.all():
            # Separators alone may be a row of missing values, and predictions must stay in step.
            if blocks.has_quoted_fields(block, self.separator):
                self._check_quotes(block)
                block = re.sub(rb'"[^"]*"', b"text", block)
            is_row = pl.Series([bool(line.strip(b" \r")) for line in block.split(b"\n")[1:]])
        return converted.filter(is_row)

    def _numbers(self) -> pl.Expr:
        values = pl.col(self._keys("number"))
        if self.options.na_values:
            values = values.replace(list(self.options.na_values), None)
        if mark := self.options.thousands:
            pattern = r"\s" if mark == " " else re.escape(mark)
            values = values.str.replace_all(pattern + r"(\d{3})\b", "$1")
        if self.decimal == ",":
            values = values.str.replace_many([",", "."], [".", "?"])
        return values.cast(pl.Float64, strict=False).replace(self.missing_numbers, float("nan"))

    def _flags(self) -> pl.Expr:
        values = pl.col(self._keys("flag")).str.to_lowercase()
        return values.replace(FLAGS).cast(pl.Float64, strict=False)

    def _column(self, at: int, series: pl.Series) -> Column:
        column, kind = READERS["polars"](series), self.kinds[at]
        if not isinstance(column, Coded):
            return column
        found: list[Any] = list(column.values)
        is_chosen = at in self.layout.categorical or at not in self.layout.features
        if not is_chosen and self.roles.fitted is None:
            cells.check_still_text(self.names[at], found[:SAMPLE_VALUES])
        level = partial(
            cells.level_of, kind=kind, decimal=self.decimal, na_values=self.options.na_values
        )
        return Coded(column.codes, list(map(level, found)))
