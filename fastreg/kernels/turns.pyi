from collections.abc import Callable
from typing import TypeVar

_Fit = TypeVar("_Fit", bound=Callable[..., object])

def takes_turns(fit: _Fit) -> _Fit: ...
def end_turn() -> None: ...
