from enum import IntEnum
from typing import Any, TypeAlias

from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.losses.pointwise import _Loss
from fastreg.kernels.sgd.blocks import Blocks
from fastreg.kernels.sgd.metric import Metric

REACH: int
MEDIAN: int
AVERAGED: int
N_NUMBERS: int
N_VECTORS: int
ERROR_CLIP: float
THRESHOLD_MEDIANS: float

class Vector(IntEnum):
    COEF = 0
    SLOPE = 1
    MEAN_COEF = 2
    MEAN_SLOPE = 3
    VELOCITY = 4
    GRADIENT = 5

_Tally: TypeAlias = tuple[float, float, float, int, int, int]

def gain_for(loss: _Loss, reach: float) -> float: ...

class Descent:
    metric: Metric | None
    state: Floats
    def __init__(
        self, plan: tuple[Any, ...], metric: Metric | None, state: Floats, records: Floats
    ) -> None: ...
    def slow_down(self, cut: float, restarts_average: bool = False) -> None: ...
    def errors(self, blocks: Blocks, rows: Integers) -> Floats: ...
    def finish(self) -> None: ...
    def tally(self) -> _Tally: ...
    def is_finite(self) -> bool: ...
    def answer(self, out: Floats, l1_work: float) -> bool: ...
    def model(self, dense: Integers, origins: Floats) -> tuple[Floats, float]: ...
