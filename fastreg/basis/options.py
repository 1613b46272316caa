"""Checks of the arguments of bases."""

import math
from numbers import Integral
from typing import Any


def check_count(argument: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{argument} must be a whole number, {bounds}, not {value!r}")
    return int(value)
