"""Restates what a fit says of a bad value, for a caller who passed an estimator and all rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from fastreg.kernels.arrays import Integers

ADVICE = re.compile(r'(pass|fit with) missing="drop"$')
PLACE = re.compile(r"([Xy] contains (?:NaN|infinity) in .*row )(\d+)(; fill it in.*)?")


@contextmanager
def advising_the_estimator() -> Iterator[None]:
    """The functions that assess have no `missing` of their own."""
    try:
        yield
    except ValueError as error:
        if ADVICE.search(str(error)):
            error.args = (ADVICE.sub('pass missing="drop" to the estimator', str(error)),)
        raise


@contextmanager
def numbering_rows_as(rows: Integers) -> Iterator[None]:
    """For work on a copy of these rows."""
    try:
        yield
    except ValueError as error:
        if (place := PLACE.fullmatch(str(error))) and int(place[2]) < len(rows):
            error.args = (f"{place[1]}{rows[int(place[2])]}{place[3] or ''}",)
        raise
