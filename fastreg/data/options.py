"""Checks of arguments that are not data."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np

# The usual types come first, since the test for an abstract one is slow.
WHOLE, REAL = (int, Integral), (float, int, Real)


def check_choice(argument: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{argument} must be one of {', '.join(map(repr, choices))}, not {value!r}"
        )


def check_flag(argument: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{argument} must be True or False, not {value!r}")
    return bool(value)


def check_number(argument: str, value: object, low: float = 0, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, both included."""
    if not isinstance(value, REAL) or not (low <= float(value) <= high and math.isfinite(value)):
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{argument} must be a finite number, {bounds}, not {value!r}")
    return float(value)


def check_positive(argument: str, value: object) -> float:
    if not (number := check_number(argument, value)):
        raise ValueError(f"{argument} must be positive, not {value!r}")
    return number


def check_count(argument: str, value: object, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, WHOLE) or not low <= int(value) <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{argument} must be a whole number, {bounds}, not {value!r}")
    return int(value)


def check_level(level: object) -> float:
    if not isinstance(level, REAL) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return float(level)
