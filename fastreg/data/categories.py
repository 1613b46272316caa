"""Categorical columns as integer codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from fastreg.data.dates import as_days, check_not_dates
from fastreg.data.schema import Category, Level, sort_levels
from fastreg.kernels.arrays import Integers, Numbers
from fastreg.kernels.table import Codes

# Text with more distinct values than both of these is an identifier or a mistyped number.
FEW_LEVELS = 20
NEARLY_UNIQUE_SHARE = 0.8
# From here on, counting whole numbers is faster than sorting them.
FEWEST_WORTH_COUNTING = 1000


def as_level(value: Any) -> Level:
    if type(value) is str or type(value) is int or value is None:
        return value
    if value != value:
        return None
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, datetime):
        utc = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return str(utc).removesuffix(" 00:00:00")
    if isinstance(value, float | Decimal):
        return int(value) if math.isfinite(value) and value == int(value) else float(value)
    return value if isinstance(value, str | int) else str(value)


def distinct(labels: Numbers) -> tuple[Numbers, Integers]:
    """The sorted distinct labels, and each row's position among them."""
    if labels.dtype.kind in "iuf" and len(labels) > FEWEST_WORTH_COUNTING:
        labels = np.ascontiguousarray(labels)
        low, high = labels.min().item(), labels.max().item()
        if high - low < len(labels) and max(-low, high) < 2**53:
            whole = labels.astype(np.int64)
            if labels.dtype.kind != "f" or (whole == labels).all():
                whole -= int(low)
                present = np.bincount(whole) > 0
                return np.flatnonzero(present) + int(low), (np.cumsum(present) - 1)[whole]
    return np.unique(labels, return_inverse=True)


def check_repeats(name: str, n_levels: int, n_rows: int, example: Level) -> None:
    if n_levels > max(FEW_LEVELS, NEARLY_UNIQUE_SHARE * n_rows):
        raise ValueError(
            f"column {name!r} is text with {n_levels:,} distinct values in {n_rows:,} rows, such "
            f"as {example!r}, so it is no category; drop it, convert it to numbers, or name it "
            "in categorical="
        )


@dataclass(frozen=True)
class Coded:
    """Row r has the level `values[codes[r]]`; a negative code is the missing level."""

    codes: Numbers
    values: Sequence[Level]
    declared: bool = False

    @classmethod
    def from_numbers(cls, numbers: Numbers) -> "Coded":
        values, codes = distinct(numbers)
        if values.dtype.kind == "m":
            values = as_days(values)
        return cls(
            codes, list(map(as_level, values if values.dtype.kind == "M" else values.tolist()))
        )

    @classmethod
    def from_text(cls, words: list[Any], declared: list[str] | None = None) -> "Coded":
        """Of strings and None."""
        values = declared or [word for word in dict.fromkeys(words) if word is not None]
        slots = dict(zip((None, *values), range(-1, len(values)), strict=True))
        codes = np.fromiter(map(slots.__getitem__, words), np.int32, len(words))
        return cls(codes, values, declared is not None)

    @classmethod
    def from_objects(cls, objects: Sequence[Any]) -> "Coded":
        slots: dict[Level, int] = {None: -1}
        codes = [slots.setdefault(as_level(value), len(slots) - 1) for value in objects]
        return cls(np.array(codes, np.int64), list(slots)[1:])

    @property
    def has_missing(self) -> bool:
        return len(self.codes) > 0 and self.codes[self.codes.argmin()] < 0

    def category(self) -> Category:
        levels = [*self.values, None] if self.has_missing else self.values
        if self.declared:
            return Category(tuple(dict.fromkeys(levels)), declared=True)
        return Category(sort_levels(levels))

    def counts(self) -> Integers:
        """The number of rows with the missing level, then with each value."""
        return np.bincount(self.codes.astype(np.int64) + 1, minlength=len(self.values) + 1)

    def check_text(self, name: str) -> None:
        """Refuse dates and identifiers, in a column that the user did not call categorical."""
        if not self.declared:
            check_not_dates(name, self.values)
        if len(self.values) > max(FEW_LEVELS, NEARLY_UNIQUE_SHARE * len(self.codes)):
            n_levels = int(np.count_nonzero(self.counts()))
            check_repeats(name, n_levels, len(self.codes), self.values[0])

    def against(self, category: Category, spare: bool) -> Codes:
        """One column for each of these levels, and with `spare` a last one for all the others."""
        return Codes(self.codes, np.array(self._slots(category)), len(category.levels) + spare)

    def unseen(self, category: Category) -> list[Level]:
        """The levels that occur here and are not among these."""
        slots, width = self._slots(category), len(category.levels)
        if width not in slots[not self.has_missing :]:
            return []
        each = zip((None, *self.values), slots, self.counts(), strict=True)
        return [level for level, slot, count in each if count and slot == width]

    def _slots(self, category: Category) -> list[int]:
        return list(map(category.find, (None, *self.values)))
