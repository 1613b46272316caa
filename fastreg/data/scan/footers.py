"""Rows below the table, such as a spreadsheet's totals."""

import math
import re
from collections.abc import Iterator

import numpy as np

from fastreg.data.scan.cells import TOTAL
from fastreg.data.scan.dialect import Dialect
from fastreg.kernels.arrays import Numbers

ADVICE = "leave such rows out with skip_footer=N, or keep them with skip_footer=0"
LINES_SEARCHED, FEWEST_SUMMED = 6, 4


def _start_of_last(block: bytes, n_lines: int) -> int:
    """Lines of separators alone do not count."""
    start = len(block)
    while n_lines and start:
        start, end = block.rfind(b"\n", 0, start), start
        n_lines -= bool(block[start:end].strip(b'\r\n\t;|, "'))
    return start


def without_last_lines(blocks: Iterator[bytes], n_lines: int) -> Iterator[bytes]:
    held = b""
    for block in blocks:
        block = held + block
        if start := _start_of_last(block, n_lines):
            yield block[:start]
        held = block[start:]


class Watch:
    """Refuses a file that ends in a row of totals, which only its author can tell for sure."""

    def __init__(self, dialect: Dialect, target: int) -> None:
        self.dialect, self.target = dialect, target
        self.blocks = [b"", b""]
        self.total, self.largest, self.n_rows, self.last = 0.0, 0.0, 0, 0.0

    def add(self, block: bytes, y: Numbers) -> None:
        self.blocks = [self.blocks[1], block]
        if len(y := y[np.isfinite(y)]):
            above = y[:-1]
            self.total += self.last + float(above.sum())
            self.largest = max(self.largest, abs(self.last), float(np.abs(above).max(initial=0)))
            self.n_rows, self.last = self.n_rows + len(y), float(y[-1])

    def check(self) -> None:
        tail = self.blocks[1][_start_of_last(self.blocks[1], LINES_SEARCHED) :]
        rows = [row for row in self.dialect.rows(tail) if self._has_target(row)]
        labels = [
            [
                found
                for cell in map(str.strip, row)
                if cell[:1].isalpha() and (found := TOTAL.fullmatch(cell))
            ]
            for row in rows[-2:]
        ]
        follows_label = len(rows) > 1 and any(self._count(found[0]) < 2 for found in labels[-2])
        for label in labels[-1] if rows else ():
            if self._sums_up(label, follows_label):
                raise ValueError(
                    f"the last row, {label[0]!r}, seems to sum up the others; {ADVICE}"
                )
        # A series that doubles also ends in about its sum.
        is_far = self.n_rows > FEWEST_SUMMED and abs(self.last) > 2.5 * self.largest
        if is_far and math.isclose(self.last, self.total, rel_tol=1e-3):
            name = self.dialect.names[self.target]
            raise ValueError(f"the last value of {name!r} is the total of the others; {ADVICE}")

    def _sums_up(self, label: re.Match[str], follows_label: bool) -> bool:
        if not label["mean"] and abs(self.last) > 1.5 * self.largest:
            return True
        if self._count(label[0]) > 1:  # a level like any other
            return False
        mean = self.total / max(self.n_rows - 1, 1)
        # A mean may be rounded to a whole number, and the total of a rate is a weighted mean.
        is_mean = math.isclose(self.last, mean, rel_tol=0.05) or self.last == np.round(mean)
        is_sum = math.isclose(self.last, self.total, rel_tol=1e-3)
        return not (label["mean"] or label["phrase"]) or follows_label or is_mean or is_sum

    def _count(self, cell: str) -> int:
        end = rb'[\r\n"%b]' % re.escape(self.dialect.separator.encode())
        whole = rb"%b *%b *(?=%b|$)" % (end, re.escape(cell.encode()), end)
        return len(re.findall(whole, b"".join(self.blocks)))

    def _has_target(self, row: list[str]) -> bool:
        return len(row) > self.target and any(map(str.isdigit, row[self.target]))
