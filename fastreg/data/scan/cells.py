"""What the cells of a CSV column hold: numbers, flags or the levels of a category."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import filterfalse, islice
from typing import Literal, TypeAlias
from unicodedata import normalize

from fastreg.data.categories import FEW_LEVELS
from fastreg.data.dates import check_not_dates, is_date
from fastreg.data.schema import Category, Level, as_number

# "codes" is text such as EU and US, among which NA is one more; "numbered" has numbers for levels.
Kind: TypeAlias = Literal["number", "flag", "text", "codes", "numbered"]

MISSING = frozenset(
    ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "#N/A", "<NA>", "\\N"]
)
MARKS_JUDGED = 200
FLAGS = {"true": "1", "false": "0"}

NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)", re.I | re.A)
WHOLE = re.compile(r"(0|-?[1-9]\d{0,99})(?:\.0*)?", re.A)
# A number as people dress it up: 1,5 or $1,200 or (30) or 12 %. The usual form is tried first.
_DIGITS = r"(?:\d{1,3}(?:[\s.,']\d{3})+|\d*)(?:[.,]\d+|(?<=\d))(?:[eE][-+]?\d+)?"
DRESSED_NUMBER = re.compile(rf"-?\d+\.\d+|[-+−(]?[$€£¥₹]?\s?[-−]?{_DIGITS}\s?[%$€£¥₹]?\)?")
WITH_UNIT = re.compile(rf"[-+]?{_DIGITS}\s?(\D{{1,12}}\d?)")
DECIMAL_COMMA = re.compile(r"[-+]?(?:\d{1,3}(?:[\s.]\d{3})+|\d*),\d+(?:[eE][-+]?\d+)?")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# The two named kinds are also ordinary values: "Total Recall", or a grade of "average".
TOTAL = re.compile(
    r"(?:(?:grand |sub-?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal|somme|suma"
    r"|итого|всего|合計|合计|总计|합계|(?P<mean>mean|average)"
    r"|(?P<phrase>(?:grand |sub-?)?totals?\b.{1,20}|gesamt\w+)):?",
    re.I,
)
CODE = re.compile(r"[A-Z]{2,5}")


def are_plain(values: Sequence[str]) -> bool:
    """A quick test for numbers that need no closer look."""
    text = "\0".join(values)
    try:
        return "_" not in text and bool(list(map(float, text.replace(",", ".").split("\0"))))
    except ValueError:
        return False


def are_numbers(cells: Iterable[str]) -> bool:
    """However they are dressed, and apart from the missing ones."""
    values = [cell for cell in map(str.strip, cells) if cell not in MISSING]
    return bool(values) and all(map(DRESSED_NUMBER.fullmatch, values))


def _is_mostly(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    """By rows, or by distinct values: a few words may fill most rows of a numeric column."""
    distinct = set(values)
    matching = {value for value in distinct if pattern.fullmatch(value)}
    return 2 * len(matching) > len(distinct) or 2 * sum(v in matching for v in values) >= len(
        values
    )


def _holds_numbers(values: Sequence[str]) -> bool:
    if _is_mostly(NUMBER, values) or _is_mostly(DRESSED_NUMBER, values):
        return True
    units = [found[1] for value in set(values) if (found := WITH_UNIT.fullmatch(value))]
    return len(units) > max(FEW_LEVELS, len(set(values)) / 2) and len(set(units)) <= 3


def _text_kind(values: Iterable[str]) -> Kind:
    return "codes" if all(CODE.fullmatch(value) for value in values) else "text"


def kind_of(name: str, values: Sequence[str]) -> Kind:
    """From a sample of a column's values, without the missing ones."""
    if not values or _holds_numbers(values):
        return "number"
    if all(value.lower() in FLAGS for value in set(values)):
        return "flag"
    check_not_dates(name, list(dict.fromkeys(values)))
    return _text_kind(set(values))


def numeric_kind(values: Sequence[str]) -> Kind:
    """For a column that must hold numbers."""
    return "flag" if values and values[0].lower() in FLAGS else "number"


