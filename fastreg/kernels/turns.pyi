from collections.abc import Callable
from typing import TypeVar

_Fit = TypeVar("_Fit", bound=Callable[..., object])

class Referee:
    @property
    def by_turns(self) -> bool: ...
    def record(self, now: float, n_others: int) -> None: ...

def takes_turns(fit: _Fit) -> _Fit: ...
