"""Dates are numbers of days. Text that spells them is recognised, so as to be refused."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from fastreg.kernels.arrays import Numbers

_NAMES = """
    jan january januar januari janvier janeiro feb february februar februari febrero mar march mars
    marzo março apr april aprile may mayo jun june juni junio junho jul july juli julio julho aug
    august augustus sep sept september septembre septiembre oct october octobre octubre nov
    november novembre noviembre dec december
"""
# Whole names only: "Decile 10" and "Market 12" are no dates.
_MONTH = rf"(?:{'|'.join(_NAMES.split())})\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_TO_12, _TO_31 = r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR = r"(?:19|20)\d\d"
_PART_OF_YEAR = r"(?:q[1-4]|[hs][12]|[mw][0-5]?\d)"
SPELLINGS = (
    rf"(?:[12]\d|99)?\d\d[-/.]{_TO_12}[-/.]{_TO_31}",
    rf"(?:{_TO_31}[-/.]{_TO_12}|{_TO_12}[-/.]{_TO_31})[-/.]\d\d(?:\d\d)?",
    r"\d{8}(?=T| \d\d?:)",
    r"\d{4}年\d\d?月(?:\d\d?日)?",
    r"\d{4}\. \d\d?\. \d\d?\.?",
    rf"{_YEAR}[-/]\d\d|\d\d?/{_YEAR}|fy ?(?:{_YEAR}|\d\d)",
    rf"{_YEAR}[-/ :.]?{_PART_OF_YEAR}(?:-\d)?|{_PART_OF_YEAR}[-/ ]{_YEAR}",
    rf"(?:q[1-4][-/ ']+|[1-4]q)(?:{_YEAR}|\d\d)",
    rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
    rf"{_DAY}[-/ ]?{_MONTH}[-/ ,]*\d{{2,4}}|{_DAY}[-/ ]{_MONTH}",
    rf"{_DAY} [^\W\d]{{3,10}}\.? {_YEAR}",
    rf"{_MONTH}[-/ ]+{_DAY},?[-/ ]\d{{4}}|{_MONTH}[- ]+{_DAY}|{_MONTH}[- ]\d{{2,4}}",
)
# Neither a dilution, such as 1:20, nor a band, such as 08:00 - 10:00.
_TIME = r"(?!1:\d[05]$)\d\d?:[0-5]\d(?::[\d.]+)?(?: ?[ap]\.?m\.?)?(?: [a-z]{3,4})?"
VALUES_JUDGED, TRIPLES_JUDGED = 9, 100
TRIPLE = re.compile(r"(\d\d?)-(\d\d?)-(\d\d?)")


@cache
def _date() -> re.Pattern[str]:
    weekday = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    return re.compile(rf"{weekday}(?:(?:{'|'.join(SPELLINGS)})(?:[T ,].*)?|{_TIME})", re.I)


def is_date(text: str) -> bool:
    return not text.isalpha() and _date().fullmatch(text.strip()[:80]) is not None


def _are_codes(values: Sequence[object]) -> bool:
    """Grades of fertiliser, such as 10-10-10, show by the many that no calendar holds."""
    triples = [found for value in values if (found := TRIPLE.fullmatch(str(value).strip()))]
    # Equal parts make a date of any number up to 12.
    telling = [found[0] for found in triples if len(set(found.groups())) > 1 or int(found[1]) > 12]
    n_dates = sum(map(is_date, telling))
    return 2 * len(triples) > len(values) and n_dates <= 0.8 * len(telling)


def check_not_dates(name: str, values: Sequence[object]) -> None:
    """As levels, dates would fit any trend and predict no later day."""
    judged = [v for v in values[:VALUES_JUDGED] if isinstance(v, str) and v]
    dates = list(filter(is_date, judged))
    if 2 * len(dates) > len(judged) and not _are_codes(values[:TRIPLES_JUDGED]):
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
