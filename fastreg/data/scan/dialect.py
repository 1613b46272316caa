"""Finds the separator and the header of a CSV file, from its first lines.

General sniffers guess at both. A fit knows more: the header is the row that names the target.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize

from fastreg.data.scan.blocks import not_text
from fastreg.data.scan.cells import DRESSED_NUMBER, MISSING, NUMBER
from fastreg.data.scan.roles import loosely
from fastreg.data.scan.text_options import TextOptions

SEPARATORS = "\t;|, "  # a tie goes to the one that is rarer within values
SAMPLE_ROWS = 200
EXAMPLE_ROWS, EXAMPLE_COLUMNS = 4, 100
SAMPLE_CHARACTERS = 1 << 17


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


class Row(NamedTuple):
    cells: list[str]
    n_lines: int  # up to its end

    @property
    def width(self) -> int:
        return max(at for at, cell in enumerate(self.cells, 1) if cell)


class Guess(NamedTuple):
    """The first lines, read with one separator. The fields up to `alike` rank the guesses."""

    naming: int  # 2 if a full row has an expected name, 1 if a shorter one has
    has_columns: bool
    alike: float  # the share of rows as long as the header
    header: Row
    separator: str
    is_padded: bool


def _resembles(examples: list[Row], width: int) -> Callable[[Row], bool]:
    """A test for a full row that has numbers, and no words, where the examples have numbers."""

    def are_numbers(cells: list[str]) -> bool:
        values = [cell for cell in cells if cell not in MISSING]
        return bool(values) and all(map(DRESSED_NUMBER.fullmatch, values))

    full = [row.cells for row in examples if len(row.cells) >= width][:EXAMPLE_ROWS]
    numeric = [
        at for at in range(min(width, EXAMPLE_COLUMNS)) if are_numbers([r[at] for r in full])
    ]
    return lambda row: len(row.cells) >= width and are_numbers([row.cells[at] for at in numeric])


def _guess(
    lines: list[str], separator: str, is_padded: bool, expected: Collection[str] | None
) -> Guess | None:
    """Without a header, `expected` is None, and the guess is at the first row of values."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=is_padded)
    rows = []
    with suppress(csv.Error):  # a cell past the module's limit on length ends the sample
        for cells in reader:
            rows.append(Row([cell.strip() for cell in cells], reader.line_num))
    if not (rows := [row for row in rows if any(row.cells)]):
        return None
    # Titles come first, so the later rows show the table's width.
    width = Counter(row.width for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
    is_data = _resembles(rows[len(rows) // 2 :], width)

    def count_named(row: Row) -> int:
        return len(set(map(loosely, row.cells)).intersection(expected)) if expected else 0

    def rank(row: Row) -> tuple[int, int, bool, bool, bool]:
        n_named, is_full = count_named(row), len(row.cells) >= width
        is_filled = 2 * sum(map(bool, row.cells)) > width
        # R writes no name above its row labels.
        is_heading = row.width >= width - 1 and not is_data(row)
        is_likely = (is_data(row) or (is_full and is_filled)) if expected is None else is_heading
        return (1 + is_full if n_named else 0), n_named, is_likely, is_full and is_filled, is_full

    # The first row of numbers may be a header of years. A later one is data, whatever it holds.
    n_above = next((at for at, row in enumerate(rows, 1) if is_data(row)), len(rows))
    below = [row for row in rows[n_above:] if count_named(row) and not is_data(row)]
    header = max(rows[:n_above] + below, key=rank)
    alike = sum(len(row.cells) == len(header.cells) for row in rows) / len(rows)
    return Guess(rank(header)[0], len(header.cells) > 1, alike, header, separator, is_padded)


def _best_guess(lines: list[str], expected: Collection[str] | None, given: str | None) -> Guess:
    guesses = [_guess(lines, each, True, expected) for each in given or SEPARATORS if each != " "]
    if given in (None, " "):
        # A run of spaces either lines the columns up or stands for an empty field.
        has_runs = any("  " in line or line.startswith(" ") for line in lines)
        spaced = [_guess(lines, " ", runs, expected) for runs in (True, False)[not has_runs :]]
        guesses += (guess for guess in spaced if guess and (given or guess.alike > 0.5))
    if not any(guesses):
        raise ValueError("the file is empty, or does not hold a table")
    return max(filter(None, guesses), key=lambda guess: guess[:3])


def detect(start: bytes, expected: Collection[str], options: TextOptions) -> Dialect:
    text = io.TextIOWrapper(io.BytesIO(start), "utf-8", "surrogateescape", newline="\n")
    lines = text.readlines(SAMPLE_CHARACTERS)[:SAMPLE_ROWS]
    lines += islice(text, max(8 - len(lines), 0))
    if any("\0" in line or _is_undecoded(line) for line in lines[:1]):
        raise not_text(options.encoding)
    loose = {loosely(name) for name in expected} if options.header else None
    guess = _best_guess([line.replace("\r", "") for line in lines], loose, options.separator)
    names = [normalize("NFC", cell) for cell in guess.header.cells]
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
