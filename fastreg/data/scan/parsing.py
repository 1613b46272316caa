"""Parses a block of CSV with polars: a clean one straight to numbers, any other by way of text."""

import re
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import polars as pl

from fastreg.data.columns import READERS
from fastreg.data.scan import blocks, cells
from fastreg.data.scan.cells import FLAGS, MISSING, Kind
from fastreg.data.scan.dialect import Dialect
from fastreg.data.scan.roles import Layout, Roles
from fastreg.data.scan.text_options import TextOptions

TYPES: dict[Kind, pl.DataType] = {"number": pl.Float64(), "flag": pl.Boolean()}
# One column past the header's, which polars fills only in a row that has too many fields.
OVERFLOW = "overflow"
BAD_QUOTE = 'a quotation mark is unclosed, or is inside a field and not written ""'
THREE_DECIMALS = re.compile(rb"\.\d{3}\b")
POINTED_VALUES_JUDGED = 1000
CHEAP_COPY_BYTES = 1 << 15


class LineError(ValueError):
    """Its arguments are the line within the block, from 0, and the cause."""


class Parser:
    """`samples` are some cells of the numeric columns, which show how those are written."""

    def __init__(
        self,
        dialect: Dialect,
        layout: Layout,
        kinds: dict[int, Kind],
        samples: dict[int, Sequence[str]],
        roles: Roles,
        options: TextOptions,
    ) -> None:
        self.dialect, self.layout, self.kinds, self.options = dialect, layout, kinds, options
        self.predicts, self.is_fitted = roles.predicts, roles.fitted is not None
        self.separator, self.missing = dialect.separator.encode(), {*MISSING, *options.na_values}
        # With -999 for missing, so is -999.0.
        words = (word.replace(",", ".") for word in options.na_values)
        self.missing_numbers = list({float(word) for word in words if cells.NUMBER.fullmatch(word)})
        # Row by row, so that the first few speak for every column.
        numbers = list(chain.from_iterable(zip_longest(*samples.values(), fillvalue="")))
        # The word for missing, once one is met.
        self.marker = next(filter(self.missing.__contains__, filter(None, numbers)), None)
        self.decimal = options.decimal or cells.decimal_mark(numbers, dialect.separator)
        is_shown = options.decimal or self.decimal == "," or "." in "".join(numbers)
        # Whether 1.234 may yet turn out to be a whole number.
        self.doubts_points = self.separator == b";" and not is_shown
        self.keys = {kind: [str(at) for at in kinds if kinds[at] == kind] for kind in TYPES}
        self.types = {key: dtype for kind, dtype in TYPES.items() for key in self.keys[kind]}
        self.is_bare = False  # numbers alone so far, whose parsing would fail at a quotation mark
        self.mark = r"\s" if options.thousands == " " else re.escape(options.thousands or "")
        self.grouped = [
            key
            for key in self.keys["number"]
            if self.mark and re.search(self.mark, "".join(samples[int(key)]))
        ]

    def parse(self, block: bytes) -> tuple[int, int, dict[int, Any]]:
        """The numbers of lines and of rows that are not blank, and the needed columns."""
        block = self.dialect.unpad(block)
        is_quoted = not self.is_bare and blocks.has_quoted_fields(block, self.separator)
        if (table := self._if_clean(block, is_quoted)) is None:
            is_quoted = blocks.has_quoted_fields(block, self.separator)
            table = self._tidied(self._as_text(block, is_quoted))
        self.is_bare = not is_quoted and len(self.types) == len(self.dialect.names)
        n_lines = blocks.count(block, "\n") if is_quoted else table.height
        if n_lines != table.height:
            self._check_quotes(block)
            block = re.sub(rb'"[^"]*"', lambda cell: cell[0].replace(b"\n", b" "), block)
        table = self._without_blank_rows(table, block)
        if max(table.n_chunks("all")) > 1:
            # One copy while the block is in the cache costs less than reading columns in pieces.
            table = table.rechunk()
        columns: dict[int, Any] = {
            at: READERS["polars"](table.get_column(str(at))) for at in self.kinds
        }
        for at in map(int, self.keys["number"] if self.missing_numbers else ()):
            columns[at] = np.where(np.isin(columns[at], self.missing_numbers), np.nan, columns[at])
        return n_lines, table.height, columns

    def _read(
        self, block: bytes, is_quoted: bool, types: dict[str, Any], **options: Any
    ) -> pl.DataFrame:
        keys = [*map(str, range(len(self.dialect.names))), OVERFLOW]
        # Without an ending, an empty last line is lost, and any other becomes a chunk of its own.
        return pl.read_csv(
            block + b"\n" if len(block) < CHEAP_COPY_BYTES or block.endswith(b"\n") else block,
            has_header=False,
            skip_lines=1,
            schema=dict.fromkeys(keys, pl.String()) | types,
            separator=self.dialect.separator,
            quote_char='"' if is_quoted else None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            credential_provider=None,
            **options,
        )

    def _as_text(self, block: bytes, is_quoted: bool) -> pl.DataFrame:
        try:
            return self._read(block, is_quoted, {}).select(pl.all().str.strip_chars())
        except pl.exceptions.PolarsError as error:
            if "utf-8" in str(error).lower():
                raise blocks.not_text(self.options.encoding) from None
        self._check_quotes(block)
        raise LineError(0, BAD_QUOTE)

    def _check_quotes(self, block: bytes) -> None:
        """Between two stray marks, polars takes whole rows for the text of one cell."""
        ends = rb"[\r\n%b]" % re.escape(self.separator)
        quoted = rb'(?:(?<=%b)|(?<= ))"(?:[^"]++|"")*+"(?= *(?:%b|\Z))' % (ends, ends)
        sound = re.match(rb'(?:[^"]++|%b)*+' % quoted, block)
        if sound and sound.end() < len(block):
            raise LineError(block.count(b"\n", 1, sound.end()), BAD_QUOTE)
        for cell in re.finditer(quoted, block):
            if b"\n" in cell[0]:
                start, stop = block.rfind(b"\n", 0, cell.start()), block.find(b"\n", cell.end())
                lines = block[start + 1 : stop if stop > 0 else None].splitlines()
                if all(map(self._is_row, filter(None, lines))):
                    raise LineError(
                        block.count(b"\n", 0, start),
                        f"a lone quotation mark joins this row to the next {len(lines) - 1:,}; "
                        'remove it, or quote its field and write it as ""',
                    )

    def _is_row(self, line: bytes) -> bool:
        """Whether a line is a whole row if its lone quotation marks are text."""
        fields = re.sub(rb'"[^"]+"', b"0", line).split(self.separator)
        return len(fields) >= len(self.dialect.names) and cells.are_numbers(
            fields[int(key)].decode(errors="replace").strip('" ') for key in self.keys["number"]
        )

    def _if_clean(self, block: bytes, is_quoted: bool) -> pl.DataFrame | None:
        is_comma, width = self.decimal == ",", len(self.dialect.names)
        # polars takes a point for a decimal mark even beside decimal commas.
        if not self.types or (is_comma and b"." in block):
            return None
        if self.doubts_points and THREE_DECIMALS.search(block):
            return None
        try:
            table = self._read(
                block,
                is_quoted,
                self.types | dict.fromkeys(self.grouped, pl.String()) | {OVERFLOW: pl.Boolean()},
                columns=[*self.kinds, width] if len(self.kinds) < width else None,
                null_values=dict.fromkeys(self.types, self.marker) if self.marker else None,
                decimal_comma=is_comma,
            )
            if self.grouped:
                table = table.with_columns(self._numbers(self.grouped, strict=True))
        except pl.exceptions.PolarsError:
            return None
        return table if table[OVERFLOW].null_count() == table.height else None

    def _tidied(self, text: pl.DataFrame) -> pl.DataFrame:
        names = self.dialect.names
        if (overflows := text[OVERFLOW].fill_null("") != "").any():
            raise LineError(
                overflows.arg_max(),
                f"there are more fields than the {len(names):,} of the header; name every "
                f"column, quote any value that holds {self.dialect.separator!r}, or pass the "
                "right separator=",
            )
        if self.doubts_points:
            pointed = [text[k].filter(text[k].str.contains(r"\.")) for k in self.keys["number"]]
            values = [value for each in pointed for value in each.head(POINTED_VALUES_JUDGED)]
            cells.decimal_mark([value for value in values if value not in self.missing], ";")
        converted = text.with_columns(self._numbers(self.keys["number"]), self._flags())
        for key in sorted(self.types, key=int):
            if converted[key].null_count() > text[key].null_count():
                stray = converted[key].is_null() & ~text[key].is_in(self.missing)
                words = text[key].filter(converted[key].is_null() & ~stray & (text[key] != ""))
                self.marker = self.marker or next(iter(words.head(1)), None)
                if stray.any():
                    at, row = int(key), stray.arg_true()[0]
                    is_free = at in self.layout.features and not self.is_fitted
                    is_all_text = not converted[key].count()
                    cause = cells.describe_stray(names[at], text[key][row], is_free, is_all_text)
                    raise LineError(row, cause)
        return converted

    def _without_blank_rows(self, table: pl.DataFrame, block: bytes) -> pl.DataFrame:
        # Where there is one column, an empty line is how a missing value is written.
        if len(self.dialect.names) == 1 or not all(table[key].has_nulls() for key in self.types):
            return table
        is_blank = np.ones(table.height, bool)
        for key in self.types:
            is_blank &= table[key].is_null().to_numpy()
        if not is_blank.any():
            return table
        # Separators alone may be a row of missing values, and predictions must stay in step.
        filling = " \r" if self.predicts else f' \r\t\xa0"{self.dialect.separator}'
        lines = block.split(b"\n")[1:]
        for row in np.flatnonzero(is_blank).tolist():
            is_blank[row] = not lines[row].decode(errors="replace").strip(filling)
        return table.filter(pl.Series(~is_blank))

    def _numbers(self, keys: list[str], strict: bool = False) -> pl.Expr:
        values = pl.col(keys)
        if self.options.na_values:
            values = values.replace(list(self.options.na_values), None)
        if not strict:
            values = values.str.replace("\N{MINUS SIGN}", "-", literal=True)
        if self.mark:
            is_astray = values.str.contains(self.mark + "(?:[0-9]{0,2}(?:[^0-9]|$)|[0-9]{4})")
            values = (
                pl.when(is_astray).then(values).otherwise(values.str.replace_all(self.mark, ""))
            )
        if self.decimal == ",":
            values = values.str.replace_many([",", "."], [".", "?"])
        return values.cast(pl.Float64, strict=strict)

    def _flags(self) -> pl.Expr:
        values = pl.col(self.keys["flag"]).str.to_lowercase()
        return values.replace(FLAGS).cast(pl.Float64, strict=False)
