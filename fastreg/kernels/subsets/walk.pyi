from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_Subset = TypeVar("_Subset", bound=tuple[Any, ...])

class Measure:
    def __init__(self, n_terms: int) -> None: ...
    def value(self, terms: tuple[int, ...]) -> float: ...
    def best_first(self, subsets: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]: ...
    def by_size(
        self, subsets: Sequence[tuple[int, ...]], n_best: int
    ) -> dict[int, list[tuple[int, ...]]]: ...

class Walk:
    subsets: list[tuple[int, ...]]
    def __init__(
        self, measure: Measure, forced: tuple[int, ...], max_size: int, n_best: int, clock: Any
    ) -> None: ...
    def run(self, method: str) -> list[tuple[int, ...]]: ...

def describe(
    kind: type[_Subset],
    lists: dict[int, list[tuple[int, ...]]],
    columns: list[int],
    names: list[str],
    fit: Callable[[tuple[int, ...]], tuple[float, int]],
) -> dict[int, tuple[_Subset, ...]]: ...
