"""Dates are numbers of days. Text that spells them is recognised, so as to be refused."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from fastreg.kernels.arrays import Numbers

_MONTHS = "january february march april may june july august september october november december"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# Without a year, the name must be exact: "2 marks" is no date.
_NAMED_MONTH = rf"(?:{'|'.join(f'{name}|{name[:3]}' for name in _MONTHS.split())})"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:19|20)\d\d"
_PART_OF_YEAR = r"(?:q[1-4]|[hs][12]|[mw][0-5]?\d)"
SPELLINGS = (
    r"\d{4}([-/.])\d\d?\1\d\d?",
    r"\d\d?([-/.])\d\d?\2\d\d(?:\d\d)?",
    r"\d{8}(?=T| \d\d?:)",
    r"\d{4}年\d\d?月(?:\d\d?日)?",
    r"\d{4}\. \d\d?\. \d\d?\.?",
    r"\d\d?:\d\d(?::[\d.]+)?",
    rf"{_YEAR}[-/]\d\d|\d\d?/{_YEAR}|fy ?(?:{_YEAR}|\d\d)",
    rf"{_YEAR}[-/ :.]?{_PART_OF_YEAR}(?:-\d)?|{_PART_OF_YEAR}[-/ ]{_YEAR}",
    rf"(?:q[1-4][-/ ']+|[1-4]q)(?:{_YEAR}|\d\d)",
    rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
    rf"{_DAY}[-/ ]?{_MONTH}[-/ ,]*\d{{2,4}}|{_DAY}[-/ ]{_NAMED_MONTH}",
    rf"{_DAY} [^\W\d]{{3,10}}\.? {_YEAR}",
    rf"{_MONTH}[-/ ]+{_DAY},?[-/ ]\d{{4}}|{_NAMED_MONTH}[- ]+{_DAY}|{_MONTH}[- ]\d{{2,4}}",
)
VALUES_JUDGED = 9


@cache
def _date() -> re.Pattern[str]:
    weekday = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    return re.compile(rf"{weekday}(?:{'|'.join(SPELLINGS)})(?:[T ,].*)?", re.I)


def check_not_dates(name: str, values: Sequence[object]) -> None:
    """As levels, dates would fit any trend and predict no later day."""
    judged = [v for v in values[:VALUES_JUDGED] if isinstance(v, str) and v]
    dates = [v for v in judged if not v.isalpha() and _date().fullmatch(v.strip()[:80])]
    if 2 * len(dates) > len(judged):
        raise ValueError(
            f"column {name!r} holds dates or times as text, such as {dates[0]!r}; convert them to "
            "numbers or real dates, drop it, or make each a level with categorical="
        )


def as_days(values: Numbers) -> Numbers:
    """Dates as days since 1970, and durations as days, in whatever unit they are stored."""
    if values.dtype.kind == "M":
        values = values - np.datetime64("1970-01-01")
    elif np.datetime_data(values.dtype)[0] in "YM":
        values = values.astype("timedelta64[s]")  # of average length
    return values / np.timedelta64(1, "D")
