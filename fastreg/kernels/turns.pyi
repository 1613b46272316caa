from collections.abc import Callable
from typing import TypeVar

_Fit = TypeVar("_Fit", bound=Callable[..., object])

def takes_turns(most_values: float, most_rows: float = ...) -> Callable[[_Fit], _Fit]: ...
