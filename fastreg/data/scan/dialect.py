"""Finds the header of a CSV file, and with it the separator: it is the row that names the target.

The csv module splits the lines. Its sniffer, like the others, judges by punctuation alone, and so
stumbles on titles, short rows and apostrophes.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import NamedTuple
from unicodedata import normalize

from fastreg.data.scan.blocks import not_text
from fastreg.data.scan.cells import NUMBER, are_numbers
from fastreg.data.scan.roles import loosely
from fastreg.data.scan.text_options import TextOptions

SEPARATORS = "\t;|, "  # a tie goes to the one that is rarer within values
FIRST_LINES, MORE_LINES, MORE_CHARACTERS = 12, 200, 1 << 17
EXAMPLE_ROWS, EXAMPLE_COLUMNS = 4, 100


class Dialect(NamedTuple):
    separator: str
    names: list[str]
    n_lines: int  # up to and including the header
    n_bytes: int
    is_padded: bool  # spaces come before opening quotes; or, if they separate, in runs

    def unpad(self, block: bytes) -> bytes:
        if not self.is_padded:
            return block
        if self.separator == " ":
            return re.sub(rb"  +", b" ", block).replace(b"\n ", b"\n")
        return block.replace(f'{self.separator} "'.encode(), f'{self.separator}"'.encode())

    def rows(self, block: bytes) -> Iterator[list[str]]:
        """For a look at a few cells. Those too long for the csv module are replaced."""
        lines = map(self._shortened, _lines(block, None))
        return (row.cells for row in _rows(lines, self.separator, self.is_padded))

    def _shortened(self, line: str) -> str:
        if len(line) < (limit := csv.field_size_limit()):
            return line
        cell = rf'"(?:[^"]|"")*+"|[^"\n{re.escape(self.separator)}]+'
        return re.sub(cell, lambda found: found[0] if len(found[0]) < limit else "long", line)


class Row(NamedTuple):
    cells: list[str]
    n_lines: int  # up to its end

    @property
    def width(self) -> int:
        width = len(self.cells)
        while not self.cells[width - 1].strip():
            width -= 1
        return width


class Guess(NamedTuple):
    """The first lines, read with one separator. The fields up to `alike` rank the guesses."""

    naming: int  # 2 if a full row has an expected name, 1 if a shorter one has
    has_columns: bool
    alike: float  # the share of rows as long as the header
    header: Row
    separator: str
    is_padded: bool

    @property
    def is_certain(self) -> bool:
        return self[:3] == (2, True, 1)


def _lines(block: bytes, newline: str | None = "\n") -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(block), "utf-8", "surrogateescape", newline)


def _rows(lines: Iterable[str], separator: str, is_padded: bool) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=is_padded)
    while True:
        with suppress(csv.Error):  # passes over a cell that is too long for the module
            yield from (Row(cells, reader.line_num) for cells in reader if "".join(cells).strip())
            return


def _guess(
    lines: list[str], separator: str, is_padded: bool, expected: set[str] | None
) -> Guess | None:
    """Without a header, `expected` is None, and the guess is at the first row of values."""
    if not (rows := list(_rows(lines, separator, is_padded))):
        return None
    # Titles come first, so the later rows show the table's width, and where its numbers are.
    later = rows[len(rows) // 2 :]
    width = Counter(row.width for row in later).most_common(1)[0][0]
    examples = [row.cells[:EXAMPLE_COLUMNS] for row in later if len(row.cells) >= width]
    columns = zip(*examples[:EXAMPLE_ROWS], strict=False)
    numeric = [at for at, cells in enumerate(islice(columns, width)) if are_numbers(cells)]

    def is_data(row: Row) -> bool:
        return len(row.cells) >= width and are_numbers(row.cells[at] for at in numeric)

    def count_named(row: Row) -> int:
        return len(expected.intersection(map(loosely, row.cells))) if expected else 0

    def rank(row: Row) -> tuple[int, int, bool, bool, bool]:
        # R writes no name above its row labels.
        is_heading = row.width >= width - 1 and not is_data(row)
        n_named, is_full = count_named(row), len(row.cells) >= width
        is_filled = is_full and 2 * sum(map(bool, row.cells)) > width
        is_likely = (is_data(row) or is_filled) if expected is None else is_heading
        naming = 1 + (is_full or (is_heading and width > 2)) if n_named else 0
        return naming, n_named + is_full * bool(n_named), is_likely, is_filled, is_full

    # The first row of numbers may be a header of years. A later one is data, whatever it holds.
    n_above = next((at for at, row in enumerate(rows, 1) if is_data(row)), len(rows))
    best, header = max(((rank(row), row) for row in rows[:n_above]), key=itemgetter(0))
    if expected and best[0] < 2:
        below = [row for row in rows[n_above:] if count_named(row) and not is_data(row)]
        best = rank(header := max([header, *below], key=rank))
    naming, names = best[0], header.cells
    if expected is not None:
        below = [row for row in rows if row.n_lines > header.n_lines]
        below = below[:-1] or below  # the sample may end within a row
        names = _as_names(names, below, lines[header.n_lines - 1], separator)
    alike = sum(len(row.cells) == len(names) for row in rows) / len(rows)
    return Guess(naming, len(names) > 1, alike, Row(names, header.n_lines), separator, is_padded)


def _as_names(cells: list[str], below: list[Row], line: str, separator: str) -> list[str]:
    """NumPy writes its header as a comment, and R gives its row labels no name."""
    if line.startswith("# ") and cells[0] != "#":
        return [cells[0].removeprefix("# "), *cells[1:]]
    if line.startswith("# ") and all(len(row.cells) < len(cells) for row in below[:1]):
        return cells[1:]
    is_short = bool(below) and all(row.width == len(cells) + 1 for row in below)
    if is_short and (line.startswith('"') or separator.isspace()):
        labels = {row.cells[0] for row in below}
        if len(labels) == len(below) and not any(NUMBER.fullmatch(v) and "." in v for v in labels):
            return ["", *cells]
    return cells


def _guesses(lines: list[str], expected: set[str] | None, given: str | None) -> Iterator[Guess]:
    lines = [line.replace("\r", "") for line in lines]
    text = "".join(lines)
    present = [each for each in SEPARATORS if each in text]
    absent = [each for each in SEPARATORS[:-1] if each not in present]
    for separator in given or present + absent[:1]:  # the last reads a single column
        # A run of spaces either lines the columns up or stands for an empty field.
        has_runs = separator == " " and ("  " in text or "\n " in text)
        for is_padded in (True, False) if has_runs else (separator != " ",):
            guess = _guess(lines, separator, is_padded, expected)
            if guess and (separator != " " or given or guess.alike >= 0.5):
                yield guess
                if guess.is_certain:
                    return


def detect(start: bytes, expected: Collection[str], options: TextOptions) -> Dialect:
    text = _lines(start)
    lines = list(islice(text, FIRST_LINES))
    if any("\0" in line or _is_undecoded(line) for line in lines[:1]):
        raise not_text(options.encoding)
    loose = {loosely(name) for name in expected} if options.header else None

    def best() -> Guess | None:
        return max(_guesses(lines, loose, options.separator), key=lambda g: g[:3], default=None)

    if not ((guess := best()) and guess.is_certain):
        lines += text.readlines(MORE_CHARACTERS)[:MORE_LINES]
        guess = best()
    if not guess:
        raise ValueError("the file is empty, or does not hold a table")
    names = [normalize("NFC", cell.strip()) for cell in guess.header.cells]
    n_lines, separator, is_padded = guess.header.n_lines, guess.separator, guess.is_padded
    if any(map(_is_undecoded, names)):
        raise not_text(options.encoding)
    if separator != " ":
        is_padded = f"{separator} " in lines[n_lines - 1] and f'{separator} "' in "".join(lines)
    if not options.header:
        names, n_lines = [f"x{index}" for index in range(len(names))], n_lines - 1
    elif not guess.naming and all(NUMBER.fullmatch(n.replace(",", ".")) for n in names if n):
        raise ValueError(
            "the first row holds numbers, not names; with header=False the columns are called "
            "x0, x1 and so on"
        )
    n_bytes = len("".join(lines[:n_lines]).encode(errors="surrogateescape"))
    return Dialect(separator, names, n_lines, n_bytes, is_padded)


def _is_undecoded(text: str) -> bool:
    return not text.isascii() and any("\udc80" <= character <= "\udcff" for character in text)