def category_kind(values: Sequence[str]) -> Kind:
    """For a column that the user calls categorical."""
    is_numbered = values and all(NUMBER.fullmatch(value.replace(",", ".")) for value in set(values))
    return "numbered" if is_numbered else _text_kind(set(values) or ["none"])


def fitted_kind(category: Category) -> Kind:
    numbers = [as_number(level) for level in category.levels if level is not None]
    if any(isinstance(level, int | float) for level in category.levels) or (
        numbers and None not in numbers
    ):
        return "numbered"
    return "codes" if "NA" in category.levels else "text"


def check_still_text(name: str, levels: Sequence[str]) -> None:
    """A sorted file may put all of a numeric column's stray words first."""
    numbers = [level for level in levels if NUMBER.fullmatch(level)]
    if len(numbers) > max(FEW_LEVELS, len(levels) / 2):
        raise ValueError(
            f"column {name!r} starts with text but goes on with numbers such as {numbers[0]!r}; "
            "list the words that mean missing in na_values=, or name it in categorical="
        )


def decimal_mark(values: Collection[str], separator: str) -> str:
    """From the values of the numeric columns. 1,234 and 1.234 alone prove nothing."""
    if separator != ";" and "," not in "".join(values):
        return "."
    marked = [value.strip() for value in values if "," in value or "." in value]
    telling = list(islice(filterfalse(GROUPED.fullmatch, marked), MARKS_JUDGED))
    n_commas = sum(DECIMAL_COMMA.fullmatch(value) is not None for value in telling)
    if separator == ";" and marked and not telling and "." in marked[0]:
        raise ValueError(
            f"{marked[0]!r} is ambiguous in a file with semicolons; pass "
            'decimal="." if it is a fraction, or thousands="." if it is a whole number'
        )
    return "," if 2 * n_commas > len(telling) else "."


def level_of(cell: str, kind: Kind, decimal: str, na_values: Collection[str]) -> Level:
    text = normalize("NFC", cell.strip()).replace("\xa0", " ")
    if not text or text in na_values or (text == "NA" and kind != "codes"):
        return None
    if kind != "numbered":
        return text
    if whole := WHOLE.fullmatch(number := text.replace(decimal, ".")):
        return int(whole[1])
    if NUMBER.fullmatch(number):
        # 01 and 3.10 are labels in their own right, beside 1 and 3.1.
        return float(number) if repr(float(number)) == number else number
    return None if text in MISSING else text


def describe_stray(name: str, value: str, may_be_category: bool, is_all_text: bool) -> str:
    advice = "correct it, or list it in na_values= if it means missing"
    if may_be_category:
        advice += "; if the column is a category, name it in categorical="
    elif is_all_text and not any(map(str.isdigit, value)):
        advice = (
            "it seems to be all text, so choose another column or write two labels as 0 and 1, "
            "unless this means missing and belongs in na_values="
        )
    if GROUPED.fullmatch(value) and "," in value:
        advice = 'pass decimal="," if it is a fraction, or thousands="," if it is a whole number'
    elif grouping := re.fullmatch(r"[-+]?\d{1,3}(?:([\s.,'])\d{3})+(?:[.,]\d+)?", value):
        mark = " " if grouping[1].isspace() else grouping[1]
        advice = f'pass thousands="{mark}" if its digits are grouped'
    elif DECIMAL_COMMA.fullmatch(value):
        advice = 'pass decimal="," if the file has decimal commas throughout'
    elif TOTAL.fullmatch(value) or value.startswith("# "):
        advice = "if it is below the table, leave the last N lines out with skip_footer=N"
    elif is_date(value):
        advice = "dates in CSV are not converted; save the table as Parquet, with real dates"
    elif NUMBER.fullmatch(value):
        advice = "the other numbers have decimal commas"
    elif DRESSED_NUMBER.fullmatch(value) or WITH_UNIT.fullmatch(value):
        advice = "save it as a plain number, with no unit, currency or brackets"
        advice += "; if the column is a category, name it in categorical=" * may_be_category
    return f"column {name!r} should hold numbers, but has {value[:60]!r}; {advice}"
