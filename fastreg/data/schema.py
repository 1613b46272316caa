"""What the columns of X are called, and which are categories."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from fastreg.data.lazy import cached_property
from fastreg.kernels.arrays import Numbers

Level: TypeAlias = str | int | float | bool | None


def as_number(level: Level) -> float | None:
    """The number that a level is, or spells."""
    if not isinstance(level, str):
        return level
    if not level[-1:].isdigit():
        return {"true": 1, "false": 0}.get(level.lower())
    try:
        return int(level) if level.isdecimal() else float(level)
    except ValueError:
        return None


def _mixed_order(level: Level) -> tuple[bool, float, str]:
    number = as_number(level)
    return number is None, number or 0, str(level)


def sort_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Numbers, with any text among them that spells one; then text; then the missing level."""
    distinct: set[Any] = set(levels)
    missing = (None,) * (None in distinct)
    distinct.discard(None)
    try:
        return (*sorted(distinct), *missing)
    except TypeError:
        return (*sorted(distinct, key=_mixed_order), *missing)


def is_shuffled(names: tuple[str, ...]) -> bool:
    """Whether these are the numbers that pandas gives to columns, out of order."""
    in_order = tuple(map(str, range(len(names))))
    return names != in_order and set(names) == set(in_order)


def describe_unknown(name: object, known: Sequence[str]) -> str:
    """`'name'`, with the nearest known name if one is near."""
    nearest = get_close_matches(str(name), known, n=1)
    return f"{name!r}" + (f" (did you mean {nearest[0]!r}?)" if nearest else "")


@dataclass(frozen=True)
class Category:
    """A categorical column's levels: in the order the user declared, or else sorted."""

    levels: tuple[Level, ...]
    declared: bool = False

    @cached_property
    def slots(self) -> dict[Level, int]:
        return dict(zip(self.levels, range(len(self.levels)), strict=True))

    @cached_property
    def _by_number(self) -> dict[Level, int]:
        return {as_number(level): slot for level, slot in reversed(self.slots.items())}

    def find(self, level: Level) -> int:
        """Its slot, or one past the last. Failing an exact match, 1 and "01" match each other."""
        if (slot := self.slots.get(level)) is not None:
            return slot
        if (number := as_number(level)) is None:
            return len(self.levels)
        others = self.slots if isinstance(level, str) else self._by_number
        return others.get(number, len(self.levels))

    def union(self, other: "Category") -> "Category":
        parts = sorted((self.levels, other.levels), key=len, reverse=True)
        levels = tuple(dict.fromkeys(parts[0] + parts[1]))
        declared = self.declared and other.declared
        # pandas declares the sorted levels of whatever rows it is given.
        if declared and any(part != sort_levels(part) for part in parts):
            return Category(levels, declared)
        return Category(sort_levels(levels), declared)


@dataclass(frozen=True)
class Schema:
    """The input columns and targets. A category expands to one feature for each level."""

    n_inputs: int
    names: tuple[str, ...] | None = None
    categories: Mapping[int, Category] = field(default_factory=dict)
    n_targets: int = 1
    single_target: bool = True
    target_names: tuple[str, ...] | None = None

    def __hash__(self) -> int:
        return hash((self.n_inputs, self.names))

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{index}" for index in range(self.n_inputs))

    @cached_property
    def target_labels(self) -> tuple[str, ...]:
        if self.target_names:
            return self.target_names
        return ("y",) if self.single_target else tuple(f"y{t}" for t in range(self.n_targets))

    @cached_property
    def starts(self) -> Sequence[int]:
        """The first feature of each input, then the number of features."""
        if not self.categories:
            return range(self.n_inputs + 1)
        widths = (
            len(self.categories[index].levels) if index in self.categories else 1
            for index in range(self.n_inputs)
        )
        return tuple(accumulate(widths, initial=0))

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        names: list[str] = []
        for index, name in enumerate(self.input_names):
            if index in self.categories:
                levels = self.categories[index].levels
                names += (f"{name}[{'<missing>' if v is None else v}]" for v in levels)
            else:
                names.append(name)
        return tuple(names)

    def per_target(self, values: Numbers) -> Any:
        """Drop the leading axis, of targets, if y was one-dimensional."""
        if not self.single_target:
            return values
        return values[0] if values.ndim > 1 else values.item()

    def find(self, column: object, argument: str) -> int:
        """The position of an input given by name or position."""
        if type(column) is int and 0 <= column < self.n_inputs:
            return column
        if column in self.input_names:
            return self.input_names.index(column)
        if not isinstance(column, bool) and isinstance(column, int | np.integer):
            index = int(column)
            if 0 <= index < self.n_inputs:
                return index
        raise ValueError(
            f"{argument}: X has no column {describe_unknown(column, self.input_names)}"
        )

    def union(self, other: "Schema") -> "Schema":
        """These columns with the levels of both. `other` may hold them in another order."""
        order = self.positions_in(other)
        categories = {}
        for index, position in enumerate(order):
            if (index in self.categories) != (position in other.categories):
                raise ValueError(
                    f"column {self.input_names[index]!r} is categorical in one part of the data "
                    "and numeric or empty in another; give it one type, or name it in categorical="
                )
            if index in self.categories:
                categories[index] = self.categories[index].union(other.categories[position])
        return replace(
            self,
            names=self.names or other.names,
            target_names=self.target_names or other.target_names,
            categories=categories,
        )

    def check_target_order(self, names: tuple[str, ...]) -> None:
        ours = self.target_names or ()
        if names != ours and set(names) == set(ours):
            raise ValueError(f"y has the columns {list(names)}, but the model's are {list(ours)}")

    def positions_in(self, other: "Schema") -> Sequence[int]:
        if self.n_targets != other.n_targets:
            raise ValueError(f"y has {other.n_targets} columns, but {self.n_targets} came before")
        ours, theirs = self.target_names, other.target_names
        if self.n_targets > 1 and ours and theirs and ours != theirs:
            raise ValueError(f"y has the columns {list(theirs)}, but {list(ours)} came before")
        if self.names and other.names and set(self.names) != set(other.names):
            odd = sorted(set(self.names) ^ set(other.names))
            raise ValueError(f"only one part of the data has the columns {odd}")
        if self.n_inputs != other.n_inputs:
            raise ValueError(f"X has {other.n_inputs} columns, but {self.n_inputs} came before")
        if self.names and other.names:
            position = {name: index for index, name in enumerate(other.names)}
            return [position[name] for name in self.names]
        if (names := self.names or other.names) and is_shuffled(names):
            raise ValueError("one part of the data has numbered columns out of order; sort them")
        return range(self.n_inputs)

    def features_in(self, wider: "Schema") -> list[int]:
        """Where each of these features stands among those of a `union`."""
        features: list[int] = []
        for index, position in enumerate(self.positions_in(wider)):
            start = wider.starts[position]
            if index in self.categories:
                slot = wider.categories[position].slots
                features += (start + slot[v] for v in self.categories[index].levels)
            else:
                features.append(start)
        return features
