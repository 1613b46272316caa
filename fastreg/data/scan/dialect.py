"""Finds the separator and the header of a CSV file, from its first lines.

General sniffers guess at both. A fit knows more: the header is the row that names the target.
"""

import csv
import io
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize

from fastreg.data.scan.blocks import not_text
from fastreg.data.scan.cells import NUMBER
from fastreg.data.scan.roles import loosely
from fastreg.data.scan.text_options import TextOptions

SEPARATORS = "\t;|, "  # a tie goes to the one that is rarer within values
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 1 << 17


class Dialect(NamedTuple):
    separator: str
    names: list[str]
    n_lines: int  # up to and including the header
    n_bytes: int
    is_padded: bool  # a space follows each separator


class Row(NamedTuple):
    cells: list[str]
    n_lines: int  # up to its end

    @property
    def width(self) -> int:
        return max(at for at, cell in enumerate(self.cells, 1) if cell)


def _rows(lines: list[str], separator: str) -> list[Row]:
    """Those that are not blank."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        rows = [Row([cell.strip() for cell in cells], reader.line_num) for cells in reader]
    except csv.Error:
        return []
    return [row for row in rows if any(row.cells)]


def _header(rows: list[Row], expected: Collection[str]) -> tuple[tuple[int, bool, float], Row]:
    """The likeliest header, and a score for these rows as a table."""
    # Titles come first, so the later rows show the table's width.
    later = rows[len(rows) // 2 :]
    width = Counter(row.width for row in later).most_common(1)[0][0]
    wide = [row for row in rows if len(row.cells) >= width]
    naming = [row for row in rows if any(loosely(cell) in expected for cell in row.cells)]
    both = [row for row in naming if len(row.cells) >= width]
    filled = [row for row in wide if 2 * sum(map(bool, row.cells)) > width]
    header = (
        max(both, key=lambda row: row.width >= width) if both else (naming or filled or wide)[0]
    )
    alike = sum(len(row.cells) == len(header.cells) for row in rows) / len(rows)
    return (bool(both) + bool(naming), len(header.cells) > 1, alike), header


def detect(start: bytes, expected: Collection[str], options: TextOptions) -> Dialect:
    text = io.TextIOWrapper(io.BytesIO(start), "utf-8", "surrogateescape", newline="\n")
    lines = text.readlines(SAMPLE_CHARACTERS)[:SAMPLE_ROWS]
    lines += islice(text, max(8 - len(lines), 0))
    if any("\0" in line or (not line.isascii() and _is_undecoded(line)) for line in lines[:1]):
        raise not_text(options.encoding)
    cleaned = [line.replace("\r", "") for line in lines]
    loose = {loosely(name) for name in expected} if options.header else ()
    candidates = [
        (*_header(rows, loose), separator)
        for separator in options.separator or SEPARATORS
        if (rows := _rows(cleaned, separator))
    ]
    if not candidates:
        raise ValueError("the file is empty, or does not hold a table")
    (naming, _, _), header, separator = max(candidates, key=lambda candidate: candidate[0])
    names, n_lines = [normalize("NFC", cell) for cell in header.cells], header.n_lines
    if any(map(_is_undecoded, names)):
        raise not_text(options.encoding)
    is_padded = (
        separator != " "
        and f'{separator} "' in "".join(lines)
        and all(f"{separator} " in line for line in lines[n_lines - 1 : n_lines])
    )
    if not options.header:
        names, n_lines = [f"x{index}" for index in range(len(names))], n_lines - 1
    elif not naming and all(NUMBER.fullmatch(name.replace(",", ".")) for name in names if name):
        raise ValueError(
            "the first row holds numbers, not names; with header=False the columns are called "
            "x0, x1 and so on"
        )
    n_bytes = len("".join(lines[:n_lines]).encode(errors="surrogateescape"))
    return Dialect(separator, names, n_lines, n_bytes, is_padded)


def _is_undecoded(text: str) -> bool:
    return not text.isascii() and any("\udc80" <= character <= "\udcff" for character in text)
